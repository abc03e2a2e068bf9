//! Builds the [`RateLimit`] feature, and orders limits relative to authentication.
//!
//! [`resolve`] is called by `transform::policy::traffic` for a TrafficPolicy's `rateLimits`, and by
//! `transform::api::policies` for an API's `basic-ratelimit`. Its error appears in the status of
//! that object. `translate::http::rate_limit` turns the result into Envoy configuration. The module
//! doc of `transform::policy` lists every step.

use std::{sync::Arc, time::Duration};

use crate::{
    ir::{Feature, RateLimit, RateLimitKey},
    names,
    resource::field::require,
};

const SHORTEST_PERIOD: Duration = Duration::from_millis(50);

/// Validates a limit and names its token bucket. Equal limits with the same `owner` share a bucket.
pub(in crate::transform) fn resolve(
    owner: &str,
    requests: u32,
    period: Duration,
    per: RateLimitKey,
    is_early: bool,
) -> Result<Feature, String> {
    require(period >= SHORTEST_PERIOD, || "a limit's period must be 50ms or more")?;
    let text = format!("{owner} {requests} {} {}", period.as_millis(), per.as_name());
    let name = names::strong_hash(&text).into();
    Ok(RateLimit { name, requests, period, per, is_early }.into())
}

/// Makes the shared limits in `features` count requests after the checks, so that a client that
/// fails a check cannot use up a limit that other clients share. Per-client limits are unchanged.
pub(in crate::transform) fn count_after_checks(features: &mut [Feature]) {
    for feature in features {
        if let Feature::RateLimit(limit) = feature
            && limit.is_early
            && limit.per != RateLimitKey::ClientAddress
        {
            Arc::make_mut(limit).is_early = false;
        }
    }
}

/// Whether `features` has a check: a guard other than a rate limit.
pub(in crate::transform) fn has_check(features: &[Feature]) -> bool {
    features.iter().any(|it| it.is_guard() && it.get::<RateLimit>().is_none())
}
