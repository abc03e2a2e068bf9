//! Which watches have listed, and which are in trouble.
//!
//! No object passes until all have listed. After an outage, their new lists pass together too:
//! each watch comes back in its own time, and a mix of old and new kinds is a state that the
//! cluster never had.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use tokio::{sync::Notify, time::Instant};

use crate::{
    resource::{Kind, Origin, Problem, Severity},
    source::{Feed, Survey},
    store::Batch,
};

/// How long a new list waits for those of the other failed watches, one of which may never come.
const RELIST_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Roll {
    feed: Feed,
    state: Mutex<State>,
    has_begun_relist: Notify,
}

#[derive(Default)]
struct State {
    /// The watches that the start waits for.
    awaited: BTreeSet<String>,
    /// The watches that have missed events, and have no new list yet.
    failed: BTreeSet<String>,
    /// The watches that have a new list after a failure, and are passing it on.
    relisting: BTreeSet<String>,
    /// The watches that have missed a relist's deadline. No later one waits for them.
    overdue: BTreeSet<String>,
    /// The watches on guards that may have missed some.
    unread: BTreeSet<String>,
    /// The kinds of the failed watches, until their new lists have been released.
    outdated_kinds: BTreeMap<String, Kind>,
    phase: Phase,
    /// What has arrived since the phase was last `Watching`.
    held: Batch,
    problems: BTreeMap<String, Problem>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Starting,
    Watching,
    Relisting {
        deadline: Instant,
    },
}

impl Roll {
    pub fn new<'n>(feed: Feed, awaited: impl Iterator<Item = &'n str>) -> Self {
        let state = State { awaited: awaited.map(String::from).collect(), ..State::default() };
        Self { feed, state: Mutex::new(state), has_begun_relist: Notify::new() }
    }

    /// Adds a watch to those that the start waits for.
    pub fn expect(&self, name: &str) {
        self.state().awaited.insert(name.into());
    }

    pub fn add(&self, objects: Batch) {
        let mut state = self.state();
        if state.phase != Phase::Watching {
            state.held.extend(objects);
        } else if !objects.is_empty() {
            self.feed.add(objects);
        }
    }

    /// States that the watch `name` has missed events, and has to list again.
    pub fn fail(&self, name: &str, kind: Option<Kind>) {
        let mut state = self.state();
        if state.failed.insert(name.into()) {
            state.outdated_kinds.extend(kind.map(|it| (name.into(), it)));
            self.feed.put(Batch::new(), state.survey());
        }
    }

    /// States that the watch `name` has a whole list, before it adds the objects.
    pub fn begin_list(&self, name: &str) {
        let mut state = self.state();
        if state.failed.remove(name) {
            state.relisting.insert(name.into());
            if state.phase == Phase::Watching && !state.overdue.contains(name) {
                state.phase = Phase::Relisting { deadline: Instant::now() + RELIST_TIMEOUT };
                self.has_begun_relist.notify_one();
                self.feed.put(Batch::new(), state.survey());
            }
        }
    }

    /// States that the watch `name` has added all the objects of its list.
    pub fn listed(&self, name: &str) {
        let mut state = self.state();
        state.awaited.remove(name);
        state.overdue.remove(name);
        let was_relisting = state.relisting.remove(name);
        let was_unread = state.unread.remove(name);
        let can_release = match state.phase {
            Phase::Starting => state.awaited.is_empty() && state.unread.is_empty(),
            Phase::Relisting { .. } => {
                state.failed.union(&state.relisting).all(|it| state.overdue.contains(it))
            }
            Phase::Watching => was_relisting || was_unread,
        };
        if can_release {
            self.release(&mut state);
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
                    self.release(&mut state);
                }
            }
        }
    }

    fn release(&self, state: &mut State) {
        let State { phase, outdated_kinds, failed, relisting, .. } = state;
        *phase = Phase::Watching;
        outdated_kinds.retain(|name, _| failed.contains(name) || relisting.contains(name));
        self.feed.put(std::mem::take(&mut state.held), state.survey());
    }

    /// States that guards may exist which the watch `name` has not passed on, until it has listed.
    pub fn fall_behind(&self, name: &str) {
        let mut state = self.state();
        if state.unread.insert(name.into()) {
            self.feed.put(Batch::new(), state.survey());
        }
    }

    /// States what is wrong with `name`, or that nothing is.
    pub fn complain(&self, name: &str, message: Option<String>) {
        self.state_problem(name, message, Severity::Error);
    }

    pub fn warn(&self, name: &str, message: Option<String>) {
        self.state_problem(name, message, Severity::Warning);
    }

    fn state_problem(&self, name: &str, message: Option<String>, severity: Severity) {
        let mut state = self.state();
        let origin = Origin { file: format!("kubernetes {name}").into(), line: 0 };
        let problem = message.map(|message| Problem { origin, severity, message });
        if state.problems.get(name) != problem.as_ref() {
            state.problems.remove(name);
            state.problems.extend(problem.map(|it| (name.into(), it)));
            self.feed.put(Batch::new(), state.survey());
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of this lock panics")
    }
}

impl State {
    fn survey(&self) -> Survey {
        // Other sources' routes must not get ahead of guards that are held here.
        let held_guards = matches!(self.phase, Phase::Relisting { .. })
            .then(|| "the cluster is being listed again".into());
        Survey {
            is_listed: self.phase != Phase::Starting,
            problems: self.problems.values().cloned().collect(),
            unread_guards: self
                .unread
                .first()
                .map(|name| format!("{name} cannot be read"))
                .or(held_guards),
            outdated_kinds: self.outdated_kinds.values().copied().collect(),
            ..Survey::default()
        }
    }
}
