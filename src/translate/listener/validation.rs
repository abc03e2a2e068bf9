//! Listeners that bind no port, in which Envoy checks what may be the cause of a NACK.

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
    ir::{Action, Applied, Match, Name, PathMatch, Rule, Rules, Slot},
    names,
    resource::{Key, Seniority},
    snapshot::{Resource, Type},
    translate::{http, listener, proto::encode::*, route::table},
};

/// What the name of a trial starts with.
pub(crate) const TRIAL_PREFIX: &str = "trial-";
/// `HttpConnectionManager.route_config.virtual_hosts`
const VIRTUAL_HOSTS: [u32; 2] = [4, 2];

/// Something for which Envoy may refuse a resource that it shares with others.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Suspect {
    /// A policy's features on one port, as a route with the policy's key and nothing else.
    Policy(Arc<ir::Route>),
    Route(Arc<ir::Route>),
    Listener(Arc<ir::Listener>),
}

impl Suspect {
    /// What `applied` has done to `rule`, which is one of `route`'s.
    pub fn policy(route: &ir::Route, rule: &Rule, applied: &Applied) -> Self {
        let action = match applied.replaces_shares {
            true => rule.shares[0].action.clone(),
            false => Action::Forward(ir::Backend::nowhere().name),
        };
        let rule = Rule {
            features: applied.features.iter().map(|&at| rule.features[at].clone()).collect(),
            ..Rule::answering("policy".into(), vec![Match::path(PathMatch::prefix("/"))], action)
        };
        Self::Policy(Arc::new(ir::Route {
            source: applied.policy.clone(),
            seniority: Seniority::new(&applied.policy, None),
            slot: Slot { host: ir::Host::any(), ..route.slot.clone() },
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

    pub fn slot(&self) -> &Slot {
        match self {
            Self::Policy(route) | Self::Route(route) => &route.slot,
            Self::Listener(listener) => &listener.slot,
        }
    }
}

/// It is the same in every replica.
pub(crate) fn trial_name(suspects: &[Suspect]) -> Name {
    let places = suspects
        .iter()
        .map(|it| format!("{} {} {}\n", it.source(), it.slot().port, it.slot().host));
    let text = String::from_iter(places) + &trial(&Name::default(), suspects).version.to_string();
    format!("{TRIAL_PREFIX}{}", names::short_hash(text)).into()
}

/// `suspects` are on one port, and either all or none of them are listeners.
pub(crate) fn trial(name: &Name, suspects: &[Suspect]) -> Arc<Resource> {
    let port = suspects[0].slot().port;
    let (mut routes, mut listeners) = (Vec::new(), Vec::new());
    for suspect in suspects {
        match suspect {
            Suspect::Policy(route) | Suspect::Route(route) => routes.push(&**route),
            Suspect::Listener(listener) => listeners.push(&**listener),
        }
    }
    let (streams, http): (Vec<_>, Vec<_>) =
        listeners.into_iter().partition(|it| it.traffic.is_stream());
    let streams = streams.into_iter().map(|listener| StreamChain {
        host: &listener.slot.host,
        listener,
        barred: None,
    });
    let TcpListener { mut message, mut needs } = listener::tcp(port, http.into_iter(), streams);
    message.filter_chains.extend((!routes.is_empty()).then(|| chain_with(port, &routes)));
    let pipe = address::Address::Pipe(Pipe { path: format!("/{name}"), mode: 0 });
    let message = Listener {
        name: name.to_string(),
        address: Some(Address { address: Some(pipe) }),
        additional_addresses: Vec::new(),
        bind_to_port: flag(false),
        ..message
    };
    // The rest is the port's own.
    needs.retain(|id| matches!(id.kind, Type::Cluster | Type::Secret));
    TcpListener { message, needs }.encode()
}

/// It holds the routes, and what they need of the discovered filters.
fn chain_with(port: ir::Port, routes: &[&ir::Route]) -> FilterChain {
    let (table, shared) = table::trial(routes.iter().copied());
    let filters = http::filters(port, Some(&shared));
    let manager =
        listener::connection_manager("trial", RouteSpecifier::RouteConfig(table), filters);
    let maps = Vec::from_iter(table::MAPS.iter().map(|path| [&VIRTUAL_HOSTS, *path].concat()));
    let config = any_sorting(&manager, &Vec::from_iter(maps.iter().map(Vec::as_slice)));
    let filter =
        Filter { name: "trial".into(), config_type: Some(ConfigType::TypedConfig(config)) };
    FilterChain { filters: vec![filter], ..Default::default() }
}
