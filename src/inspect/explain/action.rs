//! What the rule that has taken a request does with it.

use super::Walk;
use crate::{
    inspect::{describe, pb},
    ir::{
        Action, Cors, Destination, Feature, HostRewrite, Match, Name, PathChange, QueryRewrite,
        Redirect, RequestHeaders, Route, Rule, Share, regex,
    },
    translate::Site,
};

impl Walk<'_> {
    pub(super) fn act(
        &mut self,
        site: &Site<'_>,
        route: &Route,
        rule: &Rule,
        wanted: &Match,
    ) -> String {
        if self.request.method == "TRACE" && rule.refuses_trace() {
            return self.answer(405, "the backend would echo its credential".into());
        }
        let mut features = Vec::from_iter(rule.features.iter().enumerate());
        features.sort_by_key(|(_, it)| it.stage());
        features.dedup_by_key(|(_, it)| it.describe());
        features.retain(|(_, it)| it.get() != Some(&RequestHeaders(Default::default())));
        for (at, feature) in features {
            let policy = rule.policies.iter().find(|it| it.features.contains(&at));
            let (sort, text) = describe::feature(feature);
            self.step(sort, Some(policy.map_or(&route.source, |it| &it.policy)), text);
        }
        if self.request.is_preflight() && rule.all_features().any(|it| it.get::<Cors>().is_some()) {
            return self.answer(200, "the proxy answers a CORS preflight by itself".into());
        }
        if let Some(timeout) = rule.timeout.filter(|it| !it.is_zero()) {
            self.step("timeout", Some(&route.source), format!("{timeout:?}"));
        }
        if let Some(retry) = &rule.retry {
            self.step(
                "retry",
                Some(&route.source),
                format!("up to {}", describe::count(retry.attempts as usize, "time")),
            );
        }

        let outcomes = Vec::from_iter(
            rule.shares.iter().map(|it| (it.weight, self.share(site, route, rule, it, wanted))),
        );
        let is_guarded = rule.all_features().any(Feature::is_guard)
            || self.out.steps.iter().any(|it| it.stage == "check");
        let condition = if is_guarded { ", if it passes the checks" } else { "" };
        match &outcomes[..] {
            [(_, (Some(status), text))] => self.answer(*status, format!("{text}{condition}")),
            [(_, (None, text))] => format!("Goes to {text}{condition}"),
            _ => {
                self.out.location = None;
                let each = outcomes.into_iter().map(|(weight, (status, text))| {
                    (weight, status.map_or(text, |it| it.to_string()))
                });
                format!("Goes to {}{condition}", describe::weighted(each.collect()))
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
            (policy.map_or(&route.source, |it| &it.policy), describe::percent(share.weight, total));
        let outcome = match &share.action {
            Action::Forward(name) => {
                let target = self.rewritten(rule.features_of(share), wanted);
                match self.backend(route, name, (share.weight, total), target) {
                    0 => (Some(503), format!("{} has no ready endpoint", describe::backend(name))),
                    _ => (None, describe::backend(name).into()),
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
        for (stage, text) in share.features.iter().map(describe::feature) {
            self.step(stage, Some(&route.source), format!("for that backend, {text}"));
        }
        outcome
    }

    /// The host and the path that a backend gets.
    fn rewritten<'f>(
        &self,
        features: impl Iterator<Item = &'f Feature>,
        wanted: &Match,
    ) -> (String, String) {
        let (mut host, mut change, mut query) =
            (self.request.authority.clone(), None, self.request.query.as_str());
        for feature in features {
            host = feature.get().map_or(host, |HostRewrite(name)| name.to_string());
            change = feature.get::<PathChange>().or(change);
            query = feature.get::<QueryRewrite>().map_or(query, |_| "?…");
        }
        (host, self.path(change, wanted) + query)
    }

    fn path(&self, change: Option<&PathChange>, wanted: &Match) -> String {
        match change.map(|it| it.as_substitution(&wanted.path)) {
            Some((pattern, substitution)) => {
                regex::replace(&pattern, &substitution, &self.request.path)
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
        let endpoints = describe::endpoints(&model.translator, name);
        let backend = model.translator.backend(name).map(|(backend, _)| backend);
        let source = backend.map(|it| it.source.clone()).unwrap_or_default();
        let request = if path.is_empty() { String::new() } else { format!(" gets {host}{path}") };
        let text = format!(
            "{}{}{request}, on {}",
            describe::backend(name),
            describe::percent(weight, total),
            describe::count(endpoints.len(), "endpoint")
        );
        let object = source.object.as_ref().unwrap_or(&route.source);
        self.step("backend", Some(object), text);

        if let Some(tls) = backend.and_then(|it| it.tls.as_ref()) {
            self.step(
                "tls",
                source.tls_policy.as_ref().or(Some(object)),
                format!("to the backend, with the server name {:?}", tls.server_name),
            );
        }
        if let Some(tuning) = backend.and_then(|it| it.tuning.as_ref()) {
            self.step(
                "balance",
                source.tuning_policy.as_ref().or(Some(object)),
                describe::tuning(tuning),
            );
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
