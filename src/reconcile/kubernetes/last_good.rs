//! Keeps the last good parameters and key pairs in Secrets of our own namespace, so that a replica
//! which starts while some are broken serves what the others do.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use imbl::OrdMap;
use kube::api::{ListParams, Patch, PatchParams};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{sync::watch::Receiver, time::sleep};

use super::{Kubernetes, MANAGER};
use crate::{
    reconcile::{Outcome, Wanted},
    resource::{
        Entry, Key, Name,
        observed::{LastGoodKeyPair, LastGoodParameters},
    },
    source::kubernetes::{sync::Roll, watch, words},
};

const RETRY: Duration = Duration::from_secs(1);

/// A kind whose objects are kept as JSON, in one entry of a Secret.
pub(super) trait Kept: Clone + PartialEq {
    const SECRET: &str;
    const ENTRY: &str;
    type Stored: Default + PartialEq + Serialize + for<'de> Deserialize<'de> + Send;

    fn in_force(wanted: &Wanted) -> &OrdMap<Key, Self>;
    fn to_stored(all: &OrdMap<Key, Self>) -> Self::Stored;
    fn from_stored(stored: Self::Stored) -> Vec<Arc<Entry>>;
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Owner {
    namespace: Name,
    name: Name,
    uid: Option<Name>,
    source: Option<[Name; 3]>,
}

impl Kept for LastGoodParameters {
    const SECRET: &str = "chancery-parameters";
    const ENTRY: &str = "parameters.json";
    /// Many Gateways name the same parameters, so each `spec` is stored once.
    type Stored = BTreeMap<Name, Vec<Owner>>;

    fn in_force(wanted: &Wanted) -> &OrdMap<Key, Self> {
        &wanted.parameters
    }

    fn to_stored(all: &OrdMap<Key, Self>) -> Self::Stored {
        let mut stored = Self::Stored::new();
        // Most Gateways name none, and should cost no write.
        for (key, parameters) in all.iter().filter(|(_, it)| it.source.is_some()) {
            let Self { owner_uid: uid, source, spec } = parameters.clone();
            let (namespace, name) = (key.namespace.clone(), key.name.clone());
            stored.entry(spec).or_default().push(Owner { namespace, name, uid, source });
        }
        stored
    }

    fn from_stored(stored: Self::Stored) -> Vec<Arc<Entry>> {
        let entries = stored.into_iter().flat_map(|(spec, owners)| {
            owners.into_iter().map(move |Owner { namespace, name, uid, source }| {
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

impl Kept for LastGoodKeyPair {
    const SECRET: &str = "chancery-key-pairs";
    const ENTRY: &str = "key-pairs.json";
    /// Each with the namespace and name of its Secret.
    type Stored = Vec<(Name, Name, Self)>;

    fn in_force(wanted: &Wanted) -> &OrdMap<Key, Self> {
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

fn api(cluster: &Kubernetes) -> kube::Api<watch::Seen> {
    watch::api(&cluster.client, &watch::resource("", "v1", "Secret", "secrets"), &cluster.namespace)
}

/// Empty if there is no such Secret.
async fn read<T: Kept>(cluster: &Kubernetes) -> kube::Result<T::Stored> {
    let named = ListParams::default().fields(&format!("metadata.name={}", T::SECRET));
    let found = api(cluster).list(&named).await?;
    let data = found.items.first().map(|it| it.field("data")).unwrap_or_default();
    let text = data[T::ENTRY].as_str().and_then(|it| BASE64_STANDARD.decode(it).ok());
    Ok(text.and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default())
}

/// Passes on what an earlier leader has stored. The start waits for it.
pub(super) async fn load<T: Kept>(cluster: Arc<Kubernetes>, roll: Arc<Roll>) {
    let stored = loop {
        match read::<T>(&cluster).await {
            Ok(stored) => break stored,
            Err(error) => {
                roll.complain(T::SECRET, Some(format!("cannot be read: {}", words(&error))))
            }
        }
        sleep(RETRY).await;
    };
    roll.add(T::from_stored(stored).into_iter().map(|it| (it.key.clone(), Some(it))).collect());
    roll.complain(T::SECRET, None);
    roll.listed(T::SECRET);
}

/// Stores those that are in force, whenever they change. Only the leader does.
pub(super) async fn keep<T: Kept>(
    cluster: Arc<Kubernetes>,
    mut outcome: Receiver<Option<Outcome>>,
) {
    let mut written = None;
    loop {
        let wanted = outcome.borrow_and_update().as_ref().map(|it| T::in_force(&it.wanted).clone());
        if let Some(wanted) = wanted.filter(|it| Some(it) != written.as_ref()) {
            if let Err(error) = write::<T>(&cluster, T::to_stored(&wanted)).await {
                tracing::warn!(error = words(&error), "cannot write the Secret {}", T::SECRET);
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

async fn write<T: Kept>(cluster: &Kubernetes, stored: T::Stored) -> kube::Result<()> {
    if read::<T>(cluster).await? == stored {
        return Ok(());
    }
    let text = serde_json::to_vec(&stored).expect("its keys are strings");
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "name": T::SECRET },
        // A type that no listener or policy can use.
        "type": "chancery.dev/last-good",
        "data": { T::ENTRY: BASE64_STANDARD.encode(text) },
    });
    let options = PatchParams::apply(MANAGER).force();
    api(cluster).patch(T::SECRET, &options, &Patch::Apply(secret)).await.map(drop)
}
