//! Merges the policies that apply to a request into [`MergedPolicies`], using the
//! [`MergeStrategy`] of each kind, and resolves those that take effect.
//!
//! Merging selects and orders whole policies. [`super::rules`] then concatenates their features,
//! so a rate limit on a Gateway and another on a route both apply.

use std::sync::Arc;

use super::{
    MergeStrategy, PolicyEffect, PolicyError, ResolvePolicy, ResolvedPolicy,
    attach::{PolicyAttachment, PolicyLevel},
};
use crate::{
    ir::{EgressPolicy, GuardScope},
    resource::{Key, Kind},
    status::Refusal,
    transform::Context,
};

/// The policies that take effect, the most general first. Policies of different kinds never
/// override each other.
#[derive(Default)]
pub(in crate::transform) struct MergedPolicies {
    pub(super) policies: Vec<(PolicyAttachment, Arc<ResolvedPolicy>)>,
    /// The errors in attaching or resolving policies, each with the key of its policy.
    errors: Vec<(Key, PolicyError)>,
}

impl MergedPolicies {
    /// Merges `levels`, which are ordered from the most general target to the most specific.
    pub fn of(
        cx: &mut Context<'_>,
        levels: &[&PolicyLevel],
        egress_policy: Option<&Arc<EgressPolicy>>,
    ) -> Self {
        Self::of_kinds(cx, levels, egress_policy, |_| true)
    }

    /// Merges only the policies in `levels` whose kind is `wanted`.
    pub fn of_kinds(
        cx: &mut Context<'_>,
        levels: &[&PolicyLevel],
        egress_policy: Option<&Arc<EgressPolicy>>,
        wanted: impl Fn(Kind) -> bool,
    ) -> Self {
        let mut this = Self::default();
        for attachment in levels.iter().copied().flatten().filter(|it| wanted(it.policy.kind)) {
            let key = &attachment.policy;
            if let Some(error) = &attachment.error {
                this.errors.push((key.clone(), error.clone()));
                continue;
            }
            let takes_effect = match cx.policy_type(key.kind).merge {
                MergeStrategy::Stack => true,
                MergeStrategy::MostSpecific => most_specific_policy(levels, key.kind) == Some(key),
            };
            match this.policies.iter_mut().find(|(it, _)| it.policy == *key) {
                Some((earlier, _)) => earlier.is_for_streams |= attachment.is_for_streams,
                None if takes_effect => {
                    let resolved = cx.query(ResolvePolicy(key.clone(), egress_policy.cloned()));
                    this.errors.extend(resolved.error.clone().map(|it| (key.clone(), it)));
                    this.policies.push((attachment.clone(), resolved));
                }
                None => {}
            }
        }
        this
    }

    /// Returns why `traffic` must be closed, if a policy that guards it cannot be applied.
    pub fn reason_to_close(&self, traffic: GuardScope, reason: &'static str) -> Option<Refusal> {
        let (policy, error) = self.errors.iter().find(|(_, it)| it.closes >= traffic)?;
        Some(Refusal::new(reason, &error.cause.message).with_prefix(policy))
    }

    /// Whether any of the policies has a guard, including one that cannot be applied.
    pub fn has_guard(&self) -> bool {
        let closes = self.errors.iter().map(|(_, it)| it.closes);
        closes
            .chain(self.policies.iter().map(|(_, it)| it.guard_scope()))
            .any(|it| it != GuardScope::Nothing)
    }

    /// The key and effect of each policy, the most general first.
    pub fn effects(&self) -> impl Iterator<Item = (&Key, &PolicyEffect)> {
        self.policies.iter().map(|(attachment, it)| (&attachment.policy, &it.effect))
    }

    /// The other policies and the backends that these policies use.
    pub fn used(&self) -> impl Iterator<Item = Key> {
        self.policies.iter().flat_map(|(_, it)| &it.used).cloned()
    }
}

/// The policy of `kind` that takes effect under [`MergeStrategy::MostSpecific`].
pub(super) fn most_specific_policy<'l>(levels: &[&'l PolicyLevel], kind: Kind) -> Option<&'l Key> {
    let mut attachments = levels.iter().rev().copied().flatten();
    attachments.find(|it| it.policy.kind == kind && it.error.is_none()).map(|it| &it.policy)
}
