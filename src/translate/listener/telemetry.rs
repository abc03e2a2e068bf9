//! Traces, and the port on which a proxy serves its statistics.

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
    ir::Attribute,
    snapshot::Resource,
    translate::{bootstrap::ADMIN_CLUSTER, http, listener, proto::encode::*},
};

pub(crate) fn tracing(tracing: &ir::Tracing) -> Tracing {
    let share = FractionalPercent { numerator: tracing.per_million, denominator: Million.into() };
    let mut sampler = extension(
        "envoy.tracers.opentelemetry.samplers.trace_id_ratio_based",
        &TraceIdRatioBasedSamplerConfig { sampling_percentage: Some(share) },
    );
    if tracing.follows_parent {
        let config = ParentBasedSamplerConfig { wrapped_sampler: Some(sampler) };
        sampler = extension("envoy.tracers.opentelemetry.samplers.parent_based", &config);
    }
    let collector = grpc_service::EnvoyGrpc {
        cluster_name: tracing.collector.to_string(),
        // The default, the cluster's name, is no valid host.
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
    // Envoy's own has the query, which may hold credentials.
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

fn tag(attribute: &Attribute) -> custom_tag::Type {
    use custom_tag::{Header, Literal, Type};
    let format = match attribute {
        Attribute::Literal(value) => return Type::Literal(Literal { value: value.to_string() }),
        Attribute::Header(name) => {
            return Type::RequestHeader(Header {
                name: name.to_string(),
                default_value: String::new(),
            });
        }
        Attribute::Path => "%PATH(NQ:ORIG_OR_PATH)%",
        Attribute::Route => "%ROUTE_NAME%",
        Attribute::Status => "%RESPONSE_CODE%",
        Attribute::ClientAddress => "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
        Attribute::RequestSize => "%BYTES_RECEIVED%",
        Attribute::ResponseSize => "%BYTES_SENT%",
    };
    Type::Value(format.into())
}

/// It leads to one page of the admin interface, and to nothing else there.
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
        validate_clusters: flag(false),
        ..Default::default()
    };
    let no_admin = ResponseMapper {
        filter: Some(access_log::flagged(vec!["NC".into()])),
        status_code: number(503),
        body: inline(
            "This Envoy has no admin interface: give `chancery bootstrap` --envoy-admin-address\n",
        ),
        ..Default::default()
    };
    let manager = HttpConnectionManager {
        stat_prefix: "metrics".into(),
        route_specifier: Some(RouteSpecifier::RouteConfig(table)),
        http_filters: vec![http::router()],
        local_reply_config: Some(LocalReplyConfig { mappers: vec![no_admin], body_format: None }),
        request_headers_timeout: seconds(60),
        use_remote_address: flag(true),
        ..Default::default()
    };
    let name = listener::name(format!("metrics-{port}"), addresses);
    let listener = Listener {
        filter_chains: vec![FilterChain {
            filters: vec![listener::network_filter(&manager)],
            ..Default::default()
        }],
        // A proxy that drains counts only the connections of listeners that are named by their address.
        stat_prefix: "metrics".into(),
        ..listener::bound(name.clone(), addresses, port)
    };
    Resource::new(name.into(), listener.encode_to_vec(), Vec::new())
}
