//! The addresses behind a backend.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use crate::{
    ir::{Endpoint, Endpoints, Item},
    resource::{
        Key, Name, Object, Resource, chancery,
        gateway_api::XBackend,
        kubernetes::{Address, EndpointSlice, Namespace, Pod},
    },
    transform::{Context, Transformer, engine::context::Query},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    /// The slices of a Service, at the port of this name.
    Slices(Key, Name),
    /// Likewise, one slice.
    Slice(Key, Name),
    /// The list in a Backend.
    Addresses(Key),
    /// The Pods that an XBackend selects.
    Pods(Key),
    Fixed(SocketAddr),
}

/// Emits a backend's endpoints, but for Chancery's own addresses. The answer is one of those, so
/// any other change redoes no route.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Published {
    pub name: Name,
    pub sources: Vec<(u32, Source)>,
}

impl Query for Published {
    type Answer = Option<SocketAddr>;

    fn answer(&self, cx: &mut Context<'_>) -> Option<SocketAddr> {
        let (settings, mut own) = (cx.settings(), Vec::new());
        let groups =
            self.sources.iter().map(|(weight, source)| {
                let mut endpoints = source.endpoints(cx);
                own.extend(endpoints.extract_if(.., |it| {
                    super::local_addresses::is_own(settings, it.address, true)
                }));
                (*weight, endpoints)
            });
        let endpoints = Endpoints { name: self.name.clone(), groups: groups.collect() };
        cx.emit(Item::Endpoints(Arc::new(endpoints)));
        own.first().map(|it| it.address)
    }
}

impl Source {
    pub fn endpoints(&self, cx: &mut Context<'_>) -> Vec<Endpoint> {
        let ready =
            |addresses: Vec<SocketAddr>| addresses.into_iter().map(|it| (it, true)).collect();
        let is_ready: BTreeMap<SocketAddr, bool> = match self {
            Self::Slices(service, port) => of_slices(cx.filed(service), port),
            Self::Slice(key, port) => of_slices(cx.get(key).into_iter().collect(), port),
            Self::Addresses(backend) => ready(of_list(cx, backend).unwrap_or_default()),
            Self::Fixed(address) => ready(vec![*address]),
            Self::Pods(backend) => ready(of_pods(cx, backend).unwrap_or_default()),
        };
        // Endpoints that are winding down take new requests only if nothing else can.
        let any_ready = is_ready.values().any(|ready| *ready);
        let all = is_ready.into_iter();
        all.map(|(address, ready)| Endpoint { address, draining: any_ready && !ready }).collect()
    }
}

fn of_slices(slices: Vec<Object<'_, EndpointSlice>>, port: &Name) -> BTreeMap<SocketAddr, bool> {
    let mut is_ready = BTreeMap::new();
    for slice in slices.into_iter().map(Object::spec) {
        let number = slice.ports.iter().find(|it| it.name == *port).and_then(|it| it.port);
        for endpoint in &slice.endpoints {
            let state = &endpoint.conditions;
            // Only an endpoint's first address has a defined meaning.
            if let Some((Address::Ip(address), number)) = endpoint.addresses.first().zip(number)
                && (state.is_ready() || state.is_winding_down())
            {
                *is_ready.entry((*address, number.0).into()).or_default() |= state.is_ready();
            }
        }
    }
    is_ready
}

fn of_list(cx: &mut Context<'_>, backend: &Key) -> Option<Vec<SocketAddr>> {
    let endpoints = super::address_list(cx, backend).ok()?.endpoints.iter();
    let addresses = endpoints.filter_map(|endpoint| match endpoint {
        chancery::Endpoint::Ip { address, port } => Some((*address, port.0).into()),
        chancery::Endpoint::Fqdn { .. } => None,
    });
    Some(addresses.collect())
}

fn of_pods(cx: &mut Context<'_>, key: &Key) -> Option<Vec<SocketAddr>> {
    let backend = cx.get::<XBackend>(key).ok()?.spec();
    let (wanted, port) = (&backend.endpoint_selector.as_ref()?.match_labels, backend.port.number?);
    let mut pods = cx.filed::<Pod>(&Key::cluster_scoped(Namespace::KIND, &key.namespace));
    pods.retain(|pod| {
        wanted.iter().all(|(key, value)| pod.entry.labels.get(&key.0) == Some(&value.0))
    });
    Some(pods.iter().filter_map(|pod| Some((pod.spec().ready_address()?, port.0).into())).collect())
}

/// Points out a slice that no Service can find, which is an easy mistake in a file.
pub(in crate::transform) struct Slices;

impl Transformer for Slices {
    type Resource = EndpointSlice;

    fn transform(&self, slice: Object<'_, EndpointSlice>, cx: &mut Context<'_>) {
        let (has_service, label) =
            (!slice.entry.filed_under.is_empty(), EndpointSlice::SERVICE_LABEL);
        if has_service && slice.spec().has_names() {
            cx.report.notes.push(
                "Only a route that names it can use it: a Service takes no slice of type FQDN"
                    .into(),
            );
        } else if !has_service && !slice.entry.is_in_cluster() {
            cx.report
                .notes
                .push(format!("Only a route that names it can use it: it lacks the label {label}"));
        }
    }
}
