//! Checks Domains until they are proven or no longer contested, less often the longer that takes.

mod probe;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use imbl::{OrdMap, ordmap::DiffItem};
use tokio::{
    sync::{Semaphore, watch::Receiver},
    task::JoinHandle,
    time::{Instant, sleep},
};

use crate::{
    ir::DomainCheck,
    resource::{Entry, Key, Resource, observed::Findings},
    source::Inbox,
};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const MOST_AT_ONCE: usize = 64;

pub(crate) type Checks = OrdMap<Key, Arc<DomainCheck>>;

struct Running {
    task: JoinHandle<()>,
    is_proven: Arc<AtomicBool>,
}

pub(crate) async fn run(inbox: Arc<Inbox>, mut wanted: Receiver<Checks>) {
    let (mut checks, mut running) = (Checks::new(), HashMap::<Key, Running>::new());
    let permits = Arc::new(Semaphore::new(MOST_AT_ONCE));
    while wanted.changed().await.is_ok() {
        let latest = wanted.borrow_and_update().clone();
        for difference in checks.diff(&latest).collect::<Vec<_>>() {
            let (key, check) = match difference {
                DiffItem::Update { old: (_, old), new: (key, new) }
                    if old.token == new.token && running[key].is_proven.load(Ordering::Relaxed) =>
                {
                    continue;
                }
                DiffItem::Add(key, check) | DiffItem::Update { new: (key, check), .. } => {
                    (key, Some(check))
                }
                DiffItem::Remove(key, _) => (key, None),
            };
            if let Some(Running { task, .. }) = running.remove(key) {
                task.abort();
                let _cancelled = task.await;
            }
            match check {
                None => inbox.observe(key.with_kind(Findings::KIND), None),
                Some(check) => {
                    let is_proven = Arc::<AtomicBool>::default();
                    let task = tokio::spawn(verify(
                        check.clone(),
                        inbox.clone(),
                        permits.clone(),
                        is_proven.clone(),
                    ));
                    running.insert(key.clone(), Running { task, is_proven });
                }
            }
        }
        checks = latest;
    }
}

async fn verify(
    check: Arc<DomainCheck>,
    inbox: Arc<Inbox>,
    permits: Arc<Semaphore>,
    is_proven: Arc<AtomicBool>,
) {
    let (started, mut last) = (Instant::now(), None);
    loop {
        let permit = permits.acquire().await;
        let Some(findings) = probe::look(&check).await else { return };
        drop(permit);
        let is_done = findings.is_proof() && !check.is_continuous;
        is_proven.store(is_done, Ordering::Relaxed);
        if last.as_ref() != Some(&findings) {
            let entry =
                Entry::observed(&check.source.namespace, &check.source.name, findings.clone());
            inbox.observe(entry.key.clone(), Some(entry));
        }
        last = Some(findings);
        if is_done {
            return;
        }
        sleep(pause(started.elapsed(), &check.token)).await;
    }
}

/// A tenth of the time so far. Up to a quarter more, by the token, keeps Domains out of step.
fn pause(so_far: Duration, token: &str) -> Duration {
    let spread = (xxhash_rust::xxh3::xxh3_64(token.as_bytes()) % 26) as u32;
    (so_far / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE) * (100 + spread) / 100
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_from_a_second_to_five_minutes() {
        for (so_far, least) in [(0, 1.0), (60, 6.0), (900, 90.0), (86_400, 300.0)] {
            let pause = pause(Duration::from_secs(so_far), "token").as_secs_f64();
            assert!((least..=least * 1.25).contains(&pause), "{pause} after {so_far}");
        }
    }
}
