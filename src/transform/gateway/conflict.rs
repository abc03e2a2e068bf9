//! Listeners that want the same port or hostname.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use super::{listener::Candidate, settings};
use crate::{
    ir::{Host, ListenerSettings, Port, Transport},
    status::Refusal,
};

pub(super) const HOSTNAME: &str = "HostnameConflict";
pub(super) const PROTOCOL: &str = "ProtocolConflict";

/// TCP and UDP ports of one number are different ports.
fn socket(port: Port) -> (u16, bool) {
    (port.number, port.transport == Transport::Udp)
}

fn conflict(reason: &'static str, listener: &Candidate, rival: &str) -> Refusal {
    let (number, host) = (listener.number, &listener.host);
    let message = match reason {
        PROTOCOL => format!("{rival} uses port {number} with another protocol"),
        _ if host.is_any() => format!("{rival} uses port {number}, with no hostname either"),
        _ => format!("{rival} uses the hostname {host} on port {number}"),
    };
    Refusal::new(reason, message)
}

/// Refuses the listeners whose port one of `seniors` holds with another protocol.
pub(super) fn yield_ports<'l>(
    listeners: &mut [Candidate],
    seniors: impl Iterator<Item = &'l Candidate> + Clone,
) {
    for listener in listeners {
        let Some(port) = listener.port() else { continue };
        let mut holders = seniors.clone().filter(|it| it.port().map(socket) == Some(socket(port)));
        if let Some(holder) = holders.next().filter(|it| it.port() != Some(port)) {
            listener.outcome = Err(conflict(PROTOCOL, listener, &holder.to_string()));
        }
    }
}

/// Refuses every party to a conflict among listeners of equal rank.
pub(super) fn settle_among_equals(listeners: &mut [Candidate]) {
    let standing: Vec<_> = listeners.iter().map(Candidate::port).collect();
    for (index, port) in standing.iter().enumerate() {
        let Some(port) = *port else { continue };
        let rival = |clashes: &dyn Fn(Port, &Host) -> bool| {
            let mut others = listeners.iter().zip(&standing).enumerate().filter(|it| it.0 != index);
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

/// Gives each port and hostname to the first of `listeners` that wants it.
pub(super) fn settle_by_rank<'l>(listeners: impl Iterator<Item = &'l mut Candidate>) {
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
            Entry::Vacant(free) => match settings::share(listener, oldest, name) {
                Ok(()) => drop(free.insert(listener.to_string())),
                Err(refusal) => listener.outcome = Err(refusal),
            },
        }
    }
}

/// Marks the served TLS listeners between which a client might share one connection.
pub(super) fn mark_overlaps(listeners: &mut [&mut Candidate]) {
    mark(listeners, "OverlappingHostnames", "hostname", |it| vec![it.host.clone()]);
    mark(listeners, "OverlappingCertificates", "certificate", |it| {
        it.outcome.iter().flat_map(|served| served.certified_hosts.clone()).collect()
    });
}

fn mark(
    listeners: &mut [&mut Candidate],
    reason: &'static str,
    what: &str,
    hosts: impl Fn(&Candidate) -> Vec<Host>,
) {
    let mut claims = Vec::new();
    for (index, listener) in listeners.iter().enumerate() {
        if let Some(port) = listener.port().filter(|port| port.transport == Transport::Tls) {
            claims.extend(hosts(listener).into_iter().map(|host| (port, host, index)));
        }
    }
    // Every claimant finds the first on each host that covers its own, and so all are found.
    let mut first = HashMap::new();
    for (port, host, index) in &claims {
        first.entry((*port, host.clone())).or_insert(*index);
    }
    for (port, host, index) in &claims {
        let others = host.covering().filter_map(|wider| first.get(&(*port, wider)));
        for other in others.filter(|other| *other != index) {
            for marked in [*index, *other] {
                let message =
                    format!("Its {what} overlaps another listener's on port {}", port.number);
                listeners[marked].overlap = Some(Refusal::new(reason, message));
            }
        }
    }
}
