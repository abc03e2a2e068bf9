//! Domain verification: decides whether a tenant has proved that it owns a domain.
//!
//! [`DomainTransformer`] emits a [`DomainCheck`] for each unverified Domain and reports the result
//! in its status. The DNS and HTTP lookups are made by `reconcile::domains`, and come back as a
//! [`DomainCheckResult`]. [`choose_owner`] decides between tenants that claim the same hostname.

use std::sync::Arc;

use serde_json::json;

use super::{FindEdgePlatforms, load_history, save_history};
use crate::{
    ir::{DomainCheck, Host, Item},
    names,
    resource::{
        Key, Name, Object, Resource,
        edge::{Domain, EdgeHistory, is_fully_qualified},
        observed::{DomainCheckFailure, DomainCheckResult},
    },
    status::*,
    transform::{Context, Transformer, engine::context::Query, gateway::Fleet},
};

const PENDING_VERIFICATION: &str = "PendingVerification";

/// Whether `namespace` has a verified Domain for `hostname` or for one of its parent domains.
pub(super) fn is_hostname_verified(cx: &mut Context<'_>, namespace: &Name, hostname: &str) -> bool {
    !verified_domains_for(cx, namespace, hostname).is_empty()
}

fn verified_domains_for<'a>(
    cx: &mut Context<'a>,
    namespace: &Name,
    hostname: &str,
) -> Vec<Object<'a, Domain>> {
    let parents = hostname.match_indices('.').map(|(at, _)| &hostname[at + 1..]);
    let names = [hostname].into_iter().chain(parents).filter(|name| is_ownable(name));
    let mut all = Vec::from_iter(
        names.flat_map(|name| cx.indexed::<Domain>(&Domain::index_key(namespace, &name.into()))),
    );
    all.retain(|&domain| {
        // On Kubernetes only the recorded status counts, because all replicas see the same status.
        let is_proven = !domain.entry.is_in_cluster()
            && check_result(cx, domain, domain.key()).is_some_and(DomainCheckResult::is_verified);
        domain.entry.has_valid_spec && (is_proven || is_recorded_as_verified(cx, domain))
    });
    all
}

/// Picks which of the `tenants` that claim `host` gets it. The first tenant does, unless the domain
/// has changed owner: another tenant's proof is valid, and the first one's is known to be gone.
pub(super) fn choose_owner<'t>(cx: &mut Context<'_>, host: &Host, tenants: &'t [Name]) -> &'t Name {
    let mut rechecks = |namespace| {
        let domains = verified_domains_for(cx, namespace, host.as_str());
        Vec::from_iter(domains.into_iter().map(|it| check_result(cx, it, &recheck_key(it))))
    };
    let holder_results = rechecks(&tenants[0]);
    let displaces = |claimant: &DomainCheckResult| {
        let is_absent = |found: &Result<(), DomainCheckFailure>| {
            found.as_ref().is_err_and(DomainCheckFailure::is_definite)
        };
        // A failed lookup does not show that the proof is gone. However, the other claimant's TXT
        // record outweighs a failed HTTP request for the holder's token.
        let is_gone = |it: &DomainCheckResult| {
            is_absent(&it.dns)
                && (is_absent(&it.http) || (it.http.is_err() && claimant.dns.is_ok()))
        };
        claimant.is_verified() && holder_results.iter().all(|it| it.is_some_and(is_gone))
    };
    let claimant = tenants[1..].iter().find(|it| rechecks(it).into_iter().flatten().any(displaces));
    claimant.unwrap_or(&tenants[0])
}

/// The key for the results of rechecking a contested Domain, which are kept apart from the result
/// that first verified it.
fn recheck_key(domain: Object<'_, Domain>) -> Key {
    Key::new(Domain::KIND, domain.namespace(), &format!("{}/contested", domain.key().name).into())
}

/// The query for the contested hostnames of all platforms that verify domains. As a separate query,
/// it makes Domains be transformed again only when this list changes, not whenever a fleet does.
#[derive(PartialEq, Eq, Hash)]
struct FindContestedHostnames;

impl Query for FindContestedHostnames {
    type Answer = Vec<(Host, Vec<Name>)>;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer {
        let platforms = cx.query(FindEdgePlatforms);
        let verifying = platforms.all.iter().filter(|it| it.edge.verifies_domains());
        verifying
            .flat_map(|it| Fleet::of_class(cx, &it.class).contested_hostnames.clone())
            .collect()
    }
}

/// Keeps checking a verified Domain for as long as another tenant claims one of its hostnames.
fn recheck_if_contested(cx: &mut Context<'_>, domain: Object<'_, Domain>) {
    let name = &domain.spec().domain_name.0;
    let (contested, below) = (cx.query(FindContestedHostnames), format!(".{name}"));
    let own = Vec::from_iter(contested.iter().filter(|(host, tenants)| {
        (host.as_str() == &**name || host.as_str().ends_with(&below))
            && tenants.contains(domain.namespace())
    }));
    if !own.is_empty() {
        let check = build_check(cx, domain);
        // The claimants are part of `attempt`, so that a new claimant triggers a check at once.
        let restart_marker = Some(format!("{own:?} {:?}", check.restart_marker).into());
        let check = DomainCheck {
            source: recheck_key(domain),
            is_continuous: true,
            restart_marker,
            ..check
        };
        cx.emit(Item::DomainCheck(Arc::new(check), false));
    }
}

/// Whether a tenant can own `name`. A public suffix, such as `co.uk`, has many owners under it.
fn is_ownable(name: &str) -> bool {
    is_fully_qualified(name) && psl::domain_str(name).is_some()
}

/// Whether the Domain's status or the database says that its current `domainName` has been verified.
fn is_recorded_as_verified(cx: &mut Context<'_>, domain: Object<'_, Domain>) -> bool {
    load_history(cx, domain.entry).verified.as_ref() == Some(&domain.spec().domain_name.0)
}

/// The token that the tenant must publish. It need not be secret: it is specific to this Domain
/// object, so publishing it authorizes only this object to use the domain.
fn token(cx: &Context<'_>, domain: Object<'_, Domain>) -> Name {
    let (controller, uid) = (&cx.settings().controller, domain.entry.uid.as_deref());
    names::domain_token(controller, &domain.key().path(), uid, &domain.spec().domain_name).into()
}

/// The latest result stored under the key `check`, if that check looked for the current token.
fn check_result<'a>(
    cx: &mut Context<'a>,
    domain: Object<'_, Domain>,
    check: &Key,
) -> Option<&'a DomainCheckResult> {
    let found = cx.get::<DomainCheckResult>(&check.with_kind(DomainCheckResult::KIND));
    found.ok().map(Object::spec).filter(|it| it.token == token(cx, domain))
}

/// Starts the verification of a Domain, and reports its progress in the Domain's status.
pub(in crate::transform) struct DomainTransformer;

impl Transformer for DomainTransformer {
    type Resource = Domain;

    fn transform(&self, domain: Object<'_, Domain>, cx: &mut Context<'_>) {
        let name = &domain.spec().domain_name.0;
        if domain.entry.is_in_cluster() && cx.query(FindEdgePlatforms).all.is_empty() {
            cx.report.ownership = Ownership::Foreign;
        }
        if domain.spec().desired_registration_refresh_attempt.is_some() {
            cx.report.notes.push(
                "spec.desiredRegistrationRefreshAttempt: registrations are not looked up".into(),
            );
        }
        let apex = Some(psl::domain_str(name) == Some(name));
        cx.report.status.hosting = Some(Box::new(HostingStatus {
            domain_name: Some(name.clone()),
            apex,
            ..HostingStatus::default()
        }));
        if !is_ownable(name) {
            let why = Refusal::new(
                "InvalidApex",
                format!("{name} is a public suffix or an address, which no tenant can own"),
            );
            return cx.report.status.conditions.extend(
                [ACCEPTED, VALID_DOMAIN, VERIFIED].map(|it| Condition::true_unless(it, Some(&why))),
            );
        }
        cx.report.status.conditions.extend([
            Condition::true_unless(ACCEPTED, None),
            Condition::new(VALID_DOMAIN, ConditionStatus::True, "Valid", ""),
        ]);
        if is_recorded_as_verified(cx, domain) || verify(cx, domain) {
            cx.report.status.conditions.push(Condition::true_unless(VERIFIED, None));
            save_history(
                cx,
                domain.entry,
                EdgeHistory { verified: Some(name.clone()), ..EdgeHistory::default() },
            );
            recheck_if_contested(cx, domain);
        }
    }
}

fn build_check(cx: &mut Context<'_>, domain: Object<'_, Domain>) -> DomainCheck {
    let (name, token, platforms) =
        (&domain.spec().domain_name.0, token(cx, domain), cx.query(FindEdgePlatforms));
    let verifying = platforms.all.iter().filter(|it| it.edge.verifies_domains());
    DomainCheck {
        source: domain.key().clone(),
        domain: name.clone(),
        txt_record: format!("_chancery-challenge.{name}").into(),
        // The path does not reveal the token, so a server that echoes requests cannot pass.
        path: names::domain_token_path(&token).into(),
        token,
        probe_settings: verifying
            .map(|it| (it.egress_policy.clone(), it.edge.challenge_port.0))
            .collect(),
        cdn_ids: platforms.all.iter().map(|it| it.edge.cdn_id()).collect(),
        is_continuous: false,
        restart_marker: domain
            .spec()
            .desired_verification_refresh_attempt
            .as_ref()
            .map(|it| it.0.clone()),
    }
}

/// Requests a check of the Domain and returns whether it is verified. If it is not, writes
/// instructions for verifying it to the status.
fn verify(cx: &mut Context<'_>, domain: Object<'_, Domain>) -> bool {
    let (name, check) = (&domain.spec().domain_name.0, Arc::new(build_check(cx, domain)));
    let found = check_result(cx, domain, domain.key());
    // The first snapshot waits for this check. Otherwise a restart would drop the hostnames of a
    // Domain that is not recorded as verified, until it is verified again.
    let is_awaited =
        found.is_none() && !check.probe_settings.is_empty() && !domain.entry.is_in_cluster();
    cx.emit(Item::DomainCheck(check.clone(), is_awaited));
    if found.is_some_and(DomainCheckResult::is_verified) {
        return true;
    }

    let status = &mut cx.report.status;
    let Some((_, port)) = check.probe_settings.first() else {
        status.conditions.push(Condition::new(
            VERIFIED,
            ConditionStatus::Unknown,
            PENDING_VERIFICATION,
            "No GatewayClass has edge hosting with domain verification enabled",
        ));
        return false;
    };
    let url = format!(
        "http://{name}{}{}",
        if *port == 80 { String::new() } else { format!(":{port}") },
        check.path
    );
    let DomainCheck { txt_record, token, .. } = &*check;
    let how = format!("Publish {token} in a TXT record at {txt_record}, or as the body of {url}");
    status.conditions.extend([
        Condition::new(VERIFIED, ConditionStatus::False, PENDING_VERIFICATION, how),
        method_condition(VERIFIED_DNS, txt_record, found.map(|it| &it.dns)),
        method_condition(VERIFIED_HTTP, &url, found.map(|it| &it.http)),
    ]);
    status.hosting.get_or_insert_default().verification = Some(json!({
        "dnsRecord": { "name": txt_record, "type": "TXT", "content": token },
        "httpToken": { "url": url, "body": token },
    }));
    false
}

/// The condition for one verification method. `place` is the TXT record's name or the token's URL.
fn method_condition(
    kind: &'static str,
    place: &str,
    found: Option<&Result<(), DomainCheckFailure>>,
) -> Condition {
    let Some(Err(miss)) = found else {
        return Condition::new(
            kind,
            ConditionStatus::Unknown,
            PENDING_VERIFICATION,
            "The token has not been looked up yet",
        );
    };
    let (reason, detail) = match miss {
        DomainCheckFailure::NotFound => ("RecordNotFound", "is not found".into()),
        DomainCheckFailure::Mismatch => ("VerificationRecordContentMismatch", "does not hold the token".into()),
        DomainCheckFailure::Status(status) => ("UnexpectedResponse", format!("responds with status {status}")),
        DomainCheckFailure::AddressNotAllowed => (
            "AddressNotAllowed",
            "resolves to a loopback, link-local or private address, or uses a port that the platform blocks"
                .into(),
        ),
        DomainCheckFailure::Failed(cause) => ("InternalError", format!("cannot be read: {cause}")),
    };
    Condition::new(kind, ConditionStatus::False, reason, format!("{place} {detail}"))
}
