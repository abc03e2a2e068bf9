//! Which watches have listed, and which are in trouble. No object passes until all have listed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard},
};

use crate::{
    provider::{Feed, Survey},
    resource::{Origin, Problem, Severity},
    store::Batch,
};

pub(super) struct Roll {
    feed: Feed,
    state: Mutex<State>,
}

struct State {
    awaited: BTreeSet<String>,
    /// What has arrived so far; `None` once every watch has listed.
    held: Option<Batch>,
    problems: BTreeMap<String, Problem>,
    /// The watches on guards that may have missed some.
    unread: BTreeSet<String>,
}

impl Roll {
    pub fn new<'n>(feed: Feed, awaited: impl Iterator<Item = &'n str>) -> Self {
        let awaited = awaited.map(String::from).collect();
        Self {
            feed,
            state: Mutex::new(State {
                awaited,
                held: Some(Batch::new()),
                problems: BTreeMap::new(),
                unread: BTreeSet::new(),
            }),
        }
    }

    /// Adds a watch to those that the start waits for.
    pub fn expect(&self, name: &str) {
        self.state().awaited.insert(name.into());
    }

    pub fn add(&self, objects: Batch) {
        match &mut self.state().held {
            Some(held) => held.extend(objects),
            None if objects.is_empty() => {}
            None => self.feed.add(objects),
        }
    }

    pub fn listed(&self, name: &str) {
        let mut state = self.state();
        state.awaited.remove(name);
        let has_read = state.unread.remove(name);
        if state.awaited.is_empty()
            && state.unread.is_empty()
            && let Some(objects) = state.held.take()
        {
            self.feed.put(objects, state.survey());
        } else if has_read {
            self.feed.put(Batch::new(), state.survey());
        }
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
        let problems = self.problems.values().cloned().collect();
        let unread_guards = self.unread.first().map(|name| format!("{name} cannot be read"));
        Survey { is_listed: self.held.is_none(), problems, unread_guards, ..Survey::default() }
    }
}
