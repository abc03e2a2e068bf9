//! The [`BackendPolicy`] kind: load balancing, health checks, outlier detection and circuit
//! breakers for a backend's Envoy cluster.

use serde::Deserialize;

use crate::resource::{
    Descriptor, Kind, Resource, field::*, gateway_api::TargetRef, targets::TargetSelector, with_crd,
};

/// Configures how proxies connect to a backend's endpoints and balance load over them. If several
/// policies target the same backend, the oldest applies.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct BackendPolicy {
    /// The Services, Backends or XBackends that the policy applies to. `sectionName` is a port name
    /// for a Service, and a port number for the other kinds.
    #[serde(default)]
    target_refs: List<TargetRef, 0, 16>,
    /// Selects additional targets by their labels.
    #[serde(default)]
    target_selectors: List<TargetSelector, 0, 16>,
    pub load_balancer: Option<LoadBalancer>,
    pub health_check: Option<HealthCheck>,
    pub outlier_detection: Option<OutlierDetection>,
    #[serde(default)]
    pub circuit_breakers: CircuitBreakers,
    /// The timeout for connecting to an endpoint. The default is 5s.
    pub connect_timeout: Option<Duration>,
}

checked!(BackendPolicy);

impl BackendPolicy {
    fn check(&self) -> Result<(), String> {
        let has_target = !self.target_refs.is_empty() || !self.target_selectors.is_empty();
        require(has_target, || "targetRefs or targetSelectors must be given")
    }
}

impl Resource for BackendPolicy {
    const KIND: Kind = Kind::new(super::GROUP, "BackendPolicy");
    const VERSIONS: &'static [&'static str] = super::VERSIONS;
    const DESCRIPTOR: Descriptor = with_crd!(Self, "backendpolicies", Policy, Ancestors);
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct LoadBalancer {
    #[serde(rename = "type")]
    pub kind: LoadBalancerType,
    /// The request header that `ConsistentHash` hashes. By default it hashes the client's address.
    pub header: Option<HeaderName>,
}

checked!(LoadBalancer);

impl LoadBalancer {
    fn check(&self) -> Result<(), String> {
        require(
            self.header.is_none() || self.kind == LoadBalancerType::ConsistentHash,
            || "header is allowed only when type is ConsistentHash",
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum LoadBalancerType {
    RoundRobin,
    LeastRequest,
    Random,
    ConsistentHash,
}

/// Active health checks. Each proxy checks each endpoint, and sends no traffic to unhealthy ones.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct HealthCheck {
    /// The path for an HTTP GET, which must return 2xx. Without a path, the endpoint only has to
    /// accept a connection.
    pub path: Option<UrlPath>,
    /// The Host header of the health check request. The default is the backend's name.
    pub host: Option<Subdomain>,
    /// The time between checks. The default is 10s.
    pub interval: Option<Duration>,
    /// The time to wait for a response. The default is 2s.
    pub timeout: Option<Duration>,
    /// The number of failed checks after which an endpoint is unhealthy. The default is 3.
    pub unhealthy_threshold: Option<Int<1>>,
    /// The number of successful checks after which an endpoint is healthy again. The default is 1.
    pub healthy_threshold: Option<Int<1>>,
}

/// Passive health checks. Each proxy temporarily ejects an endpoint that keeps failing requests.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct OutlierDetection {
    /// The number of consecutive 5xx responses or connection failures after which an endpoint is
    /// ejected. The default is 5.
    pub consecutive_errors: Option<Int<1>>,
    /// How long an endpoint is ejected. The time grows with each ejection. The default is 30s.
    pub ejection_time: Option<Duration>,
    /// The maximum percentage of endpoints that can be ejected at once. The default is 50.
    pub max_ejection_percent: Option<Int<1, 100>>,
}

/// Limits that each proxy applies to the backend. A request that exceeds them gets a 503 response.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct CircuitBreakers {
    pub max_connections: Option<Int<1>>,
    pub max_pending_requests: Option<Int<1>>,
    pub max_requests: Option<Int<1>>,
    pub max_retries: Option<Int<0>>,
}
