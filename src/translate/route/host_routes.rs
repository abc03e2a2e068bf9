//! [`HostRoutes`]: the listener and routes that serve one hostname on one port, and the order in
//! which their matches are tried. Both the translator and `chancery explain` use it.

use crate::ir::{Host, Listener, ListenerTraffic, Match, Route, Rule, Rules, Stream};

/// The listener and routes that serve one hostname.
pub(crate) struct HostRoutes<'p> {
    pub host: &'p Host,
    pub listener: &'p Listener,
    /// Grouped by the routes' own hostname, most specific first. Each group is sorted oldest first.
    pub routes: Vec<Vec<&'p Route>>,
}

/// One HTTP match, with the route and the rule that it belongs to.
pub(crate) type RuleMatch<'c> = (&'c Route, &'c Rule, &'c Match);

impl HostRoutes<'_> {
    /// The matches of the HTTP rules, in the order in which they are tried.
    pub fn matches(&self) -> Vec<RuleMatch<'_>> {
        let mut all = Vec::new();
        for group in &self.routes {
            let start = all.len();
            for route in group {
                let rules = route.http_rules().iter();
                all.extend(
                    rules.flat_map(|rule| rule.matches.iter().map(move |it| (*route, rule, it))),
                );
            }
            // The sort is stable, so ties go to the older route, and then to the earlier rule.
            all[start..].sort_by_cached_key(|(_, _, it)| it.precedence());
        }
        all
    }

    /// The route, if any, that makes the whole hostname fail closed.
    pub fn closed_by(&self) -> Option<&Route> {
        self.routes.iter().flatten().find(|it| it.rules == Rules::Closed).copied()
    }

    /// The single route that receives the hostname's TCP connections or UDP datagrams.
    pub fn stream_route(&self) -> Option<&Route> {
        self.closed_by().or(self.routes.iter().flatten().next().copied())
    }

    /// The backends and features for TCP or UDP traffic, or `None` if all of it is dropped.
    pub fn stream(&self) -> Option<&Stream> {
        match (&self.listener.traffic, &self.stream_route()?.rules) {
            (ListenerTraffic::Stream, Rules::Stream(stream)) => Some(stream),
            _ => None,
        }
    }
}
