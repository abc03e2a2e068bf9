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
                network::{
                    rbac::v3::Rbac,
                    tcp_proxy::v3::{TcpProxy, tcp_proxy},
                },
                udp::udp_proxy::v3::{
                    self as udp, UdpProxyConfig, udp_proxy_config::RouteSpecifier,
                },
            },
            matching::{
                common_inputs::network::v3::{SourceIpInput, SourcePortInput},
                input_matchers::{consistent_hashing::v3::ConsistentHashing, ip::v3::Ip},
            },
        },
    },
    xds::{
        core::v3::TypedExtensionConfig,
        r#type::matcher::v3::{
            Matcher,
            matcher::{
                MatcherList, MatcherType, OnMatch,
                matcher_list::{FieldMatcher, Predicate, predicate},
                on_match,
            },
        },
    },
};
use ipnet::IpNet;
use prost::{Message, Name as _};

use super::access_log;
use crate::{
    ir,
    ir::{Addresses, Backend, Feature, Host, Name, Port, Stream},
    snapshot::{Id, Resource, Type},
    translate::{
        http, listener,
        proto::encode::*,
        route::{host_routes::Site, retry},
    },
};

pub(crate) fn filter_id(port: Port, host: &Host) -> Id {
    Id::new(
        Type::Extension,
        if host.is_any() { port.to_string() } else { format!("{port}/{host}") },
    )
}

/// The check of clients' addresses before the proxy of [`filter_id`].
pub(crate) fn address_check_id(port: Port, host: &Host) -> Id {
    Id::new(Type::Extension, format!("addresses/{}", filter_id(port, host).name))
}

/// The filters of a chain. Each has the name of the resource with its settings.
///
/// Only a chain with address rules has their filter. So the first rule drains the chain, which
/// ends the connections that were never checked.
pub(crate) fn discovered_filters(port: Port, host: &Host, checks_addresses: bool) -> Vec<Filter> {
    let check = checks_addresses.then(|| (address_check_id(port, host), Rbac::type_url()));
    let each = check.into_iter().chain([(filter_id(port, host), TcpProxy::type_url())]).map(
        |(id, url)| {
            let source = ExtensionConfigSource {
                config_source: ads(),
                type_urls: vec![url],
                ..Default::default()
            };
            Filter {
                name: id.name.to_string(),
                config_type: Some(filter::ConfigType::ConfigDiscovery(source)),
            }
        },
    );
    each.collect()
}

/// Never empty.
fn backends(stream: Option<&Stream>) -> Vec<(u32, Name)> {
    let backends = stream.map(|it| it.backends.clone()).filter(|it| !it.is_empty());
    backends.unwrap_or_else(|| vec![(1, Backend::nowhere().name)])
}

fn addresses(stream: Option<&Stream>) -> Vec<&Addresses> {
    stream.iter().flat_map(|it| &it.features).filter_map(Feature::get).collect()
}

/// Unset if any client may connect.
pub(crate) fn address_check(site: &Site<'_>, stream: Option<&Stream>) -> Option<Arc<Resource>> {
    let (port, all) =
        (site.listener.slot.port, Some(addresses(stream)).filter(|it| !it.is_empty())?);
    let rules = Some(http::addresses::rules(all.into_iter()));
    let rbac = Rbac { stat_prefix: port.to_string(), rules, ..Default::default() };
    let name = address_check_id(port, site.host).name;
    Some(Resource::new(name.clone(), extension(&name, &rbac).encode_to_vec(), Vec::new()))
}

/// The ranges whose connections go to [`turning_away`]. Unset if any client may connect.
pub(crate) fn barred(stream: Option<&Stream>) -> Option<Vec<IpNet>> {
    let all = Some(addresses(stream)).filter(|it| !it.is_empty())?;
    let merged = IpNet::aggregate(&all.iter().flat_map(|it| it.barred()).collect());
    // A range of all addresses would match what the other chain does, which Envoy refuses.
    Some(merged.iter().flat_map(|it| it.subnets(it.prefix_len().max(1))).flatten().collect())
}

/// The filter for barred clients. [`address_check`] waits for a client's first byte, and by then
/// the backend has been connected to and may have spoken.
pub(crate) fn turning_away(listener: &ir::Listener) -> Filter {
    let proxy = TcpProxy {
        stat_prefix: listener.slot.port.to_string(),
        access_log: access_log::stream(&listener.settings.access_log),
        cluster_specifier: Some(tcp_proxy::ClusterSpecifier::Cluster(
            Backend::nowhere().name.to_string(),
        )),
        ..Default::default()
    };
    Filter {
        name: "barred".into(),
        config_type: Some(filter::ConfigType::TypedConfig(any(&proxy))),
    }
}

fn clusters(backends: Vec<(u32, Name)>) -> Vec<Id> {
    backends.into_iter().map(|(_, name)| Id::new(Type::Cluster, name)).collect()
}

pub(crate) fn tcp_filter(site: &Site<'_>, stream: Option<&Stream>) -> Arc<Resource> {
    let (port, backends) = (site.listener.slot.port, backends(stream));
    let weighted =
        backends.iter().map(|(weight, name)| tcp_proxy::weighted_cluster::ClusterWeight {
            name: name.to_string(),
            weight: *weight,
            metadata_match: None,
        });
    let weighted = tcp_proxy::WeightedCluster { clusters: weighted.collect() };
    let proxy = TcpProxy {
        stat_prefix: port.to_string(),
        access_log: access_log::stream(&site.listener.settings.access_log),
        max_connect_attempts: number(1 + retry::OTHER_ENDPOINTS),
        cluster_specifier: Some(tcp_proxy::ClusterSpecifier::WeightedClusters(weighted)),
        ..Default::default()
    };
    let name = filter_id(port, site.host).name;
    Resource::new(name.clone(), extension(&name, &proxy).encode_to_vec(), clusters(backends))
}

/// Envoy cannot discover a UDP filter, and has no connections to drain when this changes.
pub(crate) fn udp_listener(site: &Site<'_>, stream: Option<&Stream>) -> Arc<Resource> {
    let (port, backends) = (site.listener.slot.port, backends(stream));
    let proxy = UdpProxyConfig {
        stat_prefix: port.to_string(),
        access_log: access_log::stream(&site.listener.settings.access_log),
        route_specifier: Some(RouteSpecifier::Matcher(by_source_address(
            &addresses(stream),
            by_source_port(&backends),
        ))),
        ..Default::default()
    };
    let bound = &site.listener.settings.addresses;
    let listener = Listener {
        listener_filters: vec![ListenerFilter {
            name: "envoy.filters.udp_listener.udp_proxy".into(),
            config_type: Some(listener_filter::ConfigType::TypedConfig(any(&proxy))),
            ..Default::default()
        }],
        ..listener::on_addresses(listener::name(port, bound), bound, port.number, Udp)
    };
    let mut needs = clusters(backends);
    if addresses(stream).iter().any(|it| it.allow.is_some() || !it.deny.is_empty()) {
        needs.push(Id::new(Type::Cluster, Backend::nowhere().name));
    }
    Resource::new(listener.name.as_str().into(), listener.encode_to_vec(), needs)
}

/// The UDP proxy has no weights. A hash of the client's port stands in for a random number,
/// and keeps each flow on one backend.
fn by_source_port(backends: &[(u32, Name)]) -> Matcher {
    let modulo = backends.iter().map(|(weight, _)| weight).sum();
    let (mut threshold, mut matchers) = (modulo, Vec::new());
    for (weight, name) in &backends[1..] {
        threshold -= weight;
        let at_least = xds_extension("share", &ConsistentHashing { threshold, modulo, seed: 0 });
        let predicate = Some(custom(xds_extension("source-port", &SourcePortInput {}), at_least));
        matchers.push(FieldMatcher { predicate, on_match: Some(route(name)) });
    }
    Matcher {
        on_no_match: Some(Box::new(route(&backends[0].1))),
        matcher_type: (!matchers.is_empty())
            .then_some(MatcherType::MatcherList(MatcherList { matchers })),
    }
}

/// Sends the datagrams of barred clients nowhere, and leaves the others to `allowed`.
fn by_source_address(all: &[&Addresses], allowed: Matcher) -> Matcher {
    if all.is_empty() {
        return allowed;
    }
    let within = |networks: &[IpNet]| {
        let ranges = Ip {
            cidr_ranges: networks.iter().map(range).collect(),
            stat_prefix: "addresses".into(),
        };
        custom(xds_extension("source-address", &SourceIpInput {}), xds_extension("ranges", &ranges))
    };
    let outside = |networks: &[IpNet]| match networks {
        // Envoy takes no empty list.
        [] => within(&[IpNet::V4(Default::default()), IpNet::V6(Default::default())]),
        _ => Predicate {
            match_type: Some(predicate::MatchType::NotMatcher(Box::new(within(networks)))),
        },
    };
    let barred = all.iter().flat_map(|Addresses { allow, deny }| {
        allow.as_deref().map(outside).into_iter().chain((!deny.is_empty()).then(|| within(deny)))
    });
    let nowhere = route(&Backend::nowhere().name);
    let matchers = Vec::from_iter(
        barred.map(|it| FieldMatcher { predicate: Some(it), on_match: Some(nowhere.clone()) }),
    );
    let rest = OnMatch {
        keep_matching: false,
        on_match: Some(on_match::OnMatch::Matcher(Box::new(allowed))),
    };
    Matcher {
        on_no_match: Some(Box::new(rest)),
        matcher_type: (!matchers.is_empty())
            .then_some(MatcherType::MatcherList(MatcherList { matchers })),
    }
}

fn route(backend: &Name) -> OnMatch {
    on_match("route", &udp::Route { cluster: backend.to_string() })
}

fn custom(input: TypedExtensionConfig, matcher: TypedExtensionConfig) -> Predicate {
    let single = predicate::SinglePredicate {
        input: Some(input),
        matcher: Some(predicate::single_predicate::Matcher::CustomMatch(matcher)),
    };
    Predicate { match_type: Some(predicate::MatchType::SinglePredicate(single)) }
}
