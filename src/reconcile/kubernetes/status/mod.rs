//! Writes status, until what is stored is what is wanted.

mod merge;

use std::{sync::Arc, time::Duration};

use kube::{Resource as _, api::PostParams, core::Request};
use merge::Merge;
use serde_json::{Value, json};
use tokio::{sync::watch::Receiver, time::Instant};

use super::{
    Kubernetes, MANAGER,
    work_queue::{Next, Work},
};
use crate::{
    metrics::{METRICS, Write},
    reconcile::{Outcome, changed},
    resource::{
        Key, Resource, StatusShape,
        gateway_api::{Gateway, GatewayClass},
    },
    source::kubernetes::{
        cache::{Objects, Stored},
        watch::Seen,
    },
    status::{Row, Rows},
};

/// How long a new leader gives proxies and other replicas to be heard. It covers the 15 seconds
/// in which a proxy notices that its connection has died.
const HEARING: Duration = Duration::from_secs(20);

/// The pause after a write of nothing but `attachedRoutes`, which each new route changes.
const RECOUNT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Writer {
    pub cluster: Arc<Kubernetes>,
    pub objects: Arc<Objects>,
}

impl Writer {
    pub async fn run(self, mut outcome: Receiver<Option<Outcome>>) {
        // A Gateway's status must not queue behind thousands of routes'.
        let ranked =
            |key: &Key| (!matches!(key.kind, Gateway::KIND | GatewayClass::KIND), key.clone());
        let (mut work, mut rows, heard_by) = (Work::new(), Rows::new(), Instant::now() + HEARING);
        outcome.mark_changed();
        loop {
            tokio::select! {
                biased;
                Ok(()) = outcome.changed() => {
                    let latest = outcome.borrow_and_update().as_ref().map(|it| it.rows.clone()).unwrap_or_default();
                    work.add(changed(&rows, &latest).map(ranked));
                    rows = latest;
                }
                touched = self.objects.touched() => work.add(touched.iter().map(ranked)),
                () = work.advance(|(_, key)| self.clone().settle(rows.get(&key).cloned(), heard_by)) => {}
            }
        }
    }

    async fn settle(self, row: Option<Arc<Row>>, heard_by: Instant) -> Next {
        let Some(row) = row else { return Next::Never };
        let key = &row.entry.key;
        let Some((served, latest, stored)) = self.objects.stored(key) else { return Next::Never };
        // A newer row is on its way.
        if (&row.entry.uid, row.entry.generation) != (&latest.uid, latest.generation) {
            return Next::Never;
        }
        let Some(shape) = &served.status else { return Next::Never };
        let before: Value = stored
            .status
            .as_deref()
            .and_then(|it| serde_json::from_str(it).ok())
            .unwrap_or_default();
        let mut merge =
            Merge::new(&self.cluster.controller, jiff::Timestamp::now(), Instant::now() < heard_by);
        merge.owns_all_conditions =
            self.objects.catalog[served.kind].descriptor.status == StatusShape::Custom;
        let status = merge.status(&row, shape, &before);
        let next = if merge.has_deferred { Next::At(heard_by) } else { Next::Never };
        let Some(status) = status else { return next };

        let is_recount = uncounted(&status) == uncounted(&before);
        let object = json!({
            "apiVersion": served.resource.api_version,
            "kind": key.kind.name,
            "metadata": { "name": key.name, "resourceVersion": stored.version.0 },
            "status": status,
        });
        let path =
            Seen::url_path(&served.resource, Some(&*key.namespace).filter(|it| !it.is_empty()));
        let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        let request = Request::new(path).replace_subresource(
            "status",
            &key.name,
            &params,
            object.to_string().into(),
        );
        let written = async {
            self.cluster.client.request::<Seen>(request.map_err(kube::Error::BuildRequest)?).await
        };
        match written.await {
            Ok(mut written) => {
                METRICS.count_status_write(Write::Done);
                tracing::debug!(object = %key, "wrote status");
                self.objects.wrote(key, Stored::of(&mut written));
                if is_recount { Next::RestUntil(Instant::now() + RECOUNT_PAUSE) } else { next }
            }
            // The watch is about to tell what happened to it.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {
                METRICS.count_status_write(Write::Overtaken);
                Next::Retry
            }
            Err(error) => {
                METRICS.count_status_write(Write::Failed);
                tracing::warn!(object = %key, error = crate::source::kubernetes::words(&error), "cannot write status");
                Next::Retry
            }
        }
    }
}

fn uncounted(status: &Value) -> Value {
    let mut status = status.clone();
    for listener in status.get_mut("listeners").and_then(Value::as_array_mut).into_iter().flatten()
    {
        listener["attachedRoutes"] = Value::Null;
    }
    status
}
