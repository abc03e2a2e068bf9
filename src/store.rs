//! The in-memory cache of current objects, with a secondary index.
//!
//! [`ObjectStore::apply`] takes a [`Batch`] from the sources and returns the [`Change`]s for the
//! transformers. It also keeps an object's last good version when an edit is invalid. This is not
//! the database that `--store` names.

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
pub(crate) struct ObjectStore {
    entries: HashMap<Key, Arc<Entry>>,
    /// The secondary index: pairs of an index key and the key of an object indexed under it.
    index: BTreeSet<(Key, Key)>,
}

/// New versions of objects; `None` deletes. A later version replaces an earlier one.
pub(crate) type Batch = BTreeMap<Key, Option<Arc<Entry>>>;

/// One object before and after a write. `None` means that it did not exist.
pub(crate) struct Change {
    pub key: Key,
    pub before: Option<Arc<Entry>>,
    pub after: Option<Arc<Entry>>,
}

impl Change {
    /// Whether a transformer could see the difference. Moving an object within a file makes none.
    pub fn affects_transformers(&self) -> bool {
        let [before, after] = [&self.before, &self.after].map(|entry| {
            entry.iter().flat_map(|it| it.versions()).map(|it| (it.digest, it.has_valid_spec))
        });
        before.ne(after)
    }

    /// The keys under which the object is indexed, before or after the change.
    pub fn index_keys(&self) -> impl Iterator<Item = &Key> {
        self.before.iter().chain(&self.after).flat_map(|entry| &entry.index_keys)
    }
}

impl ObjectStore {
    pub fn get(&self, key: &Key) -> Option<&Arc<Entry>> {
        self.entries.get(key)
    }

    /// All objects, in no particular order.
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.values()
    }

    /// The objects of `kind` that are indexed under `key`, sorted by their own keys.
    pub fn indexed(&self, kind: Kind, key: &Key) -> impl Iterator<Item = &Entry> + use<'_> {
        let under = key.clone();
        let from = self.index.range((under.clone(), Key::cluster_scoped(kind, &Name::default()))..);
        let pairs = from.take_while(move |(it, key)| *it == under && key.kind == kind);
        pairs.filter_map(|(_, key)| Some(&**self.get(key)?))
    }

    /// The objects of all kinds that are indexed under `key`, sorted by their own keys.
    pub fn all_indexed(&self, key: &Key) -> impl Iterator<Item = &Entry> + use<'_> {
        let (under, least) =
            (key.clone(), Key::cluster_scoped(Kind::new("", ""), &Name::default()));
        let pairs =
            self.index.range((under.clone(), least)..).take_while(move |(it, _)| *it == under);
        pairs.filter_map(|(_, key)| Some(&**self.get(key)?))
    }

    /// The number of objects and index entries, for tests that look for leaks.
    #[cfg(test)]
    pub fn retained(&self) -> usize {
        self.entries.len() + self.index.len()
    }

    pub fn apply(&mut self, batch: Batch) -> Vec<Change> {
        let changes = batch.into_iter().filter_map(|(key, entry)| self.write(key, entry)).collect();
        shrink::shrink_if_sparse(&mut self.entries);

        changes
    }

    /// Writes or deletes one object. After an invalid edit, the last good version stays in effect
    /// and carries the edit's error.
    fn write(&mut self, key: Key, entry: Option<Arc<Entry>>) -> Option<Change> {
        let before = self.entries.remove(&key);
        let after = entry.map(|entry| match &before {
            Some(good) if good.is_last_good_version_for(&entry) => {
                let newer =
                    [entry.clone()].into_iter().chain(entry.inactive_versions.iter().cloned());
                Arc::new(Entry {
                    generation: entry.generation,
                    origin: entry.origin.clone(),
                    error: entry.error.clone(),
                    is_deferred: entry.is_deferred,
                    ..good.with_inactive_versions(newer)
                })
            }
            _ => entry,
        });

        for under in before.iter().flat_map(|entry| &entry.index_keys) {
            self.index.remove(&(under.clone(), key.clone()));
        }
        if let Some(entry) = &after {
            self.index.extend(entry.index_keys.iter().map(|under| (under.clone(), key.clone())));
            self.entries.insert(key.clone(), entry.clone());
        }
        (before.is_some() || after.is_some()).then_some(Change { key, before, after })
    }
}
