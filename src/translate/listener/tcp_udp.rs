//! Builds the TCP proxy filters ([`tcp_proxy_config`]) and UDP listeners ([`udp_listener`]) for
//! TCP, TLS and UDP routes, including their checks of client addresses.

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
    snapshot::{Resource, ResourceId, ResourceType},
    translate::{
        http, listener,
        proto::encode::*,
        route::{host_routes::HostRoutes, retry},
    },
};

/// The ID of the ECDS config of the TCP proxy for `host`.
pub(crate) fn tcp_proxy_id(port: Port, host: &Host) -> ResourceId {
    ResourceId::new(
        ResourceType::ExtensionConfig,
        if host.is_any() { port.to_string() } else { format!("{port}/{host}") },
    )
}

/// The ID of the ECDS config of the RBAC filter that checks client addresses before the TCP proxy.
pub(crate) fn address_check_id(port: Port, host: &Host) -> ResourceId {
    ResourceId::new(
        ResourceType::ExtensionConfig,
        format!("addresses/{}", tcp_proxy_id(port, host).name),
    )
}

/// The network filters of a TCP proxy filter chain. Each is named after its ECDS resource.
///
/// Only a chain with address rules has the RBAC filter. So adding the first rule drains the chain,
/// which ends the connections that were never checked.
pub(crate) fn ecds_filters(port: Port, host: &Host, checks_addresses: bool) -> Vec<Filter> {
    let check = checks_addresses.then(|| (address_check_id(port, host), Rbac::type_url()));
    let each = check.into_iter().chain([(tcp_proxy_id(port, host), TcpProxy::type_url())]).map(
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

/// The weighted backends. If there are none, returns the built-in backend that has no endpoints.
fn backends(stream: Option<&Stream>) -> Vec<(u32, Name)> {
    let backends = stream.map(|it| it.backends.clone()).filter(|it| !it.is_empty());
    backends.unwrap_or_else(|| vec![(1, Backend::blackhole().name)])
}

fn addresses(stream: Option<&Stream>) -> Vec<&Addresses> {
    stream.iter().flat_map(|it| &it.features).filter_map(Feature::get).collect()
}

/// The ECDS config of the RBAC filter for client addresses, or `None` if any client may connect.
pub(crate) fn address_check(
    host_routes: &HostRoutes<'_>,
    stream: Option<&Stream>,
) -> Option<Arc<Resource>> {
    let (port, all) =
        (host_routes.listener.slot.port, Some(addresses(stream)).filter(|it| !it.is_empty())?);
    let rules = Some(http::addresses::rules(all.into_iter()));
    let rbac = Rbac { stat_prefix: port.to_string(), rules, ..Default::default() };
    let name = address_check_id(port, host_routes.host).name;
    Some(Resource::new(name.clone(), extension(&name, &rbac).encode_to_vec(), Vec::new()))
}

/// The client CIDR ranges whose connections go to [`deny_filter`], or `None` if there are no
/// address rules.
pub(crate) fn denied_ranges(stream: Option<&Stream>) -> Option<Vec<IpNet>> {
    let all = Some(addresses(stream)).filter(|it| !it.is_empty())?;
    let merged = IpNet::aggregate(&all.iter().flat_map(|it| it.denied_ranges()).collect());
    // Split a /0 range in two. It would duplicate the main chain's match, which Envoy rejects.
    Some(merged.iter().flat_map(|it| it.subnets(it.prefix_len().max(1))).flatten().collect())
}

/// A TCP proxy that closes the connections of denied clients. [`address_check`] is not enough: it
/// waits for the client's first byte, and by then the backend is connected and may have sent data.
pub(crate) fn deny_filter(listener: &ir::Listener) -> Filter {
    let proxy = TcpProxy {
        stat_prefix: listener.slot.port.to_string(),
        access_log: access_log::stream(&listener.settings.access_log),
        cluster_specifier: Some(tcp_proxy::ClusterSpecifier::Cluster(
            Backend::blackhole().name.to_string(),
        )),
        ..Default::default()
    };
    Filter {
        name: "barred".into(),
        config_type: Some(filter::ConfigType::TypedConfig(any(&proxy))),
    }
}

fn clusters(backends: Vec<(u32, Name)>) -> Vec<ResourceId> {
    backends.into_iter().map(|(_, name)| ResourceId::new(ResourceType::Cluster, name)).collect()
}

/// The ECDS config of the TCP proxy for one hostname. Without a `stream`, it closes all
/// connections.
pub(crate) fn tcp_proxy_config(
    host_routes: &HostRoutes<'_>,
    stream: Option<&Stream>,
) -> Arc<Resource> {
    let (port, backends) = (host_routes.listener.slot.port, backends(stream));
    let weighted =
        backends.iter().map(|(weight, name)| tcp_proxy::weighted_cluster::ClusterWeight {
            name: name.to_string(),
            weight: *weight,
            metadata_match: None,
        });
    let weighted = tcp_proxy::WeightedCluster { clusters: weighted.collect() };
    let proxy = TcpProxy {
        stat_prefix: port.to_string(),
        access_log: access_log::stream(&host_routes.listener.settings.access_log),
        max_connect_attempts: uint32_value(1 + retry::DEFAULT_RETRIES),
        cluster_specifier: Some(tcp_proxy::ClusterSpecifier::WeightedClusters(weighted)),
        ..Default::default()
    };
    let name = tcp_proxy_id(port, host_routes.host).name;
    Resource::new(name.clone(), extension(&name, &proxy).encode_to_vec(), clusters(backends))
}

/// The listener of a UDP port. Its proxy config is inline, because Envoy has no ECDS for UDP
/// filters, and there are no connections to drain when the listener changes.
pub(crate) fn udp_listener(host_routes: &HostRoutes<'_>, stream: Option<&Stream>) -> Arc<Resource> {
    let (port, backends) = (host_routes.listener.slot.port, backends(stream));
    let proxy = UdpProxyConfig {
        stat_prefix: port.to_string(),
        access_log: access_log::stream(&host_routes.listener.settings.access_log),
        route_specifier: Some(RouteSpecifier::Matcher(by_source_address(
            &addresses(stream),
            by_source_port(&backends),
        ))),
        ..Default::default()
    };
    let bound = &host_routes.listener.settings.addresses;
    let listener = Listener {
        listener_filters: vec![ListenerFilter {
            name: "envoy.filters.udp_listener.udp_proxy".into(),
            config_type: Some(listener_filter::ConfigType::TypedConfig(any(&proxy))),
            ..Default::default()
        }],
        ..listener::listener_on_addresses(listener::name(port, bound), bound, port.number, Udp)
    };
    let mut needs = clusters(backends);
    if addresses(stream).iter().any(|it| it.allow.is_some() || !it.deny.is_empty()) {
        needs.push(ResourceId::new(ResourceType::Cluster, Backend::blackhole().name));
    }
    Resource::new(listener.name.as_str().into(), listener.encode_to_vec(), needs)
}

/// Splits traffic between weighted backends, which the UDP proxy cannot do itself. A hash of the
/// client's port serves as the random number, and keeps each flow on one backend.
fn by_source_port(backends: &[(u32, Name)]) -> Matcher {
    let modulo = backends.iter().map(|(weight, _)| weight).sum();
    let (mut threshold, mut matchers) = (modulo, Vec::new());
    for (weight, name) in &backends[1..] {
        threshold -= weight;
        let at_least = xds_extension("share", &ConsistentHashing { threshold, modulo, seed: 0 });
        let predicate =
            Some(custom_predicate(xds_extension("source-port", &SourcePortInput {}), at_least));
        matchers.push(FieldMatcher { predicate, on_match: Some(route(name)) });
    }
    Matcher {
        on_no_match: Some(Box::new(route(&backends[0].1))),
        matcher_type: (!matchers.is_empty())
            .then_some(MatcherType::MatcherList(MatcherList { matchers })),
    }
}

/// Drops the datagrams of denied clients, and passes the others to the matcher `allowed`.
fn by_source_address(all: &[&Addresses], allowed: Matcher) -> Matcher {
    if all.is_empty() {
        return allowed;
    }
    let within = |networks: &[IpNet]| {
        let ranges = Ip {
            cidr_ranges: networks.iter().map(cidr_range).collect(),
            stat_prefix: "addresses".into(),
        };
        custom_predicate(
            xds_extension("source-address", &SourceIpInput {}),
            xds_extension("ranges", &ranges),
        )
    };
    let outside = |networks: &[IpNet]| match networks {
        // Envoy rejects an empty list of ranges. Every address is outside an empty list.
        [] => within(&[IpNet::V4(Default::default()), IpNet::V6(Default::default())]),
        _ => Predicate {
            match_type: Some(predicate::MatchType::NotMatcher(Box::new(within(networks)))),
        },
    };
    let denied = all.iter().flat_map(|Addresses { allow, deny }| {
        allow.as_deref().map(outside).into_iter().chain((!deny.is_empty()).then(|| within(deny)))
    });
    let nowhere = route(&Backend::blackhole().name);
    let matchers = Vec::from_iter(
        denied.map(|it| FieldMatcher { predicate: Some(it), on_match: Some(nowhere.clone()) }),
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

fn custom_predicate(input: TypedExtensionConfig, matcher: TypedExtensionConfig) -> Predicate {
    let single = predicate::SinglePredicate {
        input: Some(input),
        matcher: Some(predicate::single_predicate::Matcher::CustomMatch(matcher)),
    };
    Predicate { match_type: Some(predicate::MatchType::SinglePredicate(single)) }
}
