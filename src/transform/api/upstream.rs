//! Where an API's requests go.

use super::Builder;
use crate::{
    ir::{Feature, Name},
    resource::{
        address::Url,
        api::{self, HostRewrite, UpstreamDefinition},
    },
    transform::{backend::Approach, feature::headers},
};

#[derive(Clone)]
pub(super) struct Upstream {
    pub target: Target,
    /// Whether a server gets its own name as the Host.
    pub takes_own_host: bool,
    /// Comes after all other changes to the request.
    pub credential: Vec<Feature>,
}

#[derive(Clone)]
pub(super) struct Target {
    /// Each one's weight, backend and hostname.
    pub servers: Vec<(u32, Name, Name)>,
    /// Without a trailing slash.
    pub base: Name,
}

impl Builder<'_, '_, '_> {
    pub(super) fn upstream(
        &mut self,
        field: &str,
        upstream: &api::Upstream,
        definitions: &[UpstreamDefinition],
        is_any_auth: bool,
    ) -> Option<Upstream> {
        self.try_upstream(upstream, definitions, is_any_auth)
            .map_or_else(|cause| self.fault(field, cause), Some)
    }

    fn try_upstream(
        &mut self,
        upstream: &api::Upstream,
        definitions: &[UpstreamDefinition],
        is_any_auth: bool,
    ) -> Result<Upstream, String> {
        let target = match (&upstream.url, &upstream.reference) {
            (Some(url), _) => self.url(url)?,
            (None, name) => self.definition(name.as_ref().map_or("", |it| &it.0), definitions)?,
        };
        let header = upstream.auth.as_ref().map(|it| it.header(is_any_auth)).transpose()?.flatten();
        let credential = header
            .map(|(name, value)| headers::credential(self.resolver.cx, name, value))
            .transpose()?;
        let takes_own_host = upstream.host_rewrite == HostRewrite::Auto;
        Ok(Upstream { target, takes_own_host, credential: credential.unwrap_or_default() })
    }

    pub(super) fn url(&mut self, url: &Url) -> Result<Target, String> {
        Ok(Target { servers: vec![self.server(1, url, None)?], base: url.path.clone() })
    }

    pub(super) fn definition(
        &mut self,
        name: &str,
        definitions: &[UpstreamDefinition],
    ) -> Result<Target, String> {
        let mut named = definitions.iter().filter(|it| *it.name.0 == *name);
        let (Some(definition), None) = (named.next(), named.next()) else {
            return Err(format!("there must be one upstream definition named {name}"));
        };
        let weighted =
            definition.upstreams.iter().map(|it| (it.weight.map_or(1, |it| it.0.into()), &it.url));
        let all_are_zero = weighted.clone().all(|(weight, _)| weight == 0);
        let used = weighted.filter(|(weight, _)| *weight > 0 || all_are_zero);
        let servers = used.map(|(weight, url): (u32, _)| {
            self.server(weight.max(1), url, definition.timeout.connect)
        });
        let base = definition.base_path.as_ref().map_or("", |it| it.0.trim_end_matches('/')).into();
        Ok(Target { servers: servers.collect::<Result<_, _>>()?, base })
    }

    fn server(
        &mut self,
        weight: u32,
        url: &Url,
        connect: Option<api::Span>,
    ) -> Result<(u32, Name, Name), String> {
        let authority = if url.is_secure { self.resolver.authority(self.settings)? } else { None };
        let backend = self.resolver.url(
            url,
            self.api,
            Approach { authority, connect_timeout: connect.map(|it| it.0), ..Approach::default() },
        );
        Ok((weight, backend.map_err(|it| it.message)?, url.host_header()))
    }
}
