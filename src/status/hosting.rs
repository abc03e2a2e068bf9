//! The status of an HTTPProxy and of a Domain.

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

/// The reasons of a listener that is accepted, and waits for a certificate to be issued.
pub(crate) const CERTIFICATE_PENDING: &str = "CertificatePending";
pub(crate) const CERTIFICATE_FAILED: &str = "CertificateFailed";

impl Refusal {
    pub fn is_wait(&self) -> bool {
        [CERTIFICATE_PENDING, CERTIFICATE_FAILED].contains(&self.reason)
    }
}

/// Each of the two kinds fills the fields that it has.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Hosting {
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
    pub listeners: Vec<Name>,
}

/// An HTTPProxy is reported as the Gateway and the route that it stands for, so that both get the
/// proxies' verdicts. This turns their conditions into its own.
pub(super) fn fold(status: &mut Status) {
    let Some(hosting) = &mut status.hosting else { return };
    let listeners = std::mem::take(&mut status.listeners);
    let Some(route) = std::mem::take(&mut status.parents).pop().map(|it| it.conditions) else {
        return;
    };
    let flaw = route.iter().find(|it| it.is_failure() && it.kind != PROGRAMMED);
    let programmed = |is_meant: &dyn Fn(&ListenerStatus) -> bool| {
        let of_listeners = listeners.iter().filter(|it| is_meant(it)).flat_map(|it| &it.conditions);
        let all = of_listeners.chain(&route).filter(|it| it.kind == PROGRAMMED);
        let worst = all.min_by_key(|it| (it.status != Truth::False, it.status == Truth::True));
        let flaw =
            flaw.map(|it| Condition { kind: PROGRAMMED, status: Truth::False, ..it.clone() });
        flaw.or(worst.cloned())
    };
    for hostname in &mut hosting.hostname_statuses {
        hostname.conditions.extend(programmed(&|it| hostname.listeners.contains(&it.name)));
    }
    // A certificate on its way holds back only its own listener, and `CertificatesReady` says so.
    let whole = programmed(&|it| !it.outcome.as_ref().is_err_and(Refusal::is_wait));
    let own = std::mem::take(&mut status.conditions).into_iter().filter(|it| it.kind != ACCEPTED);
    status.conditions =
        route.iter().filter(|it| it.kind != PROGRAMMED).cloned().chain(own).collect();
    if status.condition(Subject::Whole, PROGRAMMED).is_none() {
        status.conditions.extend(whole);
    }
}
