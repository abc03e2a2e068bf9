//! Verifies the ownership of Domains, by looking for their token in DNS and over HTTP.
//!
//! [`run`] keeps one task for each [`DomainCheck`] that the pipeline asks for. The task repeats
//! [`probe`]'s lookup at growing intervals, and sends each new [`DomainCheckResult`] to the
//! pipeline. It stops once ownership is proven, unless another tenant contests the domain.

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
    resource::{Entry, Key, Resource, observed::DomainCheckResult},
    source::UpdateQueue,
};

const MIN_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(300);
const MAX_CONCURRENT_CHECKS: usize = 64;

pub(crate) type DomainChecks = OrdMap<Key, Arc<DomainCheck>>;

struct RunningCheck {
    task: JoinHandle<()>,
    is_proven: Arc<AtomicBool>,
}

/// Starts, restarts and stops verification tasks as the `wanted` checks change.
pub(crate) async fn run(queue: Arc<UpdateQueue>, mut wanted: Receiver<DomainChecks>) {
    let (mut checks, mut running) = (DomainChecks::new(), HashMap::<Key, RunningCheck>::new());
    let permits = Arc::new(Semaphore::new(MAX_CONCURRENT_CHECKS));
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
            if let Some(RunningCheck { task, .. }) = running.remove(key) {
                task.abort();
                let _cancelled = task.await;
            }
            match check {
                None => queue.send_observed(key.with_kind(DomainCheckResult::KIND), None),
                Some(check) => {
                    let is_proven = Arc::<AtomicBool>::default();
                    let task = tokio::spawn(verify(
                        check.clone(),
                        queue.clone(),
                        permits.clone(),
                        is_proven.clone(),
                    ));
                    running.insert(key.clone(), RunningCheck { task, is_proven });
                }
            }
        }
        checks = latest;
    }
}

/// Repeats one check until it proves ownership. A continuous check runs until it is cancelled.
async fn verify(
    check: Arc<DomainCheck>,
    queue: Arc<UpdateQueue>,
    permits: Arc<Semaphore>,
    is_proven: Arc<AtomicBool>,
) {
    let (started, mut last) = (Instant::now(), None);
    loop {
        let permit = permits.acquire().await;
        let Some(result) = probe::verify(&check).await else { return };
        drop(permit);
        let is_done = result.is_verified() && !check.is_continuous;
        is_proven.store(is_done, Ordering::Relaxed);
        if last.as_ref() != Some(&result) {
            let entry =
                Entry::observed(&check.source.namespace, &check.source.name, result.clone());
            queue.send_observed(entry.key.clone(), Some(entry));
        }
        last = Some(result);
        if is_done {
            return;
        }
        sleep(retry_delay(started.elapsed(), &check.token)).await;
    }
}

/// The delay before the next attempt: a tenth of the time since the first attempt, within limits.
/// Up to 25% of jitter, derived from the token, keeps Domains from being checked at the same time.
fn retry_delay(elapsed: Duration, token: &str) -> Duration {
    let jitter_percent = (xxhash_rust::xxh3::xxh3_64(token.as_bytes()) % 26) as u32;
    (elapsed / 10).clamp(MIN_RETRY_DELAY, MAX_RETRY_DELAY) * (100 + jitter_percent) / 100
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_retry_delay_grows_from_a_second_to_five_minutes() {
        for (elapsed, least) in [(0, 1.0), (60, 6.0), (900, 90.0), (86_400, 300.0)] {
            let delay = retry_delay(Duration::from_secs(elapsed), "token").as_secs_f64();
            assert!((least..=least * 1.25).contains(&delay), "{delay} after {elapsed}");
        }
    }
}
