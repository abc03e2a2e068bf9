//! Which tenant has which custom hostname.

use std::collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry::*};

use super::{domain, keep, recorded};
use crate::{
    ir::Host,
    resource::{
        Entry, Name,
        edge::{HOSTNAMES_CLAIMED, Record},
    },
    status::{Condition, Refusal, Truth},
    transform::{Context, gateway::Candidate},
};

pub(in crate::transform) const IN_USE: &str = "HostnameInUse";

/// Each hostname with the namespaces that want it, the one with the best claim first.
pub(in crate::transform) type Contested = BTreeMap<Host, Vec<Name>>;

/// A listener's wish for a custom hostname that is verified.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::transform) struct Claim {
    /// Whether its owner is on record as holding the hostname.
    pub is_recorded: bool,
    /// Whether its certificate is the platform's business.
    pub is_issued: bool,
}

impl Candidate {
    /// Its claim, while it is served or only waits for a certificate.
    pub fn held(&self) -> Option<Claim> {
        self.claim.filter(|_| self.refusal().is_none())
    }
}

/// Gives each hostname to one namespace, on all ports, and on each port to one of its listeners.
/// `listeners` come from the most senior.
pub(in crate::transform) fn settle(
    cx: &mut Context<'_>,
    listeners: &mut [&mut Candidate],
) -> Contested {
    let mut claimants: Vec<_> =
        listeners.iter_mut().filter_map(|it| Some((it.held()?, it))).collect();
    claimants.sort_by_key(|(claim, _)| !claim.is_recorded);
    let mut contested = Contested::new();
    for (_, listener) in &claimants {
        let tenants = contested.entry(listener.host.clone()).or_default();
        let namespace = &listener.owner.namespace;
        tenants.extend((!tenants.contains(namespace)).then(|| namespace.clone()));
    }
    contested.retain(|_, tenants| tenants.len() > 1);
    let winners = contested
        .iter()
        .map(|(host, tenants)| (host.clone(), domain::rightful(cx, host, tenants).clone()));
    let (mut tenants, mut holders) = (HashMap::<_, _>::from_iter(winners), HashMap::new());
    for (_, listener) in claimants {
        let (host, namespace) = (listener.host.clone(), &listener.owner.namespace);
        // Who the other tenant is, is none of this one's business.
        let message =
            if tenants.entry(host.clone()).or_insert_with(|| namespace.clone()) != namespace {
                format!("another tenant holds {host}")
            } else {
                match holders.entry((host.clone(), listener.number)) {
                    Occupied(holder) => format!("{} holds {host}", holder.get()),
                    Vacant(free) => {
                        free.insert(listener.owner.clone());
                        continue;
                    }
                }
            };
        listener.outcome = Err(Refusal::new(IN_USE, message));
        listener.unresolved.clear();
    }
    contested
}

/// The hostnames that `listeners` hold.
pub(in crate::transform) fn held(listeners: &[Candidate]) -> BTreeSet<Name> {
    listeners.iter().filter(|it| it.held().is_some()).map(|it| it.host.as_str().into()).collect()
}

/// Puts a Gateway's claims on record.
pub(in crate::transform) fn state(cx: &mut Context<'_>, gateway: &Entry, claims: BTreeSet<Name>) {
    let message = Vec::from_iter(claims.iter().map(|it| &**it)).join(", ");
    let condition = Condition::new(HOSTNAMES_CLAIMED, Truth::True, "Claimed", message);
    cx.report.status.conditions.extend((!claims.is_empty()).then_some(condition));
    keep(cx, gateway, Record { claims, ..Record::default() });
}

/// A mistake in the platform's settings must not cost a Gateway its claims.
pub(in crate::transform) fn restate(cx: &mut Context<'_>, gateway: &Entry) {
    let claims = recorded(cx, gateway).claims;
    state(cx, gateway, claims);
}
