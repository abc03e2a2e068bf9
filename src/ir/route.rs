//! Routes after attachment to a listener: a [`Route`] has [`Rule`]s, and each rule splits its
//! requests among [`WeightedAction`]s.

use std::{sync::Arc, time::Duration};

use super::{Feature, Host, ListenerSlot, MAX_STEPS, Match, Name, Redirect, Stage};
use crate::resource::{CreationOrder, Key};

/// One route on one listener.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    pub source: Key,
    pub creation_order: CreationOrder,
    pub slot: ListenerSlot,
    /// The route's own hostnames that intersect the listener's. They decide precedence.
    pub hosts: Vec<Host>,
    pub rules: Rules,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rules {
    Http(Arc<[Rule]>),
    Stream(Arc<Stream>),
    /// Closes the route's hostnames entirely, even if other routes have them. They belong to a
    /// guarded listener that is not served, and this listener would serve them without its guards.
    Closed,
}

/// How a TCP, TLS or UDP route forwards connections or datagrams.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Stream {
    /// Weights and backend names. If it is empty, connections are closed and datagrams dropped.
    pub backends: Vec<(u32, Name)>,
    /// Only features that guard connections.
    pub features: Vec<Feature>,
}

/// An HTTP or gRPC route rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rule {
    /// The rule's name, or its index if it has none.
    pub name: Name,
    /// The rule applies to a request that meets any one of these.
    pub matches: Vec<Match>,
    /// Never empty, and no weight is zero.
    pub actions: Vec<WeightedAction>,
    pub features: Vec<Feature>,
    pub timeout: Option<Duration>,
    /// `None` uses the listener's idle timeout, and zero disables it.
    pub idle_timeout: Option<Duration>,
    pub retry: Option<Retry>,
    /// Which policies added which of `features`.
    pub policies: Box<[AppliedPolicy]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Retry {
    pub attempts: u32,
    pub codes: Vec<u32>,
    pub backoff: Option<Duration>,
    pub attempt_timeout: Option<Duration>,
}

/// Records what one policy contributed to a rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AppliedPolicy {
    pub policy: Key,
    /// Indices into the rule's features.
    pub feature_indices: Vec<usize>,
    /// Whether the policy replaced the rule's actions with a redirect or a direct response.
    pub replaces_actions: bool,
}

impl Rule {
    /// A rule with a single action, and no features, timeouts or retries.
    pub fn with_action(name: Name, matches: Vec<Match>, action: Action) -> Self {
        Self {
            name,
            matches,
            actions: vec![WeightedAction::single(action)],
            features: Vec::new(),
            timeout: None,
            idle_timeout: None,
            retry: None,
            policies: Box::default(),
        }
    }

    /// A rule that matches the same requests and responds with 500.
    pub fn closed(&self) -> Self {
        Self::with_action(self.name.clone(), self.matches.clone(), Action::CLOSED)
    }

    /// The fallback for a rule that cannot be sent to Envoy. A guarded rule responds with 500,
    /// because a wider rule would serve its requests without the guard. Any other rule is dropped.
    pub fn fallback(&self) -> Option<Self> {
        let matches = self.matches.iter().cloned().map(Match::widened);
        self.is_guarded().then(|| Self { matches: matches.collect(), ..self.closed() })
    }

    /// Fails if a request could pass through more than [`MAX_STEPS`] features of [`Stage::Step`].
    pub fn check_step_count(&self) -> Result<(), String> {
        let steps =
            |action| self.features_of(action).filter(|it| it.stage() == Stage::Step).count();
        match self.actions.iter().all(|action| steps(action) <= MAX_STEPS) {
            true => Ok(()),
            false => {
                Err(format!("at most {MAX_STEPS} checks and rewrites are supported for a request"))
            }
        }
    }

    /// The features that apply to requests that go to `action`: the rule's, then the action's.
    pub fn features_of<'r>(
        &'r self,
        action: &'r WeightedAction,
    ) -> impl Iterator<Item = &'r Feature> {
        self.features.iter().chain(&action.features)
    }

    /// The features of the rule and of all its actions.
    pub fn all_features(&self) -> impl Iterator<Item = &Feature> {
        self.features.iter().chain(self.actions.iter().flat_map(|it| &it.features))
    }

    /// Whether the rule keeps some requests out: it has a guard, or only responds with errors.
    pub fn is_guarded(&self) -> bool {
        self.all_features().any(Feature::is_guard)
            || self.actions.iter().all(|it| it.action.is_error_response())
    }

    /// Whether TRACE requests are rejected. A backend responds to TRACE with the request that it
    /// received, which would reveal the upstream credential.
    pub fn rejects_trace(&self) -> bool {
        self.features.iter().any(|it| it.stage() == Stage::Credential)
    }

    /// Every backend that the rule can send to. There may be duplicates.
    pub fn backends(&self) -> impl Iterator<Item = &Name> {
        self.actions.iter().flat_map(|weighted| {
            let forwarded = match &weighted.action {
                Action::Forward(backend) => Some(backend),
                Action::Redirect(_) | Action::Respond { .. } => None,
            };
            let reached = self
                .features_of(weighted)
                .filter(move |it| forwarded.is_some() || it.stage() != Stage::Mirror);
            forwarded.into_iter().chain(reached.flat_map(|it| it.backends()))
        })
    }
}

/// The action for a weighted part of a rule's requests, typically from one `backendRef`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WeightedAction {
    pub weight: u32,
    pub action: Action,
    /// These apply after the rule's features.
    pub features: Vec<Feature>,
}

impl WeightedAction {
    /// An action for all of a rule's requests.
    pub fn single(action: Action) -> Self {
        Self { weight: 1, action, features: Vec::new() }
    }
}

/// What a proxy does with a request: forward it to the named backend, redirect it, or send a
/// direct response.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Forward(Name),
    Redirect(Box<Redirect>),
    Respond { status: u16, body: Option<Name> },
}

impl Action {
    pub const CLOSED: Self = Self::Respond { status: 500, body: None };

    pub fn is_error_response(&self) -> bool {
        matches!(self, Self::Respond { status: 400.., .. })
    }
}

impl Route {
    /// The route's HTTP rules. Empty for a stream route or a closed route.
    pub fn http_rules(&self) -> &[Rule] {
        match &self.rules {
            Rules::Http(rules) => rules,
            Rules::Stream(_) | Rules::Closed => &[],
        }
    }

    /// Returns a copy with each HTTP rule mapped through `replace`. `None` drops the rule.
    pub fn with_rules(&self, replace: impl FnMut(&Rule) -> Option<Rule>) -> Self {
        let Rules::Http(rules) = &self.rules else { return self.clone() };
        Self { rules: Rules::Http(rules.iter().filter_map(replace).collect()), ..self.clone() }
    }

    /// Every backend that the route can send to. There may be duplicates.
    pub fn backends(&self) -> Vec<&Name> {
        match &self.rules {
            Rules::Http(rules) => rules.iter().flat_map(Rule::backends).collect(),
            Rules::Stream(stream) => stream.backends.iter().map(|(_, name)| name).collect(),
            Rules::Closed => Vec::new(),
        }
    }
}
