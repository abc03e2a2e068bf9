//! The HTTP filters, and how each feature configures them.
//!
//! Every filter chain has the same list of filters, all off until a route switches one on, so that
//! no change to a route or a policy drains a connection. A route brings the settings of most.
//! Those that keep state, such as counts and fetched keys, would lose it with each change to the
//! table, so they get theirs by ECDS: see [`Shared`].

pub(super) mod addresses;
mod api_key;
mod basic_auth;
mod body_limit;
mod builder;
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
mod slot;

use std::sync::LazyLock;

pub(super) use builder::{RouteBuilder, body_buffer_limit};
pub(super) use ecds::Shared;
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
pub(crate) use jwt::bridge;

use super::proto::encode::*;
use crate::{
    ir::{Feature, Port, Stage, for_all_features},
    names,
    snapshot::{Id, Type},
};

/// Where a route has metadata for the filters.
const NAMESPACE: &str = "chancery";

/// The filters in the order in which they run, after the checks of a listener and of paths.
/// A stage with no filter has its place reserved, or is the router's work.
const ORDER: [(Stage, &[Filter]); 15] = [
    (Stage::Compression, &compression::FILTERS),
    (Stage::Addresses, &[addresses::FILTER]),
    (Stage::Cors, &[cors::FILTER]),
    (Stage::EarlyLimit, &[rate_limit::EARLY]),
    (Stage::BodyLimit, &[body_limit::FILTER]),
    (Stage::Login, &[]),
    (Stage::Token, &jwt::FILTERS),
    (Stage::Step, &slot::STEPS),
    (Stage::BodyReader, &[]),
    (Stage::LateLimit, &[rate_limit::LATE]),
    (Stage::Extension, &[]),
    (Stage::Session, &[session::FILTER]),
    (Stage::Rewrite, &[external_auth::LOOKALIKES]),
    (Stage::Credential, &[]),
    (Stage::Mirror, &[]),
];

/// How a feature is done in Envoy.
trait EnvoyFeature {
    /// It is called for each feature of a route, in the order of their stages.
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

/// One place in the list of HTTP filters.
#[derive(Clone, Copy)]
struct Filter {
    name: &'static str,
    settings: Settings,
    /// Settings for a virtual host that switch it on, and leave it to each route to give it work.
    standby: fn() -> Any,
}

#[derive(Clone, Copy)]
enum Settings {
    /// They stand in the listener.
    Fixed(fn() -> Any),
    /// They come by ECDS, and are made from the sets of features that the port's routes have
    /// shared with this filter.
    Discovered(fn(&[&[Feature]]) -> Any),
}

impl Filter {
    /// That of a discovered filter is also the name of its resource.
    fn name(&self, port: Port) -> String {
        match self.settings {
            Settings::Fixed(_) => self.name.into(),
            Settings::Discovered(_) => format!("{}/{}", self.name, versioned(port)),
        }
    }

    fn idle(&self) -> Any {
        match self.settings {
            Settings::Fixed(settings) => settings(),
            Settings::Discovered(settings) => settings(&[]),
        }
    }
}

fn route_filters() -> impl Iterator<Item = &'static Filter> {
    paths::FILTERS.iter().chain(ORDER.iter().flat_map(|(_, filters)| *filters))
}

fn all_filters() -> impl Iterator<Item = &'static Filter> {
    paths::FIRST_FILTERS.iter().chain(&slot::LISTENER_CHECKS).chain(route_filters())
}

/// A port's name with a hash of the list of filters, for all that is made for that list.
///
/// Filters are off until a route names them, so a draining connection that read a table for
/// another list would skip any guard that was added or renamed. With this name, it keeps its own.
pub(super) fn versioned(port: Port) -> String {
    static HASH: LazyLock<String> = LazyLock::new(|| {
        let lines = all_filters().map(|it| format!("{} {}\n", it.name, it.idle().type_url));
        names::short_hash(String::from_iter(lines))
    });
    format!("{port}@{}", &HASH[..6])
}

/// Switches a filter on, and gives it no settings.
fn switched_on() -> Any {
    any(&FilterConfig { config: Some(Any::default()), ..Default::default() })
}

/// The filters of a chain. With `inline`, the discovered ones have their settings in place.
pub(super) fn filters(port: Port, inline: Option<&Shared>) -> Vec<HttpFilter> {
    let each = all_filters().map(|filter| {
        let config = match (filter.settings, inline) {
            (Settings::Fixed(settings), _) => ConfigType::TypedConfig(settings()),
            (Settings::Discovered(settings), Some(shared)) => {
                ConfigType::TypedConfig(settings(&shared.of(filter)))
            }
            (Settings::Discovered(_), None) => ConfigType::ConfigDiscovery(ExtensionConfigSource {
                config_source: ads(),
                type_urls: vec![filter.idle().type_url],
                ..Default::default()
            }),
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

/// The resources of a port's discovered filters.
pub(super) fn discovered(port: Port) -> impl Iterator<Item = Id> {
    let discovered = all_filters().filter(|it| matches!(it.settings, Settings::Discovered(_)));
    discovered.map(move |it| Id::new(Type::Extension, it.name(port)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `explain` goes by the stages, and Envoy by the list.
    #[test]
    fn the_filters_are_in_the_order_of_their_stages() {
        assert!(ORDER.is_sorted_by(|a, b| a.0 < b.0));
    }
}
