//! Resolvers: each builds one feature of the IR, from whichever dialect's fields.
//!
//! A resolver reads the Secrets and backends that its feature names, and refuses the forms of it
//! that Envoy would.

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
