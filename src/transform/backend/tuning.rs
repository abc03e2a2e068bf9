//! What a BackendPolicy asks for.

use std::{sync::Arc, time::Duration};

use super::targets;
use crate::{
    ir::{self, Tuning},
    resource::{
        Key, Name, Object,
        chancery::{BackendPolicy, Balancing},
        field::{self, Int},
    },
    status::Refusal,
    transform::{Context, Transformer},
};

/// The settings for the port of this name of `backend`. All of its policies go into `used`.
pub(super) fn of(
    cx: &mut Context<'_>,
    backend: &Key,
    port: Option<&Name>,
    used: &mut Vec<Key>,
) -> Option<Arc<Tuning>> {
    let policies = cx.filed::<BackendPolicy>(backend);
    used.extend(policies.iter().map(|policy| policy.key().clone()));
    let tuning = lower(targets::applying(&policies, backend, port)?.spec(), &backend.name).ok()?;
    (tuning != Tuning::default()).then(|| Arc::new(tuning))
}

fn lower(policy: &BackendPolicy, backend: &Name) -> Result<Tuning, String> {
    let time = |field: &str, it: Option<field::Duration>, seconds| match it
        .map_or(Duration::from_secs(seconds), |it| it.0)
    {
        Duration::ZERO => Err(format!("{field} must be above zero")),
        time => Ok(time),
    };
    let count = |it: Option<Int<1>>| it.map(|it| it.0);
    let health_check = policy.health_check.as_ref().map(|it| {
        let host = it.host.as_ref().map_or(backend, |it| &it.0);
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

pub(in crate::transform) struct Policies;

impl Transformer for Policies {
    type Resource = BackendPolicy;

    fn transform(&self, policy: Object<'_, BackendPolicy>, cx: &mut Context<'_>) {
        let refusal = lower(policy.spec(), &Name::default())
            .err()
            .map(|cause| Refusal::new("Invalid", cause));
        targets::report(cx, policy, targets::check, refusal, &[]);
    }
}
