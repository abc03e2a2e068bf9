//! Records the history of the objects that have no status to keep it in.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use imbl::OrdMap;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::watch::Receiver;

use crate::{
    reconcile::{Outcome, changed},
    resource::{Key, edge},
    source::database::{
        Error, Ledger,
        cache::starting,
        records::{HISTORY, history_id},
        sql::Record,
    },
};

const RETRY: Duration = Duration::from_secs(1);

/// It writes only when what it wants changes, so replicas whose files differ do not take turns.
pub(crate) async fn keep(ledger: Arc<Ledger>, mut outcome: Receiver<Option<Outcome>>) {
    let (mut written, mut rereads) = (None, ledger.rereads.subscribe());
    loop {
        let wanted = outcome.borrow_and_update().as_ref().map(|it| it.wanted.records.clone());
        if let Some(wanted) = wanted {
            if let Err(error) = write(&ledger, written.as_ref(), &wanted).await {
                tracing::warn!(
                    error = error.in_full(),
                    "cannot record claims and verified domains"
                );
                tokio::time::sleep(RETRY).await;
                continue;
            }
            written = Some(wanted);
        }
        tokio::select! {
            changed = outcome.changed() => if changed.is_err() { return },
            // A restore may have taken back what was written.
            Ok(()) = rereads.changed() => written = None,
        }
    }
}

type Histories = OrdMap<Key, edge::Record>;

/// With nothing `written` yet, it also drops the records of objects that have gone meanwhile.
async fn write(
    ledger: &Ledger,
    written: Option<&Histories>,
    wanted: &Histories,
) -> Result<(), Error> {
    let mut keys: Vec<_> = match written {
        Some(written) => changed(written, wanted).collect(),
        None => wanted.keys().collect(),
    };
    if written.is_some() && keys.is_empty() {
        return Ok(());
    }
    let (write, now) = (ledger.begin().await?, Timestamp::now());
    let body = |key: &Key| wanted.get(key).map(|it| json!(it));
    keys.retain(|key| write.records.get(&history_id(key)).map(|it| &it.body) != body(key).as_ref());
    let record = |body| Record { body, created: now, updated: now, generation: 1, developer: None };
    let mut changes: Vec<_> =
        keys.iter().map(|key| (history_id(key), body(key).map(record))).collect();
    if written.is_none() {
        let known: BTreeSet<_> = wanted.keys().map(history_id).collect();
        let gone = starting(&write.records, HISTORY, "").filter(|(id, _)| !known.contains(id));
        changes.extend(gone.map(|(id, _)| (id.clone(), None)));
    }
    if !changes.is_empty() {
        write.commit(changes).await?;
    }
    keys.iter().for_each(|object| tracing::info!(%object, "recorded"));
    Ok(())
}
