//! The [`Registry`] of the kinds that Chancery reads, with the [`Transformer`] of each kind.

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
        policy::{AnyPolicyType, PolicyType},
        route,
    },
};

type TransformFn = Arc<dyn Fn(&Entry, &mut Context<'_>) + Send + Sync>;

/// The kinds that Chancery reads.
///
/// The pipeline takes the registry by value, so no kind can be added once the first object has
/// been translated.
#[derive(Clone)]
pub struct Registry {
    pub(in crate::transform) catalog: Catalog,
    transformers: BTreeMap<Kind, TransformFn>,
    /// How each kind of policy is merged and resolved.
    pub(in crate::transform) policy_types: BTreeMap<Kind, AnyPolicyType>,
}

impl Registry {
    /// Returns a registry with all the built-in kinds.
    pub fn standard() -> Self {
        Self {
            catalog: Catalog::default(),
            transformers: BTreeMap::new(),
            policy_types: BTreeMap::new(),
        }
        .with(gateway::GatewayClassTransformer)
        .with(gateway::GatewayTransformer)
        .with(gateway::ListenerSetTransformer)
        .with(gateway::EnvoyProxyTransformer)
        .with(route::RouteTransformer::<HttpRule>::new())
        .with(route::RouteTransformer::<GrpcRule>::new())
        .with(route::RouteTransformer::<StreamRule<Tls>>::new())
        .with(route::RouteTransformer::<StreamRule<Tcp>>::new())
        .with(route::RouteTransformer::<StreamRule<Udp>>::new())
        .with(backend::XBackendTransformer)
        .with(backend::EndpointSliceTransformer)
        .with(backend::BackendTransformer)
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
        .with(ingress::IngressTransformer)
        .reading::<IngressClass>()
        .with(api::ApiTransformer::<kinds::RestApi>::new())
        .with(api::ApiTransformer::<kinds::LlmProvider>::new())
        .with(api::ApiTransformer::<kinds::LlmProxy>::new())
        .with(api::ApiTransformer::<kinds::Mcp>::new())
        .with(api::ApiTransformer::<kinds::WebSubApi>::new())
        .with(api::LlmProviderTemplateTransformer)
        .with(api::ApiKeyTransformer)
        .reading::<kinds::ManagedSecret>()
        .with(edge::HttpProxyTransformer)
        .with(edge::DomainTransformer)
        .with(edge::certificate::AcmeChallengeTransformer)
        .reading::<crate::resource::edge::Certificate>()
        .with(gateway::GatewayParametersTransformer)
        .reading::<eg::Backend>()
        .reading::<ReferenceGrant>()
        .reading::<Namespace>()
        .reading::<Service>()
        .reading::<Pod>()
        .reading::<Secret>()
        .reading::<ConfigMap>()
        .reading::<ClusterTrustBundle>()
    }

    /// Adds a kind with its transformer.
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
                route::close_inactive_versions(
                    cx,
                    entry.inactive_versions.iter().map(|it| &**it),
                    &once,
                );
            }
        }))
    }

    fn with_policy<P: PolicyType>(mut self) -> Self {
        self.policy_types.insert(P::KIND, AnyPolicyType::of::<P>());
        self.add::<P>(Arc::new(policy::report_status))
    }

    fn add<T: Resource>(mut self, run: TransformFn) -> Self {
        assert!(self.catalog.insert::<T>(), "{:?} is registered twice", T::KIND);
        self.transformers.insert(T::KIND, run);
        self
    }

    /// Adds a kind that produces no configuration by itself, and that a transformer reads with
    /// [`Context::read`] or [`Context::list`].
    ///
    /// For [`ConfigMap`], this makes Chancery keep all of each ConfigMap's data.
    /// By default it keeps only `ca.crt` and `ca.crl`.
    #[must_use]
    pub fn reading<T: Resource>(mut self) -> Self {
        match self.catalog.descriptor_mut(T::KIND) {
            Some(known) => {
                (known.kept_fields, known.kept_labels, known.is_indexed_by_namespace) =
                    (None, None, true)
            }
            None => drop(self.catalog.insert::<T>()),
        }
        self
    }

    pub(crate) fn catalog(&self) -> Catalog {
        self.catalog.clone()
    }

    pub(in crate::transform) fn transformer(&self, kind: Kind) -> Option<&TransformFn> {
        self.transformers.get(&kind)
    }
}
