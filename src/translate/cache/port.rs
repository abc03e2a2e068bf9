//! The translation state of one port of a fleet. [`PortState`] indexes the port's listeners and
//! routes by hostname, tracks which hostnames have changed, and re-encodes only those.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use ipnet::IpNet;

use super::route_tables::RouteTables;
use crate::{
    ir,
    ir::{Host, Listener, Route, Stream, Transport},
    resource::Key,
    shrink,
    snapshot::{Resource, ResourceId, ResourceType},
    translate::{
        http,
        http::EcdsFeatures,
        listener,
        listener::{StreamChain, tcp_udp},
        listener_id,
        proto::{
            constraints,
            constraints::{Violation, ViolationSource},
        },
        route::{host_routes::HostRoutes, table},
        route_table_layout,
    },
};

/// The routes of one hostname, oldest first. Most hostnames have only one.
type RoutesOldestFirst = Vec<Arc<Route>>;

/// A resource's ID with its new content, or with `None` if the resource was removed.
type ResourceChange = (ResourceId, Option<Arc<Resource>>);

/// The IR listeners and routes of one port, which together become one Envoy listener.
pub(crate) struct PortState {
    pub id: ir::Port,
    listeners: BTreeMap<Host, Arc<Listener>>,
    /// Indexed by the listener's hostname, then by the route's own hostname.
    routes: HashMap<Host, HashMap<Host, RoutesOldestFirst>>,
    tables: RouteTables,
    ecds_features: EcdsFeatures,
    /// The hostnames that have their own TCP proxy filter chain. The value lists the denied client
    /// CIDR ranges, and is `None` if the hostname has no address rules.
    stream_chains: BTreeMap<Host, Option<Vec<IpNet>>>,
    /// The constraint violations of each hostname. Those of the Envoy listener are under `None`.
    violations: BTreeMap<Option<Host>, Vec<Violation>>,
    /// The hostnames to rebuild. A wildcard stands for every hostname that it covers.
    stale_hosts: HashSet<Host>,
    listeners_changed: bool,
    /// The ID of the port's Envoy listener, or `None` while the port has no listeners.
    listener_id: Option<ResourceId>,
}

impl PortState {
    pub fn new(id: ir::Port) -> Self {
        Self {
            id,
            listeners: BTreeMap::new(),
            routes: HashMap::default(),
            tables: RouteTables::new(id),
            ecds_features: EcdsFeatures::default(),
            stream_chains: BTreeMap::new(),
            violations: BTreeMap::new(),
            stale_hosts: HashSet::default(),
            listeners_changed: false,
            listener_id: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.listeners.is_empty() && self.routes.is_empty()
    }

    pub fn listeners(&self) -> impl Iterator<Item = &Arc<Listener>> {
        self.listeners.values()
    }

    /// Each route once, in no particular order.
    pub fn routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        let by_host = self.routes.values().flatten();
        by_host.flat_map(|(host, routes)| routes.iter().filter(move |it| it.hosts[0] == *host))
    }

    pub fn add_listener(&mut self, listener: &Arc<Listener>) {
        self.remove_listener(listener);
        self.listeners.insert(listener.slot.host.clone(), listener.clone());
    }

    pub fn remove_listener(&mut self, listener: &Listener) {
        self.listeners.remove(&listener.slot.host);
        self.stale_hosts.insert(listener.slot.host.clone());
        self.listeners_changed = true;
    }

    pub fn add_route(&mut self, route: &Arc<Route>) {
        let by_host = self.routes.entry(route.slot.host.clone()).or_default();
        for host in &route.hosts {
            let routes = by_host.entry(host.clone()).or_insert_with(|| Vec::with_capacity(1));
            match routes.binary_search_by_key(&&route.creation_order, |it| &it.creation_order) {
                Ok(at) => routes[at] = route.clone(),
                Err(at) => routes.insert(at, route.clone()),
            }
            self.stale_hosts.extend(route.slot.host.intersect(host).cloned());
        }
    }

    pub fn remove_route(&mut self, route: &Route) {
        let Some(by_host) = self.routes.get_mut(&route.slot.host) else { return };
        for host in &route.hosts {
            if let Some(routes) = by_host.get_mut(host) {
                routes.retain(|it| it.creation_order != route.creation_order);
                routes.is_empty().then(|| by_host.remove(host));
            }
            self.stale_hosts.extend(route.slot.host.intersect(host).cloned());
        }
        shrink::shrink_if_sparse(by_host);
        by_host.is_empty().then(|| self.routes.remove(&route.slot.host));
    }

    /// The most specific listener that covers `host`. Only that listener receives its traffic.
    pub fn listener_for(&self, host: &Host) -> Option<&Listener> {
        host.covering_hosts().find_map(|wider| self.listeners.get(&wider)).map(|it| &**it)
    }

    /// Every hostname of a listener or a route. Some of them have no [`HostRoutes`].
    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.listeners.keys().chain(self.routes.values().flat_map(HashMap::keys))
    }

    /// The listener and routes that serve `host`. Returns `None` if no listener covers `host`, or
    /// if it has no listener or route of its own and so is served like a wider hostname.
    pub fn host_routes<'p>(&'p self, host: &'p Host) -> Option<HostRoutes<'p>> {
        let listener = self.listener_for(host)?;
        let by_host = self.routes.get(&listener.slot.host);
        if listener.slot.host != *host && by_host.is_none_or(|it| !it.contains_key(host)) {
            return None;
        }
        let mut seen = HashSet::default();
        let groups = host.covering_hosts().filter_map(|wider| by_host?.get(&wider));
        let routes = groups.map(|routes| {
            routes.iter().filter(|route| seen.insert(&route.source)).map(|it| &**it).collect()
        });
        Some(HostRoutes { host, listener, routes: routes.collect() })
    }

    /// Re-encodes the stale hostnames, and returns the resources that may have changed.
    pub fn rebuild(&mut self) -> Vec<ResourceChange> {
        let mut listener_changed = std::mem::take(&mut self.listeners_changed);
        let layout =
            self.listeners().find(|it| !it.traffic.is_stream()).map(|it| route_table_layout(it));
        let (mut ecds_changed, mut changed) = (listener_changed, self.tables.set_layout(layout));
        let listener_id = self.listeners().next().map(|it| listener_id(it));
        let replaced = std::mem::replace(&mut self.listener_id, listener_id);
        changed.extend(
            replaced.filter(|it| Some(it) != self.listener_id.as_ref()).map(|it| (it, None)),
        );
        for host in self.take_stale() {
            let host_routes = self.host_routes(&host);
            let stream_routes = host_routes.as_ref().filter(|it| it.listener.traffic.is_stream());
            let mut virtual_host =
                host_routes.as_ref().and_then(|host_routes| match stream_routes {
                    None => Some(table::virtual_host(host_routes)),
                    // Requests for a TLS listener's hostname can arrive through an HTTPS listener.
                    Some(_) => (self.id.transport == Transport::Tls
                        && host_routes.listener.slot.host == host)
                        .then(|| table::misdirected_virtual_host(&host)),
                });
            let (resources, violation) = self.checked_stream_resources(&host, stream_routes);
            let chain = stream_routes
                .map(|it| tcp_udp::denied_ranges(it.stream().filter(|_| violation.is_none())));
            changed.extend(resources);
            let rule_violations =
                virtual_host.iter_mut().flat_map(|it| std::mem::take(&mut it.violations));
            self.set_violations(Some(host.clone()), rule_violations.chain(violation).collect());
            listener_changed |= chain
                != match &chain {
                    Some(denied_ranges) => {
                        self.stream_chains.insert(host.clone(), denied_ranges.clone())
                    }
                    None => self.stream_chains.remove(&host),
                };
            ecds_changed |= virtual_host
                .as_ref()
                .is_some_and(|it| self.ecds_features.adjust_ref_counts(&it.ecds_features, 1));
            let before = self.tables.put(host, virtual_host.map(Box::new));
            ecds_changed |= before
                .is_some_and(|it| self.ecds_features.adjust_ref_counts(&it.ecds_features, -1));
        }
        changed.extend(self.tables.rebuild());
        if ecds_changed {
            let resources = self.ecds_features.resources(self.id).map(|it| layout.map(|_| it));
            changed.extend(http::ecds_ids(self.id).zip(resources));
        }
        if listener_changed && self.id.transport != Transport::Udp {
            let (listener, violations) = self.checked_tcp_listener();
            self.set_violations(None, violations);
            changed.extend(self.listener_id.clone().map(|it| (it, listener)));
        }
        changed
    }

    /// The routes and listeners that were left out because Envoy would reject them.
    pub fn violations(&self) -> impl Iterator<Item = &Violation> {
        self.violations.values().flatten()
    }

    fn set_violations(&mut self, host: Option<Host>, violations: Vec<Violation>) {
        self.violations.remove(&host);
        self.violations.extend((!violations.is_empty()).then_some((host, violations)));
    }

    /// The Envoy listener if the port is UDP, otherwise the ECDS configs of the network filters in
    /// the filter chain for `host`.
    fn stream_resources(
        &self,
        host: &Host,
        host_routes: Option<&HostRoutes<'_>>,
        stream: Option<&Stream>,
    ) -> Vec<ResourceChange> {
        match self.id.transport {
            Transport::Http => Vec::new(),
            Transport::Udp => {
                let listener = host_routes.map(|it| tcp_udp::udp_listener(it, stream));
                Vec::from_iter(self.listener_id.clone().map(|it| (it, listener)))
            }
            Transport::Tcp | Transport::Tls => vec![
                (
                    tcp_udp::address_check_id(self.id, host),
                    host_routes.and_then(|it| tcp_udp::address_check(it, stream)),
                ),
                (
                    tcp_udp::tcp_proxy_id(self.id, host),
                    host_routes.map(|it| tcp_udp::tcp_proxy_config(it, stream)),
                ),
            ],
        }
    }

    /// Like [`Self::stream_resources`], but if the result violates a constraint of Envoy's API,
    /// returns resources that drop all traffic, and the violation.
    fn checked_stream_resources(
        &self,
        host: &Host,
        host_routes: Option<&HostRoutes<'_>>,
    ) -> (Vec<ResourceChange>, Option<Violation>) {
        let resources =
            self.stream_resources(host, host_routes, host_routes.and_then(HostRoutes::stream));
        let cause = resources
            .iter()
            .find_map(|(id, it)| constraints::check(id.kind, &it.as_ref()?.bytes).err());
        match cause.zip(host_routes.and_then(HostRoutes::stream_route)) {
            None => (resources, None),
            Some((cause, route)) => {
                let violation =
                    Violation { source: ViolationSource::Route(route.source.clone()), cause };
                (self.stream_resources(host, host_routes, None), Some(violation))
            }
        }
    }

    /// A recommendation for `routeScopes`, with the key of the object that owns the first listener.
    pub fn route_scopes_note(&self) -> Option<(Key, String)> {
        Some((self.listeners().next()?.source.clone(), self.tables.route_scopes_note()?))
    }

    /// Returns and clears the hostnames to rebuild, including all that a stale wildcard covers.
    fn take_stale(&mut self) -> BTreeSet<Host> {
        let stale = std::mem::take(&mut self.stale_hosts);
        let mut hosts: BTreeSet<_> = stale.iter().cloned().collect();
        // Only a wildcard makes it necessary to look at every hostname.
        if !stale.iter().all(Host::is_exact) {
            let known = self.hosts().chain(self.tables.hosts()).chain(self.stream_chains.keys());
            hosts.extend(
                known.filter(|it| it.covering_hosts().any(|it| stale.contains(&it))).cloned(),
            );
        }
        hosts
    }

    /// The Envoy listener, without the filter chains that violate a constraint of Envoy's API.
    fn checked_tcp_listener(&self) -> (Option<Arc<Resource>>, Vec<Violation>) {
        let whole = (!self.listeners.is_empty()).then(|| self.tcp_listener(|_| true));
        if whole.iter().all(|it| constraints::check(ResourceType::Listener, &it.bytes).is_ok()) {
            return (whole, Vec::new());
        }
        let violations = self.listeners().filter_map(|listener| {
            let alone = self.tcp_listener(|it| it.slot == listener.slot);
            let cause = constraints::check(ResourceType::Listener, &alone.bytes).err()?;
            Some(Violation { source: ViolationSource::Listener(listener.slot.clone()), cause })
        });
        let violations = Vec::from_iter(violations);
        let is_kept = |it: &Listener| {
            violations.iter().all(|bad| bad.source != ViolationSource::Listener(it.slot.clone()))
        };
        let has_any = self.listeners().any(|it| is_kept(it));
        (has_any.then(|| self.tcp_listener(is_kept)), violations)
    }

    /// Encodes the Envoy listener with the filter chains of the listeners that `is_kept` selects.
    /// If a chain is left out, an HTTPS listener with a wider hostname answers its requests with
    /// 421.
    fn tcp_listener(&self, is_kept: impl Fn(&Listener) -> bool) -> Arc<Resource> {
        let http =
            self.listeners().map(|it| &**it).filter(|it| !it.traffic.is_stream() && is_kept(it));
        let streams = self.stream_chains.iter().filter_map(|(host, denied_ranges)| {
            Some(StreamChain {
                host,
                listener: self.listener_for(host).filter(|it| is_kept(it))?,
                denied_ranges: denied_ranges.as_deref(),
            })
        });
        listener::tcp_listener(self.id, http, streams).encode()
    }
}
