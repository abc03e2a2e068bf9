//! The [`SyncTracker`] tracks which watches have completed their list, and which have failed.
//!
//! At startup, it holds all objects back from the pipeline until every watch has listed. After an
//! outage, it also holds the new lists back and sends them together. Watches recover at different
//! times, and a mix of fresh and stale kinds would be a state that the cluster was never in.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use tokio::{sync::Notify, time::Instant};

use crate::{
    resource::{Kind, Origin, Problem, Severity},
    source::{SourceStatus, UpdateSender},
    store::Batch,
};

/// How long a new list is held while waiting for the other failed watches to list again. The wait
/// is limited because one of them may never recover.
const RELIST_TIMEOUT: Duration = Duration::from_secs(10);

/// Sits between the Kubernetes watches and the update queue. Watches are identified by name.
pub(crate) struct SyncTracker {
    updates: UpdateSender,
    state: Mutex<State>,
    has_begun_relist: Notify,
}

#[derive(Default)]
struct State {
    /// The watches that must complete a list before the source counts as synced.
    awaiting_first_list: BTreeSet<String>,
    /// The watches that have missed events, and have no new list yet.
    failed: BTreeSet<String>,
    /// The watches that have received a new list after a failure, and are still sending its
    /// objects.
    relisting: BTreeSet<String>,
    /// The watches that have missed a relist's deadline. Later relists do not wait for them.
    overdue: BTreeSet<String>,
    /// The watches on guard kinds that may have missed a guard.
    unread_guards: BTreeSet<String>,
    /// The kind of each failed watch, until its new list has been sent to the pipeline.
    stale_kinds: BTreeMap<String, Kind>,
    phase: Phase,
    /// The changes that are held back while the phase is not `Watching`.
    held_changes: Batch,
    problems: BTreeMap<String, Problem>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    /// Changes are held until every watch has completed its first list.
    #[default]
    Starting,
    /// Changes are sent to the pipeline immediately.
    Watching,
    /// Changes are held until the failed watches have listed again, or until `deadline`.
    Relisting { deadline: Instant },
}

impl SyncTracker {
    pub fn new<'n>(updates: UpdateSender, awaited: impl Iterator<Item = &'n str>) -> Self {
        let state =
            State { awaiting_first_list: awaited.map(String::from).collect(), ..State::default() };
        Self { updates, state: Mutex::new(state), has_begun_relist: Notify::new() }
    }

    /// Makes startup wait until the watch `name` has completed a list.
    pub fn require_list(&self, name: &str) {
        self.state().awaiting_first_list.insert(name.into());
    }

    /// Sends changed objects to the pipeline, or holds them while watches are listing.
    pub fn send(&self, objects: Batch) {
        let mut state = self.state();
        if state.phase != Phase::Watching {
            state.held_changes.extend(objects);
        } else if !objects.is_empty() {
            self.updates.send(objects);
        }
    }

    /// Records that the watch `name` has missed events, and has to list again.
    pub fn mark_failed(&self, name: &str, kind: Option<Kind>) {
        let mut state = self.state();
        if state.failed.insert(name.into()) {
            state.stale_kinds.extend(kind.map(|it| (name.into(), it)));
            self.updates.send_with_status(Batch::new(), state.source_status());
        }
    }

    /// Records that the watch `name` has received a complete list. Call this before sending the
    /// list's objects.
    pub fn begin_list(&self, name: &str) {
        let mut state = self.state();
        if state.failed.remove(name) {
            state.relisting.insert(name.into());
            if state.phase == Phase::Watching && !state.overdue.contains(name) {
                state.phase = Phase::Relisting { deadline: Instant::now() + RELIST_TIMEOUT };
                self.has_begun_relist.notify_one();
                self.updates.send_with_status(Batch::new(), state.source_status());
            }
        }
    }

    /// Records that the watch `name` has sent all objects of its list. If no other watch is being
    /// waited for, the held changes go to the pipeline.
    pub fn finish_list(&self, name: &str) {
        let mut state = self.state();
        state.awaiting_first_list.remove(name);
        state.overdue.remove(name);
        let was_relisting = state.relisting.remove(name);
        let was_unread = state.unread_guards.remove(name);
        let can_release = match state.phase {
            Phase::Starting => {
                state.awaiting_first_list.is_empty() && state.unread_guards.is_empty()
            }
            Phase::Relisting { .. } => {
                state.failed.union(&state.relisting).all(|it| state.overdue.contains(it))
            }
            Phase::Watching => was_relisting || was_unread,
        };
        if can_release {
            self.send_held_changes(&mut state);
        }
    }

    /// Ends each relist that reaches its deadline. It never returns.
    pub async fn time_out_relists(&self) {
        loop {
            self.has_begun_relist.notified().await;
            let phase = self.state().phase;
            if let Phase::Relisting { deadline } = phase {
                tokio::time::sleep_until(deadline).await;
                let mut state = self.state();
                if state.phase == phase {
                    state.overdue = &state.failed | &state.relisting;
                    self.send_held_changes(&mut state);
                }
            }
        }
    }

    /// Sends the held changes to the pipeline, and stops holding new ones.
    fn send_held_changes(&self, state: &mut State) {
        let State { phase, stale_kinds, failed, relisting, .. } = state;
        *phase = Phase::Watching;
        stale_kinds.retain(|name, _| failed.contains(name) || relisting.contains(name));
        self.updates
            .send_with_status(std::mem::take(&mut state.held_changes), state.source_status());
    }

    /// Records that guards may exist which the watch `name` has not sent. This lasts until the
    /// watch completes a list.
    pub fn mark_guards_unread(&self, name: &str) {
        let mut state = self.state();
        if state.unread_guards.insert(name.into()) {
            self.updates.send_with_status(Batch::new(), state.source_status());
        }
    }

    /// Sets the error that is reported for `name`. `None` clears its error or warning.
    pub fn set_error(&self, name: &str, message: Option<String>) {
        self.set_problem(name, message, Severity::Error);
    }

    /// Like [`Self::set_error`], but reports a warning.
    pub fn set_warning(&self, name: &str, message: Option<String>) {
        self.set_problem(name, message, Severity::Warning);
    }

    fn set_problem(&self, name: &str, message: Option<String>, severity: Severity) {
        let mut state = self.state();
        let origin = Origin { file: format!("kubernetes {name}").into(), line: 0 };
        let problem = message.map(|message| Problem { origin, severity, message });
        if state.problems.get(name) != problem.as_ref() {
            state.problems.remove(name);
            state.problems.extend(problem.map(|it| (name.into(), it)));
            self.updates.send_with_status(Batch::new(), state.source_status());
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of this lock panics")
    }
}

impl State {
    fn source_status(&self) -> SourceStatus {
        // A relist may be holding guards back, so routes from other sources have to wait too.
        let held_guards = matches!(self.phase, Phase::Relisting { .. })
            .then(|| "Chancery is relisting the cluster's objects".into());
        SourceStatus {
            is_synced: self.phase != Phase::Starting,
            problems: self.problems.values().cloned().collect(),
            unread_guards_reason: self
                .unread_guards
                .first()
                .map(|name| format!("{name} cannot be read"))
                .or(held_guards),
            stale_kinds: self.stale_kinds.values().copied().collect(),
            ..SourceStatus::default()
        }
    }
}
