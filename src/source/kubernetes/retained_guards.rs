//! Keeps guards in effect after they were deleted together with their namespace or their CRD.
//!
//! Someone who deletes a namespace or a CRD does not intend to leave a route unprotected. But the
//! API server deletes the objects in no particular order, so a route may outlive its policy.
//! [`removal_cause`] detects these deletions, and [`RetainedGuards`] tracks the affected guards.

use std::collections::BTreeMap;

use kube::{
    Client,
    api::{ApiResource, ListParams},
};

use super::{discovery, sync::SyncTracker, watch};
use crate::{
    ir::phrases,
    resource::{Key, Name},
};

/// The maximum number of guards that the error message lists by name.
const MAX_LISTED_GUARDS: usize = 10;

/// Why a guard was removed, if it was not deleted individually.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RemovalCause {
    /// Its namespace is being deleted. The guard stays in effect for as long as the namespace has
    /// an object that a policy could target.
    NamespaceDeleted,
    /// Its CRD was deleted or is not served. The guard stays in effect until an object with the
    /// same name exists again.
    CrdRemoved,
}

#[derive(Default)]
pub(crate) struct RetainedGuards(BTreeMap<Key, RemovalCause>);

impl RetainedGuards {
    pub fn insert(&mut self, key: Key, cause: RemovalCause) {
        self.0.insert(key, cause);
    }

    pub fn remove(&mut self, key: &Key) {
        self.0.remove(key);
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.0.contains_key(key)
    }

    /// Removes and returns the guards that were deleted with their namespace, if `has_targets` is
    /// false for that namespace.
    pub fn release(&mut self, has_targets: impl Fn(&Name) -> bool) -> Vec<Key> {
        let mut known = BTreeMap::new();
        let released = self.0.extract_if(.., |key, cause| {
            *cause == RemovalCause::NamespaceDeleted
                && !*known
                    .entry(key.namespace.clone())
                    .or_insert_with(|| has_targets(&key.namespace))
        });
        released.map(|(key, _)| key).collect()
    }

    /// Reports an error that lists the guards retained because of their CRD, or clears that error.
    pub fn report_error(&self, sync: &SyncTracker) {
        let keys = self.0.iter().filter(|(_, cause)| **cause == RemovalCause::CrdRemoved);
        let message = keys.clone().next().map(|_| {
            format!(
                "the removal of a CRD deleted {}; each stays in effect until it is applied again or Chancery restarts: {}",
                phrases::count(keys.clone().count(), "object"),
                phrases::list(keys.map(|(key, _)| key).take(MAX_LISTED_GUARDS)),
            )
        });
        sync.set_error("policies", message);
    }
}

/// Asks the API server whether a guard was removed because its CRD or its namespace is being
/// deleted. Returns `None` if neither is.
pub(crate) async fn removal_cause(
    client: &Client,
    crd: &str,
    namespace: &str,
) -> kube::Result<Option<RemovalCause>> {
    let crds = watch::resource(
        "apiextensions.k8s.io",
        "v1",
        "CustomResourceDefinition",
        discovery::CRD_RESOURCE,
    );
    let namespaces = watch::resource("", "v1", "Namespace", "namespaces");
    let (crd, namespace) = tokio::try_join!(
        is_gone_or_terminating(client, &crds, crd),
        is_gone_or_terminating(client, &namespaces, namespace)
    )?;
    Ok(crd
        .then_some(RemovalCause::CrdRemoved)
        .or(namespace.then_some(RemovalCause::NamespaceDeleted)))
}

/// Whether a cluster-scoped object is gone or is being deleted. This uses `list` instead of `get`,
/// because Chancery has the `list` permission for everything that it watches.
async fn is_gone_or_terminating(
    client: &Client,
    resource: &ApiResource,
    name: &str,
) -> kube::Result<bool> {
    let only = ListParams::default().fields(&format!("metadata.name={name}"));
    let found = watch::api(client, resource, "").list_metadata(&only).await?;
    Ok(found.items.first().is_none_or(|it| it.metadata.deletion_timestamp.is_some()))
}
