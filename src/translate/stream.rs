//! The proxies for TCP connections and UDP datagrams.

use std::sync::Arc;

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{ExtensionConfigSource, socket_address::Protocol::Udp},
            listener::v3::{Filter, Listener, ListenerFilter, filter, listener_filter},
        },
        extensions::{
            filters::{
                network::tcp_proxy::v3::{TcpProxy, tcp_proxy},
                udp::udp_proxy::v3::{
                    self as udp, UdpProxyConfig, udp_proxy_config::RouteSpecifier,
                },
            },
            matching::{
                common_inputs::network::v3::SourcePortInput,
                input_matchers::consistent_hashing::v3::ConsistentHashing,
            },
        },
    },
    xds::r#type::matcher::v3::{
        Matcher,
        matcher::{
            MatcherList, MatcherType,
            matcher_list::{FieldMatcher, Predicate, predicate},
        },
    },
};
use prost::{Message, Name as _};

use super::{access_log, port::Site, wire::*};
use crate::{
    ir::{Backend, Host, Name, Port, Rules},
    snapshot::{Id, Resource, Type},
};

pub(super) fn filter_id(port: Port, host: &Host) -> Id {
    Id::new(
        Type::Extension,
        if host.is_any() { port.to_string() } else { format!("{port}/{host}") },
    )
}

/// The filter of a chain, whose settings arrive as the resource `id`.
pub(super) fn discovered_filter(id: &Id) -> Filter {
    let source = ExtensionConfigSource {
        config_source: ads(),
        type_urls: vec![TcpProxy::type_url()],
        ..Default::default()
    };
    Filter {
        name: id.name.to_string(),
        config_type: Some(filter::ConfigType::ConfigDiscovery(source)),
    }
}

/// The site's backends by weight. Never empty.
fn backends(site: &Site<'_>) -> Vec<(u32, Name)> {
    match site.stream_route().map(|route| &route.rules) {
        Some(Rules::Stream(backends)) if !backends.is_empty() => backends.to_vec(),
        _ => vec![(1, Backend::nowhere().name)],
    }
}

fn clusters(backends: Vec<(u32, Name)>) -> Vec<Id> {
    backends.into_iter().map(|(_, name)| Id::new(Type::Cluster, name)).collect()
}

pub(super) fn tcp_filter(site: &Site<'_>) -> Arc<Resource> {
    let (port, backends) = (site.listener.slot.port, backends(site));
    let weighted =
        backends.iter().map(|(weight, name)| tcp_proxy::weighted_cluster::ClusterWeight {
            name: name.to_string(),
            weight: *weight,
            metadata_match: None,
        });
    let weighted = tcp_proxy::WeightedCluster { clusters: weighted.collect() };
    let proxy = TcpProxy {
        stat_prefix: port.to_string(),
        access_log: access_log::stream(&site.listener.options.access_log),
        cluster_specifier: Some(tcp_proxy::ClusterSpecifier::WeightedClusters(weighted)),
        ..Default::default()
    };
    let name = filter_id(port, site.host).name;
    Resource::new(name.clone(), extension(&name, &proxy).encode_to_vec(), clusters(backends))
}

/// Envoy cannot discover a UDP filter, and has no connections to drain when this changes.
pub(super) fn udp_listener(site: &Site<'_>) -> Arc<Resource> {
    let (port, backends) = (site.listener.slot.port, backends(site));
    let proxy = UdpProxyConfig {
        stat_prefix: port.to_string(),
        access_log: access_log::stream(&site.listener.options.access_log),
        route_specifier: Some(RouteSpecifier::Matcher(by_source_port(&backends))),
        ..Default::default()
    };
    let listener = Listener {
        name: port.to_string(),
        address: address("0.0.0.0", port.number, Udp),
        listener_filters: vec![ListenerFilter {
            name: "envoy.filters.udp_listener.udp_proxy".into(),
            config_type: Some(listener_filter::ConfigType::TypedConfig(any(&proxy))),
            ..Default::default()
        }],
        ..Default::default()
    };
    Resource::new(listener.name.as_str().into(), listener.encode_to_vec(), clusters(backends))
}

/// The UDP proxy has no weights. A hash of the client's port stands in for a random number,
/// and keeps each flow on one backend.
fn by_source_port(backends: &[(u32, Name)]) -> Matcher {
    let route = |name: &Name| on_match("route", &udp::Route { cluster: name.to_string() });
    let modulo = backends.iter().map(|(weight, _)| weight).sum();
    let (mut threshold, mut matchers) = (modulo, Vec::new());
    for (weight, name) in &backends[1..] {
        threshold -= weight;
        let at_least = xds_extension("share", &ConsistentHashing { threshold, modulo, seed: 0 });
        let single = predicate::SinglePredicate {
            input: Some(xds_extension("source-port", &SourcePortInput {})),
            matcher: Some(predicate::single_predicate::Matcher::CustomMatch(at_least)),
        };
        let predicate =
            Some(Predicate { match_type: Some(predicate::MatchType::SinglePredicate(single)) });
        matchers.push(FieldMatcher { predicate, on_match: Some(route(name)) });
    }
    Matcher {
        on_no_match: Some(Box::new(route(&backends[0].1))),
        matcher_type: (!matchers.is_empty())
            .then_some(MatcherType::MatcherList(MatcherList { matchers })),
    }
}
