//! One port of a fleet: which routes serve which hostname, and what has to be redone.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};

use super::{
    filter::{self, Shared},
    id_of, layout_of, listener, stream, table,
    tables::Tables,
};
use crate::{
    ir::{self, Host, Listener, Route, Traffic, Transport},
    resource::Key,
    slack,
    snapshot::{Id, Resource, Type},
};

/// The most senior first. Most hostnames have one.
type Routes = Vec<Arc<Route>>;

pub(crate) struct Port {
    pub id: ir::Port,
    listeners: BTreeMap<Host, Arc<Listener>>,
    /// By the listener's hostname, then by the route's own.
    routes: HashMap<Host, HashMap<Host, Routes>>,
    tables: Tables,
    shared: Shared,
    /// The hostnames that have a chain of their own for a stream.
    streams: BTreeSet<Host>,
    /// Every hostname that one of these covers has to be redone.
    stale: HashSet<Host>,
    listeners_changed: bool,
}

/// What is served for one hostname.
pub(crate) struct Site<'p> {
    pub host: &'p Host,
    pub listener: &'p Listener,
    /// In groups by their own hostname, the most specific first; within each, the most senior.
    pub routes: Vec<Vec<&'p Route>>,
}

impl Port {
    pub fn new(id: ir::Port) -> Self {
        Self {
            id,
            listeners: BTreeMap::new(),
            routes: HashMap::default(),
            tables: Tables::new(id),
            shared: Shared::default(),
            streams: BTreeSet::new(),
            stale: HashSet::default(),
            listeners_changed: false,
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
        slack::release(by_host);
        by_host.is_empty().then(|| self.routes.remove(&route.slot.host));
    }

    /// The most specific listener that covers `host`. No other takes its traffic.
    pub fn owner(&self, host: &Host) -> Option<&Listener> {
        host.covering().find_map(|wider| self.listeners.get(&wider)).map(|it| &**it)
    }

    /// Every hostname that a listener or a route names. Not each has a [`Site`].
    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        let barred = self.listeners().flat_map(|listener| &listener.barred);
        self.listeners.keys().chain(barred).chain(self.routes.values().flat_map(HashMap::keys))
    }

    /// What is served for `host`, unless a wider hostname's site says all there is to say.
    pub fn site<'p>(&'p self, host: &'p Host) -> Option<Site<'p>> {
        let listener = self.owner(host)?;
        let by_host = self.routes.get(&listener.slot.host);
        let is_named = listener.slot.host == *host || listener.barred.contains(host);
        if !is_named && by_host.is_none_or(|it| !it.contains_key(host)) {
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
    pub fn rebuild(&mut self) -> Vec<(Id, Option<Arc<Resource>>)> {
        let mut listener_changed = std::mem::take(&mut self.listeners_changed);
        let layout =
            self.listeners().find(|it| it.traffic != Traffic::Stream).map(|it| layout_of(it));
        let (mut shared_changed, mut changed) = (listener_changed, self.tables.arrange(layout));
        for host in self.take_stale() {
            let site = self.site(&host);
            let is_stream = site.as_ref().is_some_and(|it| it.listener.traffic == Traffic::Stream);
            let virtual_host = site.as_ref().and_then(|site| match is_stream {
                false => Some(table::virtual_host(site)),
                // Requests for a TLS listener's hostname can arrive through an HTTPS listener.
                true => (self.id.transport == Transport::Tls && site.listener.slot.host == host)
                    .then(|| table::misdirected(&host)),
            });
            if self.id.transport == Transport::Udp {
                changed.push((
                    id_of(Type::Listener, self.id),
                    site.as_ref().map(stream::udp_listener),
                ));
                continue;
            }
            let filter = site.as_ref().filter(|_| is_stream).map(stream::tcp_filter);
            changed.push((stream::filter_id(self.id, &host), filter));

            listener_changed |= if is_stream {
                self.streams.insert(host.clone())
            } else {
                self.streams.remove(&host)
            };
            shared_changed |=
                virtual_host.as_ref().is_some_and(|it| self.shared.count(&it.shared, 1));
            let before = self.tables.put(host, virtual_host.map(Box::new));
            shared_changed |= before.is_some_and(|it| self.shared.count(&it.shared, -1));
        }
        changed.extend(self.tables.rebuild());
        if shared_changed {
            let resources = self.shared.resources(self.id).map(|it| layout.map(|_| it));
            changed.extend(filter::discovered(self.id).zip(resources));
        }
        if listener_changed && self.id.transport != Transport::Udp {
            changed.push((id_of(Type::Listener, self.id), self.tcp_listener()));
        }
        changed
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
            let known = self.hosts().chain(self.tables.hosts()).chain(&self.streams);
            hosts.extend(known.filter(|it| it.covering().any(|it| stale.contains(&it))).cloned());
        }
        hosts
    }

    fn tcp_listener(&self) -> Option<Arc<Resource>> {
        let http = self.listeners().filter(|it| it.traffic != Traffic::Stream).map(|it| &**it);
        let streams = self.streams.iter().filter_map(|host| Some((host, self.owner(host)?)));
        Some(listener::tcp(self.id, &self.listeners().next()?.options, http, streams))
    }
}

impl Site<'_> {
    /// The matches of the HTTP rules, in the order in which they are tried.
    pub fn matches(&self) -> Vec<(&Route, &ir::Rule, &ir::Match)> {
        let mut all = Vec::new();
        for group in &self.routes {
            let start = all.len();
            for route in group {
                let ir::Rules::Http(rules) = &route.rules else { continue };
                let matches =
                    rules.iter().flat_map(|rule| rule.matches.iter().map(move |it| (rule, it)));
                all.extend(matches.map(|(rule, it)| (*route, rule, it)));
            }
            // A stable sort: ties stay in the order of seniority, and then of the rules.
            all[start..].sort_by_cached_key(|(_, _, it)| it.precedence());
        }
        all
    }

    /// The one route that takes the connections or datagrams.
    pub fn stream_route(&self) -> Option<&Route> {
        self.routes.iter().flatten().next().copied()
    }
}
