//! The [`Backend`] kind: a static list of endpoints that routes can reference instead of a Service.

use std::net::IpAddr;

use serde::Deserialize;

use crate::resource::{Descriptor, Kind, Resource, Section, field::*, with_crd};

/// A backend that is a static list of IP addresses or DNS names.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Backend {
    pub endpoints: List<Endpoint, 1, 256>,
    /// The protocols that the endpoints support in addition to HTTP/1.1.
    #[serde(default)]
    pub app_protocols: List<AppProtocol, 0, 3>,
}

impl Resource for Backend {
    const KIND: Kind = Kind::new(super::GROUP, "Backend");
    const VERSIONS: &'static [&'static str] = super::VERSIONS;
    const DESCRIPTOR: Descriptor = with_crd!(Self, "backends", Backend, Conditions);

    fn sections(&self) -> Option<Vec<Section>> {
        let ports = self
            .endpoints
            .iter()
            .map(|(Endpoint::Ip { port, .. } | Endpoint::Fqdn { port, .. })| port.0);
        Some(ports.map(|it| Section::named(it.to_string())).collect())
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum Endpoint {
    Ip {
        address: IpAddr,
        port: Port,
    },
    /// A DNS name that the proxies resolve.
    Fqdn {
        hostname: Subdomain,
        port: Port,
    },
}

#[derive(Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum AppProtocol {
    #[serde(rename = "kubernetes.io/h2c", alias = "gateway.envoyproxy.io/h2c")]
    H2c,
    #[serde(rename = "kubernetes.io/ws", alias = "gateway.envoyproxy.io/ws")]
    WebSocket,
}
