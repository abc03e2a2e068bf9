//! Applies and deletes cert-manager Certificates for the custom hostnames of edge tenants.
//!
//! The transformers emit a [`DesiredCertificate`] for each Certificate that differs from what it
//! should be, and keep emitting it until the watch shows the change.

use std::{sync::Arc, time::Duration};

use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams};
use serde_json::json;
use tokio::{sync::watch::Receiver, time::Instant};

use super::{
    FIELD_MANAGER, KubernetesController,
    work_queue::{Requeue, WorkQueue},
};
use crate::{
    ir::DesiredCertificate,
    reconcile::{DesiredResources, DesiredState, changed_keys},
    resource::{
        Resource,
        edge::{CERT_MANAGER, Certificate},
    },
    source::kubernetes::{error_detail, watch},
};

/// A Certificate that still differs after this time is applied again.
const RECHECK: Duration = Duration::from_secs(10);

pub(super) async fn run(
    cluster: Arc<KubernetesController>,
    mut desired: Receiver<Option<DesiredState>>,
) {
    let (mut queue, mut certificates) =
        (WorkQueue::new(), DesiredResources::default().certificates);
    desired.mark_changed();
    loop {
        tokio::select! {
            biased;
            Ok(()) = desired.changed() => {
                let latest = desired.borrow_and_update().as_ref().map(|it| it.resources.certificates.clone()).unwrap_or_default();
                queue.add(changed_keys(&certificates, &latest).cloned());
                certificates = latest;
            }
            () = queue.run_due(|key| reconcile(cluster.clone(), certificates.get(&key).cloned())) => {}
        }
    }
}

async fn reconcile(
    cluster: Arc<KubernetesController>,
    certificate: Option<Arc<DesiredCertificate>>,
) -> Requeue {
    let Some(certificate) = certificate else { return Requeue::Never };
    let DesiredCertificate { namespace, name, class_label, .. } = &*certificate;
    let resource = watch::resource(CERT_MANAGER, "v1", Certificate::KIND.name, "certificates");
    let api = watch::api(&cluster.client, &resource, namespace);
    let done = match certificate.spec() {
        Some(spec) => {
            let mut object = DynamicObject::new(name, &resource).data(json!({ "spec": spec }));
            object.metadata.labels =
                Some([(Certificate::CLASS_LABEL.into(), class_label.to_string())].into());
            api.patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(object))
                .await
                .map(|_| "applied")
        }
        None => {
            watch::delete(&cluster.client, &resource, namespace, name, &DeleteParams::background())
                .await
                .map(|()| "deleted")
        }
    };
    let object = format!("Certificate {namespace}/{name}");
    match done {
        Ok(what) => {
            tracing::info!(object, "{what}");
            Requeue::At(Instant::now() + RECHECK)
        }
        Err(error) => {
            tracing::warn!(
                object,
                error = error_detail(&error),
                "cannot write the Certificate; is cert-manager installed?"
            );
            Requeue::Retry
        }
    }
}
