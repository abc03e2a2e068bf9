//! Translates a [`BodyLimit`] into Envoy's `body_size_limit` filter, which counts the request body
//! as it streams through.

use envoy_types::pb::{
    envoy::{
        config::core::v3::TypedExtensionConfig,
        extensions::filters::http::body_size_limit::v3::BodySizeLimit,
    },
    google::protobuf::UInt64Value,
};

use super::{EnvoyFeature, HttpFilterSpec, RouteBuilder, composite};
use crate::{ir::BodyLimit, translate::proto::encode::*};

/// `body_size_limit` has no per-route config, so it runs inside a composite filter.
pub(super) const FILTER: HttpFilterSpec = composite::placeholder("body_limit");

impl EnvoyFeature for BodyLimit {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let &Self(value) = route.features_of_type().fold(self, Ord::min);
        route.set_filter_config(&FILTER, composite::run_filters(vec![size_limit_filter(value)]));
    }
}

pub(super) fn size_limit_filter(bytes: u64) -> TypedExtensionConfig {
    let limit = BodySizeLimit { max_request_bytes: Some(UInt64Value { value: bytes }) };
    extension("envoy.filters.http.body_size_limit", &limit)
}
