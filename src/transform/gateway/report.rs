//! The conditions of Gateways and ListenerSets, which follow from their listeners'.

use super::{
    addresses, class,
    class::Class,
    conflict,
    fleet::{Fleet, Home},
    infrastructure::Front,
    listener::Candidate,
    listener_sets::{Family, Member},
    parameters, parent,
};
use crate::{
    resource::{
        Entry, Name, Object, Resource,
        gateway_api::{Gateway, ListenerSet},
    },
    status::*,
    transform::{
        Context, Transformer, api, credentials,
        edge::{Tenancy, claims, listeners::UNVERIFIED},
    },
};

pub(super) const PORT_UNAVAILABLE: &str = "PortUnavailable";

pub(in crate::transform) struct Gateways;

impl Transformer for Gateways {
    type Resource = Gateway;

    fn transform(&self, gateway: Object<'_, Gateway>, cx: &mut Context<'_>) {
        report(cx, gateway.entry, |cx, fleet, family| {
            let shown = family.client_certificate.as_ref().ok().and_then(Option::as_ref);
            let fault = shown.and_then(|it| credentials::fault(cx, it));
            let fault = fault.map(|it| Refusal::new("InvalidClientCertificateRef", it));
            let (spec, status) = (gateway.spec(), &mut cx.report.status);
            let (own, sets) = (&family.members[0], &family.members[1..]);
            status.attached_listener_sets = Some(sets.iter().filter(|set| set.serves()).count());
            let unresolved = own.listeners.iter().filter(|it| !it.unresolved.is_empty());
            let of_listeners =
                naming("ListenersNotResolved", "with unresolved references", unresolved);
            let refusal = family.client_certificate.clone().err().or(fault).or(of_listeners);
            status.conditions.push(Condition::unless(RESOLVED_REFS, refusal.as_ref()));
            if spec.tls.frontend.as_ref().is_some_and(|tls| tls.allows_insecure_fallback()) {
                let why = Refusal::new("ConfigurationChanged", "Clients need no valid certificate");
                status.conditions.push(Condition::raised(INSECURE_FRONTEND, &why));
            }
            cx.report.uses.extend(family.used.iter().map(|it| (it.clone(), gateway.key().clone())));
            if gateway.entry.is_implied() {
                own.listeners
                    .iter()
                    .flat_map(|it| it.slot(&fleet.name))
                    .for_each(|slot| api::reserve(cx, &slot));
            }
            if let Some(tenancy) = &family.tenancy {
                cx.report.notes.extend(tenancy.overruled(&spec.listeners));
                claims::state(cx, gateway.entry, claims::held(&own.listeners));
            }
            if own.refusal.is_none() {
                infrastructure(cx, spec, fleet, family);
            }
        });
        if matches!(Class::of(cx, gateway), Class::Undefined | Class::Ours(Err(_))) {
            claims::restate(cx, gateway.entry);
        }
    }
}

/// A tenant's address is its generated hostname, which needs the fleet to have one.
pub(in crate::transform) fn report_tenant(cx: &mut Context<'_>, fleet: &Fleet, tenancy: &Tenancy) {
    // The operator who brings proxies has put the platform's domain in front of them.
    let front = fleet.front.as_ref().filter(|it| **it != Front::Unmanaged);
    let no_address = addresses::report(cx, front, &[]);
    cx.report
        .status
        .conditions
        .extend(no_address.map(|why| Condition::unless(PROGRAMMED, Some(&why))));
    cx.report.status.addresses = vec![Address::hostname(&tenancy.hostname)];
}

/// Reports on a Gateway's addresses and proxies.
fn infrastructure(cx: &mut Context<'_>, spec: &Gateway, fleet: &Fleet, family: &Family) {
    if let Some(tenancy) = &family.tenancy {
        report_tenant(cx, fleet, tenancy);
    } else if let Some(why) = addresses::report(cx, fleet.front.as_ref(), &spec.addresses) {
        cx.report.status.conditions.push(Condition::unless(PROGRAMMED, Some(&why)));
    }
    let failure = fleet.front.as_ref().and_then(|front| front.failure(cx));
    let conditions = &mut cx.report.status.conditions;
    let unassigned = (family.tenancy.is_some() && !spec.addresses.is_empty()).then(|| {
        Refusal::new(
            "UnsupportedValue",
            "spec.addresses has no effect: a tenant's address is its generated hostname",
        )
    });

    let own = &spec.infrastructure;
    let has_own = !own.labels.is_empty() || !own.annotations.is_empty();
    let is_shared = family.parameters.merges() && has_own && fleet.front.is_some();
    let unheeded =
        family.overruled.clone().or_else(|| is_shared.then(|| parameters::SHARED.into()));
    let unheeded = unheeded.map(|it| Refusal::new("UnsupportedValue", it));
    let failure = failure.map(|words| Refusal::new(PROVISIONING_FAILED, words));
    let flaws: Vec<_> = failure.into_iter().chain(unheeded).chain(unassigned).collect();
    conditions.extend(Refusal::join(&flaws).map(|why| Condition::raised(PARTIALLY_INVALID, &why)));
}

pub(in crate::transform) struct ListenerSets;

impl Transformer for ListenerSets {
    type Resource = ListenerSet;

    fn transform(&self, set: Object<'_, ListenerSet>, cx: &mut Context<'_>) {
        report(cx, set.entry, |_, _, _| {});
    }
}

/// Reports what all kinds with listeners have, and lets `more` add the rest.
pub(in crate::transform) fn report(
    cx: &mut Context<'_>,
    object: &Entry,
    more: impl FnOnce(&mut Context<'_>, &Fleet, &Family),
) {
    let home = Home::of(cx, &object.key);
    let report = &mut cx.report;
    match &home {
        Home::Foreign(controller) => class::leave_alone(report, controller),
        Home::Missing(why) => {
            report.ownership = Ownership::Orphaned;
            refuse(&mut report.status, &Refusal::new("ParentNotAccepted", why));
        }
        Home::Ours(fleet, gateway) => {
            let status = &mut report.status;
            let Some((family, member)) = fleet.member(gateway, &object.key) else {
                return refuse(
                    status,
                    &match object.sound {
                        true => Refusal::new("ParentNotAccepted", format!("{gateway} is invalid")),
                        false => Refusal::new("Invalid", "it is invalid"),
                    },
                );
            };
            match &member.refusal {
                Some(refusal) => refuse(status, refusal),
                None => status.conditions.push(match &family.parameters.fault {
                    Some(why) if object.key.kind == Gateway::KIND => {
                        Condition::unless(ACCEPTED, Some(&parameters::invalid(why.clone())))
                    }
                    _ => accepted(family, member),
                }),
            }
            status.listeners =
                member.listeners.iter().map(|it| listener(it, &fleet.name)).collect();
            let used = member.listeners.iter().flat_map(|listener| &listener.used);
            report.uses = used.map(|used| (used.clone(), gateway.clone())).collect();
            let policies = parent::Policies::find(cx, gateway, &object.key, &[]).own;
            cx.report.uses.extend(policies.keys().map(|policy| (policy, gateway.clone())));
            more(cx, fleet, family);
        }
    }
}

fn refuse(status: &mut Status, refusal: &Refusal) {
    status.conditions.extend([ACCEPTED, PROGRAMMED].map(|it| Condition::unless(it, Some(refusal))));
}

fn accepted(family: &Family, member: &Member) -> Condition {
    let is_gateway = member.key == family.members[0].key;
    let serves = member.serves() || (is_gateway && family.members.iter().any(Member::serves));
    let refused = member.listeners.iter().filter(|listener| listener.refusal().is_some());
    match naming("ListenersNotValid", "that are refused", refused) {
        Some(refusal) if serves => Condition::raised(ACCEPTED, &refusal),
        refusal => Condition::unless(ACCEPTED, refusal.as_ref()),
    }
}

fn naming<'l>(
    reason: &'static str,
    which: &str,
    listeners: impl Iterator<Item = &'l Candidate>,
) -> Option<Refusal> {
    let names: Vec<_> = listeners.map(|listener| &*listener.name).collect();
    let message = format!("Listeners {which}: {}", names.join(", "));
    (!names.is_empty()).then(|| Refusal::new(reason, message))
}

fn listener(listener: &Candidate, fleet: &Name) -> ListenerStatus {
    let refusal = listener.refusal();
    let conflict = refusal
        .filter(|it| matches!(it.reason, conflict::HOSTNAME | conflict::PROTOCOL | claims::IN_USE));
    let mut conditions = vec![
        Condition::unless(ACCEPTED, refusal),
        Condition::unless(RESOLVED_REFS, Refusal::join(&listener.unresolved).as_ref()),
        match conflict {
            Some(conflict) => Condition::raised(CONFLICTED, conflict),
            None => Condition::new(CONFLICTED, Truth::False, "NoConflicts", ""),
        },
    ];
    conditions.extend(listener.overlap.iter().map(|it| Condition::raised(OVERLAPPING_TLS, it)));
    conditions.extend(listener.overruled.iter().map(|it| Condition::raised(PARTIALLY_INVALID, it)));
    let telling = listener.outcome.as_ref().err().filter(|it| {
        conflict.is_some() || it.is_wait() || [UNVERIFIED, PORT_UNAVAILABLE].contains(&it.reason)
    });
    let reason = telling.map_or("Invalid", |it| it.reason);
    ListenerStatus {
        name: listener.name.clone(),
        supported_kinds: listener.kinds.iter().map(|&kind| kind.into()).collect(),
        attached_routes: 0,
        conditions,
        outcome: listener.slot(fleet).map_err(|refusal| Refusal { reason, ..refusal }),
    }
}
