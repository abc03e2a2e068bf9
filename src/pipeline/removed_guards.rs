//! [`RemovedGuards`] keeps a removed guard in effect on targets that are served in an outdated
//! version.
//!
//! Users often delete a rule and its guard in one change. If the new version of the route cannot be
//! read or is invalid, its last good version would serve that rule without the guard. So the change
//! to the policy takes effect, but a copy of the previous policy stays on those targets alone.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use super::Model;
use crate::{
    ir::phrases,
    resource::{
        Catalog, Entry, Key, Problem, Role,
        targets::{Target, TargetObjects, Targets},
    },
    source::SourceStatus,
    store::Batch,
};

/// The most targets that the status message of a policy copy lists.
const MAX_LISTED_NAMES: usize = 10;

/// The policy copies, by the keys under which they are stored.
#[derive(Default)]
pub(super) struct RemovedGuards(BTreeMap<Key, RemovedGuard>);

struct RemovedGuard {
    /// The policy before it was changed or deleted.
    policy: Arc<Entry>,
    /// The outdated objects, each with the policy's targets that selected it or its sections.
    objects: BTreeMap<Key, Vec<Target>>,
}

/// The objects that will be served although their source has, or may have, another version.
type Outdated<'m> = BTreeMap<&'m Key, &'m Entry>;

impl RemovedGuards {
    /// Returns `batch` with the policy copies that it makes necessary, and with deletions of the
    /// copies that are no longer needed.
    pub fn filter(
        &mut self,
        mut batch: Batch,
        source_status: &SourceStatus,
        model: &Model,
    ) -> Batch {
        let outdated = LazyCell::new(|| find_outdated(&batch, source_status, model));
        let mut changed = BTreeSet::new();
        for (key, next) in batch.iter().filter(|it| model.catalog.role(it.0.kind) == Role::Guard) {
            let Some(policy) = model.store.get(key) else { continue };
            if next.as_ref().is_some_and(|it| {
                policy.is_last_good_version_for(it) || it.targets == policy.targets
            }) {
                continue;
            }
            // The copy's name cannot collide, since no real name ends in a slash and a hash.
            let name = format!("{}/{:08x}", key.name, policy.digest as u32);
            let copy = Key::new(key.kind, &key.namespace, &name.into());
            for object in outdated.values().filter(|it| it.key.namespace == key.namespace) {
                let lost = lost_targets(policy, next.as_deref(), object, &model.catalog);
                if !lost.is_empty() {
                    let new = || RemovedGuard { policy: policy.clone(), objects: BTreeMap::new() };
                    let guard = self.0.entry(copy.clone()).or_insert_with(new);
                    guard.objects.insert(object.key.clone(), lost);
                    changed.insert(copy.clone());
                }
            }
        }

        let mut copies = Batch::new();
        self.0.retain(|key, guard| {
            let count = guard.objects.len();
            guard.objects.retain(|object, _| outdated.contains_key(object));
            let is_needed = !guard.objects.is_empty();
            if guard.objects.len() < count || changed.contains(key) {
                copies.insert(key.clone(), is_needed.then(|| guard.to_entry(key)));
            }
            is_needed
        });
        batch.extend(copies);
        batch
    }
}

impl RemovedGuard {
    fn to_entry(&self, key: &Key) -> Arc<Entry> {
        let fields = self.policy.targets.iter().flat_map(|it| it.fields.clone()).collect();
        let targets = Targets { all: self.objects.values().flatten().cloned().collect(), fields };
        let message = format!(
            "{} was deleted or changed, but its previous version still applies to {}, whose newest version cannot be read or used",
            self.policy.key,
            phrases::list(self.objects.keys().take(MAX_LISTED_NAMES)),
        );
        Arc::new(Entry {
            key: key.clone(),
            // Without a creation time the copy counts as the newest policy, so the current policy
            // wins for settings that cannot be combined.
            created: None,
            digest: xxhash_rust::xxh3::xxh3_128(format!("{targets:?}").as_bytes()),
            index_keys: targets.index_keys(&key.namespace).collect(),
            targets: Some(Arc::new(targets)),
            error: Some(Arc::new(Problem::error(self.policy.origin.clone(), message))),
            is_deferred: true,
            inactive_versions: Box::default(),
            ..Entry::clone(&self.policy)
        })
    }
}

/// Returns the targets in `object` that `policy` covers, and that its `next` version covers either
/// not at all or with fewer fields.
fn lost_targets(
    policy: &Entry,
    next: Option<&Entry>,
    object: &Entry,
    catalog: &Catalog,
) -> Vec<Target> {
    let Some(before) = &policy.targets else { return Vec::new() };
    let picks = |target: &&Target| target.may_match(&policy.key, object, catalog);
    let after = (next.and_then(|it| it.targets.as_ref()))
        .filter(|after| before.fields.iter().all(|it| after.fields.contains(it)));
    let is_covered = |target: &Target| {
        let mut staying = after.iter().flat_map(|it| &it.all).filter(picks);
        staying.any(|it| it.section.is_none() || it.section == target.section)
    };
    let lost = before.all.iter().filter(picks).filter(|it| !is_covered(it));
    lost.map(|it| Target { objects: TargetObjects::Named(object.key.name.clone()), ..it.clone() })
        .collect()
}

fn find_outdated<'m>(
    batch: &Batch,
    source_status: &SourceStatus,
    model: &'m Model,
) -> Outdated<'m> {
    let is_unread = |entry: &Entry| {
        let file = Path::new(&*entry.origin.file);
        (entry.is_in_cluster() && source_status.stale_kinds.contains(&entry.key.kind))
            || source_status.stale_paths.iter().any(|it| file.starts_with(it))
    };
    let is_outdated = |served: &Entry| match batch.get(&served.key) {
        None => served.error.is_some() || is_unread(served),
        Some(next) => {
            next.as_ref().is_some_and(|it| served.is_last_good_version_for(it) || is_unread(it))
        }
    };
    (model.store.entries())
        .filter(|it| {
            it.has_valid_spec
                && model.catalog.role(it.key.kind).is_policy_target()
                && is_outdated(it)
        })
        .map(|it| (&it.key, &**it))
        .collect()
}
