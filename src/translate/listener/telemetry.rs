//! OpenTelemetry [`tracing()`] settings, and the [`metrics_listener`] on which a proxy serves its
//! Prometheus metrics.

use std::{net::IpAddr, sync::Arc};

use envoy_types::pb::envoy::{
    config::{
        core::v3::{GrpcService, HeaderValue, grpc_service},
        listener::v3::{FilterChain, Listener},
        route::v3::{
            Route, RouteAction, RouteConfiguration, RouteMatch, VirtualHost, route,
            route_action::ClusterSpecifier, route_match::PathSpecifier,
        },
        trace::v3::{OpenTelemetryConfig, tracing as provider},
    },
    extensions::{
        filters::network::http_connection_manager::v3::{
            HttpConnectionManager, LocalReplyConfig, ResponseMapper,
            http_connection_manager::{RouteSpecifier, Tracing},
        },
        tracers::opentelemetry::samplers::v3::{
            ParentBasedSamplerConfig, TraceIdRatioBasedSamplerConfig,
        },
    },
    r#type::{
        tracing::v3::{CustomTag, custom_tag},
        v3::{FractionalPercent, fractional_percent::DenominatorType::Million},
    },
};
use prost::Message;

use super::access_log;
use crate::{
    ir,
    ir::SpanAttribute,
    snapshot::Resource,
    translate::{bootstrap::ADMIN_CLUSTER, http, listener, proto::encode::*},
};

pub(crate) fn tracing(tracing: &ir::Tracing) -> Tracing {
    let percentage =
        FractionalPercent { numerator: tracing.per_million, denominator: Million.into() };
    let mut sampler = extension(
        "envoy.tracers.opentelemetry.samplers.trace_id_ratio_based",
        &TraceIdRatioBasedSamplerConfig { sampling_percentage: Some(percentage) },
    );
    if tracing.follows_parent {
        let config = ParentBasedSamplerConfig { wrapped_sampler: Some(sampler) };
        sampler = extension("envoy.tracers.opentelemetry.samplers.parent_based", &config);
    }
    let collector = grpc_service::EnvoyGrpc {
        cluster_name: tracing.collector.to_string(),
        // The default `:authority` is the cluster's name, which is not a valid hostname.
        authority: "collector".into(),
        ..Default::default()
    };
    let headers = tracing.headers.iter().map(|(name, value)| HeaderValue {
        key: name.to_string(),
        value: value.to_string(),
        ..Default::default()
    });
    let config = OpenTelemetryConfig {
        grpc_service: Some(GrpcService {
            target_specifier: Some(grpc_service::TargetSpecifier::EnvoyGrpc(collector)),
            initial_metadata: headers.collect(),
            timeout: seconds(10),
            retry_policy: None,
        }),
        service_name: tracing.service.to_string(),
        sampler: Some(sampler),
        ..Default::default()
    };
    let config_type = Some(provider::http::ConfigType::TypedConfig(any(&config)));
    let tags = tracing
        .attributes
        .iter()
        .map(|(name, it)| CustomTag { tag: name.to_string(), r#type: Some(tag(it)) });
    // Override Envoy's `http.url` tag, which includes the query and so may hold credentials.
    let url = "%REQ(:SCHEME)%://%REQ(:AUTHORITY)%%PATH(NQ:ORIG_OR_PATH)%";
    let url =
        CustomTag { tag: "http.url".into(), r#type: Some(custom_tag::Type::Value(url.into())) };
    Tracing {
        provider: Some(provider::Http { name: "envoy.tracers.opentelemetry".into(), config_type }),
        operation: tracing.span.as_deref().unwrap_or_default().into(),
        custom_tags: [url].into_iter().chain(tags).collect(),
        ..Default::default()
    }
}

fn tag(attribute: &SpanAttribute) -> custom_tag::Type {
    use custom_tag::{Header, Literal, Type};
    let format = match attribute {
        SpanAttribute::Literal(value) => {
            return Type::Literal(Literal { value: value.to_string() });
        }
        SpanAttribute::Header(name) => {
            return Type::RequestHeader(Header {
                name: name.to_string(),
                default_value: String::new(),
            });
        }
        SpanAttribute::Path => "%PATH(NQ:ORIG_OR_PATH)%",
        SpanAttribute::Route => "%ROUTE_NAME%",
        SpanAttribute::Status => "%RESPONSE_CODE%",
        SpanAttribute::ClientAddress => "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
        SpanAttribute::RequestSize => "%BYTES_RECEIVED%",
        SpanAttribute::ResponseSize => "%BYTES_SENT%",
    };
    Type::Value(format.into())
}

/// A listener that proxies `/metrics` to `/stats/prometheus` on Envoy's admin interface, and
/// exposes nothing else of that interface.
pub(crate) fn metrics_listener(port: u16, addresses: &[IpAddr]) -> Arc<Resource> {
    let action = RouteAction {
        cluster_specifier: Some(ClusterSpecifier::Cluster(ADMIN_CLUSTER.into())),
        prefix_rewrite: "/stats/prometheus".into(),
        timeout: seconds(60),
        ..Default::default()
    };
    let route = Route {
        r#match: Some(RouteMatch {
            path_specifier: Some(PathSpecifier::Path("/metrics".into())),
            ..Default::default()
        }),
        action: Some(route::Action::Route(action)),
        ..Default::default()
    };
    let host = VirtualHost {
        name: "metrics".into(),
        domains: vec!["*".into()],
        routes: vec![route],
        ..Default::default()
    };
    let table = RouteConfiguration {
        virtual_hosts: vec![host],
        validate_clusters: bool_value(false),
        ..Default::default()
    };
    let no_admin = ResponseMapper {
        filter: Some(access_log::response_flag_filter(vec!["NC".into()])),
        status_code: uint32_value(503),
        body: inline_string(
            "This Envoy has no admin interface: run `chancery bootstrap` with --envoy-admin-address\n",
        ),
        ..Default::default()
    };
    let manager = HttpConnectionManager {
        stat_prefix: "metrics".into(),
        route_specifier: Some(RouteSpecifier::RouteConfig(table)),
        http_filters: vec![http::router()],
        local_reply_config: Some(LocalReplyConfig { mappers: vec![no_admin], body_format: None }),
        request_headers_timeout: seconds(60),
        use_remote_address: bool_value(true),
        ..Default::default()
    };
    let name = listener::name(format!("metrics-{port}"), addresses);
    let listener = Listener {
        filter_chains: vec![FilterChain {
            filters: vec![listener::network_filter(&manager)],
            ..Default::default()
        }],
        // A pod's drain script waits only for listeners whose stats are named by their address, so
        // this prefix keeps it from waiting for metrics scrapers.
        stat_prefix: "metrics".into(),
        ..listener::base_tcp_listener(name.clone(), addresses, port)
    };
    Resource::new(name.into(), listener.encode_to_vec(), Vec::new())
}
