//! Which kinds are known, and the transformer of each.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    resource::{
        Catalog, Entry, Kind, Resource, Role, api as kinds,
        chancery::{BackendPolicy, TrafficPolicy},
        envoy_gateway as eg,
        gateway_api::*,
        ingress::IngressClass,
        kubernetes::*,
        targets::UnknownPolicy,
    },
    transform::{
        Context, Transformer, api, backend, custom, edge, gateway, ingress, policy,
        policy::{AnyDialect, Dialect},
        route,
    },
};

type Run = Arc<dyn Fn(&Entry, &mut Context<'_>) + Send + Sync>;

/// The kinds that Chancery reads.
///
/// Everything downstream takes a registry by value, so none can be added to once the first
/// object has been translated.
#[derive(Clone)]
pub struct Registry {
    pub(in crate::transform) catalog: Catalog,
    transformers: BTreeMap<Kind, Run>,
    pub(in crate::transform) dialects: BTreeMap<Kind, AnyDialect>,
}

impl Registry {
    /// The kinds that are built in.
    pub fn standard() -> Self {
        Self {
            catalog: Catalog::default(),
            transformers: BTreeMap::new(),
            dialects: BTreeMap::new(),
        }
        .with(gateway::Classes)
        .with(gateway::Gateways)
        .with(gateway::ListenerSets)
        .with(gateway::EnvoyProxies)
        .with(route::Routes::<HttpRule>::new())
        .with(route::Routes::<GrpcRule>::new())
        .with(route::Routes::<StreamRule<Tls>>::new())
        .with(route::Routes::<StreamRule<Tcp>>::new())
        .with(route::Routes::<StreamRule<Udp>>::new())
        .with(backend::XBackends)
        .with(backend::Slices)
        .with(backend::Backends)
        .with_policy::<TrafficPolicy>()
        .with_policy::<BackendPolicy>()
        .with_policy::<BackendTlsPolicy>()
        .with_policy::<TelemetryPolicy>()
        .with_policy::<eg::Policy<eg::Security>>()
        .with_policy::<eg::Policy<eg::ClientTraffic>>()
        .with_policy::<eg::Policy<eg::EnvoyExtension>>()
        .with_policy::<eg::Policy<eg::BackendTraffic>>()
        .with_policy::<eg::Policy<eg::EnvoyPatch>>()
        .with_policy::<UnknownPolicy>()
        .with(ingress::Ingresses)
        .reading::<IngressClass>()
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
        .reading::<eg::Backend>()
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
        let once = move |entry: &Entry, cx: &mut Context<'_>| match entry.typed() {
            Some(object) => transformer.transform(object, cx),
            None => custom::close_invalid(cx, entry, T::Resource::MAY_GUARD),
        };
        self.add::<T::Resource>(Arc::new(move |entry, cx| {
            once(entry, cx);
            if T::Resource::DESCRIPTOR.role == Role::Route {
                route::close_unserved(cx, entry.unserved.iter().map(|it| &**it), &once);
            }
        }))
    }

    fn with_policy<D: Dialect>(mut self) -> Self {
        self.dialects.insert(D::KIND, AnyDialect::of::<D>());
        self.add::<D>(Arc::new(policy::report))
    }

    fn add<T: Resource>(mut self, run: Run) -> Self {
        assert!(self.catalog.insert::<T>(), "{:?} is registered twice", T::KIND);
        self.transformers.insert(T::KIND, run);
        self
    }

    /// Adds a kind that stands for nothing by itself, and that a transformer reads with
    /// [`Context::read`] or [`Context::list`].
    ///
    /// For [`ConfigMap`](crate::ConfigMap), it has all of their content kept. By default that is only `ca.crt` and `ca.crl`.
    #[must_use]
    pub fn reading<T: Resource>(mut self) -> Self {
        match self.catalog.descriptor_mut(T::KIND) {
            Some(known) => {
                (known.kept_fields, known.kept_labels, known.is_listable) = (None, None, true)
            }
            None => drop(self.catalog.insert::<T>()),
        }
        self
    }

    pub(crate) fn catalog(&self) -> Catalog {
        self.catalog.clone()
    }

    pub(in crate::transform) fn transformer(&self, kind: Kind) -> Option<&Run> {
        self.transformers.get(&kind)
    }
}
