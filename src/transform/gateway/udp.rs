//! Gives each UDP port to one Gateway, where all fleets' proxies run on one machine.
//!
//! Envoy's workers share a UDP socket's port, so a second Envoy can bind it too. The two would
//! split its flows, and neither would notice.

use std::net::IpAddr;

use super::{class::Class, listener::Candidate, listener_sets::FindFamily};
use crate::{
    ir::{Port, Transport},
    resource::{Key, gateway_api::Gateway},
    status::Refusal,
    transform::{Context, engine::context::Query},
};

/// Refuses those of a fleet's `listeners` whose port an older Gateway has.
pub(super) fn yield_ports(cx: &mut Context<'_>, listeners: &mut [&mut Candidate]) {
    if !cx.settings().runs_envoys {
        return;
    }
    for listener in listeners {
        let Some(port) = listener.port().filter(|it| it.transport == Transport::Udp) else {
            continue;
        };
        let holders = cx.ask(FindHolders(port));
        let rival = holders.iter().find(|(_, bound)| overlap(bound, &listener.settings.addresses));
        if let Some((holder, _)) =
            rival.filter(|_| holders.iter().all(|(it, _)| *it != listener.owner))
        {
            let message = format!("{holder} has UDP port {} on this machine", port.number);
            listener.outcome = Err(Refusal::new(super::report::PORT_UNAVAILABLE, message));
        }
    }
}

/// The objects that have the port, each with the addresses that it binds.
#[derive(PartialEq, Eq, Hash)]
struct FindHolders(Port);

impl Query for FindHolders {
    type Answer = Vec<(Key, Vec<IpAddr>)>;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer {
        let mut holders = Self::Answer::new();
        for gateway in cx.filed::<Gateway>(&Gateway::all()) {
            if !matches!(Class::of(cx, gateway), Class::Ours(_)) {
                continue;
            }
            let family = cx.ask(FindFamily(gateway.key().clone()));
            let listeners = family.iter().flat_map(|it| &it.members).flat_map(|it| &it.listeners);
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
