//! The policy engine: attaches, merges and applies policies of every kind, and reports their
//! status.
//!
//! ```text
//! target ─► attach (find its policies) ─► merge (by each kind's strategy) ─► resolve
//!                                                                              │ PolicyEffect
//!           rules (apply to route rules, or drop or close them) ◄──────────────┤
//!           report (the policy's ancestor status) ◄────────────────────────────┘
//! ```
//!
//! Each kind of policy implements [`PolicyType`], which only maps its fields to a [`PolicyEffect`].
//! If a guard cannot be applied, the traffic that it was meant to protect is closed.
//!
//! # Example: a rate limit
//!
//! 1. `resource::chancery::traffic_policy` parses the `rateLimits` of a TrafficPolicy.
//! 2. [`attach`] finds the policies that target a Gateway, listener, route or rule.
//! 3. [`merge`] orders them from the most general target to the most specific. TrafficPolicies use
//!    [`MergeStrategy::Stack`], so a request has to be within the limits of all of them.
//! 4. [`traffic`] resolves each policy. It calls [`super::feature::rate_limit`] to validate each
//!    limit and build a [`crate::ir::RateLimit`].
//! 5. [`rules`] adds the limits to the features of each route rule. If a limit is invalid, the rule
//!    responds with 500, and the route gets `ResolvedRefs=False` with the reason `InvalidPolicy`.
//! 6. [`report`] sets the policy's own conditions from the same [`ResolvedPolicy`]. An invalid
//!    limit gives `Accepted=False` with the reason `Invalid`.
//! 7. `translate::http::rate_limit` configures Envoy's `local_ratelimit` filter.
//!
//! An API's `basic-ratelimit` is not a policy object and skips this engine. It is parsed in
//! `resource::api::policies`, and `transform::api::policies` builds the same IR type from it.

mod attach;
mod merge;
mod report;
mod rules;
pub(super) mod traffic;
pub(super) mod unsupported;

use std::sync::Arc;

pub(super) use attach::{AttachedPolicies, PolicyLevel};
pub(super) use merge::MergedPolicies;
pub(super) use report::{report_status, set_conditions};
pub(super) use rules::{BaseRules, RoutePolicies, RuleMetadata};

use super::{
    Context,
    backend::{NO_CLIENT_CERTIFICATE, Resolver},
    engine::context::Query,
};
use crate::{
    ir::{Action, ClientTls, ClusterSettings, EgressPolicy, Feature, GuardScope, Tracing},
    resource::{Entry, Key, Kind, Object, Resource, Role},
    status::Refusal,
};

/// A kind of policy. Register it with `Registry::with_policy`.
pub(super) trait PolicyType: Resource {
    const MERGE: MergeStrategy;
    /// Whether other controllers also handle this kind. If so, a policy that targets none of
    /// Chancery's objects is assumed to belong to another controller.
    const IS_SHARED: bool = false;

    /// Whether a policy of this kind can target objects of `kind`.
    fn can_target(kind: Kind, role: Role) -> bool;

    /// Fails if this particular object cannot be a target, although `can_target` allows its kind.
    fn check_target(_cx: &mut Context<'_>, _target: &Entry) -> Result<(), Refusal> {
        Ok(())
    }

    /// Maps the policy's fields to `effect`. After an error, whatever is already in `effect` still
    /// applies to the traffic that the error does not close.
    fn resolve(
        resolver: &mut Resolver<'_, '_>,
        policy: Object<'_, Self>,
        effect: &mut PolicyEffect,
    ) -> Result<(), PolicyError>;
}

/// How policies of one kind combine when several of them apply to a request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MergeStrategy {
    /// All apply, from the most general target to the most specific.
    Stack,
    /// Only one applies: the oldest of those with the most specific target.
    MostSpecific,
}

/// The IR that a policy contributes to its targets.
#[derive(Default, PartialEq)]
pub(super) struct PolicyEffect {
    /// The features to add to route rules.
    pub features: Vec<Feature>,
    /// The features that set the upstream credential, after all other changes to the request.
    pub credential: Vec<Feature>,
    /// The Secret that holds the upstream credential.
    pub credential_secret: Option<Key>,
    /// A redirect or direct response that replaces a rule's backends.
    pub action: Option<Action>,
    /// TLS to a backend.
    pub tls: Option<ClientTls>,
    /// Settings for a backend's cluster, such as load balancing and health checks.
    pub cluster_settings: Option<ClusterSettings>,
    /// Tracing on a Gateway's listeners.
    pub tracing: Option<Tracing>,
}

impl PolicyEffect {
    pub fn is_guard(&self) -> bool {
        self.guard_scope() != GuardScope::Nothing
    }

    fn guard_scope(&self) -> GuardScope {
        let responds_with_error = self.action.as_ref().is_some_and(Action::is_error_response);
        let own = [
            responds_with_error.then_some(GuardScope::Requests),
            self.tls.as_ref().map(|_| GuardScope::Connections),
        ];
        self.features
            .iter()
            .map(|it| it.guard_scope())
            .chain(own.into_iter().flatten())
            .max()
            .unwrap_or(GuardScope::Nothing)
    }
}

/// Why a policy cannot be applied, and which traffic is closed as a result.
#[derive(Clone, PartialEq)]
pub(super) struct PolicyError {
    pub cause: Refusal,
    pub closes: GuardScope,
}

impl PolicyError {
    pub fn invalid(message: impl Into<String>, closes: GuardScope) -> Self {
        Self { cause: Refusal::new("Invalid", message), closes }
    }
}

/// Returns `None` for an entry that has no `spec`.
type ResolveEntry =
    fn(&mut Resolver<'_, '_>, &Entry, &mut PolicyEffect) -> Option<Result<(), PolicyError>>;

/// A type-erased [`PolicyType`], so that the registry can hold those of all kinds.
#[derive(Clone, Copy)]
pub(super) struct AnyPolicyType {
    merge: MergeStrategy,
    is_shared: bool,
    can_target: fn(Kind, Role) -> bool,
    check_target: fn(&mut Context<'_>, &Entry) -> Result<(), Refusal>,
    resolve: ResolveEntry,
}

impl AnyPolicyType {
    pub fn of<P: PolicyType>() -> Self {
        Self {
            merge: P::MERGE,
            is_shared: P::IS_SHARED,
            can_target: P::can_target,
            check_target: P::check_target,
            resolve: |resolver, entry, effect| Some(P::resolve(resolver, entry.typed()?, effect)),
        }
    }
}

/// A policy with all its references resolved. It is shared by all of the policy's targets.
#[derive(PartialEq)]
pub(super) struct ResolvedPolicy {
    pub effect: PolicyEffect,
    pub error: Option<PolicyError>,
    /// The references that could not be resolved, for the `ResolvedRefs` condition.
    unresolved: Vec<Refusal>,
    /// The other policies and the backends that this policy uses.
    used: Vec<Key>,
}

impl ResolvedPolicy {
    /// Resolves one version of a policy. Unless it `is_valid`, it has no effect except to close all
    /// traffic that a policy of its kind could guard.
    fn of(
        cx: &mut Context<'_>,
        policy: &Entry,
        is_valid: bool,
        egress_policy: Option<&Arc<EgressPolicy>>,
    ) -> Self {
        let (policy_type, role) =
            (cx.policy_type(policy.key.kind), cx.catalog().role(policy.key.kind));
        let (mut resolver, mut effect) = (
            Resolver::new(cx, &policy.key, NO_CLIENT_CERTIFICATE).with_egress_policy(egress_policy),
            PolicyEffect::default(),
        );
        let outcome =
            is_valid.then(|| (policy_type.resolve)(&mut resolver, policy, &mut effect)).flatten();
        let closes =
            if role == Role::Guard { GuardScope::Connections } else { GuardScope::Nothing };
        let error = outcome
            .unwrap_or_else(|| {
                Err(PolicyError::invalid("the policy's spec failed validation", closes))
            })
            .err();
        Self { effect, error, unresolved: resolver.unresolved, used: resolver.used }
    }

    /// Whether the policy has a guard that works on HTTP requests but not on connections.
    fn guards_requests_only(&self) -> bool {
        let features = self.effect.features.iter().map(|it| it.guard_scope());
        self.guard_scope() == GuardScope::Requests
            || features
                .chain(self.error.as_ref().map(|it| it.closes))
                .any(|it| it == GuardScope::Requests)
    }

    /// The traffic to close on a target where the policy was meant to apply but cannot.
    fn guard_scope(&self) -> GuardScope {
        self.effect
            .guard_scope()
            .max(self.error.as_ref().map_or(GuardScope::Nothing, |it| it.closes))
    }
}

/// The query that resolves the policy with this key. The egress policy is set when the policy is
/// used on a tenant's Gateway.
#[derive(PartialEq, Eq, Hash)]
struct ResolvePolicy(Key, Option<Arc<EgressPolicy>>);

impl Query for ResolvePolicy {
    type Answer = ResolvedPolicy;

    fn answer(&self, cx: &mut Context<'_>) -> ResolvedPolicy {
        match cx.entry(&self.0) {
            Some(policy) => ResolvedPolicy::of(cx, policy, policy.has_valid_spec, self.1.as_ref()),
            None => {
                let error = Some(PolicyError::invalid(
                    "the policy does not exist",
                    GuardScope::Connections,
                ));
                ResolvedPolicy {
                    effect: PolicyEffect::default(),
                    error,
                    unresolved: Vec::new(),
                    used: Vec::new(),
                }
            }
        }
    }
}
