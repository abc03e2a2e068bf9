//! The policies that are not honoured. Each is refused by name, and closes its targets if it may
//! hold a guard.

use super::{Dialect, Effect, Fault, Merge};
use crate::{
    ir::Guards,
    resource::{
        Kind, Object, Resource, Role,
        envoy_gateway::{Policy, PolicyKind},
        targets::UnknownPolicy,
    },
    status::Refusal,
    transform::backend::Resolver,
};

const UNSUPPORTED: &str = "Unsupported";

impl<K: PolicyKind> Dialect for Policy<K> {
    /// Where a more specific policy would replace a guard, the guard still closes.
    const MERGE: Merge = Merge::Stack;
    const IS_SHARED: bool = true;

    fn can_target(_: Kind, role: Role) -> bool {
        role.is_target()
    }

    fn resolve(
        _: &mut Resolver<'_, '_>,
        policy: Object<'_, Self>,
        _: &mut Effect,
    ) -> Result<(), Fault> {
        let Self { fields, guards, unknown, .. } = policy.spec();
        let causes = guards.iter().map(|it| format!("spec.{it} is a guard"));
        let causes = Vec::from_iter(
            causes.chain(unknown.iter().map(|it| format!("spec.{it} is an unknown field"))),
        );
        let (closes, outcome) = match causes.is_empty() {
            true => (Guards::Nothing, "It has no effect".into()),
            false => {
                let spares_streams = unknown.is_empty()
                    && guards.iter().all(|it| K::FOR_REQUESTS.contains(&it.as_str()));
                let closes = if spares_streams { Guards::Requests } else { Guards::Connections };
                (closes, format!("Its targets are closed, since {}", causes.join(", and ")))
            }
        };
        let message = format!(
            "Envoy Gateway's {} is not supported, nor any of its fields ({}). {outcome}",
            Self::KIND.name,
            fields.join(", ")
        );
        Err(Fault { why: Refusal::new(UNSUPPORTED, message), closes })
    }
}

impl Dialect for UnknownPolicy {
    const MERGE: Merge = Merge::Stack;
    const IS_SHARED: bool = true;

    fn can_target(_: Kind, role: Role) -> bool {
        role.is_target()
    }

    fn resolve(
        _: &mut Resolver<'_, '_>,
        policy: Object<'_, Self>,
        _: &mut Effect,
    ) -> Result<(), Fault> {
        let message =
            format!("It may be a guard, so its targets are closed: {}", policy.spec().cause);
        Err(Fault { why: Refusal::new(UNSUPPORTED, message), closes: Guards::Connections })
    }
}
