//! Writes the status of objects to the cluster.
//!
//! The [`StatusWriter`] reconciles an object whenever its desired status or its stored status
//! changes. [`merge`] combines the two, and the result is written if it differs from what is
//! stored.

mod merge;

use std::{sync::Arc, time::Duration};

use kube::{Resource as _, api::PostParams, core::Request};
use merge::StatusMerge;
use serde_json::{Value, json};
use tokio::{sync::watch::Receiver, time::Instant};

use super::{
    FIELD_MANAGER, KubernetesController,
    work_queue::{Requeue, WorkQueue},
};
use crate::{
    metrics::{METRICS, StatusWriteResult},
    reconcile::{DesiredState, changed_keys},
    resource::{
        Key, Resource, StatusShape,
        gateway_api::{Gateway, GatewayClass},
    },
    source::kubernetes::{
        cache::{ObjectCache, StoredStatus},
        watch::RawObject,
    },
    status::{ObjectStatus, ObjectStatuses},
};

/// How long a new leader waits for proxies and other replicas to reconnect before it downgrades a
/// status. This covers the 15 seconds that a proxy takes to notice a dead connection.
const RECONNECT_GRACE_PERIOD: Duration = Duration::from_secs(20);

/// The minimum time until an object's next status write, after a write that changed only
/// `attachedRoutes`. Without it, every new route would cause a write to its Gateway.
const ROUTE_COUNT_WRITE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct StatusWriter {
    pub cluster: Arc<KubernetesController>,
    pub objects: Arc<ObjectCache>,
}

impl StatusWriter {
    pub async fn run(self, mut desired: Receiver<Option<DesiredState>>) {
        // Gateways and GatewayClasses sort first, so that they do not wait behind thousands of
        // routes.
        let prioritized =
            |key: &Key| (!matches!(key.kind, Gateway::KIND | GatewayClass::KIND), key.clone());
        let (mut work, mut statuses, grace_deadline) =
            (WorkQueue::new(), ObjectStatuses::new(), Instant::now() + RECONNECT_GRACE_PERIOD);
        desired.mark_changed();
        loop {
            tokio::select! {
                biased;
                Ok(()) = desired.changed() => {
                    let latest = desired.borrow_and_update().as_ref().map(|it| it.statuses.clone()).unwrap_or_default();
                    work.add(changed_keys(&statuses, &latest).map(prioritized));
                    statuses = latest;
                }
                keys = self.objects.wait_for_status_changes() => work.add(keys.iter().map(prioritized)),
                () = work.run_due(|(_, key)| self.clone().reconcile(statuses.get(&key).cloned(), grace_deadline)) => {}
            }
        }
    }

    /// Writes one object's status if it differs from the stored status, and returns when to
    /// reconcile the object again.
    async fn reconcile(
        self,
        wanted: Option<Arc<ObjectStatus>>,
        grace_deadline: Instant,
    ) -> Requeue {
        let Some(wanted) = wanted else { return Requeue::Never };
        let key = &wanted.entry.key;
        let Some((served, latest, stored)) = self.objects.get_with_status(key) else {
            return Requeue::Never;
        };
        // The status was computed for another version of the object. A newer one will follow.
        if (&wanted.entry.uid, wanted.entry.generation) != (&latest.uid, latest.generation) {
            return Requeue::Never;
        }
        let Some(schema) = &served.status_schema else { return Requeue::Never };
        let before: Value = stored
            .status
            .as_deref()
            .and_then(|it| serde_json::from_str(it).ok())
            .unwrap_or_default();
        let mut merge = StatusMerge::new(
            &self.cluster.controller,
            jiff::Timestamp::now(),
            Instant::now() < grace_deadline,
        );
        merge.owns_all_conditions =
            self.objects.catalog[served.kind].descriptor.status == StatusShape::Custom;
        let status = merge.status_to_write(&wanted, schema, &before);
        let next = if merge.has_deferred { Requeue::At(grace_deadline) } else { Requeue::Never };
        let Some(status) = status else { return next };

        let changes_only_counts = without_route_counts(&status) == without_route_counts(&before);
        let object = json!({
            "apiVersion": served.resource.api_version,
            "kind": key.kind.name,
            "metadata": { "name": key.name, "resourceVersion": stored.version.0 },
            "status": status,
        });
        let path = RawObject::url_path(
            &served.resource,
            Some(&*key.namespace).filter(|it| !it.is_empty()),
        );
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        let request = Request::new(path).replace_subresource(
            "status",
            &key.name,
            &params,
            object.to_string().into(),
        );
        let written = async {
            self.cluster
                .client
                .request::<RawObject>(request.map_err(kube::Error::BuildRequest)?)
                .await
        };
        match written.await {
            Ok(mut written) => {
                METRICS.count_status_write(StatusWriteResult::Succeeded);
                tracing::debug!(object = %key, "wrote status");
                self.objects.record_status_write(key, StoredStatus::take_from(&mut written));
                if changes_only_counts {
                    Requeue::NotBefore(Instant::now() + ROUTE_COUNT_WRITE_INTERVAL)
                } else {
                    next
                }
            }
            // The object was deleted or changed meanwhile, and the watch will deliver that change.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {
                METRICS.count_status_write(StatusWriteResult::Conflict);
                Requeue::Retry
            }
            Err(error) => {
                METRICS.count_status_write(StatusWriteResult::Failed);
                tracing::warn!(object = %key, error = crate::source::kubernetes::error_detail(&error), "cannot write status");
                Requeue::Retry
            }
        }
    }
}

fn without_route_counts(status: &Value) -> Value {
    let mut status = status.clone();
    for listener in status.get_mut("listeners").and_then(Value::as_array_mut).into_iter().flatten()
    {
        listener["attachedRoutes"] = Value::Null;
    }
    status
}
