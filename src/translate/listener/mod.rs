//! TCP listeners and their filter chains.
//!
//! Envoy drains the connections of a chain that changes, so a chain holds only what identifies
//! it. Routes come by RDS, certificates by SDS, and the backends of streams by ECDS.

pub(crate) mod access_log;
pub(crate) mod drain;
pub(crate) mod forwarded_headers;
pub(crate) mod tcp_udp;
pub(crate) mod telemetry;
pub(crate) mod validation;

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
    http, layout_of,
    proto::encode::*,
    route::{scope, table},
    tls,
};
use crate::{
    ir,
    ir::{Host, Port, Transport},
    snapshot::{Id, Resource, Type},
};

/// What one connection may buffer. Envoy's default, 1 MiB, is for trusted peers.
pub(crate) const BUFFER_LIMIT: u32 = 32 * 1024;

/// Ends the name of a chain that only closes connections.
pub(crate) const BARRED: &str = "/barred";

/// The listener of a port that is not UDP, with what it names.
pub(crate) struct TcpListener {
    pub message: Listener,
    pub needs: Vec<Id>,
}

impl TcpListener {
    pub fn encode(self) -> Arc<Resource> {
        Resource::new(self.message.name.as_str().into(), self.message.encode_to_vec(), self.needs)
    }
}

/// A hostname with a filter chain of its own, whose connections are passed on whole.
pub(crate) struct StreamChain<'l> {
    pub host: &'l Host,
    pub listener: &'l ir::Listener,
    /// Set if it has address rules.
    pub barred: Option<&'l [IpNet]>,
}

pub(crate) fn tcp<'l>(
    port: Port,
    http: impl Iterator<Item = &'l ir::Listener>,
    streams: impl Iterator<Item = StreamChain<'l>>,
) -> TcpListener {
    let (mut filter_chains, mut needs) = (Vec::new(), Vec::new());
    // All listeners of a port agree on the settings of its socket.
    let (is_tls, mut socket) = (port.transport == Transport::Tls, &Arc::default());
    // Without TLS nothing tells the listeners apart before a request does, so one chain serves all.
    let http: BTreeMap<_, _> =
        http.take(if is_tls { usize::MAX } else { 1 }).map(|it| (it.server_name(), it)).collect();
    if let Some(listener) = http.values().next() {
        needs.extend(http::discovered(port).chain(layout_of(listener).needs()));
    }
    for (host, listener) in http {
        let host = if is_tls { host.clone() } else { Host::any() };
        filter_chains.push(chain(&host, listener, vec![https(listener)], &["h2", "http/1.1"]));
        needs.extend(listener.tls.iter().flat_map(tls::secrets_of));
        let tracing = &listener.settings.tracing;
        needs.extend(tracing.iter().map(|it| Id::new(Type::Cluster, it.collector.clone())));
        socket = &listener.settings;
    }
    for StreamChain { host, listener, barred } in streams {
        let filters = tcp_udp::discovered_filters(port, host, barred.is_some());
        needs.extend(filters.iter().map(|it| Id::new(Type::Extension, it.name.as_str())));
        filter_chains.push(chain(host, listener, filters, &[]));
        if let Some(ranges) = barred.filter(|it| !it.is_empty()) {
            let mut chain = chain(host, listener, vec![tcp_udp::turning_away(listener)], &[]);
            chain.filter_chain_match.get_or_insert_default().source_prefix_ranges =
                ranges.iter().map(range).collect();
            filter_chains.push(FilterChain {
                name: format!("{host}{BARRED}"),
                transport_socket: None,
                transport_socket_connect_timeout: None,
                ..chain
            });
            needs.push(Id::new(Type::Cluster, ir::Backend::nowhere().name));
        }
        needs.extend(listener.tls.iter().flat_map(tls::secrets_of));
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
        ..bound(name(port, &socket.addresses), &socket.addresses, port.number)
    };
    TcpListener { message, needs }
}

/// Envoy cannot move a listener between one address and all, which overlap. So its name has its
/// addresses, and it is replaced.
pub(crate) fn name(port: impl Display, addresses: &[IpAddr]) -> String {
    addresses.iter().fold(port.to_string(), |name, it| format!("{name}@{it}"))
}

pub(crate) fn on_addresses(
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

pub(crate) fn bound(name: String, addresses: &[IpAddr], port: u16) -> Listener {
    Listener {
        // With SO_REUSEPORT, a port that another Envoy holds is accepted, and the two split its traffic.
        enable_reuse_port: flag(false),
        per_connection_buffer_limit_bytes: number(BUFFER_LIMIT),
        ..on_addresses(name, addresses, port, Protocol::Tcp)
    }
}

fn chain(host: &Host, listener: &ir::Listener, filters: Vec<Filter>, alpn: &[&str]) -> FilterChain {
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

/// The filter of an HTTP or HTTPS chain.
fn https(listener: &ir::Listener) -> Filter {
    let (port, layout) = (listener.slot.port, layout_of(listener));
    let key = layout.key();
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
    let stamp =
        || header(table::LISTENER_HEADER, listener.server_name().as_str(), OverwriteIfExistsOrAdd);
    let headers = listener.tls.as_ref().map(|_| stamp()).into_iter().chain(key);
    let added =
        headers.map(|it| HeaderMutation { action: Some(header_mutation::Action::Append(it)) });
    let removed = forwarded_headers::removed_headers(listener.settings.trusted_hops > 0);
    let mutations = [http::headers::remove_matching(removed)].into_iter().chain(added).collect();
    manager.early_header_mutation_extensions =
        vec![extension("listener", &early::HeaderMutation { mutations })];
    if let Some(clients) = listener.tls.as_ref().and_then(|tls| tls.clients.as_ref()) {
        // The names in a certificate are passed on only if it was verified.
        let (subject, dns, uri) = (flag(clients.required), clients.required, clients.required);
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
        use_remote_address: flag(true),
        server_header_transformation: ServerHeaderTransformation::PassThrough.into(),
        // Only what RFC 3986 calls equivalent is changed. `paths` refuses what may get past a guard.
        normalize_path: flag(true),
        path_with_escaped_slashes_action: PathWithEscapedSlashesAction::KeepUnchanged.into(),
        strip_trailing_host_dot: true,
        request_headers_timeout: seconds(60),
        stream_idle_timeout: seconds(300),
        common_http_protocol_options: Some(HttpProtocolOptions {
            idle_timeout: seconds(3600),
            ..Default::default()
        }),
        http2_protocol_options: Some(Http2ProtocolOptions {
            max_concurrent_streams: number(100),
            initial_stream_window_size: number(64 * 1024),
            initial_connection_window_size: number(1024 * 1024),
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
