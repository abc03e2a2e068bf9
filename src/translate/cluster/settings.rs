//! Applies [`ClusterSettings`] to an Envoy cluster: connect timeout, circuit breakers, load
//! balancing, health checks and outlier detection.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::{
        cluster::v3::{
            CircuitBreakers, Cluster, OutlierDetection, circuit_breakers::Thresholds,
            cluster::LbPolicy,
        },
        core::v3::{
            HealthCheck,
            health_check::{HealthChecker, HttpHealthCheck, TcpHealthCheck},
        },
        route::v3::route_action::{
            HashPolicy,
            hash_policy::{self, PolicySpecifier},
        },
    },
    r#type::v3::{CodecClientType, Int64Range},
};

use crate::{
    ir,
    ir::{ClusterSettings, LoadBalancing, Protocol},
    translate::proto::encode::*,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The default circuit breaker threshold for connections, pending requests and requests. Envoy's
/// default of 1,024 trips under loads that are ordinary for a gateway.
const MAX_IN_FLIGHT: u32 = 16_384;
const MAX_RETRIES: u32 = 1_024;

pub(crate) fn apply(settings: &ClusterSettings, protocol: Protocol, cluster: &mut Cluster) {
    cluster.connect_timeout = duration(settings.connect_timeout.unwrap_or(CONNECT_TIMEOUT));
    let thresholds = Thresholds {
        max_connections: uint32_value(settings.max_connections.unwrap_or(MAX_IN_FLIGHT)),
        max_pending_requests: uint32_value(settings.max_pending_requests.unwrap_or(MAX_IN_FLIGHT)),
        max_requests: uint32_value(settings.max_requests.unwrap_or(MAX_IN_FLIGHT)),
        max_retries: uint32_value(settings.max_retries.unwrap_or(MAX_RETRIES)),
        ..Default::default()
    };
    cluster.circuit_breakers =
        Some(CircuitBreakers { thresholds: vec![thresholds], ..Default::default() });
    cluster.set_lb_policy(match settings.load_balancing {
        LoadBalancing::RoundRobin => LbPolicy::RoundRobin,
        LoadBalancing::LeastRequest => LbPolicy::LeastRequest,
        LoadBalancing::Random => LbPolicy::Random,
        LoadBalancing::Hash(_) => LbPolicy::RingHash,
    });
    cluster
        .health_checks
        .extend(settings.health_check.as_ref().map(|it| health_check(it, protocol)));
    // Otherwise Envoy keeps using a removed endpoint for as long as it passes its health checks.
    cluster.ignore_health_on_host_removal = settings.health_check.is_some();
    cluster.outlier_detection = settings.ejection.as_ref().map(|it| OutlierDetection {
        consecutive_5xx: uint32_value(it.after_errors),
        base_ejection_time: duration(it.time),
        interval: duration(it.time.min(Duration::from_secs(10))),
        max_ejection_percent: uint32_value(it.max_percent),
        enforcing_success_rate: uint32_value(0),
        ..Default::default()
    });
}

pub(crate) fn hash_policy(settings: &ClusterSettings) -> Vec<HashPolicy> {
    let specifier = match &settings.load_balancing {
        LoadBalancing::Hash(Some(name)) => PolicySpecifier::Header(hash_policy::Header {
            header_name: name.to_string(),
            regex_rewrite: None,
        }),
        LoadBalancing::Hash(None) => {
            PolicySpecifier::ConnectionProperties(hash_policy::ConnectionProperties {
                source_ip: true,
            })
        }
        _ => return Vec::new(),
    };
    vec![HashPolicy { policy_specifier: Some(specifier), terminal: false }]
}

fn health_check(check: &ir::HealthCheck, protocol: Protocol) -> HealthCheck {
    let checker = match &check.request {
        None => HealthChecker::TcpHealthCheck(TcpHealthCheck::default()),
        Some((host, path)) => HealthChecker::HttpHealthCheck(HttpHealthCheck {
            host: host.to_string(),
            path: path.to_string(),
            expected_statuses: vec![Int64Range { start: 200, end: 300 }],
            codec_client_type: if protocol == Protocol::Http2 {
                CodecClientType::Http2
            } else {
                CodecClientType::Http1
            }
            .into(),
            ..Default::default()
        }),
    };
    HealthCheck {
        interval: duration(check.interval),
        no_traffic_interval: duration(check.interval),
        timeout: duration(check.timeout),
        unhealthy_threshold: uint32_value(check.unhealthy_after),
        healthy_threshold: uint32_value(check.healthy_after),
        health_checker: Some(checker),
        ..Default::default()
    }
}
