//! Saves the history of edge hosting objects in the store: their claimed hostnames and verified
//! domains.
//!
//! An object in a cluster keeps this history in its status. Other objects have no stored status, so
//! [`run`] writes a database record for each of them.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use imbl::OrdMap;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::watch::Receiver;

use crate::{
    reconcile::{DesiredState, changed_keys},
    resource::{Key, edge},
    source::database::{
        Error, RecordCache,
        cache::records_with_prefix,
        records::{HISTORY_KIND, history_id},
        sql::Record,
    },
};

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Keeps the history records up to date. This writes when the desired history changes, and not when
/// another replica writes, so replicas with different files do not keep overwriting each other.
pub(crate) async fn run(cache: Arc<RecordCache>, mut desired: Receiver<Option<DesiredState>>) {
    let (mut written, mut resyncs) = (None, cache.resyncs.subscribe());
    loop {
        let wanted = desired.borrow_and_update().as_ref().map(|it| it.resources.histories.clone());
        if let Some(wanted) = wanted {
            if let Err(error) = write(&cache, written.as_ref(), &wanted).await {
                tracing::warn!(
                    error = error.with_cause(),
                    "cannot record claimed hostnames and verified domains in the store"
                );
                tokio::time::sleep(RETRY_DELAY).await;
                continue;
            }
            written = Some(wanted);
        }
        tokio::select! {
            changed = desired.changed() => if changed.is_err() { return },
            // A restore may have undone our writes, so compare all records again.
            Ok(()) = resyncs.changed() => written = None,
        }
    }
}

type Histories = OrdMap<Key, edge::EdgeHistory>;

/// Writes the histories that differ between `written` and `wanted`. If `written` is `None`, this
/// compares all of `wanted` with the store, and deletes the records of objects that no longer
/// exist.
async fn write(
    cache: &RecordCache,
    written: Option<&Histories>,
    wanted: &Histories,
) -> Result<(), Error> {
    let mut keys: Vec<_> = match written {
        Some(written) => changed_keys(written, wanted).collect(),
        None => wanted.keys().collect(),
    };
    if written.is_some() && keys.is_empty() {
        return Ok(());
    }
    let (write, now) = (cache.begin().await?, Timestamp::now());
    let body = |key: &Key| wanted.get(key).map(|it| json!(it));
    keys.retain(|key| write.records.get(&history_id(key)).map(|it| &it.body) != body(key).as_ref());
    let record = |body| Record { body, created: now, updated: now, generation: 1, developer: None };
    let mut changes: Vec<_> =
        keys.iter().map(|key| (history_id(key), body(key).map(record))).collect();
    if written.is_none() {
        let known: BTreeSet<_> = wanted.keys().map(history_id).collect();
        let gone = records_with_prefix(&write.records, HISTORY_KIND, "")
            .filter(|(id, _)| !known.contains(id));
        changes.extend(gone.map(|(id, _)| (id.clone(), None)));
    }
    if !changes.is_empty() {
        write.commit(changes).await?;
    }
    keys.iter().for_each(|object| tracing::info!(%object, "recorded"));
    Ok(())
}
