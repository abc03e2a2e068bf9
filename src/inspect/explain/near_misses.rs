//! What might have taken a request, and why it does not.

use std::collections::{BTreeSet, HashSet};

use super::{MOST_MISSES, Walk};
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
    translate::{Port, Site},
};

type Candidate<'c> = (&'c Route, &'c Rule, &'c Match);

impl Walk<'_> {
    /// The other rules for the host: those with the right path, and with no winner all of them.
    pub(super) fn note_rivals(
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
            others.partition(|(.., it)| self.is_near(&it.path));
        let (rivals, mut seen) =
            (near.into_iter().chain(far.into_iter().filter(|_| !has_winner)), HashSet::new());
        for rival in rivals
            .filter(|(route, rule, _)| seen.insert((&route.source, &rule.name)))
            .take(MOST_MISSES)
        {
            let why = match (self.request.mismatches(rival.2, trusts_hops), first) {
                (none, Some(winner)) if none.is_empty() => {
                    format!("matches too, but {}", self.outranking(winner, rival))
                }
                (mismatches, _) => mismatches.join("; "),
            };
            self.miss(Some(rival.0.source.clone()), format!("rule {} {why}", rival.1.name));
        }
    }

    /// Whether the path matches, or would but for its case or its end.
    fn is_near(&self, wanted: &PathMatch) -> bool {
        let plain = |path: &str| path.trim_end_matches('/').to_ascii_lowercase();
        match wanted {
            PathMatch::Exact(path) => plain(path) == plain(&self.request.path),
            PathMatch::Prefix(prefix) => plain(&self.request.path).starts_with(&plain(prefix)),
            PathMatch::Regex(_) => self.request.has_path(wanted),
        }
    }

    fn outranking(
        &self,
        (route, rule, wanted): &Candidate<'_>,
        (rival, _, theirs): &Candidate<'_>,
    ) -> String {
        let host = self.request.host();
        let rank = |route: &Route| host.covering().position(|it| route.hosts.contains(&it));
        let by_path = |it: &Match| {
            Match { method: None, headers: Vec::new(), query: Vec::new(), ..it.clone() }
                .precedence()
        };
        let why = if rank(route) != rank(rival) {
            "its hostname is more specific"
        } else if by_path(wanted) != by_path(theirs) {
            "its path is more specific"
        } else if wanted.method.is_some() != theirs.method.is_some() {
            "it names the method"
        } else if wanted.precedence() != theirs.precedence() {
            "it asks for more headers or parameters"
        } else if route.source == rival.source {
            "it stands first in the route"
        } else {
            "its route is older, or as old and first by name"
        };
        format!("rule {} of {} wins: {why}", rule.name, route.source)
    }

    /// The routes that are on the wrong listener, and with no winner those for a similar host.
    pub(super) fn note_other_hosts(&mut self, port: &Port, site: &Site<'_>, has_winner: bool) {
        let (host, listener) = (self.request.host(), site.listener);
        let is_here =
            |route: &Route| site.routes.iter().flatten().any(|it| it.source == route.source);
        let mut misses = Vec::new();
        for route in port.routes().filter(|it| !is_here(it) && !self.model.is_built_in(it)) {
            let Rules::Http(rules) = &route.rules else { continue };
            let is_similar = |it: &&Host| strsim::osa_distance(it.as_str(), host.as_str()) <= 2;
            let why =
                if route.slot.host.covers(&host) && route.hosts.iter().any(|it| it.covers(&host)) {
                    format!(
                        "is on the listener for {}, and the host belongs to the more specific {}",
                        route.slot.host, listener.name
                    )
                } else if let Some(similar) =
                    route.hosts.iter().filter(|_| !has_winner).find(is_similar)
                {
                    format!("is for the host {similar}")
                } else {
                    continue;
                };
            if rules.iter().flat_map(|rule| &rule.matches).any(|it| self.request.has_path(&it.path))
            {
                misses.push((route.source.clone(), why));
            }
        }
        misses.sort();
        misses.into_iter().take(MOST_MISSES).for_each(|(route, why)| self.miss(Some(route), why));
    }

    /// For when nothing comes near.
    pub(super) fn note_hosts(&mut self, port: &Port, listener: &ir::Listener) {
        let routes = port.routes().filter(|it| it.slot == listener.slot);
        let hosts = BTreeSet::from_iter(routes.flat_map(|it| &it.hosts));
        if !hosts.is_empty() {
            let more = if hosts.len() > MOST_MISSES { " and more" } else { "" };
            let text = format!(
                "listener {} has routes for {}{more}",
                listener.name,
                describe::list(hosts.iter().take(MOST_MISSES))
            );
            self.miss(Some(listener.source.clone()), text);
        }
    }

    /// The listeners and routes for the host that are not served as they were written.
    pub(super) fn note_refused(&mut self) {
        let (host, model) = (self.request.host(), self.model);
        let covers = |name: &Hostname| Host::new(&name.0).covers(&host);
        let served = std::mem::take(&mut self.out.near_misses);
        for row in model.board.rows().values() {
            let key = &row.entry.key;
            for (spec, status) in row
                .status
                .listeners
                .iter()
                .flat_map(|it| Some((listener(&row.entry, &it.name)?, it)))
            {
                if let Err(refusal) = &status.outcome
                    && spec.port.0 == self.request.port
                    && spec.hostname.as_ref().is_none_or(covers)
                {
                    self.miss(
                        Some(key.clone()),
                        format!("listener {} is refused: {}", status.name, refusal.message),
                    );
                }
            }
            let Some(hostnames) =
                hostnames(&row.entry).filter(|_| self.route.as_ref() != Some(key))
            else {
                continue;
            };
            let is_for_host =
                hostnames.iter().any(covers) || (hostnames.is_empty() && self.route.is_none());
            // A rule whose backend is missing still takes its requests.
            let mut conditions = row.status.subjects().flat_map(|(_, conditions)| conditions);
            if is_for_host && conditions.any(|it| it.is_failure() && it.kind != RESOLVED_REFS) {
                self.failures(key)
                    .into_iter()
                    .for_each(|failure| self.miss(Some(key.clone()), failure));
            }
        }
        // What is broken is the likelier cause of a request that goes nowhere.
        let at = if self.route.is_some() { 0 } else { self.out.near_misses.len() };
        self.out.near_misses.splice(at..at, served);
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
