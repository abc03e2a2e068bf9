//! Plans the Kubernetes workload and Services for a fleet's proxies. [`plan`] emits the plan as IR,
//! and returns the fleet's [`Exposure`].

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{addresses, listener_sets::GatewayGroup};
use crate::{
    ir,
    ir::{Item, ProvisioningPlan, ProxyInfrastructure, Service, Transport, Workload},
    names,
    resource::{
        Key, Name, Object, Resource,
        chancery::GatewayParameters,
        field::{LabelKey, Quantity},
        gateway_api::Gateway,
        observed::ProvisioningFailure,
    },
    transform::Context,
};

const MAX_LABEL_VALUE: usize = 63;

/// How clients reach a fleet's proxies in a cluster.
#[derive(PartialEq)]
pub(in crate::transform) enum Exposure {
    /// The user runs and exposes the proxies (`provision: false`).
    Unmanaged,
    /// The fleet has no valid listener, so any existing Services stay as they are.
    Idle,
    /// Chancery provisions the proxies and these Services.
    Managed { namespace: Name, name: Name, services: Vec<Service> },
}

impl Exposure {
    /// Returns the Kubernetes API server's error, if the fleet's objects could not be provisioned.
    pub fn failure<'a>(&self, cx: &mut Context<'a>) -> Option<&'a str> {
        let Self::Managed { namespace, name, .. } = self else { return None };
        let failure =
            cx.get::<ProvisioningFailure>(&Key::new(ProvisioningFailure::KIND, namespace, name));
        Some(&failure.ok()?.spec().0)
    }
}

/// Identifies the proxies of `root`, an unmerged Gateway or a class that merges its Gateways. The
/// result has no plan yet.
fn proxies_without_plan(cx: &mut Context<'_>, root: &Key) -> ProxyInfrastructure {
    let name = names::proxy_objects(&root.name, &root.path());
    let gateway_uid =
        cx.entry(root).filter(|_| root.kind == Gateway::KIND).and_then(|it| it.uid.clone());
    let namespace =
        if root.namespace.is_empty() { &cx.settings().namespace } else { &root.namespace };
    ProxyInfrastructure {
        fleet: root.path().into(),
        namespace: namespace.clone(),
        name: name.into(),
        gateway_uid,
        plan: None,
    }
}

/// Emits the proxies of `root` without a plan, which leaves their existing objects unchanged.
pub(super) fn keep_existing(cx: &mut Context<'_>, root: &Key) {
    let proxies = proxies_without_plan(cx, root);
    cx.emit(Item::ProxyInfrastructure(Arc::new(proxies)));
}

/// Emits the plan for the proxies of `root`. Returns `None` if `root` is not in a cluster.
pub(super) fn plan(
    cx: &mut Context<'_>,
    root: &Key,
    groups: &BTreeMap<Key, GatewayGroup>,
) -> Option<Exposure> {
    let owner = cx.entry(root)?;
    let owner_uid = owner.uid.clone()?;
    let gateway = owner.typed::<Gateway>().map(Object::spec);
    // If no listener is valid, keep the existing objects: a configuration mistake must not delete
    // the fleet's load balancer, and its address with it.
    let Some(group) =
        groups.values().find(|it| it.members.iter().any(|it| it.has_served_listener()))
    else {
        keep_existing(cx, root);
        return Some(Exposure::Idle);
    };
    let (parameters, proxies) = (&group.parameters, proxies_without_plan(cx, root));

    let services = addresses::plan_services(
        cx,
        (&proxies.namespace, &proxies.name),
        parameters,
        gateway.map_or(&[], |it| &it.addresses),
    );
    let workload =
        parameters.provisions_proxies().then(|| workload(parameters, groups, services.clone()));
    let exposure = match workload {
        Some(_) => Exposure::Managed {
            namespace: proxies.namespace.clone(),
            name: proxies.name.clone(),
            services,
        },
        None => Exposure::Unmanaged,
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

    let plan = ProvisioningPlan { owner: root.clone(), owner_uid, labels, annotations, workload };
    cx.emit(Item::ProxyInfrastructure(Arc::new(ProxyInfrastructure {
        plan: Some(plan),
        ..proxies
    })));
    Some(exposure)
}

fn workload(
    parameters: &GatewayParameters,
    groups: &BTreeMap<Key, GatewayGroup>,
    services: Vec<Service>,
) -> Workload {
    let listeners = groups.values().flat_map(|it| &it.members).flat_map(|it| &it.listeners);
    let mut ports: BTreeSet<_> = listeners.filter_map(|listener| listener.port()).collect();
    // Envoy rejects a listener on the health probe port, and the listener's status says so. The
    // Service must not expose the probe endpoint in its place.
    ports.retain(|port| port.number != ir::HEALTH_PROBE_PORT || port.transport == Transport::Udp);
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
        services,
        service_settings: parameters.service.clone().unwrap_or_default(),
    }
}
