//! What a BackendPolicy asks for.

use std::time::Duration;

use super::Resolver;
use crate::{
    ir,
    ir::{Guards, Tuning},
    resource::{
        Kind, Name, Object, Role,
        chancery::{BackendPolicy, Balancing},
        field,
        field::Int,
    },
    transform::policy::{Dialect, Effect, Fault, Merge},
};

impl Dialect for BackendPolicy {
    const MERGE: Merge = Merge::MostSpecific;

    fn can_target(_: Kind, role: Role) -> bool {
        role == Role::Backend
    }

    fn resolve(
        _: &mut Resolver<'_, '_>,
        policy: Object<'_, Self>,
        effect: &mut Effect,
    ) -> Result<(), Fault> {
        effect.tuning =
            Some(lower(policy.spec()).map_err(|cause| Fault::invalid(cause, Guards::Nothing))?);
        Ok(())
    }
}

/// The host of a health check is left empty where it is the backend's name.
fn lower(policy: &BackendPolicy) -> Result<Tuning, String> {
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
        Ok::<_, String>(ir::Ejection {
            after_errors: count(it.consecutive_errors).unwrap_or(5),
            time: time("outlierDetection.ejectionTime", it.ejection_time, 30)?,
            max_percent: it.max_ejection_percent.map_or(50, |it| it.0),
        })
    });
    let balancing = policy.load_balancer.as_ref().map(|it| match it.kind {
        Balancing::RoundRobin => ir::Balancing::RoundRobin,
        Balancing::LeastRequest => ir::Balancing::LeastRequest,
        Balancing::Random => ir::Balancing::Random,
        Balancing::ConsistentHash => ir::Balancing::Hash(it.header.as_ref().map(|it| it.0.clone())),
    });
    let limits = &policy.circuit_breakers;
    Ok(Tuning {
        connect_timeout: policy
            .connect_timeout
            .map(|it| time("connectTimeout", Some(it), 0))
            .transpose()?,
        balancing: balancing.unwrap_or_default(),
        health_check: health_check.transpose()?,
        ejection: ejection.transpose()?,
        max_connections: count(limits.max_connections),
        max_pending_requests: count(limits.max_pending_requests),
        max_requests: count(limits.max_requests),
        max_retries: limits.max_retries.map(|it| it.0),
    })
}
