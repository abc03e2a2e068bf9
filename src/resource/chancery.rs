//! Our own kinds, in `chancery.dev/v1alpha1`.

use std::net::IpAddr;

use serde::Deserialize;

use super::{
    Kind, Resource,
    field::{Flag, List, Port, Subdomain},
};

pub(crate) const GROUP: &str = "chancery.dev";

/// Settings of a fleet, named by a class's or a Gateway's `parametersRef`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct GatewayParameters {
    #[serde(default)]
    pub merge_gateways: Flag,
}

impl Resource for GatewayParameters {
    const KIND: Kind = Kind::new(GROUP, "GatewayParameters");
    const VERSIONS: &'static [&'static str] = &["v1alpha1"];
}

/// A backend that is a plain list of addresses.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Backend {
    pub endpoints: List<Endpoint, 1, 256>,
    #[serde(default)]
    pub app_protocols: List<AppProtocol, 0, 3>,
}

impl Resource for Backend {
    const KIND: Kind = Kind::new(GROUP, "Backend");
    const VERSIONS: &'static [&'static str] = &["v1alpha1"];
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum Endpoint {
    Ip { address: IpAddr, port: Port },
    Fqdn { hostname: Subdomain, port: Port },
}

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) enum AppProtocol {
    #[serde(rename = "kubernetes.io/h2c", alias = "gateway.envoyproxy.io/h2c")]
    H2c,
    #[serde(rename = "kubernetes.io/ws", alias = "gateway.envoyproxy.io/ws")]
    WebSocket,
}
