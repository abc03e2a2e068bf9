//! The IR for edge hosting: the addresses that tenants may not reach ([`EgressPolicy`]), the
//! domains to verify ([`DomainCheck`]) and the certificates to request ([`DesiredCertificate`]).

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use ipnet::IpNet;

use super::{LOCAL_RANGES, Name, PRIVATE_RANGES};
use crate::resource::{Key, edge::IssuerRef};

/// The header to which each edge proxy adds its platform's name, to detect forwarding loops.
pub(crate) const CDN_LOOP: &str = "cdn-loop";

/// Denies backends at local and private addresses, which only the operator should reach.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct EgressPolicy {
    /// Exceptions to the denied ranges.
    pub allowed: Vec<IpNet>,
    /// The ports of Chancery's and the proxies' own services, which are denied at any address.
    pub denied_ports: Vec<u16>,
    /// The DNS resolver. `None` uses the system's.
    pub resolver: Option<SocketAddr>,
}

impl EgressPolicy {
    /// All fields, as text to hash into a backend's name.
    pub(super) fn hash_input(&self) -> String {
        let Self { allowed, denied_ports, resolver } = self;
        let allowed = Vec::from_iter(allowed.iter().map(IpNet::to_string));
        serde_json::json!([allowed, denied_ports, resolver]).to_string()
    }

    /// The ranges that are denied unless they are in `allowed`.
    pub fn denied_ranges() -> impl Iterator<Item = &'static IpNet> {
        LOCAL_RANGES.iter().chain(&*PRIVATE_RANGES)
    }

    pub fn denies_address(&self, address: IpAddr) -> bool {
        Self::denied_ranges().any(|it| it.contains(&address))
            && !self.allowed.iter().any(|it| it.contains(&address))
    }

    pub fn denies(&self, address: SocketAddr) -> bool {
        self.denied_ports.contains(&address.port()) || self.denies_address(address.ip())
    }
}

/// A request to verify the ownership of a Domain.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct DomainCheck {
    pub source: Key,
    pub domain: Name,
    pub token: Name,
    /// The name of the TXT record in which to look for the token.
    pub txt_record: Name,
    /// The URL path on the domain at which to look for the token.
    pub path: Name,
    /// The egress policy and HTTP port of each GatewayClass that verifies domains. While this is
    /// empty, the check has to wait.
    pub probe_settings: Vec<(Arc<EgressPolicy>, u16)>,
    /// The `CDN-Loop` names of those classes. A tenant must not be able to verify a domain by
    /// serving the token through Chancery's own proxies.
    pub cdn_ids: Vec<Name>,
    /// Whether checks continue after the domain has been verified.
    pub is_continuous: bool,
    /// Changing this restarts verification. Its value has no other meaning.
    pub restart_marker: Option<Name>,
}

/// A cert-manager Certificate that has to be created, updated or deleted.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct DesiredCertificate {
    pub namespace: Name,
    /// The name of both the Certificate and its Secret.
    pub name: Name,
    /// The value of the label that identifies the Certificate's GatewayClass.
    pub class_label: Name,
    /// The hostname and issuer. `None` deletes the Certificate.
    pub host_and_issuer: Option<(Name, IssuerRef)>,
}

impl DesiredCertificate {
    pub fn spec(&self) -> Option<serde_json::Value> {
        let (host, IssuerRef { name, kind, group }) = self.host_and_issuer.as_ref()?;
        Some(serde_json::json!({
            "secretName": self.name,
            "dnsNames": [host],
            "issuerRef": { "name": name.0, "kind": kind.0, "group": group.0 },
        }))
    }
}
