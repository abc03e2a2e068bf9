//! Resolves conflicts between listeners that use the same port or hostname.
//!
//! [`reject_all_conflicting`] handles the listeners of one object, and [`resolve_by_precedence`]
//! those of different objects. [`mark_overlaps`] finds overlapping TLS configuration.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use super::{listener::ListenerCandidate, settings};
use crate::{
    ir::{Host, ListenerSettings, Port, Transport},
    status::Refusal,
};

pub(super) const HOSTNAME: &str = "HostnameConflict";
pub(super) const PROTOCOL: &str = "ProtocolConflict";

/// Identifies the socket of a port. TCP and UDP ports with the same number are different sockets.
fn socket(port: Port) -> (u16, bool) {
    (port.number, port.transport == Transport::Udp)
}

fn conflict(reason: &'static str, listener: &ListenerCandidate, rival: &str) -> Refusal {
    let (number, host) = (listener.port_number, &listener.host);
    let message = match reason {
        PROTOCOL => format!("{rival} uses port {number} with another protocol"),
        _ if host.is_any() => format!("{rival} also uses port {number} with no hostname"),
        _ => format!("{rival} uses the hostname {host} on port {number}"),
    };
    Refusal::new(reason, message)
}

/// Rejects the listeners whose port one of the `older` listeners uses with another protocol.
pub(super) fn reject_protocol_conflicts<'l>(
    listeners: &mut [ListenerCandidate],
    older: impl Iterator<Item = &'l ListenerCandidate> + Clone,
) {
    for listener in listeners {
        let Some(port) = listener.port() else { continue };
        let mut holders = older.clone().filter(|it| it.port().map(socket) == Some(socket(port)));
        if let Some(holder) = holders.next().filter(|it| it.port() != Some(port)) {
            listener.outcome = Err(conflict(PROTOCOL, listener, &holder.to_string()));
        }
    }
}

/// Rejects every listener that conflicts with another of `listeners`, which have equal precedence.
pub(super) fn reject_all_conflicting(listeners: &mut [ListenerCandidate]) {
    let ports: Vec<_> = listeners.iter().map(ListenerCandidate::port).collect();
    for (index, port) in ports.iter().enumerate() {
        let Some(port) = *port else { continue };
        let rival = |clashes: &dyn Fn(Port, &Host) -> bool| {
            let mut others = listeners.iter().zip(&ports).enumerate().filter(|it| it.0 != index);
            others.find_map(|(_, (other, its))| clashes((*its)?, &other.host).then_some(other))
        };
        let listener = &listeners[index];
        let protocol = rival(&|its, _| socket(its) == socket(port) && its != port);
        let hostname = rival(&|its, host| its == port && *host == listener.host);
        if let Some((reason, rival)) =
            protocol.map(|it| (PROTOCOL, it)).or(hostname.map(|it| (HOSTNAME, it)))
        {
            listeners[index].outcome = Err(conflict(reason, listener, &rival.to_string()));
        }
    }
}

/// Gives each port and hostname to the first of `listeners` that uses it, and rejects the later
/// listeners that conflict with that one.
pub(super) fn resolve_by_precedence<'l>(
    listeners: impl Iterator<Item = &'l mut ListenerCandidate>,
) {
    let mut sockets: HashMap<(u16, bool), (Port, String, Arc<ListenerSettings>)> = HashMap::new();
    let mut hosts: HashMap<(Port, Host), String> = HashMap::new();
    for listener in listeners {
        let Some(port) = listener.port() else { continue };
        let (holder, name, oldest) = sockets
            .entry(socket(port))
            .or_insert_with(|| (port, listener.to_string(), listener.settings.clone()));
        if *holder != port {
            listener.outcome = Err(conflict(PROTOCOL, listener, name));
            continue;
        }
        match hosts.entry((port, listener.host.clone())) {
            Entry::Occupied(winner) => {
                listener.outcome = Err(conflict(HOSTNAME, listener, winner.get()))
            }
            Entry::Vacant(free) => match settings::share_port_settings(listener, oldest, name) {
                Ok(()) => drop(free.insert(listener.to_string())),
                Err(refusal) => listener.outcome = Err(refusal),
            },
        }
    }
}

/// Sets `OverlappingTLSConfig` on the served TLS listeners whose hostnames or certificates overlap,
/// because a client might reuse one connection for both listeners.
pub(super) fn mark_overlaps(listeners: &mut [&mut ListenerCandidate]) {
    mark(listeners, "OverlappingHostnames", "hostname", |it| vec![it.host.clone()]);
    mark(listeners, "OverlappingCertificates", "certificate", |it| {
        it.outcome.iter().flat_map(|served| served.certificate_hosts.clone()).collect()
    });
}

fn mark(
    listeners: &mut [&mut ListenerCandidate],
    reason: &'static str,
    what: &str,
    hosts: impl Fn(&ListenerCandidate) -> Vec<Host>,
) {
    let mut claims = Vec::new();
    for (index, listener) in listeners.iter().enumerate() {
        if let Some(port) = listener.port().filter(|port| port.transport == Transport::Tls) {
            claims.extend(hosts(listener).into_iter().map(|host| (port, host, index)));
        }
    }
    // Comparing each host with only the first listener of every host that covers it is enough to
    // mark all overlapping listeners.
    let mut first = HashMap::new();
    for (port, host, index) in &claims {
        first.entry((*port, host.clone())).or_insert(*index);
    }
    for (port, host, index) in &claims {
        let others = host.covering_hosts().filter_map(|wider| first.get(&(*port, wider)));
        for other in others.filter(|other| *other != index) {
            for marked in [*index, *other] {
                let message = format!(
                    "This listener's {what} overlaps another listener's on port {}",
                    port.number
                );
                listeners[marked].overlap = Some(Refusal::new(reason, message));
            }
        }
    }
}
