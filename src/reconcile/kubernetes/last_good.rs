//! Saves the last good parameters and key pairs in Secrets in Chancery's own namespace.
//!
//! A replica that starts while parameters or a TLS Secret are broken can then serve the same
//! configuration as the other replicas. Every replica calls [`load`] at startup, and the leader
//! runs [`save_on_change`].

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use imbl::OrdMap;
use kube::api::{ListParams, Patch, PatchParams};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{sync::watch::Receiver, time::sleep};

use super::{FIELD_MANAGER, KubernetesController};
use crate::{
    reconcile::{DesiredResources, DesiredState},
    resource::{
        Entry, Key, Name,
        observed::{LastGoodKeyPair, LastGoodParameters},
    },
    source::kubernetes::{error_detail, sync::SyncTracker, watch},
};

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// A kind of last good value. All values of the kind are saved as JSON under one key of a Secret.
pub(super) trait LastGoodValue: Clone + PartialEq {
    const SECRET: &str;
    /// The key in the Secret's `data`.
    const DATA_KEY: &str;
    type Stored: Default + PartialEq + Serialize + for<'de> Deserialize<'de> + Send;

    fn in_effect(wanted: &DesiredResources) -> &OrdMap<Key, Self>;
    fn to_stored(all: &OrdMap<Key, Self>) -> Self::Stored;
    fn from_stored(stored: Self::Stored) -> Vec<Arc<Entry>>;
}

/// A Gateway or GatewayClass that uses some saved parameters.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct ParametersOwner {
    namespace: Name,
    name: Name,
    uid: Option<Name>,
    /// The kind, namespace and name of the parameters object.
    source: Option<[Name; 3]>,
}

impl LastGoodValue for LastGoodParameters {
    const SECRET: &str = "chancery-parameters";
    const DATA_KEY: &str = "parameters.json";
    /// Maps each `spec` to its owners. Many Gateways reference the same parameters, and this stores
    /// each `spec` only once.
    type Stored = BTreeMap<Name, Vec<ParametersOwner>>;

    fn in_effect(wanted: &DesiredResources) -> &OrdMap<Key, Self> {
        &wanted.parameters
    }

    fn to_stored(all: &OrdMap<Key, Self>) -> Self::Stored {
        let mut stored = Self::Stored::new();
        // Most Gateways reference no parameters. Leaving them out avoids a write for each of them.
        for (key, parameters) in all.iter().filter(|(_, it)| it.source.is_some()) {
            let Self { owner_uid: uid, source, spec } = parameters.clone();
            let (namespace, name) = (key.namespace.clone(), key.name.clone());
            stored.entry(spec).or_default().push(ParametersOwner { namespace, name, uid, source });
        }
        stored
    }

    fn from_stored(stored: Self::Stored) -> Vec<Arc<Entry>> {
        let entries = stored.into_iter().flat_map(|(spec, owners)| {
            owners.into_iter().map(move |ParametersOwner { namespace, name, uid, source }| {
                Entry::observed(
                    &namespace,
                    &name,
                    Self { owner_uid: uid, source, spec: spec.clone() },
                )
            })
        });
        entries.collect()
    }
}

impl LastGoodValue for LastGoodKeyPair {
    const SECRET: &str = "chancery-key-pairs";
    const DATA_KEY: &str = "key-pairs.json";
    /// Each key pair, after the namespace and name of the Secret that it came from.
    type Stored = Vec<(Name, Name, Self)>;

    fn in_effect(wanted: &DesiredResources) -> &OrdMap<Key, Self> {
        &wanted.key_pairs
    }

    fn to_stored(all: &OrdMap<Key, Self>) -> Self::Stored {
        let own = all.iter().filter(|(_, it)| it.is_in_cluster);
        own.map(|(key, it)| (key.namespace.clone(), key.name.clone(), it.clone())).collect()
    }

    fn from_stored(stored: Self::Stored) -> Vec<Arc<Entry>> {
        stored
            .into_iter()
            .map(|(namespace, name, it)| Entry::observed(&namespace, &name, it))
            .collect()
    }
}

fn api(cluster: &KubernetesController) -> kube::Api<watch::RawObject> {
    watch::api(&cluster.client, &watch::resource("", "v1", "Secret", "secrets"), &cluster.namespace)
}

/// Reads the saved values. The result is empty if the Secret is missing or cannot be parsed.
async fn read<T: LastGoodValue>(cluster: &KubernetesController) -> kube::Result<T::Stored> {
    let named = ListParams::default().fields(&format!("metadata.name={}", T::SECRET));
    let found = api(cluster).list(&named).await?;
    let data = found.items.first().map(|it| it.field("data")).unwrap_or_default();
    let text = data[T::DATA_KEY].as_str().and_then(|it| BASE64_STANDARD.decode(it).ok());
    Ok(text.and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default())
}

/// Sends the values that an earlier leader saved to the pipeline. Startup waits for this.
pub(super) async fn load<T: LastGoodValue>(
    cluster: Arc<KubernetesController>,
    sync: Arc<SyncTracker>,
) {
    let stored = loop {
        match read::<T>(&cluster).await {
            Ok(stored) => break stored,
            Err(error) => {
                sync.set_error(T::SECRET, Some(format!("cannot be read: {}", error_detail(&error))))
            }
        }
        sleep(RETRY_DELAY).await;
    };
    sync.send(T::from_stored(stored).into_iter().map(|it| (it.key.clone(), Some(it))).collect());
    sync.set_error(T::SECRET, None);
    sync.finish_list(T::SECRET);
}

/// Saves the values that are in effect whenever they change. Only the leader runs this.
pub(super) async fn save_on_change<T: LastGoodValue>(
    cluster: Arc<KubernetesController>,
    mut desired: Receiver<Option<DesiredState>>,
) {
    let mut written = None;
    loop {
        let wanted =
            desired.borrow_and_update().as_ref().map(|it| T::in_effect(&it.resources).clone());
        if let Some(wanted) = wanted.filter(|it| Some(it) != written.as_ref()) {
            if let Err(error) = write::<T>(&cluster, T::to_stored(&wanted)).await {
                tracing::warn!(
                    error = error_detail(&error),
                    "cannot write the Secret {}",
                    T::SECRET
                );
                sleep(RETRY_DELAY * 10).await;
                continue;
            }
            written = Some(wanted);
        }
        if desired.changed().await.is_err() {
            return;
        }
    }
}

async fn write<T: LastGoodValue>(
    cluster: &KubernetesController,
    stored: T::Stored,
) -> kube::Result<()> {
    if read::<T>(cluster).await? == stored {
        return Ok(());
    }
    let text = serde_json::to_vec(&stored).expect("its keys are strings");
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "name": T::SECRET },
        // A custom Secret type, so that no listener or policy can use this Secret.
        "type": "chancery.dev/last-good",
        "data": { T::DATA_KEY: BASE64_STANDARD.encode(text) },
    });
    let options = PatchParams::apply(FIELD_MANAGER).force();
    api(cluster).patch(T::SECRET, &options, &Patch::Apply(secret)).await.map(drop)
}
