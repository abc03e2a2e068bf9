//! HTTPProxy: a Gateway and its one route, in one object.

use std::collections::BTreeSet;

use super::{Tenancy, claims, keep, listeners::UNVERIFIED, recorded};
use crate::{
    resource::{
        Name, Object, Resource,
        edge::{HttpProxy, Record},
        gateway_api::{HttpRoute, ParentRef},
    },
    status::*,
    transform::{Context, Transformer, gateway, gateway::Candidate, route, route::Attachment},
};

pub(in crate::transform) struct Proxies;

impl Transformer for Proxies {
    type Resource = HttpProxy;

    fn transform(&self, proxy: Object<'_, HttpProxy>, cx: &mut Context<'_>) {
        gateway::report(cx, proxy.entry, |cx, fleet, family| {
            let Some(tenancy) = &family.tenancy else { return };
            let attachment = Attachment {
                route: proxy.entry,
                kind: HttpRoute::KIND,
                parents: &[ParentRef::to(proxy.key())],
                to_defaults: false,
                hostnames: &[],
                lower: &|resolver, on| route::lower_proxy(resolver, proxy, on),
            };
            attachment.attach(cx);
            cx.report.follows_proxies = true;
            gateway::report_tenant(cx, fleet, tenancy);
            report(cx, proxy, tenancy, &family.members[0].listeners);
        });
        if cx.report.status.hosting.is_none() && cx.report.ownership != Ownership::Foreign {
            restate(cx, proxy);
        }
    }
}

fn report(
    cx: &mut Context<'_>,
    proxy: Object<'_, HttpProxy>,
    tenancy: &Tenancy,
    listeners: &[Candidate],
) {
    let (defaults, custom) = listeners.split_at(2);
    let statuses: Vec<_> =
        custom.as_chunks().0.iter().map(|[http, https]| hostname(http, https)).collect();
    let failing = |kind| {
        let all = statuses.iter().filter_map(|it| {
            Some((&*it.hostname, it.conditions.iter().find(|it| it.kind == kind)?))
        });
        let (names, conditions): (Vec<_>, Vec<_>) =
            all.filter(|(_, it)| it.status == Truth::False).unzip();
        (!names.is_empty()).then(|| (names.join(", "), conditions))
    };
    let conditions = &mut cx.report.status.conditions;
    let unverified = failing(VERIFIED)
        .map(|(names, _)| Refusal::new(UNVERIFIED, format!("Not verified: {names}")));
    conditions.extend(
        (!statuses.is_empty()).then(|| Condition::unless(HOSTNAMES_VERIFIED, unverified.as_ref())),
    );
    let in_use = failing(AVAILABLE)
        .map(|(names, _)| Refusal::new(claims::IN_USE, format!("In use: {names}")));
    conditions.extend(in_use.map(|why| Condition::raised(HOSTNAMES_IN_USE, &why)));
    let (status, reason, message) = match (defaults[1].refusal(), failing(CERTIFICATE_READY)) {
        (Some(why), _) => (Truth::False, "CertificatesFailed", why.message.clone()),
        (None, Some((names, all))) => {
            let has_failed = all.iter().any(|it| it.reason == PROVISIONING_FAILED);
            (
                Truth::False,
                if has_failed { "CertificatesFailed" } else { "CertificatesPending" },
                format!("No certificate for {names}"),
            )
        }
        (None, None) => (Truth::True, "AllCertificatesReady", String::new()),
    };
    conditions.push(Condition::new(CERTIFICATES_READY, status, reason, message));

    let (claims, class) = (claims::held(listeners), Some(tenancy.platform.class.name.clone()));
    let hostnames: BTreeSet<_> = claims.iter().chain([&tenancy.hostname]).cloned().collect();
    cx.report.status.hosting = Some(Box::new(Hosting {
        gateway_class_name: class.clone(),
        canonical_hostname: Some(tenancy.hostname.clone()),
        hostnames: hostnames.into_iter().collect(),
        hostname_statuses: statuses,
        ..Hosting::default()
    }));
    keep(cx, proxy.entry, Record { class, claims, ..Record::default() });
}

/// Each condition is stated once the one before it holds.
fn hostname(http: &Candidate, https: &Candidate) -> HostnameStatus {
    let name: Name = http.host.as_str().into();
    let mut conditions =
        vec![Condition::unless(VERIFIED, http.refusal().filter(|_| http.claim.is_none()))];
    if http.claim.is_some() {
        conditions.push(match http.refusal().zip(https.refusal()) {
            Some((why, _)) => Condition::new(AVAILABLE, Truth::False, "InUse", why.message.clone()),
            None => claimed(),
        });
    }
    conditions.extend(https.held().map(|_| match &https.outcome {
        Ok(_) => Condition::new(CERTIFICATE_READY, Truth::True, "CertificateIssued", ""),
        Err(why) => {
            let reason =
                if why.reason == CERTIFICATE_FAILED { PROVISIONING_FAILED } else { PENDING };
            Condition::new(CERTIFICATE_READY, Truth::False, reason, why.message.clone())
        }
    }));
    HostnameStatus {
        hostname: name,
        conditions,
        listeners: vec![http.name.clone(), https.name.clone()],
    }
}

fn claimed() -> Condition {
    Condition::new(AVAILABLE, Truth::True, "Claimed", "")
}

/// One that is not served keeps its hostname, and its claims too if the fault is the platform's.
fn restate(cx: &mut Context<'_>, proxy: Object<'_, HttpProxy>) {
    let mut record = recorded(cx, proxy.entry);
    record.claims.retain(|name| proxy.spec().hostnames.iter().any(|it| it.0 == *name));
    let statuses = record.claims.iter().map(|name| HostnameStatus {
        hostname: name.clone(),
        conditions: vec![claimed()],
        listeners: Vec::new(),
    });
    let (report, addresses) = (&mut cx.report, std::mem::take(&mut record.addresses));
    report.ownership = Ownership::Ours;
    report.status.addresses = addresses.iter().map(|it| Address::hostname(it)).collect();
    report.status.hosting = Some(Box::new(Hosting {
        gateway_class_name: record.class.clone(),
        canonical_hostname: addresses.first().cloned(),
        hostname_statuses: statuses.collect(),
        ..Hosting::default()
    }));
    keep(cx, proxy.entry, record);
}
