//! Edge hosting: tenants' Gateways and HTTPProxies, in front of one merged fleet.
//!
//! ```text
//! Gateway, HTTPProxy ─► listeners ─► claims (among all tenants) ─► the fleet's usual stages
//!                        ▲  ▲  ▲           │
//!                 hostname  │  certificate ◄┘ what to have issued
//!                         domain ─► what to check
//! ```
//!
//! Nothing is copied. A tenant's listeners are worked out with the rest, so none is ever half made.

pub(super) mod certificate;
pub(super) mod claims;
mod domain;
mod hostname;
mod http_proxy;
pub(super) mod listeners;

use std::sync::Arc;

pub(super) use domain::Domains;
pub(super) use http_proxy::Proxies;

use super::{Context, engine::context::Query, gateway::Class};
use crate::{
    ir::{self, Fence, Item},
    resource::{
        Entry, Key, Name, Object, Resource,
        chancery::GatewayParameters,
        edge::{Edge, HttpProxy, Record},
        gateway_api::GatewayClass,
        observed::Stored,
    },
};

/// Where Envoy's admin interface is by custom.
const ENVOY_ADMIN_PORT: u16 = 9901;

/// A class that hosts tenants.
#[derive(PartialEq)]
pub(super) struct Platform {
    pub class: Key,
    /// The object that `parameters` come from. Certificates are in its namespace.
    pub source: Key,
    pub parameters: GatewayParameters,
    pub edge: Edge,
    pub fence: Arc<Fence>,
}

/// What a Gateway or an HTTPProxy has of its platform.
#[derive(Clone, PartialEq)]
pub(super) struct Tenancy {
    pub platform: Arc<Platform>,
    pub hostname: Name,
}

#[derive(PartialEq)]
pub(super) struct Platforms {
    all: Vec<Arc<Platform>>,
    /// The classes of which nobody can say now whether they are one.
    broken: Vec<Key>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct FindPlatforms;

impl Query for FindPlatforms {
    type Answer = Platforms;

    fn answer(&self, cx: &mut Context<'_>) -> Platforms {
        let (mut all, mut broken) = (Vec::new(), Vec::new());
        for class in cx.filed_keys(GatewayClass::KIND, &GatewayClass::all()) {
            match Class::named(cx, class) {
                Class::Ours(Ok(parameters)) => {
                    all.extend(Platform::new(cx, class, *parameters).map(Arc::new))
                }
                Class::Ours(Err(_)) => broken.push(class.clone()),
                Class::Foreign(_) | Class::Undefined => {}
            }
        }
        Platforms { all, broken }
    }
}

impl Platform {
    fn new(cx: &Context<'_>, class: &Key, parameters: GatewayParameters) -> Option<Self> {
        let (edge, source) = (*parameters.edge.clone()?, parameters.source.clone()?);
        let fence = Fence {
            allowed: edge.allowed_ranges.iter().map(|it| it.0).collect(),
            closed_ports: (cx.settings().own_addresses.iter().map(|it| it.port()))
                .chain([ir::PROBE_PORT, ENVOY_ADMIN_PORT])
                .chain(parameters.metrics.and_then(|it| it.port).map(|it| it.0))
                .collect(),
            resolver: edge.resolver.map(|it| it.0),
        };
        Some(Self { class: class.clone(), source, parameters, edge, fence: Arc::new(fence) })
    }

    pub fn of_class(cx: &mut Context<'_>, class: &Key) -> Option<Arc<Self>> {
        cx.ask(FindPlatforms).all.iter().find(|it| it.class == *class).cloned()
    }

    pub fn of_proxy(
        cx: &mut Context<'_>,
        proxy: Object<'_, HttpProxy>,
    ) -> Result<Arc<Self>, Stray> {
        let class = |name: &Name| Key::cluster_scoped(GatewayClass::KIND, name);
        let Some(named) = proxy.spec().gateway_class_name.as_ref().map(|it| class(&it.0)) else {
            let earlier = recorded(cx, proxy.entry).class.as_ref().map(class);
            return cx.ask(FindPlatforms).only(earlier);
        };
        Self::of_class(cx, &named).ok_or_else(|| match Class::named(cx, &named) {
            Class::Foreign(controller) => Stray::Foreign(controller),
            Class::Undefined => Stray::Homeless(format!("{named} does not exist"), vec![named]),
            Class::Ours(Err(why)) => Stray::Homeless(why.at(&named).message, vec![named]),
            Class::Ours(Ok(_)) => Stray::Homeless(
                format!("the parameters of {named} have no edge section"),
                Vec::new(),
            ),
        })
    }
}

/// Why an HTTPProxy has no platform.
pub(super) enum Stray {
    Foreign(Name),
    /// With the classes whose proxies may have been serving it.
    Homeless(String, Vec<Key>),
}

impl Platforms {
    /// One that has served an HTTPProxy `earlier` keeps it, so that a second class takes none down.
    fn only(&self, earlier: Option<Key>) -> Result<Arc<Platform>, Stray> {
        let kept = self.all.iter().find(|it| Some(&it.class) == earlier.as_ref());
        let is_broken = earlier.as_ref().is_some_and(|it| self.broken.contains(it));
        let why = match (kept, &self.all[..]) {
            (Some(it), _) => return Ok(it.clone()),
            (_, [it]) if !is_broken => return Ok(it.clone()),
            (_, [_, _, ..]) if !is_broken => {
                let why =
                    "several classes have edge in their parameters; gatewayClassName must name one";
                return Err(Stray::Homeless(why.into(), Vec::new()));
            }
            _ => "no GatewayClass has valid parameters with an edge section",
        };
        Err(Stray::Homeless(why.into(), self.broken.iter().cloned().chain(earlier).collect()))
    }
}

/// An object's history, from its status and from the store.
fn recorded(cx: &mut Context<'_>, entry: &Entry) -> Record {
    let mut record = entry.record.as_deref().cloned().unwrap_or_default();
    if !entry.is_in_cluster()
        && let Ok(stored) = cx.get::<Stored>(&Stored::key(&entry.key))
    {
        let Record { class, claims, verified, .. } = stored.spec().0.clone();
        record.claims.extend(claims);
        (record.class, record.verified) = (class.or(record.class), verified.or(record.verified));
    }
    record
}

/// Has the store keep `record`. In a cluster, the object's status does.
fn keep(cx: &mut Context<'_>, entry: &Entry, record: Record) {
    if !entry.is_in_cluster() && record != Record::default() {
        cx.emit(Item::Record(Arc::new((entry.key.clone(), record))));
    }
}
