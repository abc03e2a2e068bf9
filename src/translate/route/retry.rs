//! Which requests Envoy sends again.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::{
        core::v3 as core,
        route::v3::{RetryPolicy, Route, retry_policy, route::Action},
    },
    extensions::retry::host::previous_hosts::v3::PreviousHostsPredicate,
};

use super::header_matcher;
use crate::{
    ir::{Regex, Retry, ValueMatch},
    translate::proto::encode::*,
};

/// How many further endpoints are tried when one cannot be connected to.
pub(crate) const OTHER_ENDPOINTS: u32 = 2;
/// The failures after which the backend is sure not to have processed the request.
const UNPROCESSED: &str = "connect-failure,refused-stream,reset-before-request";
const PREVIOUS_HOSTS: &str = "previous_hosts";
/// <https://www.rfc-editor.org/rfc/rfc9110#name-idempotent-methods>
const IDEMPOTENT: &str = "GET|HEAD|OPTIONS|TRACE|PUT|DELETE";

/// For the routes without a policy of their own.
pub(crate) fn of_unsent_requests() -> RetryPolicy {
    let other_host = retry_policy::RetryHostPredicate {
        name: PREVIOUS_HOSTS.into(),
        config_type: Some(retry_policy::retry_host_predicate::ConfigType::TypedConfig(any(
            &PreviousHostsPredicate {},
        ))),
    };
    RetryPolicy {
        retry_on: UNPROCESSED.into(),
        num_retries: number(OTHER_ENDPOINTS),
        retry_host_predicate: vec![other_host],
        host_selection_retry_max_attempts: 5,
        ..Default::default()
    }
}

/// The same, for the calls that a filter makes.
pub(crate) fn of_unsent_calls() -> core::RetryPolicy {
    let other_host = core::retry_policy::RetryHostPredicate {
        name: PREVIOUS_HOSTS.into(),
        config_type: Some(core::retry_policy::retry_host_predicate::ConfigType::TypedConfig(any(
            &PreviousHostsPredicate {},
        ))),
    };
    // Without this, the first pause is up to a second.
    let pause = core::BackoffStrategy {
        base_interval: duration(Duration::from_millis(25)),
        max_interval: None,
    };
    core::RetryPolicy {
        retry_on: UNPROCESSED.into(),
        num_retries: number(OTHER_ENDPOINTS),
        retry_back_off: Some(pause),
        retry_host_predicate: vec![other_host],
        host_selection_retry_max_attempts: 5,
        ..Default::default()
    }
}

/// For requests of any method.
pub(crate) fn policy(retry: &Retry) -> RetryPolicy {
    RetryPolicy {
        retry_on: format!("{UNPROCESSED},retriable-status-codes"),
        num_retries: number(retry.attempts),
        per_try_timeout: retry.attempt_timeout.and_then(duration),
        retriable_status_codes: retry.codes.clone(),
        retry_back_off: retry.backoff.map(|base| retry_policy::RetryBackOff {
            base_interval: duration(base.max(Duration::from_millis(1))),
            max_interval: None,
        }),
        ..of_unsent_requests()
    }
}

/// A route to go before `route`, for those of its requests that may be repeated after an attempt
/// has timed out. Envoy counts that as a reset, after which the backend may have done the work.
pub(crate) fn for_idempotent_methods(route: &Route) -> Option<Route> {
    let Some(Action::Route(action)) = &route.action else { return None };
    let mut action = action.clone();
    action.retry_policy.as_mut().filter(|it| it.per_try_timeout.is_some())?.retry_on += ",reset";
    let mut route = Route { action: Some(Action::Route(action)), ..route.clone() };
    let methods = ValueMatch::Regex(Regex::parse(IDEMPOTENT).expect("it is a constant"));
    route.r#match.get_or_insert_default().headers.push(header_matcher(":method", &methods));
    Some(route)
}
