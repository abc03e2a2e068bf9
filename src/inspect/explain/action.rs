//! What the rule that has taken a request does with it.

use super::{Walk, pattern};
use crate::{
    inspect::{pb, words},
    ir::{Action, Destination, Filter, Match, Name, PathChange, Redirect, Route, Rule, Share},
    resource::{chancery::BackendPolicy, gateway_api::BackendTlsPolicy},
    transform::policy_of,
    translate::Site,
};

/// The sorts of filters, in the order in which a proxy gets to them.
const STAGES: [&str; 6] = ["cors", "check", "limit", "session", "rewrite", "mirror"];

impl Walk<'_> {
    pub(super) fn act(
        &mut self,
        site: &Site<'_>,
        route: &Route,
        rule: &Rule,
        wanted: &Match,
    ) -> String {
        let mut filters: Vec<_> = rule.filters.iter().map(words::filter).enumerate().collect();
        // Checks and the rewrites among them keep their order.
        let place = |at: usize, stage| if rule.filters[at].is_step() { "check" } else { stage };
        filters
            .sort_by_key(|(at, (stage, _))| STAGES.iter().position(|it| *it == place(*at, stage)));
        filters.dedup_by(|a, b| a.1 == b.1);
        filters.retain(|(at, _)| rule.filters[*at] != Filter::RequestHeaders(Default::default()));
        for (at, (stage, text)) in filters {
            let policy = rule.policies.iter().find(|it| it.filters.contains(&at));
            self.step(stage, Some(policy.map_or(&route.source, |it| &it.policy)), text);
        }
        let all = || rule.filters.iter().chain(rule.shares.iter().flat_map(|it| &it.filters));
        if self.request.is_preflight() && all().any(|it| matches!(it, Filter::Cors(_))) {
            return self.answer(200, "the proxy answers a CORS preflight by itself".into());
        }
        if let Some(timeout) = rule.timeout.filter(|it| !it.is_zero()) {
            self.step("timeout", Some(&route.source), format!("{timeout:?}"));
        }
        if let Some(retry) = &rule.retry {
            self.step(
                "retry",
                Some(&route.source),
                format!("up to {}", words::count(retry.attempts as usize, "time")),
            );
        }

        let outcomes = Vec::from_iter(
            rule.shares.iter().map(|it| (it.weight, self.share(site, route, rule, it, wanted))),
        );
        let is_guarded =
            all().any(Filter::is_guard) || self.out.steps.iter().any(|it| it.stage == "check");
        let condition = if is_guarded { ", if it passes the checks" } else { "" };
        match &outcomes[..] {
            [(_, (Some(status), text))] => self.answer(*status, format!("{text}{condition}")),
            [(_, (None, text))] => format!("Goes to {text}{condition}"),
            _ => {
                self.out.location = None;
                let each = outcomes.into_iter().map(|(weight, (status, text))| {
                    (weight, status.map_or(text, |it| it.to_string()))
                });
                format!("Goes to {}{condition}", words::weighted(each.collect()))
            }
        }
    }

    /// Returns the status and its cause, or else the backend.
    fn share(
        &mut self,
        site: &Site<'_>,
        route: &Route,
        rule: &Rule,
        share: &Share,
        wanted: &Match,
    ) -> (Option<u16>, String) {
        let total = rule.shares.iter().map(|it| u64::from(it.weight)).sum();
        let policy = rule.policies.iter().rfind(|it| it.replaces_shares);
        let (author, part) =
            (policy.map_or(&route.source, |it| &it.policy), words::percent(share.weight, total));
        let outcome = match &share.action {
            Action::Forward(name) => {
                let target = self.rewritten(rule.filters.iter().chain(&share.filters), wanted);
                match self.backend(route, name, (share.weight, total), target) {
                    0 => (Some(503), format!("{} has no ready endpoint", words::backend(name))),
                    _ => (None, words::backend(name).into()),
                }
            }
            Action::Redirect(redirect) => {
                let location = self.location(site, redirect, wanted);
                self.step(
                    "redirect",
                    Some(author),
                    format!("{} to {location}{part}", redirect.status),
                );
                (
                    Some(redirect.status),
                    format!("redirected to {}", self.out.location.insert(location)),
                )
            }
            Action::Respond { status, .. } => {
                self.step("answer", Some(author), format!("{status}{part}"));
                let failure = self.failures(author).into_iter().next().filter(|_| *status >= 500);
                if failure.is_some() {
                    self.note_failures(author);
                }
                (
                    Some(*status),
                    failure.unwrap_or_else(|| {
                        format!("rule {} of {} answers by itself", rule.name, route.source)
                    }),
                )
            }
        };
        for (stage, text) in share.filters.iter().map(words::filter) {
            self.step(stage, Some(&route.source), format!("for that backend, {text}"));
        }
        outcome
    }

    /// The host and the path that a backend gets.
    fn rewritten<'f>(
        &self,
        filters: impl Iterator<Item = &'f Filter>,
        wanted: &Match,
    ) -> (String, String) {
        let (mut host, mut change, mut query) =
            (self.request.authority.clone(), None, self.request.query.as_str());
        for filter in filters {
            match filter {
                Filter::HostRewrite(name) => host = name.to_string(),
                Filter::PathRewrite(it) => change = Some(it),
                Filter::QueryRewrite(_) => query = "?…",
                _ => {}
            }
        }
        (host, self.path(change, wanted) + query)
    }

    fn path(&self, change: Option<&PathChange>, wanted: &Match) -> String {
        match change.map(|it| it.as_substitution(&wanted.path)) {
            Some((pattern, substitution)) => {
                pattern::replace(&pattern, &substitution, &self.request.path)
            }
            None => self.request.path.clone(),
        }
    }

    fn location(&self, site: &Site<'_>, redirect: &Redirect, wanted: &Match) -> String {
        let Destination { scheme, host, port, default_port } =
            redirect.destination(site.listener.slot.port, site.host);
        let port = if port == default_port { String::new() } else { format!(":{port}") };
        let path = self.path(redirect.path.as_ref(), wanted);
        let query = if path.contains('?') { "" } else { &self.request.query };
        format!("{scheme}://{}{port}{path}{query}", host.unwrap_or(self.request.hostname()))
    }

    /// Returns how many endpoints it has.
    pub(super) fn backend(
        &mut self,
        route: &Route,
        name: &Name,
        (weight, total): (u32, u64),
        (host, path): (String, String),
    ) -> usize {
        let model = self.model;
        let endpoints = words::endpoints(&model.translator, name);
        let backend = model.translator.backend(name).map(|(backend, _)| backend);
        let source = backend.and_then(|it| it.source.as_ref());
        let request = if path.is_empty() { String::new() } else { format!(" gets {host}{path}") };
        let text = format!(
            "{}{}{request}, on {}",
            words::backend(name),
            words::percent(weight, total),
            words::count(endpoints.len(), "endpoint")
        );
        let object = source.map_or(&route.source, |(object, _)| object);
        self.step("backend", Some(object), text);

        if let Some(tls) = backend.and_then(|it| it.tls.as_ref()) {
            let policy = source.and_then(|(key, port)| {
                policy_of::<BackendTlsPolicy>(&model.store, key, port.as_ref())
            });
            self.step(
                "tls",
                policy.as_ref().or(Some(object)),
                format!("to the backend, with the server name {:?}", tls.server_name),
            );
        }
        if let Some(tuning) = backend.and_then(|it| it.tuning.as_ref()) {
            let policy = source.and_then(|(key, port)| {
                policy_of::<BackendPolicy>(&model.store, key, port.as_ref())
            });
            self.step("balance", policy.as_ref().or(Some(object)), words::tuning(tuning));
        }
        let count = endpoints.len();
        self.out.backends.push(pb::Backend {
            name: name.to_string(),
            weight,
            host,
            path,
            endpoints,
        });
        count
    }
}
