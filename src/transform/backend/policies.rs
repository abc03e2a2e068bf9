//! Finds the BackendTLSPolicies and BackendPolicies that target a backend, and merges them into
//! [`BackendPolicies`].

use std::sync::Arc;

use super::{ResolvedBackend, Resolver, TrafficKind, not_found};
use crate::{
    ir::{BackendSource, ClientTls, ClusterSettings, GuardScope},
    resource::{Entry, Key, Name, Resource, gateway_api::BackendTlsPolicy},
    status::Refusal,
    transform::{
        Context,
        engine::context::Query,
        policy::{AttachedPolicies, MergedPolicies},
    },
};

/// The TLS and cluster settings that policies give a backend, and which policies they come from.
pub(super) struct BackendPolicies {
    pub tls: Option<ClientTls>,
    cluster_settings: Option<Arc<ClusterSettings>>,
    source: BackendSource,
}

impl BackendPolicies {
    /// Uses the backend's own TLS settings instead of those of a BackendTLSPolicy.
    pub fn replace_tls(&mut self, tls: ClientTls) {
        (self.tls, self.source.tls_policy) = (Some(tls), None);
    }

    pub fn apply_to(self, target: ResolvedBackend<'_>) -> ResolvedBackend<'_> {
        ResolvedBackend {
            tls: self.tls,
            cluster_settings: self.cluster_settings,
            source: self.source,
            ..target
        }
    }
}

impl Resolver<'_, '_> {
    /// Merges the policies of a backend that is used as a whole, so that a policy that targets any
    /// of its ports applies.
    pub(super) fn policies_of_all_ports(
        &mut self,
        key: &Key,
        usage: TrafficKind,
    ) -> Result<BackendPolicies, Refusal> {
        let found = self.cx.query(FindPolicies(key.clone()));
        let backend =
            Option::as_ref(&found).ok_or_else(|| not_found(format!("{key} does not exist")))?;
        self.merge(key, &backend.0, &backend.1, usage)
    }

    /// Merges the policies that target the whole of `backend` or one of the named `ports`.
    pub(super) fn policies(
        &mut self,
        backend: &Entry,
        ports: &[Name],
        usage: TrafficKind,
    ) -> Result<BackendPolicies, Refusal> {
        let attached = AttachedPolicies::to_object(self.cx, backend);
        self.merge(&backend.key, &attached, ports, usage)
    }

    /// Fails if a BackendTLSPolicy is broken, so that traffic never falls back to plain text.
    fn merge(
        &mut self,
        key: &Key,
        attached: &AttachedPolicies,
        ports: &[Name],
        usage: TrafficKind,
    ) -> Result<BackendPolicies, Refusal> {
        self.used.extend(attached.keys());
        let levels = [&attached.on_whole_object(), &attached.on_section(|it| ports.contains(it))];
        let takes_tls = !matches!(usage, TrafficKind::Tcp | TrafficKind::Udp);
        let merged = MergedPolicies::of_kinds(self.cx, &levels, None, |kind| {
            takes_tls || kind != BackendTlsPolicy::KIND
        });
        let source = BackendSource { object: Some(key.clone()), ..BackendSource::default() };
        let mut all = BackendPolicies { tls: None, cluster_settings: None, source };
        if let Some(refusal) = merged.reason_to_close(GuardScope::Requests, "InvalidBackendTLS") {
            return Err(refusal);
        }
        for (policy, effect) in merged.effects() {
            if let Some(tls) = effect.tls.clone() {
                let certificate = self.client_certificate.clone();
                let certificate =
                    certificate.map_err(|it| it.with_prefix("the Gateway's client certificate"))?;
                (all.tls, all.source.tls_policy) =
                    (Some(ClientTls { certificate, ..tls }), Some(policy.clone()));
            }
            if let Some(mut settings) =
                effect.cluster_settings.clone().filter(|it| *it != ClusterSettings::default())
            {
                let hosts = settings.health_check.iter_mut().flat_map(|it| &mut it.request);
                hosts
                    .filter(|(host, _)| host.is_empty())
                    .for_each(|(host, _)| *host = key.name.clone());
                (all.cluster_settings, all.source.backend_policy) =
                    (Some(Arc::new(settings)), Some(policy.clone()));
            }
        }
        Ok(all)
    }
}

/// The query for a backend's policies and port names. Routes to the backend are rerun only when
/// those change, not whenever one of its addresses changes.
#[derive(PartialEq, Eq, Hash)]
struct FindPolicies(Key);

impl Query for FindPolicies {
    type Answer = Option<(AttachedPolicies, Vec<Name>)>;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer {
        let backend = cx.entry(&self.0)?;
        let sections = cx.catalog().sections(backend).unwrap_or_default();
        let attached = AttachedPolicies::to(cx, backend, &sections);
        Some((attached, sections.into_iter().filter_map(|it| it.name).collect()))
    }
}
