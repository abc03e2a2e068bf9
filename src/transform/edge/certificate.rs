//! The certificates that the platform provides: its wildcard, and one for each custom hostname.
//!
//! They are in the platform's namespace, where no tenant can read a key or forge a challenge.

use std::{collections::BTreeMap, sync::Arc};

use super::{FindPlatforms, Platform};
use crate::{
    ir::{
        self, CertificateOrder, Host, Item, Match, PathMatch, Port, Rule, Rules, Slot, Transport,
    },
    names,
    resource::{
        Key, Name, Object, Resource,
        edge::{Certificate, Challenge},
        field::Subdomain,
        gateway_api::check_path,
        kubernetes::{Namespace, Secret},
    },
    status::{CERTIFICATE_FAILED, CERTIFICATE_PENDING, Refusal},
    transform::{Context, Transformer, credentials, feature::action, gateway::Fleet},
};

pub(super) fn wildcard_name(platform: &Platform) -> Host {
    Host::new(&format!("*.{}", platform.edge.domain).into())
}

pub(super) fn wildcard(cx: &mut Context<'_>, platform: &Platform) -> Result<Name, Refusal> {
    let found =
        credentials::certificate(cx, &platform.source, &platform.edge.certificate_ref, "Invalid");
    let (found, wanted) =
        (found.map_err(|it| it.at("the platform's certificate"))?, wildcard_name(platform));
    match found.hosts.contains(&wanted) {
        true => Ok(found.name),
        false => {
            Err(Refusal::new("Invalid", format!("the platform's certificate is not for {wanted}")))
        }
    }
}

fn name_for(hostname: &str) -> Name {
    names::certificate(hostname).into()
}

/// The secret for a custom hostname, or what it waits for.
pub(super) fn issued(
    cx: &mut Context<'_>,
    platform: &Platform,
    hostname: &Name,
) -> Result<Name, Refusal> {
    let key = Key::new(Secret::KIND, &platform.source.namespace, &name_for(hostname));
    let why = match usable(cx, &key, hostname) {
        Ok(name) => return Ok(name),
        Err(why) => why,
    };
    let is_ordered = platform.edge.issuer_ref.is_some()
        && cx.entry(&platform.class).is_some_and(|it| it.is_in_cluster());
    let order =
        cx.get::<Certificate>(&key.with_kind(Certificate::KIND)).map(|it| it.spec().failure());
    let (reason, how) = match order {
        Ok(Some(words)) => (CERTIFICATE_FAILED, format!("cert-manager says: {words}")),
        Ok(None) => (CERTIFICATE_PENDING, "cert-manager has been asked for it".into()),
        Err(_) if is_ordered => {
            (CERTIFICATE_PENDING, "it has no Certificate yet, which needs cert-manager".into())
        }
        Err(_) => (
            CERTIFICATE_PENDING,
            "nothing issues it here, so the operator has to provide it".into(),
        ),
    };
    Err(Refusal::new(reason, format!("HTTPS for {hostname} waits for a certificate: {why}; {how}")))
}

fn usable(cx: &mut Context<'_>, secret: &Key, hostname: &Name) -> Result<Name, String> {
    let found = credentials::key_pair(cx, secret)?;
    let is_for = |it: &Host| {
        it.covers(&Host::new(hostname))
            && it.as_str().matches('.').count() == hostname.matches('.').count()
    };
    let validity = credentials::validity(cx, secret)?;
    match () {
        () if !found.hosts.iter().any(is_for) => Err(format!("{secret} is for other hostnames")),
        () if !cx.has_passed(validity.start) => Err(format!("{secret} is not valid yet")),
        () if cx.has_passed(validity.end) => Err(format!("{secret} has expired")),
        () => Ok(found.name),
    }
}

/// Orders the Certificates that are missing or differ, and the deletion of those that nobody needs.
pub(in crate::transform) fn order(cx: &mut Context<'_>, platform: &Platform) {
    let (namespace, fleet) = (&platform.source.namespace, Fleet::of_class(cx, &platform.class));
    let label: Name =
        names::certificate_label(&cx.settings().controller, &platform.class.name).into();
    let existing = cx.filed::<Certificate>(&Key::cluster_scoped(Namespace::KIND, namespace));
    let mut existing: BTreeMap<_, _> =
        existing.into_iter().map(|it| (it.key().name.clone(), it)).collect();
    let is_own =
        |it: Object<'_, Certificate>| it.entry.labels.get(Certificate::CLASS_LABEL) == Some(&label);
    let order = |name, wanted| CertificateOrder {
        namespace: namespace.clone(),
        name,
        label: label.clone(),
        wanted,
    };

    let issued = fleet.listeners().filter(|it| it.held().is_some_and(|claim| claim.is_issued));
    for (listener, issuer) in issued.filter_map(|it| Some((it, platform.edge.issuer_ref.clone()?)))
    {
        let hostname = listener.host.as_str();
        let order = order(name_for(hostname), Some((hostname.into(), issuer)));
        // One that another class has made for the same hostname serves both.
        let stands = |it: Object<'_, Certificate>| {
            !is_own(it) || order.spec().as_ref() == Some(&it.spec().spec)
        };
        if !existing.remove(&order.name).is_some_and(stands) {
            cx.emit(Item::Certificate(Arc::new(order)));
        }
    }
    for (name, _) in existing.into_iter().filter(|(_, it)| is_own(*it)) {
        cx.emit(Item::Certificate(Arc::new(order(name, None))));
    }
}

/// Answers an ACME server's HTTP-01 challenge, on the HTTP listener of its hostname.
pub(in crate::transform) struct Challenges;

impl Transformer for Challenges {
    type Resource = Challenge;

    fn transform(&self, challenge: Object<'_, Challenge>, cx: &mut Context<'_>) {
        let spec = challenge.spec();
        let path = format!("/.well-known/acme-challenge/{}", spec.token);
        let checked = check_path(&path)
            .and(Subdomain::parse(&spec.dns_name))
            .and(action::respond(200, &spec.key));
        let Some(action) = checked.ok().filter(|_| spec.kind == "HTTP-01") else { return };
        let rule = Rule::answering(
            "challenge".into(),
            vec![Match::path(PathMatch::Exact(path.into()))],
            action,
        );
        let platforms = cx.ask(FindPlatforms);
        for platform in
            platforms.all.iter().filter(|it| it.source.namespace == *challenge.namespace())
        {
            let (port, host) = (
                Port { transport: Transport::Http, number: platform.edge.http_port.0 },
                Host::new(&spec.dns_name),
            );
            cx.emit(Item::Route(Arc::new(ir::Route {
                source: challenge.key().clone(),
                seniority: challenge.seniority(),
                hosts: vec![host.clone()],
                slot: Slot { fleet: platform.class.name.clone(), port, host },
                rules: Rules::Http([rule.clone()].into()),
            })));
        }
    }
}
