//! Where the updates of all sources meet.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::sync::{Notify, oneshot};

use super::{Question, Survey, Update};
use crate::{
    resource::{Entry, Key, Problem},
    store::Batch,
};

/// Holds the latest value for each key, so it never grows past the size of the sources.
#[derive(Default)]
pub(crate) struct Inbox {
    state: Mutex<State>,
    arrived: Notify,
}

#[derive(Default)]
struct State {
    pending: Option<Batch>,
    questions: Vec<Question>,
    sources: Vec<Source>,
    duplicates: BTreeMap<Key, Problem>,
}

#[derive(Default)]
struct Source {
    survey: Survey,
    /// Kept only if there are several sources.
    objects: HashMap<Key, Arc<Entry>>,
}

/// One source's way into the inbox.
#[derive(Clone)]
pub(crate) struct Feed {
    inbox: Arc<Inbox>,
    rank: usize,
}

impl Inbox {
    /// An inbox with a feed for each source that is `used`. Where two define one object, the
    /// earlier has its way.
    pub fn new<const N: usize>(used: [bool; N]) -> (Arc<Self>, [Option<Feed>; N]) {
        let inbox = Arc::new(Self::default());
        let feeds = used.map(|is_used| {
            let sources = &mut inbox.state().sources;
            is_used.then(|| {
                sources.push(Source::default());
                Feed { inbox: inbox.clone(), rank: sources.len() - 1 }
            })
        });
        (inbox, feeds)
    }

    /// Waits for all that has arrived since the last call. It is safe to cancel.
    pub async fn take(&self) -> Update {
        loop {
            if let Some(update) = self.state().take() {
                return update;
            }
            self.arrived.notified().await;
        }
    }

    /// Takes what was found out about an object. No source can have its key.
    pub fn observe(&self, key: Key, entry: Option<Arc<Entry>>) {
        self.state().pending.get_or_insert_default().insert(key, entry);
        self.arrived.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of this lock panics")
    }
}

impl Feed {
    pub fn put(&self, objects: Batch, survey: Survey) {
        let mut state = self.inbox.state();
        state.sources[self.rank].survey = survey;
        state.add(self.rank, objects);
        self.inbox.arrived.notify_one();
    }

    /// Returns `None` if the process is shutting down.
    pub async fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> Question) -> Option<T> {
        let (caller, answer) = oneshot::channel();
        self.inbox.state().questions.push(question(caller));
        self.add(Batch::new());
        answer.await.ok()
    }

    /// Adds objects, and leaves the survey as it is.
    pub fn add(&self, objects: Batch) {
        self.inbox.state().add(self.rank, objects);
        self.inbox.arrived.notify_one();
    }
}

impl State {
    fn add(&mut self, rank: usize, mut objects: Batch) {
        if self.sources.len() > 1 {
            objects
                .iter_mut()
                .for_each(|(key, entry)| *entry = self.choose(rank, key, entry.take()));
        }
        match &mut self.pending {
            Some(pending) => pending.extend(objects),
            None => self.pending = Some(objects),
        }
    }

    fn choose(&mut self, rank: usize, key: &Key, entry: Option<Arc<Entry>>) -> Option<Arc<Entry>> {
        match entry {
            Some(entry) => self.sources[rank].objects.insert(key.clone(), entry),
            None => self.sources[rank].objects.remove(key),
        };
        self.duplicates.remove(key);
        let mut all = self.sources.iter().filter_map(|source| source.objects.get(key));
        let chosen = all.next()?;
        let Some(other) = all.clone().next() else { return Some(chosen.clone()) };
        let message = format!("{key} is not used: {} defines it too", chosen.origin);
        self.duplicates.insert(key.clone(), Problem::error(other.origin.clone(), message));
        let unserved =
            chosen.unserved.iter().chain(all.flat_map(|it| [it].into_iter().chain(&it.unserved)));
        Some(Arc::new(chosen.with_unserved(unserved.cloned())))
    }

    fn take(&mut self) -> Option<Update> {
        let objects = self.pending.take()?;
        let surveys = self.sources.iter().map(|source| &source.survey);
        let problems = surveys.clone().flat_map(|it| &it.problems).chain(self.duplicates.values());
        let survey = Survey {
            is_listed: surveys.clone().all(|it| it.is_listed),
            problems: problems.cloned().collect(),
            unread_guards: surveys.clone().find_map(|it| it.unread_guards.clone()),
            outdated_kinds: surveys.clone().flat_map(|it| it.outdated_kinds.clone()).collect(),
            outdated_paths: surveys.clone().flat_map(|it| it.outdated_paths.clone()).collect(),
            passed_over: surveys.flat_map(|it| it.passed_over.clone()).collect(),
        };
        Some(Update { objects, survey, questions: std::mem::take(&mut self.questions) })
    }
}
