//! Domains: what proves one, and what has been found. The looking is a provider's job.

use std::sync::Arc;

use serde_json::json;

use super::{FindPlatforms, keep, recorded};
use crate::{
    ir::{DomainCheck, Host, Item},
    names,
    resource::{
        Key, Name, Object, Resource,
        edge::{Domain, Record, is_qualified},
        observed::{Findings, Miss},
    },
    status::*,
    transform::{Context, Transformer, engine::context::Query, gateway::Fleet},
};

const WAITING: &str = "PendingVerification";

/// Whether a verified Domain in `namespace` is for `hostname`, or for a parent of it.
pub(super) fn covers(cx: &mut Context<'_>, namespace: &Name, hostname: &str) -> bool {
    !verified_for(cx, namespace, hostname).is_empty()
}

fn verified_for<'a>(
    cx: &mut Context<'a>,
    namespace: &Name,
    hostname: &str,
) -> Vec<Object<'a, Domain>> {
    let parents = hostname.match_indices('.').map(|(at, _)| &hostname[at + 1..]);
    let names = [hostname].into_iter().chain(parents).filter(|name| is_ownable(name));
    let mut all = Vec::from_iter(
        names.flat_map(|name| cx.filed::<Domain>(&Domain::named(namespace, &name.into()))),
    );
    all.retain(|&domain| {
        // In a cluster only the record counts, which all replicas see alike.
        let is_proven = !domain.entry.is_in_cluster()
            && findings(cx, domain, domain.key()).is_some_and(Findings::is_proof);
        domain.entry.sound && (is_proven || is_recorded(cx, domain))
    });
    all
}

/// Which of the `tenants` that want `host` gets it. The first does, unless the domain has changed
/// hands: another's proof stands, and its own is known to be gone.
pub(super) fn rightful<'t>(cx: &mut Context<'_>, host: &Host, tenants: &'t [Name]) -> &'t Name {
    let mut rechecks = |namespace| {
        let domains = verified_for(cx, namespace, host.as_str());
        Vec::from_iter(domains.into_iter().map(|it| findings(cx, it, &recheck_key(it))))
    };
    let of_holder = rechecks(&tenants[0]);
    let displaces = |rival: &Findings| {
        let is_absent = |found: &Result<(), Miss>| found.as_ref().is_err_and(Miss::is_definite);
        // A lookup that failed shows nothing. But a TXT record outweighs a server that is down.
        let is_gone = |it: &Findings| {
            is_absent(&it.dns) && (is_absent(&it.http) || (it.http.is_err() && rival.dns.is_ok()))
        };
        rival.is_proof() && of_holder.iter().all(|it| it.is_some_and(is_gone))
    };
    let rival = tenants[1..].iter().find(|it| rechecks(it).into_iter().flatten().any(displaces));
    rival.unwrap_or(&tenants[0])
}

/// What the findings for a contested Domain are kept under, apart from those that verified it.
fn recheck_key(domain: Object<'_, Domain>) -> Key {
    Key::new(Domain::KIND, domain.namespace(), &format!("{}/contested", domain.key().name).into())
}

/// Those of all platforms. Domains are redone only when they change.
#[derive(PartialEq, Eq, Hash)]
struct FindContested;

impl Query for FindContested {
    type Answer = Vec<(Host, Vec<Name>)>;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer {
        let platforms = cx.ask(FindPlatforms);
        let verifying = platforms.all.iter().filter(|it| it.edge.verifies());
        verifying.flat_map(|it| Fleet::of_class(cx, &it.class).contested.clone()).collect()
    }
}

/// Has a verified Domain checked again, for as long as another tenant wants one of its hostnames.
fn recheck(cx: &mut Context<'_>, domain: Object<'_, Domain>) {
    let name = &domain.spec().domain_name.0;
    let (contested, below) = (cx.ask(FindContested), format!(".{name}"));
    let own = Vec::from_iter(contested.iter().filter(|(host, tenants)| {
        (host.as_str() == &**name || host.as_str().ends_with(&below))
            && tenants.contains(domain.namespace())
    }));
    if !own.is_empty() {
        let check = check(cx, domain);
        // A further rival has it checked at once.
        let attempt = Some(format!("{own:?} {:?}", check.attempt).into());
        let check =
            DomainCheck { source: recheck_key(domain), is_continuous: true, attempt, ..check };
        cx.emit(Item::DomainCheck(Arc::new(check), false));
    }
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

fn findings<'a>(
    cx: &mut Context<'a>,
    domain: Object<'_, Domain>,
    check: &Key,
) -> Option<&'a Findings> {
    let found = cx.get::<Findings>(&check.with_kind(Findings::KIND));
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
            recheck(cx, domain);
        }
    }
}

fn check(cx: &mut Context<'_>, domain: Object<'_, Domain>) -> DomainCheck {
    let (name, token, platforms) =
        (&domain.spec().domain_name.0, token(cx, domain), cx.ask(FindPlatforms));
    let verifying = platforms.all.iter().filter(|it| it.edge.verifies());
    DomainCheck {
        source: domain.key().clone(),
        domain: name.clone(),
        record: format!("_chancery-challenge.{name}").into(),
        // The path does not tell the token, so a server that echoes its requests proves nothing.
        path: names::domain_token_path(&token).into(),
        token,
        ways: verifying.map(|it| (it.fence.clone(), it.edge.challenge_port.0)).collect(),
        cdn_ids: platforms.all.iter().map(|it| it.edge.cdn_id()).collect(),
        is_continuous: false,
        attempt: domain.spec().desired_verification_refresh_attempt.as_ref().map(|it| it.0.clone()),
    }
}

/// Has the domain checked. Returns whether it is proven, or else says how it can be.
fn verify(cx: &mut Context<'_>, domain: Object<'_, Domain>) -> bool {
    let (name, check) = (&domain.spec().domain_name.0, Arc::new(check(cx, domain)));
    let found = findings(cx, domain, domain.key());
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
            "leads to a loopback, link-local or private address, or a port of the platform's"
                .into(),
        ),
        Miss::Failed(cause) => ("InternalError", format!("cannot be read: {cause}")),
    };
    Condition::new(kind, Truth::False, reason, format!("{place} {words}"))
}
