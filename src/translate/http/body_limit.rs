//! A limit on the size of a request's body, which is counted as it streams by.

use envoy_types::pb::{
    envoy::{
        config::core::v3::TypedExtensionConfig,
        extensions::filters::http::body_size_limit::v3::BodySizeLimit,
    },
    google::protobuf::UInt64Value,
};

use super::{EnvoyFeature, Filter, RouteBuilder, slot};
use crate::{ir::BodyLimit, translate::proto::encode::*};

/// Envoy's filter takes no settings from a route.
pub(super) const FILTER: Filter = slot::slot("body_limit");

impl EnvoyFeature for BodyLimit {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let &Self(value) = route.all().fold(self, Ord::min);
        route.set(&FILTER, slot::running(vec![limiting(value)]));
    }
}

pub(super) fn limiting(bytes: u64) -> TypedExtensionConfig {
    let limit = BodySizeLimit { max_request_bytes: Some(UInt64Value { value: bytes }) };
    extension("envoy.filters.http.body_size_limit", &limit)
}
