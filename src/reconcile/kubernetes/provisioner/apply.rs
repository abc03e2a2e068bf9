//! Reconciles the objects of one fleet.
//!
//! [`Provisioner::reconcile`] applies the objects that are missing or have drifted, renews the
//! fleet's credentials, and deletes the objects that are no longer wanted.

use std::{collections::BTreeMap, sync::Arc};

use kube::{
    api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions},
    core::Status,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    FleetId, PROXIES_LABEL, ProvisionedKind, Provisioner, drift, manifests, manifests::Manifests,
};
use crate::{
    ir::{ProvisioningPlan, ProxyInfrastructure},
    reconcile::kubernetes::{Credentials, FIELD_MANAGER, work_queue::Requeue},
    resource::{Entry, Key, Name, Resource, observed::ProvisioningFailure},
    source::kubernetes::{error_detail, watch, watch::RawObject},
    store::Batch,
};

type LiveObjects = BTreeMap<(ProvisionedKind, Name), Arc<RawObject>>;

impl Provisioner {
    /// Makes a fleet's objects match `wanted`, or deletes them if it is `None`. Returns when to
    /// reconcile the fleet again.
    pub(super) async fn reconcile(
        self: Arc<Self>,
        wanted: Option<Arc<ProxyInfrastructure>>,
        fleet_id: FleetId,
    ) -> Requeue {
        // Objects that are to be kept are taken out of `live`. The rest are deleted at the end.
        let mut live = self.state().live.get(&fleet_id).cloned().unwrap_or_default();
        let (mut next, mut failures) = (Requeue::Never, Vec::new());
        if let Some(proxies) = &wanted {
            let secret = live.get(&(ProvisionedKind::Secret, fleet_id.1.clone())).cloned();
            let existing =
                secret.as_ref().and_then(|it| manifests::read_credentials(&it.field("data")));
            let (credentials, renewal) = self.credentials(proxies, existing);
            match &proxies.plan {
                Some(plan) => {
                    for (kind, object) in (Manifests { cluster: &self.cluster, proxies, plan })
                        .all(credentials.as_ref())
                    {
                        let before = live.remove(&(
                            kind,
                            object["metadata"]["name"].as_str().unwrap_or_default().into(),
                        ));
                        if before.is_none() {
                            match self.check_name_is_free(kind, &fleet_id.0, &object, plan).await {
                                Ok(()) => {}
                                Err(error) if kind == ProvisionedKind::Service => {
                                    failures.push(error);
                                    continue;
                                }
                                // Stop here: the pods must not run with someone else's
                                // ServiceAccount or Secret.
                                Err(error) => {
                                    failures.push(error);
                                    live.clear();
                                    break;
                                }
                            }
                        }
                        let selector_patch = before
                            .as_ref()
                            .filter(|_| kind == ProvisionedKind::Service)
                            .and_then(|it| Some((it, drift::selector_cleanup_patch(it, &object)?)));
                        if let Some((service, patch)) = selector_patch {
                            failures.extend(
                                self.patch(
                                    kind,
                                    &fleet_id.0,
                                    &service.metadata.name,
                                    Patch::Merge(&patch),
                                )
                                .await
                                .err(),
                            );
                        }
                        if before.is_none_or(|it| !drift::matches_desired(&it, &object)) {
                            failures.extend(self.apply(kind, &fleet_id.0, &object).await.err());
                        }
                    }
                }
                // Without a plan the objects stay unchanged, but their credentials are still
                // renewed.
                None => {
                    live.clear();
                    let patch =
                        credentials.map(|it| json!({ "data": manifests::credential_data(&it) }));
                    if let Some((_, patch)) =
                        secret.zip(patch).filter(|(it, patch)| !drift::matches_desired(it, patch))
                    {
                        failures.extend(
                            self.patch(
                                ProvisionedKind::Secret,
                                &fleet_id.0,
                                &fleet_id.1,
                                Patch::Merge(&patch),
                            )
                            .await
                            .err(),
                        );
                    }
                }
            }
            next = renewal.map_or(next, Requeue::At);
        }
        failures.extend(self.remove(&fleet_id, live).await);

        for error in &failures {
            tracing::warn!(
                proxies = format!("{}/{}", fleet_id.0, fleet_id.1),
                error = error_detail(error),
                "cannot provision proxies"
            );
        }
        let is_rejection = |it: &&kube::Error| matches!(it, kube::Error::Api(it) if matches!(it.code, 400 | 403 | 422));
        let rejections: Vec<_> =
            failures.iter().filter(is_rejection).map(|it| error_detail(it)).collect();
        // Other failures, such as timeouts, do not show whether the objects would be rejected, so
        // they leave the reported failure unchanged.
        if failures.is_empty() || !rejections.is_empty() {
            self.report_rejections(fleet_id, rejections);
        }
        if failures.is_empty() { next } else { Requeue::Retry }
    }

    /// Returns the fleet's credentials and the time at which to renew them. The `existing`
    /// credentials are reused if they are not yet due for renewal.
    fn credentials(
        &self,
        proxies: &ProxyInfrastructure,
        existing: Option<Credentials>,
    ) -> (Option<Credentials>, Option<Instant>) {
        let Some(ca) = self.ca.borrow().clone() else { return (None, None) };
        let owner = proxies.gateway_uid.iter().map(|uid| format!("owner/{uid}"));
        let roles = Vec::from_iter([format!("fleet/{}", proxies.fleet)].into_iter().chain(owner));
        let good = existing.filter(|it| ca.time_to_renewal(it, &roles).is_some());
        let credentials =
            good.unwrap_or_else(|| ca.issue(&roles, None).expect("a fleet's name is ASCII"));
        let renewal = Instant::now() + ca.time_to_renewal(&credentials, &roles).unwrap_or_default();
        (Some(credentials), Some(renewal))
    }

    /// Fails if an object that Chancery did not create already has the name of `wanted`, because
    /// server-side apply would take that object over.
    async fn check_name_is_free(
        &self,
        kind: ProvisionedKind,
        namespace: &str,
        wanted: &Value,
        plan: &ProvisioningPlan,
    ) -> kube::Result<()> {
        let (name, resource) =
            (wanted["metadata"]["name"].as_str().unwrap_or_default(), kind.resource());
        let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
        let found = watch::api(&self.cluster.client, &resource, namespace).list(&by_name).await?;
        if found.items.iter().all(|it| manifests::is_ours(it, plan)) {
            return Ok(());
        }
        let message = format!(
            "the {} {namespace}/{name} already exists and was not created by Chancery: rename or delete it",
            resource.kind
        );
        Err(kube::Error::Api(Status::failure(&message, "AlreadyExists").with_code(403).boxed()))
    }

    async fn apply(
        &self,
        kind: ProvisionedKind,
        namespace: &str,
        object: &Value,
    ) -> kube::Result<()> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        match self.patch(kind, namespace, name, Patch::Apply(object)).await {
            // Server-side apply keeps list items that others have added, and such an item can
            // conflict with ours, as a port does after someone edits its number. A merge patch
            // replaces whole lists, which removes the conflict.
            Err(kube::Error::Api(status)) if status.code == 422 => {
                let merged = self.patch(kind, namespace, name, Patch::Merge(object)).await;
                merged.map_err(|_| kube::Error::Api(status))?;
                self.patch(kind, namespace, name, Patch::Apply(object)).await
            }
            outcome => outcome,
        }
    }

    async fn patch(
        &self,
        kind: ProvisionedKind,
        namespace: &str,
        name: &str,
        patch: Patch<&Value>,
    ) -> kube::Result<()> {
        let force = matches!(patch, Patch::Apply(_));
        let (params, resource) =
            (PatchParams { force, ..PatchParams::apply(FIELD_MANAGER) }, kind.resource());
        let removal_count = self.state().removal_count;
        let written = watch::api(&self.cluster.client, &resource, namespace)
            .patch(name, &params, &patch)
            .await?;
        tracing::info!(object = format!("{} {namespace}/{name}", resource.kind), "applied");
        let (mut state, mut batch) = (self.state(), Batch::new());
        state.record_write(kind, Arc::new(written), removal_count, &mut batch);
        self.sync.send(batch);
        Ok(())
    }

    async fn remove(&self, fleet_id: &FleetId, unwanted: LiveObjects) -> Vec<kube::Error> {
        let mut failures = Vec::new();
        for ((kind, name), object) in unwanted {
            // Do not delete a user's copy of our object, which has our labels but another name.
            if object.metadata.labels.get(PROXIES_LABEL) != Some(&fleet_id.1) {
                continue;
            }
            let preconditions = Preconditions {
                uid: Some(object.metadata.uid.to_string()),
                resource_version: None,
            };
            let (params, resource) =
                (DeleteParams::background().preconditions(preconditions), kind.resource());
            match watch::delete(&self.cluster.client, &resource, &fleet_id.0, &name, &params).await
            {
                Ok(()) => tracing::info!(
                    object = format!("{} {}/{name}", resource.kind, fleet_id.0),
                    "deleted"
                ),
                Err(error) => failures.push(error),
            }
        }
        failures
    }

    /// Sends the API server's rejections to the pipeline, which reports them in the status of the
    /// fleet's Gateways. An empty list clears the failure.
    fn report_rejections(&self, fleet_id: FleetId, rejections: Vec<String>) {
        let (key, mut state) =
            (Key::new(ProvisioningFailure::KIND, &fleet_id.0, &fleet_id.1), self.state());
        if !rejections.is_empty() {
            let entry = Entry::observed(
                &fleet_id.0,
                &fleet_id.1,
                ProvisioningFailure(rejections.join("; ")),
            );
            self.sync.send([(key, Some(entry))].into());
            state.failed.insert(fleet_id);
        } else if state.failed.remove(&fleet_id) {
            self.sync.send([(key, None)].into());
        }
    }
}
