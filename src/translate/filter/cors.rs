//! Cross-origin resource sharing.

use envoy_types::pb::{
    envoy::extensions::filters::http::cors::v3::{Cors, CorsPolicy},
    google::protobuf::Any,
};

use super::PerRoute;
use crate::{ir::Filter, translate::wire::*};

pub(super) const FILTER: PerRoute = PerRoute {
    name: "envoy.filters.http.cors",
    idle: || any(&Cors {}),
    standby: || any(&CorsPolicy::default()),
    configure: for_route,
};

fn for_route(filters: &[&Filter]) -> Option<Any> {
    let cors = filters.iter().rev().find_map(|filter| match filter {
        Filter::Cors(cors) => Some(cors),
        _ => None,
    })?;
    Some(any(&CorsPolicy {
        allow_origin_string_match: cors.origins.iter().map(string_matcher).collect(),
        allow_methods: cors.methods.join(", "),
        allow_headers: cors.headers.join(", "),
        expose_headers: cors.exposed.join(", "),
        max_age: cors.max_age_seconds.to_string(),
        allow_credentials: flag(cors.credentials),
        forward_not_matching_preflights: flag(false),
        ..Default::default()
    }))
}
