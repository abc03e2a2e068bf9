//! The current objects by key, and what changed among them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashMap;

use crate::{
    resource::{Entry, Key, Kind, Name},
    shrink,
};

#[derive(Default)]
pub(crate) struct Store {
    entries: HashMap<Key, Arc<Entry>>,
    /// Pairs of a key and an object that is filed under it.
    filed: BTreeSet<(Key, Key)>,
}

/// New versions of objects; `None` deletes. A later version replaces an earlier one.
pub(crate) type Batch = BTreeMap<Key, Option<Arc<Entry>>>;

/// What one write changed.
pub(crate) struct Change {
    pub key: Key,
    pub before: Option<Arc<Entry>>,
    pub after: Option<Arc<Entry>>,
}

impl Change {
    /// Whether a transformer could tell the difference. A move within a file makes none.
    pub fn is_material(&self) -> bool {
        let [before, after] = [&self.before, &self.after]
            .map(|entry| entry.iter().flat_map(|it| it.versions()).map(|it| (it.digest, it.sound)));
        before.ne(after)
    }

    /// The keys under which the object was, or now is, filed.
    pub fn filings(&self) -> impl Iterator<Item = &Key> {
        self.before.iter().chain(&self.after).flat_map(|entry| &entry.filed_under)
    }
}

impl Store {
    pub fn get(&self, key: &Key) -> Option<&Arc<Entry>> {
        self.entries.get(key)
    }

    /// In no particular order.
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.values()
    }

    /// The objects of `kind` that are filed under `key`, in the order of their keys.
    pub fn filed(&self, kind: Kind, key: &Key) -> impl Iterator<Item = &Entry> + use<'_> {
        let under = key.clone();
        let from = self.filed.range((under.clone(), Key::cluster_scoped(kind, &Name::default()))..);
        let pairs = from.take_while(move |(it, key)| *it == under && key.kind == kind);
        pairs.filter_map(|(_, key)| Some(&**self.get(key)?))
    }

    /// The objects of all kinds that are filed under `key`, in the order of their keys.
    pub fn all_filed(&self, key: &Key) -> impl Iterator<Item = &Entry> + use<'_> {
        let (under, least) =
            (key.clone(), Key::cluster_scoped(Kind::new("", ""), &Name::default()));
        let pairs =
            self.filed.range((under.clone(), least)..).take_while(move |(it, _)| *it == under);
        pairs.filter_map(|(_, key)| Some(&**self.get(key)?))
    }

    #[cfg(test)]
    pub fn retained(&self) -> usize {
        self.entries.len() + self.filed.len()
    }

    pub fn apply(&mut self, batch: Batch) -> Vec<Change> {
        let changes = batch.into_iter().filter_map(|(key, entry)| self.write(key, entry)).collect();
        shrink::release(&mut self.entries);

        changes
    }

    fn write(&mut self, key: Key, entry: Option<Arc<Entry>>) -> Option<Change> {
        let before = self.entries.remove(&key);
        let after = entry.map(|entry| match &before {
            Some(good) if good.stays_in_place_of(&entry) => {
                let newer = [entry.clone()].into_iter().chain(entry.unserved.iter().cloned());
                Arc::new(Entry {
                    generation: entry.generation,
                    origin: entry.origin.clone(),
                    fault: entry.fault.clone(),
                    is_deferred: entry.is_deferred,
                    ..good.with_unserved(newer)
                })
            }
            _ => entry,
        });

        for under in before.iter().flat_map(|entry| &entry.filed_under) {
            self.filed.remove(&(under.clone(), key.clone()));
        }
        if let Some(entry) = &after {
            self.filed.extend(entry.filed_under.iter().map(|under| (under.clone(), key.clone())));
            self.entries.insert(key.clone(), entry.clone());
        }
        (before.is_some() || after.is_some()).then_some(Change { key, before, after })
    }
}
