//! Converts a [`BackendPolicy`] into [`ClusterSettings`]: load balancing, health checks, outlier
//! detection, circuit breakers and the connect timeout.

use std::time::Duration;

use super::Resolver;
use crate::{
    ir,
    ir::{ClusterSettings, GuardScope},
    resource::{
        Kind, Name, Object, Role,
        chancery::{BackendPolicy, LoadBalancerType},
        field,
        field::Int,
    },
    transform::policy::{MergeStrategy, PolicyEffect, PolicyError, PolicyType},
};

impl PolicyType for BackendPolicy {
    const MERGE: MergeStrategy = MergeStrategy::MostSpecific;

    fn can_target(_: Kind, role: Role) -> bool {
        role == Role::Backend
    }

    fn resolve(
        _: &mut Resolver<'_, '_>,
        policy: Object<'_, Self>,
        effect: &mut PolicyEffect,
    ) -> Result<(), PolicyError> {
        effect.cluster_settings = Some(
            to_cluster_settings(policy.spec())
                .map_err(|cause| PolicyError::invalid(cause, GuardScope::Nothing))?,
        );
        Ok(())
    }
}

/// Validates a policy and fills in its defaults. An unset health check host is left empty here, and
/// is set to the backend's name when the policy is applied to a backend.
fn to_cluster_settings(policy: &BackendPolicy) -> Result<ClusterSettings, String> {
    let time = |field: &str, it: Option<field::Duration>, seconds| match it
        .map_or(Duration::from_secs(seconds), |it| it.0)
    {
        Duration::ZERO => Err(format!("{field} must be above zero")),
        time => Ok(time),
    };
    let count = |it: Option<Int<1>>| it.map(|it| it.0);
    let health_check = policy.health_check.as_ref().map(|it| {
        let host = it.host.as_ref().map_or_else(Name::default, |it| it.0.clone());
        field::require(
            it.path.iter().all(|it| it.starts_with('/')),
            || "healthCheck.path must start with '/'",
        )?;
        Ok::<_, String>(ir::HealthCheck {
            request: it.path.as_ref().map(|path| (host.clone(), path.0.clone())),
            interval: time("healthCheck.interval", it.interval, 10)?,
            timeout: time("healthCheck.timeout", it.timeout, 2)?,
            unhealthy_after: count(it.unhealthy_threshold).unwrap_or(3),
            healthy_after: count(it.healthy_threshold).unwrap_or(1),
        })
    });
    let ejection = policy.outlier_detection.as_ref().map(|it| {
        Ok::<_, String>(ir::OutlierEjection {
            after_errors: count(it.consecutive_errors).unwrap_or(5),
            time: time("outlierDetection.ejectionTime", it.ejection_time, 30)?,
            max_percent: it.max_ejection_percent.map_or(50, |it| it.0),
        })
    });
    let balancing = policy.load_balancer.as_ref().map(|it| match it.kind {
        LoadBalancerType::RoundRobin => ir::LoadBalancing::RoundRobin,
        LoadBalancerType::LeastRequest => ir::LoadBalancing::LeastRequest,
        LoadBalancerType::Random => ir::LoadBalancing::Random,
        LoadBalancerType::ConsistentHash => {
            ir::LoadBalancing::Hash(it.header.as_ref().map(|it| it.0.clone()))
        }
    });
    let limits = &policy.circuit_breakers;
    Ok(ClusterSettings {
        connect_timeout: policy
            .connect_timeout
            .map(|it| time("connectTimeout", Some(it), 0))
            .transpose()?,
        load_balancing: balancing.unwrap_or_default(),
        health_check: health_check.transpose()?,
        ejection: ejection.transpose()?,
        max_connections: count(limits.max_connections),
        max_pending_requests: count(limits.max_pending_requests),
        max_requests: count(limits.max_requests),
        max_retries: limits.max_retries.map(|it| it.0),
    })
}
