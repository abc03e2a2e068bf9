//! Assembles a fleet's snapshot. [`SharedResources`] holds the clusters, endpoints and secrets of
//! all fleets. [`SnapshotBuilder`] counts references to them, so that a snapshot contains exactly
//! those that its listeners reference, directly or indirectly.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::{
    ir::{Backend, Item, Secret},
    shrink,
    snapshot::{Resource, ResourceId, ResourceType, Snapshot},
    translate::{cluster, proto::constraints, tls},
};

/// The clusters, endpoints and secrets of all fleets. Each is encoded when first needed.
pub(crate) struct SharedResources {
    entries: HashMap<ResourceId, SharedEntry>,
    /// The entries that were added or replaced since the last [`Self::take_updated`].
    updated: HashSet<ResourceId>,
    /// The entries that violate a constraint of Envoy's API, each with the error. They are served
    /// empty, because Envoy would reject them along with the other resources in the response.
    violations: HashMap<ResourceId, String>,
}

struct SharedEntry {
    item: Item,
    /// How many times the item has been added and not yet removed.
    ref_count: usize,
    encoded: Option<Arc<Resource>>,
}

impl Default for SharedResources {
    fn default() -> Self {
        let mut shared_resources = Self {
            entries: HashMap::default(),
            updated: HashSet::default(),
            violations: HashMap::default(),
        };
        shared_resources.add(&Item::Backend(Arc::new(Backend::blackhole())));
        shared_resources
    }
}

fn id_of(item: &Item) -> Option<ResourceId> {
    match item {
        Item::Backend(backend) => {
            Some(ResourceId::new(ResourceType::Cluster, backend.name.clone()))
        }
        Item::Endpoints(endpoints) => {
            Some(ResourceId::new(ResourceType::Endpoints, endpoints.name.clone()))
        }
        Item::Secret(secret) => Some(ResourceId::new(ResourceType::Secret, secret.name.clone())),
        _ => None,
    }
}

/// An empty replacement for an invalid resource. All traffic that uses it fails.
fn empty_resource(id: &ResourceId) -> Arc<Resource> {
    let name = id.name.clone();
    match id.kind {
        ResourceType::Cluster => cluster::cluster(&Backend { name, ..Backend::blackhole() }),
        ResourceType::Endpoints => cluster::empty_endpoints(&name),
        _ => tls::secret(&Secret { name, certificates: Vec::new(), crls: Vec::new(), key: None }),
    }
}

impl SharedResources {
    /// Adds a reference to `item`. Items that have the same name at the same time must be equal.
    pub fn add(&mut self, item: &Item) {
        let Some(id) = id_of(item) else { return };
        let entry = self.entries.entry(id).or_insert_with_key(|id| {
            self.updated.insert(id.clone());
            SharedEntry { item: item.clone(), ref_count: 0, encoded: None }
        });
        entry.ref_count += 1;
    }

    pub fn remove(&mut self, item: &Item) {
        let Some(id) = id_of(item) else { return };
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.ref_count -= 1;
        if entry.ref_count == 0 {
            self.entries.remove(&id);
            self.violations.remove(&id);
        }
    }

    /// The number of entries, not counting the built-in backend that has no endpoints.
    #[cfg(test)]
    pub fn retained(&self) -> usize {
        self.entries.len() - 1
    }

    pub fn item(&self, id: &ResourceId) -> Option<&Item> {
        self.entries.get(id).map(|entry| &entry.item)
    }

    pub fn violations(&self) -> &HashMap<ResourceId, String> {
        &self.violations
    }

    pub fn take_updated(&mut self) -> HashSet<ResourceId> {
        shrink::shrink_if_sparse(&mut self.entries);
        std::mem::take(&mut self.updated)
    }

    /// The resource for `id`, which is encoded and validated on first use.
    fn get(&mut self, id: &ResourceId) -> Option<Arc<Resource>> {
        let entry = self.entries.get_mut(id)?;
        if entry.encoded.is_none() {
            entry.encoded = match &entry.item {
                Item::Backend(backend) => Some(cluster::cluster(backend)),
                Item::Endpoints(endpoints) => Some(cluster::endpoints(endpoints)),
                Item::Secret(secret) => Some(tls::secret(secret)),
                _ => None,
            };
            if let Err(cause) = constraints::check(id.kind, &entry.encoded.as_ref()?.bytes) {
                entry.encoded = Some(empty_resource(id));
                self.violations.insert(id.clone(), cause);
            }
        }
        entry.encoded.clone()
    }
}

/// One fleet's snapshot, with reference counts for the shared resources in it.
#[derive(Default)]
pub(crate) struct SnapshotBuilder {
    snapshot: Snapshot,
    /// For each shared resource in the snapshot, the number of resources that reference it.
    ref_counts: HashMap<ResourceId, usize>,
}

impl SnapshotBuilder {
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Adds, replaces or removes a resource. Also adds the shared resources that it references, and
    /// removes those that are no longer referenced.
    pub fn put(
        &mut self,
        id: &ResourceId,
        resource: Option<Arc<Resource>>,
        shared_resources: &mut SharedResources,
    ) {
        if self.snapshot.get(id) == resource.as_ref() {
            return;
        }
        let resources = self.snapshot.of_mut(id.kind);
        let before = match &resource {
            Some(resource) => resources.insert(id.name.clone(), resource.clone()),
            None => resources.remove(&id.name),
        };
        let needs = |it| Option::as_ref(it).map_or(&[][..], |it: &Arc<Resource>| &it.dependencies);
        let (before, after) = (needs(&before), needs(&resource));
        for needed in missing_from(after, before) {
            let ref_count = self.ref_counts.entry(needed.clone()).or_default();
            *ref_count += 1;
            if *ref_count == 1 {
                self.put(needed, shared_resources.get(needed), shared_resources);
            }
        }
        for unneeded in missing_from(before, after) {
            match self.ref_counts.get_mut(unneeded) {
                Some(ref_count @ 2..) => *ref_count -= 1,
                _ => {
                    self.ref_counts.remove(unneeded);
                    self.put(unneeded, None, shared_resources);
                }
            }
        }
    }

    /// Reloads those of `ids` that the snapshot references. Returns whether there are any.
    pub fn refresh_shared(
        &mut self,
        ids: &HashSet<ResourceId>,
        shared_resources: &mut SharedResources,
    ) -> bool {
        shrink::shrink_if_sparse(&mut self.ref_counts);
        let used: Vec<_> = ids.iter().filter(|id| self.ref_counts.contains_key(id)).collect();
        used.iter().for_each(|id| self.put(id, shared_resources.get(id), shared_resources));
        !used.is_empty()
    }
}

/// The clusters, endpoints and secrets in `ids` that are not in `others`. Both must be sorted.
fn missing_from<'a>(
    ids: &'a [ResourceId],
    others: &'a [ResourceId],
) -> impl Iterator<Item = &'a ResourceId> {
    let mut others = others.iter().peekable();
    let shared = ids.iter().filter(|id| {
        matches!(id.kind, ResourceType::Cluster | ResourceType::Endpoints | ResourceType::Secret)
    });
    shared.filter(move |id| {
        while others.next_if(|other| other < id).is_some() {}
        others.peek() != Some(id)
    })
}
