//! Completes the transformers' reports into the status that users see.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashMap;
use imbl::OrdMap;
use jiff::Timestamp;

use super::{pending_routes::Followers, *};
use crate::{
    resource::{Entry, gateway_api::ParentRef},
    shrink,
};

/// The most ancestors that a status may list.
const MAX_ANCESTORS: usize = 32;

/// An object with its status.
#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub entry: Arc<Entry>,
    pub status: Arc<Status>,
    pub notes: Vec<String>,
    pub ownership: Ownership,
}

/// By identity, which is all that it takes to find the rows that were redone.
impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

pub(crate) type Rows = OrdMap<Key, Arc<Row>>;

/// What the proxies make of a served listener.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Programmed,
    /// It is too early to say, for this reason.
    Unknown(&'static str),
    Failed(Refusal),
}

/// What Envoy refuses or would refuse of one fleet, each with a sentence on why.
#[derive(Default)]
pub(crate) struct Rejections {
    /// Routes and policies.
    pub objects: BTreeMap<Key, String>,
    pub listeners: BTreeMap<Slot, String>,
}

pub(crate) struct Board {
    controller: Name,
    reports: HashMap<Key, (Arc<Entry>, Arc<Report>)>,
    recent: Recent<Status>,
    verdicts: HashMap<Slot, Verdict>,
    /// Why Envoy refuses some routes and policies, by fleet.
    refused_objects: BTreeMap<(Key, Name), String>,
    attached_routes: HashMap<(Key, Name), usize>,
    /// For each policy or backend, how many routes use it on each Gateway.
    ancestors: HashMap<Key, BTreeMap<Key, usize>>,
    followers: Followers,
    stale: BTreeSet<Key>,
    rows: Rows,
}

impl Board {
    pub fn new(controller: Name) -> Self {
        Self {
            controller,
            reports: HashMap::default(),
            recent: Recent::default(),
            verdicts: HashMap::default(),
            refused_objects: BTreeMap::new(),
            attached_routes: HashMap::default(),
            ancestors: HashMap::default(),
            followers: Followers::default(),
            stale: BTreeSet::new(),
            rows: Rows::new(),
        }
    }

    #[cfg(test)]
    pub fn retained(&self) -> usize {
        self.reports.len() + self.attached_routes.len() + self.ancestors.len()
    }

    pub fn rows(&self) -> &Rows {
        &self.rows
    }

    /// Takes an object's new version, its new report, or both. `None` keeps the report.
    pub fn set(&mut self, entry: Arc<Entry>, report: Option<Arc<Report>>) {
        let key = entry.key.clone();
        let (before, kept) = self.withdraw(&key).unzip();
        let report = report.or_else(|| kept.clone()).unwrap_or_default();
        let changed = before.is_none_or(|it| it.digest != entry.digest);
        self.followers.replace(&key, kept.as_deref(), Some(&report), changed);
        self.count_uses(&report, 1);
        // Most Services, Secrets and the like have nothing to show.
        if entry.fault.is_some() || *report != Report::default() {
            self.reports.insert(key, (entry, report));
        }
    }

    pub fn remove(&mut self, key: &Key) {
        let before = self.withdraw(key).map(|(_, report)| report);
        self.followers.replace(key, before.as_deref(), None, true);
    }

    fn withdraw(&mut self, key: &Key) -> Option<(Arc<Entry>, Arc<Report>)> {
        self.stale.insert(key.clone());
        self.reports.remove(key).inspect(|(_, report)| self.count_uses(report, -1))
    }

    /// The fleets whose proxies may have, unknown to us, routes that wait for them.
    pub fn take_fleets_to_ask(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.followers.to_ask)
    }

    /// Whether routes on a port wait for [`Self::confirm`].
    pub fn awaits(&self, fleet: &Name, port: crate::ir::Port) -> bool {
        self.followers.awaits(fleet, port)
    }

    /// Records that a proxy has all of a port's current routes.
    pub fn confirm(&mut self, fleet: &Name, port: crate::ir::Port) {
        self.stale.extend(self.followers.confirm(fleet, port));
    }

    pub fn verdict(&self, slot: &Slot) -> Option<&Verdict> {
        self.verdicts.get(slot)
    }

    /// Records the verdict on the listener that `owner` has at `slot`, or that it has gone.
    pub fn set_verdict(&mut self, slot: &Slot, owner: &Key, verdict: Option<Verdict>) {
        if self.verdicts.get(slot) != verdict.as_ref() {
            self.stale.extend(self.followers.on(slot).chain([owner]).cloned());
            match verdict {
                Some(verdict) => self.verdicts.insert(slot.clone(), verdict),
                None => self.verdicts.remove(slot),
            };
        }
    }

    /// Replaces the routes and policies that the proxies of `fleet` refuse.
    pub fn set_refused_objects(&mut self, fleet: &Name, refused: BTreeMap<Key, String>) {
        let gone = self.refused_objects.extract_if(.., |(_, it), _| it == fleet);
        self.stale.extend(gone.map(|((route, _), _)| route));
        for (route, message) in refused {
            self.stale.insert(route.clone());
            self.refused_objects.insert((route, fleet.clone()), message);
        }
    }

    /// Brings the rows up to date, and returns each one that was redone with its predecessor.
    pub fn settle(&mut self, now: Timestamp) -> Vec<(Option<Arc<Row>>, Arc<Row>)> {
        shrink::release(&mut self.reports);
        // Routes go first, since listeners count them.
        let (mut stale, mut redone) = (std::mem::take(&mut self.stale), Vec::new());
        let has_listeners =
            |key: &Key| self.reports.get(key).is_some_and(|it| !it.1.status.listeners.is_empty());
        let mut owners: BTreeSet<_> = stale.extract_if(.., has_listeners).collect();
        for key in stale {
            redone.extend(self.redo(key, now));
        }
        owners.append(&mut self.stale);
        for key in owners {
            redone.extend(self.redo(key, now));
        }
        redone
    }

    fn redo(&mut self, key: Key, now: Timestamp) -> Option<(Option<Arc<Row>>, Arc<Row>)> {
        let before = self.rows.remove(&key);
        let after = self.reports.get(&key).cloned().map(|(entry, report)| {
            let stored = before.as_ref().map(|row| &*row.status);
            let status = self.complete(&entry, &report).merge(stored, entry.generation, now);
            Arc::new(Row {
                entry,
                status: self.recent.share(status),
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
        self.rows.insert(key, after.clone());
        Some((before, after))
    }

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

    fn complete(&self, entry: &Entry, report: &Report) -> Status {
        let mut status = report.status.clone();
        self.complete_listeners(&entry.key, &mut status);
        for parent in &mut status.parents {
            self.complete_parent(&entry.key, parent);
            parent.conditions.extend(
                report.follows_proxies.then(|| self.programmed(&entry.key, &parent.attached)),
            );
        }
        let gateways = self.ancestors.get(&entry.key).into_iter().flat_map(BTreeMap::keys);
        status.ancestors.extend(gateways.take(MAX_ANCESTORS).map(|gateway| AncestorStatus {
            ancestor_ref: (&ParentRef::to(gateway)).into(),
            controller_name: self.controller.clone(),
            conditions: report.for_ancestors.clone(),
        }));
        let refused = self.refused_objects.range((entry.key.clone(), Name::default())..).next();
        if let Some((_, words)) = refused.filter(|((key, _), _)| *key == entry.key) {
            let refusal = Refusal::new(REFUSED_BY_PROXY, words);
            status.ancestors.iter_mut().for_each(|it| refuse(&mut it.conditions, &refusal));
        }
        // With no Gateway to state it for, a mistake would otherwise go unseen.
        if status.ancestors.is_empty()
            && !report.is_for_any_controller
            && report.for_ancestors.iter().any(Condition::is_failure)
        {
            status.conditions.extend(report.for_ancestors.iter().cloned());
        }
        hosting::fold(&mut status);
        show_fault(entry, &mut status);
        status
    }

    fn complete_listeners(&self, owner: &Key, status: &mut Status) {
        let mut unprogrammed = Vec::new();
        for listener in &mut status.listeners {
            let id = (owner.clone(), listener.name.clone());
            listener.attached_routes = self.attached_routes.get(&id).copied().unwrap_or(0);
            let programmed = listener.outcome.as_ref().map_or_else(
                |refusal| Condition::unless(PROGRAMMED, Some(refusal)),
                |slot| self.verdict_on(slot),
            );
            if programmed.status != Truth::True {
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
            && status.condition(Subject::Whole, PROGRAMMED).is_none()
        {
            status.conditions.push(summarise(status.listeners.len(), &unprogrammed));
        }
    }

    fn verdict_on(&self, slot: &Slot) -> Condition {
        match self.verdicts.get(slot) {
            Some(Verdict::Programmed) => Condition::unless(PROGRAMMED, None),
            Some(Verdict::Failed(refusal)) => Condition::unless(PROGRAMMED, Some(refusal)),
            Some(Verdict::Unknown(why)) => unknown(why),
            None => unknown("It would be served; no proxy was asked"),
        }
    }

    /// A route is programmed when it is on each of its listeners that is served.
    fn programmed(&self, route: &Key, attached: &[Attachment]) -> Condition {
        let each =
            attached.iter().flat_map(|it| &it.slot).map(|slot| match self.verdict_on(slot) {
                it if it.status == Truth::True && !self.followers.is_confirmed(route, slot) => {
                    unknown("No proxy has accepted it yet")
                }
                it => it,
            });
        let worst = each.min_by_key(|it| (it.status != Truth::False, it.status == Truth::True));
        worst.unwrap_or_else(|| Condition::new(PROGRAMMED, Truth::False, "Invalid", ""))
    }

    fn complete_parent(&self, route: &Key, parent: &mut ParentStatus) {
        let mut fleets = parent.attached.iter().flat_map(|it| &it.slot).map(|slot| &slot.fleet);
        let words = fleets.find_map(|it| self.refused_objects.get(&(route.clone(), it.clone())));
        if let Some(words) = words {
            let refusal = Refusal::new(REFUSED_BY_PROXY, words);
            refuse(&mut parent.conditions, &refusal);
            parent.attached.clear();
        }
    }
}

fn unknown(why: &'static str) -> Condition {
    Condition::new(PROGRAMMED, Truth::Unknown, PENDING, why)
}

/// A Gateway or ListenerSet is programmed when one of its listeners is, and says which are not.
/// Each of `unprogrammed` has its name, whether it is served, and its own condition.
fn summarise(listeners: usize, unprogrammed: &[(Name, bool, Condition)]) -> Condition {
    let names: Vec<_> = unprogrammed.iter().map(|(name, ..)| &**name).collect();
    let message = format!("Listeners that are not programmed: {}", names.join(", "));
    let mut served = unprogrammed.iter().filter(|(_, served, _)| *served).map(|(.., it)| it);
    if unprogrammed.is_empty() {
        Condition::unless(PROGRAMMED, None)
    } else if unprogrammed.len() < listeners {
        Condition::new(PROGRAMMED, Truth::True, PROGRAMMED, message)
    } else if let Some(pending) = served.clone().find(|it| it.status == Truth::Unknown) {
        pending.clone()
    } else {
        let reason = served.next().map_or("ListenersNotValid", |failed| failed.reason);
        Condition::new(PROGRAMMED, Truth::False, reason, message)
    }
}

/// States that the object's newest version is invalid, wherever its kind states acceptance.
fn show_fault(entry: &Entry, status: &mut Status) {
    let Some(fault) = &entry.fault else { return };
    let tail = if entry.sound { " (the last valid version stays in effect)" } else { "" };
    let message = format!("{fault}{tail}");
    let refusal = |reason| Refusal::new(if entry.is_deferred { PENDING } else { reason }, &message);
    if status.parents.is_empty() && status.ancestors.is_empty() {
        refuse(&mut status.conditions, &refusal("Invalid"));
    }
    for parent in &mut status.parents {
        refuse(&mut parent.conditions, &refusal("UnsupportedValue"));
    }
    for ancestor in &mut status.ancestors {
        refuse(&mut ancestor.conditions, &refusal("Invalid"));
    }
}

fn refuse(conditions: &mut Vec<Condition>, refusal: &Refusal) {
    conditions.retain(|it| it.kind != ACCEPTED && it.kind != PARTIALLY_INVALID);
    conditions.insert(0, Condition::unless(ACCEPTED, Some(refusal)));
}

fn attachments(row: Option<&Row>) -> BTreeSet<(Key, Name)> {
    let attached = row.iter().flat_map(|row| &row.status.parents).flat_map(|it| &it.attached);
    attached.map(|it| (it.owner.clone(), it.listener.clone())).collect()
}
