//! Saves the last good parameters and key pairs of objects from files in the store.
//!
//! Without them, a restart while a Secret is broken would close its listener. A restart while
//! parameters are broken would stop updates to their fleet, so an API key that is revoked through
//! the management API would keep working there.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch::Receiver;

use crate::{
    reconcile::DesiredState,
    resource::Key,
    source::database::{
        Error, RecordCache,
        records::{KEY_PAIR_KIND, PARAMETERS_KIND, last_good_records},
        sql::{Record, RecordId},
    },
};

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Keeps the last good records up to date. This writes when the desired values change, and not when
/// another replica writes, so replicas with different files do not keep overwriting each other.
pub(crate) async fn run(cache: Arc<RecordCache>, mut desired: Receiver<Option<DesiredState>>) {
    let mut written = None;
    loop {
        let wanted = (desired.borrow_and_update().as_ref())
            .map(|it| (it.resources.parameters.clone(), it.resources.key_pairs.clone()));
        if let Some(wanted) = wanted.filter(|it| Some(it) != written.as_ref()) {
            let id =
                |kind: &str, key: &Key| (kind.into(), format!("{}/{}", key.namespace, key.name));
            // The values of Kubernetes objects are saved in the cluster instead.
            let parameters = (wanted.0.iter())
                .filter(|(_, it)| it.owner_uid.is_none() && it.source.is_some())
                .map(|(key, it)| (id(PARAMETERS_KIND, key), json!(it)));
            let pairs = (wanted.1.iter().filter(|(_, it)| !it.is_in_cluster))
                .map(|(key, it)| (id(KEY_PAIR_KIND, key), json!(it)));
            if let Err(error) = write(&cache, parameters.chain(pairs).collect()).await {
                tracing::warn!(
                    error = error.with_cause(),
                    "cannot record the last good parameters and key pairs"
                );
                tokio::time::sleep(RETRY_DELAY).await;
                continue;
            }
            written = Some(wanted);
        }
        if desired.changed().await.is_err() {
            return;
        }
    }
}

/// Makes the store's last good records equal to `bodies`, and deletes all others.
async fn write(cache: &RecordCache, mut bodies: BTreeMap<RecordId, Value>) -> Result<(), Error> {
    let (write, now) = (cache.begin().await?, Timestamp::now());
    let gone = last_good_records(&write.records).filter(|(id, _)| !bodies.contains_key(id));
    let mut changes = Vec::from_iter(gone.map(|(id, _)| (id.clone(), None)));
    bodies.retain(|id, body| write.records.get(id).is_none_or(|it| it.body != *body));
    let record = |body| Record { body, created: now, updated: now, generation: 1, developer: None };
    changes.extend(bodies.into_iter().map(|(id, body)| (id, Some(record(body)))));
    if !changes.is_empty() {
        write.commit(changes).await?;
        tracing::info!("recorded the last good parameters and key pairs");
    }
    Ok(())
}
