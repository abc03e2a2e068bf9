//! [`Quarantine`] replaces the objects that Envoy rejects with versions that fail closed.
//!
//! [`super::nack_bisector`] decides what to add and release. The replacement is made in the
//! [`Translator`], for one fleet, and the stored object is not changed.
//!
//! | Quarantined | Served instead |
//! |---|---|
//! | A policy | On that port, each rule that the policy applies to responds with 500 |
//! | A route | Its guarded rules respond with 500, and its other rules are dropped |
//! | A listener | Connections for its hostname are closed |
//!
//! [`Quarantine::rejections`] provides the messages that [`super::programmed`] puts in status.

use std::{collections::HashMap, sync::Arc};

use crate::{
    ir::{Changes, Host, Item, ListenerSlot, Route, Rule},
    resource::{Key, Name},
    status::Rejections,
    translate::{QuarantineCandidate, Translator},
};

/// The quarantined policies, routes and listeners of one fleet.
pub(super) struct Quarantine {
    fleet: Name,
    /// Each quarantined object, with the error detail from the NACK of its probe listener.
    quarantined: HashMap<QuarantineCandidate, Name>,
    /// The original version of each route that has been replaced, so that it can be restored.
    originals: HashMap<RouteId, Arc<Route>>,
}

type RouteId = (Key, ListenerSlot, Vec<Host>);

fn id_of(route: &Route) -> RouteId {
    (route.source.clone(), route.slot.clone(), route.hosts.clone())
}

fn policies_of<'r>(route: &'r Route, rule: &'r Rule) -> impl Iterator<Item = QuarantineCandidate> {
    rule.policies.iter().map(|applied| QuarantineCandidate::policy(route, rule, applied))
}

impl Quarantine {
    pub fn new(fleet: Name) -> Self {
        Self { fleet, quarantined: HashMap::new(), originals: HashMap::new() }
    }

    pub fn contains(&self, candidate: &QuarantineCandidate) -> bool {
        self.quarantined.contains_key(candidate)
    }

    /// Quarantines `candidate`. If it is already quarantined, only the error detail is updated.
    pub fn add(
        &mut self,
        candidate: &QuarantineCandidate,
        error_detail: &Name,
        translator: &mut Translator,
    ) {
        if self.quarantined.insert(candidate.clone(), error_detail.clone()).is_none() {
            match candidate {
                QuarantineCandidate::Listener(it) => {
                    translator.replace_listener(&Arc::new(it.closed()))
                }
                QuarantineCandidate::Policy(_) | QuarantineCandidate::Route(_) => {
                    self.reapply_to_routes(translator)
                }
            }
        }
    }

    /// Serves the original `candidate` again, if it was quarantined.
    pub fn release(&mut self, candidate: &QuarantineCandidate, translator: &mut Translator) {
        if self.quarantined.remove(candidate).is_some() {
            match candidate {
                QuarantineCandidate::Listener(it) => translator.replace_listener(it),
                QuarantineCandidate::Policy(_) | QuarantineCandidate::Route(_) => {
                    self.reapply_to_routes(translator)
                }
            }
        }
    }

    /// Ends the quarantine of objects that `changes` replace or delete, and closes the rules of
    /// added routes to which a quarantined policy applies.
    pub fn apply_changes(&mut self, changes: &Changes, translator: &mut Translator) {
        if self.quarantined.is_empty() {
            return;
        }
        for item in &changes.removed {
            match item {
                Item::Listener(it) => {
                    drop(self.quarantined.remove(&QuarantineCandidate::Listener(it.clone())))
                }
                Item::Route(route) => {
                    self.originals.remove(&id_of(route));
                    self.quarantined.retain(|it, _| !is_route(it, route));
                }
                _ => {}
            }
        }
        for item in &changes.added {
            if let Item::Route(route) = item
                && route.slot.fleet == self.fleet
            {
                self.substitute_if_affected(route, translator);
            }
        }
        let in_use =
            Vec::from_iter(self.originals.values().flat_map(|route| {
                route.http_rules().iter().flat_map(|rule| policies_of(route, rule))
            }));
        self.quarantined
            .retain(|it, _| !matches!(it, QuarantineCandidate::Policy(_)) || in_use.contains(it));
    }

    /// Returns a status message for each quarantined object, and for each route to which a
    /// quarantined policy applies.
    pub fn rejections(&self) -> Rejections {
        let mut all = Rejections::default();
        for route in self.originals.values() {
            let mut policies = route.http_rules().iter().flat_map(|rule| policies_of(route, rule));
            let message = policies.find_map(|policy| {
                Some(format!(
                    "Envoy rejected {}: {}",
                    policy.source(),
                    self.quarantined.get(&policy)?
                ))
            });
            all.objects.extend(message.map(|it| (route.source.clone(), it)));
        }
        for (candidate, error_detail) in &self.quarantined {
            let message = |what: &str| format!("Envoy rejected this {what}: {error_detail}");
            match candidate {
                QuarantineCandidate::Listener(it) => {
                    all.listeners.insert(it.slot.clone(), message("listener"))
                }
                _ => all.objects.insert(candidate.source().clone(), message("object")),
            };
        }
        all
    }

    /// Restores all original routes, and then replaces those that the quarantine affects.
    fn reapply_to_routes(&mut self, translator: &mut Translator) {
        for (_, original) in self.originals.drain() {
            translator.replace_route(&original);
        }
        for route in Vec::from_iter(translator.routes(&self.fleet).cloned()) {
            self.substitute_if_affected(&route, translator);
        }
    }

    /// Replaces `route` if the route itself or one of its policies is quarantined.
    fn substitute_if_affected(&mut self, route: &Arc<Route>, translator: &mut Translator) {
        let is_quarantined = self.quarantined.keys().any(|it| is_route(it, route));
        let has_quarantined_policy =
            |rule: &Rule| policies_of(route, rule).any(|it| self.contains(&it));
        if is_quarantined || route.http_rules().iter().any(has_quarantined_policy) {
            translator.replace_route(&Arc::new(route.with_rules(|rule| match is_quarantined {
                true => rule.fallback(),
                false if has_quarantined_policy(rule) => Some(rule.closed()),
                false => Some(rule.clone()),
            })));
            self.originals.insert(id_of(route), route.clone());
        }
    }
}

fn is_route(candidate: &QuarantineCandidate, route: &Route) -> bool {
    matches!(candidate, QuarantineCandidate::Route(it) if (&it.source, &it.slot, &it.hosts) == (&route.source, &route.slot, &route.hosts))
}
