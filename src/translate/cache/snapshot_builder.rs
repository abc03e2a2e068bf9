//! Keeps in a snapshot exactly the shared resources that its listeners lead to.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::{
    ir::{Backend, Item, Secret},
    shrink,
    snapshot::{Id, Resource, Snapshot, Type},
    translate::{cluster, proto::constraints, tls},
};

/// The clusters, endpoints and secrets of all fleets. Each is encoded when first needed.
pub(crate) struct Pool {
    entries: HashMap<Id, Pooled>,
    /// The entries whose content was added or taken away.
    renewed: HashSet<Id>,
    /// Why some entries are served empty: Envoy would refuse them, and their neighbours too.
    violations: HashMap<Id, String>,
}

struct Pooled {
    item: Item,
    emitters: usize,
    encoded: Option<Arc<Resource>>,
}

impl Default for Pool {
    fn default() -> Self {
        let mut pool = Self {
            entries: HashMap::default(),
            renewed: HashSet::default(),
            violations: HashMap::default(),
        };
        pool.add(&Item::Backend(Arc::new(Backend::nowhere())));
        pool
    }
}

fn id_of(item: &Item) -> Option<Id> {
    match item {
        Item::Backend(backend) => Some(Id::new(Type::Cluster, backend.name.clone())),
        Item::Endpoints(endpoints) => Some(Id::new(Type::Endpoints, endpoints.name.clone())),
        Item::Secret(secret) => Some(Id::new(Type::Secret, secret.name.clone())),
        _ => None,
    }
}

/// A resource with which all that uses it fails.
fn empty(id: &Id) -> Arc<Resource> {
    let name = id.name.clone();
    match id.kind {
        Type::Cluster => cluster::cluster(&Backend { name, ..Backend::nowhere() }),
        Type::Endpoints => cluster::empty_endpoints(&name),
        _ => tls::secret(&Secret {
            name,
            certificates: Vec::new(),
            revocations: Vec::new(),
            key: None,
        }),
    }
}

impl Pool {
    /// Items that share a name at one time are equal.
    pub fn add(&mut self, item: &Item) {
        let Some(id) = id_of(item) else { return };
        let entry = self.entries.entry(id).or_insert_with_key(|id| {
            self.renewed.insert(id.clone());
            Pooled { item: item.clone(), emitters: 0, encoded: None }
        });
        entry.emitters += 1;
    }

    pub fn remove(&mut self, item: &Item) {
        let Some(id) = id_of(item) else { return };
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.emitters -= 1;
        if entry.emitters == 0 {
            self.entries.remove(&id);
            self.violations.remove(&id);
        }
    }

    /// Leaves out the one backend that always exists.
    #[cfg(test)]
    pub fn retained(&self) -> usize {
        self.entries.len() - 1
    }

    pub fn item(&self, id: &Id) -> Option<&Item> {
        self.entries.get(id).map(|entry| &entry.item)
    }

    pub fn violations(&self) -> &HashMap<Id, String> {
        &self.violations
    }

    pub fn take_renewed(&mut self) -> HashSet<Id> {
        shrink::release(&mut self.entries);
        std::mem::take(&mut self.renewed)
    }

    fn get(&mut self, id: &Id) -> Option<Arc<Resource>> {
        let entry = self.entries.get_mut(id)?;
        if entry.encoded.is_none() {
            entry.encoded = match &entry.item {
                Item::Backend(backend) => Some(cluster::cluster(backend)),
                Item::Endpoints(endpoints) => Some(cluster::endpoints(endpoints)),
                Item::Secret(secret) => Some(tls::secret(secret)),
                _ => None,
            };
            if let Err(cause) = constraints::check(id.kind, &entry.encoded.as_ref()?.bytes) {
                entry.encoded = Some(empty(id));
                self.violations.insert(id.clone(), cause);
            }
        }
        entry.encoded.clone()
    }
}

#[derive(Default)]
pub(crate) struct Assembly {
    snapshot: Snapshot,
    /// For each pooled resource in the snapshot, how many others need it.
    users: HashMap<Id, usize>,
}

impl Assembly {
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Adds, replaces or removes a resource, and with it what only it needs.
    pub fn put(&mut self, id: &Id, resource: Option<Arc<Resource>>, pool: &mut Pool) {
        if self.snapshot.get(id) == resource.as_ref() {
            return;
        }
        let resources = self.snapshot.of_mut(id.kind);
        let before = match &resource {
            Some(resource) => resources.insert(id.name.clone(), resource.clone()),
            None => resources.remove(&id.name),
        };
        let needs = |it| Option::as_ref(it).map_or(&[][..], |it: &Arc<Resource>| &it.needs);
        let (before, after) = (needs(&before), needs(&resource));
        for needed in missing_from(after, before) {
            let users = self.users.entry(needed.clone()).or_default();
            *users += 1;
            if *users == 1 {
                self.put(needed, pool.get(needed), pool);
            }
        }
        for unneeded in missing_from(before, after) {
            match self.users.get_mut(unneeded) {
                Some(users @ 2..) => *users -= 1,
                _ => {
                    self.users.remove(unneeded);
                    self.put(unneeded, None, pool);
                }
            }
        }
    }

    /// Takes the new content of those among `ids` that are in use. Returns whether any is.
    pub fn renew(&mut self, ids: &HashSet<Id>, pool: &mut Pool) -> bool {
        shrink::release(&mut self.users);
        let used: Vec<_> = ids.iter().filter(|id| self.users.contains_key(id)).collect();
        used.iter().for_each(|id| self.put(id, pool.get(id), pool));
        !used.is_empty()
    }
}

/// The pooled resources among `ids` that are not among `others`. Both are sorted.
fn missing_from<'a>(ids: &'a [Id], others: &'a [Id]) -> impl Iterator<Item = &'a Id> {
    let mut others = others.iter().peekable();
    let pooled =
        ids.iter().filter(|id| matches!(id.kind, Type::Cluster | Type::Endpoints | Type::Secret));
    pooled.filter(move |id| {
        while others.next_if(|other| other < id).is_some() {}
        others.peek() != Some(id)
    })
}
