//! What is served for one hostname on one port.

use crate::ir::{Host, Listener, Match, Route, Rule, Rules, Stream, Traffic};

/// What is served for one hostname.
pub(crate) struct Site<'p> {
    pub host: &'p Host,
    pub listener: &'p Listener,
    /// In groups by their own hostname, the most specific first; within each, the most senior.
    pub routes: Vec<Vec<&'p Route>>,
}

/// One match, with the rule and the route that have it.
pub(crate) type Candidate<'c> = (&'c Route, &'c Rule, &'c Match);

impl Site<'_> {
    /// The matches of the HTTP rules, in the order in which they are tried.
    pub fn matches(&self) -> Vec<Candidate<'_>> {
        let mut all = Vec::new();
        for group in &self.routes {
            let start = all.len();
            for route in group {
                let rules = route.http_rules().iter();
                all.extend(
                    rules.flat_map(|rule| rule.matches.iter().map(move |it| (*route, rule, it))),
                );
            }
            // A stable sort: ties stay in the order of seniority, and then of the rules.
            all[start..].sort_by_cached_key(|(_, _, it)| it.precedence());
        }
        all
    }

    /// What closes the hostname whole, if anything does.
    pub fn closed_by(&self) -> Option<&Route> {
        self.routes.iter().flatten().find(|it| it.rules == Rules::Closed).copied()
    }

    /// The one route that takes the connections or datagrams.
    pub fn stream_route(&self) -> Option<&Route> {
        self.closed_by().or(self.routes.iter().flatten().next().copied())
    }

    /// Unset if all are turned away.
    pub fn stream(&self) -> Option<&Stream> {
        match (&self.listener.traffic, &self.stream_route()?.rules) {
            (Traffic::Stream, Rules::Stream(stream)) => Some(stream),
            _ => None,
        }
    }
}
