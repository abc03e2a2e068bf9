//! [`DeferredRoutes`] holds back new and changed routes while some policies cannot be read.
//!
//! An unreadable policy may be meant to guard those routes. A deferred object is treated like an
//! invalid edit: it reports an error, and its last good version keeps being served.

use std::sync::Arc;

use super::Model;
use crate::{
    resource::{Entry, Problem},
    store::Batch,
};

/// The deferred objects, unmodified, to be stored once the policies can be read again.
#[derive(Default)]
pub(super) struct DeferredRoutes(Batch);

impl DeferredRoutes {
    /// Returns `batch` with its new and changed routes marked as deferred. `cause` says why
    /// policies cannot be read. Once it is `None`, the deferred objects are added to the batch.
    pub fn filter(&mut self, mut batch: Batch, cause: Option<&str>, model: &Model) -> Batch {
        let Some(cause) = cause else {
            for (key, entry) in std::mem::take(&mut self.0) {
                batch.entry(key).or_insert(entry);
            }
            return batch;
        };
        for (key, slot) in &mut batch {
            let has_waited = self.0.remove(key).is_some();
            let Some(entry) = slot.as_mut().filter(|it| it.has_valid_spec) else { continue };
            let is_served = model.store.get(key).is_some_and(|served| {
                // In a cluster, an object's labels and status change without a new generation.
                let has_same_spec = served.is_in_cluster()
                    && !has_waited
                    && (&served.uid, served.generation) == (&entry.uid, entry.generation);
                served.has_valid_spec && (served.digest == entry.digest || has_same_spec)
            });
            if model.catalog.role(key.kind).exposes_backends() && !is_served {
                self.0.insert(key.clone(), Some(entry.clone()));
                let message = format!(
                    "this version is not applied yet, because a policy that guards it may be missing while {cause}"
                );
                let error = Some(Arc::new(Problem::error(entry.origin.clone(), message)));
                *entry = Arc::new(Entry {
                    has_valid_spec: false,
                    is_deferred: true,
                    error,
                    ..Entry::clone(entry)
                });
            }
        }
        batch
    }
}
