//! Keeps backends from what only the proxy's own machine should reach: Chancery's addresses, which
//! trust a local caller, and the link-local addresses at which clouds serve credentials.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use super::{Place, Resolver, Source, Target};
use crate::{
    ir,
    ir::{Fence, Name},
    resource::Entry,
    status::Refusal,
    transform::{Context, Settings},
};

/// Requires that the author of `object` may send to `host`, an address or a name.
pub(super) fn check_host(cx: &Context<'_>, object: &Entry, host: &str) -> Result<(), Refusal> {
    let is_barred = |fence: Fence| match host.parse() {
        Ok(address) => fence.bars_address(address),
        Err(_) => ir::may_be_local(host) && fence.bars_address([127, 0, 0, 1].into()),
    };
    if !is_barred(fence(cx.settings(), object, false)) {
        return Ok(());
    }
    let message = format!(
        "{host} in {} is loopback or link-local, which needs --allow-local-backends",
        object.key
    );
    Err(Refusal::new("RefNotPermitted", message))
}

/// In a cluster both loopback and link-local addresses are barred, and in a posted API the latter.
fn fence(settings: &Settings, object: &Entry, bars_loopback: bool) -> Fence {
    let is_limited = !settings.allows_local_backends;
    let bars_loopback = bars_loopback || (is_limited && object.is_in_cluster());
    let bars_link_local = is_limited && (object.is_in_cluster() || object.is_posted);
    let allowed = Fence::ranges().filter(|range| match range.addr() {
        address if !ir::is_local(address) => true,
        address if is_link_local(address) => !bars_link_local,
        // The form that holds an IPv4 address may hold either.
        IpAddr::V6(address) if address.to_ipv4_mapped().is_some() => {
            !bars_loopback && !bars_link_local
        }
        _ => !bars_loopback,
    });
    Fence { allowed: allowed.copied().collect(), closed_ports: Vec::new(), resolver: None }
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// Whether `address` is one of Chancery's own. With `is_operators`, one that asks for passwords is not.
pub(super) fn is_own(settings: &Settings, address: SocketAddr, is_operators: bool) -> bool {
    let ip = address.ip().to_canonical();
    let mut own = settings.own_addresses.iter().filter(|it| it.port() == address.port());
    own.any(|own| {
        let is_same = ip == own.ip()
            || ip.is_unspecified()
            || (ip.is_loopback() && own.ip().is_unspecified());
        is_same && !(is_operators && Some(*own) == settings.api_with_users)
    })
}

pub(super) fn own_address(address: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        "RefNotPermitted",
        format!("{address} is Chancery's own address, which cannot be a backend"),
    )
}

impl Resolver<'_, '_> {
    /// Refuses what is sure to be one of Chancery's own addresses. A Service's are left out later.
    pub(super) fn check_not_own(&mut self, target: &Target<'_>) -> Result<(), Refusal> {
        let (settings, mut known) = (self.cx.settings(), Vec::new());
        match &target.place {
            Place::Dns(hosts) => known.extend(hosts.iter().filter_map(|(host, port)| {
                let loopback = || ir::may_be_local(host).then(|| IpAddr::from([127, 0, 0, 1]));
                Some(SocketAddr::new(host.parse().ok().or_else(loopback)?, *port))
            })),
            Place::Listed(sources) => known.extend(sources.iter().filter_map(|(_, it)| match it {
                Source::Fixed(address) => Some(*address),
                _ => None,
            })),
        }
        let is_operators =
            known.is_empty() || self.cx.entry(self.from).is_some_and(|it| !it.is_posted);
        known
            .into_iter()
            .find(|it| is_own(settings, *it, is_operators))
            .map_or(Ok(()), |it| Err(own_address(it)))
    }

    /// What the proxy has to check for a backend with DNS names, if anything.
    pub(super) fn fence_for(&mut self, hosts: &[(Name, u16)]) -> Option<Arc<Fence>> {
        if self.fence.is_some() {
            return self.fence.clone();
        }
        let (settings, object) = (self.cx.settings(), self.cx.entry(self.from)?);
        let own = settings
            .own_addresses
            .iter()
            .filter(|it| object.is_posted || Some(**it) != settings.api_with_users);
        let has_own_port =
            own.into_iter().any(|own| hosts.iter().any(|(_, port)| *port == own.port()));
        let fence = fence(settings, object, has_own_port);
        (fence.allowed.len() < Fence::ranges().count()).then(|| fence.into())
    }
}
