//! Routes as they are attached to a listener.

use std::{sync::Arc, time::Duration};

use super::{Filter, Filters, Host, Match, Name, Redirect, Retry, Slot};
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
    /// Unset for the listener's; zero for none.
    pub idle_timeout: Option<Duration>,
    pub retry: Option<Retry>,
    /// Where the filters come from that are not the route's own.
    pub policies: Box<[Applied]>,
}

/// What a policy has done to a rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Applied {
    pub policy: Key,
    /// Positions among the rule's filters.
    pub filters: Vec<usize>,
    pub replaces_shares: bool,
}

impl Rule {
    /// A rule that only answers.
    pub fn answering(name: Name, matches: Vec<Match>, action: Action) -> Self {
        let shares = vec![Share { weight: 1, action, filters: Vec::new() }];
        Self {
            name,
            matches,
            shares,
            filters: Vec::new(),
            timeout: None,
            idle_timeout: None,
            retry: None,
            policies: Box::default(),
        }
    }

    /// The same requests, answered with 500.
    pub fn closed(&self) -> Self {
        Self::answering(
            self.name.clone(),
            self.matches.clone(),
            Action::Respond { status: 500, body: None },
        )
    }

    /// Requires that a proxy has room for the filters on each way through the rule.
    pub fn check_size(&self) -> Result<(), String> {
        let steps = |share: &Share| {
            self.filters.iter().chain(&share.filters).filter(|it| it.is_step()).count()
        };
        match self.shares.iter().all(|share| steps(share) <= super::MAX_STEPS) {
            true => Ok(()),
            false => Err(format!(
                "at most {} checks and rewrites are supported for a request",
                super::MAX_STEPS
            )),
        }
    }

    /// Whether it keeps some requests out, by a check or by failing in place of a broken one.
    fn is_guarded(&self) -> bool {
        let mut filters = self.shares.iter().flat_map(|it| &it.filters).chain(&self.filters);
        filters.any(Filter::is_guard)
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

impl Route {
    /// What takes this route's place if it cannot be served: 500 for the requests that it
    /// guards, which a wider route would otherwise serve unchecked.
    pub fn closed(&self) -> Self {
        let Rules::Http(rules) = &self.rules else { return self.clone() };
        let rules = rules.iter().filter(|rule| rule.is_guarded()).map(|rule| Rule {
            matches: rule.matches.iter().cloned().map(Match::simplified).collect(),
            ..rule.closed()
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
            for filter in rule.filters.iter().chain(&share.filters) {
                match filter {
                    Filter::Mirror { backend, .. } => names.extend(forwarded.and(Some(backend))),
                    Filter::ExternalAuth(auth) => names.push(&auth.backend),
                    Filter::Jwt(jwt) => names.extend(jwt.backends()),
                    _ => {}
                }
            }
        }
        names
    }
}
