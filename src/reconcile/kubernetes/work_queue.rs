//! What has to be looked at: each key once, by one task at a time, and again after a failure.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::{task::JoinSet, time::Instant};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
const MOST_AT_ONCE: usize = 8;

pub(super) struct Work<K> {
    due: BTreeSet<K>,
    later: BTreeMap<K, Instant>,
    busy: BTreeSet<K>,
    /// Those of `later` that nothing brings forward.
    resting: BTreeSet<K>,
    failures: BTreeMap<K, u32>,
    tasks: JoinSet<(K, Next)>,
}

/// When to look at a key again, if nothing changes.
pub(super) enum Next {
    Never,
    At(Instant),
    /// Then, and no sooner even if something does.
    RestUntil(Instant),
    Retry,
}

impl<K: Ord + Clone + Send + 'static> Work<K> {
    pub fn new() -> Self {
        Self {
            due: BTreeSet::new(),
            later: BTreeMap::new(),
            busy: BTreeSet::new(),
            resting: BTreeSet::new(),
            failures: BTreeMap::new(),
            tasks: JoinSet::new(),
        }
    }

    pub fn add(&mut self, keys: impl IntoIterator<Item = K>) {
        self.due.extend(keys);
    }

    /// Starts `look` for the least keys that are due, and waits until there may be more to start.
    /// It is safe to cancel.
    pub async fn advance<F>(&mut self, look: impl Fn(K) -> F)
    where
        F: Future<Output = Next> + Send + 'static,
    {
        let now = Instant::now();
        for (key, _) in self.later.extract_if(.., |_, at| *at <= now) {
            self.resting.remove(&key);
            self.due.insert(key);
        }
        while self.busy.len() < MOST_AT_ONCE
            && let Some(key) = self
                .due
                .extract_if(.., |it| !self.busy.contains(it) && !self.resting.contains(it))
                .next()
        {
            self.busy.insert(key.clone());
            self.later.remove(&key);
            let looking = look(key.clone());
            self.tasks.spawn(async move { (key, looking.await) });
        }
        let soonest = self.later.values().min().copied();
        tokio::select! {
            Some(done) = self.tasks.join_next() => self.finish(done.expect("a look does not panic")),
            () = tokio::time::sleep_until(soonest.unwrap_or(now)), if soonest.is_some() => {}
            else => std::future::pending().await,
        }
    }

    fn finish(&mut self, (key, next): (K, Next)) {
        self.busy.remove(&key);
        let failures = self.failures.remove(&key).unwrap_or(0);
        let at = match next {
            Next::Never => return,
            Next::At(at) => at,
            Next::RestUntil(at) => {
                self.resting.insert(key.clone());
                at
            }
            Next::Retry => {
                self.failures.insert(key.clone(), failures + 1);
                Instant::now()
                    + FIRST_RETRY.saturating_mul(1 << failures.min(10)).min(LONGEST_RETRY)
            }
        };
        self.later.insert(key, at);
    }
}
