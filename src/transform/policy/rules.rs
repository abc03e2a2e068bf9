//! Applies policies to the rules of a route of any kind, and then drops or closes the rules that
//! cannot be served: see [`RoutePolicies::apply`]. [`apply_to_rule`] is where the features of a
//! policy, such as its rate limits, are added to an IR rule.
//!
//! The requests of a dropped rule go to the next rule that matches. That would bypass a guard on
//! the rule or its route, so a guarded rule responds with 500 instead. A guard on the listener does
//! not count, because it also protects the next rule.

use std::sync::Arc;

use super::{AttachedPolicies, MergedPolicies, PolicyLevel, attach::PolicyAttachment};
use crate::{
    ir::{AppliedPolicy, Feature, GuardScope, Name, Rule, Rules, Stream, WeightedAction},
    resource::{Entry, Key, Section},
    status::Refusal,
    transform::{backend::Resolver, feature::rate_limit, permission},
};

const INVALID_POLICY: &str = "InvalidPolicy";

/// A route's rules as IR, before policies are applied and invalid rules are dropped.
pub(in crate::transform) enum BaseRules {
    Http {
        rules: Arc<[Rule]>,
        /// One entry for each of `rules`.
        metadata: Vec<RuleMetadata>,
    },
    /// The rules of a TCP, TLS or UDP route, combined into one.
    Stream { stream: Stream, names: Vec<Option<Name>>, may_guard: bool },
}

/// What the policy engine has to know about an HTTP rule in addition to its IR.
#[derive(Default)]
pub(in crate::transform) struct RuleMetadata {
    pub name: Option<Name>,
    /// The policies that the rule references with an `ExtensionRef` filter.
    pub policies: Vec<Key>,
    /// Whether the rule has a guard of its own, or an invalid part that may be a guard.
    pub may_guard: bool,
    pub is_invalid: bool,
}

impl BaseRules {
    pub fn http(all: impl IntoIterator<Item = (Rule, RuleMetadata)>) -> Self {
        let (rules, metadata): (Vec<_>, _) = all.into_iter().unzip();
        Self::Http { rules: rules.into(), metadata }
    }

    /// Whether there is at least one rule, and all rules are invalid.
    pub fn are_all_invalid(&self) -> bool {
        matches!(self, Self::Http { metadata: all, .. } if !all.is_empty() && all.iter().all(|it| it.is_invalid))
    }

    fn sections(&self) -> Vec<Section> {
        match self {
            Self::Http { metadata, .. } => metadata
                .iter()
                .map(|it| Section { name: it.name.clone(), is_stream: false })
                .collect(),
            Self::Stream { names, .. } => {
                names.iter().map(|it| Section { name: it.clone(), is_stream: true }).collect()
            }
        }
    }
}

/// A route's rules, together with the policies that are attached to the route.
pub(in crate::transform) struct RoutePolicies {
    pub base_rules: BaseRules,
    attached: AttachedPolicies,
}

impl RoutePolicies {
    pub fn find(resolver: &mut Resolver<'_, '_>, route: &Entry, base_rules: BaseRules) -> Self {
        let attached = AttachedPolicies::to(resolver.cx, route, &base_rules.sections());
        resolver.used.extend(attached.keys());
        if let BaseRules::Http { metadata, .. } = &base_rules {
            resolver.used.extend(metadata.iter().flat_map(|it| &it.policies).cloned());
        }
        Self { base_rules, attached }
    }

    /// Returns the rules to serve on a listener, or `None` if all of them are dropped. `outer`
    /// holds the policies of the listener and its Gateway.
    pub fn apply(&self, resolver: &mut Resolver<'_, '_>, outer: &[PolicyLevel]) -> Option<Rules> {
        let (rules, metadata) = match &self.base_rules {
            BaseRules::Stream { stream, .. } => {
                return Some(self.apply_to_stream(resolver, outer, stream));
            }
            BaseRules::Http { rules, metadata } => (rules, metadata),
        };
        let is_plain = |it: &RuleMetadata| !it.is_invalid && it.policies.is_empty();
        if self.attached.is_empty()
            && outer.iter().all(Vec::is_empty)
            && metadata.iter().all(is_plain)
        {
            return Some(Rules::Http(rules.clone()));
        }
        let served = rules.iter().zip(metadata).filter_map(|(rule, metadata)| {
            if metadata.is_invalid {
                return self.has_guard(resolver, metadata).then(|| rule.closed());
            }
            let merged = self.merged(resolver, outer, Some(metadata));
            Some(apply_to_rule(resolver, &merged, rule).unwrap_or_else(|refusal| {
                resolver.add_unresolved(refusal);
                rule.closed()
            }))
        });
        let served = Vec::from_iter(served);
        (!served.is_empty() || rules.is_empty()).then(|| Rules::Http(served.into()))
    }

    /// For a route that is not served: returns rules that close all traffic that the route guards,
    /// or `None` if it has no guard.
    pub fn closed(&self, resolver: &mut Resolver<'_, '_>) -> Option<Rules> {
        match &self.base_rules {
            BaseRules::Stream { may_guard, .. } => (*may_guard
                || self.merged(resolver, &[], None).has_guard())
            .then(|| Rules::Stream(Arc::default())),
            BaseRules::Http { rules, metadata } => {
                let guarded =
                    rules.iter().zip(metadata).filter(|(_, it)| self.has_guard(resolver, it));
                let closed = Vec::from_iter(guarded.map(|(rule, _)| rule.closed()));
                (!closed.is_empty()).then(|| Rules::Http(closed.into()))
            }
        }
    }

    fn has_guard(&self, resolver: &mut Resolver<'_, '_>, rule: &RuleMetadata) -> bool {
        rule.may_guard || self.merged(resolver, &[], Some(rule)).has_guard()
    }

    /// Merges the policies for `rule`, or for all of the route's rules if it is `None`.
    fn merged(
        &self,
        resolver: &mut Resolver<'_, '_>,
        outer: &[PolicyLevel],
        rule: Option<&RuleMetadata>,
    ) -> MergedPolicies {
        let own = [
            self.attached.on_whole_object(),
            self.attached.on_section(|name| rule.is_none_or(|it| it.name.as_ref() == Some(name))),
            rule.iter().flat_map(|it| &it.policies).map(PolicyAttachment::from_reference).collect(),
        ];
        let levels = Vec::from_iter(outer.iter().chain(&own));
        let merged = MergedPolicies::of(resolver.cx, &levels, resolver.egress_policy.as_ref());
        resolver.used.extend(merged.used());
        merged
    }

    fn apply_to_stream(
        &self,
        resolver: &mut Resolver<'_, '_>,
        outer: &[PolicyLevel],
        stream: &Stream,
    ) -> Rules {
        let merged = self.merged(resolver, outer, None);
        let is_for_connections = |it: &&Feature| it.guard_scope() == GuardScope::Connections;
        // A guard for HTTP requests is skipped on TCP, TLS and UDP routes. If its target carries no
        // HTTP at all, the guard would protect nothing, so the route is closed.
        let mut stream_only = merged.policies.iter().filter(|(it, _)| it.is_for_streams);
        let inapplicable =
            stream_only.find(|(_, it)| it.guards_requests_only()).map(|(attachment, _)| {
                Refusal::new(
                    INVALID_POLICY,
                    "the policy has an HTTP guard, which cannot apply to TCP, TLS or UDP traffic",
                )
                .with_prefix(&attachment.policy)
            });
        if let Some(refusal) =
            merged.reason_to_close(GuardScope::Connections, INVALID_POLICY).or(inapplicable)
        {
            resolver.add_unresolved(refusal);
            return Rules::Stream(Arc::default());
        }
        let added = merged.effects().flat_map(|(_, it)| &it.features).filter(is_for_connections);
        let features = added.chain(&stream.features).cloned().collect();
        Rules::Stream(Arc::new(Stream { backends: stream.backends.clone(), features }))
    }
}

/// Returns `rule` with the features of the policies before its own features, and their upstream
/// credentials last. Fails if the rule has to be closed.
fn apply_to_rule(
    resolver: &mut Resolver<'_, '_>,
    merged: &MergedPolicies,
    rule: &Rule,
) -> Result<Rule, Refusal> {
    if let Some(refusal) = merged.reason_to_close(GuardScope::Requests, INVALID_POLICY) {
        return Err(refusal);
    }
    let mut stacked = Rule { features: Vec::new(), ..rule.clone() };
    let append = |all: &mut Vec<Feature>, more: &[Feature]| {
        let (start, is_checked) = (all.len(), rate_limit::has_check(all));
        all.extend_from_slice(more);
        if is_checked {
            rate_limit::count_after_checks(&mut all[start..]);
        }
        start..all.len()
    };
    let mut applied = Vec::new();
    for (policy, effect) in merged.effects() {
        let feature_indices = append(&mut stacked.features, &effect.features).collect();
        applied.push(AppliedPolicy {
            policy: policy.clone(),
            feature_indices,
            replaces_actions: effect.action.is_some(),
        });
        if let Some(action) = effect.action.clone() {
            stacked.actions = vec![WeightedAction::single(action)];
        }
    }
    append(&mut stacked.features, &rule.features);
    for (applied, (_, effect)) in applied.iter_mut().zip(merged.effects()) {
        let Some(secret) = &effect.credential_secret else { continue };
        // A route chooses its backend, so its author could read a Gateway's credential. The route
        // therefore needs permission to reference the Secret.
        let route = resolver.from();
        match permission::check_reference(resolver.cx, route, secret) {
            Ok(()) => {
                applied.feature_indices.extend(append(&mut stacked.features, &effect.credential))
            }
            Err(why) => resolver.add_unresolved(
                why.with_prefix(format_args!("the upstreamCredential of {}", applied.policy)),
            ),
        }
    }
    applied.retain(|it| it.replaces_actions || !it.feature_indices.is_empty());
    stacked.policies = applied.into();
    stacked
        .check_step_count()
        .map(|()| stacked)
        .map_err(|cause| Refusal::new(INVALID_POLICY, cause))
}
