//! TCP listeners and their filter chains.
//!
//! Envoy drains the connections of a chain that changes, so a chain holds only what identifies
//! it. Routes come by RDS, certificates by SDS, and the backends of streams by ECDS.

use std::{collections::BTreeMap, sync::Arc};

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3::{HeaderMutation, header_mutation},
        core::v3::{
            self as core, Http2ProtocolOptions, HttpProtocolOptions,
            header_value_option::HeaderAppendAction::OverwriteIfExistsOrAdd,
            socket_address::Protocol::Tcp,
        },
        listener::v3::{
            Filter, FilterChain, FilterChainMatch, Listener, ListenerFilter, filter,
            listener::{ConnectionBalanceConfig, connection_balance_config::BalanceType},
            listener_filter,
        },
    },
    extensions::{
        filters::{
            listener::{proxy_protocol::v3::ProxyProtocol, tls_inspector::v3::TlsInspector},
            network::http_connection_manager::v3::{
                HttpConnectionManager, Rds, http_connection_manager::*,
            },
        },
        http::early_header_mutation::header_mutation::v3 as early,
    },
};
use prost::Message;

use super::{
    access_log,
    filter::{discovered, http_filters, refusal},
    layout_of, scope, stream, table, telemetry, tls,
    wire::*,
};
use crate::{
    ir::{self, Host, Name, Port, Transport},
    snapshot::{Id, Resource, Type},
};

/// What one connection may buffer. Envoy's default, 1 MiB, is for trusted peers.
pub(super) const BUFFER_LIMIT: u32 = 32 * 1024;

pub(super) fn tcp<'l>(
    port: Port,
    options: &ir::Options,
    http: impl Iterator<Item = &'l ir::Listener>,
    streams: impl Iterator<Item = (&'l Host, &'l ir::Listener)>,
) -> Arc<Resource> {
    let (mut filter_chains, mut needs) = (Vec::new(), Vec::new());
    let is_tls = port.transport == Transport::Tls;
    // Without TLS nothing tells the listeners apart before a request does, so one chain serves all.
    let http: BTreeMap<_, _> =
        http.take(if is_tls { usize::MAX } else { 1 }).map(|it| (it.server_name(), it)).collect();
    if let Some(listener) = http.values().next() {
        needs.extend(discovered(port).chain(layout_of(listener).needs()));
        needs.extend(options.tracing.iter().map(|it| Id::new(Type::Cluster, it.collector.clone())));
    }
    for (host, listener) in http {
        let host = if is_tls { host.clone() } else { Host::any() };
        filter_chains.push(chain(&host, listener, https(listener), &["h2", "http/1.1"]));

        needs.extend(listener.tls.iter().flat_map(tls::secrets_of));
    }
    for (host, listener) in streams {
        let id = stream::filter_id(port, host);
        filter_chains.push(chain(host, listener, stream::discovered_filter(&id), &[]));
        needs.push(id);
        needs.extend(listener.tls.iter().flat_map(tls::secrets_of));
    }

    let first_filters = [
        options
            .expects_proxy_protocol
            .then(|| listener_filter("proxy_protocol", &ProxyProtocol::default())),
        is_tls.then(|| listener_filter("tls_inspector", &TlsInspector::default())),
    ];
    let listener = Listener {
        connection_balance_config: Some(ConnectionBalanceConfig {
            balance_type: Some(BalanceType::ExactBalance(Default::default())),
        }),
        listener_filters: first_filters.into_iter().flatten().collect(),
        filter_chains,
        ..bound(port.to_string(), port.number)
    };
    Resource::new(listener.name.as_str().into(), listener.encode_to_vec(), needs)
}

pub(super) fn bound(name: String, port: u16) -> Listener {
    Listener {
        name,
        address: address("0.0.0.0", port, Tcp),
        // With SO_REUSEPORT, a port that another Envoy holds is accepted, and the two split its traffic.
        enable_reuse_port: flag(false),
        per_connection_buffer_limit_bytes: number(BUFFER_LIMIT),
        ..Default::default()
    }
}

/// A listener that holds `routes` and binds no port. Envoy checks it as it would any other.
pub(super) fn trial(name: &Name, routes: &[Arc<ir::Route>]) -> Arc<Resource> {
    let manager = connection_manager(None, RouteSpecifier::RouteConfig(table::trial(routes)));
    let pipe = core::Pipe { path: format!("/{name}"), mode: 0 };
    let listener = Listener {
        name: name.to_string(),
        address: Some(core::Address { address: Some(core::address::Address::Pipe(pipe)) }),
        bind_to_port: flag(false),
        enable_reuse_port: flag(false),
        filter_chains: vec![FilterChain {
            filters: vec![network_filter(&manager)],
            ..Default::default()
        }],
        ..Default::default()
    };
    Resource::new(name.clone(), listener.encode_to_vec(), Vec::new())
}

fn chain(host: &Host, listener: &ir::Listener, filter: Filter, alpn: &[&str]) -> FilterChain {
    let by_name =
        || FilterChainMatch { server_names: vec![host.to_string()], ..Default::default() };
    FilterChain {
        name: host.to_string(),
        filter_chain_match: (!host.is_any()).then(by_name),
        filters: vec![filter],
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
    let (port, key) = (listener.slot.port, layout_of(listener).key());
    let routes = match key {
        Some(_) => RouteSpecifier::ScopedRoutes(scope::scoped_routes()),
        None => {
            RouteSpecifier::Rds(Rds { config_source: ads(), route_config_name: port.to_string() })
        }
    };
    let mut manager = HttpConnectionManager {
        access_log: access_log::http(&listener.options.access_log),
        xff_num_trusted_hops: listener.options.trusted_hops,
        tracing: listener.options.tracing.as_ref().map(telemetry::tracing),
        ..connection_manager(Some(port), routes)
    };
    let stamp =
        || header(table::LISTENER_HEADER, listener.server_name().as_str(), OverwriteIfExistsOrAdd);
    let headers = listener.tls.as_ref().map(|_| stamp()).into_iter().chain(key);
    let mutations: Vec<_> = headers
        .map(|it| HeaderMutation { action: Some(header_mutation::Action::Append(it)) })
        .collect();
    if !mutations.is_empty() {
        manager.early_header_mutation_extensions =
            vec![extension("listener", &early::HeaderMutation { mutations })];
    }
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

/// A trial has no port.
fn connection_manager(port: Option<Port>, routes: RouteSpecifier) -> HttpConnectionManager {
    HttpConnectionManager {
        stat_prefix: port.map_or("trial".into(), |port| port.to_string()),
        route_specifier: Some(routes),
        http_filters: http_filters(port),

        local_reply_config: Some(refusal::mappers()),
        use_remote_address: flag(true),
        server_header_transformation: ServerHeaderTransformation::PassThrough.into(),
        // A route and its backend must agree on what a path and a host mean.
        normalize_path: flag(true),
        merge_slashes: true,
        strip_trailing_host_dot: true,
        path_with_escaped_slashes_action: PathWithEscapedSlashesAction::UnescapeAndRedirect.into(),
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

pub(super) fn network_filter(manager: &HttpConnectionManager) -> Filter {
    Filter {
        name: "envoy.filters.network.http_connection_manager".into(),
        config_type: Some(filter::ConfigType::TypedConfig(any(manager))),
    }
}
