//! Keeps backends away from addresses that only the proxy's own machine should reach: Chancery's
//! own addresses, which trust local callers, and the link-local addresses at which cloud metadata
//! services hand out credentials.
//!
//! [`check_host`] and [`Resolver::check_not_own_address`] check the addresses that are known here.
//! [`Resolver::egress_policy_for`] has the proxy check the addresses that DNS names resolve to.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use super::{EndpointDiscovery, EndpointSource, ResolvedBackend, Resolver};
use crate::{
    ir,
    ir::{EgressPolicy, Name},
    resource::Entry,
    status::Refusal,
    transform::{Context, Settings},
};

/// Checks that `object` may use `host`, an IP address or a DNS name, as a backend.
pub(super) fn check_host(cx: &Context<'_>, object: &Entry, host: &str) -> Result<(), Refusal> {
    let is_forbidden = |policy: EgressPolicy| match host.parse() {
        Ok(address) => policy.denies_address(address),
        Err(_) => ir::may_be_local(host) && policy.denies_address([127, 0, 0, 1].into()),
    };
    if !is_forbidden(local_egress_policy(cx.settings(), object, false)) {
        return Ok(());
    }
    let message = format!(
        "{host} in {} is loopback or link-local, which needs --allow-local-backends",
        object.key
    );
    Err(Refusal::new("RefNotPermitted", message))
}

/// Returns the egress policy for the backends of `object`. Without `--allow-local-backends`, an
/// object in a cluster may use neither loopback nor link-local addresses, and an object from the
/// management API may not use link-local ones. `denies_loopback` forbids loopback in any case.
fn local_egress_policy(settings: &Settings, object: &Entry, denies_loopback: bool) -> EgressPolicy {
    let is_limited = !settings.allows_local_backends;
    let denies_loopback = denies_loopback || (is_limited && object.is_in_cluster());
    let denies_link_local = is_limited && (object.is_in_cluster() || object.is_from_management_api);
    let allowed = EgressPolicy::denied_ranges().filter(|range| match range.addr() {
        address if !ir::is_local(address) => true,
        address if is_link_local(address) => !denies_link_local,
        // An IPv4-mapped IPv6 address can be either loopback or link-local.
        IpAddr::V6(address) if address.to_ipv4_mapped().is_some() => {
            !denies_loopback && !denies_link_local
        }
        _ => !denies_loopback,
    });
    EgressPolicy { allowed: allowed.copied().collect(), denied_ports: Vec::new(), resolver: None }
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// Whether `address` is one that Chancery listens on. With `allows_api`, the management API's
/// address does not count if the API requires passwords.
pub(super) fn is_own_address(settings: &Settings, address: SocketAddr, allows_api: bool) -> bool {
    let ip = address.ip().to_canonical();
    let mut own = settings.own_addresses.iter().filter(|it| it.port() == address.port());
    own.any(|own| {
        let is_same = ip == own.ip()
            || ip.is_unspecified()
            || (ip.is_loopback() && own.ip().is_unspecified());
        is_same && !(allows_api && Some(*own) == settings.authenticated_api_address)
    })
}

pub(super) fn own_address_error(address: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        "RefNotPermitted",
        format!("{address} is Chancery's own address, which cannot be a backend"),
    )
}

impl Resolver<'_, '_> {
    /// Rejects a backend whose literal address or local hostname is one of Chancery's own. Among
    /// listed endpoints, such as a Service's, those addresses are left out when they are emitted.
    pub(super) fn check_not_own_address(
        &mut self,
        target: &ResolvedBackend<'_>,
    ) -> Result<(), Refusal> {
        let (settings, mut known) = (self.cx.settings(), Vec::new());
        match &target.discovery {
            EndpointDiscovery::Dns(hosts) => {
                known.extend(hosts.iter().filter_map(|(host, port)| {
                    let loopback = || ir::may_be_local(host).then(|| IpAddr::from([127, 0, 0, 1]));
                    Some(SocketAddr::new(host.parse().ok().or_else(loopback)?, *port))
                }))
            }
            EndpointDiscovery::Eds(sources) => {
                known.extend(sources.iter().filter_map(|(_, it)| match it {
                    EndpointSource::Fixed(address) => Some(*address),
                    _ => None,
                }))
            }
        }
        let allows_api = known.is_empty()
            || self.cx.entry(self.from).is_some_and(|it| !it.is_from_management_api);
        known
            .into_iter()
            .find(|it| is_own_address(settings, *it, allows_api))
            .map_or(Ok(()), |it| Err(own_address_error(it)))
    }

    /// Returns the egress policy that the proxy must apply to the addresses that `hosts` resolve
    /// to, or `None` if all addresses are allowed.
    pub(super) fn egress_policy_for(&mut self, hosts: &[(Name, u16)]) -> Option<Arc<EgressPolicy>> {
        if self.egress_policy.is_some() {
            return self.egress_policy.clone();
        }
        let (settings, object) = (self.cx.settings(), self.cx.entry(self.from)?);
        let own = settings.own_addresses.iter().filter(|it| {
            object.is_from_management_api || Some(**it) != settings.authenticated_api_address
        });
        let has_own_port =
            own.into_iter().any(|own| hosts.iter().any(|(_, port)| *port == own.port()));
        let policy = local_egress_policy(settings, object, has_own_port);
        (policy.allowed.len() < EgressPolicy::denied_ranges().count()).then(|| policy.into())
    }
}
