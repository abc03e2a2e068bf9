//! The addresses that a Gateway asks for, and those that it has.

use std::{collections::BTreeSet, net::IpAddr};

use super::infrastructure::Front;
use crate::{
    ir::{Entrance, Reach},
    names,
    resource::{
        Key, Name, Resource,
        chancery::{GatewayParameters, ServiceType},
        gateway_api as api,
        observed::ProxyService,
    },
    status::*,
    transform::Context,
};

const CLUSTER: &str = "Cluster";
/// A routability that the specification has every implementation support, for tests.
const SENTINEL: &str = "testing.x-k8s.io/sentinel";

/// A Service for each address that is asked for, since a Service has one. The first has `name`.
pub(super) fn entrances(
    cx: &mut Context<'_>,
    (namespace, name): (&Name, &Name),
    parameters: &GatewayParameters,
    wanted: &[api::Address],
) -> Vec<Entrance> {
    let usual = match parameters.service_type.unwrap_or_default() {
        ServiceType::LoadBalancer => Reach::LoadBalancer,
        ServiceType::NodePort => Reach::Nodes,
        ServiceType::ClusterIP => Reach::Cluster,
    };
    let asked = wanted.iter().filter(|it| &*it.kind == "IPAddress").filter_map(|it| {
        match it.routability.as_str() {
            "" => Some((usual, it.value.parse::<IpAddr>().ok())),
            CLUSTER | SENTINEL => Some((Reach::Cluster, it.value.parse().ok())),
            _ => None,
        }
    });
    let mut asked: Vec<_> = asked.collect();
    // A hostname is whatever a load balancer is given.
    let wants_hostname = wanted.iter().any(|it| &*it.kind == "Hostname");
    if asked.is_empty() || (wants_hostname && asked.iter().all(|(reach, _)| *reach != usual)) {
        asked.push((usual, None));
    }
    asked.sort_by_key(|(reach, address)| (*reach != usual, address.is_none(), *address));

    let mut observed = |name: &Name| {
        cx.get::<ProxyService>(&Key::new(ProxyService::KIND, namespace, name))
            .ok()
            .map(|it| it.spec())
    };
    let (first, is_single) = (observed(name), asked.len() == 1);
    let mut entrances = Vec::<Entrance>::new();
    for (reach, address) in asked {
        let alike =
            entrances.iter().filter(|it| (it.reach, it.address) == (reach, address)).count();
        let own: Name = names::service(name, reach.in_name(), address, alike).into();
        let takes_first = match address {
            None => true,
            // A Service's own address cannot be changed, so one that is chosen is part of its name.
            Some(_) if reach != Reach::LoadBalancer => false,
            // An address stays with the Service that has it, whichever others come and go.
            Some(address) => {
                observed(&own).is_none() && (is_single || first.is_some_and(|it| it.has(address)))
            }
        };
        let is_free = entrances.iter().all(|it| it.name != *name);
        let name = if takes_first && is_free { name.clone() } else { own };
        entrances.push(Entrance { name, reach, address });
    }
    entrances
}

/// The addresses that the listeners of a Gateway outside a cluster bind. Empty for all.
pub(super) fn bound(wanted: &[api::Address]) -> Result<Vec<IpAddr>, Refusal> {
    let each = wanted.iter().map(|it| match it.value.parse::<IpAddr>() {
        Ok(address) if &*it.kind == "IPAddress" => Ok(Some(address.to_canonical())),
        // Any will do.
        Err(_) if &*it.kind == "IPAddress" && it.routability.is_empty() => Ok(None),
        _ => {
            let message = format!(
                "spec.addresses: outside Kubernetes, listeners cannot bind {}; give an IP address of the proxy, or none for all",
                describe(it)
            );
            Err(Refusal::new("UnsupportedAddress", message))
        }
    });
    let all = each.filter_map(Result::transpose).collect::<Result<BTreeSet<_>, _>>()?;
    // A port cannot be bound on one address beside all of its family.
    let is_covered = |it: &IpAddr| {
        all.iter().any(|any| any.is_unspecified() && any != it && any.is_ipv4() == it.is_ipv4())
    };
    Ok(all.iter().copied().filter(|it| !is_covered(it)).collect())
}

/// States a Gateway's addresses. Returns why it cannot be programmed with them.
pub(super) fn report(
    cx: &mut Context<'_>,
    front: Option<&Front>,
    wanted: &[api::Address],
) -> Option<Refusal> {
    let (offered, mut causes) = match front {
        None => {
            let bound = bound(wanted).unwrap_or_default().into_iter();
            cx.report.status.addresses = bound.map(|it| address(&it.to_string(), "")).collect();
            let condition = Condition::unless(ADDRESSES_ASSIGNED, None);
            cx.report.status.conditions.extend((!wanted.is_empty()).then_some(condition));
            return None;
        }
        Some(Front::Idle) => return None,
        Some(Front::Unmanaged) => {
            let stated = wanted.iter().filter(|it| !it.value.is_empty());
            let stated = stated.map(|it| address(&it.value, &it.routability)).collect();
            (stated, vec!["with provision: false, spec.addresses must state its address".into()])
        }
        Some(Front::Managed { namespace, entrances, .. }) => observe(cx, namespace, entrances),
    };
    let (assigned, missing) = assign(offered, wanted);
    let is_unusable = missing.iter().any(|it| !it.value.is_empty())
        || (!missing.is_empty() && !assigned.is_empty());
    causes.splice(..0, missing.into_iter().map(|it| format!("{} is not assigned", describe(it))));

    let is_complete = !assigned.is_empty() && assigned.len() >= wanted.len();
    let message = causes.join("; ");
    let why = Refusal::new(
        if assigned.is_empty() { "NotAssigned" } else { "PartiallyAssigned" },
        &message,
    );
    cx.report
        .status
        .conditions
        .push(Condition::unless(ADDRESSES_ASSIGNED, (!is_complete).then_some(&why)));
    cx.report.status.addresses = assigned;
    let reason = if is_unusable { "AddressNotUsable" } else { "AddressNotAssigned" };
    (!is_complete).then(|| Refusal::new(reason, message))
}

/// The addresses of the Services, and what is to be said of those that have none.
fn observe(
    cx: &mut Context<'_>,
    namespace: &Name,
    entrances: &[Entrance],
) -> (Vec<Address>, Vec<String>) {
    let (mut offered, mut causes) = (Vec::new(), Vec::new());
    for Entrance { name, reach, .. } in entrances {
        let before = offered.len();
        if let Ok(service) = cx.get::<ProxyService>(&Key::new(ProxyService::KIND, namespace, name))
        {
            let ProxyService { in_cluster, outside, .. } = service.spec();
            match reach {
                Reach::LoadBalancer => offered.extend(outside.iter().map(|it| address(it, ""))),
                _ => offered.extend(in_cluster.iter().map(|it| address(&it.to_string(), CLUSTER))),
            }
        }
        if offered.len() == before {
            causes.push(format!("the Service {namespace}/{name} has no address"));
        }
    }
    (offered, causes)
}

/// Gives each of `wanted` an address of its own. Returns those, and the ones that get none.
fn assign(
    mut offered: Vec<Address>,
    wanted: &[api::Address],
) -> (Vec<Address>, Vec<&api::Address>) {
    if wanted.is_empty() {
        return (offered, Vec::new());
    }
    let mut order: Vec<_> = wanted.iter().collect();
    // The choosiest go first.
    order.sort_by_key(|it| (it.value.is_empty(), it.routability.is_empty()));
    let (mut assigned, mut missing) = (Vec::new(), Vec::new());
    for wanted in order {
        let value =
            wanted.value.parse::<IpAddr>().map_or(wanted.value.clone(), |it| it.to_string());
        let fits = |it: &Address| {
            let reaches = [it.routability.as_str(), ""].contains(&wanted.routability.as_str())
                || (wanted.routability == SENTINEL && it.routability == CLUSTER);
            it.kind == &*wanted.kind && reaches && (value.is_empty() || value == it.value)
        };
        match offered.iter().position(fits).map(|at| offered.remove(at)) {
            Some(it) if wanted.routability.is_empty() => assigned.push(it),
            Some(it) => assigned.push(Address { routability: wanted.routability.clone(), ..it }),
            None => missing.push(wanted),
        }
    }
    (assigned, missing)
}

fn address(value: &str, routability: &str) -> Address {
    let (kind, value) = match value.parse::<IpAddr>() {
        Ok(address) => ("IPAddress", address.to_string()),
        Err(_) => ("Hostname", value.into()),
    };
    Address { kind, value, routability: routability.into() }
}

fn describe(wanted: &api::Address) -> String {
    let value =
        if wanted.value.is_empty() { format!("any {}", wanted.kind) } else { wanted.value.clone() };
    match wanted.routability.as_str() {
        "" => value,
        routability => format!("{value} with the routability {routability}"),
    }
}
