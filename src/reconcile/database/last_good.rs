//! Records the last good parameters and key pairs of the objects in files. Without them, a restart
//! would close a listener, or put a fleet on hold, where a key that is revoked here goes on working.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch::Receiver;

use crate::{
    reconcile::Outcome,
    resource::Key,
    source::database::{
        Error, Ledger,
        records::{KEY_PAIR, PARAMETERS, last_good_records},
        sql::{Id, Record},
    },
};

const RETRY: Duration = Duration::from_secs(1);

/// It writes only when what it wants changes, so replicas whose files differ do not take turns.
pub(crate) async fn keep(ledger: Arc<Ledger>, mut outcome: Receiver<Option<Outcome>>) {
    let mut written = None;
    loop {
        let wanted = (outcome.borrow_and_update().as_ref())
            .map(|it| (it.wanted.parameters.clone(), it.wanted.key_pairs.clone()));
        if let Some(wanted) = wanted.filter(|it| Some(it) != written.as_ref()) {
            let id =
                |kind: &str, key: &Key| (kind.into(), format!("{}/{}", key.namespace, key.name));
            // Those of a cluster are kept there.
            let parameters = (wanted.0.iter())
                .filter(|(_, it)| it.owner_uid.is_none() && it.source.is_some())
                .map(|(key, it)| (id(PARAMETERS, key), json!(it)));
            let pairs = (wanted.1.iter().filter(|(_, it)| !it.is_in_cluster))
                .map(|(key, it)| (id(KEY_PAIR, key), json!(it)));
            if let Err(error) = write(&ledger, parameters.chain(pairs).collect()).await {
                tracing::warn!(
                    error = error.in_full(),
                    "cannot record the last good parameters and key pairs"
                );
                tokio::time::sleep(RETRY).await;
                continue;
            }
            written = Some(wanted);
        }
        if outcome.changed().await.is_err() {
            return;
        }
    }
}

async fn write(ledger: &Ledger, mut bodies: BTreeMap<Id, Value>) -> Result<(), Error> {
    let (write, now) = (ledger.begin().await?, Timestamp::now());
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
