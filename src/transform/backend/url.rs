//! Backends that are given as a URL.

use std::{sync::Arc, time::Duration};

use super::{Place, Resolver, Source, Target, local_addresses};
use crate::{
    ir::{ClientTls, Host, Identity, Protocol, Tuning},
    resource::{Entry, Name, address::Url, chancery::ApiSettings},
    status::Refusal,
    transform::credentials,
};

/// How a URL is reached, where that departs from the usual.
#[derive(Clone, Default)]
pub(in crate::transform) struct Approach {
    /// The secret with the authorities to trust, in place of the system's.
    pub authority: Option<Name>,
    /// The name for SNI and in the server's certificate, in place of the URL's host.
    pub server_name: Option<Name>,
    pub connect_timeout: Option<Duration>,
    /// Whether the proxy calls it of its own accord.
    pub is_side_call: bool,
}

impl Resolver<'_, '_> {
    /// The secret with the authorities for `https` URLs, if the Gateway's parameters name any.
    pub fn authority(&mut self, settings: Option<&ApiSettings>) -> Result<Option<Name>, String> {
        let Some((settings, source)) = settings.and_then(|it| Some((it, it.source.as_ref()?)))
        else {
            return Ok(None);
        };
        let references = settings.ca_certificate_refs.iter().map(|it| it.reference());
        match credentials::authorities(self.cx, source, references, "InvalidKind") {
            (None, unresolved) if !unresolved.is_empty() => {
                Err(format!("{source}: {}", unresolved[0].message))
            }
            (authority, _) => Ok(authority),
        }
    }

    /// Emits the backend for a URL that `author` has given.
    pub fn url(&mut self, url: &Url, author: &Entry, approach: Approach) -> Result<Name, Refusal> {
        if self.fence.is_none() {
            let host = url.address().map_or(url.host.to_string(), |it| it.to_string());
            local_addresses::check_host(self.cx, author, &host)?;
        }
        let place = match url.address() {
            Some(address) => Place::Listed(vec![(1, Source::Fixed((address, url.port).into()))]),
            None => Place::Dns(vec![(url.host.clone(), url.port)]),
        };
        let (server_name, identity) = match (approach.server_name, url.address()) {
            (None, Some(address)) => (Name::default(), Identity::Address(address)),
            (given, _) => {
                let name = given.unwrap_or_else(|| url.host.trim_end_matches('.').into());
                (name.clone(), Identity::Host(Host::new(&name)))
            }
        };
        let tls = ClientTls {
            server_name,
            authority: approach.authority,
            identities: vec![identity],
            certificate: None,
        };
        // Tenants share no connections and no circuit breakers. No namespace has a dot in its name.
        let tenant =
            self.fence.as_ref().map(|_| format!("{}/", self.from.namespace)).unwrap_or_default();
        let target = Target {
            tls: url.is_secure.then_some(tls),
            tuning: approach
                .connect_timeout
                .map(|it| Arc::new(Tuning { connect_timeout: Some(it), ..Tuning::default() })),
            ..Target::new(
                format!("by.url/{tenant}{}:{}", url.host_header(), url.port),
                place,
                Protocol::Plain,
            )
        };
        if approach.is_side_call {
            self.check_side_call(&target)?;
        }
        self.check_fence(&target)?;
        self.check_not_own(&target).map(|()| self.emit(target))
    }
}
