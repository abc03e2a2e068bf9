//! TrafficPolicy, and the checks that it shares with the API kinds.

pub(super) mod checks;
mod jwks;
mod lower;

use lower::Lower;

use super::{
    Context, Transformer,
    backend::{Resolver, targets},
};
use crate::{
    ir::{Applied, Filter, Rule, Rules, Share},
    resource::{
        Key, Name, Object,
        chancery::TrafficPolicy,
        edge::HttpProxy,
        gateway_api::{self as api, Gateway, GrpcRoute, HttpRoute, ListenerSet, TargetRef},
    },
    status::{Condition, PARTIALLY_INVALID, Refusal},
};

/// The policies on exactly this section of `target`, the most senior first.
fn on(policies: &[Object<'_, TrafficPolicy>], target: &Key, section: Option<&str>) -> Vec<Key> {
    let is_meant = |it: &TargetRef| {
        TrafficPolicy::target(it, &target.namespace).as_ref() == Some(target)
            && it.section_name.as_deref() == section
    };
    policies
        .iter()
        .filter(|it| it.spec().target_refs.iter().any(is_meant))
        .map(|it| it.key().clone())
        .collect()
}

/// The policies for a listener of `owner`, which is `gateway` or a ListenerSet of it.
pub(super) fn of_listener(
    cx: &mut Context<'_>,
    gateway: &Key,
    owner: &Key,
    listener: &Name,
) -> Vec<Key> {
    let levels = [(gateway, None), (owner, None), (owner, Some(&**listener))];
    levels
        .into_iter()
        .flat_map(|(target, section)| on(&cx.filed(target), target, section))
        .collect()
}

/// Puts the policies of a listener, and those of the resolver's route, before each rule's filters.
pub(super) fn apply(resolver: &mut Resolver<'_, '_>, of_listener: &[Key], rules: &Rules) -> Rules {
    let (Rules::Http(plain), route) = (rules, resolver.from()) else { return rules.clone() };
    let own = resolver.cx.filed::<TrafficPolicy>(route);
    if own.is_empty() && of_listener.is_empty() {
        return rules.clone();
    }
    resolver.used.extend(own.iter().map(|policy| policy.key().clone()));
    let guarded = plain.iter().map(|rule| {
        let mut keys = Vec::new();
        for key in [of_listener.to_vec(), on(&own, route, None), on(&own, route, Some(&rule.name))]
            .concat()
        {
            keys.extend((!keys.contains(&key)).then_some(key));
        }
        guard(resolver, &keys, rule).unwrap_or_else(|refusal| {
            resolver.note(refusal);
            rule.closed()
        })
    });
    Rules::Http(guarded.collect())
}

fn guard(resolver: &mut Resolver<'_, '_>, policies: &[Key], rule: &Rule) -> Result<Rule, Refusal> {
    let mut guarded = Rule { filters: Vec::new(), ..rule.clone() };
    let (mut applied, mut credentials) = (Vec::new(), Vec::new());
    let append = |all: &mut Vec<Filter>, more: &[Filter]| {
        all.extend_from_slice(more);
        all.len() - more.len()..all.len()
    };
    for key in policies {
        let lowered = resolver.cx.ask(Lower(key.clone(), resolver.fence.clone()));
        let effect = lowered
            .effect
            .as_ref()
            .map_err(|why| Refusal::new("InvalidPolicy", &why.message).at(key))?;
        let filters = append(&mut guarded.filters, &effect.filters).collect();
        applied.push(Applied {
            policy: key.clone(),
            filters,
            replaces_shares: effect.action.is_some(),
        });
        credentials.push(effect.credential.clone());
        if let Some(action) = effect.action.clone() {
            guarded.shares = vec![Share { weight: 1, action, filters: Vec::new() }];
        }
    }
    guarded.filters.extend_from_slice(&rule.filters);
    for (applied, credential) in applied.iter_mut().zip(credentials) {
        applied.filters.extend(append(&mut guarded.filters, &credential));
    }
    guarded.policies = applied.into();
    guarded.check_size().map(|()| guarded).map_err(|cause| Refusal::new("InvalidPolicy", cause))
}

pub(super) struct TrafficPolicies;

impl Transformer for TrafficPolicies {
    type Resource = TrafficPolicy;

    fn transform(&self, policy: Object<'_, TrafficPolicy>, cx: &mut Context<'_>) {
        let lowered = cx.ask(Lower(policy.key().clone(), None));
        targets::report(
            cx,
            policy,
            check_target,
            lowered.effect.as_ref().err().cloned(),
            &lowered.unresolved,
        );
        let unguarded: Vec<_> =
            policy.spec().target_refs.iter().flat_map(|it| streams(cx, policy, it)).collect();
        if !unguarded.is_empty()
            && cx.report.for_ancestors.iter().all(|it| it.kind != PARTIALLY_INVALID)
        {
            let message = format!(
                "It has no effect on listeners that take no requests: {}",
                unguarded.join(", ")
            );
            cx.report.for_ancestors.push(Condition::raised(
                PARTIALLY_INVALID,
                &Refusal::new("UnsupportedProtocol", message),
            ));
        }
    }
}

fn listeners<'a>(cx: &mut Context<'a>, key: &Key) -> &'a [api::Listener] {
    let Some(entry) = cx.entry(key) else { return &[] };
    let of_set = entry.typed::<ListenerSet>().map(|it| &*it.spec().listeners);
    of_set.or(entry.typed::<Gateway>().map(|it| &*it.spec().listeners)).unwrap_or_default()
}

/// The listeners among a target's that carry no HTTP.
fn streams(
    cx: &mut Context<'_>,
    policy: Object<'_, TrafficPolicy>,
    target: &TargetRef,
) -> Vec<String> {
    let all = TrafficPolicy::target(target, policy.namespace())
        .map_or(&[][..], |key| listeners(cx, &key));
    let meant =
        all.iter().filter(|it| target.section_name.as_ref().is_none_or(|name| *name == it.name));
    meant.filter(|it| !it.protocol.starts_with("HTTP")).map(|it| it.name.to_string()).collect()
}

fn check_target(
    cx: &mut Context<'_>,
    policy: Object<'_, TrafficPolicy>,
    target: &TargetRef,
) -> Result<(), Refusal> {
    let key = TrafficPolicy::target(target, policy.namespace())
        .ok_or_else(|| Refusal::new("Invalid", "it is invalid"))?;
    let entry = cx.entry(&key).ok_or_else(|| targets::missing(format!("{key} does not exist")))?;
    let Some(section) = target.section_name.as_deref() else { return Ok(()) };
    let http = entry
        .typed::<HttpRoute>()
        .into_iter()
        .flat_map(|it| it.spec().rules.iter().map(api::Rule::name));
    let grpc = entry
        .typed::<GrpcRoute>()
        .into_iter()
        .flat_map(|it| it.spec().rules.iter().map(api::Rule::name));
    let proxy = entry
        .typed::<HttpProxy>()
        .into_iter()
        .flat_map(|it| it.spec().rules.iter().map(|it| it.name.as_deref()));
    let mut sections = http
        .chain(grpc)
        .chain(proxy)
        .flatten()
        .chain(listeners(cx, &key).iter().map(|it| &*it.name));
    match sections.any(|name| name == section) {
        true => Ok(()),
        false => Err(targets::missing(format!("{key} has no listener or rule named {section}"))),
    }
}
