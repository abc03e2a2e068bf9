//! The proxies that a fleet gets in a cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{addresses, listener_sets::Family};
use crate::{
    ir,
    ir::{Entrance, Item, Plan, Proxies, Transport, Workload},
    names,
    resource::{
        Key, Name, Object, Resource,
        chancery::GatewayParameters,
        field::{LabelKey, Quantity},
        gateway_api::Gateway,
        observed::ProxyFailure,
    },
    transform::Context,
};

const MAX_LABEL_VALUE: usize = 63;

/// What stands in front of a fleet's proxies.
#[derive(PartialEq)]
pub(in crate::transform) enum Front {
    /// Whatever their owner has put there.
    Unmanaged,
    /// Whatever stood there when the fleet last had a valid listener.
    Idle,
    Managed {
        namespace: Name,
        name: Name,
        entrances: Vec<Entrance>,
    },
}

impl Front {
    /// What the API server has against the fleet's objects.
    pub fn failure<'a>(&self, cx: &mut Context<'a>) -> Option<&'a str> {
        let Self::Managed { namespace, name, .. } = self else { return None };
        let failure = cx.get::<ProxyFailure>(&Key::new(ProxyFailure::KIND, namespace, name));
        Some(&failure.ok()?.spec().0)
    }
}

/// The proxies of a Gateway that stands alone, or of a class that merges, with no plan yet.
fn unplanned(cx: &mut Context<'_>, root: &Key) -> Proxies {
    let name = names::proxies(&root.name, &root.path());
    let gateway_uid =
        cx.entry(root).filter(|_| root.kind == Gateway::KIND).and_then(|it| it.uid.clone());
    let namespace =
        if root.namespace.is_empty() { &cx.settings().namespace } else { &root.namespace };
    Proxies {
        fleet: root.path().into(),
        namespace: namespace.clone(),
        name: name.into(),
        gateway_uid,
        plan: None,
    }
}

pub(super) fn keep(cx: &mut Context<'_>, root: &Key) {
    let proxies = unplanned(cx, root);
    cx.emit(Item::Proxies(Arc::new(proxies)));
}

/// Emits the proxies of `root`, if that is in a cluster.
pub(super) fn plan(
    cx: &mut Context<'_>,
    root: &Key,
    families: &BTreeMap<Key, Family>,
) -> Option<Front> {
    let owner = cx.entry(root)?;
    let owner_uid = owner.uid.clone()?;
    let gateway = owner.typed::<Gateway>().map(Object::spec);
    // A mistake must not cost a fleet its load balancer, and with it its address.
    let Some(family) = families.values().find(|it| it.members.iter().any(|it| it.serves())) else {
        keep(cx, root);
        return Some(Front::Idle);
    };
    let (parameters, proxies) = (&family.parameters, unplanned(cx, root));

    let entrances = addresses::entrances(
        cx,
        (&proxies.namespace, &proxies.name),
        parameters,
        gateway.map_or(&[], |it| &it.addresses),
    );
    let workload =
        parameters.provisions().then(|| workload(parameters, families, entrances.clone()));
    let front = match workload {
        Some(_) => Front::Managed {
            namespace: proxies.namespace.clone(),
            name: proxies.name.clone(),
            entrances,
        },
        None => Front::Unmanaged,
    };

    let labels = parameters.labels.iter().flatten();
    let mut labels: BTreeMap<_, _> =
        labels.map(|(key, value)| (key.0.clone(), value.0.clone())).collect();
    let class = gateway.map_or(root.clone(), Gateway::class);
    for (label, key) in
        [("gateway-class-name", Some(&class)), ("gateway-name", gateway.map(|_| root))]
    {
        let value = key.map(|key| names::shorten(&key.name, MAX_LABEL_VALUE).into());
        labels.extend(
            value.map(|value| (format!("gateway.networking.k8s.io/{label}").into(), value)),
        );
    }
    let annotations = parameters.annotations.iter().flatten();
    let annotations = annotations.map(|(key, value)| (key.0.clone(), value.0.clone())).collect();

    let plan = Plan { owner: root.clone(), owner_uid, labels, annotations, workload };
    cx.emit(Item::Proxies(Arc::new(Proxies { plan: Some(plan), ..proxies })));
    Some(front)
}

fn workload(
    parameters: &GatewayParameters,
    families: &BTreeMap<Key, Family>,
    entrances: Vec<Entrance>,
) -> Workload {
    let listeners = families.values().flat_map(|it| &it.members).flat_map(|it| &it.listeners);
    let mut ports: BTreeSet<_> = listeners.filter_map(|listener| listener.port()).collect();
    // Envoy refuses such a listener, and its status says so. The probes must not get out instead.
    ports.retain(|port| port.number != ir::PROBE_PORT || port.transport == Transport::Udp);
    let amounts = |it: &BTreeMap<LabelKey, Quantity>| {
        it.iter().map(|(name, it)| (name.0.clone(), it.0.clone())).collect()
    };
    let defaults =
        || [("cpu", "10m"), ("memory", "64Mi")].map(|(name, it)| (name.into(), it.into())).into();
    let resources = parameters.resources.as_ref();
    Workload {
        replicas: parameters.replicas.map_or(1, |count| count.0),
        image: parameters.image.as_ref().map(|image| image.0.clone()),
        requests: resources.map_or_else(defaults, |it| amounts(&it.requests)),
        limits: resources.map(|it| amounts(&it.limits)).unwrap_or_default(),
        ports: ports.into_iter().collect(),
        metrics_port: parameters.metrics.and_then(|it| it.port).map(|port| port.0),
        entrances,
        service: parameters.service.clone().unwrap_or_default(),
    }
}
