//! A queue of keys to reconcile, like client-go's rate-limited work queue.
//!
//! [`WorkQueue`] holds each key once, never reconciles one key in two tasks at a time, and retries
//! failures with backoff. Each reconciliation returns a [`Requeue`].

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::{task::JoinSet, time::Instant};

use crate::backoff::Backoff;

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10);
const MAX_CONCURRENT: usize = 8;

pub(super) struct WorkQueue<K> {
    due: BTreeSet<K>,
    scheduled: BTreeMap<K, Instant>,
    running: BTreeSet<K>,
    /// The scheduled keys that must not run before their time, even if they are added again.
    throttled: BTreeSet<K>,
    backoffs: BTreeMap<K, Backoff>,
    tasks: JoinSet<(K, Requeue)>,
}

/// When to reconcile a key again, if nothing adds it to the queue before.
pub(super) enum Requeue {
    Never,
    At(Instant),
    /// At this time, and no sooner even if the key is added again.
    NotBefore(Instant),
    /// After a delay that grows with each failure in a row.
    Retry,
}

impl<K: Ord + Clone + Send + 'static> WorkQueue<K> {
    pub fn new() -> Self {
        Self {
            due: BTreeSet::new(),
            scheduled: BTreeMap::new(),
            running: BTreeSet::new(),
            throttled: BTreeSet::new(),
            backoffs: BTreeMap::new(),
            tasks: JoinSet::new(),
        }
    }

    pub fn add(&mut self, keys: impl IntoIterator<Item = K>) {
        self.due.extend(keys);
    }

    /// Spawns `reconcile` for the keys that are due, in key order, and waits until a task ends or
    /// another key is due. This method is cancel safe.
    pub async fn run_due<F>(&mut self, reconcile: impl Fn(K) -> F)
    where
        F: Future<Output = Requeue> + Send + 'static,
    {
        let now = Instant::now();
        for (key, _) in self.scheduled.extract_if(.., |_, at| *at <= now) {
            self.throttled.remove(&key);
            self.due.insert(key);
        }
        while self.running.len() < MAX_CONCURRENT
            && let Some(key) = self
                .due
                .extract_if(.., |it| !self.running.contains(it) && !self.throttled.contains(it))
                .next()
        {
            self.running.insert(key.clone());
            self.scheduled.remove(&key);
            let task = reconcile(key.clone());
            self.tasks.spawn(async move { (key, task.await) });
        }
        let soonest = self.scheduled.values().min().copied();
        tokio::select! {
            Some(done) = self.tasks.join_next() => self.finish(done.expect("reconciling does not panic")),
            () = tokio::time::sleep_until(soonest.unwrap_or(now)), if soonest.is_some() => {}
            else => std::future::pending().await,
        }
    }

    fn finish(&mut self, (key, next): (K, Requeue)) {
        self.running.remove(&key);
        let backoff = self.backoffs.remove(&key);
        let at = match next {
            Requeue::Never => return,
            Requeue::At(at) => at,
            Requeue::NotBefore(at) => {
                self.throttled.insert(key.clone());
                at
            }
            Requeue::Retry => {
                let mut backoff =
                    backoff.unwrap_or_else(|| Backoff::new(FIRST_RETRY_DELAY, MAX_RETRY_DELAY));
                let at = Instant::now() + backoff.next_delay();
                self.backoffs.insert(key.clone(), backoff);
                at
            }
        };
        self.scheduled.insert(key, at);
    }
}
