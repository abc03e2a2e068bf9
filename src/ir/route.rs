//! Routes as they are attached to a listener.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use super::{Host, Name, Regex, Slot};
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
    /// Backends by weight.
    Stream(Arc<[(u32, Name)]>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rule {
    /// The rule's name, or else its position.
    pub name: Name,
    /// Any one of them selects the rule.
    pub matches: Vec<Match>,
    /// Never empty, and no weight is zero.
    pub shares: Vec<Share>,
    pub filters: Filters,
    pub timeout: Option<Duration>,
    pub retry: Option<Retry>,
}

impl Rule {
    /// A rule that only answers.
    pub fn answering(name: Name, matches: Vec<Match>, action: Action) -> Self {
        let shares = vec![Share { weight: 1, action, filters: Vec::new() }];
        Self { name, matches, shares, filters: Vec::new(), timeout: None, retry: None }
    }

    /// Whether it keeps some requests out, by a check or by failing in place of a broken one.
    fn is_guarded(&self) -> bool {
        let mut filters = self.shares.iter().flat_map(|it| &it.filters).chain(&self.filters);
        filters.any(|filter| filter.check().is_some())
            || self
                .shares
                .iter()
                .all(|it| matches!(it.action, Action::Respond { status: 500.., .. }))
    }
}

/// What happens to a part of a rule's requests.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Share {
    pub weight: u32,
    pub action: Action,
    /// Applied after the rule's.
    pub filters: Filters,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Forward(Name),
    Redirect(Box<Redirect>),
    Respond { status: u16, body: Option<Name> },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Match {
    pub path: PathMatch,
    pub method: Option<&'static str>,
    /// Names are in lower case.
    pub headers: Vec<(Name, ValueMatch)>,
    pub query: Vec<(Name, ValueMatch)>,
    /// Set if only gRPC requests match: the lengths of the service and the method named.
    pub grpc: Option<(usize, usize)>,
}

impl Match {
    pub fn path(path: PathMatch) -> Self {
        Self { path, method: None, headers: Vec::new(), query: Vec::new(), grpc: None }
    }

    /// A match for at least the same requests, with only the plainest of patterns.
    fn simplified(mut self) -> Self {
        if let PathMatch::Regex(regex) = &mut self.path {
            *regex = Regex::at_least(regex.as_str());
        }
        for (_, value) in self.headers.iter_mut().chain(&mut self.query) {
            if let ValueMatch::Regex(regex) = value {
                *regex = Regex::at_least(regex.as_str());
            }
        }
        self
    }

    /// Sorts the match that is tried first to the front.
    pub fn precedence(&self) -> impl Ord + use<> {
        let path = match (self.grpc, &self.path) {
            (Some((service, method)), _) => (3, service, method),
            (None, PathMatch::Exact(_)) => (2, 0, 0),
            (None, PathMatch::Regex(regex)) => (1, regex.as_str().len(), 0),
            (None, PathMatch::Prefix(prefix)) => (0, prefix.len(), 0),
        };
        Reverse((path, self.method.is_some(), self.headers.len(), self.query.len()))
    }

    /// Whether every request that `other` matches is sure to be matched by this too.
    pub fn covers(&self, other: &Self) -> bool {
        let path = match (&self.path, &other.path) {
            (PathMatch::Prefix(prefix), _) if prefix.is_empty() => true,
            (PathMatch::Prefix(prefix), PathMatch::Prefix(path) | PathMatch::Exact(path)) => {
                path.strip_prefix(&**prefix).is_some_and(|it| it.is_empty() || it.starts_with('/'))
            }
            (ours, theirs) => ours == theirs,
        };
        path && (self.grpc.is_none() || other.grpc.is_some())
            && (self.method.is_none() || self.method == other.method)
            && self.headers.iter().all(|header| other.headers.contains(header))
            && self.query.iter().all(|parameter| other.query.contains(parameter))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PathMatch {
    Exact(Name),
    /// Whole segments, without a trailing slash: the root is empty.
    Prefix(Name),
    Regex(Regex),
}

impl PathMatch {
    pub fn prefix(path: &str) -> Self {
        Self::Prefix(path.trim_end_matches('/').into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ValueMatch {
    Exact(Name),
    Regex(Regex),
}

/// Filters in the order given. Most rules have none.
pub(crate) type Filters = Vec<Filter>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Filter {
    RequestHeaders(HeaderChanges),
    ResponseHeaders(HeaderChanges),
    HostRewrite(Name),
    PathRewrite(PathChange),
    Mirror { backend: Name, per_million: u32 },
    Cors(Box<Cors>),
    ExternalAuth(ExternalAuth),
    Session(Session),
}

impl Filter {
    pub fn check(&self) -> Option<&ExternalAuth> {
        match self {
            Self::ExternalAuth(auth) => Some(auth),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct HeaderChanges {
    pub set: Vec<(Name, Name)>,
    pub add: Vec<(Name, Name)>,
    pub remove: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PathChange {
    Full(Name),
    /// Replaces the matched prefix. It has no trailing slash: the root is empty.
    Prefix(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Redirect {
    pub status: u16,
    /// Whether to redirect to HTTPS or to HTTP; unset keeps the scheme.
    pub secure: Option<bool>,
    pub host: Option<Name>,
    pub port: Option<u16>,
    pub path: Option<PathChange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Retry {
    pub attempts: u32,
    pub codes: Vec<u32>,
    pub backoff: Option<Duration>,
    pub attempt_timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cors {
    pub origins: Vec<ValueMatch>,
    pub methods: Vec<Name>,
    pub headers: Vec<Name>,
    pub exposed: Vec<Name>,
    pub credentials: bool,
    pub max_age_seconds: u32,
}

/// The most [`ExternalAuth`] checks of a listener, and of a rule together with one backend.
pub(crate) const MAX_CHECKS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ExternalAuth {
    pub backend: Name,
    pub protocol: AuthProtocol,
    /// The request headers that the server sees. If empty, the protocol's default.
    pub headers: Vec<Name>,
    /// How many bytes of the body it sees.
    pub body_limit: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AuthProtocol {
    Grpc,
    /// `passed_on` are the headers of its answer that the backend sees; all if empty.
    Http {
        path_prefix: Name,
        passed_on: Vec<Name>,
    },
}

/// How a client is tied to one endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Session {
    Cookie { name: Name, path: Name, lifetime: Option<Duration> },
    Header(Name),
}

impl Route {
    /// What takes this route's place if it cannot be served: 500 for the requests that it
    /// guards, which a wider route would otherwise serve unchecked.
    pub fn closed(&self) -> Self {
        let Rules::Http(rules) = &self.rules else { return self.clone() };
        let rules = rules.iter().filter(|rule| rule.is_guarded()).map(|rule| {
            let matches = rule.matches.iter().cloned().map(Match::simplified).collect();
            Rule::answering(rule.name.clone(), matches, Action::Respond { status: 500, body: None })
        });
        Self { rules: Rules::Http(rules.collect()), ..self.clone() }
    }

    /// Every backend that the route can send to, with repeats.
    pub fn backends(&self) -> Vec<&Name> {
        let rules = match &self.rules {
            Rules::Stream(backends) => return backends.iter().map(|(_, name)| name).collect(),
            Rules::Http(rules) => rules,
        };
        let mut names = Vec::new();
        for (rule, share) in
            rules.iter().flat_map(|rule| rule.shares.iter().map(move |it| (rule, it)))
        {
            let forwarded = match &share.action {
                Action::Forward(backend) => Some(backend),
                Action::Redirect(_) | Action::Respond { .. } => None,
            };
            names.extend(forwarded);
            names.extend(rule.filters.iter().chain(&share.filters).filter_map(
                |filter| match filter {
                    Filter::Mirror { backend, .. } => forwarded.and(Some(backend)),
                    Filter::ExternalAuth(auth) => Some(&auth.backend),
                    _ => None,
                },
            ));
        }
        names
    }
}
