//! Applies policies to the rules of a route of any kind, and only then drops or closes the rules
//! that cannot be served.
//!
//! The requests of a dropped rule go to the next rule that matches. That must not happen to those
//! that the rule or its route guards, so such a rule answers 500. A listener's policies are no
//! reason to close a rule, since the next rule has them too.

use std::sync::Arc;

use super::{Attached, Level, Merged, attach::Link};
use crate::{
    ir::{Applied, Feature, Guards, Name, Rule, Rules, Share, Stream},
    resource::{Entry, Key, Section},
    status::Refusal,
    transform::{backend::Resolver, feature::rate_limit, permission},
};

const INVALID_POLICY: &str = "InvalidPolicy";

/// A route's rules as its dialect has mapped them, before any policy and with none dropped.
pub(in crate::transform) enum Drafts {
    Http {
        rules: Arc<[Rule]>,
        drafts: Vec<RuleDraft>,
    },
    /// The rules of a route for streams are one.
    Stream {
        stream: Stream,
        names: Vec<Option<Name>>,
        may_guard: bool,
    },
}

/// What the engine has to know of an HTTP rule beside its IR.
#[derive(Default)]
pub(in crate::transform) struct RuleDraft {
    pub name: Option<Name>,
    /// The policies that it names by itself.
    pub policies: Vec<Key>,
    /// Whether it has a guard of its own, or something broken that may be one.
    pub may_guard: bool,
    pub is_invalid: bool,
}

impl Drafts {
    pub fn http(all: impl IntoIterator<Item = (Rule, RuleDraft)>) -> Self {
        let (rules, drafts): (Vec<_>, _) = all.into_iter().unzip();
        Self::Http { rules: rules.into(), drafts }
    }

    /// Whether it has rules, and all of them are invalid.
    pub fn are_all_invalid(&self) -> bool {
        matches!(self, Self::Http { drafts, .. } if !drafts.is_empty() && drafts.iter().all(|it| it.is_invalid))
    }

    fn sections(&self) -> Vec<Section> {
        match self {
            Self::Http { drafts, .. } => drafts
                .iter()
                .map(|it| Section { name: it.name.clone(), is_stream: false })
                .collect(),
            Self::Stream { names, .. } => {
                names.iter().map(|it| Section { name: it.clone(), is_stream: true }).collect()
            }
        }
    }
}

/// A route's rules with the policies on the route.
pub(in crate::transform) struct RoutePolicies {
    pub drafts: Drafts,
    attached: Attached,
}

impl RoutePolicies {
    pub fn find(resolver: &mut Resolver<'_, '_>, route: &Entry, drafts: Drafts) -> Self {
        let attached = Attached::to(resolver.cx, route, &drafts.sections());
        resolver.used.extend(attached.keys());
        if let Drafts::Http { drafts, .. } = &drafts {
            resolver.used.extend(drafts.iter().flat_map(|it| &it.policies).cloned());
        }
        Self { drafts, attached }
    }

    /// The rules as they are served on a listener with the policies `outer`.
    pub fn apply(&self, resolver: &mut Resolver<'_, '_>, outer: &[Level]) -> Option<Rules> {
        let (rules, drafts) = match &self.drafts {
            Drafts::Stream { stream, .. } => return Some(self.stream(resolver, outer, stream)),
            Drafts::Http { rules, drafts } => (rules, drafts),
        };
        let is_plain = |it: &RuleDraft| !it.is_invalid && it.policies.is_empty();
        if self.attached.is_empty()
            && outer.iter().all(Vec::is_empty)
            && drafts.iter().all(is_plain)
        {
            return Some(Rules::Http(rules.clone()));
        }
        let served = rules.iter().zip(drafts).filter_map(|(rule, draft)| {
            if draft.is_invalid {
                return self.guards(resolver, draft).then(|| rule.closed());
            }
            let merged = self.merged(resolver, outer, Some(draft));
            Some(stack(resolver, &merged, rule).unwrap_or_else(|refusal| {
                resolver.note(refusal);
                rule.closed()
            }))
        });
        let served = Vec::from_iter(served);
        (!served.is_empty() || rules.is_empty()).then(|| Rules::Http(served.into()))
    }

    /// For a route that is not served: what closes all that it guards. Unset if that is nothing.
    pub fn closed(&self, resolver: &mut Resolver<'_, '_>) -> Option<Rules> {
        match &self.drafts {
            Drafts::Stream { may_guard, .. } => (*may_guard
                || self.merged(resolver, &[], None).guards())
            .then(|| Rules::Stream(Arc::default())),
            Drafts::Http { rules, drafts } => {
                let guarded = rules.iter().zip(drafts).filter(|(_, it)| self.guards(resolver, it));
                let closed = Vec::from_iter(guarded.map(|(rule, _)| rule.closed()));
                (!closed.is_empty()).then(|| Rules::Http(closed.into()))
            }
        }
    }

    fn guards(&self, resolver: &mut Resolver<'_, '_>, draft: &RuleDraft) -> bool {
        draft.may_guard || self.merged(resolver, &[], Some(draft)).guards()
    }

    /// With no `rule`, for all of them.
    fn merged(
        &self,
        resolver: &mut Resolver<'_, '_>,
        outer: &[Level],
        rule: Option<&RuleDraft>,
    ) -> Merged {
        let own = [
            self.attached.whole(),
            self.attached.on_section(|name| rule.is_none_or(|it| it.name.as_ref() == Some(name))),
            rule.iter().flat_map(|it| &it.policies).map(Link::named).collect(),
        ];
        let levels = Vec::from_iter(outer.iter().chain(&own));
        let merged = Merged::of(resolver.cx, &levels, resolver.fence.as_ref());
        resolver.used.extend(merged.used());
        merged
    }

    fn stream(&self, resolver: &mut Resolver<'_, '_>, outer: &[Level], stream: &Stream) -> Rules {
        let merged = self.merged(resolver, outer, None);
        let is_for_connections = |it: &&Feature| it.guards() == Guards::Connections;
        // A guard for requests passes streams over, unless they are all that it was meant for.
        let mut meant = merged.policies.iter().filter(|(link, _)| link.is_for_streams);
        let unfit = meant.find(|(_, it)| it.guards_requests_only()).map(|(link, _)| {
            Refusal::new(INVALID_POLICY, "it has a guard that cannot apply to connections")
                .at(&link.policy)
        });
        if let Some(refusal) = merged.closure(Guards::Connections, INVALID_POLICY).or(unfit) {
            resolver.note(refusal);
            return Rules::Stream(Arc::default());
        }
        let added = merged.effects().flat_map(|(_, it)| &it.features).filter(is_for_connections);
        let features = added.chain(&stream.features).cloned().collect();
        Rules::Stream(Arc::new(Stream { backends: stream.backends.clone(), features }))
    }
}

/// Puts the features of the policies before the rule's own.
fn stack(resolver: &mut Resolver<'_, '_>, merged: &Merged, rule: &Rule) -> Result<Rule, Refusal> {
    if let Some(refusal) = merged.closure(Guards::Requests, INVALID_POLICY) {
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
        let features = append(&mut stacked.features, &effect.features).collect();
        applied.push(Applied {
            policy: policy.clone(),
            features,
            replaces_shares: effect.action.is_some(),
        });
        if let Some(action) = effect.action.clone() {
            stacked.shares = vec![Share::whole(action)];
        }
    }
    append(&mut stacked.features, &rule.features);
    for (applied, (_, effect)) in applied.iter_mut().zip(merged.effects()) {
        let Some(secret) = &effect.credential_source else { continue };
        // A route chooses its backend, so a Gateway's credential is its author's to read.
        let route = resolver.from();
        match permission::check_reference(resolver.cx, route, secret) {
            Ok(()) => applied.features.extend(append(&mut stacked.features, &effect.credential)),
            Err(why) => {
                resolver.note(why.at(format_args!("the upstreamCredential of {}", applied.policy)))
            }
        }
    }
    applied.retain(|it| it.replaces_shares || !it.features.is_empty());
    stacked.policies = applied.into();
    stacked.check_size().map(|()| stacked).map_err(|cause| Refusal::new(INVALID_POLICY, cause))
}
