//! Resolves a `backendRef` of any kind into an IR backend, which becomes an Envoy cluster.
//!
//! The entry point is [`Resolver`]. It resolves a reference to a [`ResolvedBackend`] and emits it.
//!
//! - [`static_endpoints`], [`endpoint_slice`] and [`url`] handle Backends, EndpointSlices and URLs.
//!   Services and XBackends are handled here.
//! - [`endpoints`] finds a backend's addresses.
//! - [`policies`] merges a backend's policies, which [`tls`] and [`cluster_settings`] convert.
//! - [`egress`] and [`local_addresses`] reject the addresses that a backend must not have.

mod cluster_settings;
mod egress;
mod endpoint_slice;
mod endpoints;
mod local_addresses;
mod policies;
mod static_endpoints;
mod tls;
mod url;

use std::sync::Arc;

pub(super) use endpoints::EndpointSliceTransformer;
use endpoints::{EmitEndpoints, EndpointSource};
pub(super) use static_endpoints::BackendTransformer;
use static_endpoints::static_backend;
pub(super) use tls::XBackendTransformer;
pub(super) use url::UrlOptions;

use super::{Context, permission};
use crate::{
    ir::{self, ClientTls, ClusterSettings, Discovery, EgressPolicy, Item, Protocol},
    names,
    resource::{
        Key, Name, Resource, chancery,
        gateway_api::{BackendProtocol, BackendRef, SessionPersistence, XBackend},
        kubernetes::{EndpointSlice, Service, Transport},
    },
    status::Refusal,
};

/// The kind of traffic that is sent to a backend.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TrafficKind {
    Http,
    Grpc,
    /// A TCP stream whose TLS the proxy has terminated. It may be re-encrypted to the backend.
    TerminatedTls,
    /// A TCP stream that is forwarded unchanged.
    Tcp,
    Udp,
}

/// The secret name of the client certificate that a Gateway presents to backends, if it has one.
pub(super) type ClientCertificate = Result<Option<Name>, Refusal>;

/// For resolving backends that belong to no Gateway, or to one without a client certificate.
pub(super) const NO_CLIENT_CERTIFICATE: &ClientCertificate = &Ok(None);

/// Resolves the backends of one object on one Gateway, and collects what its status needs.
pub(super) struct Resolver<'r, 'a> {
    pub cx: &'r mut Context<'a>,
    from: &'r Key,
    client_certificate: &'r ClientCertificate,
    /// The limits on backend addresses. Set only on a tenant's Gateway.
    pub egress_policy: Option<Arc<EgressPolicy>>,
    /// The hostname to which the current rule rewrites the Host header, if it does.
    pub rewritten_host: Option<Name>,
    /// The errors to report in the `ResolvedRefs` condition.
    pub unresolved: Vec<Refusal>,
    /// The policies and backends used so far. Each lists the Gateway in its `status.ancestors`.
    pub used: Vec<Key>,
}

/// A backend that has been resolved but not yet emitted.
pub(super) struct ResolvedBackend<'a> {
    /// The object and port, such as `shop/cart:8080`. The backend's name starts with this.
    address: String,
    source: ir::BackendSource,
    discovery: EndpointDiscovery,
    protocol: Protocol,
    tls: Option<ClientTls>,
    cluster_settings: Option<Arc<ClusterSettings>>,
    pub session: Option<&'a SessionPersistence>,
}

/// Where the addresses of a backend come from.
enum EndpointDiscovery {
    /// IP addresses that are sent over EDS, from sources that each have a weight.
    Eds(Vec<(u32, EndpointSource)>),
    /// Hostnames and ports that the proxy resolves.
    Dns(Vec<(Name, u16)>),
}

impl<'a> ResolvedBackend<'a> {
    fn new(address: String, discovery: EndpointDiscovery, protocol: Protocol) -> Self {
        Self {
            address,
            source: Default::default(),
            discovery,
            protocol,
            tls: None,
            cluster_settings: None,
            session: None,
        }
    }

    /// Combines weighted backends into one backend with all their endpoints. Returns `None` unless
    /// all use EDS and have the same protocol, TLS settings and cluster settings.
    pub fn combine(members: Vec<(u32, Self)>) -> Option<Self> {
        let (_, first) = members.first()?;
        let mut sources = Vec::new();
        for (weight, member) in &members {
            let EndpointDiscovery::Eds(listed) = &member.discovery else { return None };
            ((member.protocol, &member.tls, &member.cluster_settings)
                == (first.protocol, &first.tls, &first.cluster_settings))
                .then_some(())?;
            sources.extend(listed.iter().map(|(_, source)| (*weight, source.clone())));
        }
        let text = members.iter().map(|(weight, it)| format!("{weight} {}\n", it.address));
        let address = format!(
            "{}{}{}",
            first.address,
            ir::Backend::POOL_MARKER,
            names::short_hash(String::from_iter(text))
        );
        Some(Self {
            tls: first.tls.clone(),
            cluster_settings: first.cluster_settings.clone(),
            ..Self::new(address, EndpointDiscovery::Eds(sources), first.protocol)
        })
    }
}

impl<'r, 'a> Resolver<'r, 'a> {
    pub fn new(cx: &'r mut Context<'a>, from: &'r Key, certificate: &'r ClientCertificate) -> Self {
        Self {
            cx,
            from,
            client_certificate: certificate,
            egress_policy: None,
            rewritten_host: None,
            unresolved: Vec::new(),
            used: Vec::new(),
        }
    }

    pub fn with_egress_policy(self, egress_policy: Option<&Arc<EgressPolicy>>) -> Self {
        Self { egress_policy: egress_policy.cloned(), ..self }
    }

    /// The object whose references are being resolved.
    pub fn from(&self) -> &'r Key {
        self.from
    }

    /// Resolves and emits the backend of a stream route, a mirror or an auxiliary service such as
    /// an auth server. On failure, records the error in `unresolved` and returns `None`.
    pub fn backend(&mut self, backend: &BackendRef, usage: TrafficKind) -> Option<Name> {
        let target = self.resolve(backend, usage)?;
        self.check_proxy_initiated(&target).map_err(|refusal| self.add_unresolved(refusal)).ok()?;
        Some(self.emit(target))
    }

    /// Resolves a backend without emitting it. On failure, records the error in `unresolved`.
    pub fn resolve(
        &mut self,
        backend: &BackendRef,
        usage: TrafficKind,
    ) -> Option<ResolvedBackend<'a>> {
        let resolved = self.try_resolve(backend, usage);
        resolved.map_err(|refusal| self.add_unresolved(refusal)).ok()
    }

    pub fn add_unresolved(&mut self, refusal: Refusal) {
        if !self.unresolved.contains(&refusal) {
            self.unresolved.push(refusal);
        }
    }

    /// Emits a backend and its endpoints, and returns the backend's name.
    pub fn emit(&mut self, target: ResolvedBackend<'_>) -> Name {
        let (egress_policy, discovery, sources) = match target.discovery {
            EndpointDiscovery::Eds(sources) => (None, Discovery::Endpoints, Some(sources)),
            EndpointDiscovery::Dns(hosts) => {
                (self.egress_policy_for(&hosts), Discovery::Dns(hosts), None)
            }
        };
        let backend = ir::Backend::new(&target.address, discovery, target.protocol, target.tls)
            .with_cluster_settings(target.cluster_settings)
            .with_egress_policy(egress_policy);
        let own_address = sources
            .map(|sources| self.cx.query(EmitEndpoints { name: backend.name.clone(), sources }));
        if let Some(address) = own_address.and_then(|it| *it) {
            self.add_unresolved(local_addresses::own_address_error(address));
        }
        let name = backend.name.clone();
        self.cx.emit(Item::Backend(Arc::new(ir::Backend { source: target.source, ..backend })));
        name
    }

    fn try_resolve(
        &mut self,
        backend: &BackendRef,
        usage: TrafficKind,
    ) -> Result<ResolvedBackend<'a>, Refusal> {
        let reference = backend.reference();
        let key = reference.backend(&self.from.namespace).ok_or_else(|| {
            let kind = reference.full_kind();
            let message = format!(
                "a backend must be a Service, EndpointSlice, Backend or XBackend, not a {kind}"
            );
            Refusal::new("InvalidKind", message)
        })?;
        permission::check_reference(self.cx, self.from, &key)?;

        let mut target = match (key.kind, backend.port) {
            (Service::KIND, Some(port)) => self.service(&key, port.0, usage)?,
            (EndpointSlice::KIND, port) => self.endpoint_slice(&key, port, usage)?,
            (XBackend::KIND, _) => self.x_backend(&key, usage)?,
            _ => self.resolve_static_backend(&key, usage)?,
        };
        target.protocol = match usage {
            TrafficKind::Http => target.protocol,
            TrafficKind::Grpc => Protocol::Http2,
            TrafficKind::TerminatedTls | TrafficKind::Tcp | TrafficKind::Udp => Protocol::Plain,
        };
        self.check_egress_policy(&target)?;
        self.check_not_own_address(&target).map(|()| target)
    }

    fn service(
        &mut self,
        key: &Key,
        number: u16,
        usage: TrafficKind,
    ) -> Result<ResolvedBackend<'a>, Refusal> {
        let object = self.cx.get::<Service>(key).map_err(not_found)?;
        let service = object.spec();
        let allows_names =
            self.cx.settings().allows_external_names || !object.entry.is_in_cluster();
        let (transport, suffix) =
            if usage == TrafficKind::Udp { (Transport::Udp, "/udp") } else { (Transport::Tcp, "") };
        let mut numbered = service.ports.iter().filter(|port| port.port.0 == number);
        let port = numbered.clone().find(|port| port.protocol == transport);
        let discovery = match (service.external_name(), port) {
            (Some(_), _) if !allows_names => {
                let message =
                    format!("{key} is of type ExternalName, which needs --allow-external-names");
                return Err(Refusal::new("RefNotPermitted", message));
            }
            (Some(hostname), _) => EndpointDiscovery::Dns(vec![(hostname.clone(), number)]),
            (None, Some(port)) => EndpointDiscovery::Eds(vec![(
                1,
                EndpointSource::Service(key.clone(), port.name.clone()),
            )]),
            (None, None) if numbered.next().is_some() => {
                let transport = format!("{transport:?}").to_uppercase();
                return Err(unsupported(format!("port {number} of {key} is not {transport}")));
            }
            (None, None) => return Err(not_found(format!("{key} has no port {number}"))),
        };

        let policies =
            self.policies(object.entry, &Vec::from_iter(port.map(|it| it.name.clone())), usage)?;
        let tls = &policies.tls;
        let protocol = match port.and_then(|port| port.app_protocol.as_deref()) {
            _ if !matches!(usage, TrafficKind::Http | TrafficKind::Grpc) => Protocol::Plain,
            Some("kubernetes.io/h2c" | "h2c" | "http2" | "grpc") => Protocol::Http2,
            Some(it @ ("kubernetes.io/wss" | "https")) if tls.is_none() => {
                return Err(unsupported(format!(
                    "{key} has appProtocol {it}, but no BackendTLSPolicy"
                )));
            }
            Some(it @ ("kubernetes.io/ws" | "kubernetes.io/wss")) if usage == TrafficKind::Grpc => {
                return Err(unsupported(format!(
                    "{key} has appProtocol {it}, which cannot carry gRPC"
                )));
            }
            _ => Protocol::Plain,
        };
        Ok(policies.apply_to(ResolvedBackend::new(
            format!("{}:{number}{suffix}", key.path()),
            discovery,
            protocol,
        )))
    }

    fn resolve_static_backend(
        &mut self,
        key: &Key,
        usage: TrafficKind,
    ) -> Result<ResolvedBackend<'a>, Refusal> {
        let backend = static_backend(self.cx, key)?;
        let is_numeric = |it: &chancery::Endpoint| matches!(it, chancery::Endpoint::Ip { .. });
        let discovery = if backend.endpoints.iter().all(is_numeric) {
            EndpointDiscovery::Eds(vec![(1, EndpointSource::Addresses(key.clone()))])
        } else {
            let hosts = backend.endpoints.iter().map(|endpoint| match endpoint {
                chancery::Endpoint::Ip { address, port } => (address.to_string().into(), port.0),
                chancery::Endpoint::Fqdn { hostname, port } => (hostname.0.clone(), port.0),
            });
            EndpointDiscovery::Dns(hosts.collect())
        };
        let is_h2c = backend.app_protocols.contains(&chancery::AppProtocol::H2c);
        let protocol = if is_h2c { Protocol::Http2 } else { Protocol::Plain };
        let prefix = if key.kind == chancery::Backend::KIND { "backend" } else { "eg-backend" };
        let policies = self.policies_of_all_ports(key, usage)?;
        Ok(policies.apply_to(ResolvedBackend::new(
            format!("{prefix}/{}", key.path()),
            discovery,
            protocol,
        )))
    }

    fn x_backend(&mut self, key: &Key, usage: TrafficKind) -> Result<ResolvedBackend<'a>, Refusal> {
        use BackendProtocol::{Grpc, H2c, Http, Http2, Http11, Mcp, Tcp, Wss};

        let object = self.cx.get::<XBackend>(key).map_err(not_found)?;
        let backend = object.spec();
        self.used.push(key.clone());
        if let Some(external) = &backend.external_hostname {
            local_addresses::check_host(self.cx, object.entry, &external.hostname)?;
        }
        let port = backend.port.number.ok_or_else(|| not_found(format!("{key} has no port")))?.0;
        let discovery = match &backend.external_hostname {
            Some(external) => EndpointDiscovery::Dns(vec![(external.hostname.0.clone(), port)]),
            None => EndpointDiscovery::Eds(vec![(1, EndpointSource::Pods(key.clone()))]),
        };
        let mut policies = self.policies_of_all_ports(key, usage)?;
        match tls::x_backend_tls(self.cx, key, backend).0 {
            Some(Ok(_)) if matches!(usage, TrafficKind::Udp) => {
                return Err(unsupported(format!("{key} has tls, which cannot be used for UDP")));
            }
            Some(own) => policies
                .replace_tls(own.map_err(|refusal| tls::invalid_backend_tls(key, &refusal))?),
            None => {}
        }
        let protocol = match (backend.protocol, usage) {
            (Some(it @ (Tcp | Http11 | Wss)), TrafficKind::Grpc) | (Some(it), TrafficKind::Udp) => {
                return Err(unsupported(format!(
                    "{key} has protocol {it:?}, which this route cannot use"
                )));
            }
            (Some(Http2 | H2c | Grpc), _) => Protocol::Http2,
            (Some(Http | Mcp), _) if policies.tls.is_some() => Protocol::Negotiated,
            _ => Protocol::Plain,
        };
        let target = ResolvedBackend::new(format!("xbackend/{}", key.path()), discovery, protocol);
        Ok(ResolvedBackend {
            session: backend.session_persistence.as_ref(),
            ..policies.apply_to(target)
        })
    }
}

fn not_found(message: String) -> Refusal {
    Refusal::new("BackendNotFound", message)
}

fn unsupported(message: String) -> Refusal {
    Refusal::new("UnsupportedProtocol", message)
}
