//! The part of `explain` after a rule has matched: its filters, and then its backends, redirects
//! and direct responses. The entry point is [`RequestTrace::apply_rule`].

use super::RequestTrace;
use crate::{
    inspect::{describe, pb},
    ir::{
        Action, Cors, Feature, HostRewrite, Match, Name, PathChange, QueryRewrite, Redirect,
        RedirectTarget, RequestHeaders, Route, Rule, WeightedAction, regex,
    },
    translate::HostRoutes,
};

impl RequestTrace<'_> {
    /// Records the steps of the rule that matched, and returns the summary.
    pub(super) fn apply_rule(
        &mut self,
        host_routes: &HostRoutes<'_>,
        route: &Route,
        rule: &Rule,
        matcher: &Match,
    ) -> String {
        if self.request.method == "TRACE" && rule.rejects_trace() {
            return self.local_reply(
                405,
                "TRACE is not allowed, because the backend would echo the upstream credential"
                    .into(),
            );
        }
        let mut features = Vec::from_iter(rule.features.iter().enumerate());
        features.sort_by_key(|(_, it)| it.stage());
        features.dedup_by_key(|(_, it)| it.describe());
        features.retain(|(_, it)| it.get() != Some(&RequestHeaders(Default::default())));
        for (at, feature) in features {
            let policy = rule.policies.iter().find(|it| it.feature_indices.contains(&at));
            let (stage, text) = describe::feature(feature);
            self.add_step(stage, Some(policy.map_or(&route.source, |it| &it.policy)), text);
        }
        if self.request.is_preflight() && rule.all_features().any(|it| it.get::<Cors>().is_some()) {
            return self
                .local_reply(200, "the proxy answers the CORS preflight request itself".into());
        }
        if let Some(timeout) = rule.timeout.filter(|it| !it.is_zero()) {
            self.add_step("timeout", Some(&route.source), format!("{timeout:?}"));
        }
        if let Some(retry) = &rule.retry {
            self.add_step(
                "retry",
                Some(&route.source),
                format!("up to {}", describe::count(retry.attempts as usize, "time")),
            );
        }

        let outcomes = Vec::from_iter(
            rule.actions
                .iter()
                .map(|it| (it.weight, self.apply_action(host_routes, route, rule, it, matcher))),
        );
        let is_guarded = rule.all_features().any(Feature::is_guard)
            || self.explanation.steps.iter().any(|it| it.stage == "check");
        let condition = if is_guarded { ", if it passes the checks" } else { "" };
        match &outcomes[..] {
            [(_, (Some(status), text))] => self.local_reply(*status, format!("{text}{condition}")),
            [(_, (None, text))] => format!("Goes to {text}{condition}"),
            _ => {
                self.explanation.location = None;
                let has_local_reply = outcomes.iter().any(|(_, (status, _))| status.is_some());
                let each = outcomes.into_iter().map(|(weight, (status, text))| match status {
                    Some(status) => (weight, format!("answered with status {status}")),
                    None if has_local_reply => (weight, format!("forwarded to {text}")),
                    None => (weight, text),
                });
                let lead = if has_local_reply { "Split by weight:" } else { "Goes to" };
                format!("{lead} {}{condition}", describe::weighted(each.collect()))
            }
        }
    }

    /// Records the steps of one weighted action. Returns a status code and its cause if the proxy
    /// responds itself, or else `None` and the backend's name.
    fn apply_action(
        &mut self,
        host_routes: &HostRoutes<'_>,
        route: &Route,
        rule: &Rule,
        weighted: &WeightedAction,
        matcher: &Match,
    ) -> (Option<u16>, String) {
        let total = rule.actions.iter().map(|it| u64::from(it.weight)).sum();
        let policy = rule.policies.iter().rfind(|it| it.replaces_actions);
        let (author, part) = (
            policy.map_or(&route.source, |it| &it.policy),
            describe::percent_suffix(weighted.weight, total),
        );
        let outcome = match &weighted.action {
            Action::Forward(name) => {
                let target = self.upstream_host_and_path(rule.features_of(weighted), matcher);
                match self.record_backend(route, name, (weighted.weight, total), target) {
                    0 => (
                        Some(503),
                        format!("{} has no ready endpoint", describe::backend_name(name)),
                    ),
                    _ => (None, describe::backend_name(name).into()),
                }
            }
            Action::Redirect(redirect) => {
                let location = self.redirect_location(host_routes, redirect, matcher);
                self.add_step(
                    "redirect",
                    Some(author),
                    format!("{} to {location}{part}", redirect.status),
                );
                (
                    Some(redirect.status),
                    format!("redirected to {}", self.explanation.location.insert(location)),
                )
            }
            Action::Respond { status, .. } => {
                self.add_step("answer", Some(author), format!("{status}{part}"));
                let failure = self.failures(author).into_iter().next().filter(|_| *status >= 500);
                if failure.is_some() {
                    self.add_failure_steps(author);
                }
                (
                    Some(*status),
                    failure.unwrap_or_else(|| {
                        format!("direct response from rule {} of {}", rule.name, route.source)
                    }),
                )
            }
        };
        for (stage, text) in weighted.features.iter().map(describe::feature) {
            self.add_step(stage, Some(&route.source), format!("for that backend, {text}"));
        }
        outcome
    }

    /// Returns the host, and the path with its query, that the backend receives after rewrites.
    fn upstream_host_and_path<'f>(
        &self,
        features: impl Iterator<Item = &'f Feature>,
        matcher: &Match,
    ) -> (String, String) {
        let (mut host, mut change, mut query) =
            (self.request.authority.clone(), None, self.request.query.as_str());
        for feature in features {
            host = feature.get().map_or(host, |HostRewrite(name)| name.to_string());
            change = feature.get::<PathChange>().or(change);
            query = feature.get::<QueryRewrite>().map_or(query, |_| "?…");
        }
        (host, self.rewritten_path(change, matcher) + query)
    }

    fn rewritten_path(&self, change: Option<&PathChange>, matcher: &Match) -> String {
        match change.map(|it| it.as_substitution(&matcher.path)) {
            Some((pattern, substitution)) => {
                regex::replace(&pattern, &substitution, &self.request.path)
            }
            None => self.request.path.clone(),
        }
    }

    fn redirect_location(
        &self,
        host_routes: &HostRoutes<'_>,
        redirect: &Redirect,
        matcher: &Match,
    ) -> String {
        let RedirectTarget { scheme, host, port, default_port } =
            redirect.target(host_routes.listener.slot.port, host_routes.host);
        let port = if port == default_port { String::new() } else { format!(":{port}") };
        let path = self.rewritten_path(redirect.path.as_ref(), matcher);
        let query = if path.contains('?') { "" } else { &self.request.query };
        format!("{scheme}://{}{port}{path}{query}", host.unwrap_or(self.request.hostname()))
    }

    /// Records a backend with its TLS and load balancing settings. Returns its number of endpoints.
    pub(super) fn record_backend(
        &mut self,
        route: &Route,
        name: &Name,
        (weight, total): (u32, u64),
        (host, path): (String, String),
    ) -> usize {
        let model = self.model;
        let endpoints = describe::endpoints(&model.translator, name);
        let backend = model.translator.backend(name).map(|(backend, _)| backend);
        let source = backend.map(|it| it.source.clone()).unwrap_or_default();
        let request = if path.is_empty() { String::new() } else { format!(" gets {host}{path}") };
        let text = format!(
            "{}{}{request}, on {}",
            describe::backend_name(name),
            describe::percent_suffix(weight, total),
            describe::count(endpoints.len(), "endpoint")
        );
        let object = source.object.as_ref().unwrap_or(&route.source);
        self.add_step("backend", Some(object), text);

        if let Some(tls) = backend.and_then(|it| it.tls.as_ref()) {
            self.add_step(
                "tls",
                source.tls_policy.as_ref().or(Some(object)),
                format!("to the backend, with the server name {:?}", tls.server_name),
            );
        }
        if let Some(settings) = backend.and_then(|it| it.cluster_settings.as_ref()) {
            self.add_step(
                "balance",
                source.backend_policy.as_ref().or(Some(object)),
                describe::cluster_settings(settings),
            );
        }
        let count = endpoints.len();
        self.explanation.backends.push(pb::Backend {
            name: name.to_string(),
            weight,
            host,
            path,
            endpoints,
        });
        count
    }
}
