//! Resolves an API's `upstream`, which is a URL or a reference to an upstream definition, into an
//! [`Upstream`] with weighted backends.

use super::OperationBuilder;
use crate::{
    ir::{Feature, Name},
    resource::{
        address::Url,
        api::{self, HostRewrite, UpstreamDefinition},
    },
    transform::{backend::UrlOptions, feature::headers},
};

/// Where an operation's requests are forwarded, and with which `Host` and credential.
#[derive(Clone)]
pub(super) struct Upstream {
    pub target: UpstreamServers,
    /// Whether the `Host` header is rewritten to the server's hostname (`hostRewrite: auto`).
    pub rewrites_host: bool,
    /// The features that add the upstream's `auth` header. They run after all other changes to the
    /// request.
    pub credential: Vec<Feature>,
}

/// The servers of an upstream, and the base path that they share.
#[derive(Clone)]
pub(super) struct UpstreamServers {
    /// The weight, backend name and hostname of each server.
    pub servers: Vec<(u32, Name, Name)>,
    /// The path that is put in front of the forwarded path, without a trailing slash.
    pub base_path: Name,
}

impl OperationBuilder<'_, '_, '_> {
    /// Resolves `upstream`, or records an error for `field`. With `allows_any_auth_type`, the
    /// `auth` header is sent for every `auth.type` except `none`.
    pub(super) fn resolve_upstream(
        &mut self,
        field: &str,
        upstream: &api::Upstream,
        definitions: &[UpstreamDefinition],
        allows_any_auth_type: bool,
    ) -> Option<Upstream> {
        self.try_resolve_upstream(upstream, definitions, allows_any_auth_type)
            .map_or_else(|cause| self.record_error(field, cause), Some)
    }

    fn try_resolve_upstream(
        &mut self,
        upstream: &api::Upstream,
        definitions: &[UpstreamDefinition],
        allows_any_auth_type: bool,
    ) -> Result<Upstream, String> {
        let target = match (&upstream.url, &upstream.reference) {
            (Some(url), _) => self.resolve_url(url)?,
            (None, name) => {
                self.resolve_definition(name.as_ref().map_or("", |it| &it.0), definitions)?
            }
        };
        let header =
            upstream.auth.as_ref().map(|it| it.header(allows_any_auth_type)).transpose()?.flatten();
        let credential = header
            .map(|(name, value)| headers::credential(self.resolver.cx, name, value))
            .transpose()?;
        let rewrites_host = upstream.host_rewrite == HostRewrite::Auto;
        Ok(Upstream { target, rewrites_host, credential: credential.unwrap_or_default() })
    }

    pub(super) fn resolve_url(&mut self, url: &Url) -> Result<UpstreamServers, String> {
        Ok(UpstreamServers {
            servers: vec![self.resolve_server(1, url, None)?],
            base_path: url.path.clone(),
        })
    }

    /// Resolves the upstream definition called `name`. Servers with a weight of 0 are left out,
    /// unless all have that weight.
    pub(super) fn resolve_definition(
        &mut self,
        name: &str,
        definitions: &[UpstreamDefinition],
    ) -> Result<UpstreamServers, String> {
        let mut named = definitions.iter().filter(|it| *it.name.0 == *name);
        let (Some(definition), None) = (named.next(), named.next()) else {
            return Err(format!("there must be exactly one upstream definition named {name}"));
        };
        let weighted =
            definition.upstreams.iter().map(|it| (it.weight.map_or(1, |it| it.0.into()), &it.url));
        let all_are_zero = weighted.clone().all(|(weight, _)| weight == 0);
        let used = weighted.filter(|(weight, _)| *weight > 0 || all_are_zero);
        let servers = used.map(|(weight, url): (u32, _)| {
            self.resolve_server(weight.max(1), url, definition.timeout.connect)
        });
        let base_path =
            definition.base_path.as_ref().map_or("", |it| it.0.trim_end_matches('/')).into();
        Ok(UpstreamServers { servers: servers.collect::<Result<_, _>>()?, base_path })
    }

    fn resolve_server(
        &mut self,
        weight: u32,
        url: &Url,
        connect: Option<api::ApiDuration>,
    ) -> Result<(u32, Name, Name), String> {
        let ca_bundle =
            if url.is_secure { self.resolver.upstream_ca_bundle(self.settings)? } else { None };
        let backend = self.resolver.url(
            url,
            self.api,
            UrlOptions {
                ca_bundle,
                connect_timeout: connect.map(|it| it.0),
                ..UrlOptions::default()
            },
        );
        Ok((weight, backend.map_err(|it| it.message)?, url.host_header()))
    }
}
