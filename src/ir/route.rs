//! Routes as they are attached to a listener.

use std::{sync::Arc, time::Duration};

use super::{Feature, Host, MAX_STEPS, Match, Name, Redirect, Slot, Stage};
use crate::resource::{Key, Seniority};

/// One route on one listener.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    pub source: Key,
    pub seniority: Seniority,
    pub slot: Slot,
    /// The route's own hostnames that meet the listener's. They decide precedence.
    pub hosts: Vec<Host>,
    pub rules: Rules,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rules {
    Http(Arc<[Rule]>),
    Stream(Arc<Stream>),
    /// Closes the hostnames whole, whatever other routes have them. They belong to a guarded
    /// listener that is not served, and this listener would otherwise serve them unchecked.
    Closed,
}

/// What happens to connections or datagrams.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Stream {
    /// By weight. With none, all are turned away.
    pub backends: Vec<(u32, Name)>,
    /// Only those that guard connections.
    pub features: Vec<Feature>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rule {
    /// The rule's name, or else its position.
    pub name: Name,
    /// Any one of them selects the rule.
    pub matches: Vec<Match>,
    /// Never empty, and no weight is zero.
    pub shares: Vec<Share>,
    pub features: Vec<Feature>,
    pub timeout: Option<Duration>,
    /// Unset for the listener's; zero for none.
    pub idle_timeout: Option<Duration>,
    pub retry: Option<Retry>,
    /// Where the features come from that are not the route's own.
    pub policies: Box<[Applied]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Retry {
    pub attempts: u32,
    pub codes: Vec<u32>,
    pub backoff: Option<Duration>,
    pub attempt_timeout: Option<Duration>,
}

/// What a policy has done to a rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Applied {
    pub policy: Key,
    /// Positions among the rule's features.
    pub features: Vec<usize>,
    pub replaces_shares: bool,
}

impl Rule {
    /// A rule that only answers.
    pub fn answering(name: Name, matches: Vec<Match>, action: Action) -> Self {
        Self {
            name,
            matches,
            shares: vec![Share::whole(action)],
            features: Vec::new(),
            timeout: None,
            idle_timeout: None,
            retry: None,
            policies: Box::default(),
        }
    }

    /// The same requests, answered with 500.
    pub fn closed(&self) -> Self {
        Self::answering(self.name.clone(), self.matches.clone(), Action::CLOSED)
    }

    /// What takes its place if Envoy cannot be given it: 500 if it is guarded, since a wider rule
    /// would otherwise serve its requests unchecked.
    pub fn fallback(&self) -> Option<Self> {
        let matches = self.matches.iter().cloned().map(Match::simplified);
        self.is_guarded().then(|| Self { matches: matches.collect(), ..self.closed() })
    }

    /// Requires that a proxy has room for the features on each way through the rule.
    pub fn check_size(&self) -> Result<(), String> {
        let steps = |share| self.features_of(share).filter(|it| it.stage() == Stage::Step).count();
        match self.shares.iter().all(|share| steps(share) <= MAX_STEPS) {
            true => Ok(()),
            false => {
                Err(format!("at most {MAX_STEPS} checks and rewrites are supported for a request"))
            }
        }
    }

    /// The features of the requests that go to `share`.
    pub fn features_of<'r>(&'r self, share: &'r Share) -> impl Iterator<Item = &'r Feature> {
        self.features.iter().chain(&share.features)
    }

    /// Its own features, and those of all its shares.
    pub fn all_features(&self) -> impl Iterator<Item = &Feature> {
        self.features.iter().chain(self.shares.iter().flat_map(|it| &it.features))
    }

    /// Whether it keeps some requests out: by a guard, or by refusing them all.
    pub fn is_guarded(&self) -> bool {
        self.all_features().any(Feature::is_guard)
            || self.shares.iter().all(|it| it.action.is_refusal())
    }

    /// A backend answers TRACE with the request that it got, and so with any credential of ours.
    pub fn refuses_trace(&self) -> bool {
        self.features.iter().any(|it| it.stage() == Stage::Credential)
    }

    /// Every backend that it can send to, with repeats.
    pub fn backends(&self) -> impl Iterator<Item = &Name> {
        self.shares.iter().flat_map(|share| {
            let forwarded = match &share.action {
                Action::Forward(backend) => Some(backend),
                Action::Redirect(_) | Action::Respond { .. } => None,
            };
            let reached = self
                .features_of(share)
                .filter(move |it| forwarded.is_some() || it.stage() != Stage::Mirror);
            forwarded.into_iter().chain(reached.flat_map(|it| it.backends()))
        })
    }
}

/// What happens to a part of a rule's requests.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Share {
    pub weight: u32,
    pub action: Action,
    /// Applied after the rule's.
    pub features: Vec<Feature>,
}

impl Share {
    pub fn whole(action: Action) -> Self {
        Self { weight: 1, action, features: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Forward(Name),
    Redirect(Box<Redirect>),
    Respond { status: u16, body: Option<Name> },
}

impl Action {
    pub const CLOSED: Self = Self::Respond { status: 500, body: None };

    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Respond { status: 400.., .. })
    }
}

impl Route {
    /// Empty unless it takes requests.
    pub fn http_rules(&self) -> &[Rule] {
        match &self.rules {
            Rules::Http(rules) => rules,
            Rules::Stream(_) | Rules::Closed => &[],
        }
    }

    /// The same route, with each of its HTTP rules replaced by what `replace` makes of it.
    pub fn with_rules(&self, replace: impl FnMut(&Rule) -> Option<Rule>) -> Self {
        let Rules::Http(rules) = &self.rules else { return self.clone() };
        Self { rules: Rules::Http(rules.iter().filter_map(replace).collect()), ..self.clone() }
    }

    /// Every backend that the route can send to, with repeats.
    pub fn backends(&self) -> Vec<&Name> {
        match &self.rules {
            Rules::Http(rules) => rules.iter().flat_map(Rule::backends).collect(),
            Rules::Stream(stream) => stream.backends.iter().map(|(_, name)| name).collect(),
            Rules::Closed => Vec::new(),
        }
    }
}
