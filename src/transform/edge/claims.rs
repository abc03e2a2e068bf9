//! Decides which tenant holds each custom hostname.
//!
//! A listener with a verified custom hostname has a [`HostnameClaim`]. [`resolve_conflicts`]
//! rejects the listeners whose claims lose, and [`record_claims`] saves the claims that won.

use std::collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry::*};

use super::{domain, load_history, save_history};
use crate::{
    ir::Host,
    resource::{
        Entry, Name,
        edge::{EdgeHistory, HOSTNAMES_CLAIMED},
    },
    status::{Condition, ConditionStatus, Refusal},
    transform::{Context, gateway::ListenerCandidate},
};

pub(in crate::transform) const HOSTNAME_IN_USE: &str = "HostnameInUse";

/// The hostnames that several namespaces claim, each with those namespaces in order of precedence.
pub(in crate::transform) type ContestedHostnames = BTreeMap<Host, Vec<Name>>;

/// A listener's claim to a custom hostname that has passed domain verification.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::transform) struct HostnameClaim {
    /// Whether the listener's Gateway or HTTPProxy is recorded as holding the hostname.
    pub is_recorded: bool,
    /// Whether the platform provides the listener's certificate, rather than the tenant.
    pub uses_platform_certificate: bool,
}

impl ListenerCandidate {
    /// The listener's claim, if the listener is served or is only waiting for a certificate.
    pub fn active_claim(&self) -> Option<HostnameClaim> {
        self.claim.filter(|_| self.refusal().is_none())
    }
}

/// Assigns each hostname to one namespace on all ports, and on each port to one listener of that
/// namespace. The other listeners get `HostnameInUse`. `listeners` must be ordered oldest first.
pub(in crate::transform) fn resolve_conflicts(
    cx: &mut Context<'_>,
    listeners: &mut [&mut ListenerCandidate],
) -> ContestedHostnames {
    let mut claimants: Vec<_> =
        listeners.iter_mut().filter_map(|it| Some((it.active_claim()?, it))).collect();
    claimants.sort_by_key(|(claim, _)| !claim.is_recorded);
    let mut contested = ContestedHostnames::new();
    for (_, listener) in &claimants {
        let tenants = contested.entry(listener.host.clone()).or_default();
        let namespace = &listener.owner.namespace;
        tenants.extend((!tenants.contains(namespace)).then(|| namespace.clone()));
    }
    contested.retain(|_, tenants| tenants.len() > 1);
    let winners = contested
        .iter()
        .map(|(host, tenants)| (host.clone(), domain::choose_owner(cx, host, tenants).clone()));
    let (mut tenants, mut holders) = (HashMap::<_, _>::from_iter(winners), HashMap::new());
    for (_, listener) in claimants {
        let (host, namespace) = (listener.host.clone(), &listener.owner.namespace);
        // The message must not reveal who the other tenant is.
        let message =
            if tenants.entry(host.clone()).or_insert_with(|| namespace.clone()) != namespace {
                format!("another tenant holds {host}")
            } else {
                match holders.entry((host.clone(), listener.port_number)) {
                    Occupied(holder) => format!("{} holds {host}", holder.get()),
                    Vacant(free) => {
                        free.insert(listener.owner.clone());
                        continue;
                    }
                }
            };
        listener.outcome = Err(Refusal::new(HOSTNAME_IN_USE, message));
        listener.unresolved.clear();
    }
    contested
}

/// The hostnames that `listeners` hold.
pub(in crate::transform) fn claimed_hostnames(listeners: &[ListenerCandidate]) -> BTreeSet<Name> {
    listeners
        .iter()
        .filter(|it| it.active_claim().is_some())
        .map(|it| it.host.as_str().into())
        .collect()
}

/// Records a Gateway's claims in its `HostnamesClaimed` condition and in the database.
pub(in crate::transform) fn record_claims(
    cx: &mut Context<'_>,
    gateway: &Entry,
    claims: BTreeSet<Name>,
) {
    let message = Vec::from_iter(claims.iter().map(|it| &**it)).join(", ");
    let condition = Condition::new(HOSTNAMES_CLAIMED, ConditionStatus::True, "Claimed", message);
    cx.report.status.conditions.extend((!claims.is_empty()).then_some(condition));
    save_history(cx, gateway, EdgeHistory { claims, ..EdgeHistory::default() });
}

/// Records a Gateway's earlier claims again, so that an error in the platform's settings does not
/// make the Gateway lose its hostnames.
pub(in crate::transform) fn preserve_claims(cx: &mut Context<'_>, gateway: &Entry) {
    let claims = load_history(cx, gateway).claims;
    record_claims(cx, gateway, claims);
}
