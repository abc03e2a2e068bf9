//! Gives each UDP port to a single Gateway when the proxies of all fleets run on one machine. See
//! [`reject_taken_ports`].
//!
//! Envoy's workers share a UDP port, so a second Envoy can bind the same port too. The two Envoys
//! would split the port's flows between them, and neither would notice.

use std::net::IpAddr;

use super::{class::ResolvedClass, listener::ListenerCandidate, listener_sets::FindGatewayGroup};
use crate::{
    ir::{Port, Transport},
    resource::{Key, gateway_api::Gateway},
    status::Refusal,
    transform::{Context, engine::context::Query},
};

/// Rejects each of a fleet's `listeners` whose UDP port an older Gateway already uses.
pub(super) fn reject_taken_ports(cx: &mut Context<'_>, listeners: &mut [&mut ListenerCandidate]) {
    if !cx.settings().runs_envoys {
        return;
    }
    for listener in listeners {
        let Some(port) = listener.port().filter(|it| it.transport == Transport::Udp) else {
            continue;
        };
        let holders = cx.query(FindUdpPortOwners(port));
        let other = holders.iter().find(|(_, bound)| overlap(bound, &listener.settings.addresses));
        if let Some((holder, _)) =
            other.filter(|_| holders.iter().all(|(it, _)| *it != listener.owner))
        {
            let message = format!("{holder} already uses UDP port {} on this machine", port.number);
            listener.outcome = Err(Refusal::new(super::report::PORT_UNAVAILABLE, message));
        }
    }
}

/// The query for the Gateways and ListenerSets that get a UDP port, each with the addresses that
/// it binds.
#[derive(PartialEq, Eq, Hash)]
struct FindUdpPortOwners(Port);

impl Query for FindUdpPortOwners {
    type Answer = Vec<(Key, Vec<IpAddr>)>;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer {
        let mut holders = Self::Answer::new();
        for gateway in cx.indexed::<Gateway>(&Gateway::all()) {
            if !matches!(ResolvedClass::of(cx, gateway), ResolvedClass::Ours(_)) {
                continue;
            }
            let group = cx.query(FindGatewayGroup(gateway.key().clone()));
            let listeners = group.iter().flat_map(|it| &it.members).flat_map(|it| &it.listeners);
            for listener in listeners.filter(|it| it.port() == Some(self.0)) {
                let addresses = &listener.settings.addresses;
                if holders.iter().all(|(_, bound)| !overlap(bound, addresses)) {
                    holders.push((listener.owner.clone(), addresses.clone()));
                }
            }
        }
        holders
    }
}

fn overlap(ours: &[IpAddr], theirs: &[IpAddr]) -> bool {
    let is_any = |all: &[IpAddr]| all.is_empty() || all.iter().any(IpAddr::is_unspecified);
    is_any(ours) || is_any(theirs) || ours.iter().any(|it| theirs.contains(it))
}
