//! The HTTP filters. Every chain has the same list, all off until a route switches one on, so
//! that no change to a route drains a connection.

mod auth;
mod cors;
mod session;

use std::collections::HashMap;

use envoy_types::pb::{
    envoy::{
        config::route::v3::FilterConfig,
        extensions::filters::{
            http::router::v3::Router,
            network::http_connection_manager::v3::{HttpFilter, http_filter::ConfigType},
        },
    },
    google::protobuf::Any,
};

use super::wire::any;
use crate::ir::{ExternalAuth, Filter};

const LISTENER_AUTH: &str = "listener_auth";

struct PerRoute {
    name: &'static str,
    idle: fn() -> Any,
    configure: fn(&[&Filter]) -> Option<Any>,
}

/// In the order in which they run. A preflight request brings no credentials, so CORS is first.
const PER_ROUTE: [PerRoute; 3] = [
    PerRoute { name: "envoy.filters.http.cors", idle: cors::idle, configure: cors::for_route },
    PerRoute { name: "route_auth", idle: auth::idle, configure: auth::for_route },
    PerRoute { name: "session", idle: session::idle, configure: session::for_route },
];

pub(super) fn http_filters() -> Vec<HttpFilter> {
    let filter = |name: &str, config, disabled| HttpFilter {
        name: name.into(),
        config_type: Some(ConfigType::TypedConfig(config)),
        disabled,
        ..Default::default()
    };
    let router = Router { suppress_envoy_headers: true, ..Default::default() };
    let mut filters = vec![filter(LISTENER_AUTH, auth::idle(), true)];
    filters.extend(PER_ROUTE.iter().map(|it| filter(it.name, (it.idle)(), true)));
    filters.push(filter("envoy.filters.http.router", any(&router), false));
    filters
}

pub(super) fn for_route(filters: &[&Filter]) -> HashMap<String, Any> {
    PER_ROUTE.iter().filter_map(|it| Some((it.name.into(), (it.configure)(filters)?))).collect()
}

/// A listener's checks can change which route a request takes, after Envoy has chosen the
/// filters by the first. So all are switched on, or the second route's would be skipped.
pub(super) fn for_listener(checks: &[ExternalAuth]) -> HashMap<String, Any> {
    let on = any(&FilterConfig::default());
    let others = PER_ROUTE.iter().map(|it| (it.name.into(), on.clone()));
    others.chain([(LISTENER_AUTH.into(), auth::for_listener(checks))]).collect()
}
