//! Kubernetes status conditions: [`Condition`], the condition types and shared reasons that
//! Chancery sets, and [`Refusal`], the error value from which most conditions are built.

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

/// The reason of a `Programmed` condition that is waiting for a proxy.
pub(crate) const PENDING: &str = "Pending";
pub(crate) const REFUSED_BY_PROXY: &str = "RefusedByProxy";
pub(crate) const PROVISIONING_FAILED: &str = "ProvisioningFailed";
pub(crate) const ADDRESSES_ASSIGNED: &str = "AddressesAssigned";
pub(crate) const INSECURE_FRONTEND: &str = "InsecureFrontendValidationMode";
pub(crate) const OVERLAPPING_TLS: &str = "OverlappingTLSConfig";
pub(crate) const SUPPORTED_VERSION: &str = "SupportedVersion";

/// Every condition type that Chancery sets. Any other type belongs to another controller.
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

/// A condition `reason` and `message` that explain why something is not served as specified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub reason: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// Prefixes the message with the field or object that it is about.
    pub fn with_prefix(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// Combines the messages of `refusals`, under the reason of the first. `None` if there is none.
    pub fn join(refusals: &[Self]) -> Option<Self> {
        let messages: Vec<_> = refusals.iter().map(|it| it.message.as_str()).collect();
        Some(Self::new(refusals.first()?.reason, messages.join("; ")))
    }
}

/// The `status` field of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum ConditionStatus {
    True,
    False,
    Unknown,
}

/// A Kubernetes `metav1.Condition`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub status: ConditionStatus,
    pub reason: &'static str,
    pub message: Cow<'static, str>,
    /// Set by [`super::Status::merge`].
    pub observed_generation: i64,
    /// Set by [`super::Status::merge`].
    pub last_transition_time: Timestamp,
}

impl Condition {
    pub fn new(
        kind: &'static str,
        status: ConditionStatus,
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

    /// Returns a `False` condition with the reason and message of `refusal`. Without a refusal,
    /// returns a `True` condition whose reason is the same as its type.
    pub fn true_unless(kind: &'static str, refusal: Option<&Refusal>) -> Self {
        match refusal {
            None => Self::new(kind, ConditionStatus::True, kind, ""),
            Some(it) => Self::new(kind, ConditionStatus::False, it.reason, it.message.clone()),
        }
    }

    /// Returns a `True` condition that reports a problem, such as `Conflicted`.
    pub fn true_because(kind: &'static str, why: &Refusal) -> Self {
        Self::new(kind, ConditionStatus::True, why.reason, why.message.clone())
    }

    /// Whether this condition says that some part of the object is not served as specified.
    pub fn is_failure(&self) -> bool {
        match self.kind {
            ACCEPTED | RESOLVED_REFS | PROGRAMMED => self.status == ConditionStatus::False,
            VERIFIED | AVAILABLE | CERTIFICATE_READY => self.status == ConditionStatus::False,
            CONFLICTED | PARTIALLY_INVALID => self.status == ConditionStatus::True,
            // A condition type that a custom transformer defines fails when it is `False`.
            kind => self.status == ConditionStatus::False && !OUR_CONDITIONS.contains(&kind),
        }
    }
}
