//! The queue that carries changes from all sources to the pipeline.
//!
//! Each source writes through its own [`UpdateSender`]. The [`UpdateQueue`] merges the changes, and
//! decides which definition is used when several sources define the same object.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::sync::{Notify, oneshot};

use super::{SourceRequest, SourceStatus, SourceUpdate};
use crate::{
    resource::{Entry, Key, Problem},
    store::Batch,
};

/// Collects changes until the pipeline receives them. It holds only the latest value for each key,
/// so it never grows larger than the sources themselves.
#[derive(Default)]
pub(crate) struct UpdateQueue {
    state: Mutex<State>,
    has_update: Notify,
}

#[derive(Default)]
struct State {
    pending: Option<Batch>,
    requests: Vec<SourceRequest>,
    /// In order of precedence, highest first.
    sources: Vec<SourceState>,
    /// An error for each object that more than one source defines.
    duplicates: BTreeMap<Key, Problem>,
}

#[derive(Default)]
struct SourceState {
    status: SourceStatus,
    /// The source's current objects. They are tracked only if there are several sources, to detect
    /// duplicates.
    objects: HashMap<Key, Arc<Entry>>,
}

/// The handle through which one source writes to the [`UpdateQueue`].
#[derive(Clone)]
pub(crate) struct UpdateSender {
    queue: Arc<UpdateQueue>,
    /// The position of this source in `State::sources`.
    rank: usize,
}

impl UpdateQueue {
    /// Creates a queue, and a sender for each source whose flag in `used` is true. If two sources
    /// define the same object, the one that comes first in `used` takes precedence.
    pub fn new<const N: usize>(used: [bool; N]) -> (Arc<Self>, [Option<UpdateSender>; N]) {
        let queue = Arc::new(Self::default());
        let senders = used.map(|is_used| {
            let sources = &mut queue.state().sources;
            is_used.then(|| {
                sources.push(SourceState::default());
                UpdateSender { queue: queue.clone(), rank: sources.len() - 1 }
            })
        });
        (queue, senders)
    }

    /// Waits for a change, and returns everything queued since the last call. This is cancel safe.
    pub async fn recv(&self) -> SourceUpdate {
        loop {
            if let Some(update) = self.state().take_update() {
                return update;
            }
            self.has_update.notified().await;
        }
    }

    /// Queues an object that Chancery itself produced, such as the result of a domain check. No
    /// source can define such a key, so precedence does not apply.
    pub fn send_observed(&self, key: Key, entry: Option<Arc<Entry>>) {
        self.state().pending.get_or_insert_default().insert(key, entry);
        self.has_update.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of this lock panics")
    }
}

impl UpdateSender {
    /// Queues changed objects, and replaces this source's status.
    pub fn send_with_status(&self, objects: Batch, status: SourceStatus) {
        let mut state = self.queue.state();
        state.sources[self.rank].status = status;
        state.add(self.rank, objects);
        self.queue.has_update.notify_one();
    }

    /// Sends a request to the pipeline and waits for the reply. Returns `None` if the process is
    /// shutting down.
    pub async fn request<T>(
        &self,
        make_request: impl FnOnce(oneshot::Sender<T>) -> SourceRequest,
    ) -> Option<T> {
        let (caller, answer) = oneshot::channel();
        self.queue.state().requests.push(make_request(caller));
        self.send(Batch::new());
        answer.await.ok()
    }

    /// Queues changed objects, and leaves this source's status unchanged.
    pub fn send(&self, objects: Batch) {
        self.queue.state().add(self.rank, objects);
        self.queue.has_update.notify_one();
    }
}

impl State {
    fn add(&mut self, rank: usize, mut objects: Batch) {
        if self.sources.len() > 1 {
            objects
                .iter_mut()
                .for_each(|(key, entry)| *entry = self.resolve_precedence(rank, key, entry.take()));
        }
        match &mut self.pending {
            Some(pending) => pending.extend(objects),
            None => self.pending = Some(objects),
        }
    }

    /// Records one source's definition of `key`, and returns the definition with the highest
    /// precedence. The other definitions are attached to it, so that what they guard fails closed.
    fn resolve_precedence(
        &mut self,
        rank: usize,
        key: &Key,
        entry: Option<Arc<Entry>>,
    ) -> Option<Arc<Entry>> {
        match entry {
            Some(entry) => self.sources[rank].objects.insert(key.clone(), entry),
            None => self.sources[rank].objects.remove(key),
        };
        self.duplicates.remove(key);
        let mut all = self.sources.iter().filter_map(|source| source.objects.get(key));
        let chosen = all.next()?;
        let Some(other) = all.clone().next() else { return Some(chosen.clone()) };
        let message = format!(
            "this definition of {key} is ignored: the one from {} takes precedence",
            chosen.origin
        );
        self.duplicates.insert(key.clone(), Problem::error(other.origin.clone(), message));
        let inactive = chosen
            .inactive_versions
            .iter()
            .chain(all.flat_map(|it| [it].into_iter().chain(&it.inactive_versions)));
        Some(Arc::new(chosen.with_inactive_versions(inactive.cloned())))
    }

    fn take_update(&mut self) -> Option<SourceUpdate> {
        let objects = self.pending.take()?;
        let statuses = self.sources.iter().map(|source| &source.status);
        let problems = statuses.clone().flat_map(|it| &it.problems).chain(self.duplicates.values());
        let status = SourceStatus {
            is_synced: statuses.clone().all(|it| it.is_synced),
            problems: problems.cloned().collect(),
            unread_guards_reason: statuses.clone().find_map(|it| it.unread_guards_reason.clone()),
            stale_kinds: statuses.clone().flat_map(|it| it.stale_kinds.clone()).collect(),
            stale_paths: statuses.clone().flat_map(|it| it.stale_paths.clone()).collect(),
            ignored_kinds: statuses.flat_map(|it| it.ignored_kinds.clone()).collect(),
        };
        Some(SourceUpdate {
            objects,
            source_status: status,
            requests: std::mem::take(&mut self.requests),
        })
    }
}
