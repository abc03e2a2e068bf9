//! Which policy applies to a backend, and the status that all policies have.

use crate::{
    resource::{
        Entry, Key, Name, Object,
        gateway_api::{TargetRef, Targeting},
        kubernetes::Service,
    },
    status::{ACCEPTED, Condition, PARTIALLY_INVALID, RESOLVED_REFS, Refusal},
    store::Store,
    transform::Context,
};

/// The most senior policy for this port of `backend`, or else for all of it.
pub(super) fn applying<'a, P: Targeting>(
    policies: &[Object<'a, P>],
    backend: &Key,
    port: Option<&Name>,
) -> Option<Object<'a, P>> {
    winner(policies, backend, port).or_else(|| winner(policies, backend, None))
}

/// The same, for those who look on from outside a pass.
pub(crate) fn policy_of<P: Targeting>(
    store: &Store,
    backend: &Key,
    port: Option<&Name>,
) -> Option<Key> {
    let mut policies: Vec<Object<'_, P>> =
        store.filed(P::KIND, backend).filter_map(Entry::typed).collect();
    policies.sort_by_cached_key(|policy| policy.seniority());
    applying(&policies, backend, port).map(|policy| policy.key().clone())
}

/// The most senior of the policies that target exactly this section of `backend`.
fn winner<'a, P: Targeting>(
    policies: &[Object<'a, P>],
    backend: &Key,
    section: Option<&Name>,
) -> Option<Object<'a, P>> {
    let is_meant = |target: &TargetRef| {
        target.meant(&backend.namespace).as_ref() == Some(backend)
            && target.section_name.as_ref().map(|name| &name.0) == section
    };
    policies.iter().copied().find(|policy| policy.spec().targets().iter().any(is_meant))
}

pub(in crate::transform) fn missing(message: String) -> Refusal {
    Refusal::new("TargetNotFound", message)
}

/// Requires that `target` is a backend that exists, and that `policy` is the one for it.
pub(super) fn check<P: Targeting>(
    cx: &mut Context<'_>,
    policy: Object<'_, P>,
    target: &TargetRef,
) -> Result<(), Refusal> {
    let key = target.reference().backend(policy.namespace()).ok_or_else(|| {
        Refusal::new("Invalid", format!("a {} cannot be a target", target.reference().full_kind()))
    })?;
    let entry = cx.entry(&key).ok_or_else(|| missing(format!("{key} does not exist")))?;
    let section = target.section_name.as_ref().map(|name| &name.0);
    if let Some(name) = section
        && !entry
            .typed::<Service>()
            .is_some_and(|it| it.spec().ports.iter().any(|it| it.name == *name))
    {
        return Err(missing(format!("{key} has no port named {name}")));
    }
    match winner(&cx.filed::<P>(&key), &key, section).filter(|winner| winner.key() != policy.key())
    {
        Some(winner) => {
            Err(Refusal::new("Conflicted", format!("{} applies to {key}", winner.key())))
        }
        None => Ok(()),
    }
}

/// Reports on a policy, whose own settings are refused for `refusal`.
pub(in crate::transform) fn report<P: Targeting>(
    cx: &mut Context<'_>,
    policy: Object<'_, P>,
    check: impl Fn(&mut Context<'_>, Object<'_, P>, &TargetRef) -> Result<(), Refusal>,
    refusal: Option<Refusal>,
    unresolved: &[Refusal],
) {
    let targets = policy.spec().targets();
    let missed: Vec<_> = targets.iter().filter_map(|it| check(cx, policy, it).err()).collect();
    let (why, applies) = (Refusal::join(&missed), missed.len() < targets.len());
    state(cx, why.clone().filter(|_| !applies).or(refusal), unresolved);
    let partly = why.filter(|_| applies).map(|it| Condition::raised(PARTIALLY_INVALID, &it));
    cx.report.for_ancestors.extend(partly);
}

pub(super) fn state(cx: &mut Context<'_>, refusal: Option<Refusal>, unresolved: &[Refusal]) {
    cx.report.for_ancestors = vec![
        Condition::unless(ACCEPTED, refusal.as_ref()),
        Condition::unless(RESOLVED_REFS, Refusal::join(unresolved).as_ref()),
    ];
}
