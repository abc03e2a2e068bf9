//! Builds Envoy listeners and their filter chains. [`tcp_listener`] builds the listener of an HTTP,
//! TLS or TCP port.
//!
//! Envoy drains the connections of a filter chain that changes, so a chain holds as little as
//! possible. Routes come by RDS, certificates by SDS, and the backends of TCP proxies by ECDS.
//!
//! [`tcp_udp`] has the TCP and UDP proxy filters. [`access_log`], [`telemetry`] and
//! [`forwarded_headers`] supply parts of a listener. [`probe`] builds the listeners that find the
//! cause of a NACK, and [`drain`] predicts which connections a change drains.

pub(crate) mod access_log;
pub(crate) mod drain;
pub(crate) mod forwarded_headers;
pub(crate) mod probe;
pub(crate) mod tcp_udp;
pub(crate) mod telemetry;

use std::{collections::BTreeMap, fmt::Display, net::IpAddr, sync::Arc};

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3::{HeaderMutation, header_mutation},
        core::v3::{
            Http2ProtocolOptions, HttpProtocolOptions,
            header_value_option::HeaderAppendAction::OverwriteIfExistsOrAdd,
            socket_address::Protocol,
        },
        listener::v3::{
            AdditionalAddress, Filter, FilterChain, FilterChainMatch, Listener, ListenerFilter,
            filter,
            listener::{ConnectionBalanceConfig, connection_balance_config::BalanceType},
            listener_filter,
        },
    },
    extensions::{
        filters::{
            listener::{proxy_protocol::v3::ProxyProtocol, tls_inspector::v3::TlsInspector},
            network::http_connection_manager::v3::{
                HttpConnectionManager, HttpFilter, Rds, http_connection_manager::*,
            },
        },
        http::early_header_mutation::header_mutation::v3 as early,
    },
};
use ipnet::IpNet;
use prost::Message;

use super::{
    http,
    proto::encode::*,
    route::{scope, table},
    route_table_layout, tls,
};
use crate::{
    ir,
    ir::{Host, Port, Transport},
    snapshot::{Resource, ResourceId, ResourceType},
};

/// The buffer limit per connection. Envoy's default of 1 MiB is meant for trusted peers.
pub(crate) const BUFFER_LIMIT: u32 = 32 * 1024;

/// The name suffix of a filter chain that only closes the connections of denied clients.
pub(crate) const DENY_CHAIN_SUFFIX: &str = "/barred";

/// The Envoy listener of any port but a UDP port, with the resources that it references.
pub(crate) struct TcpListener {
    pub message: Listener,
    pub needs: Vec<ResourceId>,
}

impl TcpListener {
    pub fn encode(self) -> Arc<Resource> {
        Resource::new(self.message.name.as_str().into(), self.message.encode_to_vec(), self.needs)
    }
}

/// A hostname with its own filter chain, whose connections go to a TCP proxy.
pub(crate) struct StreamChain<'l> {
    pub host: &'l Host,
    pub listener: &'l ir::Listener,
    /// The denied client CIDR ranges, or `None` if the hostname has no address rules.
    pub denied_ranges: Option<&'l [IpNet]>,
}

/// Builds the Envoy listener for `port`, with filter chains for the `http` listeners and `streams`.
pub(crate) fn tcp_listener<'l>(
    port: Port,
    http: impl Iterator<Item = &'l ir::Listener>,
    streams: impl Iterator<Item = StreamChain<'l>>,
) -> TcpListener {
    let (mut filter_chains, mut needs) = (Vec::new(), Vec::new());
    // All listeners of a port agree on the settings of its socket.
    let (is_tls, mut socket) = (port.transport == Transport::Tls, &Arc::default());
    // Without TLS there is no SNI to tell the listeners apart, so one filter chain serves them all.
    let http: BTreeMap<_, _> =
        http.take(if is_tls { usize::MAX } else { 1 }).map(|it| (it.server_name(), it)).collect();
    if let Some(listener) = http.values().next() {
        needs.extend(http::ecds_ids(port).chain(route_table_layout(listener).referenced_ids()));
    }
    for (host, listener) in http {
        let host = if is_tls { host.clone() } else { Host::any() };
        filter_chains.push(filter_chain(
            &host,
            listener,
            vec![connection_manager_filter(listener)],
            &["h2", "http/1.1"],
        ));
        needs.extend(listener.tls.iter().flat_map(tls::downstream_secret_ids));
        let tracing = &listener.settings.tracing;
        needs.extend(
            tracing.iter().map(|it| ResourceId::new(ResourceType::Cluster, it.collector.clone())),
        );
        socket = &listener.settings;
    }
    for StreamChain { host, listener, denied_ranges } in streams {
        let filters = tcp_udp::ecds_filters(port, host, denied_ranges.is_some());
        needs.extend(
            filters
                .iter()
                .map(|it| ResourceId::new(ResourceType::ExtensionConfig, it.name.as_str())),
        );
        filter_chains.push(filter_chain(host, listener, filters, &[]));
        if let Some(ranges) = denied_ranges.filter(|it| !it.is_empty()) {
            let mut chain = filter_chain(host, listener, vec![tcp_udp::deny_filter(listener)], &[]);
            chain.filter_chain_match.get_or_insert_default().source_prefix_ranges =
                ranges.iter().map(cidr_range).collect();
            filter_chains.push(FilterChain {
                name: format!("{host}{DENY_CHAIN_SUFFIX}"),
                transport_socket: None,
                transport_socket_connect_timeout: None,
                ..chain
            });
            needs.push(ResourceId::new(ResourceType::Cluster, ir::Backend::blackhole().name));
        }
        needs.extend(listener.tls.iter().flat_map(tls::downstream_secret_ids));
        socket = &listener.settings;
    }
    let first_filters = [
        socket
            .expects_proxy_protocol
            .then(|| listener_filter("proxy_protocol", &ProxyProtocol::default())),
        is_tls.then(|| listener_filter("tls_inspector", &TlsInspector::default())),
    ];
    let message = Listener {
        connection_balance_config: Some(ConnectionBalanceConfig {
            balance_type: Some(BalanceType::ExactBalance(Default::default())),
        }),
        listener_filters: first_filters.into_iter().flatten().collect(),
        filter_chains,
        ..base_tcp_listener(name(port, &socket.addresses), &socket.addresses, port.number)
    };
    TcpListener { message, needs }
}

/// The name of an Envoy listener. Envoy cannot move a listener between a specific address and the
/// wildcard address, which overlap. So the name includes the addresses, and a change replaces it.
pub(crate) fn name(port: impl Display, addresses: &[IpAddr]) -> String {
    addresses.iter().fold(port.to_string(), |name, it| format!("{name}@{it}"))
}

/// A listener with only a name and addresses. With no `addresses`, it binds `0.0.0.0`.
pub(crate) fn listener_on_addresses(
    name: String,
    addresses: &[IpAddr],
    port: u16,
    protocol: Protocol,
) -> Listener {
    let mut each = addresses.iter().map(|it| address(&it.to_string(), port, protocol));
    Listener {
        name,
        address: each.next().unwrap_or_else(|| address("0.0.0.0", port, protocol)),
        additional_addresses: each
            .map(|address| AdditionalAddress { address, ..Default::default() })
            .collect(),
        ..Default::default()
    }
}

/// A TCP listener with its addresses and socket settings, and no filter chains yet.
pub(crate) fn base_tcp_listener(name: String, addresses: &[IpAddr], port: u16) -> Listener {
    Listener {
        // With SO_REUSEPORT, binding a port that another Envoy holds would succeed, and the two
        // would split its traffic.
        enable_reuse_port: bool_value(false),
        per_connection_buffer_limit_bytes: uint32_value(BUFFER_LIMIT),
        ..listener_on_addresses(name, addresses, port, Protocol::Tcp)
    }
}

fn filter_chain(
    host: &Host,
    listener: &ir::Listener,
    filters: Vec<Filter>,
    alpn: &[&str],
) -> FilterChain {
    let by_name =
        || FilterChainMatch { server_names: vec![host.to_string()], ..Default::default() };
    FilterChain {
        name: host.to_string(),
        filter_chain_match: (!host.is_any()).then(by_name),
        filters,
        transport_socket: listener.tls.as_ref().map(|it| tls::downstream(it, alpn)),
        transport_socket_connect_timeout: listener.tls.as_ref().and(seconds(15)),
        ..Default::default()
    }
}

fn listener_filter(name: &str, config: &impl prost::Name) -> ListenerFilter {
    ListenerFilter {
        name: format!("envoy.filters.listener.{name}"),
        config_type: Some(listener_filter::ConfigType::TypedConfig(any(config))),
        ..Default::default()
    }
}

/// The HTTP connection manager filter of an HTTP or HTTPS filter chain.
fn connection_manager_filter(listener: &ir::Listener) -> Filter {
    let (port, layout) = (listener.slot.port, route_table_layout(listener));
    let key = layout.scope_key_header();
    let routes = match key {
        Some(_) => RouteSpecifier::ScopedRoutes(scope::scoped_routes()),
        None => RouteSpecifier::Rds(Rds {
            config_source: ads(),
            route_config_name: layout.name(0).to_string(),
        }),
    };
    let mut manager = HttpConnectionManager {
        access_log: access_log::http(&listener.settings.access_log),
        xff_num_trusted_hops: listener.settings.trusted_hops,
        tracing: listener.settings.tracing.as_ref().map(telemetry::tracing),
        ..connection_manager(&port.to_string(), routes, http::filters(port, None))
    };
    let listener_header =
        || header(table::LISTENER_HEADER, listener.server_name().as_str(), OverwriteIfExistsOrAdd);
    let headers = listener.tls.as_ref().map(|_| listener_header()).into_iter().chain(key);
    let added =
        headers.map(|it| HeaderMutation { action: Some(header_mutation::Action::Append(it)) });
    let removed = forwarded_headers::removed_headers(listener.settings.trusted_hops > 0);
    let mutations = [http::headers::remove_matching(removed)].into_iter().chain(added).collect();
    manager.early_header_mutation_extensions =
        vec![extension("listener", &early::HeaderMutation { mutations })];
    if let Some(clients) = listener.tls.as_ref().and_then(|tls| tls.client_validation.as_ref()) {
        // Forward the client certificate's subject and SANs only if the certificate was verified.
        let (subject, dns, uri) =
            (bool_value(clients.required), clients.required, clients.required);
        manager.set_forward_client_cert_details(ForwardClientCertDetails::SanitizeSet);
        manager.set_current_client_cert_details = Some(SetCurrentClientCertDetails {
            cert: true,
            subject,
            dns,
            uri,
            ..Default::default()
        });
    }
    network_filter(&manager)
}

/// An HTTP connection manager with the settings that do not depend on the IR listener.
pub(crate) fn connection_manager(
    stat_prefix: &str,
    routes: RouteSpecifier,
    http_filters: Vec<HttpFilter>,
) -> HttpConnectionManager {
    HttpConnectionManager {
        stat_prefix: stat_prefix.into(),
        route_specifier: Some(routes),
        http_filters,
        local_reply_config: Some(http::local_reply::mappers()),
        use_remote_address: bool_value(true),
        server_header_transformation: ServerHeaderTransformation::PassThrough.into(),
        // Make only the changes that RFC 3986 calls equivalent. `route::paths` rejects the paths
        // that could bypass a guard.
        normalize_path: bool_value(true),
        path_with_escaped_slashes_action: PathWithEscapedSlashesAction::KeepUnchanged.into(),
        strip_trailing_host_dot: true,
        request_headers_timeout: seconds(60),
        stream_idle_timeout: seconds(300),
        common_http_protocol_options: Some(HttpProtocolOptions {
            idle_timeout: seconds(3600),
            ..Default::default()
        }),
        http2_protocol_options: Some(Http2ProtocolOptions {
            max_concurrent_streams: uint32_value(100),
            initial_stream_window_size: uint32_value(64 * 1024),
            initial_connection_window_size: uint32_value(1024 * 1024),
            ..Default::default()
        }),
        upgrade_configs: vec![UpgradeConfig {
            upgrade_type: "websocket".into(),
            ..Default::default()
        }],
        ..Default::default()
    }
}

pub(crate) fn network_filter(manager: &HttpConnectionManager) -> Filter {
    Filter {
        name: "envoy.filters.network.http_connection_manager".into(),
        config_type: Some(filter::ConfigType::TypedConfig(any(manager))),
    }
}
