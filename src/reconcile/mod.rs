//! What writes to the world outside the process.

pub(crate) mod database;
pub(crate) mod domains;
pub(crate) mod kubernetes;

use std::sync::Arc;

use imbl::OrdMap;

use crate::{
    ir::{CertificateOrder, Changes, Item, Proxies},
    resource::{
        Key, Name,
        edge::Record,
        observed::{LastGoodKeyPair, LastGoodParameters},
    },
    status::Rows,
};

/// What has come of all sources' objects.
#[derive(Clone, Default)]
pub(crate) struct Outcome {
    pub rows: Rows,
    pub wanted: Wanted,
}

/// What has to exist or be done outside the pipeline.
#[derive(Clone, Default)]
pub(crate) struct Wanted {
    /// By namespace and name, each with how many objects ask for it.
    pub proxies: OrdMap<(Name, Name), (Arc<Proxies>, usize)>,
    /// By namespace, name and label.
    pub certificates: OrdMap<(Name, Name, Name), Arc<CertificateOrder>>,
    pub records: OrdMap<Key, Record>,
    pub parameters: OrdMap<Key, LastGoodParameters>,
    pub key_pairs: OrdMap<Key, LastGoodKeyPair>,
    pub checks: domains::Checks,
    /// How many of those the first snapshot should wait for.
    pub awaited: usize,
}

impl Wanted {
    pub fn apply(&mut self, changes: &Changes) {
        fn set<K: Ord + Clone, V: Clone>(map: &mut OrdMap<K, V>, key: K, value: &V, step: isize) {
            if step > 0 {
                map.insert(key, value.clone())
            } else {
                map.remove(&key)
            };
        }
        for (items, step) in [(&changes.removed, -1), (&changes.added, 1)] {
            for item in items {
                match item {
                    Item::Proxies(it) => {
                        let place = (it.namespace.clone(), it.name.clone());
                        let count = self.proxies.remove(&place).map_or(0, |(_, count)| count);
                        let count = count.saturating_add_signed(step);
                        self.proxies.extend((count > 0).then(|| (place, (it.clone(), count))));
                    }
                    Item::Certificate(it) => set(
                        &mut self.certificates,
                        (it.namespace.clone(), it.name.clone(), it.label.clone()),
                        it,
                        step,
                    ),
                    Item::Parameters(it) => set(&mut self.parameters, it.0.clone(), &it.1, step),
                    Item::KeyPair(it) => set(&mut self.key_pairs, it.0.clone(), &it.1, step),
                    Item::Record(it) => set(&mut self.records, it.0.clone(), &it.1, step),
                    Item::DomainCheck(it, is_awaited) => {
                        set(&mut self.checks, it.source.clone(), it, step);
                        self.awaited =
                            self.awaited.saturating_add_signed(step * isize::from(*is_awaited));
                    }
                    _ => {}
                }
            }
        }
    }
}

/// The keys whose values differ between two versions of a map.
pub(crate) fn changed<'m, K: Ord, V: PartialEq>(
    before: &'m OrdMap<K, V>,
    after: &'m OrdMap<K, V>,
) -> impl Iterator<Item = &'m K> {
    use imbl::ordmap::DiffItem::{Add, Remove, Update};
    before.diff(after).map(|(Add(key, _) | Update { new: (key, _), .. } | Remove(key, _))| key)
}
