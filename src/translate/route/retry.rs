//! Retry policies: the default for requests that never reached a backend ([`default_policy`]), and
//! the policy that a rule configures ([`policy`]).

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

/// How many other endpoints Envoy tries when it cannot connect to the first.
pub(crate) const DEFAULT_RETRIES: u32 = 2;
/// The `retry_on` conditions under which the backend cannot have processed the request.
const RETRY_ON_UNPROCESSED: &str = "connect-failure,refused-stream,reset-before-request";
const PREVIOUS_HOSTS: &str = "previous_hosts";
/// <https://www.rfc-editor.org/rfc/rfc9110#name-idempotent-methods>
const IDEMPOTENT: &str = "GET|HEAD|OPTIONS|TRACE|PUT|DELETE";

/// The policy for routes without their own. It retries only requests that no backend has processed.
pub(crate) fn default_policy() -> RetryPolicy {
    let other_host = retry_policy::RetryHostPredicate {
        name: PREVIOUS_HOSTS.into(),
        config_type: Some(retry_policy::retry_host_predicate::ConfigType::TypedConfig(any(
            &PreviousHostsPredicate {},
        ))),
    };
    RetryPolicy {
        retry_on: RETRY_ON_UNPROCESSED.into(),
        num_retries: uint32_value(DEFAULT_RETRIES),
        retry_host_predicate: vec![other_host],
        host_selection_retry_max_attempts: 5,
        ..Default::default()
    }
}

/// Like [`default_policy`], for the calls that a filter makes to an external service.
pub(crate) fn default_filter_call_policy() -> core::RetryPolicy {
    let other_host = core::retry_policy::RetryHostPredicate {
        name: PREVIOUS_HOSTS.into(),
        config_type: Some(core::retry_policy::retry_host_predicate::ConfigType::TypedConfig(any(
            &PreviousHostsPredicate {},
        ))),
    };
    // Without this, the first backoff lasts up to a second.
    let backoff = core::BackoffStrategy {
        base_interval: duration(Duration::from_millis(25)),
        max_interval: None,
    };
    core::RetryPolicy {
        retry_on: RETRY_ON_UNPROCESSED.into(),
        num_retries: uint32_value(DEFAULT_RETRIES),
        retry_back_off: Some(backoff),
        retry_host_predicate: vec![other_host],
        host_selection_retry_max_attempts: 5,
        ..Default::default()
    }
}

/// The policy for a rule's retry settings, with the conditions that apply to any HTTP method.
pub(crate) fn policy(retry: &Retry) -> RetryPolicy {
    RetryPolicy {
        retry_on: format!("{RETRY_ON_UNPROCESSED},retriable-status-codes"),
        num_retries: uint32_value(retry.attempts),
        per_try_timeout: retry.attempt_timeout.and_then(duration),
        retriable_status_codes: retry.codes.clone(),
        retry_back_off: retry.backoff.map(|base| retry_policy::RetryBackOff {
            base_interval: duration(base.max(Duration::from_millis(1))),
            max_interval: None,
        }),
        ..default_policy()
    }
}

/// A copy of `route` to put before it, which matches only idempotent methods and also retries after
/// a per-try timeout. Envoy counts that timeout as a reset, after which the backend may already
/// have processed the request. Returns `None` if `route` has no per-try timeout.
pub(crate) fn for_idempotent_methods(route: &Route) -> Option<Route> {
    let Some(Action::Route(action)) = &route.action else { return None };
    let mut action = action.clone();
    action.retry_policy.as_mut().filter(|it| it.per_try_timeout.is_some())?.retry_on += ",reset";
    let mut route = Route { action: Some(Action::Route(action)), ..route.clone() };
    let methods = ValueMatch::Regex(Regex::parse(IDEMPOTENT).expect("it is a constant"));
    route.r#match.get_or_insert_default().headers.push(header_matcher(":method", &methods));
    Some(route)
}
