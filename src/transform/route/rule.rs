//! Converts the rules of HTTP and gRPC routes to IR: [`convert_rules`] turns each [`RuleSpec`] into
//! a [`Rule`].

use std::time::Duration;

use super::{
    attach::ConvertedRules,
    filter::{self, ConvertedFilters},
    matches::Matches,
};
use crate::{
    ir::{self, Action, Feature, Rule, WeightedAction},
    names,
    resource::{
        Key,
        gateway_api::{self as api, BackendRef, SessionPersistence, Timeouts},
    },
    status::Refusal,
    transform::{
        backend::{ResolvedBackend, Resolver, TrafficKind},
        policy::{BaseRules, PolicyEffect, RuleMetadata},
    },
};

/// The fields of an HTTP rule, in a form that is common to all kinds of route.
pub(in crate::transform) struct RuleSpec<'r> {
    pub name: Option<&'r str>,
    pub matches: Matches,
    pub filters: &'r [api::Filter],
    pub backends: &'r [BackendRef],
    pub timeouts: Option<&'r Timeouts>,
    pub retry: Option<&'r api::Retry>,
    pub session: Option<&'r SessionPersistence>,
    /// The action to use instead of an error response if the rule has no backends.
    pub fallback: Option<WeightedAction>,
    /// Policy settings that are written in the rule itself. If they are invalid, the rule is
    /// closed.
    pub inline_policy: Option<Result<PolicyEffect, ()>>,
}

impl RuleSpec<'_> {
    pub fn new(matches: Matches) -> Self {
        let (filters, backends) = (&[], &[]);
        Self {
            name: None,
            matches,
            filters,
            backends,
            timeouts: None,
            retry: None,
            session: None,
            fallback: None,
            inline_policy: None,
        }
    }

    /// Whether the rule has a guard of its own. The policy engine checks referenced policies.
    fn is_guarded(&self, route: &Key) -> bool {
        let of_backends = self.backends.iter().flat_map(|backend| backend.filters.iter());
        let own = self.filters.iter().filter(|it| filter::referenced_policy(it, route).is_none());
        let has_inline_guard = self
            .inline_policy
            .as_ref()
            .is_some_and(|it| it.as_ref().map_or(true, PolicyEffect::is_guard));
        has_inline_guard || own.chain(of_backends).any(filter::is_guard)
    }
}

/// Converts a route's rules. An invalid rule is kept as an error response and marked as invalid, so
/// that the policy engine can decide whether to drop or close it.
pub(in crate::transform) fn convert_rules<'r>(
    resolver: &mut Resolver<'_, '_>,
    specs: impl Iterator<Item = RuleSpec<'r>>,
    usage: TrafficKind,
) -> ConvertedRules {
    let (mut dropped, route) = (Vec::new(), resolver.from());
    let rules = specs.enumerate().map(|(index, spec)| {
        let name = spec.name.map_or_else(|| index.to_string(), str::to_owned);
        let failing = Rule::with_action(
            name.as_str().into(),
            spec.matches.all.clone(),
            error_response(usage),
        );
        let filled = fill_rule(failing.clone(), resolver, &spec, usage);
        let filled = spec.matches.error.clone().map_or(filled, Err);
        let metadata = RuleMetadata {
            name: spec.name.map(Into::into),
            policies: spec
                .filters
                .iter()
                .filter_map(|it| filter::referenced_policy(it, route))
                .collect(),
            may_guard: spec.is_guarded(route),
            is_invalid: filled.is_err(),
        };
        let rule = filled.unwrap_or_else(|cause| {
            dropped.push(
                Refusal::new("UnsupportedValue", cause)
                    .with_prefix(format_args!("Dropped Rule {name}")),
            );
            failing
        });
        (rule, metadata)
    });
    ConvertedRules { base_rules: BaseRules::http(rules), dropped, serves_no_rule: false }
}

/// The error response of a rule that cannot be served. For gRPC it is 503, which clients read as
/// `UNAVAILABLE`.
fn error_response(usage: TrafficKind) -> Action {
    Action::Respond { status: if usage == TrafficKind::Grpc { 503 } else { 500 }, body: None }
}

fn weighted(weight: u32, action: Action) -> WeightedAction {
    WeightedAction { weight, action, features: Vec::new() }
}

/// Fills in the actions, features and timeouts of `rule`, which starts out as an error response.
/// If one of its guards is invalid, `rule` is returned unchanged.
fn fill_rule(
    mut rule: Rule,
    resolver: &mut Resolver<'_, '_>,
    spec: &RuleSpec<'_>,
    usage: TrafficKind,
) -> Result<Rule, String> {
    let route = resolver.from();
    let own = spec.filters.iter().filter(|it| filter::referenced_policy(it, route).is_none());
    let mut chain = filter::convert(resolver, own, usage)?;
    resolver.rewritten_host = spec.filters.iter().find_map(|filter| match filter {
        api::Filter::UrlRewrite(it) => Some(it.hostname.as_ref()?.0.clone()),
        _ => None,
    });
    let actions = convert_backends(resolver, spec, &rule.name, usage);
    resolver.rewritten_host = None;
    let mut actions = actions?;
    for own in spec.backends.iter().map(|backend| &*backend.filters).chain([&[][..]]) {
        filter::check_external_auth_count(spec.filters.iter().chain(own))?;
    }
    if let Some(session) = spec.session {
        chain.features.push(convert_session(resolver, session, &rule.name)?);
    }
    if chain.is_closed || matches!(spec.inline_policy, Some(Err(()))) {
        return Ok(rule);
    }
    if actions.is_empty() {
        let only = chain.redirect.map(|it| weighted(1, it)).or(spec.fallback.clone());
        actions.push(only.unwrap_or(weighted(1, error_response(usage))));
    }
    (rule.timeout, rule.retry) = timeout_and_retry(spec);
    if let Some(Ok(effect)) = &spec.inline_policy {
        chain.features = [&*effect.features, &chain.features, &effect.credential].concat();
        actions = effect.action.clone().map_or(actions, |it| vec![WeightedAction::single(it)]);
    }
    actions.shrink_to_fit();
    let rule = Rule { actions, features: chain.features, ..rule };
    rule.check_step_count().map(|()| rule)
}

fn convert_backends(
    resolver: &mut Resolver<'_, '_>,
    spec: &RuleSpec<'_>,
    rule: &str,
    usage: TrafficKind,
) -> Result<Vec<WeightedAction>, String> {
    let (mut actions, mut forwarded) = (Vec::new(), Vec::new());
    for backend in spec.backends {
        let (target, weight) = (resolver.resolve(backend, usage), backend.weight.0);
        let ConvertedFilters { features: mut filters, redirect, is_closed } =
            filter::convert(resolver, backend.filters.iter(), usage)?;
        match (target.filter(|_| !is_closed), redirect) {
            _ if weight == 0 => {}
            (None, _) => actions.push(weighted(weight, error_response(usage))),
            (Some(_), Some(action)) => {
                actions.push(WeightedAction { weight, action, features: filters })
            }
            (Some(target), None) => {
                if let Some(session) = target.session.filter(|_| spec.session.is_none()) {
                    filters.push(convert_session(resolver, session, rule)?);
                }
                forwarded.push((weight, target, filters));
            }
        }
    }

    // Session persistence overrides weights only within one cluster, so pool the backends into one.
    if spec.session.is_some() && forwarded.len() > 1 {
        let is_plain = forwarded.iter().all(|(.., filters)| filters.is_empty());
        let weight = forwarded.iter().map(|(weight, ..)| weight).sum();
        let members = forwarded.drain(..).map(|(weight, target, _)| (weight, target)).collect();
        let pool = ResolvedBackend::combine(members).filter(|_| is_plain).ok_or(
            "sessionPersistence over several backends needs them to have no filters, \
             no DNS names, and the same protocol and TLS settings",
        )?;
        forwarded.push((weight, pool, Vec::new()));
    }
    for (weight, target, filters) in forwarded {
        actions.push(WeightedAction {
            weight,
            action: Action::Forward(resolver.emit(target)),
            features: filters,
        });
    }
    Ok(actions)
}

fn convert_session(
    resolver: &Resolver<'_, '_>,
    session: &SessionPersistence,
    rule: &str,
) -> Result<Feature, String> {
    if session.idle_timeout.is_some() {
        return Err("sessionPersistence.idleTimeout is not supported".into());
    }
    let lifetime = session.absolute_timeout.map(|timeout| timeout.0);
    let session = match (&session.cookie, &session.header) {
        (Some(cookie), _) => {
            if cookie.path.contains(|c: char| c == ';' || !c.is_ascii_graphic()) {
                return Err(format!("{:?} cannot be the path of a cookie", &*cookie.path));
            }
            let route = resolver.from();
            let route = [route.kind.group, route.kind.name, &route.namespace, &route.name];
            let unique = || names::session_cookie(route, rule).into();
            let name = cookie.name.as_ref().map_or_else(unique, |name| name.0.clone());
            ir::Session::Cookie { name, path: cookie.path.0.clone(), lifetime }
        }
        (None, Some(header)) if lifetime.is_none() => ir::Session::Header(header.name.0.clone()),
        (None, _) => {
            return Err(
                "absoluteTimeout is not supported for header-based sessionPersistence".into()
            );
        }
    };
    Ok(session.into())
}

/// Returns the timeout of the whole request, and its retry policy. A zero timeout is disabled.
fn timeout_and_retry(spec: &RuleSpec<'_>) -> (Option<Duration>, Option<ir::Retry>) {
    let set = |it: Option<crate::resource::field::Duration>| Some(it?.0).filter(|it| !it.is_zero());
    let whole = set(spec.timeouts.and_then(|timeouts| timeouts.request));
    let attempt_timeout = set(spec.timeouts.and_then(|timeouts| timeouts.backend_request));
    match spec.retry.filter(|retry| retry.attempts.0 > 0) {
        None => (attempt_timeout.or(whole), None),
        Some(retry) => {
            let (attempts, backoff) = (retry.attempts.0, retry.backoff.map(|it| it.0));
            let codes = retry.codes.iter().map(|code| code.0).collect();
            (whole, Some(ir::Retry { attempts, codes, backoff, attempt_timeout }))
        }
    }
}
