//! The reconcilers, which make the world outside the process match what the pipeline wants.
//!
//! The pipeline publishes a [`DesiredState`], and each reconciler acts on its part of it:
//!
//! - [`kubernetes`] writes status, provisions proxies and manages certificates in the cluster.
//! - [`database`] saves state that must survive a restart in the store.
//! - [`domains`] verifies the ownership of Domains over DNS and HTTP.

pub(crate) mod database;
pub(crate) mod domains;
pub(crate) mod kubernetes;

use std::sync::Arc;

use imbl::OrdMap;

use crate::{
    ir::{Changes, DesiredCertificate, Item, ProxyInfrastructure},
    resource::{
        Key, Name,
        edge::EdgeHistory,
        observed::{LastGoodKeyPair, LastGoodParameters},
    },
    status::ObjectStatuses,
};

/// The pipeline's output for the reconcilers, computed from the objects of all sources.
#[derive(Clone, Default)]
pub(crate) struct DesiredState {
    pub statuses: ObjectStatuses,
    pub resources: DesiredResources,
}

/// The resources that have to exist, and the checks that have to run, outside the pipeline.
#[derive(Clone, Default)]
pub(crate) struct DesiredResources {
    /// The proxies to provision, by namespace and name, each with the number of objects that ask
    /// for it.
    pub proxies: OrdMap<(Name, Name), (Arc<ProxyInfrastructure>, usize)>,
    /// The cert-manager Certificates to apply or delete, by namespace, name and class label.
    pub certificates: OrdMap<(Name, Name, Name), Arc<DesiredCertificate>>,
    /// The history (claimed hostnames and verified domains) to save in the store, by object.
    pub histories: OrdMap<Key, EdgeHistory>,
    /// The last good parameters of Gateways and GatewayClasses, to be kept across a restart.
    pub parameters: OrdMap<Key, LastGoodParameters>,
    /// The last good key pairs of Secrets, to be kept across a restart.
    pub key_pairs: OrdMap<Key, LastGoodKeyPair>,
    pub domain_checks: domains::DomainChecks,
    /// How many of the domain checks the first snapshot should wait for.
    pub awaited_domain_checks: usize,
}

impl DesiredResources {
    /// Updates the desired resources from the IR items that a pipeline pass removed and added.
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
                    Item::ProxyInfrastructure(it) => {
                        let fleet = (it.namespace.clone(), it.name.clone());
                        let count = self.proxies.remove(&fleet).map_or(0, |(_, count)| count);
                        let count = count.saturating_add_signed(step);
                        self.proxies.extend((count > 0).then(|| (fleet, (it.clone(), count))));
                    }
                    Item::Certificate(it) => set(
                        &mut self.certificates,
                        (it.namespace.clone(), it.name.clone(), it.class_label.clone()),
                        it,
                        step,
                    ),
                    Item::LastGoodParameters(it) => {
                        set(&mut self.parameters, it.0.clone(), &it.1, step)
                    }
                    Item::LastGoodKeyPair(it) => {
                        set(&mut self.key_pairs, it.0.clone(), &it.1, step)
                    }
                    Item::EdgeHistory(it) => set(&mut self.histories, it.0.clone(), &it.1, step),
                    Item::DomainCheck(it, is_awaited) => {
                        set(&mut self.domain_checks, it.source.clone(), it, step);
                        self.awaited_domain_checks = self
                            .awaited_domain_checks
                            .saturating_add_signed(step * isize::from(*is_awaited));
                    }
                    _ => {}
                }
            }
        }
    }
}

/// The keys whose values differ between two versions of a map.
pub(crate) fn changed_keys<'m, K: Ord, V: PartialEq>(
    before: &'m OrdMap<K, V>,
    after: &'m OrdMap<K, V>,
) -> impl Iterator<Item = &'m K> {
    use imbl::ordmap::DiffItem::{Add, Remove, Update};
    before.diff(after).map(|(Add(key, _) | Update { new: (key, _), .. } | Remove(key, _))| key)
}
