//! Keeps the last good parameters of classes and Gateways in a Secret of our own namespace, so
//! that a replica which starts while some are missing serves what the others do.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use imbl::OrdMap;
use kube::api::{ListParams, Patch, PatchParams};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{sync::watch::Receiver, time::sleep};

use super::{Kubernetes, MANAGER, roll::Roll, watch, words};
use crate::{
    provider::Outcome,
    resource::{Entry, Key, Name, observed::LastGoodParameters},
};

pub(super) const SECRET: &str = "chancery-parameters";
const ENTRY: &str = "parameters.json";
const RETRY: Duration = Duration::from_secs(1);

/// Many Gateways name the same parameters, so each `spec` is stored once.
#[derive(Default, Serialize, Deserialize)]
struct Stored(BTreeMap<Name, Vec<Owner>>);

#[derive(Serialize, Deserialize)]
struct Owner {
    namespace: Name,
    name: Name,
    uid: Option<Name>,
    source: Option<[Name; 3]>,
}

fn api(cluster: &Kubernetes) -> kube::Api<watch::Seen> {
    watch::api(&cluster.client, &watch::resource("", "v1", "Secret", "secrets"), &cluster.namespace)
}

/// Empty if there is no such Secret.
async fn read(cluster: &Kubernetes) -> kube::Result<Vec<u8>> {
    let found = api(cluster)
        .list(&ListParams::default().fields(&format!("metadata.name={SECRET}")))
        .await?;
    let data = found.items.first().map(|it| it.field("data")).unwrap_or_default();
    Ok(data[ENTRY].as_str().and_then(|it| BASE64_STANDARD.decode(it).ok()).unwrap_or_default())
}

/// Passes on what an earlier leader has stored. The start waits for it.
pub(super) async fn load(cluster: Arc<Kubernetes>, roll: Arc<Roll>) {
    let text = loop {
        match read(&cluster).await {
            Ok(text) => break text,
            Err(error) => roll.complain(SECRET, Some(format!("cannot be read: {}", words(&error)))),
        }
        sleep(RETRY).await;
    };
    for (spec, owners) in serde_json::from_slice::<Stored>(&text).unwrap_or_default().0 {
        let entries = owners.into_iter().map(|Owner { namespace, name, uid, source }| {
            Entry::observed(
                &namespace,
                &name,
                LastGoodParameters { owner_uid: uid, source, spec: spec.clone() },
            )
        });
        roll.add(entries.map(|it| (it.key.clone(), Some(it))).collect());
    }
    roll.complain(SECRET, None);
    roll.listed(SECRET);
}

/// Stores those that are in force, whenever they change. Only the leader does.
pub(super) async fn keep(cluster: Arc<Kubernetes>, mut outcome: Receiver<Option<Outcome>>) {
    let mut written = None;
    loop {
        let wanted = outcome.borrow_and_update().as_ref().map(|it| it.wanted.parameters.clone());
        if let Some(wanted) = wanted.filter(|it| Some(it) != written.as_ref()) {
            if let Err(error) = write(&cluster, &wanted).await {
                tracing::warn!(error = words(&error), "cannot store the last good parameters");
                sleep(RETRY * 10).await;
                continue;
            }
            written = Some(wanted);
        }
        if outcome.changed().await.is_err() {
            return;
        }
    }
}

async fn write(cluster: &Kubernetes, wanted: &OrdMap<Key, LastGoodParameters>) -> kube::Result<()> {
    let mut stored = Stored::default();
    // Most Gateways name none, and should cost no write.
    for (key, parameters) in wanted.iter().filter(|(_, it)| it.source.is_some()) {
        let LastGoodParameters { owner_uid: uid, source, spec } = parameters.clone();
        stored.0.entry(spec).or_default().push(Owner {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            uid,
            source,
        });
    }
    let text = match stored.0.is_empty() {
        true => Vec::new(),
        false => serde_json::to_vec(&stored).expect("its keys are strings"),
    };
    if read(cluster).await? != text {
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": SECRET },
            // A type that no listener or policy can use.
            "type": "chancery.dev/parameters",
            "data": { ENTRY: BASE64_STANDARD.encode(text) },
        });
        api(cluster)
            .patch(SECRET, &PatchParams::apply(MANAGER).force(), &Patch::Apply(secret))
            .await?;
    }
    Ok(())
}
