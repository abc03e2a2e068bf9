//! Predicts how Envoy routes a request, for `chancery explain` and the status page.
//!
//! [`explain`] runs a [`RequestTrace`] through the same stages as Envoy: port, TLS handshake, path
//! normalisation, virtual host, rule and backends. It uses the same `HostRoutes`, and the same
//! order of matches, from which the route tables are built.
//!
//! [`request`] parses the request and evaluates matches, [`action`] applies the rule that matched,
//! and [`near_misses`] reports the routes and listeners that almost matched.

mod action;
mod near_misses;
mod request;

use std::cmp::Reverse;

pub(crate) use request::Request;

use super::{describe, pb, status::failures_and_notes};
use crate::{
    ir::{self, FeatureType, Host, Listener, ListenerTraffic, Name, Route, Transport},
    pipeline::Model,
    resource::Key,
    translate::{HostRoutes, PathChecks, PortState},
};

const MAX_NEAR_MISSES: usize = 12;

/// Traces `request` through every fleet that has its port, and returns the most relevant result.
pub(crate) fn explain(model: &Model, request: &Request) -> pb::Explanation {
    let ports = model.translator.all_ports().filter(|(fleet, port)| {
        port.id.number == request.port
            && port.id.transport != Transport::Udp
            && request.fleet.as_ref().is_none_or(|it| it == &***fleet)
    });
    let mut traces: Vec<_> = ports
        .map(|(fleet, port)| RequestTrace::new(model, request).trace_port(fleet, port))
        .collect();
    traces.sort_by_key(|trace| Reverse(trace.relevance()));
    let mut traces = traces.into_iter();
    let mut best =
        traces.next().unwrap_or_else(|| RequestTrace::new(model, request).port_not_found());
    for other in traces.filter(|it| it.explanation.route.is_some()) {
        let text = format!(
            "also matches in the fleet {}, at that fleet's address",
            other.explanation.fleet()
        );
        best.add_near_miss(other.route, text);
    }
    best.add_failed_object_misses();
    best.finish()
}

/// Follows one request through one fleet's port, and builds up the explanation.
struct RequestTrace<'w> {
    model: &'w Model,
    request: &'w Request,
    /// The listener that receives the request, once it is known.
    listener: Option<&'w Listener>,
    /// The user's route that matches the request, once it is known.
    route: Option<Key>,
    explanation: pb::Explanation,
}

impl<'w> RequestTrace<'w> {
    fn new(model: &'w Model, request: &'w Request) -> Self {
        Self {
            model,
            request,
            listener: None,
            route: None,
            explanation: pb::Explanation::default(),
        }
    }

    /// Explains a request for a port on which no fleet listens.
    fn port_not_found(mut self) -> Self {
        let Request { port, fleet, .. } = self.request;
        let ports = self
            .model
            .translator
            .all_ports()
            .filter(|(name, _)| fleet.as_ref().is_none_or(|it| it == &***name));
        let open = std::collections::BTreeSet::from_iter(ports.map(|(_, it)| it.id));
        let mut listeners =
            self.model.translator.all_ports().flat_map(|(_, it)| it.listeners().next());
        self.explanation.summary = match fleet {
            _ if listeners.any(|it| it.fleet_settings.metrics_port == Some(*port)) => {
                format!("Port {port} serves only the proxies' /metrics")
            }
            Some(fleet) if open.is_empty() => {
                format!("No connection: there is no fleet {fleet} with a listener")
            }
            None if open.is_empty() => "No connection: no listener is served".into(),
            _ => format!(
                "No connection: no listener has TCP port {port}. The open ports are {}",
                describe::list(open)
            ),
        };
        self
    }

    fn trace_port(mut self, fleet: &Name, port: &'w PortState) -> Self {
        self.explanation.fleet = Some(fleet.to_string());
        self.explanation.summary = self.trace_connection(port);
        self
    }

    /// Ranks the traces when several fleets have the port. The Gateway at the URL's address ranks
    /// highest, then a trace with a matching route, then the longest listener hostname.
    fn relevance(&self) -> impl Ord + use<> {
        let gateway =
            self.listener.and_then(|it| self.model.status_store.statuses().get(&it.gateway));
        let is_addressed = gateway
            .iter()
            .flat_map(|it| &it.status.addresses)
            .any(|it| it.value == self.request.url_host);
        (is_addressed, self.route.is_some(), self.listener.map(|it| it.slot.host.as_str().len()))
    }

    /// Picks the filter chain for the connection, and traces the request from there. Like the
    /// later stages that it calls, it returns the summary.
    fn trace_connection(&mut self, port: &'w PortState) -> String {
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
            (Transport::Http, false) => return self.trace_http(port, None),
            (Transport::Http, true) => {
                return format!("No connection: port {number} speaks plain HTTP");
            }
            (Transport::Tls, false) => return format!("No connection: port {number} speaks TLS"),
            _ => server_name.covering_hosts().find(|host| {
                let is_stream = |it: &Listener| it.traffic.is_stream();
                port.host_routes(host).is_some_and(|host_routes| is_stream(host_routes.listener))
                    || port.listeners().any(|it| !is_stream(it) && it.server_name() == host)
            }),
        };
        let Some(chain) = chain else {
            let hosts =
                describe::list(port.listeners().map(|it| &it.slot.host).take(MAX_NEAR_MISSES));
            return format!(
                "No connection: no listener on port {number} matches the server name (SNI) {}. The listeners' hostnames are {hosts}",
                self.request.url_host
            );
        };
        match (port.listener_for(&chain), port.host_routes(&chain)) {
            (Some(listener), Some(host_routes)) if listener.traffic.is_stream() => {
                self.record_listener(listener);
                self.trace_stream(&host_routes)
            }
            _ => self.trace_http(port, Some(&chain)),
        }
    }

    /// Traces an HTTP request up to route matching. `chain` is the server name of the filter chain
    /// that the TLS handshake selected, or `None` for plain HTTP.
    fn trace_http(&mut self, port: &'w PortState, chain: Option<&Host>) -> String {
        let (request, host) = (self.request, self.request.host());
        if request.raw_path.contains("%00") {
            return self.local_reply(400, "the path has a null byte".into());
        }
        if request.path != request.raw_path {
            self.add_step("path", None, format!("is normalised to {}", request.path));
        }
        let Some(listener) = port.listener_for(&host) else {
            for listener in port.listeners() {
                self.add_near_miss(
                    Some(listener.source.clone()),
                    format!("listener {} has the hostname {}", listener.name, listener.slot.host),
                );
            }
            return self.local_reply(
                404,
                format!("no listener on port {} matches the host {host}", request.port),
            );
        };
        self.record_listener(listener);
        if let Some(chain) =
            chain.filter(|it| listener.traffic.is_stream() || listener.server_name() != *it)
        {
            let why = format!(
                "the host {host} belongs to listener {}, but the TLS handshake selected the listener for {chain}",
                listener.name
            );
            return self.local_reply(421, why);
        }
        if let Some(protocol) = request.rejected_upgrade() {
            return self.local_reply(
                403,
                format!("the request asks to upgrade to {protocol}, but only WebSocket is allowed"),
            );
        }
        if listener.settings.cdn_id.as_ref().is_some_and(|it| request.has_cdn_loop(it)) {
            return self.local_reply(
                508,
                "the CDN-Loop header shows that the request has already passed through these proxies"
                    .into(),
            );
        }
        let named =
            host.covering_hosts().find(|it| port.host_routes(it).is_some()).unwrap_or(host.clone());
        let host_routes =
            port.host_routes(&named).expect("a listener's own hostname always has its HostRoutes");
        let (ListenerTraffic::Http(checks), None) = (&listener.traffic, host_routes.closed_by())
        else {
            self.add_failure_steps(
                host_routes.closed_by().map_or(&listener.source, |it| &it.source),
            );
            return self.local_reply(500, "the host fails closed, because a guarded listener for it cannot be served as written".into());
        };
        for check in checks {
            self.add_step("check", Some(&listener.source), check.describe());
        }
        self.match_route(port, &host_routes)
    }

    /// Applies the path checks, and then the first rule that matches the request.
    fn match_route(&mut self, port: &PortState, host_routes: &HostRoutes<'_>) -> String {
        let matches = host_routes.matches();
        let trusts_hops = host_routes.listener.settings.trusted_hops > 0;
        let position =
            matches.iter().position(|(.., it)| self.request.mismatches(it, trusts_hops).is_empty());
        let first = position.map(|at| &matches[at]);
        let Request { method, path, query, .. } = self.request;
        let paths = PathChecks::new(&host_routes.listener.traffic, &matches);
        if let Some(reason) = paths.rejection_reason(position, method, &format!("{path}{query}")) {
            return self.local_reply(400, describe::path_rejection(reason));
        }
        let is_not_found = |rule: &ir::Rule| {
            matches!(rule.actions[0].action, ir::Action::Respond { status: 404, .. })
        };
        let winner =
            first.filter(|(route, rule, _)| !(self.model.is_built_in(route) && is_not_found(rule)));
        self.add_other_rule_misses(&matches, first, winner.is_some(), trusts_hops);
        self.add_other_host_misses(port, host_routes, winner.is_some());
        let Some((route, rule, matcher)) = winner else {
            let (listener, host) = (&host_routes.listener.name, self.request.host());
            if matches.is_empty() && self.explanation.near_misses.is_empty() {
                self.add_hostname_misses(port, host_routes.listener);
            }
            return self.local_reply(
                404,
                match matches.len() {
                    0 => format!("listener {listener} has no route for the host {host}"),
                    _ => format!("no rule for the host {host} on listener {listener} matches"),
                },
            );
        };
        if !self.model.is_built_in(route) {
            self.record_route(route);
        }
        self.explanation.rule = Some(rule.name.to_string());
        self.add_step(
            "rule",
            Some(&route.source),
            format!("{}: {}", rule.name, describe::route_match(matcher)),
        );
        self.apply_rule(host_routes, route, rule, matcher)
    }

    /// Traces a connection to a TCP or TLS listener, which does not parse HTTP.
    fn trace_stream(&mut self, host_routes: &HostRoutes<'_>) -> String {
        let Some(route) = host_routes.stream_route() else {
            return format!(
                "The connection is closed: listener {} has no route for it",
                host_routes.listener.name
            );
        };
        self.record_route(route);
        for loser in host_routes.routes.iter().flatten().skip(1) {
            self.add_near_miss(
                Some(loser.source.clone()),
                format!("{} is older or more specific, and takes all connections", route.source),
            );
        }
        let Some(ir::Stream { backends, features }) =
            host_routes.stream().filter(|it| !it.backends.is_empty())
        else {
            self.add_failure_steps(&route.source);
            return format!("The connection is closed: {} has no usable backend", route.source);
        };
        for (stage, text) in features.iter().map(describe::feature) {
            self.add_step(stage, Some(&route.source), text);
        }
        let total = backends.iter().map(|(weight, _)| u64::from(*weight)).sum();
        for (weight, name) in backends {
            self.record_backend(route, name, (*weight, total), Default::default());
        }
        format!("The connection goes to {}", describe::backends(backends))
    }

    /// Records the listener, its Gateway, and the checks that it makes on each connection.
    fn record_listener(&mut self, listener: &'w Listener) {
        self.listener = Some(listener);
        (self.explanation.gateway, self.explanation.listener) =
            (Some(listener.gateway.path()), Some(listener.name.to_string()));
        self.add_step("gateway", Some(&listener.gateway), listener.gateway.path());
        self.add_step(
            "listener",
            Some(&listener.source),
            format!("{}: {}", listener.name, describe::listener(listener)),
        );
        if listener.settings.expects_proxy_protocol {
            self.add_step(
                "check",
                Some(&listener.source),
                "the connection must begin with a PROXY protocol header".into(),
            );
        }
        if let Some(clients) =
            listener.tls.iter().flat_map(|it| &it.client_validation).find(|it| it.required)
        {
            self.add_step(
                "check",
                Some(&listener.source),
                format!("the client needs a certificate that {} trusts", clients.ca_secret),
            );
        }
    }

    fn record_route(&mut self, route: &Route) {
        (self.route, self.explanation.route) =
            (Some(route.source.clone()), Some(route.source.path()));
        self.add_step(
            "route",
            Some(&route.source),
            format!("for {}", describe::list(&route.hosts)),
        );
    }

    /// Records that the proxy responds itself with `status`, and returns the summary.
    fn local_reply(&mut self, status: u16, why: String) -> String {
        self.explanation.status = Some(status.into());
        format!("{status}: {why}")
    }

    fn add_failure_steps(&mut self, object: &Key) {
        for failure in self.failures(object) {
            self.add_step("problem", Some(object), failure);
        }
    }

    fn failures(&self, object: &Key) -> Vec<String> {
        self.model
            .status_store
            .statuses()
            .get(object)
            .map(|it| failures_and_notes(it).0)
            .unwrap_or_default()
    }

    fn add_step(&mut self, stage: &str, object: Option<&Key>, text: String) {
        self.explanation.steps.push(self.new_step(stage, object, text));
    }

    fn add_near_miss(&mut self, object: Option<Key>, text: String) {
        let miss = self.new_step("miss", object.as_ref(), text);
        if self.explanation.near_misses.len() < MAX_NEAR_MISSES
            && !self.explanation.near_misses.contains(&miss)
        {
            self.explanation.near_misses.push(miss);
        }
    }

    /// Builds a step, with the place where `object` is defined.
    fn new_step(&self, stage: &str, object: Option<&Key>, text: String) -> pb::Step {
        let source =
            object.and_then(|key| self.model.store.get(key)).map(|entry| entry.origin.to_string());
        let object = object.map(Key::to_string).unwrap_or_default();
        pb::Step { stage: stage.into(), text, object, source: source.unwrap_or_default() }
    }

    /// Returns the explanation, with secret values redacted.
    fn finish(self) -> pb::Explanation {
        let (mut out, redact) = (self.explanation, describe::redactor(&self.model.translator));
        if out.fleet.as_ref().is_some_and(|it| self.model.translator.is_on_hold(it)) {
            out.summary += ". The fleet is on hold, so its proxies may have an older configuration";
        }
        let steps = out.steps.iter_mut().chain(&mut out.near_misses).map(|it| &mut it.text);
        let backends = out.backends.iter_mut().flat_map(|it| {
            [&mut it.name, &mut it.host, &mut it.path].into_iter().chain(&mut it.endpoints)
        });
        steps.chain(backends).chain(&mut out.location).chain([&mut out.summary]).for_each(redact);
        out
    }
}
