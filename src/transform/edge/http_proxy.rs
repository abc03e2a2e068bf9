//! Transforms HTTPProxy, which combines a tenant's Gateway and one route in a single object.
//!
//! [`HttpProxyTransformer`] attaches the rules to the HTTPProxy's own listeners, and reports the
//! status of each custom hostname.

use std::collections::BTreeSet;

use super::{Tenancy, claims, listeners::UNVERIFIED, load_history, save_history};
use crate::{
    resource::{
        Name, Object, Resource,
        edge::{EdgeHistory, HttpProxy},
        gateway_api::{HttpRoute, ParentRef},
    },
    status::*,
    transform::{
        Context, Transformer, gateway, gateway::ListenerCandidate, route, route::RouteAttachment,
    },
};

pub(in crate::transform) struct HttpProxyTransformer;

impl Transformer for HttpProxyTransformer {
    type Resource = HttpProxy;

    fn transform(&self, proxy: Object<'_, HttpProxy>, cx: &mut Context<'_>) {
        gateway::report(cx, proxy.entry, |cx, fleet, family| {
            let Some(tenancy) = &family.tenancy else { return };
            let attachment = RouteAttachment {
                route: proxy.entry,
                kind: HttpRoute::KIND,
                parents: &[ParentRef::to(proxy.key())],
                use_default_gateways: false,
                hostnames: &[],
                convert_rules: &|resolver, on| route::convert_http_proxy(resolver, proxy, on),
            };
            attachment.attach(cx);
            cx.report.reports_programmed = true;
            gateway::report_tenant(cx, fleet, tenancy);
            report_hostnames(cx, proxy, tenancy, &family.members[0].listeners);
        });
        if cx.report.status.hosting.is_none() && cx.report.ownership != Ownership::Foreign {
            preserve_recorded_status(cx, proxy);
        }
    }
}

/// Reports the hostname and certificate conditions, and records the HTTPProxy's class and claims.
fn report_hostnames(
    cx: &mut Context<'_>,
    proxy: Object<'_, HttpProxy>,
    tenancy: &Tenancy,
    listeners: &[ListenerCandidate],
) {
    let (defaults, custom) = listeners.split_at(2);
    let statuses: Vec<_> =
        custom.as_chunks().0.iter().map(|[http, https]| hostname_status(http, https)).collect();
    let failing = |kind| {
        let all = statuses.iter().filter_map(|it| {
            Some((&*it.hostname, it.conditions.iter().find(|it| it.kind == kind)?))
        });
        let (names, conditions): (Vec<_>, Vec<_>) =
            all.filter(|(_, it)| it.status == ConditionStatus::False).unzip();
        (!names.is_empty()).then(|| (names.join(", "), conditions))
    };
    let conditions = &mut cx.report.status.conditions;
    let unverified = failing(VERIFIED)
        .map(|(names, _)| Refusal::new(UNVERIFIED, format!("Not verified: {names}")));
    conditions.extend(
        (!statuses.is_empty())
            .then(|| Condition::true_unless(HOSTNAMES_VERIFIED, unverified.as_ref())),
    );
    let in_use = failing(AVAILABLE)
        .map(|(names, _)| Refusal::new(claims::HOSTNAME_IN_USE, format!("In use: {names}")));
    conditions.extend(in_use.map(|why| Condition::true_because(HOSTNAMES_IN_USE, &why)));
    let (status, reason, message) = match (defaults[1].refusal(), failing(CERTIFICATE_READY)) {
        (Some(why), _) => (ConditionStatus::False, "CertificatesFailed", why.message.clone()),
        (None, Some((names, all))) => {
            let has_failed = all.iter().any(|it| it.reason == PROVISIONING_FAILED);
            (
                ConditionStatus::False,
                if has_failed { "CertificatesFailed" } else { "CertificatesPending" },
                format!("No certificate for {names}"),
            )
        }
        (None, None) => (ConditionStatus::True, "AllCertificatesReady", String::new()),
    };
    conditions.push(Condition::new(CERTIFICATES_READY, status, reason, message));

    let (claims, class) =
        (claims::claimed_hostnames(listeners), Some(tenancy.platform.class.name.clone()));
    let hostnames: BTreeSet<_> = claims.iter().chain([&tenancy.hostname]).cloned().collect();
    cx.report.status.hosting = Some(Box::new(HostingStatus {
        gateway_class_name: class.clone(),
        canonical_hostname: Some(tenancy.hostname.clone()),
        hostnames: hostnames.into_iter().collect(),
        hostname_statuses: statuses,
        ..HostingStatus::default()
    }));
    save_history(cx, proxy.entry, EdgeHistory { class, claims, ..EdgeHistory::default() });
}

/// The status of one custom hostname, from its two listeners. `Verified`, `Available` and
/// `CertificateReady` are each reported only if the condition before is true.
fn hostname_status(http: &ListenerCandidate, https: &ListenerCandidate) -> HostnameStatus {
    let name: Name = http.host.as_str().into();
    let mut conditions =
        vec![Condition::true_unless(VERIFIED, http.refusal().filter(|_| http.claim.is_none()))];
    if http.claim.is_some() {
        conditions.push(match http.refusal().zip(https.refusal()) {
            Some((why, _)) => {
                Condition::new(AVAILABLE, ConditionStatus::False, "InUse", why.message.clone())
            }
            None => claimed_condition(),
        });
    }
    conditions.extend(https.active_claim().map(|_| match &https.outcome {
        Ok(_) => Condition::new(CERTIFICATE_READY, ConditionStatus::True, "CertificateIssued", ""),
        Err(why) => {
            let reason =
                if why.reason == CERTIFICATE_FAILED { PROVISIONING_FAILED } else { PENDING };
            Condition::new(CERTIFICATE_READY, ConditionStatus::False, reason, why.message.clone())
        }
    }));
    HostnameStatus {
        hostname: name,
        conditions,
        listeners: vec![http.name.clone(), https.name.clone()],
    }
}

fn claimed_condition() -> Condition {
    Condition::new(AVAILABLE, ConditionStatus::True, "Claimed", "")
}

/// Carries over the recorded state of an HTTPProxy that is not served. It keeps its generated
/// hostname, and also its claims if the error is in the platform's settings.
fn preserve_recorded_status(cx: &mut Context<'_>, proxy: Object<'_, HttpProxy>) {
    let mut record = load_history(cx, proxy.entry);
    record.claims.retain(|name| proxy.spec().hostnames.iter().any(|it| it.0 == *name));
    let statuses = record.claims.iter().map(|name| HostnameStatus {
        hostname: name.clone(),
        conditions: vec![claimed_condition()],
        listeners: Vec::new(),
    });
    let (report, addresses) = (&mut cx.report, std::mem::take(&mut record.addresses));
    report.ownership = Ownership::Ours;
    report.status.addresses = addresses.iter().map(|it| Address::hostname(it)).collect();
    report.status.hosting = Some(Box::new(HostingStatus {
        gateway_class_name: record.class.clone(),
        canonical_hostname: addresses.first().cloned(),
        hostname_statuses: statuses.collect(),
        ..HostingStatus::default()
    }));
    save_history(cx, proxy.entry, record);
}
