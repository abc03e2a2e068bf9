//! Remembers what may go bad while it is in service: parameters, and certificates with their keys.
//!
//! Transformers have no memory, so it is given to them as objects. An object that is invalid in
//! itself needs none of this, since the store keeps its last good version.

use imbl::OrdMap;

use super::Model;
use crate::{
    reconcile::{Wanted, changed},
    resource::{
        Entry, Key, Resource,
        kubernetes::Secret,
        observed::{LastGoodKeyPair, LastGoodParameters},
    },
    store::Batch,
    transform::usable_pair,
};

/// `batch`, with the last good pair of each Secret that it leaves without one.
pub(super) fn with_key_pairs(mut batch: Batch, model: &Model) -> Batch {
    let mut pairs = Batch::new();
    for (key, next) in batch.iter().filter(|(key, _)| key.kind == Secret::KIND) {
        let Some(before) = model.store.get(key).and_then(|it| it.typed::<Secret>()) else {
            continue;
        };
        let place = key.with_kind(LastGoodKeyPair::KIND);
        let is_kept = model.store.get(&place).is_some();
        match next.as_ref().map(|it| it.typed::<Secret>().filter(|_| it.sound)) {
            // The store keeps the version before an invalid one.
            Some(None) => {}
            Some(Some(next)) if next.entry.digest == before.entry.digest => {}
            Some(Some(next)) if usable_pair(next.spec()).is_none() => {
                if let Some(pair) = usable_pair(before.spec()) {
                    let [chain, private] = pair.map(|it| String::from_utf8_lossy(it).into());
                    let pair = LastGoodKeyPair {
                        secret_created: before.entry.created,
                        is_in_cluster: before.entry.is_in_cluster(),
                        chain,
                        key: private,
                    };
                    pairs.insert(place, Some(Entry::observed(&key.namespace, &key.name, pair)));
                }
            }
            _ => pairs.extend(is_kept.then_some((place, None))),
        }
    }
    batch.extend(pairs);
    batch
}

/// The parameters that the store has been given.
#[derive(Default)]
pub(super) struct Parameters(Option<OrdMap<Key, LastGoodParameters>>);

impl Parameters {
    /// What makes the store hold those that are in force now, and no others.
    pub fn update(&mut self, wanted: &Wanted, model: &Model) -> Batch {
        let keys: Vec<&Key> = match &self.0 {
            Some(before) => changed(before, &wanted.parameters).collect(),
            // A source may have brought those of an earlier process.
            None => {
                let stored = model.store.entries().map(|it| &it.key);
                stored
                    .filter(|it| it.kind == LastGoodParameters::KIND)
                    .chain(wanted.parameters.keys())
                    .collect()
            }
        };
        let mut batch = Batch::from_iter(keys.into_iter().map(|key| {
            let parameters = wanted.parameters.get(key).cloned();
            (key.clone(), parameters.map(|it| Entry::observed(&key.namespace, &key.name, it)))
        }));
        // So may it have brought the pairs of Secrets that have since been mended.
        if self.0.is_none() {
            let stored = model.store.entries().map(|it| &it.key);
            let unused = stored.filter(|it| {
                it.kind == LastGoodKeyPair::KIND && !wanted.key_pairs.contains_key(*it)
            });
            batch.extend(unused.map(|it| (it.clone(), None)));
        }
        self.0 = Some(wanted.parameters.clone());
        batch
    }
}
