//! Which kinds are known, and the transformer of each.

use std::{collections::BTreeMap, sync::Arc};

use super::{Context, Transformer, api, backend, edge, gateway, policy, route};
use crate::resource::{
    Catalog, Entry, Kind, Resource, api as kinds, gateway_api::*, kubernetes::*,
};

type Run = Arc<dyn Fn(&Entry, &mut Context<'_>) + Send + Sync>;

/// The kinds that Chancery reads.
///
/// Everything downstream takes a registry by value, so none can be added to once the first
/// object has been translated.
#[derive(Clone)]
pub struct Registry {
    catalog: Catalog,
    transformers: BTreeMap<Kind, Run>,
}

impl Registry {
    /// The kinds that are built in.
    pub fn standard() -> Self {
        Self { catalog: Catalog::default(), transformers: BTreeMap::new() }
            .with(gateway::Classes)
            .with(gateway::Gateways)
            .with(gateway::ListenerSets)
            .with(gateway::EnvoyProxies)
            .with(gateway::TelemetryPolicies)
            .with(route::Routes::<HttpRule>::new())
            .with(route::Routes::<GrpcRule>::new())
            .with(route::Routes::<StreamRule<Tls>>::new())
            .with(route::Routes::<StreamRule<Tcp>>::new())
            .with(route::Routes::<StreamRule<Udp>>::new())
            .with(backend::TlsPolicies)
            .with(backend::XBackends)
            .with(backend::Slices)
            .with(backend::Backends)
            .with(backend::Policies)
            .with(policy::TrafficPolicies)
            .with(api::Apis::<kinds::RestApi>::new())
            .with(api::Apis::<kinds::LlmProvider>::new())
            .with(api::Apis::<kinds::LlmProxy>::new())
            .with(api::Apis::<kinds::Mcp>::new())
            .with(api::Apis::<kinds::WebSubApi>::new())
            .with(api::Templates)
            .with(api::Keys)
            .reading::<kinds::ManagedSecret>()
            .with(edge::Proxies)
            .with(edge::Domains)
            .with(edge::certificate::Challenges)
            .reading::<crate::resource::edge::Certificate>()
            .with(gateway::Parameters)
            .reading::<crate::resource::envoy_gateway::Backend>()
            .reading::<ReferenceGrant>()
            .reading::<Namespace>()
            .reading::<Service>()
            .reading::<Pod>()
            .reading::<Secret>()
            .reading::<ConfigMap>()
            .reading::<ClusterTrustBundle>()
    }

    /// Adds a kind.
    ///
    /// # Panics
    /// If the kind is registered already.
    #[must_use]
    pub fn with<T: Transformer>(self, transformer: T) -> Self {
        let mut registry = self.reading::<T::Resource>();
        let run: Run = Arc::new(move |entry, cx| {
            entry.typed().into_iter().for_each(|object| transformer.transform(object, cx));
        });
        registry.transformers.insert(T::Resource::KIND, run);
        registry
    }

    /// Adds a kind that stands for nothing by itself, and that other kinds refer to.
    fn reading<T: Resource>(mut self) -> Self {
        assert!(self.catalog.insert::<T>(), "{:?} is registered twice", T::KIND);
        self
    }

    pub(crate) fn catalog(&self) -> Catalog {
        self.catalog.clone()
    }

    pub(super) fn transformer(&self, kind: Kind) -> Option<&Run> {
        self.transformers.get(&kind)
    }
}
