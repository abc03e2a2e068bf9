//! Route tables and their virtual hosts. All chains of a port share its tables.

use std::sync::Arc;

use envoy_types::pb::envoy::config::route::v3::{Route, RouteConfiguration, VirtualHost};
use prost::{Message, encoding};

use super::{
    filter::{self, Shared},
    port::Site,
    route,
    scope::{self, Layout},
    wire::*,
};
use crate::{
    ir::{self, Host, Name, Traffic, Transport, ValueMatch},
    snapshot::{Id, Resource, Type},
};

/// Each HTTPS chain overwrites this with its listener's hostname. It lets one table tell which
/// listener a connection was made to, where a table for each would list every other's hostname.
pub(super) const LISTENER_HEADER: &str = "x-chancery-listener";

/// `RouteConfiguration.virtual_hosts`
const VIRTUAL_HOSTS: u32 = 2;
/// `VirtualHost.typed_per_filter_config`, and of each of its routes the same and the metadata.
const MAPS: &[&[u32]] = &[&[15], &[3, 13], &[3, 4, 1, 2, 1]];

/// A virtual host as it stands in a table, so that a change to one encodes no other.
#[derive(PartialEq)]
pub(super) struct EncodedHost {
    bytes: Box<[u8]>,
    clusters: Box<[Name]>,
    pub shared: Shared,
}

impl EncodedHost {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

pub(super) fn table<'h>(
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
        hosts.clone().any(|host| !host.shared.is_empty()).then(|| filter::discovered(port));
    let needs =
        hosts.flat_map(|host| &host.clusters).map(|name| Id::new(Type::Cluster, name.clone()));
    let needs = needs.chain(discovered.into_iter().flatten());
    Resource::new(head.name.into(), parts.concat(), needs.collect())
}

pub(super) fn virtual_host(site: &Site<'_>) -> EncodedHost {
    let slot = &site.listener.slot;
    let (mut host, mut clusters) = (empty(site.host), Vec::new());
    if site.listener.tls.is_some() {
        let mut misdirected = route::answer("misdirected", 421);
        let here = route::header_matcher(
            LISTENER_HEADER,
            &ValueMatch::Exact(site.listener.server_name().as_str().into()),
        );
        let elsewhere =
            envoy_types::pb::envoy::config::route::v3::HeaderMatcher { invert_match: true, ..here };
        misdirected.r#match.get_or_insert_default().headers.push(elsewhere);
        host.routes.push(misdirected);
    }
    let is_barred = site.listener.barred.iter().any(|it| it.covers(site.host));
    let (Traffic::Http(checks), false) = (&site.listener.traffic, is_barred) else {
        host.routes.push(route::answer("closed", 500));
        return encode(&host, clusters);
    };

    let mut shared = Shared::default();
    // Envoy finds the labels of a statistic between its dots.
    let counts = site.listener.options.counts_routes;
    let count = |route: Route| match counts {
        true => Route { stat_prefix: route.name.replace('.', "_"), ..route },
        false => route,
    };
    if counts {
        host.name = host.name.replace('.', "_");
    }
    for (source, rule, wanted) in site.matches() {
        rule.shares.iter().for_each(|share| {
            shared.note(&Vec::from_iter(rule.filters.iter().chain(&share.filters)))
        });
        host.routes.extend(route::routes(source, rule, wanted, site.host).into_iter().map(count));
    }
    clusters.extend(site.routes.iter().flatten().flat_map(|route| route.backends()).cloned());
    if !checks.is_empty() {
        host.typed_per_filter_config = filter::for_listener(checks, slot.port);
        host.request_body_buffer_limit = route::body_limit(false, checks.iter());
        // A route's own limit replaces the host's.
        for limit in host.routes.iter_mut().flat_map(|it| &mut it.request_body_buffer_limit) {
            limit.value = limit.value.max(host.request_body_buffer_limit.map_or(0, |it| it.value));
        }
        // A request that matches nothing is checked too: what the check adds may make it match.
        host.routes.push(route::answer("not-found", 404));
        clusters.extend(checks.iter().map(|check| check.backend.clone()));
    }
    EncodedHost { shared, ..encode(&host, clusters) }
}

/// For a hostname that belongs to a listener which takes no requests.
pub(super) fn misdirected(host: &Host) -> EncodedHost {
    encode(
        &VirtualHost { routes: vec![route::answer("misdirected", 421)], ..empty(host) },
        Vec::new(),
    )
}

/// A table in which Envoy finds whatever it would refuse in `routes`.
pub(super) fn trial(routes: &[Arc<ir::Route>]) -> RouteConfiguration {
    let host = Host::any();
    let mut all: Vec<Route> = Vec::new();
    for source in routes {
        let ir::Rules::Http(rules) = &source.rules else { continue };
        for rule in rules.iter() {
            all.extend(rule.matches.iter().flat_map(|it| route::routes(source, rule, it, &host)));
        }
    }
    let virtual_hosts = vec![VirtualHost { routes: all, ..empty(&host) }];
    RouteConfiguration { virtual_hosts, validate_clusters: flag(false), ..Default::default() }
}

fn empty(host: &Host) -> VirtualHost {
    VirtualHost { name: host.to_string(), domains: vec![host.to_string()], ..Default::default() }
}

fn encode(host: &VirtualHost, mut clusters: Vec<Name>) -> EncodedHost {
    let mut bytes = Vec::new();
    encoding::bytes::encode(VIRTUAL_HOSTS, &encode_sorting(host, MAPS), &mut bytes);
    clusters.sort();
    clusters.dedup();
    EncodedHost { bytes: bytes.into(), clusters: clusters.into(), shared: Shared::default() }
}
