//! The status fields and condition types of the edge hosting kinds, HTTPProxy and Domain. See
//! [`HostingStatus`] and [`fold_http_proxy_conditions`].

use serde::Serialize;

use super::*;

pub(crate) const VALID_DOMAIN: &str = "ValidDomain";
pub(crate) const VERIFIED: &str = "Verified";
pub(crate) const VERIFIED_DNS: &str = "VerifiedDNS";
pub(crate) const VERIFIED_HTTP: &str = "VerifiedHTTP";
pub(crate) const HOSTNAMES_VERIFIED: &str = "HostnamesVerified";
pub(crate) const HOSTNAMES_IN_USE: &str = "HostnamesInUse";
pub(crate) const CERTIFICATES_READY: &str = "CertificatesReady";
pub(crate) const AVAILABLE: &str = "Available";
pub(crate) const CERTIFICATE_READY: &str = "CertificateReady";

/// With `CERTIFICATE_FAILED`, the reasons for which an accepted listener is not programmed while
/// it waits for a certificate to be issued.
pub(crate) const CERTIFICATE_PENDING: &str = "CertificatePending";
pub(crate) const CERTIFICATE_FAILED: &str = "CertificateFailed";

impl Refusal {
    pub fn is_waiting_for_certificate(&self) -> bool {
        [CERTIFICATE_PENDING, CERTIFICATE_FAILED].contains(&self.reason)
    }
}

/// The extra status fields of an HTTPProxy or a Domain. Each kind fills in only its own fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HostingStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway_class_name: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canonical_hostname: Option<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hostnames: Vec<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hostname_statuses: Vec<HostnameStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain_name: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apex: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct HostnameStatus {
    pub hostname: Name,
    pub conditions: Vec<Condition>,
    #[serde(skip)]
    /// The names of the generated listeners that serve this hostname.
    pub listeners: Vec<Name>,
}

/// Folds the listener and route conditions of an HTTPProxy into its top-level and per-hostname
/// conditions.
///
/// An HTTPProxy is first reported as if it were a Gateway plus a route, so that both parts get
/// their `Programmed` conditions from the proxies' ACKs and NACKs.
pub(super) fn fold_http_proxy_conditions(status: &mut Status) {
    let Some(hosting) = &mut status.hosting else { return };
    let listeners = std::mem::take(&mut status.listeners);
    let Some(route) = std::mem::take(&mut status.parents).pop().map(|it| it.conditions) else {
        return;
    };
    let failure = route.iter().find(|it| it.is_failure() && it.kind != PROGRAMMED);
    let programmed = |is_included: &dyn Fn(&ListenerStatus) -> bool| {
        let of_listeners =
            listeners.iter().filter(|it| is_included(it)).flat_map(|it| &it.conditions);
        let all = of_listeners.chain(&route).filter(|it| it.kind == PROGRAMMED);
        let worst = all.min_by_key(|it| {
            (it.status != ConditionStatus::False, it.status == ConditionStatus::True)
        });
        let failure = failure.map(|it| Condition {
            kind: PROGRAMMED,
            status: ConditionStatus::False,
            ..it.clone()
        });
        failure.or(worst.cloned())
    };
    for hostname in &mut hosting.hostname_statuses {
        hostname.conditions.extend(programmed(&|it| hostname.listeners.contains(&it.name)));
    }
    // A listener that waits for its certificate does not affect the top-level `Programmed`
    // condition. `CertificatesReady` reports the wait.
    let whole =
        programmed(&|it| !it.outcome.as_ref().is_err_and(Refusal::is_waiting_for_certificate));
    let own = std::mem::take(&mut status.conditions).into_iter().filter(|it| it.kind != ACCEPTED);
    status.conditions =
        route.iter().filter(|it| it.kind != PROGRAMMED).cloned().chain(own).collect();
    if status.condition(ConditionScope::Object, PROGRAMMED).is_none() {
        status.conditions.extend(whole);
    }
}
