//! Envoy's HTTP filters, and how each IR feature configures them.
//!
//! Every filter chain has the same list of HTTP filters ([`FILTER_ORDER`]), all disabled until a
//! route enables them, so that changing a route or a policy never drains a connection. Most filters
//! get their config from the route's `typed_per_filter_config`. Filters that keep state, such as
//! rate limit counters and fetched JWKS, would lose it on every route table update, so they get
//! their config by ECDS: see [`EcdsFeatures`].
//!
//! Most submodules implement [`EnvoyFeature`] for one feature, by modifying a [`RouteBuilder`].
//! [`composite`], [`predicate`], [`rbac`] and [`headers`] have the pieces that features share.

pub(super) mod addresses;
mod api_key;
mod basic_auth;
mod body_limit;
mod builder;
mod composite;
mod compression;
pub(super) mod cors;
mod ecds;
pub(super) mod external_auth;
pub(super) mod headers;
mod jwt;
pub(super) mod local_reply;
mod mirror;
pub(super) mod paths;
mod predicate;
mod rate_limit;
mod rbac;
pub(super) mod rewrite;
mod session;

use std::sync::LazyLock;

pub(super) use builder::{RouteBuilder, body_buffer_limit};
pub(super) use ecds::EcdsFeatures;
use envoy_types::pb::{
    envoy::{
        config::{core::v3::ExtensionConfigSource, route::v3::FilterConfig},
        extensions::filters::{
            http::router::v3::Router,
            network::http_connection_manager::v3::{HttpFilter, http_filter::ConfigType},
        },
    },
    google::protobuf::Any,
};
pub(crate) use jwt::transitional_jwt_config;

use super::proto::encode::*;
use crate::{
    ir::{Feature, Port, Stage, for_all_features},
    names,
    snapshot::{ResourceId, ResourceType},
};

/// The `filter_metadata` namespace in which a route stores values for the filters.
const METADATA_NAMESPACE: &str = "chancery";

/// The filters in the order in which they run, after the path checks and the listener's external
/// authorization. A stage with no filter is either reserved, or implemented by the router.
const FILTER_ORDER: [(Stage, &[HttpFilterSpec]); 15] = [
    (Stage::Compression, &compression::FILTERS),
    (Stage::Addresses, &[addresses::FILTER]),
    (Stage::Cors, &[cors::FILTER]),
    (Stage::EarlyRateLimit, &[rate_limit::EARLY]),
    (Stage::BodyLimit, &[body_limit::FILTER]),
    (Stage::Oidc, &[]),
    (Stage::Jwt, &jwt::FILTERS),
    (Stage::Step, &composite::STEPS),
    (Stage::BodyReader, &[]),
    (Stage::LateRateLimit, &[rate_limit::LATE]),
    (Stage::Extension, &[]),
    (Stage::Session, &[session::FILTER]),
    (Stage::Rewrite, &[external_auth::LOOKALIKE_HEADERS]),
    (Stage::Credential, &[]),
    (Stage::Mirror, &[]),
];

/// Translates an IR feature into Envoy configuration.
trait EnvoyFeature {
    /// Applies the feature to a route. It is called for each of the route's features, in stage
    /// order.
    fn configure(&self, route: &mut RouteBuilder<'_>);
}

macro_rules! dispatch {
    ($($name:ident),+) => {
        fn configure(feature: &Feature, route: &mut RouteBuilder<'_>) {
            match feature {
                $(Feature::$name(it) => it.configure(route)),+
            }
        }
    };
}
for_all_features!(dispatch);

/// One entry in the fixed list of HTTP filters.
#[derive(Clone, Copy)]
struct HttpFilterSpec {
    name: &'static str,
    config_source: FilterConfigSource,
    /// A virtual host's per-filter config that enables the filter, but leaves it doing nothing
    /// unless a route overrides the config.
    passthrough_config: fn() -> Any,
}

/// Where a filter's top-level config comes from.
#[derive(Clone, Copy)]
enum FilterConfigSource {
    /// The config is inline in the listener.
    Inline(fn() -> Any),
    /// The config is delivered by ECDS. It is built from the sets of features that the port's
    /// routes have registered for this filter.
    Ecds(fn(&[&[Feature]]) -> Any),
}

impl HttpFilterSpec {
    /// The filter's name in the filter chain. For an ECDS filter, this is also its resource name.
    fn name(&self, port: Port) -> String {
        match self.config_source {
            FilterConfigSource::Inline(_) => self.name.into(),
            FilterConfigSource::Ecds(_) => format!("{}/{}", self.name, versioned_port_name(port)),
        }
    }

    /// The filter's top-level config when no route uses it.
    fn default_config(&self) -> Any {
        match self.config_source {
            FilterConfigSource::Inline(settings) => settings(),
            FilterConfigSource::Ecds(settings) => settings(&[]),
        }
    }
}

/// The filters that run after the listener's external authorization.
fn route_filters() -> impl Iterator<Item = &'static HttpFilterSpec> {
    paths::FILTERS.iter().chain(FILTER_ORDER.iter().flat_map(|(_, filters)| *filters))
}

fn all_filters() -> impl Iterator<Item = &'static HttpFilterSpec> {
    paths::FIRST_FILTERS.iter().chain(&composite::LISTENER_CHECKS).chain(route_filters())
}

/// The port's name with a hash of the filter list, for naming route tables and ECDS configs.
///
/// Filters are disabled until a route enables them by name. If a release changed the list, a
/// draining connection that used the new route table would skip any guard that was added or
/// renamed. With the hash in the name, that connection keeps the route table made for its own
/// filters.
pub(super) fn versioned_port_name(port: Port) -> String {
    static HASH: LazyLock<String> = LazyLock::new(|| {
        let lines =
            all_filters().map(|it| format!("{} {}\n", it.name, it.default_config().type_url));
        names::short_hash(String::from_iter(lines))
    });
    format!("{port}@{}", &HASH[..6])
}

/// A per-filter config that enables a filter without overriding its config.
fn enable_filter() -> Any {
    any(&FilterConfig { config: Some(Any::default()), ..Default::default() })
}

/// The HTTP filters of a filter chain. If `inline` is given, the ECDS filters get an inline config
/// built from it instead, as probe listeners need.
pub(super) fn filters(port: Port, inline: Option<&EcdsFeatures>) -> Vec<HttpFilter> {
    let each = all_filters().map(|filter| {
        let config = match (filter.config_source, inline) {
            (FilterConfigSource::Inline(settings), _) => ConfigType::TypedConfig(settings()),
            (FilterConfigSource::Ecds(settings), Some(ecds_features)) => {
                ConfigType::TypedConfig(settings(&ecds_features.sets_for(filter)))
            }
            (FilterConfigSource::Ecds(_), None) => {
                ConfigType::ConfigDiscovery(ExtensionConfigSource {
                    config_source: ads(),
                    type_urls: vec![filter.default_config().type_url],
                    ..Default::default()
                })
            }
        };
        HttpFilter {
            name: filter.name(port),
            config_type: Some(config),
            disabled: true,
            ..Default::default()
        }
    });
    each.chain([router()]).collect()
}

pub(super) fn router() -> HttpFilter {
    let router = Router { suppress_envoy_headers: true, ..Default::default() };
    let config_type = Some(ConfigType::TypedConfig(any(&router)));
    HttpFilter { name: "envoy.filters.http.router".into(), config_type, ..Default::default() }
}

/// The IDs of a port's ECDS configs for HTTP filters.
pub(super) fn ecds_ids(port: Port) -> impl Iterator<Item = ResourceId> {
    let discovered =
        all_filters().filter(|it| matches!(it.config_source, FilterConfigSource::Ecds(_)));
    discovered.map(move |it| ResourceId::new(ResourceType::ExtensionConfig, it.name(port)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `explain` orders features by stage and Envoy by the filter list, so the two must agree.
    #[test]
    fn the_filters_are_in_the_order_of_their_stages() {
        assert!(FILTER_ORDER.is_sorted_by(|a, b| a.0 < b.0));
    }
}
