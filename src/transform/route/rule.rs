//! Lowers the rules of HTTP and gRPC routes.

use std::time::Duration;

use super::{
    attach::Lowered,
    filter::{self, Chain},
    matches::Matches,
};
use crate::{
    ir::{self, Action, Feature, Rule, Share},
    names,
    resource::{
        Key,
        gateway_api::{self as api, BackendRef, SessionPersistence, Timeouts},
    },
    status::Refusal,
    transform::{
        backend::{Resolver, Target, Usage},
        policy::{Drafts, Effect, RuleDraft},
    },
};

/// What the rules of all kinds have in common.
pub(in crate::transform) struct Draft<'r> {
    pub name: Option<&'r str>,
    pub matches: Matches,
    pub filters: &'r [api::Filter],
    pub backends: &'r [BackendRef],
    pub timeouts: Option<&'r Timeouts>,
    pub retry: Option<&'r api::Retry>,
    pub session: Option<&'r SessionPersistence>,
    /// What to do in place of failing, if there are no backends.
    pub fallback: Option<Share>,
    /// Settings that the rule has within itself, as a policy's. Where they are broken, it is closed.
    pub inline: Option<Result<Effect, ()>>,
}

impl Draft<'_> {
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
            inline: None,
        }
    }

    /// The policies that it names can speak for themselves.
    fn is_guarded(&self, route: &Key) -> bool {
        let of_backends = self.backends.iter().flat_map(|backend| backend.filters.iter());
        let own = self.filters.iter().filter(|it| filter::policy(it, route).is_none());
        let has_inline_guard =
            self.inline.as_ref().is_some_and(|it| it.as_ref().map_or(true, Effect::is_guard));
        has_inline_guard || own.chain(of_backends).any(filter::is_guard)
    }
}

pub(in crate::transform) fn lower_rules<'r>(
    resolver: &mut Resolver<'_, '_>,
    drafts: impl Iterator<Item = Draft<'r>>,
    usage: Usage,
) -> Lowered {
    let (mut dropped, route) = (Vec::new(), resolver.from());
    let rules = drafts.enumerate().map(|(index, draft)| {
        let name = draft.name.map_or_else(|| index.to_string(), str::to_owned);
        let failing =
            Rule::answering(name.as_str().into(), draft.matches.all.clone(), failure(usage));
        let filled = fill(failing.clone(), resolver, &draft, usage);
        let filled = draft.matches.fault.clone().map_or(filled, Err);
        let facts = RuleDraft {
            name: draft.name.map(Into::into),
            policies: draft.filters.iter().filter_map(|it| filter::policy(it, route)).collect(),
            may_guard: draft.is_guarded(route),
            is_invalid: filled.is_err(),
        };
        let rule = filled.unwrap_or_else(|cause| {
            dropped.push(
                Refusal::new("UnsupportedValue", cause).at(format_args!("Dropped Rule {name}")),
            );
            failing
        });
        (rule, facts)
    });
    Lowered { drafts: Drafts::http(rules), dropped, is_refused: false }
}

/// A gRPC client reads 503 as `UNAVAILABLE`.
fn failure(usage: Usage) -> Action {
    Action::Respond { status: if usage == Usage::Grpc { 503 } else { 500 }, body: None }
}

fn share(weight: u32, action: Action) -> Share {
    Share { weight, action, features: Vec::new() }
}

/// Gives a failing `rule` its real behaviour.
fn fill(
    mut rule: Rule,
    resolver: &mut Resolver<'_, '_>,
    draft: &Draft<'_>,
    usage: Usage,
) -> Result<Rule, String> {
    let route = resolver.from();
    let own = draft.filters.iter().filter(|it| filter::policy(it, route).is_none());
    let mut chain = filter::lower(resolver, own, usage)?;
    resolver.rewritten_host = draft.filters.iter().find_map(|filter| match filter {
        api::Filter::UrlRewrite(it) => Some(it.hostname.as_ref()?.0.clone()),
        _ => None,
    });
    let shares = lower_backends(resolver, draft, &rule.name, usage);
    resolver.rewritten_host = None;
    let mut shares = shares?;
    for own in draft.backends.iter().map(|backend| &*backend.filters).chain([&[][..]]) {
        filter::limit_checks(draft.filters.iter().chain(own))?;
    }
    if let Some(session) = draft.session {
        chain.features.push(lower_session(resolver, session, &rule.name)?);
    }
    if chain.is_closed || matches!(draft.inline, Some(Err(()))) {
        return Ok(rule);
    }
    if shares.is_empty() {
        let only = chain.redirect.map(|it| share(1, it)).or(draft.fallback.clone());
        shares.push(only.unwrap_or(share(1, failure(usage))));
    }
    (rule.timeout, rule.retry) = timing(draft);
    if let Some(Ok(effect)) = &draft.inline {
        chain.features = [&*effect.features, &chain.features, &effect.credential].concat();
        shares = effect.action.clone().map_or(shares, |it| vec![Share::whole(it)]);
    }
    shares.shrink_to_fit();
    let rule = Rule { shares, features: chain.features, ..rule };
    rule.check_size().map(|()| rule)
}

fn lower_backends(
    resolver: &mut Resolver<'_, '_>,
    draft: &Draft<'_>,
    rule: &str,
    usage: Usage,
) -> Result<Vec<Share>, String> {
    let (mut shares, mut forwarded) = (Vec::new(), Vec::new());
    for backend in draft.backends {
        let (target, weight) = (resolver.resolve(backend, usage), backend.weight.0);
        let Chain { features: mut filters, redirect, is_closed } =
            filter::lower(resolver, backend.filters.iter(), usage)?;
        match (target.filter(|_| !is_closed), redirect) {
            _ if weight == 0 => {}
            (None, _) => shares.push(share(weight, failure(usage))),
            (Some(_), Some(action)) => shares.push(Share { weight, action, features: filters }),
            (Some(target), None) => {
                if let Some(session) = target.session.filter(|_| draft.session.is_none()) {
                    filters.push(lower_session(resolver, session, rule)?);
                }
                forwarded.push((weight, target, filters));
            }
        }
    }

    // A session outranks weights only among the endpoints of one cluster.
    if draft.session.is_some() && forwarded.len() > 1 {
        let is_plain = forwarded.iter().all(|(.., filters)| filters.is_empty());
        let weight = forwarded.iter().map(|(weight, ..)| weight).sum();
        let members = forwarded.drain(..).map(|(weight, target, _)| (weight, target)).collect();
        let pool = Target::pool(members).filter(|_| is_plain).ok_or(
            "sessionPersistence over several backends needs them to have no filters, \
             no DNS names, and the same protocol and TLS settings",
        )?;
        forwarded.push((weight, pool, Vec::new()));
    }
    for (weight, target, filters) in forwarded {
        shares.push(Share {
            weight,
            action: Action::Forward(resolver.emit(target)),
            features: filters,
        });
    }
    Ok(shares)
}

fn lower_session(
    resolver: &Resolver<'_, '_>,
    session: &SessionPersistence,
    rule: &str,
) -> Result<Feature, String> {
    if session.idle_timeout.is_some() {
        return Err("the idleTimeout of a session is not supported".into());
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
            return Err("absoluteTimeout is not supported for a session in a header".into());
        }
    };
    Ok(session.into())
}

/// The timeout of the whole request, and its retries. Zero switches a timeout off.
fn timing(draft: &Draft<'_>) -> (Option<Duration>, Option<ir::Retry>) {
    let set = |it: Option<crate::resource::field::Duration>| Some(it?.0).filter(|it| !it.is_zero());
    let whole = set(draft.timeouts.and_then(|timeouts| timeouts.request));
    let attempt_timeout = set(draft.timeouts.and_then(|timeouts| timeouts.backend_request));
    match draft.retry.filter(|retry| retry.attempts.0 > 0) {
        None => (attempt_timeout.or(whole), None),
        Some(retry) => {
            let (attempts, backoff) = (retry.attempts.0, retry.backoff.map(|it| it.0));
            let codes = retry.codes.iter().map(|code| code.0).collect();
            (whole, Some(ir::Retry { attempts, codes, backoff, attempt_timeout }))
        }
    }
}
