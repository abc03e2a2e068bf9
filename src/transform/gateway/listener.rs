//! Stage 1: validates one listener by itself, including its protocol, route kinds, TLS settings
//! and filters. [`validate_listener`] returns a [`ListenerCandidate`] for the later stages.

use std::{fmt, sync::Arc};

use crate::{
    ir::{self, Host, ListenerSettings, ListenerTraffic, Port, ServerTls, Transport},
    resource::{Key, Kind, Name, Resource, Section, gateway_api::*},
    status::Refusal,
    transform::{
        Context,
        backend::{ClientCertificate, Resolver},
        credentials,
        edge::claims::HostnameClaim,
        route,
    },
};

/// A listener that is going through validation and conflict resolution. `outcome` says whether it
/// is still going to be served.
#[derive(Clone, PartialEq)]
pub(in crate::transform) struct ListenerCandidate {
    /// The Gateway, ListenerSet or HTTPProxy that defines the listener.
    pub owner: Key,
    pub name: Name,
    pub port_number: u16,
    pub host: Host,
    /// The route kinds that may attach.
    pub kinds: Vec<Kind>,
    /// The namespaces from which routes may attach.
    pub namespaces: Namespaces,
    pub is_stream: bool,
    /// The errors to report in the `ResolvedRefs` condition.
    pub unresolved: Vec<Refusal>,
    /// The policies and backends that the listener's filters use.
    pub used: Vec<Key>,
    /// The reason and message of the `OverlappingTLSConfig` condition, if it applies.
    pub overlap: Option<Refusal>,
    /// Whether the listener has filters or validates client certificates.
    pub has_guards: bool,
    pub settings: Arc<ListenerSettings>,
    /// Set if an older listener on the same port has replaced this listener's settings.
    pub settings_conflict: Option<Refusal>,
    /// If this listener is not served, the listener that gets the traffic for its hostname.
    pub fallback_listener: Option<ir::ListenerSlot>,
    /// Set for a tenant's listener that has a verified custom hostname.
    pub claim: Option<HostnameClaim>,
    pub outcome: Result<ServedListener, Refusal>,
}

/// The configuration of a listener that is served.
#[derive(Clone, PartialEq)]
pub(in crate::transform) struct ServedListener {
    pub port: Port,
    pub tls: Option<ServerTls>,
    /// The DNS names in the listener's certificates.
    pub certificate_hosts: Vec<Host>,
    pub traffic: ListenerTraffic,
}

impl ListenerCandidate {
    /// Why the listener is not accepted. A listener that only waits for a certificate is accepted.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.outcome.as_ref().err().filter(|it| !it.is_waiting_for_certificate())
    }

    pub fn section(&self) -> Section {
        Section { name: Some(self.name.clone()), is_stream: self.is_stream }
    }

    pub fn port(&self) -> Option<Port> {
        self.outcome.as_ref().ok().map(|served| served.port)
    }

    /// The fleet, port and hostname at which the listener is served, or why it is not served.
    pub fn slot(&self, fleet: &Name) -> Result<ir::ListenerSlot, Refusal> {
        let port = self.outcome.as_ref().map_err(Refusal::clone)?.port;
        Ok(ir::ListenerSlot { fleet: fleet.clone(), port, host: self.host.clone() })
    }
}

impl fmt::Display for ListenerCandidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "listener {} of {}", self.name, self.owner)
    }
}

/// The settings that a listener inherits from its Gateway, even if it is in a ListenerSet.
#[derive(Clone, Copy)]
pub(in crate::transform) struct InheritedSettings<'a> {
    pub gateway: &'a Key,
    pub frontend: Option<&'a FrontendTls>,
    pub client_certificate: &'a ClientCertificate,
    pub egress_policy: Option<&'a Arc<ir::EgressPolicy>>,
    pub settings: &'a Arc<ListenerSettings>,
}

/// A listener to validate, with the filters and certificate that edge hosting may substitute for
/// the listener's own.
pub(in crate::transform) struct ListenerInput<'a> {
    pub listener: &'a Listener,
    pub filters: &'a [Filter],
    /// If set, the secret name of a certificate to use instead of the listener's `tls`.
    pub certificate: Option<Result<Name, Refusal>>,
}

impl<'a> From<&'a Listener> for ListenerInput<'a> {
    fn from(listener: &'a Listener) -> Self {
        Self { listener, filters: &listener.filters.requests, certificate: None }
    }
}

/// Validates one listener of `owner`, and resolves its certificates and filters.
pub(in crate::transform) fn validate_listener(
    cx: &mut Context<'_>,
    owner: &Key,
    ListenerInput { listener, filters, certificate }: ListenerInput<'_>,
    inherited: InheritedSettings<'_>,
) -> ListenerCandidate {
    let protocol = protocol(&listener.protocol);
    let mut validator = ListenerValidator {
        cx,
        owner,
        listener,
        filters,
        inherited,
        unresolved: vec![],
        used: vec![],
    };
    let kinds = validator.kinds(protocol.as_ref().map_or(&[], |(_, kinds)| kinds));
    let outcome = protocol.and_then(|(transport, _)| validator.serve(transport, certificate));
    let checks_clients = *listener.protocol == *"HTTPS"
        && inherited.frontend.is_some_and(|it| it.validation(listener.port).is_some());
    ListenerCandidate {
        kinds,
        unresolved: validator.unresolved,
        used: validator.used,
        has_guards: !filters.is_empty() || checks_clients,
        settings: inherited.settings.clone(),
        outcome,
        ..unvalidated_listener(owner, listener)
    }
}

/// Returns a candidate that is not served, for a listener of an invalid object or of a version that
/// is not in effect.
pub(super) fn unvalidated_listener(owner: &Key, listener: &Listener) -> ListenerCandidate {
    ListenerCandidate {
        owner: owner.clone(),
        name: listener.name.0.clone(),
        port_number: listener.port.0,
        host: listener.hostname.as_ref().map_or_else(Host::any, |it| Host::new(&it.0)),
        kinds: vec![HttpRoute::KIND, GrpcRoute::KIND, TlsRoute::KIND],
        namespaces: listener.allowed_routes.namespaces(),
        is_stream: listener.section().is_stream,
        unresolved: Vec::new(),
        used: Vec::new(),
        overlap: None,
        has_guards: !listener.filters.requests.is_empty(),
        settings: Arc::default(),
        settings_conflict: None,
        fallback_listener: None,
        claim: None,
        outcome: Err(Refusal::new("Invalid", "the object that defines this listener is invalid")),
    }
}

/// Returns the transport of a listener protocol, and the route kinds that can attach to it.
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

/// Collects the unresolved references and the used objects while one listener is validated.
struct ListenerValidator<'c, 'a> {
    cx: &'c mut Context<'a>,
    owner: &'c Key,
    listener: &'c Listener,
    filters: &'c [Filter],
    inherited: InheritedSettings<'c>,
    unresolved: Vec<Refusal>,
    used: Vec<Key>,
}

impl ListenerValidator<'_, '_> {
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
    ) -> Result<ServedListener, Refusal> {
        let listener = self.listener;
        let is_http = matches!(&*listener.protocol, "HTTP" | "HTTPS");
        let mut served = ServedListener {
            port: Port { transport, number: listener.port.0 },
            tls: None,
            certificate_hosts: Vec::new(),
            traffic: if is_http { self.filters() } else { ListenerTraffic::Stream },
        };
        if transport != Transport::Tls {
            return Ok(served);
        }

        if let Some(provided) = provided {
            let unusable = provided
                .as_ref()
                .err()
                .map(|it| Refusal::new("InvalidCertificateRef", &it.message));
            let error =
                provided.as_ref().ok().and_then(|it| credentials::fallback_error(self.cx, it));
            self.unresolved
                .extend(unusable.or(error.map(|it| Refusal::new("InvalidCertificateRef", it))));
            let client_validation = self.client_validation()?;
            served.tls = Some(ServerTls {
                certificates: vec![provided?],
                client_validation,
                shared_wildcard: None,
            });
            return Ok(served);
        }
        let tls = listener.tls.as_ref();
        let tls = tls.ok_or_else(|| Refusal::new("Invalid", "protocol HTTPS needs tls"))?;
        if let Some(option) = tls.options.keys().next() {
            let message = format!("the TLS option {option:?} is not supported");
            return Err(Refusal::new("UnsupportedValue", message));
        }
        if tls.mode == TlsMode::Terminate {
            let certificates = self.certificates(tls, &mut served.certificate_hosts);
            let client_validation = if is_http { self.client_validation()? } else { None };
            served.tls = Some(ServerTls {
                certificates: certificates?,
                client_validation,
                shared_wildcard: None,
            });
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
                        certificate
                            .fallback_error
                            .map(|it| Refusal::new("InvalidCertificateRef", it)),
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
        let InheritedSettings { gateway, frontend, .. } = self.inherited;
        let Some(validation) = frontend.and_then(|it| it.validation(self.listener.port)) else {
            return Ok(None);
        };
        let references = validation.ca_certificate_refs.iter().map(|it| it.reference());
        let (ca_bundle, unresolved) =
            credentials::ca_bundle(self.cx, gateway, references, "InvalidCACertificateKind");
        let why = Refusal::join(&unresolved).map(|it| it.message).unwrap_or_default();
        self.unresolved.extend(unresolved);
        let ca_bundle = ca_bundle.ok_or_else(|| Refusal::new("NoValidCACertificate", why))?;
        let required = validation.mode == ValidationMode::AllowValidOnly;
        Ok(Some(ir::ClientValidation { ca_secret: ca_bundle, required }))
    }

    /// Resolves the listener's filters. A broken filter closes the listener instead of rejecting
    /// it. If it were rejected, a listener with a wider hostname would get its requests unchecked.
    fn filters(&mut self) -> ListenerTraffic {
        let mut resolver = Resolver::new(self.cx, self.owner, self.inherited.client_certificate)
            .with_egress_policy(self.inherited.egress_policy);
        let filters = self.filters.iter();
        if let Err(cause) = route::check_external_auth_count(filters.clone()) {
            self.unresolved.push(Refusal::new("UnsupportedValue", cause));
            return ListenerTraffic::HttpClosed;
        }
        let checks: Vec<_> =
            filters.map(|filter| route::convert_guard(&mut resolver, filter)).collect();
        self.unresolved.extend(resolver.unresolved);
        self.used = resolver.used;
        checks
            .into_iter()
            .collect::<Option<_>>()
            .map_or(ListenerTraffic::HttpClosed, ListenerTraffic::Http)
    }
}
