//! Resolves the `parametersRef` of a GatewayClass or a Gateway to [`GatewayParameters`].
//!
//! [`resolve`] reads one reference, and falls back to the last good parameters. [`of_gateway`]
//! merges a Gateway's parameters with its class's, and decides which take precedence.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ipnet::IpNet;

use super::class::ResolvedClass;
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

pub(super) const SHARED_PROXIES_MESSAGE: &str = "spec.infrastructure has no effect on the proxies, which are shared and follow the class's parameters";

pub(super) fn invalid(message: String) -> Refusal {
    Refusal::new("InvalidParameters", message)
}

/// Returns the parameters that `owner` references, if they are valid and pass `check`. Otherwise
/// returns the last good parameters, with the error in their `error` field. Freezing the whole
/// fleet instead would keep revoked API keys working, and would stop endpoint updates.
pub(super) fn resolve(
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
                let error = Some(format!("{why}; the last good parameters stay in force"));
                (GatewayParameters { error, ..parameters }, last_good)
            }
        };
    cx.emit(Item::LastGoodParameters(Arc::new((key, last_good))));
    Ok(parameters)
}

fn find(
    cx: &mut Context<'_>,
    owner: &Entry,
    reference: Option<Reference<'_>>,
) -> Result<(GatewayParameters, LastGoodParameters), String> {
    let namespace =
        Some(owner.key.namespace.clone()).filter(|it| !it.is_empty()).unwrap_or("default".into());
    let mut last_good = LastGoodParameters { owner_uid: owner.uid.clone(), ..Default::default() };
    let Some(reference) = reference else { return Ok((GatewayParameters::default(), last_good)) };
    let (key, spec): (Key, _) = if let Some(key) = reference.key::<GatewayParameters>(&namespace) {
        let spec = cx.get::<GatewayParameters>(&key)?.spec().raw_spec.clone();
        (key, spec)
    } else if let Some(key) = reference.key::<EnvoyProxy>(&namespace) {
        let proxy = cx.get::<EnvoyProxy>(&key)?;
        // The Service settings matter only in a cluster.
        if proxy.entry.is_in_cluster() {
            proxy.spec().check_service_patch().map_err(|cause| format!("{key}: {cause}"))?;
        }
        (key, proxy.spec().raw_spec.clone())
    } else {
        let kind = reference.full_kind();
        return Err(format!(
            "parametersRef must be to a GatewayParameters or EnvoyProxy, not a {kind}"
        ));
    };
    last_good.source = Some([key.kind.name.into(), key.namespace.clone(), key.name.clone()]);
    last_good.spec = spec;
    Ok((last_good.read().ok_or_else(|| format!("{key} is invalid"))?, last_good))
}

/// Returns a Gateway's parameters merged over those of its class, and a message about any of the
/// Gateway's settings that are ignored.
pub(super) fn of_gateway(
    cx: &mut Context<'_>,
    gateway: Object<'_, Gateway>,
) -> Result<(GatewayParameters, Option<String>), Refusal> {
    let spec = gateway.spec();
    let mut of_class = match ResolvedClass::of(cx, gateway) {
        ResolvedClass::Ours(parameters) => {
            *parameters.map_err(|refusal| refusal.with_prefix(spec.class()))?
        }
        ResolvedClass::Foreign(_) | ResolvedClass::Undefined => GatewayParameters::default(),
    };
    of_class.error = of_class.error.map(|why| format!("{}: {why}", spec.class()));
    let reference = spec.infrastructure.parameters_ref.as_ref().map(|it| it.reference());
    if of_class.edge.is_some() {
        return Ok((of_class, reference.map(|_| SHARED_PROXIES_MESSAGE.into())));
    }
    if of_class.merges_gateways() {
        let mut own = resolve(cx, gateway.entry, reference, |_| Ok(()))?;
        let (access_log, client_address) = (own.access_log.take(), own.client_address.take());
        let for_listeners = GatewayParameters {
            access_log,
            client_address,
            error: own.error.take(),
            ..Default::default()
        };
        let has_more = GatewayParameters { source: None, ..own } != GatewayParameters::default();
        return Ok((
            for_listeners.with_defaults_from(of_class),
            has_more.then(|| SHARED_PROXIES_MESSAGE.into()),
        ));
    }
    let mut own = resolve(cx, gateway.entry, reference, |it| {
        require(
            !it.merges_gateways() && it.allow_overrides.is_empty(),
            || "mergeGateways, edge and allowOverrides can be set only by the parameters of a class",
        )
    })?;
    // Outside a cluster nothing is provisioned, and the operator has written both the class and
    // the Gateway, so no override is restricted.
    let denied = if gateway.entry.is_in_cluster() {
        remove_denied_overrides(&mut own, &of_class, spec)
    } else {
        Vec::new()
    };
    let ignored = (!denied.is_empty()).then(|| {
        format!("{} of this Gateway cannot override the GatewayClass's settings, unless the class's parameters list them in allowOverrides", denied.join(", "))
    });
    Ok((own.with_defaults_from(of_class), ignored))
}

/// Removes from `own` the settings that the class does not let a Gateway override, and returns the
/// names of those fields.
fn remove_denied_overrides(
    own: &mut GatewayParameters,
    class: &GatewayParameters,
    gateway: &Gateway,
) -> Vec<&'static str> {
    fn differs<T: PartialEq>(own: &Option<T>, class: &Option<T>) -> bool {
        own.is_some() && class.is_some() && own != class
    }
    let is_locked = |field| !class.allow_overrides.contains(&field);
    let mut fields = Vec::new();
    // The image receives the fleet's private keys, so setting it needs permission even if the
    // class sets no image.
    if is_locked(Override::Image) && own.image.take().is_some_and(|it| Some(it) != class.image) {
        fields.push("image");
    }
    if is_locked(Override::Replicas) && differs(&own.replicas, &class.replicas) {
        own.replicas = None;
        fields.push("replicas");
    }
    // `ClusterIP` only reduces exposure, so it is always allowed.
    let exposes = own.service_type != Some(ServiceType::ClusterIP);
    if is_locked(Override::ServiceType)
        && exposes
        && differs(&own.service_type, &class.service_type)
    {
        own.service_type = None;
        fields.push("serviceType");
    }
    if let (true, Some(service), Some(of_class)) =
        (is_locked(Override::ServiceType), &mut own.service, &class.service)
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
    if is_locked(Override::Provision)
        && !class.provisions_proxies()
        && own.provision == Some(Flag(true))
    {
        own.provision = None;
        fields.push("provision");
    }
    // The class's labels and annotations can matter for security: they can make a load balancer
    // internal, or make pods subject to a NetworkPolicy.
    let infrastructure = &gateway.infrastructure;
    if merge(&mut own.labels, &infrastructure.labels, &class.labels, is_locked(Override::Labels)) {
        fields.push("labels");
    }
    let mut is_denied = merge(
        &mut own.annotations,
        &infrastructure.annotations,
        &class.annotations,
        is_locked(Override::Annotations),
    );
    if let Some(service) = own.service.as_mut().filter(|_| is_locked(Override::Annotations)) {
        for (key, value) in class.annotations.iter().flatten() {
            is_denied |= service.annotations.remove(&key.0).is_some_and(|it| it != value.0);
        }
    }
    if is_denied {
        fields.push("annotations");
    }
    fields
}

/// Applies the class's Service settings over `own`, and keeps only the source ranges that both
/// allow. Returns false if no range is left, since an empty list would allow every client.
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

/// Merges the Gateway's and the class's labels or annotations into `own`, which then has all that
/// the fleet's objects get. Returns whether a value of the class replaced one of the Gateway's.
fn merge<V: Clone + PartialEq>(
    own: &mut Option<BTreeMap<LabelKey, V>>,
    of_infrastructure: &BTreeMap<LabelKey, V>,
    of_class: &Option<BTreeMap<LabelKey, V>>,
    is_locked: bool,
) -> bool {
    let all = own.get_or_insert_with(|| of_class.clone().unwrap_or_default());
    all.extend(of_infrastructure.clone());
    let fixed = of_class.iter().flatten().filter(|_| is_locked);
    let replaced = fixed.filter(|&(key, value)| {
        all.insert(key.clone(), value.clone()).is_some_and(|it| it != *value)
    });
    replaced.count() > 0
}
