//! The settings of a fleet, and those of each listener.

use std::net::IpAddr;

use super::Name;

/// What holds for all listeners of a fleet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FleetSettings {
    /// Over how many route tables a port's hostnames are spread. Unset for one.
    pub scopes: Option<u16>,
    pub metrics_port: Option<u16>,
    pub counts_routes: bool,
}

/// Listeners that share a filter chain have equal settings, and those that share a socket have
/// equal `addresses` and `expects_proxy_protocol`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ListenerSettings {
    /// What it binds, in order. Empty for all IPv4 addresses.
    pub addresses: Vec<IpAddr>,
    /// Set for a tenant: the name in `CDN-Loop` by which a request that has come back is known.
    pub cdn_id: Option<Name>,
    pub access_log: AccessLog,
    pub trusted_hops: u32,
    pub expects_proxy_protocol: bool,
    pub tracing: Option<Tracing>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct AccessLog {
    pub logged: Logged,
    pub is_text: bool,
    pub request_headers: Vec<Name>,
    pub response_headers: Vec<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Logged {
    #[default]
    All,
    Errors,
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tracing {
    /// It takes OTLP over gRPC.
    pub collector: Name,
    pub headers: Vec<(Name, Name)>,
    pub per_million: u32,
    /// Whether a request that is part of a trace is sampled as its parent was.
    pub follows_parent: bool,
    pub service: Name,
    pub span: Option<Name>,
    pub attributes: Vec<(Name, Attribute)>,
}

/// What a span says of its request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Attribute {
    Literal(Name),
    Header(Name),
    Path,
    Route,
    Status,
    ClientAddress,
    RequestSize,
    ResponseSize,
}
