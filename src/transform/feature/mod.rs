//! Builders for the features in `ir::feature`, one module for each.
//!
//! TrafficPolicies (`transform::policy::traffic`), route filters (`transform::route::filter`) and
//! API policies (`transform::api::policies`) all use these builders. A builder reads the Secrets
//! and backends that its feature references, and returns an error for settings that Envoy would
//! reject.

pub(super) mod action;
pub(super) mod api_key;
pub(super) mod basic_auth;
pub(super) mod body_limit;
pub(super) mod cors;
pub(super) mod external_auth;
pub(super) mod headers;
mod jwks;
pub(super) mod jwt;
pub(super) mod rate_limit;
pub(super) mod rewrite;
pub(super) mod secret;
