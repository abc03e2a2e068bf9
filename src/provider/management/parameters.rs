//! Records the last good parameters of the classes and Gateways in files. Were their fleets on hold
//! after a restart, a key that is revoked here would go on working.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch::Receiver;

use super::{
    Error, Ledger,
    database::{Id, Record},
    ledger::{Records, starting},
};
use crate::{
    provider::Outcome,
    resource::{Entry, observed::LastGoodParameters},
    store::Batch,
};

/// The kind of these records. Each is named `NAMESPACE/NAME` for its owner; a class has no namespace.
const KIND: &str = "Parameters";
const RETRY: Duration = Duration::from_secs(1);

/// What an earlier process has recorded.
pub(super) fn load(records: &Records) -> Batch {
    let entries = starting(records, KIND, "").filter_map(|((_, path), record)| {
        let (namespace, name) = path.split_once('/')?;
        let parameters = LastGoodParameters::deserialize(&record.body).ok()?;
        Some(Entry::observed(&namespace.into(), &name.into(), parameters))
    });
    entries.map(|it| (it.key.clone(), Some(it))).collect()
}

/// It writes only when what it wants changes, so replicas whose files differ do not take turns.
pub(super) async fn keep(ledger: Arc<Ledger>, mut outcome: Receiver<Option<Outcome>>) {
    let mut written = None;
    loop {
        let wanted = outcome.borrow_and_update().as_ref().map(|it| it.wanted.parameters.clone());
        if let Some(wanted) = wanted.filter(|it| Some(it) != written.as_ref()) {
            let own = wanted.iter().filter(|(_, it)| it.owner_uid.is_none() && it.source.is_some());
            let bodies = own.map(|(key, it)| {
                ((KIND.into(), format!("{}/{}", key.namespace, key.name)), json!(it))
            });
            if let Err(error) = write(&ledger, bodies.collect()).await {
                tracing::warn!(error = error.in_full(), "cannot record the last good parameters");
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
    let gone = starting(&write.records, KIND, "").filter(|(id, _)| !bodies.contains_key(id));
    let mut changes = Vec::from_iter(gone.map(|(id, _)| (id.clone(), None)));
    bodies.retain(|id, body| write.records.get(id).is_none_or(|it| it.body != *body));
    let record = |body| Record { body, created: now, updated: now, generation: 1, developer: None };
    changes.extend(bodies.into_iter().map(|(id, body)| (id, Some(record(body)))));
    if !changes.is_empty() {
        write.commit(changes).await?;
        tracing::info!("recorded the last good parameters");
    }
    Ok(())
}
