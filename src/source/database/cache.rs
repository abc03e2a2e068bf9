//! An in-memory copy of the store's records.
//!
//! The [`RecordCache`] follows the database, including other replicas' writes, and sends each
//! changed record to the pipeline as an object. All writes go through a [`WriteTransaction`].

use std::{sync::Arc, time::Duration};

use imbl::OrdMap;
use serde_json::json;
use sqlx::{Any, Transaction};
use tokio::{
    sync::{Mutex, MutexGuard, watch},
    time::{Instant, timeout},
};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Error,
    position::ReadPosition,
    records,
    sql::{Database, Record, RecordChanges, RecordId},
};
use crate::{
    resource::{Catalog, Decoded, Entry, Invalid, Key, Origin, Problem, Resource, api::ApiKey},
    source::{SourceRequest, SourceStatus, UpdateSender},
    store::Batch,
};

/// How often to poll for writes, in case no notification arrives. A read also waits at most this
/// long for the database.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The timeout of a database call, so that a dead connection cannot hold the cache's lock for ever.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a write waits for a PostgreSQL server that is not responding to any call.
const WRITE_TIMEOUT: Duration = Duration::from_secs(4);
/// How often to read all records, to find those that were inserted without a new revision.
const FULL_READ_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) type Records = OrdMap<RecordId, Arc<Record>>;

/// The store's decrypted records, and the connection that keeps them up to date.
pub(crate) struct RecordCache {
    database: Database,
    catalog: Catalog,
    pub(crate) updates: UpdateSender,
    /// The database position that `records` reflects. Only the holder of this lock may change
    /// `records`.
    position: Mutex<ReadPosition>,
    /// Fires after each successful read or write of the database.
    responses: watch::Sender<()>,
    /// Fires when a full read of the database has found changes, as happens after a restore.
    pub(crate) resyncs: watch::Sender<()>,
    records: watch::Sender<Records>,
}

/// A write in progress. Its `records` include every earlier write of every replica. Dropping it
/// without a commit changes nothing.
pub(crate) struct WriteTransaction<'l> {
    cache: &'l RecordCache,
    position: MutexGuard<'l, ReadPosition>,
    transaction: Transaction<'static, Any>,
    pub records: Records,
}

async fn with_timeout<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    timeout(limit, call).await.unwrap_or(Err(Error::Database(sqlx::Error::PoolTimedOut)))
}

impl RecordCache {
    pub(crate) async fn open(
        database: Database,
        catalog: Catalog,
        updates: UpdateSender,
    ) -> Result<Arc<Self>, Error> {
        let cache = Self {
            database,
            catalog,
            updates,
            position: Mutex::default(),
            responses: watch::Sender::new(()),
            resyncs: watch::Sender::new(()),
            records: watch::Sender::default(),
        };
        cache.refresh(true).await?;
        cache.updates.send(records::last_good_entries(&cache.records.borrow()));
        cache.report_status(None);
        Ok(Arc::new(cache))
    }

    /// Keeps the cache up to date with the writes of other replicas. It never returns.
    pub(crate) async fn watch_database(self: Arc<Self>) {
        let (mut listener, mut last_error) = (None, None);
        let mut full_read = Instant::now() + FULL_READ_INTERVAL;
        loop {
            if listener.is_none() {
                listener = timeout(CALL_TIMEOUT, self.database.listen()).await.ok().flatten();
            }
            let reads_all = last_error.is_some() || full_read <= Instant::now();
            let latest = self.refresh(reads_all).await.err().map(|it| it.with_cause());
            if reads_all {
                full_read = Instant::now() + FULL_READ_INTERVAL;
            }
            if std::mem::replace(&mut last_error, latest) != last_error {
                self.report_status(last_error.clone());
            }
            let notification = async {
                match &mut listener {
                    Some(listener) => listener.try_recv().await.ok().flatten(),
                    None => std::future::pending().await,
                }
            };
            if let Ok(None) = timeout(POLL_INTERVAL, notification).await {
                listener = None;
            }
        }
    }

    /// Sends the source's status: synced, and with the given database error if there is one.
    fn report_status(&self, error: Option<String>) {
        let problems = Vec::from_iter(error.map(|it| Problem::error(origin(), it)));
        self.updates.send_with_status(
            Batch::new(),
            SourceStatus { is_synced: true, problems, ..SourceStatus::default() },
        );
    }

    /// Returns all records, including those that another replica has just written. If the database
    /// is down or slow, this returns the cached records, which are also the ones being served.
    pub(crate) async fn read(&self) -> Records {
        let _last_state_will_do = timeout(POLL_INTERVAL, self.refresh(false)).await;
        self.records.borrow().clone()
    }

    async fn refresh(&self, reads_all: bool) -> Result<(), Error> {
        let mut position = self.position.lock().await;
        let changes =
            with_timeout(CALL_TIMEOUT, self.database.read_changes(&position, reads_all)).await?;
        self.apply_changes(&mut position, changes);
        Ok(())
    }

    /// Starts a write. This waits behind other calls for as long as the database keeps responding
    /// to them. Otherwise it times out, and the write is never made.
    pub(crate) async fn begin(&self) -> Result<WriteTransaction<'_>, Error> {
        let begun = async {
            let mut position = self.position.lock().await;
            let (transaction, changes) = self.database.begin(&position).await?;
            self.apply_changes(&mut position, changes);
            let records = self.records.borrow().clone();
            Ok(WriteTransaction { cache: self, position, transaction, records })
        };
        let mut responses = self.responses.subscribe();
        let unresponsive =
            async { while timeout(self.write_timeout(), responses.changed()).await.is_ok() {} };
        tokio::select! {
            begun = begun => begun,
            () = unresponsive => Err(Error::Database(sqlx::Error::PoolTimedOut)),
        }
    }

    /// SQLite gets the longer timeout, because a local file that is slow is not unreachable.
    fn write_timeout(&self) -> Duration {
        if self.database.is_remote() { WRITE_TIMEOUT } else { CALL_TIMEOUT }
    }

    /// Applies `changes` to the cached records, and sends the changed objects to the pipeline.
    fn apply_changes(&self, position: &mut ReadPosition, changes: RecordChanges) {
        *position = changes.position;
        self.responses.send_replace(());
        if changes.records.is_empty() {
            return;
        }
        if changes.is_resync {
            self.resyncs.send_replace(());
        }
        let (mut records, mut batch) = (self.records.borrow().clone(), Batch::new());
        for (id, record) in changes.records {
            batch.extend(
                self.key(&id)
                    .map(|key| (key, record.as_ref().and_then(|it| self.entry(&id, it).0))),
            );
            batch.extend(records::history_entry(&id, record.as_ref()));
            match record {
                Some(record) => records.insert(id, Arc::new(record)),
                None => records.remove(&id),
            };
        }
        self.records.send_replace(records);
        self.updates.send(batch);
    }

    /// The key of the object that a record defines, or `None` if the record's kind is not a kind
    /// of the management API.
    pub(crate) fn key(&self, (kind, name): &RecordId) -> Option<Key> {
        let kind = self.catalog.find(ApiKey::KIND.group, kind)?.kind;
        Some(Key::new(kind, &"default".into(), &name.as_str().into()))
    }

    /// Decodes a record. Returns its object, if it can be identified, and its validation error.
    pub(crate) fn entry(
        &self,
        id: &RecordId,
        record: &Record,
    ) -> (Option<Arc<Entry>>, Option<Invalid>) {
        let mut manifest = if id.0 == ApiKey::KIND.name {
            records::api_key_manifest(id, record)
        } else {
            record.body.clone()
        };
        (manifest["metadata"]["creationTimestamp"], manifest["metadata"]["generation"]) =
            (json!(record.created), record.generation.into());
        let (entry, invalid) = match self.catalog.decode(manifest, origin()) {
            Decoded::Valid(entry) => (Some(entry), None),
            Decoded::Invalid(entry, invalid) => (Some(entry), Some(invalid)),
            Decoded::Unknown(invalid, _) => (None, Some(invalid)),
            Decoded::Ignored(_) => (
                None,
                Some(Invalid::at(&["apiVersion"], "is not an API group that Chancery reads")),
            ),
        };
        let error = invalid.as_ref().map(|it| Arc::new(Problem::error(origin(), it.to_string())));
        (
            entry.zip(self.key(id)).map(|(entry, key)| {
                let developer = record.developer.as_deref();
                let digest = entry.digest ^ developer.map_or(0, |it| xxh3_128(it.as_bytes()));
                let developer = developer.map(Into::into);
                Arc::new(Entry {
                    key,
                    is_from_management_api: true,
                    developer,
                    digest,
                    error,
                    ..entry
                })
            }),
            invalid,
        )
    }
}

impl WriteTransaction<'_> {
    /// Commits the changes. Returns once they are on disk and published, and the connected proxies
    /// have responded to them or timed out.
    pub async fn commit(self, records: Vec<(RecordId, Option<Record>)>) -> Result<(), Error> {
        let Self { cache, mut position, transaction, .. } = self;
        let committed = cache.database.commit(transaction, &position, records);
        let changes = with_timeout(cache.write_timeout(), committed).await?;
        cache.apply_changes(&mut position, changes);
        drop(position);
        cache.updates.request(SourceRequest::AwaitDelivery).await;
        Ok(())
    }
}

fn origin() -> Origin {
    Origin { file: "management API".into(), line: 0 }
}

/// The records of one kind whose names start with `prefix`.
pub(crate) fn records_with_prefix<'r>(
    records: &'r Records,
    kind: &'r str,
    prefix: &'r str,
) -> impl Iterator<Item = (&'r RecordId, &'r Arc<Record>)> {
    records
        .range((kind.to_owned(), prefix.to_owned())..)
        .take_while(move |(id, _)| id.0 == kind && id.1.starts_with(prefix))
}
