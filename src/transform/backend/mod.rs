//! Resolves a `backendRef` of any kind into a backend of the IR.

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

pub(super) use endpoints::Slices;
use endpoints::{Published, Source};
pub(super) use static_endpoints::Backends;
use static_endpoints::address_list;
pub(super) use tls::XBackends;
pub(super) use url::Approach;

use super::{Context, permission};
use crate::{
    ir::{self, ClientTls, Discovery, Fence, Item, Protocol, Tuning},
    names,
    resource::{
        Key, Name, Resource, chancery,
        gateway_api::{BackendProtocol, BackendRef, SessionPersistence, XBackend},
        kubernetes::{EndpointSlice, Service, Transport},
    },
    status::Refusal,
};

/// What is sent to a backend.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Usage {
    Http,
    Grpc,
    /// A stream whose TLS has ended here, and may start again.
    Decrypted,
    /// A stream that is passed on as it came.
    Tcp,
    Udp,
}

/// The certificate that a Gateway shows to backends.
pub(super) type ClientCertificate = Result<Option<Name>, Refusal>;

/// Resolves the backends of one object on one Gateway, and collects what its status needs.
pub(super) struct Resolver<'r, 'a> {
    pub cx: &'r mut Context<'a>,
    from: &'r Key,
    client_certificate: &'r ClientCertificate,
    /// Set on a tenant's Gateway.
    pub fence: Option<Arc<Fence>>,
    /// The Host that the rule at hand gives its backends.
    pub rewritten_host: Option<Name>,
    pub unresolved: Vec<Refusal>,
    /// The policies and backends that list their ancestors.
    pub used: Vec<Key>,
}

/// A backend that is resolved, and not yet emitted.
pub(super) struct Target<'a> {
    /// The object and port, as they stand in the backend's name.
    address: String,
    source: ir::Provenance,
    place: Place,
    protocol: Protocol,
    tls: Option<ClientTls>,
    tuning: Option<Arc<Tuning>>,
    pub session: Option<&'a SessionPersistence>,
}

enum Place {
    Listed(Vec<(u32, Source)>),
    Dns(Vec<(Name, u16)>),
}

impl<'a> Target<'a> {
    fn new(address: String, place: Place, protocol: Protocol) -> Self {
        Self {
            address,
            source: Default::default(),
            place,
            protocol,
            tls: None,
            tuning: None,
            session: None,
        }
    }

    /// One backend over the endpoints of several, if they are all reached the same way.
    pub fn pool(members: Vec<(u32, Self)>) -> Option<Self> {
        let (_, first) = members.first()?;
        let mut sources = Vec::new();
        for (weight, member) in &members {
            let Place::Listed(listed) = &member.place else { return None };
            ((member.protocol, &member.tls, &member.tuning)
                == (first.protocol, &first.tls, &first.tuning))
                .then_some(())?;
            sources.extend(listed.iter().map(|(_, source)| (*weight, source.clone())));
        }
        let text = members.iter().map(|(weight, it)| format!("{weight} {}\n", it.address));
        let address = format!(
            "{}{}{}",
            first.address,
            ir::Backend::POOL,
            names::short_hash(String::from_iter(text))
        );
        Some(Self {
            tls: first.tls.clone(),
            tuning: first.tuning.clone(),
            ..Self::new(address, Place::Listed(sources), first.protocol)
        })
    }
}

impl<'r, 'a> Resolver<'r, 'a> {
    pub fn new(cx: &'r mut Context<'a>, from: &'r Key, certificate: &'r ClientCertificate) -> Self {
        Self {
            cx,
            from,
            client_certificate: certificate,
            fence: None,
            rewritten_host: None,
            unresolved: Vec::new(),
            used: Vec::new(),
        }
    }

    pub fn within(self, fence: Option<&Arc<Fence>>) -> Self {
        Self { fence: fence.cloned(), ..self }
    }

    pub fn from(&self) -> &'r Key {
        self.from
    }

    /// Resolves and emits the backend of a stream, a mirror or a check, or notes why it cannot.
    pub fn backend(&mut self, backend: &BackendRef, usage: Usage) -> Option<Name> {
        let target = self.resolve(backend, usage)?;
        self.check_side_call(&target).map_err(|refusal| self.note(refusal)).ok()?;
        Some(self.emit(target))
    }

    pub fn resolve(&mut self, backend: &BackendRef, usage: Usage) -> Option<Target<'a>> {
        let resolved = self.try_resolve(backend, usage);
        resolved.map_err(|refusal| self.note(refusal)).ok()
    }

    pub fn note(&mut self, refusal: Refusal) {
        if !self.unresolved.contains(&refusal) {
            self.unresolved.push(refusal);
        }
    }

    pub fn emit(&mut self, target: Target<'_>) -> Name {
        let (fence, discovery, sources) = match target.place {
            Place::Listed(sources) => (None, Discovery::Endpoints, Some(sources)),
            Place::Dns(hosts) => (self.fence_for(&hosts), Discovery::Dns(hosts), None),
        };
        let backend = ir::Backend::new(&target.address, discovery, target.protocol, target.tls)
            .tuned(target.tuning)
            .fenced(fence);
        let published =
            sources.map(|sources| self.cx.ask(Published { name: backend.name.clone(), sources }));
        if let Some(address) = published.and_then(|it| *it) {
            self.note(local_addresses::own_address(address));
        }
        let name = backend.name.clone();
        self.cx.emit(Item::Backend(Arc::new(ir::Backend { source: target.source, ..backend })));
        name
    }

    fn try_resolve(&mut self, backend: &BackendRef, usage: Usage) -> Result<Target<'a>, Refusal> {
        let reference = backend.reference();
        let key = reference.backend(&self.from.namespace).ok_or_else(|| {
            let kind = reference.full_kind();
            let message =
                format!("a backend is a Service, EndpointSlice, Backend or XBackend, not a {kind}");
            Refusal::new("InvalidKind", message)
        })?;
        permission::check_reference(self.cx, self.from, &key)?;

        let mut target = match (key.kind, backend.port) {
            (Service::KIND, Some(port)) => self.service(&key, port.0, usage)?,
            (EndpointSlice::KIND, port) => self.slice(&key, port, usage)?,
            (XBackend::KIND, _) => self.x_backend(&key, usage)?,
            _ => self.address_list(&key, usage)?,
        };
        target.protocol = match usage {
            Usage::Http => target.protocol,
            Usage::Grpc => Protocol::Http2,
            Usage::Decrypted | Usage::Tcp | Usage::Udp => Protocol::Plain,
        };
        self.check_fence(&target)?;
        self.check_not_own(&target).map(|()| target)
    }

    fn service(&mut self, key: &Key, number: u16, usage: Usage) -> Result<Target<'a>, Refusal> {
        let object = self.cx.get::<Service>(key).map_err(not_found)?;
        let service = object.spec();
        let allows_names =
            self.cx.settings().allows_external_names || !object.entry.is_in_cluster();
        let (transport, suffix) =
            if usage == Usage::Udp { (Transport::Udp, "/udp") } else { (Transport::Tcp, "") };
        let mut numbered = service.ports.iter().filter(|port| port.port.0 == number);
        let port = numbered.clone().find(|port| port.protocol == transport);
        let place = match (service.external_name(), port) {
            (Some(_), _) if !allows_names => {
                let message =
                    format!("{key} is of type ExternalName, which needs --allow-external-names");
                return Err(Refusal::new("RefNotPermitted", message));
            }
            (Some(hostname), _) => Place::Dns(vec![(hostname.clone(), number)]),
            (None, Some(port)) => {
                Place::Listed(vec![(1, Source::Slices(key.clone(), port.name.clone()))])
            }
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
            _ if !matches!(usage, Usage::Http | Usage::Grpc) => Protocol::Plain,
            Some("kubernetes.io/h2c" | "h2c" | "http2" | "grpc") => Protocol::Http2,
            Some(it @ ("kubernetes.io/wss" | "https")) if tls.is_none() => {
                return Err(unsupported(format!("{key} speaks {it}, and has no BackendTLSPolicy")));
            }
            Some(it @ ("kubernetes.io/ws" | "kubernetes.io/wss")) if usage == Usage::Grpc => {
                return Err(unsupported(format!("{key} speaks {it}, which cannot carry gRPC")));
            }
            _ => Protocol::Plain,
        };
        Ok(policies.on(Target::new(format!("{}:{number}{suffix}", key.path()), place, protocol)))
    }

    fn address_list(&mut self, key: &Key, usage: Usage) -> Result<Target<'a>, Refusal> {
        let backend = address_list(self.cx, key)?;
        let is_numeric = |it: &chancery::Endpoint| matches!(it, chancery::Endpoint::Ip { .. });
        let place = if backend.endpoints.iter().all(is_numeric) {
            Place::Listed(vec![(1, Source::Addresses(key.clone()))])
        } else {
            let hosts = backend.endpoints.iter().map(|endpoint| match endpoint {
                chancery::Endpoint::Ip { address, port } => (address.to_string().into(), port.0),
                chancery::Endpoint::Fqdn { hostname, port } => (hostname.0.clone(), port.0),
            });
            Place::Dns(hosts.collect())
        };
        let is_h2c = backend.app_protocols.contains(&chancery::AppProtocol::H2c);
        let protocol = if is_h2c { Protocol::Http2 } else { Protocol::Plain };
        let prefix = if key.kind == chancery::Backend::KIND { "backend" } else { "eg-backend" };
        let policies = self.policies_of_all_ports(key, usage)?;
        Ok(policies.on(Target::new(format!("{prefix}/{}", key.path()), place, protocol)))
    }

    fn x_backend(&mut self, key: &Key, usage: Usage) -> Result<Target<'a>, Refusal> {
        use BackendProtocol::{Grpc, H2c, Http, Http2, Http11, Mcp, Tcp, Wss};

        let object = self.cx.get::<XBackend>(key).map_err(not_found)?;
        let backend = object.spec();
        self.used.push(key.clone());
        if let Some(external) = &backend.external_hostname {
            local_addresses::check_host(self.cx, object.entry, &external.hostname)?;
        }
        let port = backend.port.number.ok_or_else(|| not_found(format!("{key} has no port")))?.0;
        let place = match &backend.external_hostname {
            Some(external) => Place::Dns(vec![(external.hostname.0.clone(), port)]),
            None => Place::Listed(vec![(1, Source::Pods(key.clone()))]),
        };
        let mut policies = self.policies_of_all_ports(key, usage)?;
        match tls::of_x_backend(self.cx, key, backend).0 {
            Some(Ok(_)) if matches!(usage, Usage::Udp) => {
                return Err(unsupported(format!("{key} has tls, which cannot carry datagrams")));
            }
            Some(own) => policies.replace_tls(own.map_err(|refusal| tls::unusable(key, &refusal))?),
            None => {}
        }
        let protocol = match (backend.protocol, usage) {
            (Some(it @ (Tcp | Http11 | Wss)), Usage::Grpc) | (Some(it), Usage::Udp) => {
                return Err(unsupported(format!(
                    "{key} speaks {it:?}, which this route cannot use"
                )));
            }
            (Some(Http2 | H2c | Grpc), _) => Protocol::Http2,
            (Some(Http | Mcp), _) if policies.tls.is_some() => Protocol::Negotiated,
            _ => Protocol::Plain,
        };
        let target = Target::new(format!("xbackend/{}", key.path()), place, protocol);
        Ok(Target { session: backend.session_persistence.as_ref(), ..policies.on(target) })
    }
}

fn not_found(message: String) -> Refusal {
    Refusal::new("BackendNotFound", message)
}

fn unsupported(message: String) -> Refusal {
    Refusal::new("UnsupportedProtocol", message)
}
