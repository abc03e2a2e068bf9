//! A tenant's listeners: the two that it is given, and those of its own that it may have.

use std::sync::Arc;

use super::{Platform, Tenancy, certificate, claims::Claim, domain, hostname, recorded};
use crate::{
    ir::Host,
    resource::{
        Entry, Name, Object,
        edge::{HttpProxy, Record, is_qualified},
        field::{Hostname, Port, Protocol, Subdomain},
        gateway_api::{Listener, Namespaces},
    },
    status::Refusal,
    transform::{
        Context,
        gateway::{Candidate, Draft, Family, Inherited, Member, examine, listener_settings},
    },
};

/// The names and protocols of the listeners that every tenant has.
const DEFAULTS: [(&str, &str); 2] = [("default-http", "HTTP"), ("default-https", "HTTPS")];
/// With the value `auto`, each asks for a certificate from the platform.
const ISSUER_OPTIONS: [&str; 2] =
    ["chancery.dev/certificate-issuer", "gateway.networking.datumapis.com/certificate-issuer"];
pub(in crate::transform) const UNVERIFIED: &str = "UnverifiedHostnamesPresent";

impl Tenancy {
    pub fn new(cx: &mut Context<'_>, entry: &Entry, platform: Arc<Platform>) -> Self {
        Self { hostname: hostname::generated(cx, entry, &platform), platform }
    }

    /// The default listeners, and then the rest of `own`.
    pub fn listeners(
        &self,
        cx: &mut Context<'_>,
        entry: &Entry,
        own: &[Listener],
        inherited: Inherited<'_>,
    ) -> Vec<Candidate> {
        let record = recorded(cx, entry);
        let mut all = Vec::from(DEFAULTS.map(|(name, protocol)| {
            let written = own.iter().find(|it| *it.name == *name);
            self.default(
                cx,
                entry,
                &self.listener(name, protocol, &self.hostname),
                written,
                inherited,
            )
        }));
        let custom = own.iter().filter(|it| !is_default(it));
        all.extend(custom.map(|it| self.custom(cx, entry, it, &record, inherited)));
        all
    }

    /// What `own` says of the default listeners that has no effect.
    pub fn overruled(&self, own: &[Listener]) -> impl Iterator<Item = String> {
        let differs = |it: &&Listener| {
            it.hostname.as_ref().is_some_and(|name| name.0 != self.hostname)
                || !DEFAULTS.contains(&(&it.name, &it.protocol))
                || Some(it.port) != self.port(&it.protocol)
                || it.allowed_routes.namespaces() != Namespaces::Same
                || it.tls.iter().any(|tls| !tls.certificate_refs.is_empty())
        };
        own.iter().filter(|it| is_default(it)).filter(differs).map(|it| {
            let (name, hostname) = (&it.name, &self.hostname);
            format!("The platform sets all of the listener {name} but its filters. Its hostname is {hostname}")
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

    fn listener(&self, name: &str, protocol: &str, hostname: &Name) -> Listener {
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

    fn default(
        &self,
        cx: &mut Context<'_>,
        entry: &Entry,
        listener: &Listener,
        written: Option<&Listener>,
        inherited: Inherited<'_>,
    ) -> Candidate {
        let certificate =
            (*listener.protocol == *"HTTPS").then(|| certificate::wildcard(cx, &self.platform));
        let filters = written.map_or(&[][..], |it| &it.filters.requests);
        let mut candidate =
            examine(cx, &entry.key, Draft { listener, filters, certificate }, inherited);
        // A filter chain for each tenant would have Envoy rebuild them all for each new one.
        let tls = candidate.outcome.as_mut().ok().and_then(|it| it.tls.as_mut());
        if let Some(tls) = tls.filter(|it| it.clients.is_none()) {
            tls.shared = Some(certificate::wildcard_name(&self.platform));
        }
        candidate
    }

    fn custom(
        &self,
        cx: &mut Context<'_>,
        entry: &Entry,
        listener: &Listener,
        record: &Record,
        inherited: Inherited<'_>,
    ) -> Candidate {
        let mut draft = Draft::from(listener);
        let hostname = match self.admit(cx, entry, listener) {
            Ok(hostname) => hostname,
            Err(refusal) => {
                return Candidate {
                    outcome: Err(refusal),
                    ..examine(cx, &entry.key, draft, inherited)
                };
            }
        };
        let is_left_to_us = listener.tls.iter().all(|tls| {
            tls.certificate_refs.is_empty()
                && tls.options.iter().all(|(key, value)| {
                    ISSUER_OPTIONS.contains(&key.as_str()) && **value == *"auto"
                })
        });
        let is_issued = *listener.protocol == *"HTTPS" && is_left_to_us;
        draft.certificate = is_issued.then(|| certificate::issued(cx, &self.platform, hostname));
        let claim = Claim { is_recorded: record.claims.contains(hostname), is_issued };
        Candidate { claim: Some(claim), ..examine(cx, &entry.key, draft, inherited) }
    }

    /// Returns the listener's hostname, if a tenant may have such a listener.
    fn admit<'l>(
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
                    "a tenant's listener is HTTP or HTTPS",
                ));
            }
            Some(port) if port != listener.port => {
                return Err(Refusal::new(
                    "PortUnavailable",
                    format!("{protocol} is served on port {}", port.0),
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
        if !Host::new(hostname).is_exact() || !is_qualified(hostname) {
            return unsupported(format!(
                "{hostname} is not a fully qualified hostname without a wildcard"
            ));
        }
        if **hostname == *edge.domain
            || certificate::wildcard_name(&self.platform).covers(&Host::new(hostname))
        {
            return unsupported(format!(
                "hostnames under {} are given out by the platform",
                edge.domain
            ));
        }
        if listener.allowed_routes.namespaces() != Namespaces::Same {
            return unsupported(
                "a tenant's listener takes routes only from its own namespace".into(),
            );
        }
        let namespace = &entry.key.namespace;
        if edge.verifies() && !domain::covers(cx, namespace, hostname) {
            return Err(Refusal::new(
                UNVERIFIED,
                format!("no verified Domain in the namespace {namespace} covers {hostname}"),
            ));
        }
        Ok(hostname)
    }
}

fn is_default(listener: &Listener) -> bool {
    DEFAULTS.iter().any(|(name, _)| *name == &*listener.name)
}

/// The Gateway that an HTTPProxy stands for. Its listeners are named by hostname, not by position.
pub(in crate::transform) fn family(
    cx: &mut Context<'_>,
    proxy: Object<'_, HttpProxy>,
) -> Option<Family> {
    let platform = Platform::of_proxy(cx, proxy).ok()?;
    let (parameters, tenancy) =
        (platform.parameters.clone(), Tenancy::new(cx, proxy.entry, platform));
    let own = proxy.spec().hostnames.iter().flat_map(|hostname| {
        [("http", "HTTP"), ("https", "HTTPS")].map(|(name, protocol)| {
            tenancy.listener(&format!("{name}-{hostname}"), protocol, &hostname.0)
        })
    });
    let fence = Some(&tenancy.platform.fence);
    let settings = &Arc::new(listener_settings(&parameters, Vec::new(), None));
    let inherited = Inherited {
        gateway: proxy.key(),
        frontend: None,
        client_certificate: &Ok(None),
        fence,
        settings,
    };
    let listeners = tenancy.listeners(cx, proxy.entry, &Vec::from_iter(own), inherited);
    let members = vec![Member { key: proxy.key().clone(), refusal: None, listeners }];
    Some(Family {
        members,
        client_certificate: Ok(None),
        parameters,
        overruled: None,
        used: Vec::new(),
        tenancy: Some(tenancy),
    })
}
