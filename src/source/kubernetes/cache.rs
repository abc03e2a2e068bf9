//! The objects of our kinds: each goes to the inbox, and its stored status stays for the writer.

use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::{HashMap, HashMapExt, HashSet};
use kube::Client;
use tokio::sync::Notify;

use super::{
    discovery::Served,
    retained_guards,
    retained_guards::{Cause, Retained},
    sync::Roll,
    trim, watch,
    watch::{News, Seen, Version, Watch},
};
use crate::{
    resource::{
        Catalog, Entry, Key, Kind, Name, Origin, Resource, Role, edge::Record,
        kubernetes::Namespace, observed::EmptiedNamespace, shared, shared_text,
    },
    shrink,
    store::Batch,
};

pub(crate) struct Objects {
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
    retained: Retained,
}

/// The objects of one kind.
struct Shelf {
    served: Arc<Served>,
    objects: HashMap<Key, Known>,
}

struct Known {
    entry: Arc<Entry>,
    stored: Option<Box<Stored>>,
    is_being_deleted: bool,
}

/// An object's status in the cluster.
#[derive(Clone)]
pub(crate) struct Stored {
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
        let (name, descriptor) = (served.name(), self.catalog[served.kind].descriptor);
        let (api, mut config) = (watch::api(&client, &served.resource, ""), watch::config());
        config.field_selector = descriptor.field_selector.map(Into::into);
        let mut watch = Watch::new(&name, &self.roll, api, config).of(served.kind, descriptor.role);
        loop {
            let news = watch.next(|object| self.read(&served, object)).await;
            if descriptor.role == Role::Guard
                && let Err(error) = self.retain_guards(&client, &served, &news).await
            {
                // It lists again, and finds the same to be gone.
                watch.fail(&error).await;
                continue;
            }
            match news {
                News::Listed(all) => {
                    self.replace(&served, all);
                    self.roll.listed(&name);
                }
                News::Changed(known) => self.change(known),
                News::Deleted(known) => self.delete(&known.entry.key),
            }
        }
    }

    /// Finds those among the guards that `news` takes away which have to stay in force.
    async fn retain_guards(
        &self,
        client: &Client,
        served: &Served,
        news: &News<Known>,
    ) -> kube::Result<()> {
        let mut gone = match news {
            News::Changed(_) => return Ok(()),
            News::Deleted(known) => vec![known.entry.key.clone()],
            News::Listed(all) => {
                let listed = HashSet::from_iter(all.iter().map(|it| &it.entry.key));
                self.keys(served.kind).into_iter().filter(|key| !listed.contains(key)).collect()
            }
        };
        gone.sort_by(|a, b| a.namespace.cmp(&b.namespace));
        for keys in gone.chunk_by(|a, b| a.namespace == b.namespace) {
            if let Some(cause) =
                retained_guards::cause(client, &served.name(), &keys[0].namespace).await?
            {
                keys.iter().for_each(|key| self.state().retained.insert(key.clone(), cause));
            }
        }
        Ok(())
    }

    fn keys(&self, kind: Kind) -> Vec<Key> {
        self.state().kinds.get(&kind).iter().flat_map(|it| it.objects.keys()).cloned().collect()
    }

    /// Removes the objects of a kind that the cluster no longer has, unless they are guards.
    pub fn abandon(&self, served: &Arc<Served>) {
        if self.catalog.role(served.kind) == Role::Guard {
            for key in self.keys(served.kind) {
                self.state().retained.insert(key, Cause::Definition);
            }
        }
        self.roll.begin_list(&served.name());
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
        let known = &self.catalog[served.kind];
        let labels = trim::labels(&known.descriptor, &metadata);
        // Of such a kind, nothing tells an object from an earlier one of its name.
        let is_trimmed = known.descriptor.kept_fields.is_some();
        let uid = Some(if is_trimmed { Name::default() } else { metadata.uid });
        let generation = metadata.generation.filter(|_| !is_trimmed);
        // Most events of a custom resource are about its status.
        let is_same = |it: &Arc<Entry>| {
            (Some(it.generation), &it.uid, it.version, &it.record, &it.labels)
                == (generation, &uid, served.version, &record, &labels)
        };
        let entry = self.entry(served, &key).filter(is_same).unwrap_or_else(|| {
            let entry = Entry {
                version: served.version,
                labels,
                record,
                created: metadata.creation_timestamp,
                generation: generation.unwrap_or(1),
                uid,
                ..Entry::blank(key, self.origin.clone())
            };
            let (body, strays) = (trim::body(known, &object), trim::strays(known, &object));
            Arc::new(self.catalog.admit(entry, body, strays))
        });
        Known { entry, stored, is_being_deleted: metadata.deletion_timestamp.is_some() }
    }

    /// Unset also if it was read under another generation of its CRD, which may have hidden fields.
    fn entry(&self, served: &Served, key: &Key) -> Option<Arc<Entry>> {
        let state = self.state();
        let shelf =
            state.kinds.get(&key.kind).filter(|it| it.served.generation == served.generation);
        Some(shelf?.objects.get(key)?.entry.clone())
    }

    /// Swaps a kind's objects for a new list, in one batch.
    fn replace(&self, served: &Arc<Served>, all: Vec<Known>) {
        let (mut state, mut batch) = (self.state(), Batch::new());
        let shelf = Shelf { served: served.clone(), objects: HashMap::with_capacity(all.len()) };
        let before = state.kinds.insert(served.kind, shelf).map(|it| it.objects);
        let (is_first, mut before) = (before.is_none(), before.unwrap_or_default());
        for known in all {
            if is_first && served.kind == Namespace::KIND && known.is_being_deleted {
                let emptied =
                    Entry::observed(&Name::default(), &known.entry.key.name, EmptiedNamespace);
                batch.insert(emptied.key.clone(), Some(emptied));
            }
            let earlier = before.remove(&known.entry.key);
            state.put(known, earlier, &mut batch);
        }
        for Known { entry, .. } in before.into_values() {
            state.take_out(&entry.key, &mut batch);
        }
        self.pass_on(&mut state, batch);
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
        self.pass_on(&mut state, batch);
    }

    fn delete(&self, key: &Key) {
        let mut state = self.state();
        if let Some(shelf) = state.kinds.get_mut(&key.kind) {
            shelf.objects.remove(key);
            shrink::release(&mut shelf.objects);
        }
        let mut batch = Batch::new();
        state.take_out(key, &mut batch);
        self.pass_on(&mut state, batch);
    }

    fn pass_on(&self, state: &mut State, mut batch: Batch) {
        let State { kinds, retained, .. } = state;
        let targets = kinds.iter().filter(|(kind, _)| self.catalog.role(**kind).is_target());
        let targets = targets.flat_map(|(_, shelf)| shelf.objects.keys());
        let released =
            retained.release(|namespace| targets.clone().any(|it| it.namespace == *namespace));
        batch.extend(released.into_iter().map(|key| (key, None)));
        retained.complain(&self.roll);
        self.roll.add(batch);
        self.has_touched.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of this lock panics")
    }
}

impl State {
    fn take_out(&mut self, key: &Key, batch: &mut Batch) {
        self.touched.remove(key);
        batch.extend((!self.retained.contains(key)).then(|| (key.clone(), None)));
        if key.kind == Namespace::KIND {
            batch.insert(Key::cluster_scoped(EmptiedNamespace::KIND, &key.name), None);
        }
    }

    fn put(&mut self, mut known: Known, earlier: Option<Known>, batch: &mut Batch) {
        let key = known.entry.key.clone();
        self.retained.remove(&key);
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
