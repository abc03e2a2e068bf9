//! Rate limits.

use std::{sync::Arc, time::Duration};

use crate::{
    ir::{Counter, Feature, RateLimit},
    names,
    resource::field::require,
};

const SHORTEST_PERIOD: Duration = Duration::from_millis(50);

/// Requests share a count where their limits have one `owner`.
pub(in crate::transform) fn resolve(
    owner: &str,
    requests: u32,
    period: Duration,
    per: Counter,
    is_early: bool,
) -> Result<Feature, String> {
    require(period >= SHORTEST_PERIOD, || "a limit's period must be 50ms or more")?;
    let text = format!("{owner} {requests} {} {}", period.as_millis(), per.key());
    let name = names::strong_hash(&text).into();
    Ok(RateLimit { name, requests, period, per, is_early }.into())
}

/// Has the limits among `features` count after the checks, so that a client who fails one cannot
/// use up what others share.
pub(in crate::transform) fn count_after_checks(features: &mut [Feature]) {
    for feature in features {
        if let Feature::RateLimit(limit) = feature
            && limit.is_early
            && limit.per != Counter::ClientAddress
        {
            Arc::make_mut(limit).is_early = false;
        }
    }
}

/// Whether one of `features` is a guard other than a limit.
pub(in crate::transform) fn has_check(features: &[Feature]) -> bool {
    features.iter().any(|it| it.is_guard() && it.get::<RateLimit>().is_none())
}
