//! Turns the IR into Envoy's resources. This is the only module that names them.
//!
//! ```text
//! ir::Listener, ir::Route ─► Port ─► listener, route table, TCP filters ─┐ need
//! ir::Backend, Endpoints, Secret ─► Pool ─► clusters, endpoints, secrets ◄┘
//! ```
//!
//! A fleet's snapshot holds its ports' resources and what those need from the pool, so it names
//! nothing that it lacks. Nothing here does I/O or reads a clock.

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

pub(crate) use cache::port::Port;
use cache::snapshot_builder::{Assembly, Pool};
pub(crate) use cluster::empty_endpoints;
pub(crate) use http::bridge as bridge_extension;
pub(crate) use listener::{
    drain::{Drain, drains},
    forwarded_headers::removed_headers,
    validation::{Suspect, TRIAL_PREFIX, trial_name},
};
use listener::{tcp_udp, telemetry, validation};
use proto::constraints::Culprit;
pub(crate) use proto::json;
pub(crate) use route::{
    host_routes::Site,
    paths::{PathChecks, Reason as PathReason},
};
use route::{scope, scope::Layout, shadowed};

use crate::{
    ir::{self, Changes, Item, Name, Slot},
    resource::Key,
    snapshot::{Fleets, Id, Resource, Type},
    status::Rejections,
};

#[derive(Default)]
pub(crate) struct Translator {
    pool: Pool,
    fleets: HashMap<Name, Fleet>,
    holds: HashMap<Name, usize>,
    /// The UIDs of the Gateways that fleets belong to, each with how many objects say so.
    owners: HashMap<Name, (Name, usize)>,
    confidential: HashMap<Name, usize>,
    /// The fleets that have changed since the last call of `publish`.
    touched: BTreeSet<Name>,
    published: Fleets,
}

#[derive(Default)]
struct Fleet {
    ports: BTreeMap<ir::Port, Port>,
    /// The port and the addresses on which it serves its metrics.
    metrics: Option<(u16, Vec<IpAddr>)>,
    assembly: Assembly,
}

impl Fleet {
    fn rebuild(&mut self, pool: &mut Pool) {
        for (id, resource) in self.ports.values_mut().flat_map(Port::rebuild) {
            self.assembly.put(&id, resource, pool);
        }
        self.ports.retain(|_, port| !port.is_empty());

        let listener = self.ports.values().flat_map(Port::listeners).next();
        let wanted =
            listener.and_then(|it| Some((it.fleet.metrics_port?, it.settings.addresses.clone())));
        if wanted != self.metrics {
            let gone = std::mem::replace(&mut self.metrics, wanted.clone());
            for (socket, is_wanted) in [(gone, false), (wanted, true)] {
                let Some((port, addresses)) = socket else { continue };
                let resource = telemetry::metrics_listener(port, &addresses);
                let id = Id::new(Type::Listener, resource.name.clone());
                self.assembly.put(&id, is_wanted.then_some(resource), pool);
            }
        }
    }
}

impl Translator {
    pub fn apply(&mut self, changes: &Changes) {
        for item in &changes.removed {
            match item {
                Item::Hold(fleet) => self.hold(fleet, -1),
                Item::Proxies(proxies) => self.note_owner(proxies, -1),
                Item::Listener(listener) => self.port(&listener.slot).remove_listener(listener),
                Item::Route(route) => self.port(&route.slot).remove_route(route),
                Item::Confidential(text) => count(&mut self.confidential, text, -1),
                _ => self.pool.remove(item),
            }
        }
        for item in &changes.added {
            match item {
                Item::Hold(fleet) => self.hold(fleet, 1),
                Item::Proxies(proxies) => self.note_owner(proxies, 1),
                Item::Listener(listener) => self.port(&listener.slot).add_listener(listener),
                Item::Route(route) => self.port(&route.slot).add_route(route),
                Item::Confidential(text) => count(&mut self.confidential, text, 1),
                _ => self.pool.add(item),
            }
        }
    }

    /// Encodes what has changed. Returns all snapshots, and the fleets that may differ in them.
    pub fn publish(&mut self) -> (&Fleets, BTreeSet<Name>) {
        let renewed = self.pool.take_renewed();
        let mut touched = std::mem::take(&mut self.touched);
        for (name, fleet) in &mut self.fleets {
            if touched.contains(name) {
                fleet.rebuild(&mut self.pool);
            }
            if fleet.assembly.renew(&renewed, &mut self.pool) {
                touched.insert(name.clone());
            }
        }

        for name in &touched {
            if self.fleets.get(name).is_some_and(|fleet| fleet.ports.is_empty()) {
                self.fleets.remove(name);
            }
            let published = &mut self.published.0;
            match self.fleets.get(name) {
                _ if self.holds.contains_key(name) => {
                    // What an earlier Gateway of this name had is not for the present one's proxies.
                    let owner = self.owners.get(name).map(|(uid, _)| uid);
                    published
                        .entry(name.clone())
                        .or_default()
                        .take_if(|it| it.owner.as_ref() != owner);
                }
                Some(fleet) => {
                    let mut snapshot = fleet.assembly.snapshot().clone();
                    snapshot.owner = self.owners.get(name).map(|(uid, _)| uid.clone());
                    published.insert(name.clone(), Some(Arc::new(snapshot)));
                }
                None => drop(published.remove(name)),
            }
        }
        (&self.published, touched)
    }

    /// The listeners of a fleet.
    pub fn listeners(&self, fleet: &str) -> impl Iterator<Item = &Arc<ir::Listener>> {
        self.ports(fleet).flat_map(Port::listeners)
    }

    /// The routes of a fleet.
    pub fn routes(&self, fleet: &str) -> impl Iterator<Item = &Arc<ir::Route>> {
        self.ports(fleet).flat_map(Port::routes)
    }

    /// Has the fleet's proxies check `suspects` without serving them, as a listener named `name`
    /// that binds no port. With no suspects, that listener goes.
    pub fn set_trial(&mut self, fleet: &Name, name: &Name, suspects: &[Suspect]) {
        let resource = (!suspects.is_empty()).then(|| validation::trial(name, suspects));
        if let Some(it) = self.fleets.get_mut(fleet) {
            it.assembly.put(&Id::new(Type::Listener, name.clone()), resource, &mut self.pool);
            self.touched.insert(fleet.clone());
        }
    }

    /// Serves `route` in place of the one with the same source, listener and hostnames.
    pub fn substitute(&mut self, route: &Arc<ir::Route>) {
        self.port(&route.slot).add_route(route);
    }

    /// Serves `listener` in place of the one at its slot.
    pub fn substitute_listener(&mut self, listener: &Arc<ir::Listener>) {
        self.port(&listener.slot).add_listener(listener);
    }

    /// What a fleet is not sent, because it breaks a constraint of Envoy's API.
    pub fn violations(&self, fleet: &str) -> Rejections {
        let mut all = Rejections::default();
        let message = |cause: &str| format!("Envoy would refuse it: {cause}");
        for violation in self.ports(fleet).flat_map(Port::violations) {
            match &violation.culprit {
                Culprit::Route(key) => all.objects.insert(key.clone(), message(&violation.cause)),
                Culprit::Listener(slot) => {
                    all.listeners.insert(slot.clone(), message(&violation.cause))
                }
            };
        }
        for (id, cause) in self.pool.violations() {
            let routes = self.routes(fleet).filter(|it| it.backends().contains(&&id.name));
            all.objects.extend(routes.map(|it| (it.source.clone(), message(cause))));
            let listeners = self.listeners(fleet).filter(|it| resources_of(it).contains(id));
            all.listeners.extend(listeners.map(|it| (it.slot.clone(), message(cause))));
        }
        all
    }

    /// The texts that must not be shown, also as they stand in a host, a pattern, a header or a query.
    pub fn confidential(&self) -> Vec<Name> {
        let spellings = self.confidential.keys().flat_map(|it| {
            let (lower, in_query) = (it.to_ascii_lowercase(), http::rewrite::encoded(it));
            [it.to_string(), lower, ir::Regex::escape(it), it.replace('%', "%%"), in_query]
        });
        BTreeSet::from_iter(spellings).into_iter().map(Name::from).collect()
    }

    /// What is accepted and yet worth a word: rules that no request can reach, and large tables.
    pub fn advice(&self) -> BTreeSet<(Key, String)> {
        let ports = self.fleets.values().flat_map(|fleet| fleet.ports.values());
        ports.flat_map(|port| shadowed::find(port).into_iter().chain(port.advice())).collect()
    }

    #[cfg(test)]
    pub fn retained(&self) -> usize {
        self.fleets.len()
            + self.holds.len()
            + self.owners.len()
            + self.confidential.len()
            + self.pool.retained()
    }

    /// Each port with its fleet, in order.
    pub fn all_ports(&self) -> impl Iterator<Item = (&Name, &Port)> {
        self.published.0.keys().flat_map(|fleet| self.ports(fleet).map(move |port| (fleet, port)))
    }

    pub fn is_on_hold(&self, fleet: &str) -> bool {
        self.holds.contains_key(fleet)
    }

    pub fn fleets(&self) -> &Fleets {
        &self.published
    }

    /// A backend, with its endpoints if it has them listed.
    pub fn backend(&self, name: &Name) -> Option<(&ir::Backend, Option<&ir::Endpoints>)> {
        let item = |kind| self.pool.item(&Id::new(kind, name.clone()));
        match (item(Type::Cluster)?, item(Type::Endpoints)) {
            (Item::Backend(backend), Some(Item::Endpoints(endpoints))) => {
                Some((backend, Some(endpoints)))
            }
            (Item::Backend(backend), _) => Some((backend, None)),
            _ => None,
        }
    }

    /// The certificates and authorities that some fleet is served.
    pub fn secrets(&self) -> impl Iterator<Item = &Arc<ir::Secret>> {
        let snapshots = self.published.0.values().flatten();
        let names = BTreeSet::from_iter(snapshots.flat_map(|it| it.of(Type::Secret).keys()));
        names.into_iter().filter_map(|name| {
            match self.pool.item(&Id::new(Type::Secret, name.clone()))? {
                Item::Secret(secret) => Some(secret),
                _ => None,
            }
        })
    }

    fn ports(&self, fleet: &str) -> impl Iterator<Item = &Port> + use<'_> {
        self.fleets.get(fleet).into_iter().flat_map(|fleet| fleet.ports.values())
    }

    fn port(&mut self, slot: &Slot) -> &mut Port {
        self.touched.insert(slot.fleet.clone());
        let fleet = self.fleets.entry(slot.fleet.clone()).or_default();
        fleet.ports.entry(slot.port).or_insert_with(|| Port::new(slot.port))
    }

    fn note_owner(&mut self, proxies: &ir::Proxies, step: isize) {
        let Some(uid) = &proxies.gateway_uid else { return };
        self.touched.insert(proxies.fleet.clone());
        let count =
            self.owners.remove(&proxies.fleet).map_or(0, |(_, it)| it).saturating_add_signed(step);
        self.owners.extend((count > 0).then(|| (proxies.fleet.clone(), (uid.clone(), count))));
    }

    fn hold(&mut self, fleet: &Name, step: isize) {
        self.touched.insert(fleet.clone());
        count(&mut self.holds, fleet, step);
    }
}

fn count(counts: &mut HashMap<Name, usize>, name: &Name, step: isize) {
    let count = counts.remove(name).unwrap_or(0).saturating_add_signed(step);
    counts.extend((count > 0).then(|| (name.clone(), count)));
}

/// Envoy's listener for the port that `listener` is on.
pub(crate) fn listener_id(listener: &ir::Listener) -> Id {
    Id::new(Type::Listener, listener::name(listener.slot.port, &listener.settings.addresses))
}

pub(crate) fn is_listener_of(id: &Id, port: ir::Port) -> bool {
    id.kind == Type::Listener && id.name.split('@').next() == Some(&port.to_string())
}

/// What an earlier process must have sent under this name, if the name tells.
pub(crate) fn recall(kind: Type, name: &Name) -> Option<Arc<Resource>> {
    match kind {
        Type::Cluster => cluster::recall(name),
        Type::Scope => name.contains('/').then(|| scope::scope(name.clone())),
        _ => None,
    }
}

fn layout_of(listener: &ir::Listener) -> Layout {
    Layout { port: listener.slot.port, scopes: listener.fleet.scopes }
}

/// Whether `id` holds what the HTTP routes of `port` have in common: a table, or the settings of
/// a discovered filter.
pub(crate) fn is_shared_by_routes(id: &Id, port: ir::Port) -> bool {
    match id.kind {
        Type::Routes => id.name.split('/').next() == Some(&http::versioned(port)),
        Type::Extension => http::discovered(port).any(|it| it == *id),
        _ => false,
    }
}

/// The resources whose refusal keeps `listener` from being programmed.
pub(crate) fn resources_of(listener: &ir::Listener) -> Vec<Id> {
    let Slot { port, host, .. } = &listener.slot;
    let mut all = vec![listener_id(listener)];
    if listener.traffic.is_stream() {
        all.push(tcp_udp::filter_id(*port, host));
    } else {
        let layout = layout_of(listener);
        let indices = layout.index_of(host).map_or(layout.indices(), |it| it..it + 1);
        let names = indices.map(|it| layout.name(it));
        all.extend(
            names.flat_map(|it| [Type::Routes, Type::Scope].map(|kind| Id::new(kind, it.clone()))),
        );
        all.extend(http::discovered(*port));
    }
    all.extend(listener.tls.iter().flat_map(tls::secrets_of));
    all
}

/// The network filters that hold `route`, if it is for streams.
pub(crate) fn filters_of(route: &ir::Route) -> impl Iterator<Item = Id> {
    let (port, hosts) = (route.slot.port, route.hosts.iter());
    let hosts = hosts.filter_map(|host| route.slot.host.intersect(host));
    hosts.flat_map(move |host| {
        [tcp_udp::filter_id(port, host), tcp_udp::address_check_id(port, host)]
    })
}
