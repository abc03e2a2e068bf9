//! Builds the tree of Gateways, listeners, routes and backends that the status page shows.
//!
//! [`gateways`] returns one [`Node`] for each Gateway.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    describe,
    status::{failures_and_notes, summary},
};
use crate::{
    ir::{Listener, Route},
    pipeline::Model,
    resource::{
        Key, Resource, chancery,
        gateway_api::{Gateway, ListenerSet},
    },
    status::ProgrammedState,
};

/// Ordered from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Health {
    Bad,
    Pending,
    Good,
}

/// A Gateway, listener, route or backend in the tree.
pub(crate) struct Node {
    pub kind: &'static str,
    pub name: String,
    pub detail: String,
    pub state: String,
    pub health: Health,
    pub children: Vec<Node>,
}

pub(crate) fn gateways(model: &Model) -> Vec<Node> {
    let (mut listeners, redact) =
        (BTreeMap::<Key, Vec<Node>>::new(), describe::redactor(&model.translator));
    for (_, port) in model.translator.all_ports() {
        let mut routes = HashMap::<_, Vec<_>>::new();
        port.routes()
            .filter(|it| !model.is_built_in(it))
            .for_each(|it| routes.entry(&it.slot).or_default().push(route(model, it, &redact)));
        for it in port.listeners() {
            let node = listener(model, it, routes.remove(&it.slot).unwrap_or_default());
            listeners.entry(it.gateway.clone()).or_default().push(node);
        }
    }
    for object_status in model
        .status_store
        .statuses()
        .values()
        .filter(|it| matches!(it.entry.key.kind, Gateway::KIND | ListenerSet::KIND))
    {
        let parent = object_status.entry.typed().and_then(ListenerSet::gateway);
        let refused = object_status.status.listeners.iter().filter_map(|it| {
            let refusal = it.outcome.as_ref().err()?;
            let (name, detail, state) =
                (it.name.to_string(), refusal.message.clone(), refusal.reason.into());
            Some(Node {
                kind: "Listener",
                name,
                detail,
                state,
                health: Health::Bad,
                children: Vec::new(),
            })
        });
        listeners
            .entry(parent.unwrap_or(object_status.entry.key.clone()))
            .or_default()
            .extend(refused);
    }
    let each = listeners.into_iter().map(|(key, children)| {
        let addresses = model.status_store.statuses().get(&key).map(|object_status| {
            describe::list(object_status.status.addresses.iter().map(|it| &it.value))
        });
        let node = object(model, &key, addresses.unwrap_or_default(), children);
        // A Gateway that is accepted but not yet programmed counts as pending.
        Node {
            health: if node.state == "Accepted" { Health::Pending } else { node.health },
            ..node
        }
    });
    each.collect()
}

fn object(model: &Model, key: &Key, detail: String, children: Vec<Node>) -> Node {
    let object_status = model.status_store.statuses().get(key);
    let state =
        object_status.map_or("Missing", |it| summary(it, !failures_and_notes(it).0.is_empty()));
    let health = match state {
        "Programmed" | "Accepted" => Health::Good,
        "Unused" => Health::Pending,
        _ => Health::Bad,
    };
    Node { kind: key.kind.name, name: key.path(), detail, state: state.into(), health, children }
}

fn listener(model: &Model, listener: &Listener, children: Vec<Node>) -> Node {
    let (state, health) = match model.status_store.programmed_state(&listener.slot) {
        Some(ProgrammedState::Programmed) => ("Programmed", Health::Good),
        Some(ProgrammedState::Failed(refusal)) => (refusal.reason, Health::Bad),
        _ => ("Pending", Health::Pending),
    };
    let (name, detail) = (listener.name.to_string(), describe::listener(listener));
    Node { kind: "Listener", name, detail, state: state.into(), health, children }
}

fn route(model: &Model, route: &Route, redact: &impl Fn(&mut String)) -> Node {
    let backends = BTreeSet::from_iter(route.backends()).into_iter().map(|name| {
        let source = model.translator.backend(name).and_then(|(it, _)| it.source.object.as_ref());
        let endpoints = describe::endpoints(&model.translator, name);
        Node {
            kind: source.map_or("Backend", |key| key.kind.name),
            name: describe::backend_name(name).into(),
            detail: String::new(),
            state: describe::count(endpoints.len(), "endpoint"),
            health: if endpoints.is_empty() { Health::Bad } else { Health::Good },
            children: Vec::new(),
        }
    });
    let hosts = describe::list(route.hosts.iter().filter(|it| !it.is_any()));
    let mut node = object(model, &route.source, hosts, backends.collect());
    // Only Chancery's own kinds have templates, which can put secret values in these texts.
    if route.source.kind.group == chancery::GROUP {
        node.children.iter_mut().map(|it| &mut it.name).chain([&mut node.detail]).for_each(redact);
    }
    node
}

impl Node {
    /// Keeps the nodes that contain `text`, with their ancestors and descendants. `text` must be
    /// in lower case.
    pub fn filter_by_text(nodes: &mut Vec<Self>, text: &str) {
        nodes.retain_mut(|node| {
            let own = [node.kind, &node.name, &node.detail, &node.state];
            own.iter().any(|it| it.to_lowercase().contains(text)) || {
                Self::filter_by_text(&mut node.children, text);
                !node.children.is_empty()
            }
        });
    }

    /// Sorts each level by the worst health in a node's subtree, and then by name. Returns the
    /// worst health of all.
    pub fn sort_by_health(nodes: &mut Vec<Self>) -> Health {
        let mut ranked = Vec::from_iter(
            nodes
                .drain(..)
                .map(|mut it| (Self::sort_by_health(&mut it.children).min(it.health), it)),
        );
        ranked.sort_by(|a, b| (a.0, &a.1.name).cmp(&(b.0, &b.1.name)));
        let worst = ranked.first().map_or(Health::Good, |(health, _)| *health);
        nodes.extend(ranked.into_iter().map(|(_, node)| node));
        worst
    }
}
