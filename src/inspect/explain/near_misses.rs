//! The "Near misses" section of `explain`: the rules, routes and listeners that might have
//! received the request, each with the reason why it does not.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{MAX_NEAR_MISSES, RequestTrace};
use crate::{
    inspect::describe,
    ir,
    ir::{Host, Match, PathMatch, Route, Rule, Rules},
    resource::{
        Entry,
        field::Hostname,
        gateway_api::{Gateway, GrpcRoute, HttpRoute, ListenerSet, TlsRoute},
    },
    status::RESOLVED_REFS,
    translate::{HostRoutes, PortState},
};

type Candidate<'c> = (&'c Route, &'c Rule, &'c Match);

impl RequestTrace<'_> {
    /// Reports the host's other rules whose path nearly matches. If no rule matched the request,
    /// reports the remaining rules too.
    pub(super) fn add_other_rule_misses(
        &mut self,
        all: &[Candidate<'_>],
        first: Option<&Candidate<'_>>,
        has_winner: bool,
        trusts_hops: bool,
    ) {
        let others = all.iter().filter(|(route, rule, _)| {
            !self.model.is_built_in(route) && first.is_none_or(|it| !std::ptr::eq(it.1, *rule))
        });
        let (near, far): (Vec<&Candidate<'_>>, Vec<_>) =
            others.partition(|(.., it)| self.path_nearly_matches(&it.path));
        let (candidates, mut seen) =
            (near.into_iter().chain(far.into_iter().filter(|_| !has_winner)), HashSet::new());
        for other in candidates
            .filter(|(route, rule, _)| seen.insert((&route.source, &rule.name)))
            .take(MAX_NEAR_MISSES)
        {
            let why = match (self.request.mismatches(other.2, trusts_hops), first) {
                (none, Some(winner)) if none.is_empty() => {
                    format!("matches too, but {}", self.precedence_reason(winner, other))
                }
                (mismatches, _) => mismatches.join("; "),
            };
            self.add_near_miss(
                Some(other.0.source.clone()),
                format!("rule {} {why}", other.1.name),
            );
        }
    }

    /// Whether the path matches, or would match if its case and its end (a trailing slash, or the
    /// segment boundary after a prefix) were ignored.
    fn path_nearly_matches(&self, matcher: &PathMatch) -> bool {
        let plain = |path: &str| path.trim_end_matches('/').to_ascii_lowercase();
        match matcher {
            PathMatch::Exact(path) => plain(path) == plain(&self.request.path),
            PathMatch::Prefix(prefix) => plain(&self.request.path).starts_with(&plain(prefix)),
            PathMatch::Regex(_) => self.request.matches_path(matcher),
        }
    }

    /// Explains why the first match takes precedence over the second, when both match the request.
    fn precedence_reason(
        &self,
        (route, rule, matcher): &Candidate<'_>,
        (other, _, other_matcher): &Candidate<'_>,
    ) -> String {
        let host = self.request.host();
        let rank = |route: &Route| host.covering_hosts().position(|it| route.hosts.contains(&it));
        let by_path = |it: &Match| {
            Match { method: None, headers: Vec::new(), query: Vec::new(), ..it.clone() }
                .precedence()
        };
        let why = if rank(route) != rank(other) {
            "its hostname is more specific"
        } else if by_path(matcher) != by_path(other_matcher) {
            "its path is more specific"
        } else if matcher.method.is_some() != other_matcher.method.is_some() {
            "it also matches on the method"
        } else if matcher.precedence() != other_matcher.precedence() {
            "it matches on more headers or query parameters"
        } else if route.source == other.source {
            "it comes first in the route"
        } else {
            "its route is older, or has the same age and comes first by name"
        };
        format!("rule {} of {} wins: {why}", rule.name, route.source)
    }

    /// Reports routes that match the path but are attached to a less specific listener. If no rule
    /// matched the request, also reports routes with a similar hostname, which suggests a typo.
    pub(super) fn add_other_host_misses(
        &mut self,
        port: &PortState,
        host_routes: &HostRoutes<'_>,
        has_winner: bool,
    ) {
        let (host, listener) = (self.request.host(), host_routes.listener);
        let is_here =
            |route: &Route| host_routes.routes.iter().flatten().any(|it| it.source == route.source);
        let mut misses = Vec::new();
        for route in port.routes().filter(|it| !is_here(it) && !self.model.is_built_in(it)) {
            let Rules::Http(rules) = &route.rules else { continue };
            let is_similar = |it: &&Host| strsim::osa_distance(it.as_str(), host.as_str()) <= 2;
            let why = if route.slot.host.covers(&host)
                && route.hosts.iter().any(|it| it.covers(&host))
            {
                format!(
                    "the route is attached to the listener for {}, but the request goes to the more specific listener {}",
                    route.slot.host, listener.name
                )
            } else if let Some(similar) =
                route.hosts.iter().filter(|_| !has_winner).find(is_similar)
            {
                format!("the route is for {similar}, not for the host {host}")
            } else {
                continue;
            };
            if rules
                .iter()
                .flat_map(|rule| &rule.matches)
                .any(|it| self.request.matches_path(&it.path))
            {
                misses.push((route.source.clone(), why));
            }
        }
        misses.sort();
        misses
            .into_iter()
            .take(MAX_NEAR_MISSES)
            .for_each(|(route, why)| self.add_near_miss(Some(route), why));
    }

    /// Reports the listener's routes with their hostnames. This is the fallback when the host has
    /// no route and there is no other near miss.
    pub(super) fn add_hostname_misses(&mut self, port: &PortState, listener: &ir::Listener) {
        let (host, model) = (self.request.host(), self.model);
        let mut by_route = BTreeMap::<_, BTreeSet<&Host>>::new();
        for route in port.routes().filter(|it| it.slot == listener.slot && !model.is_built_in(it)) {
            for other in route.hosts.iter().filter(|it| !it.covers(&host)) {
                by_route.entry(&route.source).or_default().insert(other);
            }
        }
        // If there are too many routes, the last line counts the rest.
        let total = by_route.len();
        let listed = if total > MAX_NEAR_MISSES { MAX_NEAR_MISSES - 1 } else { total };
        for (route, hosts) in by_route.into_iter().take(listed) {
            let more = if hosts.len() > MAX_NEAR_MISSES { " and more" } else { "" };
            let hosts = describe::list(hosts.iter().take(MAX_NEAR_MISSES));
            let text = format!("the route is for {hosts}{more}, not for the host {host}");
            self.add_near_miss(Some(route.clone()), text);
        }
        if total > listed {
            let text = format!(
                "listener {} has {} more routes for other hosts",
                listener.name,
                total - listed
            );
            self.add_near_miss(Some(listener.source.clone()), text);
        }
    }

    /// Reports the listeners and routes for the host that have failures in their status.
    pub(super) fn add_failed_object_misses(&mut self) {
        let (host, model) = (self.request.host(), self.model);
        let covers = |name: &Hostname| Host::new(&name.0).covers(&host);
        let served = std::mem::take(&mut self.explanation.near_misses);
        for object_status in model.status_store.statuses().values() {
            let key = &object_status.entry.key;
            for (spec, status) in object_status
                .status
                .listeners
                .iter()
                .flat_map(|it| Some((listener(&object_status.entry, &it.name)?, it)))
            {
                if let Err(refusal) = &status.outcome
                    && spec.port.0 == self.request.port
                    && spec.hostname.as_ref().is_none_or(covers)
                {
                    self.add_near_miss(
                        Some(key.clone()),
                        format!("listener {} is not served: {}", status.name, refusal.message),
                    );
                }
            }
            let Some(hostnames) =
                hostnames(&object_status.entry).filter(|_| self.route.as_ref() != Some(key))
            else {
                continue;
            };
            let is_for_host =
                hostnames.iter().any(covers) || (hostnames.is_empty() && self.route.is_none());
            // Skip ResolvedRefs failures: a rule whose backend is missing still matches requests.
            let mut conditions =
                object_status.status.conditions_by_scope().flat_map(|(_, conditions)| conditions);
            if is_for_host && conditions.any(|it| it.is_failure() && it.kind != RESOLVED_REFS) {
                self.failures(key)
                    .into_iter()
                    .for_each(|failure| self.add_near_miss(Some(key.clone()), failure));
            }
        }
        // If no route matched, a broken object is the likelier cause, so list those first.
        let at = if self.route.is_some() { 0 } else { self.explanation.near_misses.len() };
        self.explanation.near_misses.splice(at..at, served);
    }
}

fn listener<'e>(
    owner: &'e Entry,
    name: &str,
) -> Option<&'e crate::resource::gateway_api::Listener> {
    let of_set = owner.typed::<ListenerSet>().map(|it| &*it.spec().listeners);
    of_set
        .or(owner.typed::<Gateway>().map(|it| &*it.spec().listeners))?
        .iter()
        .find(|it| &*it.name == name)
}

fn hostnames(route: &Entry) -> Option<&[Hostname]> {
    (route.typed::<HttpRoute>().map(|it| &*it.spec().hostnames))
        .or(route.typed::<GrpcRoute>().map(|it| &*it.spec().hostnames))
        .or(route.typed::<TlsRoute>().map(|it| &*it.spec().hostnames))
}
