//! Guards that stay in force although the cluster no longer has them.
//!
//! Nobody meant to open a route by deleting a namespace or a CRD. But the API server then deletes
//! objects in no particular order, and a route may outlast its policy.

use std::collections::BTreeMap;

use kube::{
    Client,
    api::{ApiResource, ListParams},
};

use super::{discovery, sync::Roll, watch};
use crate::{
    ir::phrases,
    resource::{Key, Name},
};

/// How many guards a complaint spells out.
const MOST_NAMES: usize = 10;

/// Why a guard is gone, if it was not deleted by itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// It stays for as long as its namespace has anything that it could apply to.
    Namespace,
    /// Its CRD is deleted or not served. It stays until an object of its name is there again.
    Definition,
}

#[derive(Default)]
pub(crate) struct Retained(BTreeMap<Key, Cause>);

impl Retained {
    pub fn insert(&mut self, key: Key, cause: Cause) {
        self.0.insert(key, cause);
    }

    pub fn remove(&mut self, key: &Key) {
        self.0.remove(key);
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.0.contains_key(key)
    }

    /// Takes out those that went with a namespace which no longer `has_targets`.
    pub fn release(&mut self, has_targets: impl Fn(&Name) -> bool) -> Vec<Key> {
        let mut known = BTreeMap::new();
        let released = self.0.extract_if(.., |key, cause| {
            *cause == Cause::Namespace
                && !*known
                    .entry(key.namespace.clone())
                    .or_insert_with(|| has_targets(&key.namespace))
        });
        released.map(|(key, _)| key).collect()
    }

    pub fn complain(&self, roll: &Roll) {
        let keys = self.0.iter().filter(|(_, cause)| **cause == Cause::Definition);
        let message = keys.clone().next().map(|_| {
            format!(
                "{} went with a CRD, and each stays in force until it is applied again or Chancery restarts: {}",
                phrases::count(keys.clone().count(), "object"),
                phrases::list(keys.map(|(key, _)| key).take(MOST_NAMES)),
            )
        });
        roll.complain("policies", message);
    }
}

/// Asks why a guard of the CRD `definition` has gone from `namespace`.
pub(crate) async fn cause(
    client: &Client,
    definition: &str,
    namespace: &str,
) -> kube::Result<Option<Cause>> {
    let definitions =
        watch::resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", discovery::NAME);
    let namespaces = watch::resource("", "v1", "Namespace", "namespaces");
    let (definition, namespace) = tokio::try_join!(
        is_going(client, &definitions, definition),
        is_going(client, &namespaces, namespace)
    )?;
    Ok(definition.then_some(Cause::Definition).or(namespace.then_some(Cause::Namespace)))
}

/// Whether a cluster-scoped object is deleted, or being so. It lists, which we may do of all that
/// we watch.
async fn is_going(client: &Client, resource: &ApiResource, name: &str) -> kube::Result<bool> {
    let only = ListParams::default().fields(&format!("metadata.name={name}"));
    let found = watch::api(client, resource, "").list_metadata(&only).await?;
    Ok(found.items.first().is_none_or(|it| it.metadata.deletion_timestamp.is_some()))
}
