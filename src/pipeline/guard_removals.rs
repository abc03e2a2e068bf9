//! Keeps a guard on a target whose newest version cannot be read or used.
//!
//! Users delete a rule and its policy in one change. If only the policy's half took effect, the
//! route's last good version would serve that rule unchecked.

use std::{cell::LazyCell, collections::BTreeMap, path::Path, sync::Arc};

use super::Model;
use crate::{
    provider::Survey,
    resource::{
        Entry, Key, Problem, Role,
        gateway_api::Namespaces,
        targets::{Objects, Target},
    },
    store::Batch,
};

/// The deletions and edits of guards that wait.
#[derive(Default)]
pub(super) struct GuardRemovals(BTreeMap<Key, Removal>);

struct Removal {
    /// The version that stays in force.
    served: Arc<Entry>,
    /// What its source has instead.
    next: Option<Arc<Entry>>,
    /// The target that its status names. Unset until that is stored.
    awaited: Option<Key>,
}

impl GuardRemovals {
    /// What to store of `batch`.
    pub fn filter(&mut self, mut batch: Batch, survey: &Survey, model: &Model) -> Batch {
        for (key, next) in batch.iter().filter(|it| model.catalog.role(it.0.kind) == Role::Guard) {
            let waiting = self.0.remove(key).map(|it| it.served);
            if let Some(served) = waiting.or_else(|| model.store.get(key).cloned()) {
                self.0.insert(key.clone(), Removal { served, next: next.clone(), awaited: None });
            }
        }

        let outdated = LazyCell::new(|| outdated_targets(&batch, survey, model));
        let mut writes = Batch::new();
        self.0.retain(|key, removal| {
            let covered = removal.dropped_targets().flat_map(|target| {
                outdated.iter().filter(move |object| may_mean(key, target, object))
            });
            let Some(awaited) = covered.map(|it| it.key.clone()).min() else {
                writes.insert(key.clone(), removal.next.clone());
                return false;
            };
            if removal.awaited.as_ref() != Some(&awaited) {
                writes.insert(key.clone(), Some(removal.waiting_for(&awaited)));
                removal.awaited = Some(awaited);
            }
            true
        });
        batch.extend(writes);
        batch
    }
}

impl Removal {
    fn dropped_targets(&self) -> impl Iterator<Item = &Target> {
        let staying = self.next.as_ref().and_then(|it| it.targets.as_ref());
        let served = self.served.targets.iter().flat_map(|it| &it.all);
        served.filter(move |target| staying.is_none_or(|it| !it.all.contains(target)))
    }

    /// The served version, with the next beside it as if that were an invalid edit.
    fn waiting_for(&self, target: &Key) -> Arc<Entry> {
        let newest = self.next.as_ref().unwrap_or(&self.served);
        let own_fault = self.next.as_ref().and_then(|it| it.fault.clone());
        let change = if self.next.is_some() { "edit" } else { "deletion" };
        let message = format!(
            "its {change} waits, since it covers {target}, whose newest version cannot be read or used"
        );
        let unserved = self.next.iter().flat_map(|it| [it].into_iter().chain(&it.unserved));
        Arc::new(Entry {
            generation: newest.generation,
            origin: newest.origin.clone(),
            is_deferred: own_fault.is_none(),
            fault: own_fault.or(Some(Arc::new(Problem::error(newest.origin.clone(), message)))),
            ..self.served.with_unserved(unserved.cloned())
        })
    }
}

/// The objects that will be served, once `batch` is stored, although their source may have changed.
fn outdated_targets<'m>(batch: &Batch, survey: &Survey, model: &'m Model) -> Vec<&'m Entry> {
    let is_outdated = |newest: &Entry| {
        let file = Path::new(&*newest.origin.file);
        newest.fault.is_some()
            || (newest.is_in_cluster() && survey.outdated_kinds.contains(&newest.key.kind))
            || survey.outdated_paths.iter().any(|it| file.starts_with(it))
    };
    (model.store.entries())
        .filter(|it| it.sound && model.catalog.role(it.key.kind).is_target())
        .filter(|it| {
            batch.get(&it.key).map_or(Some(*it), Option::as_ref).is_some_and(|it| is_outdated(it))
        })
        .map(|it| &**it)
        .collect()
}

/// Whether `target`, which is one of `policy`'s, names or selects `object`.
fn may_mean(policy: &Key, target: &Target, object: &Entry) -> bool {
    let is_in_namespace = policy.namespace == object.key.namespace;
    target.is_of(object.key.kind)
        && match &target.objects {
            Objects::Named(name) => is_in_namespace && *name == object.key.name,
            Objects::Selected(labels, namespaces) => {
                (is_in_namespace || *namespaces != Namespaces::Same)
                    && labels.matches(|name| object.labels.get(name))
            }
            Objects::Unreadable => is_in_namespace,
        }
}
