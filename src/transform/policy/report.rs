//! Computes the status of a policy of any kind: see [`report_status`].
//!
//! - `Accepted` is false if the policy attaches to none of its targets or cannot be resolved, for
//!   example because the period of a rate limit is too short.
//! - `ResolvedRefs` is false if a reference to a Secret or a backend cannot be resolved.
//! - `PartiallyInvalid` is set if the policy misses some of its targets, or has HTTP settings and
//!   targets TCP, TLS or UDP traffic.
//!
//! The `status` module copies these conditions into `status.ancestors`, once for each Gateway on
//! which the policy is used.

use super::{
    AnyPolicyType, AttachedPolicies, MergeStrategy, ResolvePolicy, ResolvedPolicy, attach, merge,
};
use crate::{
    ir::GuardScope,
    resource::{
        Entry, Key, Resource, Role, Section,
        kubernetes::Namespace,
        targets::{Target, TargetObjects},
    },
    status::{ACCEPTED, Condition, PARTIALLY_INVALID, RESOLVED_REFS, Refusal},
    transform::{Context, gateway},
};

/// Sets the conditions of `policy`, which are the same for each Gateway on which it is used.
pub(in crate::transform) fn report_status(policy: &Entry, cx: &mut Context<'_>) {
    let (policy_type, resolved) =
        (cx.policy_type(policy.key.kind), cx.query(ResolvePolicy(policy.key.clone(), None)));
    let mut check =
        TargetChecker { policy, policy_type, attached: 0, missed: Vec::new(), streams: Vec::new() };
    attach::targets(policy).for_each(|target| check.check_target(cx, target));
    let TargetChecker { attached, missed, streams, .. } = check;
    // Outside Kubernetes, a missing target cannot belong to another controller.
    let is_target_missing =
        !policy.is_in_cluster() && missed.iter().any(|it| it.reason == NOT_FOUND);
    cx.report.is_shared_with_other_controllers = policy_type.is_shared && !is_target_missing;
    let (missed, error) =
        (Refusal::join(&missed), resolved.error.as_ref().map(|it| it.cause.clone()));
    let (all_missed, some_missed) = if attached == 0 { (missed, None) } else { (None, missed) };
    // For another controller's kind, "not supported" matters more than a missing target.
    let refusal = if policy_type.is_shared { error.or(all_missed) } else { all_missed.or(error) };
    set_conditions(cx, refusal, &resolved.unresolved);
    let warnings = Vec::from_iter(
        some_missed.into_iter().chain(unsupported_protocol_warning(&resolved, &streams)),
    );
    cx.report
        .ancestor_conditions
        .extend(Refusal::join(&warnings).map(|it| Condition::true_because(PARTIALLY_INVALID, &it)));
}

/// Sets the `Accepted` and `ResolvedRefs` conditions of the policy that is being transformed.
pub(in crate::transform) fn set_conditions(
    cx: &mut Context<'_>,
    refusal: Option<Refusal>,
    unresolved: &[Refusal],
) {
    cx.report.ancestor_conditions = vec![
        Condition::true_unless(ACCEPTED, refusal.as_ref()),
        Condition::true_unless(RESOLVED_REFS, Refusal::join(unresolved).as_ref()),
    ];
}

/// Returns a warning if the policy has HTTP settings but some of its targets, listed in `streams`,
/// are TCP, TLS or UDP listeners or routes.
fn unsupported_protocol_warning(resolved: &ResolvedPolicy, streams: &[String]) -> Option<Refusal> {
    let effect = &resolved.effect;
    let mut features = effect.features.iter().chain(&effect.credential);
    let is_for_requests =
        effect.action.is_some() || features.any(|it| it.guard_scope() != GuardScope::Connections);
    let message = format!(
        "Only clientAddresses has an effect on targets that do not carry HTTP: {}",
        streams.join(", ")
    );
    (is_for_requests && !streams.is_empty()).then(|| Refusal::new("UnsupportedProtocol", message))
}

const NOT_FOUND: &str = "TargetNotFound";

/// Checks whether a policy attaches to each of its targets.
struct TargetChecker<'c> {
    policy: &'c Entry,
    policy_type: AnyPolicyType,
    /// The number of targets that the policy attaches to.
    attached: usize,
    /// Why the policy does not attach to each of the other targets.
    missed: Vec<Refusal>,
    /// The names of the targeted listeners and routes that do not carry HTTP.
    streams: Vec<String>,
}

impl TargetChecker<'_> {
    fn check_target(&mut self, cx: &mut Context<'_>, target: &Target) {
        let (home, can_target) = (&self.policy.key.namespace, self.policy_type.can_target);
        let known = cx.catalog().find(&target.group, &target.kind);
        let Some(known) = known.filter(|it| can_target(it.kind, it.descriptor.role)) else {
            let message = format!("this kind of policy cannot target a {}", target.full_kind());
            return self.missed.push(Refusal::new("Invalid", message));
        };
        let keys = match &target.objects {
            TargetObjects::Named(name) => vec![Key::new(known.kind, home, name)],
            // Selected objects need checking only if the policy can conflict with another.
            TargetObjects::Selected(..)
                if self.policy_type.merge == MergeStrategy::MostSpecific =>
            {
                cx.indexed_keys(known.kind, &Key::cluster_scoped(Namespace::KIND, home))
                    .cloned()
                    .collect()
            }
            TargetObjects::Selected(..) | TargetObjects::Unreadable => return self.attached += 1,
        };
        for key in keys {
            match cx.entry(&key) {
                None => self.missed.push(Refusal::new(NOT_FOUND, format!("{key} does not exist"))),
                Some(object) if attach::may_target(cx, &self.policy.key, target, object) => {
                    match self.check_object(cx, target, object) {
                        Ok(()) => self.attached += 1,
                        Err(refusal) => self.missed.push(refusal),
                    }
                }
                Some(_) => {}
            }
        }
    }

    fn check_object(
        &mut self,
        cx: &mut Context<'_>,
        target: &Target,
        object: &Entry,
    ) -> Result<(), Refusal> {
        let (key, role) = (&object.key, cx.catalog().role(object.key.kind));
        let of_gateway = (role == Role::Gateway).then(|| gateway::sections(cx, key)).flatten();
        let Some(sections) = of_gateway.or_else(|| cx.catalog().sections(object)) else {
            return Ok(());
        };
        let is_meant = |it: &&Section| target.section.is_none() || it.name == target.section;
        if let Some(name) = &target.section
            && !sections.iter().any(|it| is_meant(&it))
        {
            let part = if role == Role::Backend { "port" } else { "listener or rule" };
            return Err(Refusal::new(NOT_FOUND, format!("{key} has no {part} named {name}")));
        }
        let streams = sections.iter().filter(is_meant).filter(|it| it.is_stream);
        self.streams.extend(streams.map(|it| it.name.as_ref().unwrap_or(&key.name).to_string()));
        (self.policy_type.check_target)(cx, object)?;
        if self.policy_type.merge == MergeStrategy::Stack {
            return Ok(());
        }
        let attached = AttachedPolicies::to(cx, object, &sections);
        let candidates = target.section.as_ref().map_or_else(
            || attached.on_whole_object(),
            |name| attached.on_section(|it| it == name),
        );
        match merge::most_specific_policy(&[&candidates], self.policy.key.kind)
            .filter(|it| **it != self.policy.key)
        {
            Some(winner) => {
                Err(Refusal::new("Conflicted", format!("{winner} takes precedence on {key}")))
            }
            None => Ok(()),
        }
    }
}
