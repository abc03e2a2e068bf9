//! Builds a tenant's listeners: `default-http` and `default-https` for its generated hostname, and
//! the listeners for its custom hostnames, which must meet the platform's requirements.
//!
//! [`Tenancy::listeners`] is the entry point. [`http_proxy_as_gateway`] calls it for an HTTPProxy.

use std::sync::Arc;

use super::{
    EdgePlatform, Tenancy, certificate, claims::HostnameClaim, domain, hostname, load_history,
};
use crate::{
    ir::Host,
    resource::{
        Entry, Name, Object,
        edge::{EdgeHistory, HttpProxy, is_fully_qualified},
        field::{Hostname, Port, Protocol, Subdomain},
        gateway_api::{Listener, Namespaces},
    },
    status::Refusal,
    transform::{
        Context,
        backend::NO_CLIENT_CERTIFICATE,
        gateway::{
            GatewayGroup, GroupMember, InheritedSettings, ListenerCandidate, ListenerInput,
            listener_settings, validate_listener,
        },
    },
};

/// The names and protocols of the listeners that every tenant has.
const DEFAULT_LISTENERS: [(&str, &str); 2] = [("default-http", "HTTP"), ("default-https", "HTTPS")];
/// The `tls.options` keys that, with the value `auto`, ask the platform for a certificate.
const ISSUER_OPTIONS: [&str; 2] =
    ["chancery.dev/certificate-issuer", "gateway.networking.datumapis.com/certificate-issuer"];
pub(in crate::transform) const UNVERIFIED: &str = "UnverifiedHostnamesPresent";

impl Tenancy {
    pub fn new(cx: &mut Context<'_>, entry: &Entry, platform: Arc<EdgePlatform>) -> Self {
        Self { hostname: hostname::generated_hostname(cx, entry, &platform), platform }
    }

    /// The two default listeners, followed by the other listeners in `declared`.
    pub fn listeners(
        &self,
        cx: &mut Context<'_>,
        entry: &Entry,
        declared: &[Listener],
        inherited: InheritedSettings<'_>,
    ) -> Vec<ListenerCandidate> {
        let record = load_history(cx, entry);
        let mut all = Vec::from(DEFAULT_LISTENERS.map(|(name, protocol)| {
            let written = declared.iter().find(|it| *it.name == *name);
            self.default_listener(
                cx,
                entry,
                &self.listener_spec(name, protocol, &self.hostname),
                written,
                inherited,
            )
        }));
        let custom = declared.iter().filter(|it| !is_default(it));
        all.extend(custom.map(|it| self.custom_listener(cx, entry, it, &record, inherited)));
        all
    }

    /// A note for each default listener that is `declared` with settings that the platform ignores.
    pub fn ignored_setting_notes(&self, declared: &[Listener]) -> impl Iterator<Item = String> {
        let differs = |it: &&Listener| {
            it.hostname.as_ref().is_some_and(|name| name.0 != self.hostname)
                || !DEFAULT_LISTENERS.contains(&(&it.name, &it.protocol))
                || Some(it.port) != self.port(&it.protocol)
                || it.allowed_routes.namespaces() != Namespaces::Same
                || it.tls.iter().any(|tls| !tls.certificate_refs.is_empty())
        };
        declared.iter().filter(|it| is_default(it)).filter(differs).map(|it| {
            let (name, hostname) = (&it.name, &self.hostname);
            format!("The platform manages the listener {name}, so only its filters are used. Its hostname is {hostname}")
        })
    }

    fn port(&self, protocol: &str) -> Option<Port> {
        let edge = &self.platform.edge;
        match protocol {
            "HTTP" => Some(edge.http_port),
            "HTTPS" => Some(edge.https_port),
            _ => None,
        }
    }

    fn listener_spec(&self, name: &str, protocol: &str, hostname: &Name) -> Listener {
        Listener {
            name: Subdomain(name.into()),
            hostname: Some(Hostname(hostname.clone())),
            port: self.port(protocol).expect("it is HTTP or HTTPS"),
            protocol: Protocol(protocol.into()),
            tls: None,
            allowed_routes: Default::default(),
            filters: Default::default(),
        }
    }

    /// Builds a default listener. If the tenant has `written` one too, only its filters are used.
    fn default_listener(
        &self,
        cx: &mut Context<'_>,
        entry: &Entry,
        listener: &Listener,
        written: Option<&Listener>,
        inherited: InheritedSettings<'_>,
    ) -> ListenerCandidate {
        let certificate = (*listener.protocol == *"HTTPS")
            .then(|| certificate::wildcard_certificate(cx, &self.platform));
        let filters = written.map_or(&[][..], |it| &it.filters.requests);
        let mut candidate = validate_listener(
            cx,
            &entry.key,
            ListenerInput { listener, filters, certificate },
            inherited,
        );
        // Share one filter chain for the wildcard. With a filter chain per tenant, Envoy would
        // rebuild them all whenever a tenant is added.
        let tls = candidate.outcome.as_mut().ok().and_then(|it| it.tls.as_mut());
        if let Some(tls) = tls.filter(|it| it.client_validation.is_none()) {
            tls.shared_wildcard = Some(certificate::wildcard_hostname(&self.platform));
        }
        candidate
    }

    /// Builds a listener for a custom hostname, with its claim to that hostname.
    fn custom_listener(
        &self,
        cx: &mut Context<'_>,
        entry: &Entry,
        listener: &Listener,
        record: &EdgeHistory,
        inherited: InheritedSettings<'_>,
    ) -> ListenerCandidate {
        let mut input = ListenerInput::from(listener);
        let hostname = match self.validate_custom_listener(cx, entry, listener) {
            Ok(hostname) => hostname,
            Err(refusal) => {
                return ListenerCandidate {
                    outcome: Err(refusal),
                    ..validate_listener(cx, &entry.key, input, inherited)
                };
            }
        };
        let uses_platform_certificate = listener.tls.iter().all(|tls| {
            tls.certificate_refs.is_empty()
                && tls.options.iter().all(|(key, value)| {
                    ISSUER_OPTIONS.contains(&key.as_str()) && **value == *"auto"
                })
        });
        let is_issued = *listener.protocol == *"HTTPS" && uses_platform_certificate;
        input.certificate =
            is_issued.then(|| certificate::issued_certificate(cx, &self.platform, hostname));
        let claim = HostnameClaim {
            is_recorded: record.claims.contains(hostname),
            uses_platform_certificate: is_issued,
        };
        ListenerCandidate {
            claim: Some(claim),
            ..validate_listener(cx, &entry.key, input, inherited)
        }
    }

    /// Checks that a tenant is allowed to have this listener, and returns its hostname.
    fn validate_custom_listener<'l>(
        &self,
        cx: &mut Context<'_>,
        entry: &Entry,
        listener: &'l Listener,
    ) -> Result<&'l Name, Refusal> {
        let (edge, protocol) = (&self.platform.edge, &listener.protocol);
        let unsupported = |message: String| Err(Refusal::new("UnsupportedValue", message));
        match self.port(protocol) {
            None => {
                return Err(Refusal::new(
                    "UnsupportedProtocol",
                    "a tenant's listener must use the protocol HTTP or HTTPS",
                ));
            }
            Some(port) if port != listener.port => {
                return Err(Refusal::new(
                    "PortUnavailable",
                    format!("a tenant's {protocol} listener must use port {}", port.0),
                ));
            }
            Some(_) => {}
        }
        let Some(Hostname(hostname)) = &listener.hostname else {
            return unsupported(format!(
                "a tenant's listener needs a hostname; default-http and default-https serve {}",
                self.hostname
            ));
        };
        if !Host::new(hostname).is_exact() || !is_fully_qualified(hostname) {
            return unsupported(format!(
                "{hostname} is not a fully qualified hostname without a wildcard"
            ));
        }
        if **hostname == *edge.domain
            || certificate::wildcard_hostname(&self.platform).covers(&Host::new(hostname))
        {
            return unsupported(format!(
                "hostnames under {} are reserved for the platform to assign",
                edge.domain
            ));
        }
        if listener.allowed_routes.namespaces() != Namespaces::Same {
            return unsupported(
                "a tenant's listener may allow routes only from its own namespace".into(),
            );
        }
        let namespace = &entry.key.namespace;
        if edge.verifies_domains() && !domain::is_hostname_verified(cx, namespace, hostname) {
            return Err(Refusal::new(
                UNVERIFIED,
                format!("no verified Domain in the namespace {namespace} covers {hostname}"),
            ));
        }
        Ok(hostname)
    }
}

fn is_default(listener: &Listener) -> bool {
    DEFAULT_LISTENERS.iter().any(|(name, _)| *name == &*listener.name)
}

/// Builds the Gateway that an HTTPProxy is equivalent to. Its listeners are named after their
/// hostnames rather than their positions.
pub(in crate::transform) fn http_proxy_as_gateway(
    cx: &mut Context<'_>,
    proxy: Object<'_, HttpProxy>,
) -> Option<GatewayGroup> {
    let platform = EdgePlatform::for_http_proxy(cx, proxy).ok()?;
    let (parameters, tenancy) =
        (platform.parameters.clone(), Tenancy::new(cx, proxy.entry, platform));
    let own = proxy.spec().hostnames.iter().flat_map(|hostname| {
        [("http", "HTTP"), ("https", "HTTPS")].map(|(name, protocol)| {
            tenancy.listener_spec(&format!("{name}-{hostname}"), protocol, &hostname.0)
        })
    });
    let egress_policy = Some(&tenancy.platform.egress_policy);
    let settings = &Arc::new(listener_settings(&parameters, Vec::new(), None));
    let inherited = InheritedSettings {
        gateway: proxy.key(),
        frontend: None,
        client_certificate: NO_CLIENT_CERTIFICATE,
        egress_policy,
        settings,
    };
    let listeners = tenancy.listeners(cx, proxy.entry, &Vec::from_iter(own), inherited);
    let members = vec![GroupMember { key: proxy.key().clone(), refusal: None, listeners }];
    Some(GatewayGroup {
        members,
        client_certificate: Ok(None),
        parameters,
        ignored_settings: None,
        used: Vec::new(),
        tenancy: Some(tenancy),
    })
}
