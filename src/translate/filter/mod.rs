//! The HTTP filters. Every chain has the same list, all off until a route switches one on, so
//! that no change to a route drains a connection.

mod auth;
mod cors;
mod session;

use std::collections::HashMap;

use envoy_types::pb::{
    envoy::extensions::filters::{
        http::router::v3::Router,
        network::http_connection_manager::v3::{HttpFilter, http_filter::ConfigType},
    },
    google::protobuf::Any,
};

use super::wire::any;
use crate::ir::{ExternalAuth, Filter, MAX_CHECKS};

const LISTENER_AUTH: [&str; MAX_CHECKS] =
    ["listener_auth_0", "listener_auth_1", "listener_auth_2", "listener_auth_3"];

struct PerRoute {
    name: &'static str,
    /// Its settings in the listener.
    idle: fn() -> Any,
    /// Settings for a host that switch it on, and leave it to each route to give it work.
    standby: fn() -> Any,
    configure: fn(&[&Filter]) -> Option<Any>,
}

/// In the order in which they run. A preflight request brings no credentials, so CORS is first.
const PER_ROUTE: [PerRoute; MAX_CHECKS + 2] = [
    cors::FILTER,
    auth::filter::<0>("route_auth_0"),
    auth::filter::<1>("route_auth_1"),
    auth::filter::<2>("route_auth_2"),
    auth::filter::<3>("route_auth_3"),
    session::FILTER,
];

pub(super) fn http_filters() -> Vec<HttpFilter> {
    let filter = |name: &str, config, disabled| HttpFilter {
        name: name.into(),
        config_type: Some(ConfigType::TypedConfig(config)),
        disabled,
        ..Default::default()
    };
    let router = Router { suppress_envoy_headers: true, ..Default::default() };
    let mut filters = Vec::from(LISTENER_AUTH.map(|name| filter(name, auth::idle(), true)));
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
    let others = PER_ROUTE.iter().map(|it| (it.name.into(), (it.standby)()));
    let own =
        LISTENER_AUTH.iter().zip(checks).map(|(&name, it)| (name.into(), auth::for_listener(it)));
    others.chain(own).collect()
}
