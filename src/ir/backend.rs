//! Where traffic goes.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use serde_json::json;

use super::{Fence, Host, Name};
use crate::{names::short_hash, resource::Key};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Backend {
    /// Follows from all other fields. A backend is thus never changed, only replaced by
    /// another that can be made ready before the first is given up.
    pub name: Name,
    pub discovery: Discovery,
    pub protocol: Protocol,
    pub tls: Option<ClientTls>,
    pub tuning: Option<Arc<Tuning>>,
    /// Set if it has names that must not lead just anywhere.
    pub fence: Option<Arc<Fence>>,
    pub source: Provenance,
}

/// The objects that a backend comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Provenance {
    /// Unset for a URL or a pool.
    pub object: Option<Key>,
    pub tls_policy: Option<Key>,
    pub tuning_policy: Option<Key>,
}

impl Backend {
    pub fn tuned(self, tuning: Option<Arc<Tuning>>) -> Self {
        let name = tuning.as_ref().map_or(self.name.clone(), |it| {
            format!("{}+tuned-{}", self.name, short_hash(it.identity())).into()
        });
        Self { name, tuning, ..self }
    }

    pub fn fenced(self, fence: Option<Arc<Fence>>) -> Self {
        let name = fence.as_ref().map_or(self.name.clone(), |it| {
            format!("{}+fenced-{}", self.name, short_hash(it.identity())).into()
        });
        Self { name, fence, ..self }
    }

    /// `address` names the object and port, as in `shop/cart:8080`.
    pub fn new(
        address: &str,
        discovery: Discovery,
        protocol: Protocol,
        tls: Option<ClientTls>,
    ) -> Self {
        let mut name = address.to_owned();
        name.push_str(match protocol {
            Protocol::Plain => "",
            Protocol::Http2 => "+h2",
            Protocol::Negotiated => "+alpn",
        });
        if let Discovery::Dns(hosts) = &discovery {
            name.push_str(&format!("+dns-{}", short_hash(json!(hosts).to_string())));
        }
        if let Some(tls) = &tls {
            name.push_str(&format!("+tls-{}", short_hash(tls.identity())));
        }
        Self {
            name: name.into(),
            discovery,
            protocol,
            tls,
            tuning: None,
            fence: None,
            source: Provenance::default(),
        }
    }

    /// Stands in the name of a backend that has the endpoints of several.
    pub const POOL: &str = "/pool-";

    pub fn is_pool(&self) -> bool {
        self.name.contains(Self::POOL)
    }

    /// The backend of this name, if the name alone says all about it.
    pub fn from_plain_name(name: &str) -> Option<Self> {
        let (address, protocol) =
            name.strip_suffix("+h2").map_or((name, Protocol::Plain), |it| (it, Protocol::Http2));
        (!address.contains('+')).then(|| Self::new(address, Discovery::Endpoints, protocol, None))
    }

    /// Takes the share of connections whose backend cannot be resolved, and closes them.
    /// It always exists; nobody emits it.
    pub fn nowhere() -> Self {
        Self::new("nowhere", Discovery::Nothing, Protocol::Plain, None)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Discovery {
    /// The [`Endpoints`] of the backend's name.
    Endpoints,
    Nothing,
    /// Hostnames and ports that the proxy resolves.
    Dns(Vec<(Name, u16)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Protocol {
    /// HTTP/1.1, or the bytes of a stream.
    Plain,
    Http2,
    /// HTTP/2 or HTTP/1.1, as TLS negotiates.
    Negotiated,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ClientTls {
    /// Empty if the server is known only by its address.
    pub server_name: Name,
    /// The secret with the trusted authorities; the system's if there is none.
    pub authority: Option<Name>,
    /// The server's certificate must have one of these.
    pub identities: Vec<Identity>,
    pub certificate: Option<Name>,
}

impl ClientTls {
    /// All of its fields, as the text that a backend's name hashes.
    fn identity(&self) -> String {
        let Self { server_name, authority, identities, certificate } = self;
        let identities = identities.iter().map(|identity| match identity {
            Identity::Host(host) => format!("host {host}"),
            Identity::Uri(uri) => format!("uri {uri}"),
            Identity::Address(address) => format!("address {address}"),
        });
        json!([server_name, authority, Vec::from_iter(identities), certificate]).to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    Host(Host),
    Uri(Name),
    Address(IpAddr),
}

/// What departs from the defaults for a backend.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Tuning {
    pub connect_timeout: Option<Duration>,
    pub balancing: Balancing,
    pub health_check: Option<HealthCheck>,
    pub ejection: Option<Ejection>,
    pub max_connections: Option<u32>,
    pub max_pending_requests: Option<u32>,
    pub max_requests: Option<u32>,
    pub max_retries: Option<u32>,
}

impl Tuning {
    /// All of its fields, as the text that a backend's name hashes.
    fn identity(&self) -> String {
        let Self {
            connect_timeout,
            balancing,
            health_check,
            ejection,
            max_connections,
            max_pending_requests,
            max_requests,
            max_retries,
        } = self;
        let balancing = match balancing {
            Balancing::RoundRobin => "round robin".into(),
            Balancing::LeastRequest => "least request".into(),
            Balancing::Random => "random".into(),
            Balancing::Hash(header) => format!("hash {}", header.as_deref().unwrap_or("")),
        };
        let health_check = health_check.as_ref().map(|it| {
            let HealthCheck { request, interval, timeout, unhealthy_after, healthy_after } = it;
            json!([
                request,
                interval.as_millis(),
                timeout.as_millis(),
                unhealthy_after,
                healthy_after
            ])
        });
        let ejection = ejection.as_ref().map(|Ejection { after_errors, time, max_percent }| {
            json!([after_errors, time.as_millis(), max_percent])
        });
        let limits = [max_connections, max_pending_requests, max_requests, max_retries];
        let connect_timeout = connect_timeout.map(|it| it.as_millis());
        json!([connect_timeout, balancing, health_check, ejection, limits]).to_string()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Balancing {
    #[default]
    RoundRobin,
    LeastRequest,
    Random,
    /// By a hash of this header, or else of the client's address.
    Hash(Option<Name>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HealthCheck {
    /// The host and path to ask for. Without them, to connect is enough.
    pub request: Option<(Name, Name)>,
    pub interval: Duration,
    pub timeout: Duration,
    pub unhealthy_after: u32,
    pub healthy_after: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ejection {
    pub after_errors: u32,
    pub time: Duration,
    pub max_percent: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Endpoints {
    pub name: Name,
    /// Groups that share the traffic by weight. Most backends have one.
    pub groups: Vec<(u32, Vec<Endpoint>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Endpoint {
    pub address: SocketAddr,
    /// Whether it only finishes what it has begun.
    pub draining: bool,
}
