//! One port of a fleet: which routes serve which hostname, and what has to be redone.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use ipnet::IpNet;

use super::route_tables::Tables;
use crate::{
    ir,
    ir::{Host, Listener, Route, Stream, Transport},
    resource::Key,
    shrink,
    snapshot::{Id, Resource, Type},
    translate::{
        http,
        http::Shared,
        layout_of, listener,
        listener::{StreamChain, tcp_udp},
        listener_id,
        proto::{
            constraints,
            constraints::{Culprit, Violation},
        },
        route::{host_routes::Site, table},
    },
};

/// The most senior first. Most hostnames have one.
type Routes = Vec<Arc<Route>>;

type Change = (Id, Option<Arc<Resource>>);

pub(crate) struct Port {
    pub id: ir::Port,
    listeners: BTreeMap<Host, Arc<Listener>>,
    /// By the listener's hostname, then by the route's own.
    routes: HashMap<Host, HashMap<Host, Routes>>,
    tables: Tables,
    shared: Shared,
    /// The hostnames that have a chain of their own for a stream, each with what its address
    /// rules bar, if it has any.
    streams: BTreeMap<Host, Option<Vec<IpNet>>>,
    /// What was left out for each hostname, and under `None` for the listener.
    violations: BTreeMap<Option<Host>, Vec<Violation>>,
    /// Every hostname that one of these covers has to be redone.
    stale: HashSet<Host>,
    listeners_changed: bool,
    /// That of Envoy's listener, while there is one.
    listener_id: Option<Id>,
}

impl Port {
    pub fn new(id: ir::Port) -> Self {
        Self {
            id,
            listeners: BTreeMap::new(),
            routes: HashMap::default(),
            tables: Tables::new(id),
            shared: Shared::default(),
            streams: BTreeMap::new(),
            violations: BTreeMap::new(),
            stale: HashSet::default(),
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
        self.stale.insert(listener.slot.host.clone());
        self.listeners_changed = true;
    }

    pub fn add_route(&mut self, route: &Arc<Route>) {
        let by_host = self.routes.entry(route.slot.host.clone()).or_default();
        for host in &route.hosts {
            let routes = by_host.entry(host.clone()).or_insert_with(|| Vec::with_capacity(1));
            match routes.binary_search_by_key(&&route.seniority, |it| &it.seniority) {
                Ok(at) => routes[at] = route.clone(),
                Err(at) => routes.insert(at, route.clone()),
            }
            self.stale.extend(route.slot.host.intersect(host).cloned());
        }
    }

    pub fn remove_route(&mut self, route: &Route) {
        let Some(by_host) = self.routes.get_mut(&route.slot.host) else { return };
        for host in &route.hosts {
            if let Some(routes) = by_host.get_mut(host) {
                routes.retain(|it| it.seniority != route.seniority);
                routes.is_empty().then(|| by_host.remove(host));
            }
            self.stale.extend(route.slot.host.intersect(host).cloned());
        }
        shrink::release(by_host);
        by_host.is_empty().then(|| self.routes.remove(&route.slot.host));
    }

    /// The most specific listener that covers `host`. No other takes its traffic.
    pub fn owner(&self, host: &Host) -> Option<&Listener> {
        host.covering().find_map(|wider| self.listeners.get(&wider)).map(|it| &**it)
    }

    /// Every hostname that a listener or a route names. Not each has a [`Site`].
    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.listeners.keys().chain(self.routes.values().flat_map(HashMap::keys))
    }

    /// What is served for `host`, unless a wider hostname's site says all there is to say.
    pub fn site<'p>(&'p self, host: &'p Host) -> Option<Site<'p>> {
        let listener = self.owner(host)?;
        let by_host = self.routes.get(&listener.slot.host);
        if listener.slot.host != *host && by_host.is_none_or(|it| !it.contains_key(host)) {
            return None;
        }
        let mut seen = HashSet::default();
        let groups = host.covering().filter_map(|wider| by_host?.get(&wider));
        let routes = groups.map(|routes| {
            routes.iter().filter(|route| seen.insert(&route.source)).map(|it| &**it).collect()
        });
        Some(Site { host, listener, routes: routes.collect() })
    }

    /// Returns the resources that changed; `None` for one that is gone.
    pub fn rebuild(&mut self) -> Vec<Change> {
        let mut listener_changed = std::mem::take(&mut self.listeners_changed);
        let layout = self.listeners().find(|it| !it.traffic.is_stream()).map(|it| layout_of(it));
        let (mut shared_changed, mut changed) = (listener_changed, self.tables.arrange(layout));
        let listener_id = self.listeners().next().map(|it| listener_id(it));
        let replaced = std::mem::replace(&mut self.listener_id, listener_id);
        changed.extend(
            replaced.filter(|it| Some(it) != self.listener_id.as_ref()).map(|it| (it, None)),
        );
        for host in self.take_stale() {
            let site = self.site(&host);
            let stream_site = site.as_ref().filter(|it| it.listener.traffic.is_stream());
            let mut virtual_host = site.as_ref().and_then(|site| match stream_site {
                None => Some(table::virtual_host(site)),
                // Requests for a TLS listener's hostname can arrive through an HTTPS listener.
                Some(_) => (self.id.transport == Transport::Tls && site.listener.slot.host == host)
                    .then(|| table::misdirected(&host)),
            });
            let (resources, violation) = self.checked_stream_resources(&host, stream_site);
            let chain =
                stream_site.map(|it| tcp_udp::barred(it.stream().filter(|_| violation.is_none())));
            changed.extend(resources);
            let of_rules =
                virtual_host.iter_mut().flat_map(|it| std::mem::take(&mut it.violations));
            self.note(Some(host.clone()), of_rules.chain(violation).collect());
            listener_changed |= chain
                != match &chain {
                    Some(barred) => self.streams.insert(host.clone(), barred.clone()),
                    None => self.streams.remove(&host),
                };
            shared_changed |=
                virtual_host.as_ref().is_some_and(|it| self.shared.count(&it.shared, 1));
            let before = self.tables.put(host, virtual_host.map(Box::new));
            shared_changed |= before.is_some_and(|it| self.shared.count(&it.shared, -1));
        }
        changed.extend(self.tables.rebuild());
        if shared_changed {
            let resources = self.shared.resources(self.id).map(|it| layout.map(|_| it));
            changed.extend(http::discovered(self.id).zip(resources));
        }
        if listener_changed && self.id.transport != Transport::Udp {
            let (listener, violations) = self.checked_tcp_listener();
            self.note(None, violations);
            changed.extend(self.listener_id.clone().map(|it| (it, listener)));
        }
        changed
    }

    /// What has been left out, because Envoy would refuse it.
    pub fn violations(&self) -> impl Iterator<Item = &Violation> {
        self.violations.values().flatten()
    }

    fn note(&mut self, host: Option<Host>, violations: Vec<Violation>) {
        self.violations.remove(&host);
        self.violations.extend((!violations.is_empty()).then_some((host, violations)));
    }

    /// A UDP port's listener, or else the filters of the chain for `host`.
    fn stream_resources(
        &self,
        host: &Host,
        site: Option<&Site<'_>>,
        stream: Option<&Stream>,
    ) -> Vec<Change> {
        match self.id.transport {
            Transport::Http => Vec::new(),
            Transport::Udp => {
                let listener = site.map(|it| tcp_udp::udp_listener(it, stream));
                Vec::from_iter(self.listener_id.clone().map(|it| (it, listener)))
            }
            Transport::Tcp | Transport::Tls => vec![
                (
                    tcp_udp::address_check_id(self.id, host),
                    site.and_then(|it| tcp_udp::address_check(it, stream)),
                ),
                (tcp_udp::filter_id(self.id, host), site.map(|it| tcp_udp::tcp_filter(it, stream))),
            ],
        }
    }

    fn checked_stream_resources(
        &self,
        host: &Host,
        site: Option<&Site<'_>>,
    ) -> (Vec<Change>, Option<Violation>) {
        let resources = self.stream_resources(host, site, site.and_then(Site::stream));
        let cause = resources
            .iter()
            .find_map(|(id, it)| constraints::check(id.kind, &it.as_ref()?.bytes).err());
        match cause.zip(site.and_then(Site::stream_route)) {
            None => (resources, None),
            Some((cause, route)) => {
                let violation = Violation { culprit: Culprit::Route(route.source.clone()), cause };
                (self.stream_resources(host, site, None), Some(violation))
            }
        }
    }

    /// A word on the count of scopes, to the owner of the first listener.
    pub fn advice(&self) -> Option<(Key, String)> {
        Some((self.listeners().next()?.source.clone(), self.tables.advice()?))
    }

    fn take_stale(&mut self) -> BTreeSet<Host> {
        let stale = std::mem::take(&mut self.stale);
        let mut hosts: BTreeSet<_> = stale.iter().cloned().collect();
        // Only a wildcard makes it necessary to look at every hostname.
        if !stale.iter().all(Host::is_exact) {
            let known = self.hosts().chain(self.tables.hosts()).chain(self.streams.keys());
            hosts.extend(known.filter(|it| it.covering().any(|it| stale.contains(&it))).cloned());
        }
        hosts
    }

    fn checked_tcp_listener(&self) -> (Option<Arc<Resource>>, Vec<Violation>) {
        let whole = (!self.listeners.is_empty()).then(|| self.tcp_listener(|_| true));
        if whole.iter().all(|it| constraints::check(Type::Listener, &it.bytes).is_ok()) {
            return (whole, Vec::new());
        }
        let violations = self.listeners().filter_map(|listener| {
            let alone = self.tcp_listener(|it| it.slot == listener.slot);
            let cause = constraints::check(Type::Listener, &alone.bytes).err()?;
            Some(Violation { culprit: Culprit::Listener(listener.slot.clone()), cause })
        });
        let violations = Vec::from_iter(violations);
        let is_kept = |it: &Listener| {
            violations.iter().all(|bad| bad.culprit != Culprit::Listener(it.slot.clone()))
        };
        let has_any = self.listeners().any(|it| is_kept(it));
        (has_any.then(|| self.tcp_listener(is_kept)), violations)
    }

    /// Where a chain is left out, a wider HTTPS listener answers its requests with 421.
    fn tcp_listener(&self, is_kept: impl Fn(&Listener) -> bool) -> Arc<Resource> {
        let http =
            self.listeners().map(|it| &**it).filter(|it| !it.traffic.is_stream() && is_kept(it));
        let streams = self.streams.iter().filter_map(|(host, barred)| {
            Some(StreamChain {
                host,
                listener: self.owner(host).filter(|it| is_kept(it))?,
                barred: barred.as_deref(),
            })
        });
        listener::tcp(self.id, http, streams).encode()
    }
}
