//! Backends that are given as a URL.

use std::{sync::Arc, time::Duration};

use super::{Place, Resolver, Source, Target, list};
use crate::{
    ir::{self, ClientTls, Host, Identity, Protocol, Tuning},
    resource::{Entry, Name, address::Url},
    status::Refusal,
};

/// How a URL is reached, where that departs from the usual.
#[derive(Clone, Default)]
pub(in crate::transform) struct Approach {
    /// The secret with the authorities to trust, in place of the system's.
    pub authority: Option<Name>,
    pub connect_timeout: Option<Duration>,
}

impl Resolver<'_, '_> {
    /// Emits the backend for a URL that `author` has given.
    pub fn url(&mut self, url: &Url, author: &Entry, approach: Approach) -> Result<Name, Refusal> {
        let is_local = url.address().map_or_else(|| ir::may_be_local(&url.host), ir::is_local);
        list::refuse_local(self.cx, author, is_local.then(|| url.host.to_string()))?;
        let (place, server_name, identity) = match url.address() {
            Some(address) => (
                Place::Listed(vec![(1, Source::Fixed((address, url.port).into()))]),
                Name::default(),
                Identity::Address(address),
            ),
            None => {
                let name: Name = url.host.trim_end_matches('.').into();
                (
                    Place::Dns(vec![(url.host.clone(), url.port)]),
                    name.clone(),
                    Identity::Host(Host::new(&name)),
                )
            }
        };
        let tls = ClientTls {
            server_name,
            authority: approach.authority,
            identities: vec![identity],
            certificate: None,
        };
        Ok(self.emit(Target {
            tls: url.is_secure.then_some(tls),
            tuning: approach
                .connect_timeout
                .map(|it| Arc::new(Tuning { connect_timeout: Some(it), ..Tuning::default() })),
            // No namespace has a dot in its name.
            ..Target::new(
                format!("by.url/{}:{}", url.host_header(), url.port),
                place,
                Protocol::Plain,
            )
        }))
    }
}
