//! Keeps last good versions of things that can become unusable although their object is valid: TLS
//! key pairs ([`with_key_pairs`]) and Gateway parameters ([`ParametersTracker`]).
//!
//! Transformers are stateless, so these versions are stored as internal objects for them to read.
//! An object that is itself invalid needs none of this, as the object store keeps its last good version.

use imbl::OrdMap;

use super::Model;
use crate::{
    reconcile::{DesiredResources, changed_keys},
    resource::{
        Entry, Key, Resource,
        kubernetes::Secret,
        observed::{LastGoodKeyPair, LastGoodParameters},
    },
    store::Batch,
    transform::usable_pair,
};

/// Adds a [`LastGoodKeyPair`] to `batch` for each Secret whose usable certificate and key the batch
/// replaces with unusable ones. Deletes that object when the Secret is fixed or deleted.
pub(super) fn with_key_pairs(mut batch: Batch, model: &Model) -> Batch {
    let mut pairs = Batch::new();
    for (key, next) in batch.iter().filter(|(key, _)| key.kind == Secret::KIND) {
        let Some(before) = model.store.get(key).and_then(|it| it.typed::<Secret>()) else {
            continue;
        };
        let pair_key = key.with_kind(LastGoodKeyPair::KIND);
        let is_kept = model.store.get(&pair_key).is_some();
        match next.as_ref().map(|it| it.typed::<Secret>().filter(|_| it.has_valid_spec)) {
            // The new Secret is invalid, so the object store keeps the previous version anyway.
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
                    pairs.insert(pair_key, Some(Entry::observed(&key.namespace, &key.name, pair)));
                }
            }
            _ => pairs.extend(is_kept.then_some((pair_key, None))),
        }
    }
    batch.extend(pairs);
    batch
}

/// The [`LastGoodParameters`] that were last written to the object store. `None` before the first update.
#[derive(Default)]
pub(super) struct ParametersTracker(Option<OrdMap<Key, LastGoodParameters>>);

impl ParametersTracker {
    /// Returns the batch that makes the object store hold exactly the parameters that are in effect.
    pub fn update(&mut self, desired: &DesiredResources, model: &Model) -> Batch {
        let keys: Vec<&Key> = match &self.0 {
            Some(before) => changed_keys(before, &desired.parameters).collect(),
            // On the first update, a source may have loaded parameters saved by an earlier process.
            None => {
                let stored = model.store.entries().map(|it| &it.key);
                stored
                    .filter(|it| it.kind == LastGoodParameters::KIND)
                    .chain(desired.parameters.keys())
                    .collect()
            }
        };
        let mut batch = Batch::from_iter(keys.into_iter().map(|key| {
            let parameters = desired.parameters.get(key).cloned();
            (key.clone(), parameters.map(|it| Entry::observed(&key.namespace, &key.name, it)))
        }));
        // A source may also have loaded saved key pairs of Secrets that have since been fixed.
        if self.0.is_none() {
            let stored = model.store.entries().map(|it| &it.key);
            let unused = stored.filter(|it| {
                it.kind == LastGoodKeyPair::KIND && !desired.key_pairs.contains_key(*it)
            });
            batch.extend(unused.map(|it| (it.clone(), None)));
        }
        self.0 = Some(desired.parameters.clone());
        batch
    }
}
