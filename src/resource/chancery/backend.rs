//! Backend.

use std::net::IpAddr;

use serde::Deserialize;

use crate::resource::{Kind, Resource, field::*};

/// A backend that is a plain list of addresses.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Backend {
    pub endpoints: List<Endpoint, 1, 256>,
    /// What the endpoints speak beside HTTP/1.1.
    #[serde(default)]
    pub app_protocols: List<AppProtocol, 0, 3>,
}

impl Resource for Backend {
    const KIND: Kind = Kind::new(super::GROUP, "Backend");
    const VERSIONS: &'static [&'static str] = super::VERSIONS;
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum Endpoint {
    Ip {
        address: IpAddr,
        port: Port,
    },
    /// A name that the proxies resolve.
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
