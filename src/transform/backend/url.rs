//! Backends that are given as a URL instead of a `backendRef`, such as an API's upstream or a JWKS
//! endpoint. See [`Resolver::url`] and [`UrlOptions`].

use std::{sync::Arc, time::Duration};

use super::{EndpointDiscovery, EndpointSource, ResolvedBackend, Resolver, local_addresses};
use crate::{
    ir::{ClientTls, ClusterSettings, Host, Protocol, SanMatcher},
    resource::{Entry, Name, address::Url, chancery::ApiSettings},
    status::Refusal,
    transform::credentials,
};

/// Overrides for how the proxy connects to a URL.
#[derive(Clone, Default)]
pub(in crate::transform) struct UrlOptions {
    /// The name of the secret with the CA certificates to trust instead of the system's.
    pub ca_bundle: Option<Name>,
    /// The name to send as SNI and to require in the server's certificate, instead of the URL's
    /// host.
    pub server_name: Option<Name>,
    pub connect_timeout: Option<Duration>,
    /// Whether the proxy makes its own requests to the URL (to fetch a JWKS, for example) rather
    /// than forwarding a client's.
    pub is_proxy_initiated: bool,
}

impl Resolver<'_, '_> {
    /// Returns the secret name of the CA bundle for `https` URLs, if the Gateway's parameters
    /// reference any CA certificates.
    pub fn upstream_ca_bundle(
        &mut self,
        settings: Option<&ApiSettings>,
    ) -> Result<Option<Name>, String> {
        let Some((settings, source)) = settings.and_then(|it| Some((it, it.source.as_ref()?)))
        else {
            return Ok(None);
        };
        let references = settings.ca_certificate_refs.iter().map(|it| it.reference());
        match credentials::ca_bundle(self.cx, source, references, "InvalidKind") {
            (None, unresolved) if !unresolved.is_empty() => {
                Err(format!("{source}: {}", unresolved[0].message))
            }
            (ca_bundle, _) => Ok(ca_bundle),
        }
    }

    /// Emits the backend for a URL that the object `author` contains, and returns its name.
    pub fn url(&mut self, url: &Url, author: &Entry, options: UrlOptions) -> Result<Name, Refusal> {
        if self.egress_policy.is_none() {
            let host = url.address().map_or(url.host.to_string(), |it| it.to_string());
            local_addresses::check_host(self.cx, author, &host)?;
        }
        let discovery = match url.address() {
            Some(address) => {
                EndpointDiscovery::Eds(vec![(1, EndpointSource::Fixed((address, url.port).into()))])
            }
            None => EndpointDiscovery::Dns(vec![(url.host.clone(), url.port)]),
        };
        let (server_name, identity) = match (options.server_name, url.address()) {
            (None, Some(address)) => (Name::default(), SanMatcher::Address(address)),
            (given, _) => {
                let name = given.unwrap_or_else(|| url.host.trim_end_matches('.').into());
                (name.clone(), SanMatcher::Host(Host::new(&name)))
            }
        };
        let tls = ClientTls {
            server_name,
            ca_secret: options.ca_bundle,
            subject_alt_names: vec![identity],
            certificate: None,
        };
        // A tenant's namespace is part of the name, so that tenants share no connections or circuit
        // breakers. The `by.url` prefix cannot collide with a namespace, which never has a dot.
        let tenant = self
            .egress_policy
            .as_ref()
            .map(|_| format!("{}/", self.from.namespace))
            .unwrap_or_default();
        let target = ResolvedBackend {
            tls: url.is_secure.then_some(tls),
            cluster_settings: options.connect_timeout.map(|it| {
                Arc::new(ClusterSettings {
                    connect_timeout: Some(it),
                    ..ClusterSettings::default()
                })
            }),
            ..ResolvedBackend::new(
                format!("by.url/{tenant}{}:{}", url.host_header(), url.port),
                discovery,
                Protocol::Plain,
            )
        };
        if options.is_proxy_initiated {
            self.check_proxy_initiated(&target)?;
        }
        self.check_egress_policy(&target)?;
        self.check_not_own_address(&target).map(|()| self.emit(target))
    }
}
