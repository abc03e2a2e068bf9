//! Follows a request the way that Envoy would: port, handshake, path, host, rule, backends.
//! It goes by the same sites and the same order of matches that the route tables are made of.

mod action;
mod near_misses;
mod request;

use std::cmp::Reverse;

pub(crate) use request::Request;

use super::{describe, pb, status::findings};
use crate::{
    ir::{self, FeatureType, Host, Listener, Name, Route, Traffic, Transport},
    pipeline::Model,
    resource::Key,
    translate::{PathChecks, Port, Site},
};

const MOST_MISSES: usize = 12;

pub(crate) fn explain(model: &Model, request: &Request) -> pb::Explanation {
    let ports = model.translator.all_ports().filter(|(fleet, port)| {
        port.id.number == request.port
            && port.id.transport != Transport::Udp
            && request.fleet.as_ref().is_none_or(|it| it == &***fleet)
    });
    let mut walks: Vec<_> =
        ports.map(|(fleet, port)| Walk::new(model, request).through(fleet, port)).collect();
    walks.sort_by_key(|walk| Reverse(walk.fit()));
    let mut walks = walks.into_iter();
    let mut best = walks.next().unwrap_or_else(|| Walk::new(model, request).nowhere());
    for rival in walks.filter(|it| it.out.route.is_some()) {
        let text = format!("the fleet {} would take it too, at its own address", rival.out.fleet());
        best.miss(rival.route, text);
    }
    best.note_refused();
    best.finish()
}

struct Walk<'w> {
    model: &'w Model,
    request: &'w Request,
    listener: Option<&'w Listener>,
    route: Option<Key>,
    out: pb::Explanation,
}

impl<'w> Walk<'w> {
    fn new(model: &'w Model, request: &'w Request) -> Self {
        Self { model, request, listener: None, route: None, out: pb::Explanation::default() }
    }

    fn nowhere(mut self) -> Self {
        let Request { port, fleet, .. } = self.request;
        let ports = self
            .model
            .translator
            .all_ports()
            .filter(|(name, _)| fleet.as_ref().is_none_or(|it| it == &***name));
        let open = std::collections::BTreeSet::from_iter(ports.map(|(_, it)| it.id));
        let mut listeners =
            self.model.translator.all_ports().flat_map(|(_, it)| it.listeners().next());
        self.out.summary = match fleet {
            _ if listeners.any(|it| it.fleet.metrics_port == Some(*port)) => {
                format!("Port {port} serves only the proxies' /metrics")
            }
            Some(fleet) if open.is_empty() => {
                format!("No connection: there is no fleet {fleet} with a listener")
            }
            None if open.is_empty() => "No connection: no listener is served".into(),
            _ => format!(
                "No connection: no listener has TCP port {port}. There are {}",
                describe::list(open)
            ),
        };
        self
    }

    fn through(mut self, fleet: &Name, port: &'w Port) -> Self {
        self.out.fleet = Some(fleet.to_string());
        self.out.summary = self.connect(port);
        self
    }

    /// Where several fleets have the port: the one at the URL's address, or else with most to say.
    fn fit(&self) -> impl Ord + use<> {
        let gateway = self.listener.and_then(|it| self.model.board.rows().get(&it.gateway));
        let is_addressed = gateway
            .iter()
            .flat_map(|it| &it.status.addresses)
            .any(|it| it.value == self.request.address);
        (is_addressed, self.route.is_some(), self.listener.map(|it| it.slot.host.as_str().len()))
    }

    /// This and all that it calls return the summary.
    fn connect(&mut self, port: &'w Port) -> String {
        let (number, server_name) = (port.id.number, self.request.server_name());
        let bound = port.listeners().next().map_or(&[][..], |it| &it.settings.addresses);
        if let Some(address) = self.request.ip_address()
            && !bound.is_empty()
            && !bound.iter().any(|it| *it == address || it.is_unspecified())
        {
            return format!(
                "No connection: port {number} is bound only on {}",
                describe::list(bound)
            );
        }
        let chain = match (port.id.transport, self.request.is_secure) {
            (Transport::Http, false) => return self.receive(port, None),
            (Transport::Http, true) => {
                return format!("No connection: port {number} speaks plain HTTP");
            }
            (Transport::Tls, false) => return format!("No connection: port {number} speaks TLS"),
            _ => server_name.covering().find(|host| {
                let is_stream = |it: &Listener| it.traffic.is_stream();
                port.site(host).is_some_and(|site| is_stream(site.listener))
                    || port.listeners().any(|it| !is_stream(it) && it.server_name() == host)
            }),
        };
        let Some(chain) = chain else {
            let hosts = describe::list(port.listeners().map(|it| &it.slot.host).take(MOST_MISSES));
            return format!(
                "No connection: no listener of port {number} is for the server name {}. There are {hosts}",
                self.request.address
            );
        };
        match (port.owner(&chain), port.site(&chain)) {
            (Some(listener), Some(site)) if listener.traffic.is_stream() => {
                self.enter(listener);
                self.stream(&site)
            }
            _ => self.receive(port, Some(&chain)),
        }
    }

    /// `chain` is the hostname that the handshake has chosen.
    fn receive(&mut self, port: &'w Port, chain: Option<&Host>) -> String {
        let (request, host) = (self.request, self.request.host());
        if request.raw_path.contains("%00") {
            return self.answer(400, "the path has a null byte".into());
        }
        if request.path != request.raw_path {
            self.step("path", None, format!("is normalised to {}", request.path));
        }
        let Some(listener) = port.owner(&host) else {
            for listener in port.listeners() {
                self.miss(
                    Some(listener.source.clone()),
                    format!("listener {} is for {}", listener.name, listener.slot.host),
                );
            }
            return self.answer(
                404,
                format!("no listener of port {} is for the host {host}", request.port),
            );
        };
        self.enter(listener);
        if let Some(chain) =
            chain.filter(|it| listener.traffic.is_stream() || listener.server_name() != *it)
        {
            let why = format!(
                "the host {host} belongs to listener {}, and the handshake chose that for {chain}",
                listener.name
            );
            return self.answer(421, why);
        }
        if let Some(protocol) = request.refused_upgrade() {
            return self.answer(
                403,
                format!("it asks for an upgrade to {protocol}, and only WebSocket is served"),
            );
        }
        if listener.settings.cdn_id.as_ref().is_some_and(|it| request.has_passed(it)) {
            return self
                .answer(508, "its CDN-Loop header says that it has been here before".into());
        }
        let named = host.covering().find(|it| port.site(it).is_some()).unwrap_or(host.clone());
        let site = port.site(&named).expect("a listener's own hostname has a site");
        let (Traffic::Http(checks), None) = (&listener.traffic, site.closed_by()) else {
            self.note_failures(site.closed_by().map_or(&listener.source, |it| &it.source));
            return self.answer(500, "a listener for this host has checks, and is broken".into());
        };
        for check in checks {
            self.step("check", Some(&listener.source), check.describe());
        }
        self.route(port, &site)
    }

    fn route(&mut self, port: &Port, site: &Site<'_>) -> String {
        let matches = site.matches();
        let trusts_hops = site.listener.settings.trusted_hops > 0;
        let position =
            matches.iter().position(|(.., it)| self.request.mismatches(it, trusts_hops).is_empty());
        let first = position.map(|at| &matches[at]);
        let Request { method, path, query, .. } = self.request;
        let paths = PathChecks::new(&site.listener.traffic, &matches);
        if let Some(reason) = paths.refusal(position, method, &format!("{path}{query}")) {
            return self.answer(400, describe::path_refusal(reason));
        }
        let is_not_found = |rule: &ir::Rule| {
            matches!(rule.shares[0].action, ir::Action::Respond { status: 404, .. })
        };
        let winner =
            first.filter(|(route, rule, _)| !(self.model.is_built_in(route) && is_not_found(rule)));
        self.note_rivals(&matches, first, winner.is_some(), trusts_hops);
        self.note_other_hosts(port, site, winner.is_some());
        let Some((route, rule, wanted)) = winner else {
            let (listener, host) = (&site.listener.name, self.request.host());
            if matches.is_empty() && self.out.near_misses.is_empty() {
                self.note_hosts(port, site.listener);
            }
            return self.answer(
                404,
                match matches.len() {
                    0 => format!("listener {listener} has no route for the host {host}"),
                    _ => format!("no rule for the host {host} on listener {listener} matches"),
                },
            );
        };
        if !self.model.is_built_in(route) {
            self.take(route);
        }
        self.out.rule = Some(rule.name.to_string());
        self.step(
            "rule",
            Some(&route.source),
            format!("{}: {}", rule.name, describe::wanted(wanted)),
        );
        self.act(site, route, rule, wanted)
    }

    fn stream(&mut self, site: &Site<'_>) -> String {
        let Some(route) = site.stream_route() else {
            return format!(
                "The connection is closed: listener {} has no route for it",
                site.listener.name
            );
        };
        self.take(route);
        for loser in site.routes.iter().flatten().skip(1) {
            self.miss(
                Some(loser.source.clone()),
                format!("{} is older or more specific, and takes all connections", route.source),
            );
        }
        let Some(ir::Stream { backends, features }) =
            site.stream().filter(|it| !it.backends.is_empty())
        else {
            self.note_failures(&route.source);
            return format!(
                "The connection is closed: {} has no backend that it may reach",
                route.source
            );
        };
        for (sort, text) in features.iter().map(describe::feature) {
            self.step(sort, Some(&route.source), text);
        }
        let total = backends.iter().map(|(weight, _)| u64::from(*weight)).sum();
        for (weight, name) in backends {
            self.backend(route, name, (*weight, total), Default::default());
        }
        format!("The connection goes to {}", describe::backends(backends))
    }

    fn enter(&mut self, listener: &'w Listener) {
        self.listener = Some(listener);
        (self.out.gateway, self.out.listener) =
            (Some(listener.gateway.path()), Some(listener.name.to_string()));
        self.step("gateway", Some(&listener.gateway), listener.gateway.path());
        self.step(
            "listener",
            Some(&listener.source),
            format!("{}: {}", listener.name, describe::listener(listener)),
        );
        if listener.settings.expects_proxy_protocol {
            self.step(
                "check",
                Some(&listener.source),
                "the connection must begin with a header of the PROXY protocol".into(),
            );
        }
        if let Some(clients) = listener.tls.iter().flat_map(|it| &it.clients).find(|it| it.required)
        {
            self.step(
                "check",
                Some(&listener.source),
                format!("the client needs a certificate that {} trusts", clients.authority),
            );
        }
    }

    fn take(&mut self, route: &Route) {
        (self.route, self.out.route) = (Some(route.source.clone()), Some(route.source.path()));
        self.step("route", Some(&route.source), format!("for {}", describe::list(&route.hosts)));
    }

    fn answer(&mut self, status: u16, why: String) -> String {
        self.out.status = Some(status.into());
        format!("{status}: {why}")
    }

    fn note_failures(&mut self, object: &Key) {
        for failure in self.failures(object) {
            self.step("problem", Some(object), failure);
        }
    }

    fn failures(&self, object: &Key) -> Vec<String> {
        self.model.board.rows().get(object).map(|row| findings(row).0).unwrap_or_default()
    }

    fn step(&mut self, stage: &str, object: Option<&Key>, text: String) {
        self.out.steps.push(self.located(stage, object, text));
    }

    fn miss(&mut self, object: Option<Key>, text: String) {
        let miss = self.located("miss", object.as_ref(), text);
        if self.out.near_misses.len() < MOST_MISSES && !self.out.near_misses.contains(&miss) {
            self.out.near_misses.push(miss);
        }
    }

    fn located(&self, stage: &str, object: Option<&Key>, text: String) -> pb::Step {
        let source =
            object.and_then(|key| self.model.store.get(key)).map(|entry| entry.origin.to_string());
        let object = object.map(Key::to_string).unwrap_or_default();
        pb::Step { stage: stage.into(), text, object, source: source.unwrap_or_default() }
    }

    fn finish(self) -> pb::Explanation {
        let (mut out, redact) = (self.out, describe::redactor(&self.model.translator));
        if out.fleet.as_ref().is_some_and(|it| self.model.translator.is_on_hold(it)) {
            out.summary += ". Its fleet is on hold, so proxies may have something older";
        }
        let steps = out.steps.iter_mut().chain(&mut out.near_misses).map(|it| &mut it.text);
        let backends = out.backends.iter_mut().flat_map(|it| {
            [&mut it.name, &mut it.host, &mut it.path].into_iter().chain(&mut it.endpoints)
        });
        steps.chain(backends).chain(&mut out.location).chain([&mut out.summary]).for_each(redact);
        out
    }
}
