//! Upstreams: a [`Backend`] becomes an Envoy cluster, and its [`Endpoints`] become the cluster's
//! ClusterLoadAssignment.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use serde_json::json;

use super::{EgressPolicy, Host, Name};
use crate::{names::short_hash, resource::Key};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Backend {
    /// Derived from the other fields. A backend is therefore never modified, only replaced by a
    /// new one, which can finish warming before the old one is removed.
    pub name: Name,
    pub discovery: Discovery,
    pub protocol: Protocol,
    pub tls: Option<ClientTls>,
    pub cluster_settings: Option<Arc<ClusterSettings>>,
    /// Set if the addresses that the backend's DNS names resolve to must be restricted.
    pub egress_policy: Option<Arc<EgressPolicy>>,
    pub source: BackendSource,
}

/// The objects from which a backend was built.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct BackendSource {
    /// `None` for a URL or a pool.
    pub object: Option<Key>,
    pub tls_policy: Option<Key>,
    pub backend_policy: Option<Key>,
}

impl Backend {
    pub fn with_cluster_settings(self, settings: Option<Arc<ClusterSettings>>) -> Self {
        let name = settings.as_ref().map_or(self.name.clone(), |it| {
            format!("{}+tuned-{}", self.name, short_hash(it.hash_input())).into()
        });
        Self { name, cluster_settings: settings, ..self }
    }

    pub fn with_egress_policy(self, policy: Option<Arc<EgressPolicy>>) -> Self {
        let name = policy.as_ref().map_or(self.name.clone(), |it| {
            format!("{}+fenced-{}", self.name, short_hash(it.hash_input())).into()
        });
        Self { name, egress_policy: policy, ..self }
    }

    /// `address` identifies the object and port, as in `shop/cart:8080`.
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
            name.push_str(&format!("+tls-{}", short_hash(tls.hash_input())));
        }
        Self {
            name: name.into(),
            discovery,
            protocol,
            tls,
            cluster_settings: None,
            egress_policy: None,
            source: BackendSource::default(),
        }
    }

    /// Occurs in the name of a pool: a backend that combines the endpoints of several backends, so
    /// that session persistence works across them.
    pub const POOL_MARKER: &str = "/pool-";

    pub fn is_pool(&self) -> bool {
        self.name.contains(Self::POOL_MARKER)
    }

    /// Rebuilds a backend from its name. Returns `None` if the name has suffixes for settings
    /// other than HTTP/2, which cannot be recovered.
    pub fn from_plain_name(name: &str) -> Option<Self> {
        let (address, protocol) =
            name.strip_suffix("+h2").map_or((name, Protocol::Plain), |it| (it, Protocol::Http2));
        (!address.contains('+')).then(|| Self::new(address, Discovery::Endpoints, protocol, None))
    }

    /// A backend with no endpoints. Connections for an unresolved `backendRef` are sent here, and
    /// so are closed. It always exists, although no transformer emits it.
    pub fn blackhole() -> Self {
        Self::new("nowhere", Discovery::NoEndpoints, Protocol::Plain, None)
    }
}

/// How a proxy finds a backend's endpoints.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Discovery {
    /// Through EDS, from the [`Endpoints`] that have the backend's name.
    Endpoints,
    NoEndpoints,
    /// Hostnames and ports that the proxy resolves.
    Dns(Vec<(Name, u16)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Protocol {
    /// HTTP/1.1, or raw bytes for a TCP, TLS or UDP route.
    Plain,
    Http2,
    /// HTTP/2 or HTTP/1.1, as negotiated by ALPN.
    Negotiated,
}

/// The TLS settings for connections to a backend.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ClientTls {
    /// The SNI. Empty if the server is known only by its IP address.
    pub server_name: Name,
    /// The name of the secret with the trusted CAs. `None` uses the system's CAs.
    pub ca_secret: Option<Name>,
    /// The server's certificate must have one of these subject alternative names.
    pub subject_alt_names: Vec<SanMatcher>,
    /// The name of the secret with the client certificate.
    pub certificate: Option<Name>,
}

impl ClientTls {
    /// All fields, as text to hash into a backend's name.
    fn hash_input(&self) -> String {
        let Self { server_name, ca_secret, subject_alt_names, certificate } = self;
        let identities = subject_alt_names.iter().map(|identity| match identity {
            SanMatcher::Host(host) => format!("host {host}"),
            SanMatcher::Uri(uri) => format!("uri {uri}"),
            SanMatcher::Address(address) => format!("address {address}"),
        });
        json!([server_name, ca_secret, Vec::from_iter(identities), certificate]).to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SanMatcher {
    Host(Host),
    Uri(Name),
    Address(IpAddr),
}

/// A backend's load balancing, health checks, outlier detection and circuit breakers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ClusterSettings {
    pub connect_timeout: Option<Duration>,
    pub load_balancing: LoadBalancing,
    pub health_check: Option<HealthCheck>,
    pub ejection: Option<OutlierEjection>,
    pub max_connections: Option<u32>,
    pub max_pending_requests: Option<u32>,
    pub max_requests: Option<u32>,
    pub max_retries: Option<u32>,
}

impl ClusterSettings {
    /// All fields, as text to hash into a backend's name.
    fn hash_input(&self) -> String {
        let Self {
            connect_timeout,
            load_balancing,
            health_check,
            ejection,
            max_connections,
            max_pending_requests,
            max_requests,
            max_retries,
        } = self;
        let balancing = match load_balancing {
            LoadBalancing::RoundRobin => "round robin".into(),
            LoadBalancing::LeastRequest => "least request".into(),
            LoadBalancing::Random => "random".into(),
            LoadBalancing::Hash(header) => format!("hash {}", header.as_deref().unwrap_or("")),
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
        let ejection =
            ejection.as_ref().map(|OutlierEjection { after_errors, time, max_percent }| {
                json!([after_errors, time.as_millis(), max_percent])
            });
        let limits = [max_connections, max_pending_requests, max_requests, max_retries];
        let connect_timeout = connect_timeout.map(|it| it.as_millis());
        json!([connect_timeout, balancing, health_check, ejection, limits]).to_string()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum LoadBalancing {
    #[default]
    RoundRobin,
    LeastRequest,
    Random,
    /// By a hash of this header, or of the client's address if it is `None`.
    Hash(Option<Name>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HealthCheck {
    /// The host and path of an HTTP health check. With `None`, a TCP connection is enough.
    pub request: Option<(Name, Name)>,
    pub interval: Duration,
    pub timeout: Duration,
    pub unhealthy_after: u32,
    pub healthy_after: u32,
}

/// Outlier detection: ejects an endpoint for `time` after consecutive errors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct OutlierEjection {
    pub after_errors: u32,
    pub time: Duration,
    pub max_percent: u32,
}

/// The endpoints of the backend with the same name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Endpoints {
    pub name: Name,
    /// Weighted groups of endpoints. Most backends have one group.
    pub groups: Vec<(u32, Vec<Endpoint>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Endpoint {
    pub address: SocketAddr,
    /// Whether the endpoint only finishes its existing work, and gets no new traffic.
    pub draining: bool,
}
