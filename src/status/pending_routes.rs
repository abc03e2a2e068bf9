//! Which routes say whether a proxy has them, and which of those no proxy has yet.

use std::collections::{BTreeSet, HashMap};

use super::Report;
use crate::{
    ir::{Port, Slot},
    resource::{Key, Name},
};

#[derive(Default)]
pub(super) struct Followers {
    by_slot: HashMap<Slot, BTreeSet<Key>>,
    /// By fleet and port.
    unconfirmed: HashMap<(Name, Port), BTreeSet<Key>>,
    /// The fleets that have not been asked about their unconfirmed routes.
    pub to_ask: BTreeSet<Name>,
}

fn slots(report: &Report) -> impl Iterator<Item = &Slot> {
    let parents = report.status.parents.iter().filter(|_| report.follows_proxies);
    parents.flat_map(|it| &it.attached).flat_map(|it| &it.slot)
}

fn take<K: std::hash::Hash + Eq>(map: &mut HashMap<K, BTreeSet<Key>>, place: K, key: &Key) {
    if map.get_mut(&place).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
        map.remove(&place);
    }
}

impl Followers {
    /// Takes a route's new report. What has not `changed` stays as confirmed as it was.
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
            take(&mut self.by_slot, slot.clone(), key);
            take(&mut self.unconfirmed, (slot.fleet.clone(), slot.port), key);
        }
        for slot in after {
            self.by_slot.entry(slot.clone()).or_default().insert(key.clone());
            self.unconfirmed
                .entry((slot.fleet.clone(), slot.port))
                .or_default()
                .insert(key.clone());
            self.to_ask.insert(slot.fleet.clone());
        }
    }

    pub fn on(&self, slot: &Slot) -> impl Iterator<Item = &Key> {
        self.by_slot.get(slot).into_iter().flatten()
    }

    pub fn awaits(&self, fleet: &Name, port: Port) -> bool {
        self.unconfirmed.contains_key(&(fleet.clone(), port))
    }

    /// Returns the routes that were waiting for it.
    pub fn confirm(&mut self, fleet: &Name, port: Port) -> BTreeSet<Key> {
        self.unconfirmed.remove(&(fleet.clone(), port)).unwrap_or_default()
    }

    pub fn is_confirmed(&self, key: &Key, slot: &Slot) -> bool {
        self.unconfirmed
            .get(&(slot.fleet.clone(), slot.port))
            .is_none_or(|keys| !keys.contains(key))
    }
}
