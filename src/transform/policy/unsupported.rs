//! Policies that Chancery recognises but does not implement: Envoy Gateway's, and those of unknown
//! kinds. Each is reported as `Unsupported`, and closes its targets if it may contain a guard.

use super::{MergeStrategy, PolicyEffect, PolicyError, PolicyType};
use crate::{
    ir::GuardScope,
    resource::{
        Kind, Object, Resource, Role,
        envoy_gateway::{Policy, PolicyKind},
        targets::UnknownPolicy,
    },
    status::Refusal,
    transform::backend::Resolver,
};

const UNSUPPORTED: &str = "Unsupported";

impl<K: PolicyKind> PolicyType for Policy<K> {
    /// A guard closes its targets even where a more specific policy would override it.
    const MERGE: MergeStrategy = MergeStrategy::Stack;
    const IS_SHARED: bool = true;

    fn can_target(_: Kind, role: Role) -> bool {
        role.is_policy_target()
    }

    fn resolve(
        _: &mut Resolver<'_, '_>,
        policy: Object<'_, Self>,
        _: &mut PolicyEffect,
    ) -> Result<(), PolicyError> {
        let Self { fields, guards, unknown, .. } = policy.spec();
        let causes = guards.iter().map(|it| format!("spec.{it} is a guard"));
        let causes = Vec::from_iter(
            causes.chain(unknown.iter().map(|it| format!("spec.{it} is an unknown field"))),
        );
        let (closes, outcome) = match causes.is_empty() {
            true => (GuardScope::Nothing, "It has no effect".into()),
            false => {
                let guards_requests_only = unknown.is_empty()
                    && guards.iter().all(|it| K::HTTP_ONLY_GUARDS.contains(&it.as_str()));
                let closes = if guards_requests_only {
                    GuardScope::Requests
                } else {
                    GuardScope::Connections
                };
                (closes, format!("Its targets are closed, since {}", causes.join(", and ")))
            }
        };
        let message = format!(
            "Envoy Gateway's {} is not supported, nor any of its fields ({}). {outcome}",
            Self::KIND.name,
            fields.join(", ")
        );
        Err(PolicyError { cause: Refusal::new(UNSUPPORTED, message), closes })
    }
}

impl PolicyType for UnknownPolicy {
    const MERGE: MergeStrategy = MergeStrategy::Stack;
    const IS_SHARED: bool = true;

    fn can_target(_: Kind, role: Role) -> bool {
        role.is_policy_target()
    }

    fn resolve(
        _: &mut Resolver<'_, '_>,
        policy: Object<'_, Self>,
        _: &mut PolicyEffect,
    ) -> Result<(), PolicyError> {
        let message = format!(
            "This policy may be a guard, so its targets are closed: {}",
            policy.spec().cause
        );
        Err(PolicyError {
            cause: Refusal::new(UNSUPPORTED, message),
            closes: GuardScope::Connections,
        })
    }
}
