//! Builds route tables (RouteConfigurations) and their virtual hosts. [`virtual_host`] encodes one
//! hostname, and [`route_table`] concatenates encoded hosts. All filter chains of a port share the
//! port's route tables.

use std::sync::Arc;

use envoy_types::pb::envoy::config::route::v3::{
    HeaderMatcher, Route, RouteConfiguration, VirtualHost,
};
use prost::{Message, encoding};

use super::{
    RuleTranslator, cdn_loop,
    host_routes::{HostRoutes, RuleMatch},
    paths::PathChecks,
    retry, scope,
    scope::RouteTableLayout,
};
use crate::{
    ir,
    ir::{Host, ListenerTraffic, Name, Rule, Transport, ValueMatch},
    snapshot::{Resource, ResourceId, ResourceType},
    translate::{
        http,
        http::EcdsFeatures,
        proto::{
            constraints,
            constraints::{Violation, ViolationSource},
            encode::*,
        },
        route,
    },
};

/// Each HTTPS filter chain overwrites this header with its listener's hostname, so that a shared
/// route table can detect misdirected requests. With a route table per listener, each would have to
/// list the hostnames of all the others.
pub(crate) const LISTENER_HEADER: &str = "x-chancery-listener";

/// The field number of `RouteConfiguration.virtual_hosts`.
const VIRTUAL_HOSTS: u32 = 2;
/// The field-number paths of the maps in a `VirtualHost`: its `typed_per_filter_config`, and each
/// route's `typed_per_filter_config` and metadata.
pub(crate) const MAP_FIELD_PATHS: &[&[u32]] = &[&[15], &[3, 13], &[3, 4, 1, 2, 1]];

/// A virtual host, encoded as a field of a route table, so that changing one re-encodes no other.
#[derive(PartialEq)]
pub(crate) struct EncodedVirtualHost {
    bytes: Box<[u8]>,
    clusters: Box<[Name]>,
    pub ecds_features: EcdsFeatures,
    /// The routes or the listener that were left out because Envoy would reject them.
    pub violations: Vec<Violation>,
}

impl EncodedVirtualHost {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

/// The route table at `index` of `layout`, made of the already encoded `hosts`.
pub(crate) fn route_table<'h>(
    layout: RouteTableLayout,
    index: u16,
    hosts: impl Iterator<Item = &'h EncodedVirtualHost> + Clone,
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
    let ecds_ids =
        hosts.clone().any(|host| !host.ecds_features.is_empty()).then(|| http::ecds_ids(port));
    let needs = hosts
        .flat_map(|host| &host.clusters)
        .map(|name| ResourceId::new(ResourceType::Cluster, name.clone()));
    let needs = needs.chain(ecds_ids.into_iter().flatten());
    Resource::new(head.name.into(), parts.concat(), needs.collect())
}

/// Encodes the virtual host for one hostname. Envoy would reject the whole route table for one
/// violated constraint, so any match that violates one is left out.
pub(crate) fn virtual_host(host_routes: &HostRoutes<'_>) -> EncodedVirtualHost {
    let (matches, port) = (host_routes.matches(), host_routes.listener.slot.port);
    let whole = unvalidated_virtual_host(host_routes, &matches);
    whole.validated(port).unwrap_or_else(|_| without_violations(host_routes, &matches))
}

/// Validates each match separately. An invalid match responds with 500 if its rule is guarded, and
/// is dropped otherwise. If the virtual host is still invalid, all of it fails closed.
fn without_violations(
    host_routes: &HostRoutes<'_>,
    matches: &[RuleMatch<'_>],
) -> EncodedVirtualHost {
    let (slot, mut violations) = (&host_routes.listener.slot, Vec::new());
    let kept = matches.iter().filter_map(|&(route, rule, route_match)| {
        let alone = Rule { matches: vec![route_match.clone()], ..rule.clone() };
        let Err(cause) = unvalidated_virtual_host(host_routes, &[(route, rule, route_match)])
            .validated(slot.port)
        else {
            return Some((route, alone));
        };
        violations.push(Violation { source: ViolationSource::Route(route.source.clone()), cause });
        Some((route, alone.fallback()?))
    });
    let kept = Vec::from_iter(kept);
    let kept = Vec::from_iter(kept.iter().map(|(route, rule)| (*route, rule, &rule.matches[0])));
    match unvalidated_virtual_host(host_routes, &kept).validated(slot.port) {
        Ok(host) => EncodedVirtualHost { violations, ..host },
        Err(cause) => {
            let violations =
                vec![Violation { source: ViolationSource::Listener(slot.clone()), cause }];
            EncodedVirtualHost { violations, ..closed_virtual_host(host_routes) }
        }
    }
}

impl EncodedVirtualHost {
    fn validated(self, port: ir::Port) -> Result<Self, String> {
        constraints::check(ResourceType::Routes, &self.bytes)?;
        if !self.ecds_features.is_empty() {
            self.ecds_features
                .resources(port)
                .try_for_each(|it| constraints::check(ResourceType::ExtensionConfig, &it.bytes))?;
        }
        Ok(self)
    }
}

/// A virtual host with only the routes that reject misdirected (421) and looping (508) requests.
fn base_virtual_host(host_routes: &HostRoutes<'_>) -> VirtualHost {
    let mut host = empty_virtual_host(host_routes.host);
    if host_routes.listener.tls.is_some() {
        let mut misdirected = route::direct_response_route("misdirected", 421);
        let here = route::header_matcher(
            LISTENER_HEADER,
            &ValueMatch::Exact(host_routes.listener.server_name().as_str().into()),
        );
        let elsewhere = HeaderMatcher { invert_match: true, ..here };
        misdirected.r#match.get_or_insert_default().headers.push(elsewhere);
        host.routes.push(misdirected);
    }
    if let Some(cdn_id) = &host_routes.listener.settings.cdn_id {
        cdn_loop::configure(&mut host, cdn_id);
    }
    host
}

/// A virtual host that fails closed: it responds with 500.
fn closed_virtual_host(host_routes: &HostRoutes<'_>) -> EncodedVirtualHost {
    let mut host = base_virtual_host(host_routes);
    host.routes.push(route::direct_response_route("closed", 500));
    encode(&host, Vec::new())
}

/// Encodes the virtual host that serves `matches`, without validating it.
fn unvalidated_virtual_host(
    host_routes: &HostRoutes<'_>,
    matches: &[RuleMatch<'_>],
) -> EncodedVirtualHost {
    let (ListenerTraffic::Http(checks), None) =
        (&host_routes.listener.traffic, host_routes.closed_by())
    else {
        return closed_virtual_host(host_routes);
    };
    let (mut host, mut routes) =
        (base_virtual_host(host_routes), RuleTranslator::new(host_routes.host));
    let mut clusters = Vec::from_iter(checks.iter().map(|check| check.backend.clone()));
    let (port, paths) =
        (host_routes.listener.slot.port, PathChecks::new(&host_routes.listener.traffic, matches));
    routes.cdn_id = host_routes.listener.settings.cdn_id.as_deref();
    if !checks.is_empty() {
        routes.trusted_headers = http::external_auth::configure_host(
            &mut host,
            checks,
            host_routes.listener,
            &mut routes.ecds_features,
        );
    }
    http::paths::configure_host(&mut host, port, &paths);
    host.retry_policy = Some(retry::default_policy());
    // Envoy extracts tags from a stat name by its dots, so these names must not contain any.
    let counts = host_routes.listener.fleet_settings.has_per_route_stats;
    let count = |route: Route| match counts {
        true => Route { stat_prefix: route.name.replace('.', "_"), ..route },
        false => route,
    };
    if counts {
        host.name = host.name.replace('.', "_");
    }
    for (&(source, rule, route_match), own) in matches.iter().zip(&paths.match_checks) {
        for mut route in routes.routes_for_match(source, rule, route_match) {
            http::paths::configure_route(&mut route, port, &paths.host_checks, own);
            host.routes.push(count(route));
        }
        clusters.extend(rule.backends().cloned());
    }
    if !checks.is_empty() {
        // A route's buffer limit overrides the virtual host's, so it must be at least as large.
        for limit in host.routes.iter_mut().flat_map(|it| &mut it.request_body_buffer_limit) {
            limit.value = limit.value.max(host.request_body_buffer_limit.map_or(0, |it| it.value));
        }
        // A request that matches no rule also goes through the listener's external authorization,
        // because the headers that the server adds may make it match.
        let mut not_found = route::direct_response_route("not-found", 404);
        http::paths::configure_route(&mut not_found, port, &paths.host_checks, &Default::default());
        host.routes.push(not_found);
    }
    EncodedVirtualHost { ecds_features: routes.ecds_features, ..encode(&host, clusters) }
}

/// A virtual host that responds with 421, for a hostname whose listener does not serve HTTP.
pub(crate) fn misdirected_virtual_host(host: &Host) -> EncodedVirtualHost {
    encode(
        &VirtualHost {
            routes: vec![route::direct_response_route("misdirected", 421)],
            ..empty_virtual_host(host)
        },
        Vec::new(),
    )
}

/// The route table of a probe listener, and the features that its ECDS filters need. It holds the
/// Envoy routes of all `sources`, so that Envoy rejects it if it would reject any of them.
pub(crate) fn probe_route_table<'r>(
    sources: impl Iterator<Item = &'r ir::Route>,
) -> (RouteConfiguration, EcdsFeatures) {
    let any = Host::any();
    let (mut host, mut routes) = (empty_virtual_host(&any), RuleTranslator::new(&any));
    for source in sources {
        for rule in source.http_rules() {
            host.routes.extend(
                rule.matches.iter().flat_map(|it| routes.routes_for_match(source, rule, it)),
            );
        }
    }
    let table = RouteConfiguration {
        virtual_hosts: vec![host],
        validate_clusters: bool_value(false),
        ..Default::default()
    };
    (table, routes.ecds_features)
}

fn empty_virtual_host(host: &Host) -> VirtualHost {
    VirtualHost { name: host.to_string(), domains: vec![host.to_string()], ..Default::default() }
}

fn encode(host: &VirtualHost, mut clusters: Vec<Name>) -> EncodedVirtualHost {
    let mut bytes = Vec::new();
    encoding::bytes::encode(
        VIRTUAL_HOSTS,
        &encode_with_sorted_maps(host, MAP_FIELD_PATHS),
        &mut bytes,
    );
    clusters.sort();
    clusters.dedup();
    EncodedVirtualHost {
        bytes: bytes.into(),
        clusters: clusters.into(),
        ecds_features: EcdsFeatures::default(),
        violations: Vec::new(),
    }
}
