//! The objects of our kinds: each goes to the inbox, and its stored status stays for the writer.

use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::{HashMap, HashMapExt, HashSet};
use kube::Client;
use tokio::sync::Notify;

use super::{
    discovery::Served,
    roll::Roll,
    trim,
    watch::{self, News, Seen, Version, Watch},
};
use crate::{
    resource::{
        Catalog, Entry, Key, Kind, Name, Origin, Resource, edge::Record, kubernetes::Secret,
        shared, shared_text,
    },
    slack,
    store::Batch,
};

pub(super) struct Objects {
    pub catalog: Catalog,
    pub roll: Arc<Roll>,
    origin: Origin,
    state: Mutex<State>,
    has_touched: Notify,
}

#[derive(Default)]
struct State {
    kinds: HashMap<Kind, Shelf>,
    /// The objects whose stored status has changed since the writer last asked.
    touched: HashSet<Key>,
}

/// The objects of one kind.
struct Shelf {
    served: Arc<Served>,
    objects: HashMap<Key, Known>,
}

struct Known {
    entry: Arc<Entry>,
    stored: Option<Box<Stored>>,
}

/// An object's status in the cluster.
#[derive(Clone)]
pub(super) struct Stored {
    pub version: Version,
    /// As JSON. Routes that were accepted in one second mostly have the same.
    pub status: Option<Name>,
}

impl Stored {
    pub fn of(object: &mut Seen) -> Self {
        Self {
            version: object.metadata.resource_version.clone(),
            status: object.fields.remove("status").map(|it| match it.get() {
                large if large.len() > 1024 => large.into(),
                small => shared_text(small),
            }),
        }
    }
}

impl Objects {
    pub fn new(catalog: Catalog, roll: Arc<Roll>) -> Self {
        let origin = Origin { file: "kubernetes".into(), line: 0 };
        Self { catalog, roll, origin, state: Mutex::default(), has_touched: Notify::new() }
    }

    pub async fn follow(self: Arc<Self>, client: Client, served: Arc<Served>) {
        let (name, mut config) = (served.name(), watch::config());
        config.field_selector = (served.kind == Secret::KIND).then(|| trim::SECRET_SELECTOR.into());
        let mut watch =
            Watch::new(&name, &self.roll, watch::api(&client, &served.resource, ""), config);
        loop {
            match watch.next(|object| self.read(&served, object)).await {
                News::Listed(all) => {
                    self.replace(&served, all);
                    self.roll.listed(&name);
                }
                News::Changed(known) => self.change(known),
                News::Deleted(known) => self.delete(&known.entry.key),
            }
        }
    }

    /// Removes the objects of a kind that the cluster no longer has.
    pub fn abandon(&self, served: &Arc<Served>) {
        self.replace(served, Vec::new());
        self.roll.complain(&served.name(), None);
        self.roll.listed(&served.name());
    }

    /// The latest that is known of an object whose status is ours to write.
    pub fn stored(&self, key: &Key) -> Option<(Arc<Served>, Arc<Entry>, Stored)> {
        let state = self.state();
        let shelf = state.kinds.get(&key.kind)?;
        let known = shelf.objects.get(key)?;
        Some((shelf.served.clone(), known.entry.clone(), *known.stored.clone()?))
    }

    /// Takes the answer to our own write.
    pub fn wrote(&self, key: &Key, written: Stored) {
        let mut state = self.state();
        let known = state.kinds.get_mut(&key.kind).and_then(|it| it.objects.get_mut(key));
        if let Some(stored) = known
            .and_then(|it| it.stored.as_mut())
            .filter(|it| it.version.is_before(&written.version))
        {
            **stored = written;
        }
    }

    /// Waits for objects whose stored status has changed. It is safe to cancel.
    pub async fn touched(&self) -> HashSet<Key> {
        self.has_touched.notified().await;
        std::mem::take(&mut self.state().touched)
    }

    fn read(&self, served: &Served, mut object: Seen) -> Known {
        let record = Record::is_kept_for(served.kind)
            .then(|| Record::read(served.kind, &object.field("spec"), &object.field("status")))
            .flatten();
        let stored = served.status.is_some().then(|| Box::new(Stored::of(&mut object)));
        let metadata = std::mem::take(&mut object.metadata);
        let key = Key::new(served.kind, &shared(&metadata.namespace), &shared(&metadata.name));
        // Nothing tells a built-in object from an earlier one of its name.
        let uid = if trim::is_built_in(served.kind) { Name::default() } else { metadata.uid };
        let (generation, uid) = (metadata.generation, Some(uid));
        // Most events of a custom resource are about its status.
        let is_same = |it: &Arc<Entry>| {
            (Some(it.generation), &it.uid, it.version, &it.record)
                == (generation, &uid, served.version, &record)
        };
        let unchanged =
            self.entry(&key).filter(|it| !trim::is_built_in(served.kind) && is_same(it));
        let entry = unchanged.unwrap_or_else(|| {
            let entry = Entry {
                version: served.version,
                labels: trim::labels(served.kind, metadata.labels, metadata.annotations.as_deref()),
                record,
                created: metadata.creation_timestamp,
                generation: generation.filter(|_| !trim::is_built_in(served.kind)).unwrap_or(1),
                uid,
                ..Entry::blank(key, self.origin.clone())
            };
            Arc::new(self.catalog.admit(entry, trim::body(served.kind, served.body, &object)))
        });
        Known { entry, stored }
    }

    fn entry(&self, key: &Key) -> Option<Arc<Entry>> {
        Some(self.state().kinds.get(&key.kind)?.objects.get(key)?.entry.clone())
    }

    /// Swaps a kind's objects for a new list, in one batch.
    fn replace(&self, served: &Arc<Served>, all: Vec<Known>) {
        let (mut state, mut batch) = (self.state(), Batch::new());
        let shelf = Shelf { served: served.clone(), objects: HashMap::with_capacity(all.len()) };
        let mut before =
            state.kinds.insert(served.kind, shelf).map(|it| it.objects).unwrap_or_default();
        for known in all {
            let earlier = before.remove(&known.entry.key);
            state.put(known, earlier, &mut batch);
        }
        for Known { entry, .. } in before.into_values() {
            state.touched.remove(&entry.key);
            batch.insert(entry.key.clone(), None);
        }
        self.pass_on(batch);
    }

    fn change(&self, mut known: Known) {
        let (mut state, mut batch, key) = (self.state(), Batch::new(), &known.entry.key);
        let mut earlier = state.kinds.get_mut(&key.kind).and_then(|it| it.objects.remove(key));
        let written = earlier.as_mut().and_then(|it| it.stored.take());
        if let Some((stored, written)) = known.stored.as_mut().zip(written)
            && stored.version.is_before(&written.version)
        {
            *stored = written;
        }
        state.put(known, earlier, &mut batch);
        self.pass_on(batch);
    }

    fn delete(&self, key: &Key) {
        let mut state = self.state();
        if let Some(shelf) = state.kinds.get_mut(&key.kind) {
            shelf.objects.remove(key);
            slack::release(&mut shelf.objects);
        }
        state.touched.remove(key);
        self.pass_on([(key.clone(), None)].into());
    }

    fn pass_on(&self, batch: Batch) {
        self.roll.add(batch);
        self.has_touched.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of this lock panics")
    }
}

impl State {
    fn put(&mut self, mut known: Known, earlier: Option<Known>, batch: &mut Batch) {
        let key = known.entry.key.clone();
        match earlier.filter(|it| {
            (it.entry.digest, it.entry.version) == (known.entry.digest, known.entry.version)
        }) {
            Some(same) => known.entry = same.entry,
            None => drop(batch.insert(key.clone(), Some(known.entry.clone()))),
        }
        self.touched.extend(known.stored.is_some().then(|| key.clone()));
        self.kinds
            .get_mut(&key.kind)
            .map(|shelf| shelf.objects.insert(known.entry.key.clone(), known));
    }
}
