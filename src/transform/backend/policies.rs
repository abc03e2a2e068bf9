//! What the policies on a backend ask for.

use std::sync::Arc;

use super::{Resolver, Target, Usage, not_found};
use crate::{
    ir::{ClientTls, Guards, Provenance, Tuning},
    resource::{Entry, Key, Name, Resource, gateway_api::BackendTlsPolicy},
    status::Refusal,
    transform::{
        Context,
        engine::context::Query,
        policy::{Attached, Merged},
    },
};

pub(super) struct BackendPolicies {
    pub tls: Option<ClientTls>,
    tuning: Option<Arc<Tuning>>,
    source: Provenance,
}

impl BackendPolicies {
    /// Takes the backend's own settings in place of a policy's.
    pub fn replace_tls(&mut self, tls: ClientTls) {
        (self.tls, self.source.tls_policy) = (Some(tls), None);
    }

    pub fn on(self, target: Target<'_>) -> Target<'_> {
        Target { tls: self.tls, tuning: self.tuning, source: self.source, ..target }
    }
}

impl Resolver<'_, '_> {
    /// For a backend that is used as a whole, so that a policy for any of its ports applies.
    pub(super) fn policies_of_all_ports(
        &mut self,
        key: &Key,
        usage: Usage,
    ) -> Result<BackendPolicies, Refusal> {
        let outline = self.cx.ask(FindPolicies(key.clone()));
        let backend =
            Option::as_ref(&outline).ok_or_else(|| not_found(format!("{key} does not exist")))?;
        self.merge(key, &backend.0, &backend.1, usage)
    }

    pub(super) fn policies(
        &mut self,
        backend: &Entry,
        ports: &[Name],
        usage: Usage,
    ) -> Result<BackendPolicies, Refusal> {
        let attached = Attached::to_object(self.cx, backend);
        self.merge(&backend.key, &attached, ports, usage)
    }

    /// A broken BackendTLSPolicy never means plain text.
    fn merge(
        &mut self,
        key: &Key,
        attached: &Attached,
        ports: &[Name],
        usage: Usage,
    ) -> Result<BackendPolicies, Refusal> {
        self.used.extend(attached.keys());
        let levels = [&attached.whole(), &attached.on_section(|it| ports.contains(it))];
        let takes_tls = !matches!(usage, Usage::Tcp | Usage::Udp);
        let merged = Merged::of_some(self.cx, &levels, None, |kind| {
            takes_tls || kind != BackendTlsPolicy::KIND
        });
        let source = Provenance { object: Some(key.clone()), ..Provenance::default() };
        let mut all = BackendPolicies { tls: None, tuning: None, source };
        if let Some(refusal) = merged.closure(Guards::Requests, "InvalidBackendTLS") {
            return Err(refusal);
        }
        for (policy, effect) in merged.effects() {
            if let Some(tls) = effect.tls.clone() {
                let certificate = self.client_certificate.clone();
                let certificate =
                    certificate.map_err(|it| it.at("the Gateway's client certificate"))?;
                (all.tls, all.source.tls_policy) =
                    (Some(ClientTls { certificate, ..tls }), Some(policy.clone()));
            }
            if let Some(mut tuning) = effect.tuning.clone().filter(|it| *it != Tuning::default()) {
                let hosts = tuning.health_check.iter_mut().flat_map(|it| &mut it.request);
                hosts
                    .filter(|(host, _)| host.is_empty())
                    .for_each(|(host, _)| *host = key.name.clone());
                (all.tuning, all.source.tuning_policy) =
                    (Some(Arc::new(tuning)), Some(policy.clone()));
            }
        }
        Ok(all)
    }
}

/// A backend's policies and the names of its ports. Its routes are redone only when those change,
/// and not with each of its addresses.
#[derive(PartialEq, Eq, Hash)]
struct FindPolicies(Key);

impl Query for FindPolicies {
    type Answer = Option<(Attached, Vec<Name>)>;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer {
        let backend = cx.entry(&self.0)?;
        let sections = cx.catalog().sections(backend).unwrap_or_default();
        let attached = Attached::to(cx, backend, &sections);
        Some((attached, sections.into_iter().filter_map(|it| it.name).collect()))
    }
}
