//! Handles a Gateway's `spec.addresses` and `status.addresses`.
//!
//! In a cluster, [`plan_services`] plans a Service for each requested address. Outside a cluster,
//! [`bind_addresses`] returns the addresses that listeners bind. [`report`] sets the status.

use std::{collections::BTreeSet, net::IpAddr};

use super::infrastructure::Exposure;
use crate::{
    ir::{Service, ServiceType},
    names,
    resource::{
        Key, Name, Resource,
        chancery::{self, GatewayParameters},
        gateway_api as api,
        observed::ProxyService,
    },
    status::*,
    transform::Context,
};

const CLUSTER: &str = "Cluster";
/// A routability value that the specification requires every implementation to support, for tests.
const SENTINEL: &str = "testing.x-k8s.io/sentinel";

/// Plans one Service per requested address, since a Service has only one address. The first Service
/// is called `name` where possible.
pub(super) fn plan_services(
    cx: &mut Context<'_>,
    (namespace, name): (&Name, &Name),
    parameters: &GatewayParameters,
    wanted: &[api::Address],
) -> Vec<Service> {
    let default_type = match parameters.service_type.unwrap_or_default() {
        chancery::ServiceType::LoadBalancer => ServiceType::LoadBalancer,
        chancery::ServiceType::NodePort => ServiceType::NodePort,
        chancery::ServiceType::ClusterIP => ServiceType::ClusterIp,
    };
    let asked = wanted.iter().filter(|it| &*it.kind == "IPAddress").filter_map(|it| {
        match it.routability.as_str() {
            "" => Some((default_type, it.value.parse::<IpAddr>().ok())),
            CLUSTER | SENTINEL => Some((ServiceType::ClusterIp, it.value.parse().ok())),
            _ => None,
        }
    });
    let mut asked: Vec<_> = asked.collect();
    // A hostname cannot be chosen: it is whichever one the load balancer is assigned.
    let wants_hostname = wanted.iter().any(|it| &*it.kind == "Hostname");
    if asked.is_empty()
        || (wants_hostname && asked.iter().all(|(service_type, _)| *service_type != default_type))
    {
        asked.push((default_type, None));
    }
    asked.sort_by_key(|(service_type, address)| {
        (*service_type != default_type, address.is_none(), *address)
    });

    let mut observed = |name: &Name| {
        cx.get::<ProxyService>(&Key::new(ProxyService::KIND, namespace, name))
            .ok()
            .map(|it| it.spec())
    };
    let (first, is_single) = (observed(name), asked.len() == 1);
    let mut services = Vec::<Service>::new();
    for (service_type, address) in asked {
        let duplicates = services
            .iter()
            .filter(|it| (it.service_type, it.address) == (service_type, address))
            .count();
        let own: Name =
            names::extra_service(name, service_type.hash_input(), address, duplicates).into();
        let takes_first = match address {
            None => true,
            // A cluster IP is immutable, so a requested one is part of the Service's name.
            Some(_) if service_type != ServiceType::LoadBalancer => false,
            // An address stays with its Service when other addresses are added or removed.
            Some(address) => {
                observed(&own).is_none()
                    && (is_single || first.is_some_and(|it| it.has_load_balancer_ip(address)))
            }
        };
        let is_free = services.iter().all(|it| it.name != *name);
        let name = if takes_first && is_free { name.clone() } else { own };
        services.push(Service { name, service_type, address });
    }
    services
}

/// Returns the IP addresses that a Gateway's listeners bind outside a cluster. An empty list means
/// all addresses.
pub(super) fn bind_addresses(wanted: &[api::Address]) -> Result<Vec<IpAddr>, Refusal> {
    let each = wanted.iter().map(|it| match it.value.parse::<IpAddr>() {
        Ok(address) if &*it.kind == "IPAddress" => Ok(Some(address.to_canonical())),
        // An entry with no value accepts any address.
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
    // A port cannot be bound on both a specific address and the wildcard address of its IP family.
    let is_covered = |it: &IpAddr| {
        all.iter().any(|any| any.is_unspecified() && any != it && any.is_ipv4() == it.is_ipv4())
    };
    Ok(all.iter().copied().filter(|it| !is_covered(it)).collect())
}

/// Sets a Gateway's `status.addresses` and its `AddressesAssigned` condition. Returns why the
/// Gateway is not `Programmed`, if an address is missing.
pub(super) fn report(
    cx: &mut Context<'_>,
    exposure: Option<&Exposure>,
    wanted: &[api::Address],
) -> Option<Refusal> {
    let (offered, mut causes) = match exposure {
        None => {
            let bound = bind_addresses(wanted).unwrap_or_default().into_iter();
            cx.report.status.addresses = bound.map(|it| address(&it.to_string(), "")).collect();
            let condition = Condition::true_unless(ADDRESSES_ASSIGNED, None);
            cx.report.status.conditions.extend((!wanted.is_empty()).then_some(condition));
            return None;
        }
        Some(Exposure::Idle) => return None,
        Some(Exposure::Unmanaged) => {
            let stated = wanted.iter().filter(|it| !it.value.is_empty());
            let stated = stated.map(|it| address(&it.value, &it.routability)).collect();
            (
                stated,
                vec![
                    "with provision: false, spec.addresses must give the address of the proxies"
                        .into(),
                ],
            )
        }
        Some(Exposure::Managed { namespace, services, .. }) => {
            service_addresses(cx, namespace, services)
        }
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
        .push(Condition::true_unless(ADDRESSES_ASSIGNED, (!is_complete).then_some(&why)));
    cx.report.status.addresses = assigned;
    let reason = if is_unusable { "AddressNotUsable" } else { "AddressNotAssigned" };
    (!is_complete).then(|| Refusal::new(reason, message))
}

/// Returns the current addresses of `services`, and a message for each Service that has none.
fn service_addresses(
    cx: &mut Context<'_>,
    namespace: &Name,
    services: &[Service],
) -> (Vec<Address>, Vec<String>) {
    let (mut offered, mut causes) = (Vec::new(), Vec::new());
    for Service { name, service_type, .. } in services {
        let before = offered.len();
        if let Ok(service) = cx.get::<ProxyService>(&Key::new(ProxyService::KIND, namespace, name))
        {
            let ProxyService { cluster_ips, load_balancer_addresses, .. } = service.spec();
            match service_type {
                ServiceType::LoadBalancer => {
                    offered.extend(load_balancer_addresses.iter().map(|it| address(it, "")))
                }
                _ => offered.extend(cluster_ips.iter().map(|it| address(&it.to_string(), CLUSTER))),
            }
        }
        if offered.len() == before {
            causes.push(format!("the Service {namespace}/{name} has no address"));
        }
    }
    (offered, causes)
}

/// Matches each requested address to a different one of `offered`. Returns the assigned addresses,
/// and the requests that got none.
fn assign(
    mut offered: Vec<Address>,
    wanted: &[api::Address],
) -> (Vec<Address>, Vec<&api::Address>) {
    if wanted.is_empty() {
        return (offered, Vec::new());
    }
    let mut order: Vec<_> = wanted.iter().collect();
    // The most specific requests are matched first.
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
