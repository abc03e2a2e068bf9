//! Edge hosting: serves the Gateways and HTTPProxies of many tenants on one merged fleet.
//!
//! An [`EdgePlatform`] is a GatewayClass whose parameters have an `edge` section.
//!
//! ```text
//! Gateway, HTTPProxy ─► listeners ─► claims (among all tenants) ─► the fleet's usual stages
//!                        ▲  ▲  ▲           │
//!                 hostname  │  certificate ◄┘ hostnames that need a certificate
//!                         domain ─► Domains to verify
//! ```
//!
//! No objects are copied or generated for a tenant. Its listeners are computed together with the
//! rest of the fleet, so a listener is never partly set up.

pub(super) mod certificate;
pub(super) mod claims;
mod domain;
mod hostname;
mod http_proxy;
pub(super) mod listeners;

use std::sync::Arc;

pub(super) use domain::DomainTransformer;
pub(super) use http_proxy::HttpProxyTransformer;

use super::{Context, engine::context::Query, gateway::ResolvedClass};
use crate::{
    ir::{self, EgressPolicy, Item},
    resource::{
        Entry, Key, Name, Object, Resource,
        chancery::GatewayParameters,
        edge::{EdgeHistory, EdgeSettings, HttpProxy},
        gateway_api::GatewayClass,
        observed::StoredEdgeHistory,
    },
};

/// The customary port of Envoy's admin interface.
const ENVOY_ADMIN_PORT: u16 = 9901;

/// A GatewayClass that hosts tenants, with its parameters and egress policy.
#[derive(PartialEq)]
pub(super) struct EdgePlatform {
    pub class: Key,
    /// The object that `parameters` come from. The platform's certificates are in its namespace.
    pub source: Key,
    pub parameters: GatewayParameters,
    pub edge: EdgeSettings,
    pub egress_policy: Arc<EgressPolicy>,
}

/// The platform that hosts a tenant's Gateway or HTTPProxy, and the hostname generated for it.
#[derive(Clone, PartialEq)]
pub(super) struct Tenancy {
    pub platform: Arc<EdgePlatform>,
    pub hostname: Name,
}

/// All GatewayClasses that host tenants.
#[derive(PartialEq)]
pub(super) struct EdgePlatforms {
    all: Vec<Arc<EdgePlatform>>,
    /// The classes with invalid parameters, which may or may not be meant to host tenants.
    invalid_classes: Vec<Key>,
}

/// The query that finds all [`EdgePlatforms`].
#[derive(PartialEq, Eq, Hash)]
pub(super) struct FindEdgePlatforms;

impl Query for FindEdgePlatforms {
    type Answer = EdgePlatforms;

    fn answer(&self, cx: &mut Context<'_>) -> EdgePlatforms {
        let (mut all, mut invalid_classes) = (Vec::new(), Vec::new());
        for class in cx.indexed_keys(GatewayClass::KIND, &GatewayClass::all()) {
            match ResolvedClass::named(cx, class) {
                ResolvedClass::Ours(Ok(parameters)) => {
                    all.extend(EdgePlatform::new(cx, class, *parameters).map(Arc::new))
                }
                ResolvedClass::Ours(Err(_)) => invalid_classes.push(class.clone()),
                ResolvedClass::Foreign(_) | ResolvedClass::Undefined => {}
            }
        }
        EdgePlatforms { all, invalid_classes }
    }
}

impl EdgePlatform {
    fn new(cx: &Context<'_>, class: &Key, parameters: GatewayParameters) -> Option<Self> {
        let (edge, source) = (*parameters.edge.clone()?, parameters.source.clone()?);
        let egress_policy = EgressPolicy {
            allowed: edge.allowed_ranges.iter().map(|it| it.0).collect(),
            denied_ports: (cx.settings().own_addresses.iter().map(|it| it.port()))
                .chain([ir::HEALTH_PROBE_PORT, ENVOY_ADMIN_PORT])
                .chain(parameters.metrics.and_then(|it| it.port).map(|it| it.0))
                .collect(),
            resolver: edge.resolver.map(|it| it.0),
        };
        Some(Self {
            class: class.clone(),
            source,
            parameters,
            edge,
            egress_policy: Arc::new(egress_policy),
        })
    }

    pub fn for_class(cx: &mut Context<'_>, class: &Key) -> Option<Arc<Self>> {
        cx.query(FindEdgePlatforms).all.iter().find(|it| it.class == *class).cloned()
    }

    /// The platform that an HTTPProxy's `gatewayClassName` selects, or else its default platform.
    pub fn for_http_proxy(
        cx: &mut Context<'_>,
        proxy: Object<'_, HttpProxy>,
    ) -> Result<Arc<Self>, NoPlatform> {
        let class = |name: &Name| Key::cluster_scoped(GatewayClass::KIND, name);
        let Some(named) = proxy.spec().gateway_class_name.as_ref().map(|it| class(&it.0)) else {
            let earlier = load_history(cx, proxy.entry).class.as_ref().map(class);
            return cx.query(FindEdgePlatforms).default_platform(earlier);
        };
        Self::for_class(cx, &named).ok_or_else(|| match ResolvedClass::named(cx, &named) {
            ResolvedClass::Foreign(controller) => NoPlatform::OtherController(controller),
            ResolvedClass::Undefined => {
                NoPlatform::NoUsableClass(format!("{named} does not exist"), vec![named])
            }
            ResolvedClass::Ours(Err(why)) => {
                NoPlatform::NoUsableClass(why.with_prefix(&named).message, vec![named])
            }
            ResolvedClass::Ours(Ok(_)) => NoPlatform::NoUsableClass(
                format!("the parameters of {named} have no edge section"),
                Vec::new(),
            ),
        })
    }
}

/// Why an HTTPProxy has no platform.
pub(super) enum NoPlatform {
    /// Its GatewayClass belongs to the controller with this name.
    OtherController(Name),
    /// It has no usable GatewayClass. Holds the error message, and the classes whose fleets may
    /// have been serving the HTTPProxy.
    NoUsableClass(String, Vec<Key>),
}

impl EdgePlatforms {
    /// The platform for an HTTPProxy without `gatewayClassName`: the class that served it
    /// `earlier`, or else the only platform. Preferring the earlier class means that adding a
    /// second class does not take any HTTPProxy down.
    fn default_platform(&self, earlier: Option<Key>) -> Result<Arc<EdgePlatform>, NoPlatform> {
        let kept = self.all.iter().find(|it| Some(&it.class) == earlier.as_ref());
        let is_broken = earlier.as_ref().is_some_and(|it| self.invalid_classes.contains(it));
        let why = match (kept, &self.all[..]) {
            (Some(it), _) => return Ok(it.clone()),
            (_, [it]) if !is_broken => return Ok(it.clone()),
            (_, [_, _, ..]) if !is_broken => {
                let why = "several GatewayClasses have an edge section in their parameters, so gatewayClassName must name one";
                return Err(NoPlatform::NoUsableClass(why.into(), Vec::new()));
            }
            _ => "no GatewayClass has valid parameters with an edge section",
        };
        Err(NoPlatform::NoUsableClass(
            why.into(),
            self.invalid_classes.iter().cloned().chain(earlier).collect(),
        ))
    }
}

/// The state recorded for an object (its class, claimed hostnames and verified domain), read from
/// its status and from the database.
fn load_history(cx: &mut Context<'_>, entry: &Entry) -> EdgeHistory {
    let mut record = entry.edge_history.as_deref().cloned().unwrap_or_default();
    if !entry.is_in_cluster()
        && let Ok(stored) = cx.get::<StoredEdgeHistory>(&StoredEdgeHistory::key(&entry.key))
    {
        let EdgeHistory { class, claims, verified, .. } = stored.spec().0.clone();
        record.claims.extend(claims);
        (record.class, record.verified) = (class.or(record.class), verified.or(record.verified));
    }
    record
}

/// Saves `record` in the database. Does nothing for a Kubernetes object, whose status is the record.
fn save_history(cx: &mut Context<'_>, entry: &Entry, record: EdgeHistory) {
    if !entry.is_in_cluster() && record != EdgeHistory::default() {
        cx.emit(Item::EdgeHistory(Arc::new((entry.key.clone(), record))));
    }
}
