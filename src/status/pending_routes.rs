//! [`PendingRoutes`] tracks the routes that have a `Programmed` condition, and which of them no
//! proxy has accepted yet.

use std::collections::{BTreeSet, HashMap};

use super::Report;
use crate::{
    ir::{ListenerSlot, Port},
    resource::{Key, Name},
};

/// An index of the routes whose [`Report`] sets `reports_programmed`. A route is *confirmed* on a
/// port once a proxy has accepted the route's current version there.
#[derive(Default)]
pub(super) struct PendingRoutes {
    by_slot: HashMap<ListenerSlot, BTreeSet<Key>>,
    /// The routes that no proxy has accepted yet, by fleet and port.
    unconfirmed: HashMap<(Name, Port), BTreeSet<Key>>,
    /// The fleets with new unconfirmed routes, whose ACKs have not been checked since.
    pub fleets_to_check: BTreeSet<Name>,
}

fn slots(report: &Report) -> impl Iterator<Item = &ListenerSlot> {
    let parents = report.status.parents.iter().filter(|_| report.reports_programmed);
    parents.flat_map(|it| &it.attached).flat_map(|it| &it.slot)
}

fn remove_route<K: std::hash::Hash + Eq>(map: &mut HashMap<K, BTreeSet<Key>>, place: K, key: &Key) {
    if map.get_mut(&place).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
        map.remove(&place);
    }
}

impl PendingRoutes {
    /// Replaces a route's report. The route becomes unconfirmed if its content has `changed` or it
    /// is attached to different listeners.
    pub fn replace(
        &mut self,
        key: &Key,
        before: Option<&Report>,
        after: Option<&Report>,
        changed: bool,
    ) {
        let [before, after] =
            [before, after].map(|it| BTreeSet::from_iter(it.into_iter().flat_map(slots)));
        if before == after && !changed {
            return;
        }
        for slot in before {
            remove_route(&mut self.by_slot, slot.clone(), key);
            remove_route(&mut self.unconfirmed, (slot.fleet.clone(), slot.port), key);
        }
        for slot in after {
            self.by_slot.entry(slot.clone()).or_default().insert(key.clone());
            self.unconfirmed
                .entry((slot.fleet.clone(), slot.port))
                .or_default()
                .insert(key.clone());
            self.fleets_to_check.insert(slot.fleet.clone());
        }
    }

    pub fn attached_to(&self, slot: &ListenerSlot) -> impl Iterator<Item = &Key> {
        self.by_slot.get(slot).into_iter().flatten()
    }

    pub fn has_unconfirmed(&self, fleet: &Name, port: Port) -> bool {
        self.unconfirmed.contains_key(&(fleet.clone(), port))
    }

    /// Confirms all routes on a port, and returns those that were unconfirmed.
    pub fn confirm(&mut self, fleet: &Name, port: Port) -> BTreeSet<Key> {
        self.unconfirmed.remove(&(fleet.clone(), port)).unwrap_or_default()
    }

    pub fn is_confirmed(&self, key: &Key, slot: &ListenerSlot) -> bool {
        self.unconfirmed
            .get(&(slot.fleet.clone(), slot.port))
            .is_none_or(|keys| !keys.contains(key))
    }
}
