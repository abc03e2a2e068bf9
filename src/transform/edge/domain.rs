//! Domains: what proves one, and what has been found. The looking is a provider's job.

use std::sync::Arc;

use serde_json::json;

use super::{FindPlatforms, keep, recorded};
use crate::{
    ir::{DomainCheck, Item},
    names,
    resource::{
        Name, Object, Resource,
        edge::{Domain, Record, is_qualified},
        observed::{Findings, Miss},
    },
    status::*,
    transform::{Context, Transformer},
};

const WAITING: &str = "PendingVerification";

/// Whether a verified Domain in `namespace` is for `hostname`, or for a parent of it.
pub(super) fn covers(cx: &mut Context<'_>, namespace: &Name, hostname: &str) -> bool {
    let parents = hostname.match_indices('.').map(|(at, _)| &hostname[at + 1..]);
    [hostname].into_iter().chain(parents).filter(|name| is_ownable(name)).any(|name| {
        cx.filed::<Domain>(&Domain::named(namespace, &name.into())).into_iter().any(|domain| {
            // In a cluster only the record counts, which all replicas see alike.
            let is_proven = !domain.entry.is_in_cluster()
                && findings(cx, domain).is_some_and(Findings::is_proof);
            domain.entry.sound && (is_proven || is_recorded(cx, domain))
        })
    })
}

/// A public suffix, such as `co.uk`, has many owners under it.
fn is_ownable(name: &str) -> bool {
    is_qualified(name) && psl::domain_str(name).is_some()
}

fn is_recorded(cx: &mut Context<'_>, domain: Object<'_, Domain>) -> bool {
    recorded(cx, domain.entry).verified.as_ref() == Some(&domain.spec().domain_name.0)
}

/// It need not be secret: to publish it is to agree that this very object may use the domain.
fn token(cx: &Context<'_>, domain: Object<'_, Domain>) -> Name {
    let (controller, uid) = (&cx.settings().controller, domain.entry.uid.as_deref());
    names::domain_token(controller, &domain.key().path(), uid, &domain.spec().domain_name).into()
}

fn findings<'a>(cx: &mut Context<'a>, domain: Object<'_, Domain>) -> Option<&'a Findings> {
    let found = cx.get::<Findings>(&domain.key().with_kind(Findings::KIND));
    found.ok().map(Object::spec).filter(|it| it.token == token(cx, domain))
}

pub(in crate::transform) struct Domains;

impl Transformer for Domains {
    type Resource = Domain;

    fn transform(&self, domain: Object<'_, Domain>, cx: &mut Context<'_>) {
        let name = &domain.spec().domain_name.0;
        if domain.entry.is_in_cluster() && cx.ask(FindPlatforms).all.is_empty() {
            cx.report.ownership = Ownership::Foreign;
        }
        if domain.spec().desired_registration_refresh_attempt.is_some() {
            cx.report.notes.push(
                "spec.desiredRegistrationRefreshAttempt: registrations are not looked up".into(),
            );
        }
        let apex = Some(psl::domain_str(name) == Some(name));
        cx.report.status.hosting =
            Some(Box::new(Hosting { domain_name: Some(name.clone()), apex, ..Hosting::default() }));
        if !is_ownable(name) {
            let why = Refusal::new(
                "InvalidApex",
                format!("{name} is a public suffix or an address, which no tenant can own"),
            );
            return cx.report.status.conditions.extend(
                [ACCEPTED, VALID_DOMAIN, VERIFIED].map(|it| Condition::unless(it, Some(&why))),
            );
        }
        cx.report.status.conditions.extend([
            Condition::unless(ACCEPTED, None),
            Condition::new(VALID_DOMAIN, Truth::True, "Valid", ""),
        ]);
        if is_recorded(cx, domain) || verify(cx, domain) {
            cx.report.status.conditions.push(Condition::unless(VERIFIED, None));
            keep(cx, domain.entry, Record { verified: Some(name.clone()), ..Record::default() });
        }
    }
}

/// Has the domain checked. Returns whether it is proven, or else says how it can be.
fn verify(cx: &mut Context<'_>, domain: Object<'_, Domain>) -> bool {
    let (name, token, platforms) =
        (&domain.spec().domain_name.0, token(cx, domain), cx.ask(FindPlatforms));
    let verifying = platforms.all.iter().filter(|it| it.edge.verifies());
    let check = Arc::new(DomainCheck {
        source: domain.key().clone(),
        domain: name.clone(),
        record: format!("_chancery-challenge.{name}").into(),
        // The path does not tell the token, so a server that echoes its requests proves nothing.
        path: names::domain_token_path(&token).into(),
        token,
        ways: verifying.map(|it| (it.fence.clone(), it.edge.challenge_port.0)).collect(),
        attempt: domain.spec().desired_verification_refresh_attempt.as_ref().map(|it| it.0.clone()),
    });
    let found = findings(cx, domain);
    // Without a record, a restart would drop its hostnames until they are verified again.
    let is_awaited = found.is_none() && !check.ways.is_empty() && !domain.entry.is_in_cluster();
    cx.emit(Item::DomainCheck(check.clone(), is_awaited));
    if found.is_some_and(Findings::is_proof) {
        return true;
    }

    let status = &mut cx.report.status;
    let Some((_, port)) = check.ways.first() else {
        status.conditions.push(Condition::new(
            VERIFIED,
            Truth::Unknown,
            WAITING,
            "No class verifies domains",
        ));
        return false;
    };
    let url = format!(
        "http://{name}{}{}",
        if *port == 80 { String::new() } else { format!(":{port}") },
        check.path
    );
    let DomainCheck { record, token, .. } = &*check;
    let how = format!("Publish {token} in a TXT record at {record}, or as the body of {url}");
    status.conditions.extend([
        Condition::new(VERIFIED, Truth::False, WAITING, how),
        finding(VERIFIED_DNS, record, found.map(|it| &it.dns)),
        finding(VERIFIED_HTTP, &url, found.map(|it| &it.http)),
    ]);
    status.hosting.get_or_insert_default().verification = Some(json!({
        "dnsRecord": { "name": record, "type": "TXT", "content": token },
        "httpToken": { "url": url, "body": token },
    }));
    false
}

fn finding(kind: &'static str, place: &str, found: Option<&Result<(), Miss>>) -> Condition {
    let Some(Err(miss)) = found else {
        return Condition::new(kind, Truth::Unknown, WAITING, "It has not been looked for yet");
    };
    let (reason, words) = match miss {
        Miss::NotFound => ("RecordNotFound", "is not found".into()),
        Miss::Mismatch => ("VerificationRecordContentMismatch", "does not hold the token".into()),
        Miss::Status(status) => ("UnexpectedResponse", format!("answers with {status}")),
        Miss::Barred => (
            "AddressNotAllowed",
            "leads to a loopback or link-local address, or a port of the platform's".into(),
        ),
        Miss::Failed(cause) => ("InternalError", format!("cannot be read: {cause}")),
    };
    Condition::new(kind, Truth::False, reason, format!("{place} {words}"))
}
