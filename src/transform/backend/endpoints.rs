//! Finds the endpoints of a backend from its [`EndpointSource`]s. [`EmitEndpoints`] emits them for
//! EDS.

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

/// Where to read the IP addresses of a backend.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum EndpointSource {
    /// All EndpointSlices of a Service, at the port with this name.
    Service(Key, Name),
    /// One EndpointSlice, at the port with this name.
    Slice(Key, Name),
    /// The IP addresses listed in a Backend.
    Addresses(Key),
    /// The Pods that an XBackend selects.
    Pods(Key),
    /// The IP address in a URL.
    Fixed(SocketAddr),
}

/// The query that emits a backend's endpoints, leaving out Chancery's own addresses. The answer is
/// only the first address that was left out, so other endpoint changes rerun no route.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct EmitEndpoints {
    pub name: Name,
    pub sources: Vec<(u32, EndpointSource)>,
}

impl Query for EmitEndpoints {
    type Answer = Option<SocketAddr>;

    fn answer(&self, cx: &mut Context<'_>) -> Option<SocketAddr> {
        let (settings, mut own) = (cx.settings(), Vec::new());
        let groups = self.sources.iter().map(|(weight, source)| {
            let mut endpoints = source.endpoints(cx);
            own.extend(endpoints.extract_if(.., |it| {
                super::local_addresses::is_own_address(settings, it.address, true)
            }));
            (*weight, endpoints)
        });
        let endpoints = Endpoints { name: self.name.clone(), groups: groups.collect() };
        cx.emit(Item::Endpoints(Arc::new(endpoints)));
        own.first().map(|it| it.address)
    }
}

impl EndpointSource {
    pub fn endpoints(&self, cx: &mut Context<'_>) -> Vec<Endpoint> {
        let ready =
            |addresses: Vec<SocketAddr>| addresses.into_iter().map(|it| (it, true)).collect();
        let is_ready: BTreeMap<SocketAddr, bool> = match self {
            Self::Service(service, port) => slice_addresses(cx.indexed(service), port),
            Self::Slice(key, port) => slice_addresses(cx.get(key).into_iter().collect(), port),
            Self::Addresses(backend) => ready(static_addresses(cx, backend).unwrap_or_default()),
            Self::Fixed(address) => ready(vec![*address]),
            Self::Pods(backend) => ready(pod_addresses(cx, backend).unwrap_or_default()),
        };
        // Terminating endpoints get new requests only if no endpoint is ready.
        let any_ready = is_ready.values().any(|ready| *ready);
        let all = is_ready.into_iter();
        all.map(|(address, ready)| Endpoint { address, draining: any_ready && !ready }).collect()
    }
}

/// Maps the address of each ready or terminating endpoint to whether it is ready.
fn slice_addresses(
    slices: Vec<Object<'_, EndpointSlice>>,
    port: &Name,
) -> BTreeMap<SocketAddr, bool> {
    let mut is_ready = BTreeMap::new();
    for slice in slices.into_iter().map(Object::spec) {
        let number = slice.ports.iter().find(|it| it.name == *port).and_then(|it| it.port);
        for endpoint in &slice.endpoints {
            let state = &endpoint.conditions;
            // Only an endpoint's first address has a defined meaning.
            if let Some((Address::Ip(address), number)) = endpoint.addresses.first().zip(number)
                && (state.is_ready() || state.is_serving_and_terminating())
            {
                *is_ready.entry((*address, number.0).into()).or_default() |= state.is_ready();
            }
        }
    }
    is_ready
}

fn static_addresses(cx: &mut Context<'_>, backend: &Key) -> Option<Vec<SocketAddr>> {
    let endpoints = super::static_backend(cx, backend).ok()?.endpoints.iter();
    let addresses = endpoints.filter_map(|endpoint| match endpoint {
        chancery::Endpoint::Ip { address, port } => Some((*address, port.0).into()),
        chancery::Endpoint::Fqdn { .. } => None,
    });
    Some(addresses.collect())
}

fn pod_addresses(cx: &mut Context<'_>, key: &Key) -> Option<Vec<SocketAddr>> {
    let backend = cx.get::<XBackend>(key).ok()?.spec();
    let (wanted, port) = (&backend.endpoint_selector.as_ref()?.match_labels, backend.port.number?);
    let mut pods = cx.indexed::<Pod>(&Key::cluster_scoped(Namespace::KIND, &key.namespace));
    pods.retain(|pod| {
        wanted.iter().all(|(key, value)| pod.entry.labels.get(&key.0) == Some(&value.0))
    });
    Some(pods.iter().filter_map(|pod| Some((pod.spec().ready_address()?, port.0).into())).collect())
}

/// Adds a note to an EndpointSlice that no Service can use, which is an easy mistake in a file.
pub(in crate::transform) struct EndpointSliceTransformer;

impl Transformer for EndpointSliceTransformer {
    type Resource = EndpointSlice;

    fn transform(&self, slice: Object<'_, EndpointSlice>, cx: &mut Context<'_>) {
        let (has_service, label) =
            (!slice.entry.index_keys.is_empty(), EndpointSlice::SERVICE_LABEL);
        if has_service && slice.spec().is_fqdn() {
            cx.report.notes.push(
                "Services ignore EndpointSlices of type FQDN, so only a route that references this slice directly can use it"
                    .into(),
            );
        } else if !has_service && !slice.entry.is_in_cluster() {
            cx.report
                .notes
                .push(format!("This EndpointSlice lacks the label {label}, so only a route that references it directly can use it"));
        }
    }
}
