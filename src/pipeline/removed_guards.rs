//! Keeps a removed guard on the targets that are served in an outdated version.
//!
//! Users delete a rule and its guard in one change. If the route's half cannot be read or used, its
//! last good version would serve that rule unchecked. So the policy's change takes effect, and a
//! copy of its earlier version stays on those targets alone.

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
        targets::{Objects, Target, Targets},
    },
    source::Survey,
    store::Batch,
};

/// How many targets a copy's status spells out.
const MOST_NAMES: usize = 10;

/// The copies, by the keys under which they are stored.
#[derive(Default)]
pub(super) struct RemovedGuards(BTreeMap<Key, RemovedGuard>);

struct RemovedGuard {
    /// The policy as it was.
    policy: Arc<Entry>,
    /// The outdated objects, each with the targets that named it or its sections.
    objects: BTreeMap<Key, Vec<Target>>,
}

/// The objects that will be served although their source has, or may have, another version.
type Outdated<'m> = BTreeMap<&'m Key, &'m Entry>;

impl RemovedGuards {
    /// `batch`, with the copies that it makes necessary or needless.
    pub fn filter(&mut self, mut batch: Batch, survey: &Survey, model: &Model) -> Batch {
        let outdated = LazyCell::new(|| find_outdated(&batch, survey, model));
        let mut changed = BTreeSet::new();
        for (key, next) in batch.iter().filter(|it| model.catalog.role(it.0.kind) == Role::Guard) {
            let Some(policy) = model.store.get(key) else { continue };
            if next
                .as_ref()
                .is_some_and(|it| policy.stays_in_place_of(it) || it.targets == policy.targets)
            {
                continue;
            }
            // No object's name has a slash and then a hash.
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
            "{} was deleted or changed, and stays as it was on {}, whose newest version cannot be read or used",
            self.policy.key,
            phrases::list(self.objects.keys().take(MOST_NAMES)),
        );
        Arc::new(Entry {
            key: key.clone(),
            // As the newest, it gives way to the policy's settings that do not stack.
            created: None,
            digest: xxhash_rust::xxh3::xxh3_128(format!("{targets:?}").as_bytes()),
            filed_under: targets.filings(&key.namespace).collect(),
            targets: Some(Arc::new(targets)),
            fault: Some(Arc::new(Problem::error(self.policy.origin.clone(), message))),
            is_deferred: true,
            unserved: Box::default(),
            ..Entry::clone(&self.policy)
        })
    }
}

/// The parts of `object` that `policy` covers and `next` does not, or only with fewer fields.
fn lost_targets(
    policy: &Entry,
    next: Option<&Entry>,
    object: &Entry,
    catalog: &Catalog,
) -> Vec<Target> {
    let Some(before) = &policy.targets else { return Vec::new() };
    let picks = |target: &&Target| target.picks(&policy.key, object, catalog);
    let after = (next.and_then(|it| it.targets.as_ref()))
        .filter(|after| before.fields.iter().all(|it| after.fields.contains(it)));
    let is_covered = |target: &Target| {
        let mut staying = after.iter().flat_map(|it| &it.all).filter(picks);
        staying.any(|it| it.section.is_none() || it.section == target.section)
    };
    let lost = before.all.iter().filter(picks).filter(|it| !is_covered(it));
    lost.map(|it| Target { objects: Objects::Named(object.key.name.clone()), ..it.clone() })
        .collect()
}

fn find_outdated<'m>(batch: &Batch, survey: &Survey, model: &'m Model) -> Outdated<'m> {
    let is_unread = |entry: &Entry| {
        let file = Path::new(&*entry.origin.file);
        (entry.is_in_cluster() && survey.outdated_kinds.contains(&entry.key.kind))
            || survey.outdated_paths.iter().any(|it| file.starts_with(it))
    };
    let is_outdated = |served: &Entry| match batch.get(&served.key) {
        None => served.fault.is_some() || is_unread(served),
        Some(next) => next.as_ref().is_some_and(|it| served.stays_in_place_of(it) || is_unread(it)),
    };
    (model.store.entries())
        .filter(|it| it.sound && model.catalog.role(it.key.kind).is_target() && is_outdated(it))
        .map(|it| (&it.key, &**it))
        .collect()
}
