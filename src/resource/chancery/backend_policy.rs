//! BackendPolicy.

use serde::Deserialize;

use crate::resource::{
    Descriptor, Kind, Resource, field::*, gateway_api::TargetRef, targets::TargetSelector, with_crd,
};

/// How proxies treat the endpoints of backends. Of several policies for one, the oldest applies.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct BackendPolicy {
    /// Services, Backends or XBackends. A `sectionName` is the name of a Service's port, or the number of another's.
    #[serde(default)]
    target_refs: List<TargetRef, 0, 16>,
    /// Further targets, by their labels.
    #[serde(default)]
    target_selectors: List<TargetSelector, 0, 16>,
    pub load_balancer: Option<LoadBalancer>,
    pub health_check: Option<HealthCheck>,
    pub outlier_detection: Option<OutlierDetection>,
    #[serde(default)]
    pub circuit_breakers: CircuitBreakers,
    /// The default is 5s.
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
    pub kind: Balancing,
    /// What `ConsistentHash` hashes. By default, the client's address.
    pub header: Option<HeaderName>,
}

checked!(LoadBalancer);

impl LoadBalancer {
    fn check(&self) -> Result<(), String> {
        require(
            self.header.is_none() || self.kind == Balancing::ConsistentHash,
            || "header is allowed only when type is ConsistentHash",
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum Balancing {
    RoundRobin,
    LeastRequest,
    Random,
    ConsistentHash,
}

/// Each proxy asks each endpoint, and sends nothing to one that fails.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct HealthCheck {
    /// It must answer a GET for this with 2xx. Without a path, it must take a connection.
    pub path: Option<UrlPath>,
    /// The Host of that request. The default is the backend's name.
    pub host: Option<Subdomain>,
    /// The default is 10s.
    pub interval: Option<Duration>,
    /// The default is 2s.
    pub timeout: Option<Duration>,
    /// The default is 3.
    pub unhealthy_threshold: Option<Int<1>>,
    /// The default is 1.
    pub healthy_threshold: Option<Int<1>>,
}

/// Each proxy leaves out, for a while, an endpoint that keeps failing requests.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct OutlierDetection {
    /// How many answers of 5xx or failed connections in a row. The default is 5.
    pub consecutive_errors: Option<Int<1>>,
    /// The default is 30s. It grows each time.
    pub ejection_time: Option<Duration>,
    /// The default is 50.
    pub max_ejection_percent: Option<Int<1, 100>>,
}

/// The limits of each proxy. A request over them gets 503.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct CircuitBreakers {
    pub max_connections: Option<Int<1>>,
    pub max_pending_requests: Option<Int<1>>,
    pub max_requests: Option<Int<1>>,
    pub max_retries: Option<Int<0>>,
}
