//! Stage 4: builds a [`Fleet`] from one Gateway or from the merged Gateways of a class, resolves
//! the conflicts between them, and emits the listeners that are served.
//!
//! [`FleetAssignment`] finds the fleet that an object belongs to.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    class::ResolvedClass,
    conflict, fail_closed,
    fail_closed::FindUnvalidatedListeners,
    infrastructure,
    infrastructure::Exposure,
    listener::ListenerCandidate,
    listener_sets::{FindGatewayGroup, GatewayGroup, GroupMember},
    settings, udp,
};
use crate::{
    ir::Item,
    resource::{
        Entry, Key, Name, Object, Resource,
        edge::HttpProxy,
        gateway_api::{Gateway, GatewayClass, ListenerSet},
    },
    transform::{
        Context,
        edge::{EdgePlatform, NoPlatform, claims},
        engine::context::Query,
    },
};

/// The Gateways that share one set of proxies, with their listeners after conflict resolution.
#[derive(PartialEq)]
pub(in crate::transform) struct Fleet {
    pub name: Name,
    groups: BTreeMap<Key, GatewayGroup>,
    /// The listeners that were never validated, by Gateway. See [`FindUnvalidatedListeners`].
    unvalidated: BTreeMap<Key, Vec<ListenerCandidate>>,
    /// The hostnames that more than one tenant claims, each with those tenants.
    pub contested_hostnames: claims::ContestedHostnames,
    /// How clients reach the proxies. `None` outside a cluster.
    pub exposure: Option<Exposure>,
}

/// The fleet that a Gateway, a ListenerSet or an HTTPProxy belongs to.
pub(super) enum FleetAssignment {
    /// The object's class or parent is missing or unusable. The string says why.
    Missing(String),
    /// The object belongs to the controller with this name.
    Foreign(Name),
    /// The object's fleet, and the key of its Gateway (or of the HTTPProxy itself).
    Ours(Arc<Fleet>, Key),
}

impl FleetAssignment {
    pub fn of(cx: &mut Context<'_>, key: &Key) -> Self {
        let gateway = match key.kind {
            HttpProxy::KIND => {
                return get_even_if_invalid(cx, key)
                    .map_or_else(Self::Missing, |it| Self::of_proxy(cx, it));
            }
            ListenerSet::KIND => get_even_if_invalid::<ListenerSet>(cx, key).and_then(|set| {
                get_even_if_invalid(
                    cx,
                    &ListenerSet::gateway(set).ok_or("its parent is not a Gateway")?,
                )
            }),
            _ => get_even_if_invalid(cx, key),
        };
        gateway.map_or_else(Self::Missing, |gateway| Self::of_gateway(cx, gateway))
    }

    fn of_proxy(cx: &mut Context<'_>, proxy: Object<'_, HttpProxy>) -> Self {
        match EdgePlatform::for_http_proxy(cx, proxy) {
            Ok(platform) => Self::Ours(Fleet::of_class(cx, &platform.class), proxy.key().clone()),
            Err(NoPlatform::OtherController(controller)) => Self::Foreign(controller),
            Err(NoPlatform::NoUsableClass(why, classes)) => {
                classes.iter().for_each(|class| hold_fleet(cx, class, proxy.entry));
                Self::Missing(why)
            }
        }
    }

    fn of_gateway(cx: &mut Context<'_>, gateway: Object<'_, Gateway>) -> Self {
        let (key, class) = (gateway.key(), gateway.spec().class());
        let root = match ResolvedClass::of(cx, gateway) {
            ResolvedClass::Foreign(controller) => return Self::Foreign(controller),
            ResolvedClass::Undefined => {
                [key, &class].into_iter().for_each(|root| hold_fleet(cx, root, gateway.entry));
                return Self::Missing(format!("{class} does not exist"));
            }
            ResolvedClass::Ours(Ok(parameters)) if parameters.merges_gateways() => class,
            ResolvedClass::Ours(Ok(_)) => key.clone(),
            ResolvedClass::Ours(Err(_)) => {
                // Without valid parameters, it is unknown whether the class merges its Gateways.
                hold_fleet(cx, &class, gateway.entry);
                key.clone()
            }
        };
        Self::Ours(cx.query(FindFleet(root)), key.clone())
    }
}

/// Returns an object even if it is invalid and only the fields that identify its class or parent
/// could be read.
fn get_even_if_invalid<'a, T: Resource>(
    cx: &mut Context<'a>,
    key: &Key,
) -> Result<Object<'a, T>, String> {
    cx.entry(key).and_then(|entry| entry.typed()).map_or_else(|| cx.get(key), Ok)
}

/// Freezes the fleet of `root`, a Gateway or GatewayClass, which may be serving `gateway`. Its
/// proxies keep running with their current configuration.
fn hold_fleet(cx: &mut Context<'_>, root: &Key, gateway: &Entry) {
    cx.emit(Item::HoldFleet(root.path().into()));
    if gateway.is_in_cluster() {
        infrastructure::keep_existing(cx, root);
    }
}

impl Fleet {
    pub fn of_class(cx: &mut Context<'_>, class: &Key) -> Arc<Self> {
        cx.query(FindFleet(class.clone()))
    }

    pub fn listeners(&self) -> impl Iterator<Item = &ListenerCandidate> {
        self.groups.values().flat_map(|it| &it.members).flat_map(|it| &it.listeners)
    }

    pub fn unvalidated_listeners(&self, gateway: &Key, owner: &Key) -> Vec<&ListenerCandidate> {
        self.unvalidated
            .get(gateway)
            .into_iter()
            .flatten()
            .filter(|it| it.owner == *owner)
            .collect()
    }

    /// Returns the group of `gateway`, and the Gateway or ListenerSet `key` within that group.
    pub fn member(&self, gateway: &Key, key: &Key) -> Option<(&GatewayGroup, &GroupMember)> {
        let group = self.groups.get(gateway)?;
        Some((group, group.members.iter().find(|member| member.key == *key)?))
    }
}

/// The query that builds the fleet of an unmerged Gateway, or of a class that merges its Gateways.
#[derive(PartialEq, Eq, Hash)]
struct FindFleet(Key);

impl Query for FindFleet {
    type Answer = Fleet;

    fn answer(&self, cx: &mut Context<'_>) -> Fleet {
        let name: Name = self.0.path().into();
        let is_alone = self.0.kind == Gateway::KIND;
        let gateways = match is_alone {
            true => vec![self.0.clone()],
            false => gateways_of_class(cx, &self.0),
        };
        let mut groups: Vec<(Key, GatewayGroup)> = (gateways.iter())
            .filter_map(|key| {
                Some((key.clone(), Option::clone(&cx.query(FindGatewayGroup(key.clone())))?))
            })
            .collect();

        groups.retain(|(_, it)| it.tenancy.iter().all(|it| it.platform.class == self.0));
        let mut refusals = groups.iter().filter_map(|(_, it)| it.members[0].refusal.as_ref());
        if is_alone && refusals.any(|refusal| refusal.reason == "InvalidParameters") {
            cx.emit(Item::HoldFleet(name.clone()));
        }

        // Merged Gateways all have their class's parameters, unless their own are broken, so any
        // accepted Gateway can supply the fleet's settings.
        let accepted = groups.iter().find(|(_, it)| it.members[0].refusal.is_none());
        let shared =
            accepted.map(|(_, it)| settings::fleet_settings(&it.parameters)).unwrap_or_default();
        let mut listeners: Vec<_> =
            groups.iter_mut().flat_map(|(_, it)| it.listeners_mut()).collect();
        settings::reserve_metrics_port(shared, &mut listeners);
        let contested_hostnames = claims::resolve_conflicts(cx, &mut listeners);
        conflict::resolve_by_precedence(listeners.iter_mut().map(|listener| &mut **listener));
        udp::reject_taken_ports(cx, &mut listeners);
        conflict::mark_overlaps(&mut listeners);
        let unvalidated = gateways
            .iter()
            .filter(|it| it.kind == Gateway::KIND)
            .map(|key| (key.clone(), Vec::clone(&cx.query(FindUnvalidatedListeners(key.clone())))));
        let mut unvalidated: BTreeMap<_, _> =
            unvalidated.filter(|(_, it)| !it.is_empty()).collect();
        let validated = groups
            .iter_mut()
            .flat_map(|(key, it)| std::iter::repeat(&*key).zip(it.listeners_mut()));
        let others = unvalidated.iter_mut().flat_map(|(key, it)| std::iter::repeat(key).zip(it));
        fail_closed::close_guarded_hostnames(cx, &name, validated.chain(others).collect());
        for (_, group) in &groups {
            group
                .served(&name, shared)
                .for_each(|listener| cx.emit(Item::Listener(Arc::new(listener))));
        }
        let groups = groups.into_iter().collect();
        Fleet {
            exposure: infrastructure::plan(cx, &self.0, &groups),
            name,
            groups,
            unvalidated,
            contested_hostnames,
        }
    }
}

/// Returns the Gateways of a class, and the HTTPProxies that may belong to it, oldest first.
fn gateways_of_class(cx: &mut Context<'_>, class: &Key) -> Vec<Key> {
    let mut all: Vec<_> =
        cx.indexed::<Gateway>(class).iter().map(|it| (it.creation_order(), it.key())).collect();
    if EdgePlatform::for_class(cx, class).is_some() {
        let proxies = [class, &GatewayClass::all()].map(|key| cx.indexed::<HttpProxy>(key));
        all.extend(proxies.iter().flatten().map(|it| (it.creation_order(), it.key())));
        all.sort();
    }
    all.into_iter().map(|(_, key)| key.clone()).collect()
}
