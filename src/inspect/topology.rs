//! Gateways, their listeners, routes and backends, as a tree.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    describe,
    status::{findings, summary},
};
use crate::{
    ir::{Listener, Route},
    pipeline::Model,
    resource::{
        Key, Resource, chancery,
        gateway_api::{Gateway, ListenerSet},
    },
    status::Verdict,
};

/// The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Health {
    Bad,
    Pending,
    Good,
}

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
    for row in model
        .board
        .rows()
        .values()
        .filter(|it| matches!(it.entry.key.kind, Gateway::KIND | ListenerSet::KIND))
    {
        let parent = row.entry.typed().and_then(ListenerSet::gateway);
        let refused = row.status.listeners.iter().filter_map(|it| {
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
        listeners.entry(parent.unwrap_or(row.entry.key.clone())).or_default().extend(refused);
    }
    let each = listeners.into_iter().map(|(key, children)| {
        let addresses = model
            .board
            .rows()
            .get(&key)
            .map(|row| describe::list(row.status.addresses.iter().map(|it| &it.value)));
        let node = object(model, &key, addresses.unwrap_or_default(), children);
        // For a Gateway, to be accepted is not all.
        Node {
            health: if node.state == "Accepted" { Health::Pending } else { node.health },
            ..node
        }
    });
    each.collect()
}

fn object(model: &Model, key: &Key, detail: String, children: Vec<Node>) -> Node {
    let row = model.board.rows().get(key);
    let state = row.map_or("Missing", |row| summary(row, !findings(row).0.is_empty()));
    let health = match state {
        "Programmed" | "Accepted" => Health::Good,
        "Unused" => Health::Pending,
        _ => Health::Bad,
    };
    Node { kind: key.kind.name, name: key.path(), detail, state: state.into(), health, children }
}

fn listener(model: &Model, listener: &Listener, children: Vec<Node>) -> Node {
    let (state, health) = match model.board.verdict(&listener.slot) {
        Some(Verdict::Programmed) => ("Programmed", Health::Good),
        Some(Verdict::Failed(refusal)) => (refusal.reason, Health::Bad),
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
            name: describe::backend(name).into(),
            detail: String::new(),
            state: describe::count(endpoints.len(), "endpoint"),
            health: if endpoints.is_empty() { Health::Bad } else { Health::Good },
            children: Vec::new(),
        }
    });
    let hosts = describe::list(route.hosts.iter().filter(|it| !it.is_any()));
    let mut node = object(model, &route.source, hosts, backends.collect());
    // Only our own kinds have templates.
    if route.source.kind.group == chancery::GROUP {
        node.children.iter_mut().map(|it| &mut it.name).chain([&mut node.detail]).for_each(redact);
    }
    node
}

impl Node {
    /// Keeps what has `text`, in lower case, with all above and below it.
    pub fn keep(nodes: &mut Vec<Self>, text: &str) {
        nodes.retain_mut(|node| {
            let own = [node.kind, &node.name, &node.detail, &node.state];
            own.iter().any(|it| it.to_lowercase().contains(text)) || {
                Self::keep(&mut node.children, text);
                !node.children.is_empty()
            }
        });
    }

    /// Puts first whatever has something wrong in or below it. Returns the worst.
    pub fn sort(nodes: &mut Vec<Self>) -> Health {
        let mut ranked = Vec::from_iter(
            nodes.drain(..).map(|mut it| (Self::sort(&mut it.children).min(it.health), it)),
        );
        ranked.sort_by(|a, b| (a.0, &a.1.name).cmp(&(b.0, &b.1.name)));
        let worst = ranked.first().map_or(Health::Good, |(health, _)| *health);
        nodes.extend(ranked.into_iter().map(|(_, node)| node));
        worst
    }
}
