//! Holds back new and changed routes while some policies cannot be read.
//!
//! One of those may be meant to guard them. What was served before is served on, and an object that
//! waits is treated as an invalid edit is.

use std::sync::Arc;

use super::Model;
use crate::{
    resource::{Entry, Problem},
    store::Batch,
};

/// The objects that wait, as their sources gave them.
#[derive(Default)]
pub(super) struct Deferred(Batch);

impl Deferred {
    /// What to store of `batch`. `cause` is set for as long as policies cannot be read.
    pub fn filter(&mut self, mut batch: Batch, cause: Option<&str>, model: &Model) -> Batch {
        let Some(cause) = cause else {
            for (key, entry) in std::mem::take(&mut self.0) {
                batch.entry(key).or_insert(entry);
            }
            return batch;
        };
        for (key, slot) in &mut batch {
            let has_waited = self.0.remove(key).is_some();
            let Some(entry) = slot.as_mut().filter(|it| it.sound) else { continue };
            let is_served = model.store.get(key).is_some_and(|served| {
                // In a cluster, an object's labels and status change without a new generation.
                let has_same_spec = served.is_in_cluster()
                    && !has_waited
                    && (&served.uid, served.generation) == (&entry.uid, entry.generation);
                served.sound && (served.digest == entry.digest || has_same_spec)
            });
            if model.catalog.role(key.kind).exposes() && !is_served {
                self.0.insert(key.clone(), Some(entry.clone()));
                let message = format!("it waits, since a policy may be meant for it and {cause}");
                let fault = Some(Arc::new(Problem::error(entry.origin.clone(), message)));
                *entry = Arc::new(Entry {
                    sound: false,
                    is_deferred: true,
                    fault,
                    ..Entry::clone(entry)
                });
            }
        }
        batch
    }
}
