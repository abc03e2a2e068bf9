//! Route tables and their virtual hosts. All chains of a port share its tables.

use std::sync::Arc;

use envoy_types::pb::envoy::config::route::v3::{
    HeaderMatcher, Route, RouteConfiguration, VirtualHost,
};
use prost::{Message, encoding};

use super::{
    Routes, cdn_loop,
    host_routes::{Candidate, Site},
    paths::PathChecks,
    retry, scope,
    scope::Layout,
};
use crate::{
    ir,
    ir::{Host, Name, Rule, Traffic, Transport, ValueMatch},
    snapshot::{Id, Resource, Type},
    translate::{
        http,
        http::Shared,
        proto::{
            constraints,
            constraints::{Culprit, Violation},
            encode::*,
        },
        route,
    },
};

/// Each HTTPS chain overwrites this with its listener's hostname. It lets one table tell which
/// listener a connection was made to, where a table for each would list every other's hostname.
pub(crate) const LISTENER_HEADER: &str = "x-chancery-listener";

/// `RouteConfiguration.virtual_hosts`
const VIRTUAL_HOSTS: u32 = 2;
/// `VirtualHost.typed_per_filter_config`, and of each of its routes the same and the metadata.
pub(crate) const MAPS: &[&[u32]] = &[&[15], &[3, 13], &[3, 4, 1, 2, 1]];

/// A virtual host as it stands in a table, so that a change to one encodes no other.
#[derive(PartialEq)]
pub(crate) struct EncodedHost {
    bytes: Box<[u8]>,
    clusters: Box<[Name]>,
    pub shared: Shared,
    /// What was left out, because Envoy would refuse it.
    pub violations: Vec<Violation>,
}

impl EncodedHost {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

pub(crate) fn table<'h>(
    layout: Layout,
    index: u16,
    hosts: impl Iterator<Item = &'h EncodedHost> + Clone,
) -> Arc<Resource> {
    let port = layout.port;
    let mut head = RouteConfiguration {
        name: layout.name(index).to_string(),
        ignore_port_in_host_matching: true,
        ..Default::default()
    };
    if port.transport == Transport::Tls {
        head.request_headers_to_remove.push(LISTENER_HEADER.into());
    }
    head.request_headers_to_remove.extend(layout.scopes.map(|_| scope::HEADER.into()));
    let encoded = head.encode_to_vec();
    let parts: Vec<&[u8]> =
        [&*encoded].into_iter().chain(hosts.clone().map(|it| &*it.bytes)).collect();
    let discovered =
        hosts.clone().any(|host| !host.shared.is_empty()).then(|| http::discovered(port));
    let needs =
        hosts.flat_map(|host| &host.clusters).map(|name| Id::new(Type::Cluster, name.clone()));
    let needs = needs.chain(discovered.into_iter().flatten());
    Resource::new(head.name.into(), parts.concat(), needs.collect())
}

/// Envoy would refuse a whole table for one broken constraint, so what breaks one is left out.
pub(crate) fn virtual_host(site: &Site<'_>) -> EncodedHost {
    let (matches, port) = (site.matches(), site.listener.slot.port);
    let whole = serving(site, &matches);
    whole.checked(port).unwrap_or_else(|_| without_violations(site, &matches))
}

fn without_violations(site: &Site<'_>, matches: &[Candidate<'_>]) -> EncodedHost {
    let (slot, mut violations) = (&site.listener.slot, Vec::new());
    let kept = matches.iter().filter_map(|&(route, rule, wanted)| {
        let alone = Rule { matches: vec![wanted.clone()], ..rule.clone() };
        let Err(cause) = serving(site, &[(route, rule, wanted)]).checked(slot.port) else {
            return Some((route, alone));
        };
        violations.push(Violation { culprit: Culprit::Route(route.source.clone()), cause });
        Some((route, alone.fallback()?))
    });
    let kept = Vec::from_iter(kept);
    let kept = Vec::from_iter(kept.iter().map(|(route, rule)| (*route, rule, &rule.matches[0])));
    match serving(site, &kept).checked(slot.port) {
        Ok(host) => EncodedHost { violations, ..host },
        Err(cause) => {
            let violations = vec![Violation { culprit: Culprit::Listener(slot.clone()), cause }];
            EncodedHost { violations, ..closed(site) }
        }
    }
}

impl EncodedHost {
    fn checked(self, port: ir::Port) -> Result<Self, String> {
        constraints::check(Type::Routes, &self.bytes)?;
        if !self.shared.is_empty() {
            self.shared
                .resources(port)
                .try_for_each(|it| constraints::check(Type::Extension, &it.bytes))?;
        }
        Ok(self)
    }
}

/// With no routes, but for those that turn away what is meant for another listener or has looped.
fn start(site: &Site<'_>) -> VirtualHost {
    let mut host = empty(site.host);
    if site.listener.tls.is_some() {
        let mut misdirected = route::answer("misdirected", 421);
        let here = route::header_matcher(
            LISTENER_HEADER,
            &ValueMatch::Exact(site.listener.server_name().as_str().into()),
        );
        let elsewhere = HeaderMatcher { invert_match: true, ..here };
        misdirected.r#match.get_or_insert_default().headers.push(elsewhere);
        host.routes.push(misdirected);
    }
    if let Some(cdn_id) = &site.listener.settings.cdn_id {
        cdn_loop::configure(&mut host, cdn_id);
    }
    host
}

fn closed(site: &Site<'_>) -> EncodedHost {
    let mut host = start(site);
    host.routes.push(route::answer("closed", 500));
    encode(&host, Vec::new())
}

fn serving(site: &Site<'_>, matches: &[Candidate<'_>]) -> EncodedHost {
    let (Traffic::Http(checks), None) = (&site.listener.traffic, site.closed_by()) else {
        return closed(site);
    };
    let (mut host, mut routes) = (start(site), Routes::new(site.host));
    let mut clusters = Vec::from_iter(checks.iter().map(|check| check.backend.clone()));
    let (port, paths) = (site.listener.slot.port, PathChecks::new(&site.listener.traffic, matches));
    routes.cdn_id = site.listener.settings.cdn_id.as_deref();
    if !checks.is_empty() {
        routes.trusted_headers = http::external_auth::configure_host(
            &mut host,
            checks,
            site.listener,
            &mut routes.shared,
        );
    }
    http::paths::configure_host(&mut host, port, &paths);
    host.retry_policy = Some(retry::of_unsent_requests());
    // Envoy finds the labels of a statistic between its dots.
    let counts = site.listener.fleet.counts_routes;
    let count = |route: Route| match counts {
        true => Route { stat_prefix: route.name.replace('.', "_"), ..route },
        false => route,
    };
    if counts {
        host.name = host.name.replace('.', "_");
    }
    for (&(source, rule, wanted), own) in matches.iter().zip(&paths.of_matches) {
        for mut route in routes.of(source, rule, wanted) {
            http::paths::configure_route(&mut route, port, &paths.of_host, own);
            host.routes.push(count(route));
        }
        clusters.extend(rule.backends().cloned());
    }
    if !checks.is_empty() {
        // A route's own limit replaces the host's.
        for limit in host.routes.iter_mut().flat_map(|it| &mut it.request_body_buffer_limit) {
            limit.value = limit.value.max(host.request_body_buffer_limit.map_or(0, |it| it.value));
        }
        // A request that matches nothing is checked too: what the check adds may make it match.
        let mut not_found = route::answer("not-found", 404);
        http::paths::configure_route(&mut not_found, port, &paths.of_host, &Default::default());
        host.routes.push(not_found);
    }
    EncodedHost { shared: routes.shared, ..encode(&host, clusters) }
}

/// For a hostname that belongs to a listener which takes no requests.
pub(crate) fn misdirected(host: &Host) -> EncodedHost {
    encode(
        &VirtualHost { routes: vec![route::answer("misdirected", 421)], ..empty(host) },
        Vec::new(),
    )
}

/// A table in which Envoy finds whatever it would refuse in `routes`, and what that needs of the
/// discovered filters.
pub(crate) fn trial<'r>(
    sources: impl Iterator<Item = &'r ir::Route>,
) -> (RouteConfiguration, Shared) {
    let any = Host::any();
    let (mut host, mut routes) = (empty(&any), Routes::new(&any));
    for source in sources {
        for rule in source.http_rules() {
            host.routes.extend(rule.matches.iter().flat_map(|it| routes.of(source, rule, it)));
        }
    }
    let table = RouteConfiguration {
        virtual_hosts: vec![host],
        validate_clusters: flag(false),
        ..Default::default()
    };
    (table, routes.shared)
}

fn empty(host: &Host) -> VirtualHost {
    VirtualHost { name: host.to_string(), domains: vec![host.to_string()], ..Default::default() }
}

fn encode(host: &VirtualHost, mut clusters: Vec<Name>) -> EncodedHost {
    let mut bytes = Vec::new();
    encoding::bytes::encode(VIRTUAL_HOSTS, &encode_sorting(host, MAPS), &mut bytes);
    clusters.sort();
    clusters.dedup();
    EncodedHost {
        bytes: bytes.into(),
        clusters: clusters.into(),
        shared: Shared::default(),
        violations: Vec::new(),
    }
}
