//! Settings for a whole fleet ([`FleetSettings`]) and for one listener ([`ListenerSettings`]),
//! including access logs and tracing.

use std::net::IpAddr;

use super::Name;

/// Settings that are the same for all listeners of a fleet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FleetSettings {
    /// The number of route scopes over which a port's hostnames are spread. `None` uses a single
    /// route table.
    pub route_scopes: Option<u16>,
    pub metrics_port: Option<u16>,
    pub has_per_route_stats: bool,
}

/// Listeners that share a filter chain have equal settings, and those that share a socket have
/// equal `addresses` and `expects_proxy_protocol`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ListenerSettings {
    /// The addresses to bind, in order. If it is empty, all IPv4 addresses are bound.
    pub addresses: Vec<IpAddr>,
    /// Set for a tenant: the name in the `CDN-Loop` header that identifies a looping request.
    pub cdn_id: Option<Name>,
    pub access_log: AccessLog,
    /// The number of trusted proxies in front of Envoy, for reading `X-Forwarded-For`.
    pub trusted_hops: u32,
    pub expects_proxy_protocol: bool,
    pub tracing: Option<Tracing>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct AccessLog {
    pub logged: LoggedRequests,
    pub is_text: bool,
    pub request_headers: Vec<Name>,
    pub response_headers: Vec<Name>,
}

/// Which requests are written to the access log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum LoggedRequests {
    #[default]
    All,
    Errors,
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tracing {
    /// The backend that receives spans, as OTLP over gRPC.
    pub collector: Name,
    pub headers: Vec<(Name, Name)>,
    /// The sampling rate.
    pub per_million: u32,
    /// Whether a request that is already part of a trace keeps its parent's sampling decision.
    pub follows_parent: bool,
    pub service: Name,
    pub span: Option<Name>,
    pub attributes: Vec<(Name, SpanAttribute)>,
}

/// The source of a span attribute's value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SpanAttribute {
    Literal(Name),
    Header(Name),
    Path,
    Route,
    Status,
    ClientAddress,
    RequestSize,
    ResponseSize,
}
