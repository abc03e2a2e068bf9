//! The [`StatusStore`], which turns the transformers' reports into the status that users see.
//!
//! It adds `attachedRoutes` counts, policy ancestors, validation errors, and the `Programmed` and
//! `Accepted` conditions that follow from the proxies' ACKs and NACKs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashMap;
use imbl::OrdMap;
use jiff::Timestamp;

use super::{pending_routes::PendingRoutes, *};
use crate::{
    resource::{Entry, gateway_api::ParentRef},
    shrink,
};

/// The most ancestors that a status may list.
const MAX_ANCESTORS: usize = 32;

/// An object with its status.
#[derive(Clone, Debug)]
pub(crate) struct ObjectStatus {
    pub entry: Arc<Entry>,
    pub status: Arc<Status>,
    pub notes: Vec<String>,
    pub ownership: Ownership,
}

/// Compares by address, which is enough to find the statuses that were recomputed.
impl PartialEq for ObjectStatus {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

pub(crate) type ObjectStatuses = OrdMap<Key, Arc<ObjectStatus>>;

/// Whether the proxies have accepted a served listener. This becomes its `Programmed` condition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ProgrammedState {
    Programmed,
    /// The result is not known yet. The string is the condition's message.
    Unknown(&'static str),
    Failed(Refusal),
}

/// The parts of one fleet's configuration that Envoy rejects or would reject, each with a message.
#[derive(Default)]
pub(crate) struct Rejections {
    /// The rejected routes and policies.
    pub objects: BTreeMap<Key, String>,
    pub listeners: BTreeMap<ListenerSlot, String>,
}

/// Holds the status of every object. Setters only mark objects as stale, and [`Self::recompute`]
/// then updates their status.
pub(crate) struct StatusStore {
    controller: Name,
    reports: HashMap<Key, (Arc<Entry>, Arc<Report>)>,
    interner: Interner<Status>,
    programmed_states: HashMap<ListenerSlot, ProgrammedState>,
    /// The error message for each route or policy that Envoy rejects, by object and fleet.
    rejected_objects: BTreeMap<(Key, Name), String>,
    /// The number of attached routes, by listener owner and listener name.
    attached_routes: HashMap<(Key, Name), usize>,
    /// For each policy or backend, how many routes use it on each Gateway.
    ancestors: HashMap<Key, BTreeMap<Key, usize>>,
    pending_routes: PendingRoutes,
    /// The objects whose status must be recomputed.
    stale: BTreeSet<Key>,
    statuses: ObjectStatuses,
}

impl StatusStore {
    pub fn new(controller: Name) -> Self {
        Self {
            controller,
            reports: HashMap::default(),
            interner: Interner::default(),
            programmed_states: HashMap::default(),
            rejected_objects: BTreeMap::new(),
            attached_routes: HashMap::default(),
            ancestors: HashMap::default(),
            pending_routes: PendingRoutes::default(),
            stale: BTreeSet::new(),
            statuses: ObjectStatuses::new(),
        }
    }

    #[cfg(test)]
    pub fn retained(&self) -> usize {
        self.reports.len() + self.attached_routes.len() + self.ancestors.len()
    }

    pub fn statuses(&self) -> &ObjectStatuses {
        &self.statuses
    }

    /// Records an object's new version, its new report, or both. `None` keeps the previous report.
    pub fn set(&mut self, entry: Arc<Entry>, report: Option<Arc<Report>>) {
        let key = entry.key.clone();
        let (before, kept) = self.remove_report(&key).unzip();
        let report = report.or_else(|| kept.clone()).unwrap_or_default();
        let changed = before.is_none_or(|it| it.digest != entry.digest);
        self.pending_routes.replace(&key, kept.as_deref(), Some(&report), changed);
        self.count_uses(&report, 1);
        // Most Services, Secrets and the like have no status, so they are not stored.
        if entry.error.is_some() || *report != Report::default() {
            self.reports.insert(key, (entry, report));
        }
    }

    pub fn remove(&mut self, key: &Key) {
        let before = self.remove_report(key).map(|(_, report)| report);
        self.pending_routes.replace(key, before.as_deref(), None, true);
    }

    fn remove_report(&mut self, key: &Key) -> Option<(Arc<Entry>, Arc<Report>)> {
        self.stale.insert(key.clone());
        self.reports.remove(key).inspect(|(_, report)| self.count_uses(report, -1))
    }

    /// Takes the fleets with new unconfirmed routes. Their proxies may already have accepted those
    /// routes, so the caller must check the fleets' ACKs.
    pub fn take_fleets_to_check(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.pending_routes.fleets_to_check)
    }

    /// Whether any route on a port is waiting for [`Self::confirm`].
    pub fn has_unconfirmed_routes(&self, fleet: &Name, port: crate::ir::Port) -> bool {
        self.pending_routes.has_unconfirmed(fleet, port)
    }

    /// Records that a proxy has accepted all the current routes of a port.
    pub fn confirm(&mut self, fleet: &Name, port: crate::ir::Port) {
        self.stale.extend(self.pending_routes.confirm(fleet, port));
    }

    pub fn programmed_state(&self, slot: &ListenerSlot) -> Option<&ProgrammedState> {
        self.programmed_states.get(slot)
    }

    /// Records the state of the listener that `owner` has at `slot`. `None` means that the listener
    /// is gone.
    pub fn set_programmed_state(
        &mut self,
        slot: &ListenerSlot,
        owner: &Key,
        state: Option<ProgrammedState>,
    ) {
        if self.programmed_states.get(slot) != state.as_ref() {
            self.stale.extend(self.pending_routes.attached_to(slot).chain([owner]).cloned());
            match state {
                Some(state) => self.programmed_states.insert(slot.clone(), state),
                None => self.programmed_states.remove(slot),
            };
        }
    }

    /// Replaces the set of routes and policies that the proxies of `fleet` reject.
    pub fn set_rejected_objects(&mut self, fleet: &Name, rejected: BTreeMap<Key, String>) {
        let gone = self.rejected_objects.extract_if(.., |(_, it), _| it == fleet);
        self.stale.extend(gone.map(|((route, _), _)| route));
        for (route, message) in rejected {
            self.stale.insert(route.clone());
            self.rejected_objects.insert((route, fleet.clone()), message);
        }
    }

    /// Recomputes every stale status, and returns each as a (previous, new) pair.
    pub fn recompute(
        &mut self,
        now: Timestamp,
    ) -> Vec<(Option<Arc<ObjectStatus>>, Arc<ObjectStatus>)> {
        shrink::shrink_if_sparse(&mut self.reports);
        // Routes go first, because a listener's `attachedRoutes` depends on their status.
        let (mut stale, mut updated) = (std::mem::take(&mut self.stale), Vec::new());
        let has_listeners =
            |key: &Key| self.reports.get(key).is_some_and(|it| !it.1.status.listeners.is_empty());
        let mut owners: BTreeSet<_> = stale.extract_if(.., has_listeners).collect();
        for key in stale {
            updated.extend(self.recompute_object(key, now));
        }
        owners.append(&mut self.stale);
        for key in owners {
            updated.extend(self.recompute_object(key, now));
        }
        updated
    }

    fn recompute_object(
        &mut self,
        key: Key,
        now: Timestamp,
    ) -> Option<(Option<Arc<ObjectStatus>>, Arc<ObjectStatus>)> {
        let before = self.statuses.remove(&key);
        let after = self.reports.get(&key).cloned().map(|(entry, report)| {
            let stored = before.as_ref().map(|row| &*row.status);
            let status = self.complete(&entry, &report).merge(stored, entry.generation, now);
            Arc::new(ObjectStatus {
                entry,
                status: self.interner.intern(status),
                notes: report.notes.clone(),
                ownership: report.ownership,
            })
        });

        let (was, is) = (attachments(before.as_deref()), attachments(after.as_deref()));
        for listener in was.symmetric_difference(&is) {
            self.stale.insert(listener.0.clone());
            let count = self.attached_routes.entry(listener.clone()).or_default();
            *count = if is.contains(listener) { *count + 1 } else { *count - 1 };
            if *count == 0 {
                self.attached_routes.remove(listener);
            }
        }
        let after = after?;
        self.statuses.insert(key, after.clone());
        Some((before, after))
    }

    /// Adds `step` to the use count of each policy and backend that `report` uses.
    fn count_uses(&mut self, report: &Report, step: isize) {
        for (used, gateway) in &report.uses {
            self.stale.insert(used.clone());
            let gateways = self.ancestors.entry(used.clone()).or_default();
            let count = gateways.entry(gateway.clone()).or_default();
            *count = count.saturating_add_signed(step);
            gateways.retain(|_, count| *count > 0);
            if gateways.is_empty() {
                self.ancestors.remove(used);
            }
        }
    }

    /// Builds an object's full status from its report and the state in this store.
    fn complete(&self, entry: &Entry, report: &Report) -> Status {
        let mut status = report.status.clone();
        self.complete_listeners(&entry.key, &mut status);
        for parent in &mut status.parents {
            self.complete_parent(&entry.key, parent);
            parent.conditions.extend(
                report
                    .reports_programmed
                    .then(|| self.route_programmed_condition(&entry.key, &parent.attached)),
            );
        }
        let gateways = self.ancestors.get(&entry.key).into_iter().flat_map(BTreeMap::keys);
        status.ancestors.extend(gateways.take(MAX_ANCESTORS).map(|gateway| AncestorStatus {
            ancestor_ref: (&ParentRef::to(gateway)).into(),
            controller_name: self.controller.clone(),
            conditions: report.ancestor_conditions.clone(),
        }));
        let rejected = self.rejected_objects.range((entry.key.clone(), Name::default())..).next();
        if let Some((_, error_detail)) = rejected.filter(|((key, _), _)| *key == entry.key) {
            let refusal = Refusal::new(REFUSED_BY_PROXY, error_detail);
            status
                .ancestors
                .iter_mut()
                .for_each(|it| set_not_accepted(&mut it.conditions, &refusal));
        }
        // A policy or backend that no Gateway uses has no ancestors to report its errors under, so
        // they go in the top-level conditions.
        if status.ancestors.is_empty()
            && !report.is_shared_with_other_controllers
            && report.ancestor_conditions.iter().any(Condition::is_failure)
        {
            status.conditions.extend(report.ancestor_conditions.iter().cloned());
        }
        hosting::fold_http_proxy_conditions(&mut status);
        report_validation_error(entry, &mut status);
        status
    }

    fn complete_listeners(&self, owner: &Key, status: &mut Status) {
        let mut unprogrammed = Vec::new();
        for listener in &mut status.listeners {
            let id = (owner.clone(), listener.name.clone());
            listener.attached_routes = self.attached_routes.get(&id).copied().unwrap_or(0);
            let programmed = listener.outcome.as_ref().map_or_else(
                |refusal| Condition::true_unless(PROGRAMMED, Some(refusal)),
                |slot| self.listener_programmed_condition(slot),
            );
            if programmed.status != ConditionStatus::True {
                unprogrammed.push((
                    listener.name.clone(),
                    listener.outcome.is_ok(),
                    programmed.clone(),
                ));
            }
            listener.conditions.push(programmed);
        }
        if !status.listeners.is_empty()
            && status.hosting.is_none()
            && status.condition(ConditionScope::Object, PROGRAMMED).is_none()
        {
            status.conditions.push(summarise_listeners(status.listeners.len(), &unprogrammed));
        }
    }

    fn listener_programmed_condition(&self, slot: &ListenerSlot) -> Condition {
        match self.programmed_states.get(slot) {
            Some(ProgrammedState::Programmed) => Condition::true_unless(PROGRAMMED, None),
            Some(ProgrammedState::Failed(refusal)) => {
                Condition::true_unless(PROGRAMMED, Some(refusal))
            }
            Some(ProgrammedState::Unknown(why)) => unknown(why),
            None => unknown("The configuration is valid, but has not been sent to a proxy"),
        }
    }

    /// Returns a route's `Programmed` condition, which is `True` once the route is confirmed on
    /// every served listener that it is attached to.
    fn route_programmed_condition(&self, route: &Key, attached: &[Attachment]) -> Condition {
        let each = attached.iter().flat_map(|it| &it.slot).map(|slot| {
            match self.listener_programmed_condition(slot) {
                it if it.status == ConditionStatus::True
                    && !self.pending_routes.is_confirmed(route, slot) =>
                {
                    unknown("No proxy has accepted it yet")
                }
                it => it,
            }
        });
        let worst = each.min_by_key(|it| {
            (it.status != ConditionStatus::False, it.status == ConditionStatus::True)
        });
        worst.unwrap_or_else(|| {
            Condition::new(
                PROGRAMMED,
                ConditionStatus::False,
                "Invalid",
                "The route is not attached to any listener that is served",
            )
        })
    }

    /// Sets `Accepted` to `False` and detaches the route if the parent's proxies reject the route.
    fn complete_parent(&self, route: &Key, parent: &mut ParentStatus) {
        let mut fleets = parent.attached.iter().flat_map(|it| &it.slot).map(|slot| &slot.fleet);
        let error_detail =
            fleets.find_map(|it| self.rejected_objects.get(&(route.clone(), it.clone())));
        if let Some(error_detail) = error_detail {
            let refusal = Refusal::new(REFUSED_BY_PROXY, error_detail);
            set_not_accepted(&mut parent.conditions, &refusal);
            parent.attached.clear();
        }
    }
}

fn unknown(why: &'static str) -> Condition {
    Condition::new(PROGRAMMED, ConditionStatus::Unknown, PENDING, why)
}

/// Returns the `Programmed` condition of a Gateway or ListenerSet. It is `True` if at least one
/// listener is programmed, and its message lists the listeners that are not.
///
/// Each entry of `unprogrammed` is a listener's name, whether it is served, and its own condition.
fn summarise_listeners(listeners: usize, unprogrammed: &[(Name, bool, Condition)]) -> Condition {
    let names: Vec<_> = unprogrammed.iter().map(|(name, ..)| &**name).collect();
    let message = format!("Listeners that are not programmed: {}", names.join(", "));
    let mut served = unprogrammed.iter().filter(|(_, served, _)| *served).map(|(.., it)| it);
    if unprogrammed.is_empty() {
        Condition::true_unless(PROGRAMMED, None)
    } else if unprogrammed.len() < listeners {
        Condition::new(PROGRAMMED, ConditionStatus::True, PROGRAMMED, message)
    } else if let Some(pending) = served.clone().find(|it| it.status == ConditionStatus::Unknown) {
        pending.clone()
    } else {
        let reason = served.next().map_or("ListenersNotValid", |failed| failed.reason);
        Condition::new(PROGRAMMED, ConditionStatus::False, reason, message)
    }
}

/// If the object's newest version is invalid, reports the error in every `Accepted` condition: per
/// parent, per ancestor, or else at the top level.
fn report_validation_error(entry: &Entry, status: &mut Status) {
    let Some(error) = &entry.error else { return };
    let tail = if entry.has_valid_spec { " (the last valid version stays in effect)" } else { "" };
    let message = format!("{error}{tail}");
    let refusal = |reason| Refusal::new(if entry.is_deferred { PENDING } else { reason }, &message);
    if status.parents.is_empty() && status.ancestors.is_empty() {
        set_not_accepted(&mut status.conditions, &refusal("Invalid"));
    }
    for parent in &mut status.parents {
        set_not_accepted(&mut parent.conditions, &refusal("UnsupportedValue"));
    }
    for ancestor in &mut status.ancestors {
        set_not_accepted(&mut ancestor.conditions, &refusal("Invalid"));
    }
}

fn set_not_accepted(conditions: &mut Vec<Condition>, refusal: &Refusal) {
    conditions.retain(|it| it.kind != ACCEPTED && it.kind != PARTIALLY_INVALID);
    conditions.insert(0, Condition::true_unless(ACCEPTED, Some(refusal)));
}

fn attachments(row: Option<&ObjectStatus>) -> BTreeSet<(Key, Name)> {
    let attached = row.iter().flat_map(|row| &row.status.parents).flat_map(|it| &it.attached);
    attached.map(|it| (it.owner.clone(), it.listener.clone())).collect()
}
