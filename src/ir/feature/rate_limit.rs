//! Local rate limits: each proxy counts requests on its own.
//!
//! `transform::feature::rate_limit` builds a [`RateLimit`] from a TrafficPolicy or an API's
//! `basic-ratelimit` policy. `transform::policy` adds a TrafficPolicy's limits to route rules and
//! reports the policy's status; its module doc lists every step. `translate::http::rate_limit`
//! turns each limit into a token bucket of Envoy's `local_ratelimit` filter.

use std::time::Duration;

use super::{FeatureType, GuardScope, Properties, Stage};
use crate::ir::{Name, phrases};

/// Allows `requests` requests in each `period`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RateLimit {
    /// Identifies the token bucket. Rules whose limits have the same name share a bucket.
    pub name: Name,
    pub requests: u32,
    pub period: Duration,
    pub per: RateLimitKey,
    /// Whether requests are counted before they are authenticated.
    pub is_early: bool,
}

impl FeatureType for RateLimit {
    fn properties(&self) -> Properties<'_> {
        let stage = if self.is_early { Stage::EarlyRateLimit } else { Stage::LateRateLimit };
        Properties { stage, guard_scope: GuardScope::Requests, backends: Vec::new() }
    }

    fn describe(&self) -> String {
        let per = match &self.per {
            RateLimitKey::All => String::new(),
            RateLimitKey::ClientAddress => " for each client address".into(),
            RateLimitKey::Header(name) => format!(" for each value of the {name} header"),
        };
        let requests = phrases::count(self.requests as usize, "request");
        format!("at most {requests} per {:?}{per}", self.period)
    }
}

/// How requests are grouped for counting. Each group has its own token bucket.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum RateLimitKey {
    All,
    ClientAddress,
    Header(Name),
}

impl RateLimitKey {
    /// The text for this key in a limit's hashed name and in route metadata.
    pub fn as_name(&self) -> String {
        match self {
            Self::All => "all".into(),
            Self::ClientAddress => "client".into(),
            Self::Header(name) => format!("header/{name}"),
        }
    }
}
