//! Builds the status of Gateways and ListenerSets, most of which follows from their listeners. See
//! [`GatewayTransformer`], [`ListenerSetTransformer`] and their shared [`report`] function.

use super::{
    addresses, class,
    class::ResolvedClass,
    conflict,
    fleet::{Fleet, FleetAssignment},
    infrastructure::Exposure,
    listener::ListenerCandidate,
    listener_sets::{GatewayGroup, GroupMember},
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

pub(in crate::transform) struct GatewayTransformer;

impl Transformer for GatewayTransformer {
    type Resource = Gateway;

    fn transform(&self, gateway: Object<'_, Gateway>, cx: &mut Context<'_>) {
        report(cx, gateway.entry, |cx, fleet, group| {
            let shown = group.client_certificate.as_ref().ok().and_then(Option::as_ref);
            let error = shown.and_then(|it| credentials::fallback_error(cx, it));
            let error = error.map(|it| Refusal::new("InvalidClientCertificateRef", it));
            let (spec, status) = (gateway.spec(), &mut cx.report.status);
            let (own, sets) = (&group.members[0], &group.members[1..]);
            status.attached_listener_sets =
                Some(sets.iter().filter(|set| set.has_served_listener()).count());
            let unresolved = own.listeners.iter().filter(|it| !it.unresolved.is_empty());
            let of_listeners =
                refusal_listing("ListenersNotResolved", "with unresolved references", unresolved);
            let refusal = group.client_certificate.clone().err().or(error).or(of_listeners);
            status.conditions.push(Condition::true_unless(RESOLVED_REFS, refusal.as_ref()));
            if spec.tls.frontend.as_ref().is_some_and(|tls| tls.allows_insecure_fallback()) {
                let why = Refusal::new(
                    "ConfigurationChanged",
                    "Clients can connect without a valid certificate",
                );
                status.conditions.push(Condition::true_because(INSECURE_FRONTEND, &why));
            }
            cx.report.uses.extend(group.used.iter().map(|it| (it.clone(), gateway.key().clone())));
            if gateway.entry.is_implied() {
                own.listeners
                    .iter()
                    .flat_map(|it| it.slot(&fleet.name))
                    .for_each(|slot| api::add_reserved_routes(cx, &slot));
            }
            if let Some(tenancy) = &group.tenancy {
                cx.report.notes.extend(tenancy.ignored_setting_notes(&spec.listeners));
                claims::record_claims(cx, gateway.entry, claims::claimed_hostnames(&own.listeners));
            }
            if own.refusal.is_none() {
                report_infrastructure(cx, spec, fleet, group);
            }
        });
        if matches!(
            ResolvedClass::of(cx, gateway),
            ResolvedClass::Undefined | ResolvedClass::Ours(Err(_))
        ) {
            claims::preserve_claims(cx, gateway.entry);
        }
    }
}

/// Reports a tenant's generated hostname as its address. The tenant is not `Programmed` until the
/// fleet has an address of its own.
pub(in crate::transform) fn report_tenant(cx: &mut Context<'_>, fleet: &Fleet, tenancy: &Tenancy) {
    // An operator who runs the proxies has already pointed the platform's domain at them.
    let exposure = fleet.exposure.as_ref().filter(|it| **it != Exposure::Unmanaged);
    let no_address = addresses::report(cx, exposure, &[]);
    cx.report
        .status
        .conditions
        .extend(no_address.map(|why| Condition::true_unless(PROGRAMMED, Some(&why))));
    cx.report.status.addresses = vec![Address::hostname(&tenancy.hostname)];
}

/// Reports a Gateway's addresses, any failure to provision its proxies, and ignored settings.
fn report_infrastructure(
    cx: &mut Context<'_>,
    spec: &Gateway,
    fleet: &Fleet,
    group: &GatewayGroup,
) {
    if let Some(tenancy) = &group.tenancy {
        report_tenant(cx, fleet, tenancy);
    } else if let Some(why) = addresses::report(cx, fleet.exposure.as_ref(), &spec.addresses) {
        cx.report.status.conditions.push(Condition::true_unless(PROGRAMMED, Some(&why)));
    }
    let failure = fleet.exposure.as_ref().and_then(|exposure| exposure.failure(cx));
    let conditions = &mut cx.report.status.conditions;
    let unassigned = (group.tenancy.is_some() && !spec.addresses.is_empty()).then(|| {
        Refusal::new(
            "UnsupportedValue",
            "spec.addresses has no effect: a tenant's address is its generated hostname",
        )
    });

    let own = &spec.infrastructure;
    let has_own = !own.labels.is_empty() || !own.annotations.is_empty();
    let is_shared = group.parameters.merges_gateways() && has_own && fleet.exposure.is_some();
    let ignored = group
        .ignored_settings
        .clone()
        .or_else(|| is_shared.then(|| parameters::SHARED_PROXIES_MESSAGE.into()));
    let ignored = ignored.map(|it| Refusal::new("UnsupportedValue", it));
    let failure = failure.map(|message| Refusal::new(PROVISIONING_FAILED, message));
    let problems: Vec<_> = failure.into_iter().chain(ignored).chain(unassigned).collect();
    conditions.extend(
        Refusal::join(&problems).map(|why| Condition::true_because(PARTIALLY_INVALID, &why)),
    );
}

pub(in crate::transform) struct ListenerSetTransformer;

impl Transformer for ListenerSetTransformer {
    type Resource = ListenerSet;

    fn transform(&self, set: Object<'_, ListenerSet>, cx: &mut Context<'_>) {
        report(cx, set.entry, |_, _, _| {});
    }
}

/// Reports the status that Gateways, ListenerSets and HTTPProxies have in common. If the object is
/// part of one of our fleets, calls `more` to add the status that is specific to its kind.
pub(in crate::transform) fn report(
    cx: &mut Context<'_>,
    object: &Entry,
    more: impl FnOnce(&mut Context<'_>, &Fleet, &GatewayGroup),
) {
    let assignment = FleetAssignment::of(cx, &object.key);
    let report = &mut cx.report;
    match &assignment {
        FleetAssignment::Foreign(controller) => class::mark_foreign(report, controller),
        FleetAssignment::Missing(why) => {
            report.ownership = Ownership::Orphaned;
            set_not_accepted(&mut report.status, &Refusal::new("ParentNotAccepted", why));
        }
        FleetAssignment::Ours(fleet, gateway) => {
            let status = &mut report.status;
            let Some((group, member)) = fleet.member(gateway, &object.key) else {
                return set_not_accepted(
                    status,
                    &match object.has_valid_spec {
                        true => Refusal::new("ParentNotAccepted", format!("{gateway} is invalid")),
                        false => {
                            Refusal::new("Invalid", format!("{} failed validation", object.key))
                        }
                    },
                );
            };
            match &member.refusal {
                Some(refusal) => set_not_accepted(status, refusal),
                None => status.conditions.push(match &group.parameters.error {
                    Some(why) if object.key.kind == Gateway::KIND => {
                        Condition::true_unless(ACCEPTED, Some(&parameters::invalid(why.clone())))
                    }
                    _ => accepted(group, member),
                }),
            }
            status.listeners =
                member.listeners.iter().map(|it| listener_status(it, &fleet.name)).collect();
            let used = member.listeners.iter().flat_map(|listener| &listener.used);
            report.uses = used.map(|used| (used.clone(), gateway.clone())).collect();
            let policies = parent::ListenerPolicies::find(cx, gateway, &object.key, &[]).own;
            cx.report.uses.extend(policies.keys().map(|policy| (policy, gateway.clone())));
            more(cx, fleet, group);
        }
    }
}

fn set_not_accepted(status: &mut Status, refusal: &Refusal) {
    status
        .conditions
        .extend([ACCEPTED, PROGRAMMED].map(|it| Condition::true_unless(it, Some(refusal))));
}

/// Returns the `Accepted` condition of a Gateway or ListenerSet. It is `False` only if a listener
/// is rejected and none is served. For a Gateway, its ListenerSets' served listeners count too.
fn accepted(group: &GatewayGroup, member: &GroupMember) -> Condition {
    let is_gateway = member.key == group.members[0].key;
    let serves = member.has_served_listener()
        || (is_gateway && group.members.iter().any(GroupMember::has_served_listener));
    let refused = member.listeners.iter().filter(|listener| listener.refusal().is_some());
    match refusal_listing("ListenersNotValid", "that are not accepted", refused) {
        Some(refusal) if serves => Condition::true_because(ACCEPTED, &refusal),
        refusal => Condition::true_unless(ACCEPTED, refusal.as_ref()),
    }
}

/// Returns a refusal whose message lists the names of `listeners`, or `None` if there are none.
fn refusal_listing<'l>(
    reason: &'static str,
    which: &str,
    listeners: impl Iterator<Item = &'l ListenerCandidate>,
) -> Option<Refusal> {
    let names: Vec<_> = listeners.map(|listener| &*listener.name).collect();
    let message = format!("Listeners {which}: {}", names.join(", "));
    (!names.is_empty()).then(|| Refusal::new(reason, message))
}

fn listener_status(listener: &ListenerCandidate, fleet: &Name) -> ListenerStatus {
    let refusal = listener.refusal();
    let conflict = refusal.filter(|it| {
        matches!(it.reason, conflict::HOSTNAME | conflict::PROTOCOL | claims::HOSTNAME_IN_USE)
    });
    let mut conditions = vec![
        Condition::true_unless(ACCEPTED, refusal),
        Condition::true_unless(RESOLVED_REFS, Refusal::join(&listener.unresolved).as_ref()),
        match conflict {
            Some(conflict) => Condition::true_because(CONFLICTED, conflict),
            None => Condition::new(CONFLICTED, ConditionStatus::False, "NoConflicts", ""),
        },
    ];
    conditions
        .extend(listener.overlap.iter().map(|it| Condition::true_because(OVERLAPPING_TLS, it)));
    conditions.extend(
        listener.settings_conflict.iter().map(|it| Condition::true_because(PARTIALLY_INVALID, it)),
    );
    // `Programmed` repeats only these specific reasons. Any other becomes `Invalid`.
    let specific = listener.outcome.as_ref().err().filter(|it| {
        conflict.is_some()
            || it.is_waiting_for_certificate()
            || [UNVERIFIED, PORT_UNAVAILABLE].contains(&it.reason)
    });
    let reason = specific.map_or("Invalid", |it| it.reason);
    ListenerStatus {
        name: listener.name.clone(),
        supported_kinds: listener.kinds.iter().map(|&kind| kind.into()).collect(),
        attached_routes: 0,
        conditions,
        outcome: listener.slot(fleet).map_err(|refusal| Refusal { reason, ..refusal }),
    }
}
