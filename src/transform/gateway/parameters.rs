//! The parameters of a class or a Gateway: finding them, and which of the two has the say.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ipnet::IpNet;

use super::class::Class;
use crate::{
    ir::Item,
    resource::{
        Entry, Key, Name, Object,
        chancery::{GatewayParameters, Override, ServiceSettings, ServiceType},
        envoy_gateway::EnvoyProxy,
        field::{Flag, LabelKey, require},
        gateway_api::{Gateway, Reference},
        observed::LastGoodParameters,
    },
    status::Refusal,
    transform::Context,
};

pub(super) const SHARED: &str = "spec.infrastructure has no effect on the proxies, which are shared and follow the class's parameters";

pub(super) fn invalid(message: String) -> Refusal {
    Refusal::new("InvalidParameters", message)
}

/// Those that `owner` names, if they pass `check`. Otherwise the last that did, with their `fault`:
/// to hold the whole fleet would keep revoked keys working, and endpoints from being updated.
pub(super) fn of(
    cx: &mut Context<'_>,
    owner: &Entry,
    reference: Option<Reference<'_>>,
    check: fn(&GatewayParameters) -> Result<(), String>,
) -> Result<GatewayParameters, Refusal> {
    let key = LastGoodParameters::key(&owner.key);
    let (parameters, last_good) =
        match find(cx, owner, reference).and_then(|it| check(&it.0).map(|()| it)) {
            Ok(found) => found,
            Err(why) => {
                let last_good = cx.get::<LastGoodParameters>(&key).ok().map(|it| it.spec().clone());
                let last_good = last_good.filter(|it| it.owner_uid == owner.uid);
                let read = last_good.and_then(|it| Some((it.read()?, it)));
                let (parameters, last_good) = read.ok_or_else(|| invalid(why.clone()))?;
                let fault = Some(format!("{why}; the last good parameters stay in force"));
                (GatewayParameters { fault, ..parameters }, last_good)
            }
        };
    cx.emit(Item::Parameters(Arc::new((key, last_good))));
    Ok(parameters)
}

fn find(
    cx: &mut Context<'_>,
    owner: &Entry,
    reference: Option<Reference<'_>>,
) -> Result<(GatewayParameters, LastGoodParameters), String> {
    let home =
        Some(owner.key.namespace.clone()).filter(|it| !it.is_empty()).unwrap_or("default".into());
    let mut last_good = LastGoodParameters { owner_uid: owner.uid.clone(), ..Default::default() };
    let Some(reference) = reference else { return Ok((GatewayParameters::default(), last_good)) };
    let (key, spec): (Key, _) = if let Some(key) = reference.key::<GatewayParameters>(&home) {
        let spec = cx.get::<GatewayParameters>(&key)?.spec().written.clone();
        (key, spec)
    } else if let Some(key) = reference.key::<EnvoyProxy>(&home) {
        let proxy = cx.get::<EnvoyProxy>(&key)?;
        // Only a cluster has a Service.
        if proxy.entry.is_in_cluster() {
            proxy.spec().check_exposure().map_err(|cause| format!("{key}: {cause}"))?;
        }
        (key, proxy.spec().written.clone())
    } else {
        return Err(format!("parameters are a GatewayParameters, not a {}", reference.full_kind()));
    };
    last_good.source = Some([key.kind.name.into(), key.namespace.clone(), key.name.clone()]);
    last_good.spec = spec;
    Ok((last_good.read().ok_or_else(|| format!("{key} is invalid"))?, last_good))
}

/// The Gateway's over its class's. Returns also what it asks for in vain, as a sentence.
pub(super) fn of_gateway(
    cx: &mut Context<'_>,
    gateway: Object<'_, Gateway>,
) -> Result<(GatewayParameters, Option<String>), Refusal> {
    let spec = gateway.spec();
    let mut of_class = match Class::of(cx, gateway) {
        Class::Ours(parameters) => *parameters.map_err(|refusal| refusal.at(spec.class()))?,
        Class::Foreign(_) | Class::Undefined => GatewayParameters::default(),
    };
    of_class.fault = of_class.fault.map(|why| format!("{}: {why}", spec.class()));
    let reference = spec.infrastructure.parameters_ref.as_ref().map(|it| it.reference());
    if of_class.edge.is_some() {
        return Ok((of_class, reference.map(|_| SHARED.into())));
    }
    if of_class.merges() {
        let mut own = of(cx, gateway.entry, reference, |_| Ok(()))?;
        let (access_log, client_address) = (own.access_log.take(), own.client_address.take());
        let for_listeners = GatewayParameters {
            access_log,
            client_address,
            fault: own.fault.take(),
            ..Default::default()
        };
        let has_more = GatewayParameters { source: None, ..own } != GatewayParameters::default();
        return Ok((for_listeners.over(of_class), has_more.then(|| SHARED.into())));
    }
    let mut own = of(cx, gateway.entry, reference, |it| {
        require(
            !it.merges() && it.allow_overrides.is_empty(),
            || "mergeGateways, edge and allowOverrides can be set only by the parameters of a class",
        )
    })?;
    // Outside a cluster nothing is provisioned, and the operator has written both.
    let overruled = if gateway.entry.is_in_cluster() {
        take_overruled(&mut own, &of_class, spec)
    } else {
        Vec::new()
    };
    let overruled = (!overruled.is_empty()).then(|| {
        format!("{} of this Gateway cannot replace the class's, unless the class's parameters have them in allowOverrides", overruled.join(", "))
    });
    Ok((own.over(of_class), overruled))
}

/// Takes from `own` what the author of a Gateway may not have the controller do, and names it.
fn take_overruled(
    own: &mut GatewayParameters,
    class: &GatewayParameters,
    gateway: &Gateway,
) -> Vec<&'static str> {
    fn differs<T: PartialEq>(own: &Option<T>, class: &Option<T>) -> bool {
        own.is_some() && class.is_some() && own != class
    }
    let holds = |field| !class.allow_overrides.contains(&field);
    let mut fields = Vec::new();
    // The image gets the fleet's private keys, so it needs leave even if the class names none.
    if holds(Override::Image) && own.image.take().is_some_and(|it| Some(it) != class.image) {
        fields.push("image");
    }
    if holds(Override::Replicas) && differs(&own.replicas, &class.replicas) {
        own.replicas = None;
        fields.push("replicas");
    }
    // To expose less is always allowed.
    let exposes = own.service_type != Some(ServiceType::ClusterIP);
    if holds(Override::ServiceType) && exposes && differs(&own.service_type, &class.service_type) {
        own.service_type = None;
        fields.push("serviceType");
    }
    if let (true, Some(service), Some(of_class)) =
        (holds(Override::ServiceType), &mut own.service, &class.service)
    {
        let asked = service.clone();
        if !restrict(service, of_class) {
            own.service_type = Some(ServiceType::ClusterIP);
        }
        let is_granted = asked.annotations.iter().all(|(key, it)| service.annotations[key] == *it)
            && !differs(&asked.load_balancer_class, &service.load_balancer_class)
            && asked.source_ranges.iter().all(|it| service.source_ranges.contains(it));
        fields.extend((!is_granted).then_some("the envoyService (as serviceType)"));
    }
    if holds(Override::Provision) && !class.provisions() && own.provision == Some(Flag(true)) {
        own.provision = None;
        fields.push("provision");
    }
    // Such as those that make a load balancer internal, or pods subject to a network policy.
    let infrastructure = &gateway.infrastructure;
    if merge(&mut own.labels, &infrastructure.labels, &class.labels, holds(Override::Labels)) {
        fields.push("labels");
    }
    let mut is_overruled = merge(
        &mut own.annotations,
        &infrastructure.annotations,
        &class.annotations,
        holds(Override::Annotations),
    );
    if let Some(service) = own.service.as_mut().filter(|_| holds(Override::Annotations)) {
        for (key, value) in class.annotations.iter().flatten() {
            is_overruled |= service.annotations.remove(&key.0).is_some_and(|it| it != value.0);
        }
    }
    if is_overruled {
        fields.push("annotations");
    }
    fields
}

/// Puts the class's settings over `own`, and leaves the source ranges that both admit. Returns false
/// if there are none, since an empty list would admit everyone.
fn restrict(own: &mut ServiceSettings, class: &ServiceSettings) -> bool {
    own.annotations.extend(class.annotations.clone());
    own.load_balancer_class = class.load_balancer_class.clone().or(own.load_balancer_class.take());
    if own.source_ranges.is_empty() || class.source_ranges.is_empty() {
        own.source_ranges.extend(class.source_ranges.clone());
        return true;
    }
    let is_within = |range: &Name, others: &[Name]| {
        let parse = |it: &Name| it.trim().parse::<IpNet>().ok();
        let mut others = others.iter().filter_map(parse);
        parse(range).is_some_and(|range| others.any(|it| it.contains(&range)))
    };
    let ours = own.source_ranges.iter().filter(|it| is_within(it, &class.source_ranges));
    let theirs = class.source_ranges.iter().filter(|it| is_within(it, &own.source_ranges));
    own.source_ranges = Vec::from_iter(BTreeSet::from_iter(ours.chain(theirs).cloned()));
    !own.source_ranges.is_empty()
}

/// Makes `own` all that the fleet's objects get. Returns whether the class has overruled a value.
fn merge<V: Clone + PartialEq>(
    own: &mut Option<BTreeMap<LabelKey, V>>,
    of_infrastructure: &BTreeMap<LabelKey, V>,
    of_class: &Option<BTreeMap<LabelKey, V>>,
    class_holds: bool,
) -> bool {
    let all = own.get_or_insert_with(|| of_class.clone().unwrap_or_default());
    all.extend(of_infrastructure.clone());
    let fixed = of_class.iter().flatten().filter(|_| class_holds);
    let replaced = fixed.filter(|&(key, value)| {
        all.insert(key.clone(), value.clone()).is_some_and(|it| it != *value)
    });
    replaced.count() > 0
}
