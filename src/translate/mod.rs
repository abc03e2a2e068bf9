//! Translates the IR into Envoy's xDS resources. No other module builds Envoy's config messages.
//!
//! ```text
//! ir::Listener, ir::Route ─► PortState ─► listener, route tables, ECDS configs ─┐ reference
//! ir::Backend, Endpoints, Secret ─► SharedResources ─► clusters, EDS, secrets ◄─┘
//! ```
//!
//! [`Translator`] applies IR changes and publishes one snapshot per fleet. A snapshot holds the
//! resources of the fleet's ports and every shared resource that those reference, so it has no
//! dangling references. Nothing here does I/O or reads a clock.
//!
//! - [`cache`] keeps the state between translations, so that only what changed is encoded again.
//! - [`listener`], [`route`], [`http`], [`cluster`] and [`tls`] build the Envoy messages.
//! - [`proto`] encodes the messages deterministically, validates them, and prints them as JSON.
//! - [`bootstrap`] writes Envoy's bootstrap file.

pub(crate) mod bootstrap;
mod cache;
mod cluster;
mod http;
mod listener;
mod proto;
mod route;
mod tls;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
    sync::Arc,
};

pub(crate) use cache::port::PortState;
use cache::snapshot_builder::{SharedResources, SnapshotBuilder};
pub(crate) use cluster::empty_endpoints;
pub(crate) use http::transitional_jwt_config as transitional_ecds_config;
pub(crate) use listener::{
    drain::{Drain, drains},
    forwarded_headers::removed_headers,
    probe::{PROBE_LISTENER_PREFIX, QuarantineCandidate, probe_listener_name},
};
use listener::{probe, tcp_udp, telemetry};
use proto::constraints::ViolationSource;
pub(crate) use proto::json;
pub(crate) use route::{
    host_routes::HostRoutes,
    paths::{PathChecks, Reason as PathReason},
};
use route::{scope, scope::RouteTableLayout, shadowed};

use crate::{
    ir::{self, Changes, Item, ListenerSlot, Name},
    resource::Key,
    snapshot::{FleetSnapshots, Resource, ResourceId, ResourceType},
    status::Rejections,
};

/// Incrementally translates IR changes into one xDS snapshot per fleet.
#[derive(Default)]
pub(crate) struct Translator {
    shared_resources: SharedResources,
    fleets: HashMap<Name, Fleet>,
    /// The fleets that are on hold, each with its number of [`Item::HoldFleet`] items. Such a fleet has
    /// invalid settings, so its previous snapshot stays published.
    hold_counts: HashMap<Name, usize>,
    /// For each fleet, the UID of the Gateway that owns it, and a reference count.
    owners: HashMap<Name, (Name, usize)>,
    /// The strings to redact from output, each with a reference count.
    confidential: HashMap<Name, usize>,
    /// The fleets that have changed since the last call of `publish`.
    changed_fleets: BTreeSet<Name>,
    published: FleetSnapshots,
}

/// The translation state of one fleet.
#[derive(Default)]
struct Fleet {
    ports: BTreeMap<ir::Port, PortState>,
    /// The port and addresses of the fleet's metrics listener, if it has one.
    metrics: Option<(u16, Vec<IpAddr>)>,
    snapshot_builder: SnapshotBuilder,
}

impl Fleet {
    /// Encodes the changed resources of each port, and the metrics listener, into the snapshot.
    fn rebuild(&mut self, shared_resources: &mut SharedResources) {
        for (id, resource) in self.ports.values_mut().flat_map(PortState::rebuild) {
            self.snapshot_builder.put(&id, resource, shared_resources);
        }
        self.ports.retain(|_, port| !port.is_empty());

        let listener = self.ports.values().flat_map(PortState::listeners).next();
        let desired = listener
            .and_then(|it| Some((it.fleet_settings.metrics_port?, it.settings.addresses.clone())));
        if desired != self.metrics {
            let previous = std::mem::replace(&mut self.metrics, desired.clone());
            for (socket, is_desired) in [(previous, false), (desired, true)] {
                let Some((port, addresses)) = socket else { continue };
                let resource = telemetry::metrics_listener(port, &addresses);
                let id = ResourceId::new(ResourceType::Listener, resource.name.clone());
                self.snapshot_builder.put(&id, is_desired.then_some(resource), shared_resources);
            }
        }
    }
}

impl Translator {
    /// Records added and removed IR items. Nothing is encoded until [`Self::publish`].
    pub fn apply(&mut self, changes: &Changes) {
        for item in &changes.removed {
            match item {
                Item::HoldFleet(fleet) => self.count_hold(fleet, -1),
                Item::ProxyInfrastructure(proxies) => self.count_owner(proxies, -1),
                Item::Listener(listener) => self.port_mut(&listener.slot).remove_listener(listener),
                Item::Route(route) => self.port_mut(&route.slot).remove_route(route),
                Item::Confidential(text) => adjust_ref_count(&mut self.confidential, text, -1),
                _ => self.shared_resources.remove(item),
            }
        }
        for item in &changes.added {
            match item {
                Item::HoldFleet(fleet) => self.count_hold(fleet, 1),
                Item::ProxyInfrastructure(proxies) => self.count_owner(proxies, 1),
                Item::Listener(listener) => self.port_mut(&listener.slot).add_listener(listener),
                Item::Route(route) => self.port_mut(&route.slot).add_route(route),
                Item::Confidential(text) => adjust_ref_count(&mut self.confidential, text, 1),
                _ => self.shared_resources.add(item),
            }
        }
    }

    /// Encodes what has changed. Returns all snapshots, and the names of the fleets whose snapshot
    /// may have changed.
    pub fn publish(&mut self) -> (&FleetSnapshots, BTreeSet<Name>) {
        let updated = self.shared_resources.take_updated();
        let mut changed_fleets = std::mem::take(&mut self.changed_fleets);
        for (name, fleet) in &mut self.fleets {
            if changed_fleets.contains(name) {
                fleet.rebuild(&mut self.shared_resources);
            }
            if fleet.snapshot_builder.refresh_shared(&updated, &mut self.shared_resources) {
                changed_fleets.insert(name.clone());
            }
        }

        for name in &changed_fleets {
            if self.fleets.get(name).is_some_and(|fleet| fleet.ports.is_empty()) {
                self.fleets.remove(name);
            }
            let published = &mut self.published.0;
            match self.fleets.get(name) {
                _ if self.hold_counts.contains_key(name) => {
                    // Keep the previous snapshot, unless it belongs to an earlier Gateway of the
                    // same name: the current Gateway's proxies must not receive that one.
                    let owner = self.owners.get(name).map(|(uid, _)| uid);
                    published
                        .entry(name.clone())
                        .or_default()
                        .take_if(|it| it.gateway_uid.as_ref() != owner);
                }
                Some(fleet) => {
                    let mut snapshot = fleet.snapshot_builder.snapshot().clone();
                    snapshot.gateway_uid = self.owners.get(name).map(|(uid, _)| uid.clone());
                    published.insert(name.clone(), Some(Arc::new(snapshot)));
                }
                None => drop(published.remove(name)),
            }
        }
        (&self.published, changed_fleets)
    }

    pub fn listeners(&self, fleet: &str) -> impl Iterator<Item = &Arc<ir::Listener>> {
        self.ports(fleet).flat_map(PortState::listeners)
    }

    pub fn routes(&self, fleet: &str) -> impl Iterator<Item = &Arc<ir::Route>> {
        self.ports(fleet).flat_map(PortState::routes)
    }

    /// Sends `candidates` to the fleet's proxies in a probe listener called `name`. It binds no
    /// port, so Envoy validates them without serving them. An empty list removes the listener.
    pub fn set_probe_listener(
        &mut self,
        fleet: &Name,
        name: &Name,
        candidates: &[QuarantineCandidate],
    ) {
        let resource = (!candidates.is_empty()).then(|| probe::probe_listener(name, candidates));
        if let Some(it) = self.fleets.get_mut(fleet) {
            it.snapshot_builder.put(
                &ResourceId::new(ResourceType::Listener, name.clone()),
                resource,
                &mut self.shared_resources,
            );
            self.changed_fleets.insert(fleet.clone());
        }
    }

    /// Replaces the route that has the same source, listener and hostnames as `route`.
    pub fn replace_route(&mut self, route: &Arc<ir::Route>) {
        self.port_mut(&route.slot).add_route(route);
    }

    /// Replaces the listener that has the same fleet, port and hostname as `listener`.
    pub fn replace_listener(&mut self, listener: &Arc<ir::Listener>) {
        self.port_mut(&listener.slot).add_listener(listener);
    }

    /// The objects and listeners whose configuration is not sent to `fleet`, because it violates a
    /// validation constraint of Envoy's API.
    pub fn violations(&self, fleet: &str) -> Rejections {
        let mut all = Rejections::default();
        let message =
            |cause: &str| format!("Envoy would reject the generated configuration: {cause}");
        for violation in self.ports(fleet).flat_map(PortState::violations) {
            match &violation.source {
                ViolationSource::Route(key) => {
                    all.objects.insert(key.clone(), message(&violation.cause))
                }
                ViolationSource::Listener(slot) => {
                    all.listeners.insert(slot.clone(), message(&violation.cause))
                }
            };
        }
        for (id, cause) in self.shared_resources.violations() {
            let routes = self.routes(fleet).filter(|it| it.backends().contains(&&id.name));
            all.objects.extend(routes.map(|it| (it.source.clone(), message(cause))));
            let listeners =
                self.listeners(fleet).filter(|it| listener_resource_ids(it).contains(id));
            all.listeners.extend(listeners.map(|it| (it.slot.clone(), message(cause))));
        }
        all
    }

    /// The strings to redact from output, including the forms that they take in a hostname, a
    /// regular expression, a header value or a query string.
    pub fn confidential_strings(&self) -> Vec<Name> {
        let spellings = self.confidential.keys().flat_map(|it| {
            let (lower, in_query) = (it.to_ascii_lowercase(), http::rewrite::percent_encoded(it));
            [it.to_string(), lower, ir::Regex::escape(it), it.replace('%', "%%"), in_query]
        });
        BTreeSet::from_iter(spellings).into_iter().map(Name::from).collect()
    }

    /// The notes that `chancery check` prints about valid configuration: rules that no request can
    /// reach, and route tables that need a different `routeScopes` setting.
    pub fn check_notes(&self) -> BTreeSet<(Key, String)> {
        let ports = self.fleets.values().flat_map(|fleet| fleet.ports.values());
        ports
            .flat_map(|port| shadowed::find(port).into_iter().chain(port.route_scopes_note()))
            .collect()
    }

    /// The number of entries held, for tests that look for leaks.
    #[cfg(test)]
    pub fn retained(&self) -> usize {
        self.fleets.len()
            + self.hold_counts.len()
            + self.owners.len()
            + self.confidential.len()
            + self.shared_resources.retained()
    }

    /// The ports of all published fleets, sorted by fleet name and then by port.
    pub fn all_ports(&self) -> impl Iterator<Item = (&Name, &PortState)> {
        self.published.0.keys().flat_map(|fleet| self.ports(fleet).map(move |port| (fleet, port)))
    }

    /// Whether the fleet's settings are invalid, so that its proxies keep their previous snapshot.
    pub fn is_on_hold(&self, fleet: &str) -> bool {
        self.hold_counts.contains_key(fleet)
    }

    pub fn fleets(&self) -> &FleetSnapshots {
        &self.published
    }

    /// The backend called `name`, and its endpoints if they are sent by EDS.
    pub fn backend(&self, name: &Name) -> Option<(&ir::Backend, Option<&ir::Endpoints>)> {
        let item = |kind| self.shared_resources.item(&ResourceId::new(kind, name.clone()));
        match (item(ResourceType::Cluster)?, item(ResourceType::Endpoints)) {
            (Item::Backend(backend), Some(Item::Endpoints(endpoints))) => {
                Some((backend, Some(endpoints)))
            }
            (Item::Backend(backend), _) => Some((backend, None)),
            _ => None,
        }
    }

    /// The certificates and CA bundles that are in at least one published snapshot.
    pub fn secrets(&self) -> impl Iterator<Item = &Arc<ir::Secret>> {
        let snapshots = self.published.0.values().flatten();
        let names =
            BTreeSet::from_iter(snapshots.flat_map(|it| it.of(ResourceType::Secret).keys()));
        names.into_iter().filter_map(|name| {
            match self
                .shared_resources
                .item(&ResourceId::new(ResourceType::Secret, name.clone()))?
            {
                Item::Secret(secret) => Some(secret),
                _ => None,
            }
        })
    }

    fn ports(&self, fleet: &str) -> impl Iterator<Item = &PortState> + use<'_> {
        self.fleets.get(fleet).into_iter().flat_map(|fleet| fleet.ports.values())
    }

    /// The state of the port of `slot`, created if necessary. Marks the fleet as changed.
    fn port_mut(&mut self, slot: &ListenerSlot) -> &mut PortState {
        self.changed_fleets.insert(slot.fleet.clone());
        let fleet = self.fleets.entry(slot.fleet.clone()).or_default();
        fleet.ports.entry(slot.port).or_insert_with(|| PortState::new(slot.port))
    }

    fn count_owner(&mut self, proxies: &ir::ProxyInfrastructure, step: isize) {
        let Some(uid) = &proxies.gateway_uid else { return };
        self.changed_fleets.insert(proxies.fleet.clone());
        let count =
            self.owners.remove(&proxies.fleet).map_or(0, |(_, it)| it).saturating_add_signed(step);
        self.owners.extend((count > 0).then(|| (proxies.fleet.clone(), (uid.clone(), count))));
    }

    fn count_hold(&mut self, fleet: &Name, step: isize) {
        self.changed_fleets.insert(fleet.clone());
        adjust_ref_count(&mut self.hold_counts, fleet, step);
    }
}

/// Adds `step` to the reference count of `name`, and removes the entry when it reaches zero.
fn adjust_ref_count(counts: &mut HashMap<Name, usize>, name: &Name, step: isize) {
    let count = counts.remove(name).unwrap_or(0).saturating_add_signed(step);
    counts.extend((count > 0).then(|| (name.clone(), count)));
}

/// The ID of the Envoy listener for the port that `listener` is on.
pub(crate) fn listener_id(listener: &ir::Listener) -> ResourceId {
    ResourceId::new(
        ResourceType::Listener,
        listener::name(listener.slot.port, &listener.settings.addresses),
    )
}

/// Whether `id` is the Envoy listener for `port`, on any addresses.
pub(crate) fn is_listener_of(id: &ResourceId, port: ir::Port) -> bool {
    id.kind == ResourceType::Listener && id.name.split('@').next() == Some(&port.to_string())
}

/// Rebuilds the resource that Chancery sent under `name` before a restart, if the name alone
/// determines its content.
pub(crate) fn rebuild_from_name(kind: ResourceType, name: &Name) -> Option<Arc<Resource>> {
    match kind {
        ResourceType::Cluster => cluster::rebuild_from_name(name),
        ResourceType::RouteScope => name.contains('/').then(|| scope::scope(name.clone())),
        _ => None,
    }
}

fn route_table_layout(listener: &ir::Listener) -> RouteTableLayout {
    RouteTableLayout { port: listener.slot.port, scopes: listener.fleet_settings.route_scopes }
}

/// Whether `id` is a resource that the HTTP routes of `port` share: a route table or an ECDS filter
/// config.
pub(crate) fn is_shared_by_routes(id: &ResourceId, port: ir::Port) -> bool {
    match id.kind {
        ResourceType::Routes => id.name.split('/').next() == Some(&http::versioned_port_name(port)),
        ResourceType::ExtensionConfig => http::ecds_ids(port).any(|it| it == *id),
        _ => false,
    }
}

/// The resources that Envoy must not have rejected for `listener` to count as programmed.
pub(crate) fn listener_resource_ids(listener: &ir::Listener) -> Vec<ResourceId> {
    let ListenerSlot { port, host, .. } = &listener.slot;
    let mut all = vec![listener_id(listener)];
    if listener.traffic.is_stream() {
        all.push(tcp_udp::tcp_proxy_id(*port, host));
    } else {
        let layout = route_table_layout(listener);
        let indices = layout.index_of(host).map_or(layout.indices(), |it| it..it + 1);
        let names = indices.map(|it| layout.name(it));
        all.extend(names.flat_map(|it| {
            [ResourceType::Routes, ResourceType::RouteScope]
                .map(|kind| ResourceId::new(kind, it.clone()))
        }));
        all.extend(http::ecds_ids(*port));
    }
    all.extend(listener.tls.iter().flat_map(tls::downstream_secret_ids));
    all
}

/// The ECDS configs of the network filters that serve `route`, if it is a TCP or TLS route.
pub(crate) fn network_filter_ids(route: &ir::Route) -> impl Iterator<Item = ResourceId> {
    let (port, hosts) = (route.slot.port, route.hosts.iter());
    let hosts = hosts.filter_map(|host| route.slot.host.intersect(host));
    hosts.flat_map(move |host| {
        [tcp_udp::tcp_proxy_id(port, host), tcp_udp::address_check_id(port, host)]
    })
}
