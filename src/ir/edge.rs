//! What it takes to host tenants: where they may not send to, and what is to be done for them.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use ipnet::IpNet;

use super::{LOCAL, Name, PRIVATE};
use crate::resource::{Key, edge::IssuerRef};

/// The header in which each proxy of a platform leaves its name.
pub(crate) const CDN_LOOP: &str = "cdn-loop";

/// Keeps backends from local and private addresses, which only the operator should reach.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fence {
    /// The ranges that are open after all.
    pub allowed: Vec<IpNet>,
    /// The ports of Chancery's and the proxies' own services, which are closed at any address.
    pub closed_ports: Vec<u16>,
    /// Unset for the system's.
    pub resolver: Option<SocketAddr>,
}

impl Fence {
    /// All of its fields, as the text that a backend's name hashes.
    pub(super) fn identity(&self) -> String {
        let Self { allowed, closed_ports, resolver } = self;
        let allowed = Vec::from_iter(allowed.iter().map(IpNet::to_string));
        serde_json::json!([allowed, closed_ports, resolver]).to_string()
    }

    /// What is barred unless it is allowed.
    pub fn ranges() -> impl Iterator<Item = &'static IpNet> {
        LOCAL.iter().chain(&*PRIVATE)
    }

    pub fn bars_address(&self, address: IpAddr) -> bool {
        Self::ranges().any(|it| it.contains(&address))
            && !self.allowed.iter().any(|it| it.contains(&address))
    }

    pub fn bars(&self, address: SocketAddr) -> bool {
        self.closed_ports.contains(&address.port()) || self.bars_address(address.ip())
    }
}

/// A Domain that is to be checked.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct DomainCheck {
    pub source: Key,
    pub domain: Name,
    pub token: Name,
    /// Where the token is looked for: the name of a TXT record, and a path on the domain.
    pub record: Name,
    pub path: Name,
    /// The fence and the HTTP port of each class that verifies. With none, it has to wait.
    pub ways: Vec<(Arc<Fence>, u16)>,
    /// Those classes' names in `CDN-Loop`. A tenant must not prove a domain by serving it here.
    pub cdn_ids: Vec<Name>,
    /// Whether checks go on after a proof.
    pub is_continuous: bool,
    /// It only makes this differ, so that checks start over.
    pub attempt: Option<Name>,
}

/// A cert-manager Certificate that is not as it should be.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct CertificateOrder {
    pub namespace: Name,
    /// That of its Secret too.
    pub name: Name,
    /// Says which class it is for.
    pub label: Name,
    /// Its hostname and issuer. Unset if it is to be deleted.
    pub wanted: Option<(Name, IssuerRef)>,
}

impl CertificateOrder {
    pub fn spec(&self) -> Option<serde_json::Value> {
        let (host, IssuerRef { name, kind, group }) = self.wanted.as_ref()?;
        Some(serde_json::json!({
            "secretName": self.name,
            "dnsNames": [host],
            "issuerRef": { "name": name.0, "kind": kind.0, "group": group.0 },
        }))
    }
}
