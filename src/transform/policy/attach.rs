//! Finds the policies that target an object, by reference or by selector: see [`AttachedPolicies`].
//!
//! If a guard was meant for an object but cannot attach to it, the object is closed. This happens
//! when the target's kind is misspelt, when its `sectionName` matches no section, or when the guard
//! is in a version of the policy that is not in effect.

use std::sync::Arc;

use super::{PolicyError, ResolvePolicy, ResolvedPolicy};
use crate::{
    ir::GuardScope,
    resource::{
        CreationOrder, Entry, Key, Name, Resource, Role, Section,
        observed::TerminatingNamespace,
        targets::{Target, TargetObjects, Targets},
    },
    transform::{Context, engine::context::Query, permission},
};

/// The attachment of one policy to one object, or to a section (listener, rule or port) of it.
#[derive(Clone, PartialEq)]
pub(in crate::transform) struct PolicyAttachment {
    pub(super) policy: Key,
    section: Option<Name>,
    /// Whether all targeted sections carry TCP, TLS or UDP traffic rather than HTTP.
    pub(super) is_for_streams: bool,
    /// Set if the policy was meant for the object but cannot attach to it.
    pub(super) error: Option<PolicyError>,
}

/// The policies whose targets are equally specific, the oldest first.
pub(in crate::transform) type PolicyLevel = Vec<PolicyAttachment>;

/// All policies on one object, the oldest first.
#[derive(Default, PartialEq)]
pub(in crate::transform) struct AttachedPolicies(Vec<PolicyAttachment>);

impl AttachedPolicies {
    /// Finds the policies on `object`, whose listeners, rules or ports are `sections`.
    pub fn to(cx: &mut Context<'_>, object: &Entry, sections: &[Section]) -> Self {
        let key = &object.key;
        let mut policies = cx.indexed_policies(&Targets::index_key_for_name(key));
        let selecting = cx.query(FindSelectorPolicies(key.namespace.clone()));
        for (policy, targets) in &selecting.policies {
            if targets.all.iter().any(|it| may_target(cx, policy, it, object)) {
                policies.extend(cx.entry(policy));
            }
        }
        // A policy whose targets cannot be parsed sorts after those known to target the object.
        let is_unreadable =
            |it: &Entry| targets(it).all(|it| it.objects == TargetObjects::Unreadable);
        policies
            .sort_by_cached_key(|it| (is_unreadable(it), CreationOrder::new(&it.key, it.created)));
        policies.dedup_by_key(|it| &it.key);
        let mut attachments = Vec::from_iter(selecting.namespace_deletion.clone());
        for policy in policies {
            let candidate = AttachCandidate { policy, object, sections };
            for version in policy.versions() {
                for target in targets(version) {
                    attachments.extend(candidate.attach(cx, version, target));
                }
            }
        }
        Self(attachments)
    }

    /// Finds the policies on an object whose sections can be read from its `spec`.
    pub fn to_object(cx: &mut Context<'_>, object: &Entry) -> Self {
        let sections = cx.catalog().sections(object).unwrap_or_default();
        Self::to(cx, object, &sections)
    }

    /// The policies that target the whole object rather than a section.
    pub fn on_whole_object(&self) -> PolicyLevel {
        self.0.iter().filter(|it| it.section.is_none()).cloned().collect()
    }

    /// The policies that target a section whose name is `wanted`.
    pub fn on_section(&self, wanted: impl Fn(&Name) -> bool) -> PolicyLevel {
        self.0.iter().filter(|it| it.section.as_ref().is_some_and(&wanted)).cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.0.iter().map(|it| it.policy.clone())
    }
}

impl PolicyAttachment {
    /// An attachment with no `targetRef`, as when a rule references the policy in a filter.
    pub(super) fn from_reference(policy: &Key) -> Self {
        Self { policy: policy.clone(), section: None, is_for_streams: false, error: None }
    }
}

pub(super) fn targets(policy: &Entry) -> impl Iterator<Item = &Target> {
    policy.targets.iter().flat_map(|it| &it.all)
}

/// Whether `target`, one of the targets of `policy`, refers to `object` or may have been meant to.
pub(super) fn may_target(
    cx: &mut Context<'_>,
    policy: &Key,
    target: &Target,
    object: &Entry,
) -> bool {
    let key = &object.key;
    if !target.may_match(policy, object, cx.catalog()) {
        return false;
    }
    match &target.objects {
        TargetObjects::Selected(_, namespaces) => {
            permission::allows_namespace(cx, namespaces, &policy.namespace, &key.namespace)
                && permission::check_reference(cx, policy, key).is_ok()
        }
        TargetObjects::Named(_) | TargetObjects::Unreadable => true,
    }
}

/// A policy and an object that it may target.
struct AttachCandidate<'s> {
    policy: &'s Entry,
    object: &'s Entry,
    sections: &'s [Section],
}

impl AttachCandidate<'_> {
    /// Attaches one `target` of one `version` of the policy. Returns `None` if it does not concern
    /// the object, and an attachment with an error if it was meant to attach but cannot.
    fn attach(
        &self,
        cx: &mut Context<'_>,
        version: &Entry,
        target: &Target,
    ) -> Option<PolicyAttachment> {
        let (policy, key) = (&self.policy.key, &self.object.key);
        may_target(cx, policy, target, self.object).then_some(())?;
        let targeted = Vec::from_iter(
            self.sections.iter().filter(|it| target.section.is_none() || it.name == target.section),
        );
        let attachment = PolicyAttachment {
            policy: policy.clone(),
            section: target.section.clone().filter(|_| !targeted.is_empty()),
            is_for_streams: !targeted.is_empty() && targeted.iter().all(|it| it.is_stream),
            error: None,
        };
        let (catalog, is_in_effect) = (cx.catalog(), std::ptr::eq(version, self.policy));
        if !(cx.policy_type(policy.kind).can_target)(key.kind, catalog.role(key.kind)) {
            // Decide by the policy's kind, since resolving the policy could lead back to this
            // object.
            let is_guard = target.is_of(key.kind) && catalog.role(policy.kind) == Role::Guard;
            let error = PolicyError::invalid(
                format!("this kind of policy cannot target a {}", key.kind.name),
                GuardScope::Connections,
            );
            return is_guard.then_some(PolicyAttachment { error: Some(error), ..attachment });
        }
        let cause = match &target.section {
            _ if !is_in_effect && self.is_covered(version, target) => return None,
            _ if !is_in_effect => {
                format!("a version of the policy that is not in effect may have a guard for {key}")
            }
            _ if target.objects == TargetObjects::Unreadable => return Some(attachment),
            _ if !target.is_of(key.kind) => {
                format!(
                    "the policy targets a {}, which may be a misspelt reference to {key}",
                    target.full_kind()
                )
            }
            _ if matches!(&target.objects, TargetObjects::Named(name) if *name != key.name) => {
                format!("the name of the policy's target differs from {key} only in letter case")
            }
            Some(name) if targeted.is_empty() => {
                format!("the policy's sectionName {name} matches no section of {key}")
            }
            _ => return Some(attachment),
        };
        let closes = match is_in_effect {
            true => cx.query(ResolvePolicy(policy.clone(), None)).guard_scope(),
            false => ResolvedPolicy::of(cx, version, version.error.is_none(), None).guard_scope(),
        };
        Some(PolicyAttachment { error: Some(PolicyError::invalid(cause, closes)), ..attachment })
    }

    /// Whether the version in effect also has `target`, and sets every field that `version` sets.
    fn is_covered(&self, version: &Entry, target: &Target) -> bool {
        self.policy.targets.iter().zip(&version.targets).all(|(served, other)| {
            served.all.contains(target) && other.fields.iter().all(|it| served.fields.contains(it))
        })
    }
}

/// The query for the policies that may select objects in a namespace without naming them.
#[derive(PartialEq, Eq, Hash)]
struct FindSelectorPolicies(Name);

#[derive(PartialEq)]
struct SelectorPolicies {
    /// One entry for each version of each policy.
    policies: Vec<(Key, Arc<Targets>)>,
    /// Closes the whole namespace if it is being deleted and its policies are therefore unknown.
    namespace_deletion: Option<PolicyAttachment>,
}

impl Query for FindSelectorPolicies {
    type Answer = SelectorPolicies;

    fn answer(&self, cx: &mut Context<'_>) -> SelectorPolicies {
        let indexed = [&self.0, &Name::default()]
            .map(|it| cx.indexed_policies(&Targets::index_key_for_selectors(it)));
        let versions = indexed.into_iter().flatten().flat_map(Entry::versions);
        let namespace_deletion =
            cx.entry(&Key::cluster_scoped(TerminatingNamespace::KIND, &self.0)).map(|it| {
                let cause = "the namespace is being deleted, and its policies may already be gone";
                PolicyAttachment {
                    error: Some(PolicyError::invalid(cause, GuardScope::Connections)),
                    ..PolicyAttachment::from_reference(&it.key)
                }
            });
        SelectorPolicies {
            policies: versions
                .filter_map(|it| Some((it.key.clone(), it.targets.clone()?)))
                .collect(),
            namespace_deletion,
        }
    }
}
