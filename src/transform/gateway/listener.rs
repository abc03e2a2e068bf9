//! Stage 1: whether a listener is valid by itself.

use std::{fmt, sync::Arc};

use crate::{
    ir::{self, Host, ListenerSettings, Port, ServerTls, Traffic, Transport},
    resource::{Key, Kind, Name, Resource, Section, gateway_api::*},
    status::Refusal,
    transform::{
        Context,
        backend::{ClientCertificate, Resolver},
        credentials,
        edge::claims::Claim,
        route,
    },
};

/// A listener on its way through the stages.
#[derive(Clone, PartialEq)]
pub(in crate::transform) struct Candidate {
    pub owner: Key,
    pub name: Name,
    pub number: u16,
    pub host: Host,
    pub kinds: Vec<Kind>,
    pub namespaces: Namespaces,
    pub is_stream: bool,
    pub unresolved: Vec<Refusal>,
    /// The policies and backends that its filters use.
    pub used: Vec<Key>,
    pub overlap: Option<Refusal>,
    /// Whether it has filters, or wants certificates of its clients.
    pub has_checks: bool,
    pub settings: Arc<ListenerSettings>,
    /// Set if an older listener's settings have taken the place of its own.
    pub overruled: Option<Refusal>,
    /// If it is not served: the listener that gets the traffic for its hostname.
    pub taken_by: Option<ir::Slot>,
    /// Set if it is a tenant's, with a custom hostname that is verified.
    pub claim: Option<Claim>,
    pub outcome: Result<Served, Refusal>,
}

#[derive(Clone, PartialEq)]
pub(in crate::transform) struct Served {
    pub port: Port,
    pub tls: Option<ServerTls>,
    pub certified_hosts: Vec<Host>,
    pub traffic: Traffic,
}

impl Candidate {
    /// Why it is not accepted. One that only waits for a certificate is.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.outcome.as_ref().err().filter(|it| !it.is_wait())
    }

    pub fn section(&self) -> Section {
        Section { name: Some(self.name.clone()), is_stream: self.is_stream }
    }

    pub fn port(&self) -> Option<Port> {
        self.outcome.as_ref().ok().map(|served| served.port)
    }

    pub fn slot(&self, fleet: &Name) -> Result<ir::Slot, Refusal> {
        let port = self.outcome.as_ref().map_err(Refusal::clone)?.port;
        Ok(ir::Slot { fleet: fleet.clone(), port, host: self.host.clone() })
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "listener {} of {}", self.name, self.owner)
    }
}

/// What a listener takes from its Gateway, even if it is in a ListenerSet.
#[derive(Clone, Copy)]
pub(in crate::transform) struct Inherited<'a> {
    pub gateway: &'a Key,
    pub frontend: Option<&'a FrontendTls>,
    pub client_certificate: &'a ClientCertificate,
    pub fence: Option<&'a Arc<ir::Fence>>,
    pub settings: &'a Arc<ListenerSettings>,
}

/// A listener, with what a platform may put in place of its own settings.
pub(in crate::transform) struct Draft<'a> {
    pub listener: &'a Listener,
    pub filters: &'a [Filter],
    /// Stands for its `tls`.
    pub certificate: Option<Result<Name, Refusal>>,
}

impl<'a> From<&'a Listener> for Draft<'a> {
    fn from(listener: &'a Listener) -> Self {
        Self { listener, filters: &listener.filters.requests, certificate: None }
    }
}

pub(in crate::transform) fn examine(
    cx: &mut Context<'_>,
    owner: &Key,
    Draft { listener, filters, certificate }: Draft<'_>,
    inherited: Inherited<'_>,
) -> Candidate {
    let protocol = protocol(&listener.protocol);
    let mut check =
        Check { cx, owner, listener, filters, inherited, unresolved: vec![], used: vec![] };
    let kinds = check.kinds(protocol.as_ref().map_or(&[], |(_, kinds)| kinds));
    let outcome = protocol.and_then(|(transport, _)| check.serve(transport, certificate));
    let checks_clients = *listener.protocol == *"HTTPS"
        && inherited.frontend.is_some_and(|it| it.validation(listener.port).is_some());
    Candidate {
        kinds,
        unresolved: check.unresolved,
        used: check.used,
        has_checks: !filters.is_empty() || checks_clients,
        settings: inherited.settings.clone(),
        outcome,
        ..unexamined(owner, listener)
    }
}

/// A listener of an object that is invalid, or of a version of one that is not in effect.
pub(super) fn unexamined(owner: &Key, listener: &Listener) -> Candidate {
    Candidate {
        owner: owner.clone(),
        name: listener.name.0.clone(),
        number: listener.port.0,
        host: listener.hostname.as_ref().map_or_else(Host::any, |it| Host::new(&it.0)),
        kinds: vec![HttpRoute::KIND, GrpcRoute::KIND, TlsRoute::KIND],
        namespaces: listener.allowed_routes.namespaces(),
        is_stream: listener.section().is_stream,
        unresolved: Vec::new(),
        used: Vec::new(),
        overlap: None,
        has_checks: !listener.filters.requests.is_empty(),
        settings: Arc::default(),
        overruled: None,
        taken_by: None,
        claim: None,
        outcome: Err(Refusal::new("Invalid", "its object is invalid")),
    }
}

fn protocol(name: &str) -> Result<(Transport, &'static [Kind]), Refusal> {
    match name {
        "HTTP" => Ok((Transport::Http, &[HttpRoute::KIND, GrpcRoute::KIND])),
        "HTTPS" => Ok((Transport::Tls, &[HttpRoute::KIND, GrpcRoute::KIND])),
        "TLS" => Ok((Transport::Tls, &[TlsRoute::KIND])),
        "TCP" => Ok((Transport::Tcp, &[TcpRoute::KIND])),
        "UDP" => Ok((Transport::Udp, &[UdpRoute::KIND])),
        _ => {
            let message = format!("the protocol {name} is not one of HTTP, HTTPS, TLS, TCP, UDP");
            Err(Refusal::new("UnsupportedProtocol", message))
        }
    }
}

struct Check<'c, 'a> {
    cx: &'c mut Context<'a>,
    owner: &'c Key,
    listener: &'c Listener,
    filters: &'c [Filter],
    inherited: Inherited<'c>,
    unresolved: Vec<Refusal>,
    used: Vec<Key>,
}

impl Check<'_, '_> {
    fn kinds(&mut self, possible: &[Kind]) -> Vec<Kind> {
        let wanted = &self.listener.allowed_routes.kinds;
        let is = |kind: &Kind, wanted: &RouteGroupKind| kind.is(&wanted.group, &wanted.kind);
        for unknown in wanted.iter().filter(|it| !possible.iter().any(|kind| is(kind, it))) {
            let (kind, protocol) = (&unknown.kind, &self.listener.protocol);
            let message = format!("a {kind} cannot attach to a listener of protocol {protocol}");
            self.unresolved.push(Refusal::new("InvalidRouteKinds", message));
        }
        let is_wanted = |kind: &Kind| wanted.is_empty() || wanted.iter().any(|it| is(kind, it));
        possible.iter().copied().filter(is_wanted).collect()
    }

    fn serve(
        &mut self,
        transport: Transport,
        provided: Option<Result<Name, Refusal>>,
    ) -> Result<Served, Refusal> {
        let listener = self.listener;
        let is_http = matches!(&*listener.protocol, "HTTP" | "HTTPS");
        let mut served = Served {
            port: Port { transport, number: listener.port.0 },
            tls: None,
            certified_hosts: Vec::new(),
            traffic: if is_http { self.filters() } else { Traffic::Stream },
        };
        if transport != Transport::Tls {
            return Ok(served);
        }

        if let Some(provided) = provided {
            let unusable = provided
                .as_ref()
                .err()
                .map(|it| Refusal::new("InvalidCertificateRef", &it.message));
            let fault = provided.as_ref().ok().and_then(|it| credentials::fault(self.cx, it));
            self.unresolved
                .extend(unusable.or(fault.map(|it| Refusal::new("InvalidCertificateRef", it))));
            let clients = self.client_validation()?;
            served.tls = Some(ServerTls { certificates: vec![provided?], clients, shared: None });
            return Ok(served);
        }
        let tls = listener.tls.as_ref();
        let tls = tls.ok_or_else(|| Refusal::new("Invalid", "protocol HTTPS needs tls"))?;
        if let Some(option) = tls.options.keys().next() {
            let message = format!("the TLS option {option:?} is not supported");
            return Err(Refusal::new("UnsupportedValue", message));
        }
        if tls.mode == TlsMode::Terminate {
            let certificates = self.certificates(tls, &mut served.certified_hosts);
            let clients = if is_http { self.client_validation()? } else { None };
            served.tls = Some(ServerTls { certificates: certificates?, clients, shared: None });
        }
        Ok(served)
    }

    fn certificates(
        &mut self,
        tls: &ListenerTls,
        hosts: &mut Vec<Host>,
    ) -> Result<Vec<Name>, Refusal> {
        let (mut names, mut unusable) = (Vec::new(), Vec::new());
        for reference in tls.certificate_refs.iter() {
            match credentials::certificate(self.cx, self.owner, reference, "InvalidCertificateRef")
            {
                Ok(certificate) if names.contains(&certificate.name) => {}
                Ok(certificate) => {
                    self.unresolved.extend(
                        certificate.fault.map(|it| Refusal::new("InvalidCertificateRef", it)),
                    );
                    names.push(certificate.name);
                    hosts.extend(certificate.hosts);
                }
                Err(refusal) => unusable.push(refusal),
            }
        }
        let refusal = Refusal::join(&unusable).map(|it| Refusal::new("Invalid", it.message));
        self.unresolved.splice(..0, unusable);
        refusal.map_or(Ok(names), Err)
    }

    fn client_validation(&mut self) -> Result<Option<ir::ClientValidation>, Refusal> {
        let Inherited { gateway, frontend, .. } = self.inherited;
        let Some(validation) = frontend.and_then(|it| it.validation(self.listener.port)) else {
            return Ok(None);
        };
        let references = validation.ca_certificate_refs.iter().map(|it| it.reference());
        let (authority, unresolved) =
            credentials::authorities(self.cx, gateway, references, "InvalidCACertificateKind");
        let why = Refusal::join(&unresolved).map(|it| it.message).unwrap_or_default();
        self.unresolved.extend(unresolved);
        let authority = authority.ok_or_else(|| Refusal::new("NoValidCACertificate", why))?;
        let required = validation.mode == ValidationMode::AllowValidOnly;
        Ok(Some(ir::ClientValidation { authority, required }))
    }

    /// A broken filter closes the listener rather than refusing it. Were it refused, a
    /// listener with a wider hostname would take its requests, unchecked.
    fn filters(&mut self) -> Traffic {
        let mut resolver = Resolver::new(self.cx, self.owner, self.inherited.client_certificate)
            .within(self.inherited.fence);
        let filters = self.filters.iter();
        if let Err(cause) = route::limit_checks(filters.clone()) {
            self.unresolved.push(Refusal::new("UnsupportedValue", cause));
            return Traffic::HttpClosed;
        }
        let checks: Vec<_> = filters.map(|filter| route::guard(&mut resolver, filter)).collect();
        self.unresolved.extend(resolver.unresolved);
        self.used = resolver.used;
        checks.into_iter().collect::<Option<_>>().map_or(Traffic::HttpClosed, Traffic::Http)
    }
}
