//! Brings one fleet's objects in line.

use std::{collections::BTreeMap, sync::Arc};

use kube::{
    api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions},
    core::Status,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{PROXIES_LABEL, Part, Place, Provisioner, drift, manifests, manifests::Manifests};
use crate::{
    ir::{Plan, Proxies},
    reconcile::kubernetes::{Credentials, MANAGER, work_queue::Next},
    resource::{Entry, Key, Name, Resource, observed::ProxyFailure},
    source::kubernetes::{watch, watch::Seen, words},
    store::Batch,
};

type Live = BTreeMap<(Part, Name), Arc<Seen>>;

impl Provisioner {
    pub(super) async fn settle(
        self: Arc<Self>,
        wanted: Option<Arc<Proxies>>,
        place: Place,
    ) -> Next {
        let mut live = self.state().live.get(&place).cloned().unwrap_or_default();
        let (mut next, mut failures) = (Next::Never, Vec::new());
        if let Some(proxies) = &wanted {
            let secret = live.get(&(Part::Secret, place.1.clone())).cloned();
            let held =
                secret.as_ref().and_then(|it| manifests::read_credentials(&it.field("data")));
            let (credentials, renewal) = self.credentials(proxies, held);
            match &proxies.plan {
                Some(plan) => {
                    for (part, object) in (Manifests { cluster: &self.cluster, proxies, plan })
                        .all(credentials.as_ref())
                    {
                        let before = live.remove(&(
                            part,
                            object["metadata"]["name"].as_str().unwrap_or_default().into(),
                        ));
                        if before.is_none() {
                            match self.check_free(part, &place.0, &object, plan).await {
                                Ok(()) => {}
                                Err(error) if part == Part::Service => {
                                    failures.push(error);
                                    continue;
                                }
                                // The pods must not run with someone else's account or Secret.
                                Err(error) => {
                                    failures.push(error);
                                    live.clear();
                                    break;
                                }
                            }
                        }
                        let surplus = before
                            .as_ref()
                            .filter(|_| part == Part::Service)
                            .and_then(|it| Some((it, drift::surplus(it, &object)?)));
                        if let Some((service, patch)) = surplus {
                            failures.extend(
                                self.patch(
                                    part,
                                    &place.0,
                                    &service.metadata.name,
                                    Patch::Merge(&patch),
                                )
                                .await
                                .err(),
                            );
                        }
                        if before.is_none_or(|it| !drift::is_intact(&it, &object)) {
                            failures.extend(self.apply(part, &place.0, &object).await.err());
                        }
                    }
                }
                // Proxies that are left as they are still need valid credentials.
                None => {
                    live.clear();
                    let patch =
                        credentials.map(|it| json!({ "data": manifests::credential_data(&it) }));
                    if let Some((_, patch)) =
                        secret.zip(patch).filter(|(it, patch)| !drift::is_intact(it, patch))
                    {
                        failures.extend(
                            self.patch(Part::Secret, &place.0, &place.1, Patch::Merge(&patch))
                                .await
                                .err(),
                        );
                    }
                }
            }
            next = renewal.map_or(next, Next::At);
        }
        failures.extend(self.remove(&place, live).await);

        for error in &failures {
            tracing::warn!(
                proxies = format!("{}/{}", place.0, place.1),
                error = words(error),
                "cannot provision"
            );
        }
        let is_refusal = |it: &&kube::Error| matches!(it, kube::Error::Api(it) if matches!(it.code, 400 | 403 | 422));
        let refusals: Vec<_> = failures.iter().filter(is_refusal).map(|it| words(it)).collect();
        // Any other failure says nothing on whether the objects would be refused.
        if failures.is_empty() || !refusals.is_empty() {
            self.state_failure(place, refusals);
        }
        if failures.is_empty() { next } else { Next::Retry }
    }

    /// Those that are `held` while they are good, or else new ones; and when to look again.
    fn credentials(
        &self,
        proxies: &Proxies,
        held: Option<Credentials>,
    ) -> (Option<Credentials>, Option<Instant>) {
        let Some(authority) = self.authority.borrow().clone() else { return (None, None) };
        let owner = proxies.gateway_uid.iter().map(|uid| format!("owner/{uid}"));
        let roles = Vec::from_iter([format!("fleet/{}", proxies.fleet)].into_iter().chain(owner));
        let good = held.filter(|it| authority.time_to_renewal(it, &roles).is_some());
        let credentials =
            good.unwrap_or_else(|| authority.issue(&roles, None).expect("a fleet's name is ASCII"));
        let renewal =
            Instant::now() + authority.time_to_renewal(&credentials, &roles).unwrap_or_default();
        (Some(credentials), Some(renewal))
    }

    /// Requires that no object of someone else's has the name of `wanted`. To apply would take it over.
    async fn check_free(
        &self,
        part: Part,
        namespace: &str,
        wanted: &Value,
        plan: &Plan,
    ) -> kube::Result<()> {
        let (name, resource) =
            (wanted["metadata"]["name"].as_str().unwrap_or_default(), part.resource());
        let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
        let found = watch::api(&self.cluster.client, &resource, namespace).list(&by_name).await?;
        if found.items.iter().all(|it| manifests::is_ours(it, plan)) {
            return Ok(());
        }
        let message = format!(
            "the {} {namespace}/{name} exists, and is not Chancery's: rename or delete it",
            resource.kind
        );
        Err(kube::Error::Api(Status::failure(&message, "AlreadyExists").with_code(403).boxed()))
    }

    async fn apply(&self, part: Part, namespace: &str, object: &Value) -> kube::Result<()> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        match self.patch(part, namespace, name, Patch::Apply(object)).await {
            // Applying keeps the items that others have put into a list, and one may clash with
            // ours, as a port does whose number was edited. Merging replaces lists whole.
            Err(kube::Error::Api(status)) if status.code == 422 => {
                let merged = self.patch(part, namespace, name, Patch::Merge(object)).await;
                merged.map_err(|_| kube::Error::Api(status))?;
                self.patch(part, namespace, name, Patch::Apply(object)).await
            }
            outcome => outcome,
        }
    }

    async fn patch(
        &self,
        part: Part,
        namespace: &str,
        name: &str,
        patch: Patch<&Value>,
    ) -> kube::Result<()> {
        let force = matches!(patch, Patch::Apply(_));
        let (params, resource) =
            (PatchParams { force, ..PatchParams::apply(MANAGER) }, part.resource());
        let losses = self.state().losses;
        let written = watch::api(&self.cluster.client, &resource, namespace)
            .patch(name, &params, &patch)
            .await?;
        tracing::info!(object = format!("{} {namespace}/{name}", resource.kind), "applied");
        let (mut state, mut batch) = (self.state(), Batch::new());
        state.wrote(part, Arc::new(written), losses, &mut batch);
        self.roll.add(batch);
        Ok(())
    }

    async fn remove(&self, place: &Place, unwanted: Live) -> Vec<kube::Error> {
        let mut failures = Vec::new();
        for ((part, name), object) in unwanted {
            // A copy that a user made has our labels too, under another name.
            if object.metadata.labels.get(PROXIES_LABEL) != Some(&place.1) {
                continue;
            }
            let preconditions = Preconditions {
                uid: Some(object.metadata.uid.to_string()),
                resource_version: None,
            };
            let (params, resource) =
                (DeleteParams::background().preconditions(preconditions), part.resource());
            match watch::delete(&self.cluster.client, &resource, &place.0, &name, &params).await {
                Ok(()) => tracing::info!(
                    object = format!("{} {}/{name}", resource.kind, place.0),
                    "deleted"
                ),
                Err(error) => failures.push(error),
            }
        }
        failures
    }

    /// Has what the API server refuses stated on the Gateways.
    fn state_failure(&self, place: Place, refusals: Vec<String>) {
        let (key, mut state) = (Key::new(ProxyFailure::KIND, &place.0, &place.1), self.state());
        if !refusals.is_empty() {
            let entry = Entry::observed(&place.0, &place.1, ProxyFailure(refusals.join("; ")));
            self.roll.add([(key, Some(entry))].into());
            state.failed.insert(place);
        } else if state.failed.remove(&place) {
            self.roll.add([(key, None)].into());
        }
    }
}
