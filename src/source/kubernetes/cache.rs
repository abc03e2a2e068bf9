//! The [`ObjectCache`] holds the watched Kubernetes objects of every kind that Chancery reads.
//!
//! It decodes each object and sends it to the pipeline. It also keeps the status that the object
//! has in the cluster ([`StoredStatus`]), which the status writer compares with the desired status.

use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::{HashMap, HashMapExt, HashSet};
use kube::Client;
use tokio::sync::Notify;

use super::{
    discovery::ServedKind,
    retained_guards,
    retained_guards::{RemovalCause, RetainedGuards},
    sync::SyncTracker,
    trim, watch,
    watch::{RawObject, ResourceVersion, Watch, WatchEvent},
};
use crate::{
    resource::{
        Catalog, Entry, Key, Kind, Name, Origin, Resource, Role, edge::EdgeHistory, intern,
        intern_any_length, kubernetes::Namespace, observed::TerminatingNamespace,
    },
    shrink,
    store::Batch,
};

pub(crate) struct ObjectCache {
    pub catalog: Catalog,
    pub sync: Arc<SyncTracker>,
    origin: Origin,
    state: Mutex<State>,
    /// Wakes the status writer, which waits in [`Self::wait_for_status_changes`].
    status_changed: Notify,
}

#[derive(Default)]
struct State {
    kinds: HashMap<Kind, KindCache>,
    /// The objects whose stored status may have changed since the status writer last asked.
    changed_statuses: HashSet<Key>,
    retained: RetainedGuards,
}

/// The objects of one kind.
struct KindCache {
    served: Arc<ServedKind>,
    objects: HashMap<Key, CachedObject>,
}

struct CachedObject {
    entry: Arc<Entry>,
    /// `None` if Chancery does not write the status of this kind.
    stored_status: Option<Box<StoredStatus>>,
    is_being_deleted: bool,
}

/// An object's status in the cluster, and the `resourceVersion` at which it was read.
#[derive(Clone)]
pub(crate) struct StoredStatus {
    pub version: ResourceVersion,
    /// The status as JSON. Short texts are interned, because routes that were accepted within the
    /// same second usually have identical statuses.
    pub status: Option<Name>,
}

impl StoredStatus {
    /// Moves the status out of `object`.
    pub fn take_from(object: &mut RawObject) -> Self {
        Self {
            version: object.metadata.resource_version.clone(),
            status: object.fields.remove("status").map(|it| match it.get() {
                large if large.len() > 1024 => large.into(),
                small => intern_any_length(small),
            }),
        }
    }
}

impl ObjectCache {
    pub fn new(catalog: Catalog, sync: Arc<SyncTracker>) -> Self {
        let origin = Origin { file: "kubernetes".into(), line: 0 };
        Self { catalog, sync, origin, state: Mutex::default(), status_changed: Notify::new() }
    }

    /// Watches one kind, and keeps the cache up to date. It never returns.
    pub async fn watch_kind(self: Arc<Self>, client: Client, served: Arc<ServedKind>) {
        let (name, descriptor) = (served.name(), self.catalog[served.kind].descriptor);
        let (api, mut config) = (watch::api(&client, &served.resource, ""), watch::config());
        config.field_selector = descriptor.field_selector.map(Into::into);
        let mut watch =
            Watch::new(&name, &self.sync, api, config).with_kind(served.kind, descriptor.role);
        loop {
            let event = watch.next(|object| self.decode(&served, object)).await;
            if descriptor.role == Role::Guard
                && let Err(error) = self.retain_guards(&client, &served, &event).await
            {
                // Restart the watch. Its new list will show the same guards to be missing.
                watch.restart_after_error(&error).await;
                continue;
            }
            match event {
                WatchEvent::Listed(all) => {
                    self.replace(&served, all);
                    self.sync.finish_list(&name);
                }
                WatchEvent::Changed(cached) => self.upsert(cached),
                WatchEvent::Deleted(cached) => self.delete(&cached.entry.key),
            }
        }
    }

    /// Marks the guards that `event` removes as retained, if they were deleted together with their
    /// namespace or their CRD.
    async fn retain_guards(
        &self,
        client: &Client,
        served: &ServedKind,
        event: &WatchEvent<CachedObject>,
    ) -> kube::Result<()> {
        let mut gone = match event {
            WatchEvent::Changed(_) => return Ok(()),
            WatchEvent::Deleted(cached) => vec![cached.entry.key.clone()],
            WatchEvent::Listed(all) => {
                let listed = HashSet::from_iter(all.iter().map(|it| &it.entry.key));
                self.keys(served.kind).into_iter().filter(|key| !listed.contains(key)).collect()
            }
        };
        gone.sort_by(|a, b| a.namespace.cmp(&b.namespace));
        for keys in gone.chunk_by(|a, b| a.namespace == b.namespace) {
            if let Some(cause) =
                retained_guards::removal_cause(client, &served.name(), &keys[0].namespace).await?
            {
                keys.iter().for_each(|key| self.state().retained.insert(key.clone(), cause));
            }
        }
        Ok(())
    }

    fn keys(&self, kind: Kind) -> Vec<Key> {
        self.state().kinds.get(&kind).iter().flat_map(|it| it.objects.keys()).cloned().collect()
    }

    /// Removes the objects of a kind that the cluster no longer serves. Guards are retained.
    pub fn remove_kind(&self, served: &Arc<ServedKind>) {
        if self.catalog.role(served.kind) == Role::Guard {
            for key in self.keys(served.kind) {
                self.state().retained.insert(key, RemovalCause::CrdRemoved);
            }
        }
        self.sync.begin_list(&served.name());
        self.replace(served, Vec::new());
        self.sync.set_error(&served.name(), None);
        self.sync.finish_list(&served.name());
    }

    /// The latest cached version of an object, with its kind and its stored status. Returns `None`
    /// if the object is gone, or if Chancery does not write its status.
    pub fn get_with_status(
        &self,
        key: &Key,
    ) -> Option<(Arc<ServedKind>, Arc<Entry>, StoredStatus)> {
        let state = self.state();
        let kind_cache = state.kinds.get(&key.kind)?;
        let cached = kind_cache.objects.get(key)?;
        Some((kind_cache.served.clone(), cached.entry.clone(), *cached.stored_status.clone()?))
    }

    /// Caches the API server's response to our own status write, unless the cache has a newer
    /// version.
    pub fn record_status_write(&self, key: &Key, written: StoredStatus) {
        let mut state = self.state();
        let cached = state.kinds.get_mut(&key.kind).and_then(|it| it.objects.get_mut(key));
        if let Some(stored) = cached
            .and_then(|it| it.stored_status.as_mut())
            .filter(|it| it.version.is_before(&written.version))
        {
            **stored = written;
        }
    }

    /// Waits for objects whose stored status may have changed. This is cancel safe.
    pub async fn wait_for_status_changes(&self) -> HashSet<Key> {
        self.status_changed.notified().await;
        std::mem::take(&mut self.state().changed_statuses)
    }

    /// Converts a watched object to its cached form.
    fn decode(&self, served: &ServedKind, mut object: RawObject) -> CachedObject {
        let edge_history = EdgeHistory::is_kept_for(served.kind)
            .then(|| EdgeHistory::read(served.kind, &object.field("spec"), &object.field("status")))
            .flatten();
        let stored_status =
            served.status_schema.is_some().then(|| Box::new(StoredStatus::take_from(&mut object)));
        let metadata = std::mem::take(&mut object.metadata);
        let key = Key::new(served.kind, &intern(&metadata.namespace), &intern(&metadata.name));
        let known = &self.catalog[served.kind];
        let labels = trim::labels(&known.descriptor, &metadata);
        // Trimmed kinds keep neither UID nor generation, so these cannot distinguish an object from
        // an earlier one with the same name.
        let is_trimmed = known.descriptor.kept_fields.is_some();
        let uid = Some(if is_trimmed { Name::default() } else { metadata.uid });
        let generation = metadata.generation.filter(|_| !is_trimmed);
        // Most events for a custom resource change only its status, so skip decoding if possible.
        let is_same = |it: &Arc<Entry>| {
            (Some(it.generation), &it.uid, it.version, &it.edge_history, &it.labels)
                == (generation, &uid, served.version, &edge_history, &labels)
        };
        let entry = self.entry(served, &key).filter(is_same).unwrap_or_else(|| {
            let entry = Entry {
                version: served.version,
                labels,
                edge_history,
                created: metadata.creation_timestamp,
                generation: generation.unwrap_or(1),
                uid,
                ..Entry::blank(key, self.origin.clone())
            };
            let (body, unknown_fields) =
                (trim::body(known, &object), trim::unknown_fields(known, &object));
            Arc::new(self.catalog.decode_from_cluster(entry, body, unknown_fields))
        });
        CachedObject {
            entry,
            stored_status,
            is_being_deleted: metadata.deletion_timestamp.is_some(),
        }
    }

    /// The cached entry for `key`. Returns `None` also if the entry was read under another
    /// generation of its CRD, whose schema may have hidden some fields.
    fn entry(&self, served: &ServedKind, key: &Key) -> Option<Arc<Entry>> {
        let state = self.state();
        let kind_cache =
            state.kinds.get(&key.kind).filter(|it| it.served.generation == served.generation);
        Some(kind_cache?.objects.get(key)?.entry.clone())
    }

    /// Replaces all objects of a kind with a new list, and sends the differences as one batch.
    fn replace(&self, served: &Arc<ServedKind>, all: Vec<CachedObject>) {
        let (mut state, mut batch) = (self.state(), Batch::new());
        let kind_cache =
            KindCache { served: served.clone(), objects: HashMap::with_capacity(all.len()) };
        let before = state.kinds.insert(served.kind, kind_cache).map(|it| it.objects);
        let (is_first, mut before) = (before.is_none(), before.unwrap_or_default());
        for cached in all {
            if is_first && served.kind == Namespace::KIND && cached.is_being_deleted {
                let emptied =
                    Entry::observed(&Name::default(), &cached.entry.key.name, TerminatingNamespace);
                batch.insert(emptied.key.clone(), Some(emptied));
            }
            let earlier = before.remove(&cached.entry.key);
            state.put(cached, earlier, &mut batch);
        }
        for CachedObject { entry, .. } in before.into_values() {
            state.record_deletion(&entry.key, &mut batch);
        }
        self.send_batch(&mut state, batch);
    }

    /// Adds or updates an object. If our own status write is newer than this watch event, the
    /// status from that write is kept.
    fn upsert(&self, mut cached: CachedObject) {
        let (mut state, mut batch, key) = (self.state(), Batch::new(), &cached.entry.key);
        let mut earlier = state.kinds.get_mut(&key.kind).and_then(|it| it.objects.remove(key));
        let written = earlier.as_mut().and_then(|it| it.stored_status.take());
        if let Some((stored, written)) = cached.stored_status.as_mut().zip(written)
            && stored.version.is_before(&written.version)
        {
            *stored = written;
        }
        state.put(cached, earlier, &mut batch);
        self.send_batch(&mut state, batch);
    }

    fn delete(&self, key: &Key) {
        let mut state = self.state();
        if let Some(kind_cache) = state.kinds.get_mut(&key.kind) {
            kind_cache.objects.remove(key);
            shrink::shrink_if_sparse(&mut kind_cache.objects);
        }
        let mut batch = Batch::new();
        state.record_deletion(key, &mut batch);
        self.send_batch(&mut state, batch);
    }

    /// Sends `batch` to the pipeline, together with the deletion of the retained guards whose
    /// namespace has no policy targets left.
    fn send_batch(&self, state: &mut State, mut batch: Batch) {
        let State { kinds, retained, .. } = state;
        let targets = kinds.iter().filter(|(kind, _)| self.catalog.role(**kind).is_policy_target());
        let targets = targets.flat_map(|(_, kind_cache)| kind_cache.objects.keys());
        let released =
            retained.release(|namespace| targets.clone().any(|it| it.namespace == *namespace));
        batch.extend(released.into_iter().map(|key| (key, None)));
        retained.report_error(&self.sync);
        self.sync.send(batch);
        self.status_changed.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of this lock panics")
    }
}

impl State {
    /// Adds an object's deletion to `batch`, unless the object is a retained guard.
    fn record_deletion(&mut self, key: &Key, batch: &mut Batch) {
        self.changed_statuses.remove(key);
        batch.extend((!self.retained.contains(key)).then(|| (key.clone(), None)));
        if key.kind == Namespace::KIND {
            batch.insert(Key::cluster_scoped(TerminatingNamespace::KIND, &key.name), None);
        }
    }

    /// Caches an object, and adds it to `batch` if it differs from its `earlier` version.
    fn put(&mut self, mut cached: CachedObject, earlier: Option<CachedObject>, batch: &mut Batch) {
        let key = cached.entry.key.clone();
        self.retained.remove(&key);
        match earlier.filter(|it| {
            (it.entry.digest, it.entry.version) == (cached.entry.digest, cached.entry.version)
        }) {
            Some(same) => cached.entry = same.entry,
            None => drop(batch.insert(key.clone(), Some(cached.entry.clone()))),
        }
        self.changed_statuses.extend(cached.stored_status.is_some().then(|| key.clone()));
        self.kinds
            .get_mut(&key.kind)
            .map(|kind_cache| kind_cache.objects.insert(cached.entry.key.clone(), cached));
    }
}
