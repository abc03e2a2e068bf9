//! Makes and deletes cert-manager's Certificates. An order stands until the watch shows it done.

use std::{sync::Arc, time::Duration};

use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::json;
use tokio::{sync::watch::Receiver, time::Instant};

use super::{
    Kubernetes, MANAGER,
    work_queue::{Next, Work},
};
use crate::{
    ir::CertificateOrder,
    reconcile::{Outcome, Wanted, changed},
    resource::{
        Resource,
        edge::{CERT_MANAGER, Certificate},
    },
    source::kubernetes::{watch, words},
};

/// How soon an order that still stands is carried out again.
const RECHECK: Duration = Duration::from_secs(10);

pub(super) async fn run(cluster: Arc<Kubernetes>, mut outcome: Receiver<Option<Outcome>>) {
    let (mut work, mut orders) = (Work::new(), Wanted::default().certificates);
    outcome.mark_changed();
    loop {
        tokio::select! {
            biased;
            Ok(()) = outcome.changed() => {
                let latest = outcome.borrow_and_update().as_ref().map(|it| it.wanted.certificates.clone()).unwrap_or_default();
                work.add(changed(&orders, &latest).cloned());
                orders = latest;
            }
            () = work.advance(|key| settle(cluster.clone(), orders.get(&key).cloned())) => {}
        }
    }
}

async fn settle(cluster: Arc<Kubernetes>, order: Option<Arc<CertificateOrder>>) -> Next {
    let Some(order) = order else { return Next::Never };
    let CertificateOrder { namespace, name, label, .. } = &*order;
    let resource = watch::resource(CERT_MANAGER, "v1", Certificate::KIND.name, "certificates");
    let api = watch::api(&cluster.client, &resource, namespace);
    let done = match order.spec() {
        Some(spec) => {
            let object = json!({
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "metadata": { "name": name, "labels": { Certificate::CLASS_LABEL: label } },
                "spec": spec,
            });
            api.patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(object))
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
            Next::At(Instant::now() + RECHECK)
        }
        Err(error) => {
            tracing::warn!(
                object,
                error = words(&error),
                "cannot write it; is cert-manager installed?"
            );
            Next::Retry
        }
    }
}
