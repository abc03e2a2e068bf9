//! Conditions, as Kubernetes holds them.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Serialize;

use super::hosting::*;
use crate::resource::edge::HOSTNAMES_CLAIMED;

pub(crate) const ACCEPTED: &str = "Accepted";
pub(crate) const RESOLVED_REFS: &str = "ResolvedRefs";
pub(crate) const PROGRAMMED: &str = "Programmed";
pub(crate) const CONFLICTED: &str = "Conflicted";
pub(crate) const PARTIALLY_INVALID: &str = "PartiallyInvalid";

/// The reason of a `Programmed` that waits for a proxy.
pub(crate) const PENDING: &str = "Pending";
pub(crate) const REFUSED_BY_PROXY: &str = "RefusedByProxy";
pub(crate) const PROVISIONING_FAILED: &str = "ProvisioningFailed";
pub(crate) const ADDRESSES_ASSIGNED: &str = "AddressesAssigned";
pub(crate) const INSECURE_FRONTEND: &str = "InsecureFrontendValidationMode";
pub(crate) const OVERLAPPING_TLS: &str = "OverlappingTLSConfig";
pub(crate) const SUPPORTED_VERSION: &str = "SupportedVersion";

/// Every type of condition that we state. Any other is another controller's.
pub(crate) const OUR_CONDITIONS: &[&str] = &[
    ACCEPTED,
    RESOLVED_REFS,
    PROGRAMMED,
    CONFLICTED,
    PARTIALLY_INVALID,
    ADDRESSES_ASSIGNED,
    INSECURE_FRONTEND,
    OVERLAPPING_TLS,
    SUPPORTED_VERSION,
    HOSTNAMES_CLAIMED,
    HOSTNAMES_VERIFIED,
    HOSTNAMES_IN_USE,
    CERTIFICATES_READY,
    AVAILABLE,
    CERTIFICATE_READY,
    VALID_DOMAIN,
    VERIFIED,
    VERIFIED_DNS,
    VERIFIED_HTTP,
];

/// Why something is not served as it was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub reason: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// Puts the field or object concerned in front of the message.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// All the messages, under the first one's reason.
    pub fn join(refusals: &[Self]) -> Option<Self> {
        let messages: Vec<_> = refusals.iter().map(|it| it.message.as_str()).collect();
        Some(Self::new(refusals.first()?.reason, messages.join("; ")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Truth {
    True,
    False,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub status: Truth,
    pub reason: &'static str,
    pub message: Cow<'static, str>,
    /// This and the time are set by [`super::Status::merge`].
    pub observed_generation: i64,
    pub last_transition_time: Timestamp,
}

impl Condition {
    pub fn new(
        kind: &'static str,
        status: Truth,
        reason: &'static str,
        message: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self {
            kind,
            status,
            reason,
            message: message.into(),
            observed_generation: 0,
            last_transition_time: Timestamp::UNIX_EPOCH,
        }
    }

    /// True with its own name as the reason, or else false for the refusal's.
    pub fn unless(kind: &'static str, refusal: Option<&Refusal>) -> Self {
        match refusal {
            None => Self::new(kind, Truth::True, kind, ""),
            Some(it) => Self::new(kind, Truth::False, it.reason, it.message.clone()),
        }
    }

    /// A condition whose presence is the bad news.
    pub fn raised(kind: &'static str, why: &Refusal) -> Self {
        Self::new(kind, Truth::True, why.reason, why.message.clone())
    }

    /// Whether this says that something asked for is not served.
    pub fn is_failure(&self) -> bool {
        match self.kind {
            ACCEPTED | RESOLVED_REFS | PROGRAMMED => self.status == Truth::False,
            VERIFIED | AVAILABLE | CERTIFICATE_READY => self.status == Truth::False,
            CONFLICTED | PARTIALLY_INVALID => self.status == Truth::True,
            // A transformer's own.
            kind => self.status == Truth::False && !OUR_CONDITIONS.contains(&kind),
        }
    }
}
