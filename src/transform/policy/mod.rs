//! The one engine through which every policy goes, of whichever kind.
//!
//! ```text
//! target ─► attach (which policies?) ─► merge (by each dialect's rule) ─► resolve ─► Effect
//!                                                                            │
//!           rules (apply, drop or close) ◄───────────────────────────────────┤
//!           report (ancestor status) ◄───────────────────────────────────────┘
//! ```
//!
//! A [`Dialect`] only maps the fields of its kind to an [`Effect`]. Whatever a guard was meant for
//! is closed if it cannot be served with that guard.

mod attach;
mod merge;
mod report;
mod rules;
pub(super) mod traffic;
pub(super) mod unsupported;

use std::sync::Arc;

pub(super) use attach::{Attached, Level};
pub(super) use merge::Merged;
pub(super) use report::{report, state};
pub(super) use rules::{Drafts, RoutePolicies, RuleDraft};

use super::{Context, backend::Resolver, engine::context::Query};
use crate::{
    ir::{Action, ClientTls, Feature, Fence, Guards, Tracing, Tuning},
    resource::{Entry, Key, Kind, Object, Resource, Role},
    status::Refusal,
};

/// A kind of policy. Register it with `Registry::with_policy`.
pub(super) trait Dialect: Resource {
    const MERGE: Merge;
    /// Whether other controllers serve this kind too, so that one with no target of ours is theirs.
    const IS_SHARED: bool = false;

    fn can_target(kind: Kind, role: Role) -> bool;

    /// Says why one object of such a kind takes no policy of this kind, if it does not.
    fn check_target(_cx: &mut Context<'_>, _target: &Entry) -> Result<(), Refusal> {
        Ok(())
    }

    /// Fills `effect`. What is in it counts even after a fault, wherever that closes nothing.
    fn resolve(
        resolver: &mut Resolver<'_, '_>,
        policy: Object<'_, Self>,
        effect: &mut Effect,
    ) -> Result<(), Fault>;
}

/// How the policies of one kind combine, where several are on the way of a request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Merge {
    /// All apply, from the most general target to the most specific.
    Stack,
    /// One applies: of those with the most specific target, the oldest.
    MostSpecific,
}

/// What a policy asks for.
#[derive(Default, PartialEq)]
pub(super) struct Effect {
    /// For routes.
    pub features: Vec<Feature>,
    /// These come after all other changes to the request.
    pub credential: Vec<Feature>,
    /// The Secret that they come from.
    pub credential_source: Option<Key>,
    pub action: Option<Action>,
    /// For backends.
    pub tls: Option<ClientTls>,
    pub tuning: Option<Tuning>,
    /// For listeners.
    pub tracing: Option<Tracing>,
}

impl Effect {
    pub fn is_guard(&self) -> bool {
        self.guards() != Guards::Nothing
    }

    fn guards(&self) -> Guards {
        let refuses = self.action.as_ref().is_some_and(Action::is_refusal);
        let own =
            [refuses.then_some(Guards::Requests), self.tls.as_ref().map(|_| Guards::Connections)];
        self.features
            .iter()
            .map(|it| it.guards())
            .chain(own.into_iter().flatten())
            .max()
            .unwrap_or(Guards::Nothing)
    }
}

/// Why a policy cannot be honoured, and what is closed for that.
#[derive(Clone, PartialEq)]
pub(super) struct Fault {
    pub why: Refusal,
    pub closes: Guards,
}

impl Fault {
    pub fn invalid(message: impl Into<String>, closes: Guards) -> Self {
        Self { why: Refusal::new("Invalid", message), closes }
    }
}

/// Returns `None` for an entry that has no `spec`.
type ResolveEntry = fn(&mut Resolver<'_, '_>, &Entry, &mut Effect) -> Option<Result<(), Fault>>;

/// A [`Dialect`] of any type.
#[derive(Clone, Copy)]
pub(super) struct AnyDialect {
    merge: Merge,
    is_shared: bool,
    can_target: fn(Kind, Role) -> bool,
    check_target: fn(&mut Context<'_>, &Entry) -> Result<(), Refusal>,
    resolve: ResolveEntry,
}

impl AnyDialect {
    pub fn of<D: Dialect>() -> Self {
        Self {
            merge: D::MERGE,
            is_shared: D::IS_SHARED,
            can_target: D::can_target,
            check_target: D::check_target,
            resolve: |resolver, entry, effect| Some(D::resolve(resolver, entry.typed()?, effect)),
        }
    }
}

/// A policy with all that it names looked up. All its targets share it.
#[derive(PartialEq)]
pub(super) struct Resolution {
    pub effect: Effect,
    pub fault: Option<Fault>,
    unresolved: Vec<Refusal>,
    /// The policies and backends that it uses in turn.
    used: Vec<Key>,
}

impl Resolution {
    /// Resolves one version of a policy, which is `is_valid` or else closes all that its kind can.
    fn of(
        cx: &mut Context<'_>,
        policy: &Entry,
        is_valid: bool,
        fence: Option<&Arc<Fence>>,
    ) -> Self {
        let (dialect, role) = (cx.dialect(policy.key.kind), cx.catalog().role(policy.key.kind));
        let (mut resolver, mut effect) =
            (Resolver::new(cx, &policy.key, &Ok(None)).within(fence), Effect::default());
        let outcome =
            is_valid.then(|| (dialect.resolve)(&mut resolver, policy, &mut effect)).flatten();
        let closes = if role == Role::Guard { Guards::Connections } else { Guards::Nothing };
        let fault = outcome.unwrap_or_else(|| Err(Fault::invalid("it is invalid", closes))).err();
        Self { effect, fault, unresolved: resolver.unresolved, used: resolver.used }
    }

    /// Whether it has a guard that can do nothing about connections.
    fn guards_requests_only(&self) -> bool {
        let features = self.effect.features.iter().map(|it| it.guards());
        self.guards() == Guards::Requests
            || features
                .chain(self.fault.as_ref().map(|it| it.closes))
                .any(|it| it == Guards::Requests)
    }

    /// What must be closed where it was meant to apply and does not.
    fn guards(&self) -> Guards {
        self.effect.guards().max(self.fault.as_ref().map_or(Guards::Nothing, |it| it.closes))
    }
}

/// The fence is that of the tenant whose Gateway the policy is used on.
#[derive(PartialEq, Eq, Hash)]
struct Resolve(Key, Option<Arc<Fence>>);

impl Query for Resolve {
    type Answer = Resolution;

    fn answer(&self, cx: &mut Context<'_>) -> Resolution {
        match cx.entry(&self.0) {
            Some(policy) => Resolution::of(cx, policy, policy.sound, self.1.as_ref()),
            None => {
                let fault = Some(Fault::invalid("it does not exist", Guards::Connections));
                Resolution {
                    effect: Effect::default(),
                    fault,
                    unresolved: Vec::new(),
                    used: Vec::new(),
                }
            }
        }
    }
}
