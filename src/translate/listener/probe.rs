//! Probe listeners, which find the cause of a NACK. A [`probe_listener`] binds no port and holds
//! the configuration of some [`QuarantineCandidate`]s, so Envoy validates them without serving
//! them. `pipeline::nack_bisector` decides which candidates to probe.

use std::sync::Arc;

use envoy_types::pb::envoy::{
    config::{
        core::v3::{Address, Pipe, address},
        listener::v3::{Filter, FilterChain, Listener, filter::ConfigType},
    },
    extensions::filters::network::http_connection_manager::v3::http_connection_manager::RouteSpecifier,
};

use super::{StreamChain, TcpListener};
use crate::{
    ir,
    ir::{Action, AppliedPolicy, ListenerSlot, Match, Name, PathMatch, Rule, Rules},
    names,
    resource::{CreationOrder, Key},
    snapshot::{Resource, ResourceType},
    translate::{http, listener, proto::encode::*, route::table},
};

/// The prefix of every probe listener's xDS name.
pub(crate) const PROBE_LISTENER_PREFIX: &str = "trial-";
/// The field-number path of `HttpConnectionManager.route_config.virtual_hosts`.
const VIRTUAL_HOSTS: [u32; 2] = [4, 2];

/// A policy, route or listener that may be why Envoy rejected a resource that it shares with
/// others.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum QuarantineCandidate {
    /// A policy's features on one port, as a synthetic route that has the policy's key.
    Policy(Arc<ir::Route>),
    Route(Arc<ir::Route>),
    Listener(Arc<ir::Listener>),
}

impl QuarantineCandidate {
    /// The candidate for the features and action that the policy `applied` gave to `rule` of
    /// `route`.
    pub fn policy(route: &ir::Route, rule: &Rule, applied: &AppliedPolicy) -> Self {
        let action = match applied.replaces_actions {
            true => rule.actions[0].action.clone(),
            false => Action::Forward(ir::Backend::blackhole().name),
        };
        let rule = Rule {
            features: applied.feature_indices.iter().map(|&at| rule.features[at].clone()).collect(),
            ..Rule::with_action("policy".into(), vec![Match::path(PathMatch::prefix("/"))], action)
        };
        Self::Policy(Arc::new(ir::Route {
            source: applied.policy.clone(),
            creation_order: CreationOrder::new(&applied.policy, None),
            slot: ListenerSlot { host: ir::Host::any(), ..route.slot.clone() },
            hosts: Vec::new(),
            rules: Rules::Http([rule].into()),
        }))
    }

    pub fn source(&self) -> &Key {
        match self {
            Self::Policy(route) | Self::Route(route) => &route.source,
            Self::Listener(listener) => &listener.source,
        }
    }

    pub fn slot(&self) -> &ListenerSlot {
        match self {
            Self::Policy(route) | Self::Route(route) => &route.slot,
            Self::Listener(listener) => &listener.slot,
        }
    }
}

/// The name of the probe listener for `candidates`. It is a hash of their content, so every
/// Chancery replica computes the same name.
pub(crate) fn probe_listener_name(candidates: &[QuarantineCandidate]) -> Name {
    let places = candidates
        .iter()
        .map(|it| format!("{} {} {}\n", it.source(), it.slot().port, it.slot().host));
    let text = String::from_iter(places)
        + &probe_listener(&Name::default(), candidates).version.to_string();
    format!("{PROBE_LISTENER_PREFIX}{}", names::short_hash(text)).into()
}

/// Builds a probe listener. `candidates` must be on one port, and either all or none of them must
/// be listeners.
pub(crate) fn probe_listener(name: &Name, candidates: &[QuarantineCandidate]) -> Arc<Resource> {
    let port = candidates[0].slot().port;
    let (mut routes, mut listeners) = (Vec::new(), Vec::new());
    for candidate in candidates {
        match candidate {
            QuarantineCandidate::Policy(route) | QuarantineCandidate::Route(route) => {
                routes.push(&**route)
            }
            QuarantineCandidate::Listener(listener) => listeners.push(&**listener),
        }
    }
    let (streams, http): (Vec<_>, Vec<_>) =
        listeners.into_iter().partition(|it| it.traffic.is_stream());
    let streams = streams.into_iter().map(|listener| StreamChain {
        host: &listener.slot.host,
        listener,
        denied_ranges: None,
    });
    let TcpListener { mut message, mut needs } =
        listener::tcp_listener(port, http.into_iter(), streams);
    message
        .filter_chains
        .extend((!routes.is_empty()).then(|| chain_with_inline_routes(port, &routes)));
    let pipe = address::Address::Pipe(Pipe { path: format!("/{name}"), mode: 0 });
    let message = Listener {
        name: name.to_string(),
        address: Some(Address { address: Some(pipe) }),
        additional_addresses: Vec::new(),
        bind_to_port: bool_value(false),
        ..message
    };
    // The route tables, scopes and ECDS configs are already in the snapshot for the real listener.
    needs.retain(|id| matches!(id.kind, ResourceType::Cluster | ResourceType::Secret));
    TcpListener { message, needs }.encode()
}

/// A filter chain that has `routes` and their ECDS filter configs inline.
fn chain_with_inline_routes(port: ir::Port, routes: &[&ir::Route]) -> FilterChain {
    let (table, ecds_features) = table::probe_route_table(routes.iter().copied());
    let filters = http::filters(port, Some(&ecds_features));
    let manager =
        listener::connection_manager("trial", RouteSpecifier::RouteConfig(table), filters);
    let maps =
        Vec::from_iter(table::MAP_FIELD_PATHS.iter().map(|path| [&VIRTUAL_HOSTS, *path].concat()));
    let config = any_with_sorted_maps(&manager, &Vec::from_iter(maps.iter().map(Vec::as_slice)));
    let filter =
        Filter { name: "trial".into(), config_type: Some(ConfigType::TypedConfig(config)) };
    FilterChain { filters: vec![filter], ..Default::default() }
}
