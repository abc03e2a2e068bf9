//! The certificates that the platform provides: its wildcard, and one for each custom hostname.
//!
//! [`sync_certificates`] requests the latter from cert-manager, and [`AcmeChallengeTransformer`]
//! answers the HTTP-01 challenges. All of these objects are in the platform's namespace, where no
//! tenant can read a private key or forge a challenge.

use std::{collections::BTreeMap, sync::Arc};

use super::{EdgePlatform, FindEdgePlatforms};
use crate::{
    ir::{
        self, DesiredCertificate, Host, Item, ListenerSlot, Match, PathMatch, Port, Rule, Rules,
        Transport,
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

pub(super) fn wildcard_hostname(platform: &EdgePlatform) -> Host {
    Host::new(&format!("*.{}", platform.edge.domain).into())
}

/// The secret name of the platform's certificate, which must be for `*.DOMAIN`.
pub(super) fn wildcard_certificate(
    cx: &mut Context<'_>,
    platform: &EdgePlatform,
) -> Result<Name, Refusal> {
    let found =
        credentials::certificate(cx, &platform.source, &platform.edge.certificate_ref, "Invalid");
    let (found, wanted) = (
        found.map_err(|it| it.with_prefix("the platform's certificate"))?,
        wildcard_hostname(platform),
    );
    match found.hosts.contains(&wanted) {
        true => Ok(found.name),
        false => Err(Refusal::new(
            "Invalid",
            format!("the platform's certificate does not cover {wanted}"),
        )),
    }
}

fn certificate_name(hostname: &str) -> Name {
    names::certificate(hostname).into()
}

/// The secret name of a custom hostname's certificate, or why the certificate is not ready.
pub(super) fn issued_certificate(
    cx: &mut Context<'_>,
    platform: &EdgePlatform,
    hostname: &Name,
) -> Result<Name, Refusal> {
    let key = Key::new(Secret::KIND, &platform.source.namespace, &certificate_name(hostname));
    let why = match validate_certificate(cx, &key, hostname) {
        Ok(name) => return Ok(name),
        Err(why) => why,
    };
    let is_ordered = platform.edge.issuer_ref.is_some()
        && cx.entry(&platform.class).is_some_and(|it| it.is_in_cluster());
    let order =
        cx.get::<Certificate>(&key.with_kind(Certificate::KIND)).map(|it| it.spec().failure());
    let (reason, how) = match order {
        Ok(Some(detail)) => (CERTIFICATE_FAILED, format!("cert-manager says: {detail}")),
        Ok(None) => (CERTIFICATE_PENDING, "it has been requested from cert-manager".into()),
        Err(_) if is_ordered => {
            (CERTIFICATE_PENDING, "no Certificate object exists for it yet; check that cert-manager is installed".into())
        }
        Err(_) => (
            CERTIFICATE_PENDING,
            "automatic issuance needs Kubernetes and edge.issuerRef, so the platform's operator must provide the Secret".into(),
        ),
    };
    Err(Refusal::new(reason, format!("HTTPS for {hostname} waits for a certificate: {why}; {how}")))
}

/// Checks that `secret` holds a certificate for `hostname` that is within its validity period.
fn validate_certificate(
    cx: &mut Context<'_>,
    secret: &Key,
    hostname: &Name,
) -> Result<Name, String> {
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

/// Requests the creation or update of the cert-manager Certificates that are missing or out of
/// date, and the deletion of those that no listener needs.
pub(in crate::transform) fn sync_certificates(cx: &mut Context<'_>, platform: &EdgePlatform) {
    let (namespace, fleet) = (&platform.source.namespace, Fleet::of_class(cx, &platform.class));
    let label: Name =
        names::certificate_label(&cx.settings().controller, &platform.class.name).into();
    let existing = cx.indexed::<Certificate>(&Key::cluster_scoped(Namespace::KIND, namespace));
    let mut existing: BTreeMap<_, _> =
        existing.into_iter().map(|it| (it.key().name.clone(), it)).collect();
    let is_own =
        |it: Object<'_, Certificate>| it.entry.labels.get(Certificate::CLASS_LABEL) == Some(&label);
    let order = |name, host_and_issuer| DesiredCertificate {
        namespace: namespace.clone(),
        name,
        class_label: label.clone(),
        host_and_issuer,
    };

    let issued = fleet
        .listeners()
        .filter(|it| it.active_claim().is_some_and(|claim| claim.uses_platform_certificate));
    for (listener, issuer) in issued.filter_map(|it| Some((it, platform.edge.issuer_ref.clone()?)))
    {
        let hostname = listener.host.as_str();
        let order = order(certificate_name(hostname), Some((hostname.into(), issuer)));
        // A Certificate that another class has created for the same hostname serves both classes.
        let needs_no_update = |it: Object<'_, Certificate>| {
            !is_own(it) || order.spec().as_ref() == Some(&it.spec().spec)
        };
        if !existing.remove(&order.name).is_some_and(needs_no_update) {
            cx.emit(Item::Certificate(Arc::new(order)));
        }
    }
    for (name, _) in existing.into_iter().filter(|(_, it)| is_own(*it)) {
        cx.emit(Item::Certificate(Arc::new(order(name, None))));
    }
}

/// Answers an ACME server's HTTP-01 challenge, on the HTTP listener of its hostname.
pub(in crate::transform) struct AcmeChallengeTransformer;

impl Transformer for AcmeChallengeTransformer {
    type Resource = Challenge;

    fn transform(&self, challenge: Object<'_, Challenge>, cx: &mut Context<'_>) {
        let spec = challenge.spec();
        let path = format!("/.well-known/acme-challenge/{}", spec.token);
        let checked = check_path(&path)
            .and(Subdomain::parse(&spec.dns_name))
            .and(action::respond(200, &spec.key));
        let Some(action) = checked.ok().filter(|_| spec.kind == "HTTP-01") else { return };
        let rule = Rule::with_action(
            "challenge".into(),
            vec![Match::path(PathMatch::Exact(path.into()))],
            action,
        );
        let platforms = cx.query(FindEdgePlatforms);
        for platform in
            platforms.all.iter().filter(|it| it.source.namespace == *challenge.namespace())
        {
            let (port, host) = (
                Port { transport: Transport::Http, number: platform.edge.http_port.0 },
                Host::new(&spec.dns_name),
            );
            cx.emit(Item::Route(Arc::new(ir::Route {
                source: challenge.key().clone(),
                creation_order: challenge.creation_order(),
                hosts: vec![host.clone()],
                slot: ListenerSlot { fleet: platform.class.name.clone(), port, host },
                rules: Rules::Http([rule.clone()].into()),
            })));
        }
    }
}
