//! The HTTP filters. Every chain has the same list, all off until a route switches one on, so
//! that no change to a route or a policy drains a connection.
//!
//! A route brings the settings of most. Those that keep state, such as counts and fetched keys,
//! would lose it with each change to the table, so they get theirs by ECDS: see [`Shared`].

mod auth;
pub(super) mod cors;
mod credentials;
mod jwt;
mod limit;
mod rbac;
pub(super) mod refusal;
mod rewrite;
mod session;
mod step;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{ExtensionConfigSource, Metadata},
            route::v3::FilterConfig,
        },
        extensions::filters::{
            http::router::v3::Router,
            network::http_connection_manager::v3::{HttpFilter, http_filter::ConfigType},
        },
    },
    google::protobuf::{Any, Struct},
};
pub(crate) use jwt::bridge;
use prost::Message;

use super::wire::*;
use crate::{
    ir::{ExternalAuth, Filter, MAX_CHECKS, MAX_STEPS, Name, Port},
    snapshot::{Id, Resource, Type},
};

/// Where a route has metadata for the filters.
const NAMESPACE: &str = "chancery";
const LISTENER_AUTH: [&str; MAX_CHECKS] =
    ["listener_auth_0", "listener_auth_1", "listener_auth_2", "listener_auth_3"];

struct PerRoute {
    name: &'static str,
    /// Its settings in the listener, or how to make those that come by ECDS.
    settings: Settings,
    /// Settings for a host that switch it on, and leave it to each route to give it work.
    standby: fn() -> Any,
    configure: fn(&[&Filter]) -> Option<Any>,
}

enum Settings {
    Fixed(fn() -> Any),
    /// From the filters that the port's routes share, with the clusters that they name.
    Discovered(fn(&Shared) -> (Any, Vec<Id>)),
}

/// In the order in which they run. A preflight request brings no credentials, so CORS is early.
const PER_ROUTE: [PerRoute; MAX_STEPS + 7] = [
    rbac::ADDRESSES,
    cors::FILTER,
    limit::filter::<true>("early_limits"),
    jwt::FILTER,
    rbac::CLAIMS,
    step::filter::<0>("step_0"),
    step::filter::<1>("step_1"),
    step::filter::<2>("step_2"),
    step::filter::<3>("step_3"),
    step::filter::<4>("step_4"),
    step::filter::<5>("step_5"),
    step::filter::<6>("step_6"),
    step::filter::<7>("step_7"),
    limit::filter::<false>("late_limits"),
    session::FILTER,
];

impl PerRoute {
    /// That of a discovered filter is also the name of its resource.
    fn name(&self, port: Port) -> String {
        match self.settings {
            Settings::Fixed(_) => self.name.into(),
            Settings::Discovered(_) => format!("{}/{port}", self.name),
        }
    }
}

/// Switches a filter on, and gives it no settings.
fn switched_on() -> Any {
    any(&FilterConfig { config: Some(Any::default()), ..Default::default() })
}

/// Without a port, the discovered filters are left out.
pub(super) fn http_filters(port: Option<Port>) -> Vec<HttpFilter> {
    let filter = |name: &str, config, disabled| HttpFilter {
        name: name.into(),
        config_type: Some(config),
        disabled,
        ..Default::default()
    };
    let mut filters = Vec::from(
        LISTENER_AUTH.map(|name| filter(name, ConfigType::TypedConfig(step::idle()), true)),
    );
    filters.extend(PER_ROUTE.iter().filter_map(|it| match it.settings {
        Settings::Fixed(idle) => Some(filter(it.name, ConfigType::TypedConfig(idle()), true)),
        Settings::Discovered(settings) => {
            let type_urls = vec![settings(&Shared::default()).0.type_url];
            let source =
                ExtensionConfigSource { config_source: ads(), type_urls, ..Default::default() };
            Some(filter(&it.name(port?), ConfigType::ConfigDiscovery(source), true))
        }
    }));
    filters.push(router());
    filters
}

pub(super) fn router() -> HttpFilter {
    let router = Router { suppress_envoy_headers: true, ..Default::default() };
    let config_type = Some(ConfigType::TypedConfig(any(&router)));
    HttpFilter { name: "envoy.filters.http.router".into(), config_type, ..Default::default() }
}

/// The resources of a port's discovered filters.
pub(super) fn discovered(port: Port) -> impl Iterator<Item = Id> {
    let discovered =
        PER_ROUTE.into_iter().filter(|it| matches!(it.settings, Settings::Discovered(_)));
    discovered.map(move |it| Id::new(Type::Extension, it.name(port)))
}

pub(super) fn for_route(
    filters: &[&Filter],
    port: Port,
) -> (HashMap<String, Any>, Option<Metadata>) {
    if filters.is_empty() {
        return Default::default();
    }
    let settings = PER_ROUTE
        .iter()
        .filter_map(|it| (it.configure)(filters).map(|settings| (it.name(port), settings)));
    let limits = limit::keyed(filters).map(|(key, limit)| (key, text(&limit.name)));
    let notes = Struct { fields: limits.chain(refusal::challenge(filters)).collect() };
    let metadata = (!notes.fields.is_empty()).then(|| Metadata {
        filter_metadata: [(NAMESPACE.into(), notes)].into(),
        ..Default::default()
    });
    (settings.collect(), metadata)
}

/// A listener's checks can change which route a request takes, after Envoy has chosen the
/// filters by the first. So all are switched on, or the second route's would be skipped.
pub(super) fn for_listener(checks: &[ExternalAuth], port: Port) -> HashMap<String, Any> {
    let others = PER_ROUTE.iter().map(|it| (it.name(port), (it.standby)()));
    let own =
        LISTENER_AUTH.iter().zip(checks).map(|(&name, it)| (name.into(), auth::for_listener(it)));
    others.chain(own).collect()
}

/// What some routes need of the discovered filters, by name, with how often each is needed.
#[derive(Default, PartialEq)]
pub(super) struct Shared(BTreeMap<Name, (Vec<Filter>, usize)>);

impl Shared {
    pub fn note(&mut self, filters: &[&Filter]) {
        for (name, filters) in limit::set(filters).into_iter().chain(jwt::requirement(filters)) {
            self.0.entry(name).or_insert((filters, 1));
        }
    }

    /// Adds or takes away what some other routes need. Returns whether anything came or went.
    pub fn count(&mut self, part: &Self, step: isize) -> bool {
        let before = self.0.len();
        for (name, (filters, _)) in &part.0 {
            let count =
                self.0.remove(name).map_or(0, |(_, count)| count).saturating_add_signed(step);
            self.0.extend((count > 0).then(|| (name.clone(), (filters.clone(), count))));
        }
        self.0.len() != before
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn resources(&self, port: Port) -> impl Iterator<Item = Arc<Resource>> {
        PER_ROUTE.into_iter().filter_map(move |filter| {
            let Settings::Discovered(settings) = filter.settings else { return None };
            let (name, (settings, needs)) = (filter.name(port), settings(self));
            Some(Resource::new(
                name.as_str().into(),
                packed(&name, settings).encode_to_vec(),
                needs,
            ))
        })
    }

    fn iter(&self) -> impl Iterator<Item = (&Name, &[Filter])> {
        self.0.iter().map(|(name, (filters, _))| (name, filters.as_slice()))
    }
}
