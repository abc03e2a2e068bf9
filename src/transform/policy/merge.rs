//! Merges the policies on the way of a request by each dialect's rule, and resolves those that count.

use std::sync::Arc;

use super::{
    Effect, Fault, Merge, Resolution, Resolve,
    attach::{Level, Link},
};
use crate::{
    ir::{Fence, Guards},
    resource::{Key, Kind},
    status::Refusal,
    transform::Context,
};

/// The policies that count, the most general first. Those of different kinds all do.
#[derive(Default)]
pub(in crate::transform) struct Merged {
    pub(super) policies: Vec<(Link, Arc<Resolution>)>,
    /// Each with its policy.
    faults: Vec<(Key, Fault)>,
}

impl Merged {
    /// `levels` run from the most general target to the most specific.
    pub fn of(cx: &mut Context<'_>, levels: &[&Level], fence: Option<&Arc<Fence>>) -> Self {
        Self::of_some(cx, levels, fence, |_| true)
    }

    /// The same, for the kinds that are `wanted`.
    pub fn of_some(
        cx: &mut Context<'_>,
        levels: &[&Level],
        fence: Option<&Arc<Fence>>,
        wanted: impl Fn(Kind) -> bool,
    ) -> Self {
        let mut this = Self::default();
        for link in levels.iter().copied().flatten().filter(|it| wanted(it.policy.kind)) {
            let key = &link.policy;
            if let Some(fault) = &link.fault {
                this.faults.push((key.clone(), fault.clone()));
                continue;
            }
            let counts = match cx.dialect(key.kind).merge {
                Merge::Stack => true,
                Merge::MostSpecific => winner(levels, key.kind) == Some(key),
            };
            match this.policies.iter_mut().find(|(it, _)| it.policy == *key) {
                Some((earlier, _)) => earlier.is_for_streams |= link.is_for_streams,
                None if counts => {
                    let resolution = cx.ask(Resolve(key.clone(), fence.cloned()));
                    this.faults.extend(resolution.fault.clone().map(|it| (key.clone(), it)));
                    this.policies.push((link.clone(), resolution));
                }
                None => {}
            }
        }
        this
    }

    /// Why `traffic` must not be served, if a policy that guards it cannot be honoured.
    pub fn closure(&self, traffic: Guards, reason: &'static str) -> Option<Refusal> {
        let (policy, fault) = self.faults.iter().find(|(_, it)| it.closes >= traffic)?;
        Some(Refusal::new(reason, &fault.why.message).at(policy))
    }

    /// Whether any of them keeps some requests out, or was meant to.
    pub fn guards(&self) -> bool {
        let closes = self.faults.iter().map(|(_, it)| it.closes);
        closes
            .chain(self.policies.iter().map(|(_, it)| it.guards()))
            .any(|it| it != Guards::Nothing)
    }

    /// Each with its policy.
    pub fn effects(&self) -> impl Iterator<Item = (&Key, &Effect)> {
        self.policies.iter().map(|(link, it)| (&link.policy, &it.effect))
    }

    /// The policies and backends that they use in turn.
    pub fn used(&self) -> impl Iterator<Item = Key> {
        self.policies.iter().flat_map(|(_, it)| &it.used).cloned()
    }
}

/// The policy of `kind` that counts under [`Merge::MostSpecific`].
pub(super) fn winner<'l>(levels: &[&'l Level], kind: Kind) -> Option<&'l Key> {
    let mut links = levels.iter().rev().copied().flatten();
    links.find(|it| it.policy.kind == kind && it.fault.is_none()).map(|it| &it.policy)
}
