//! The store's records in memory, kept in step with the database and with the inbox.

use std::{sync::Arc, time::Duration};

use imbl::OrdMap;
use serde_json::json;
use sqlx::{Any, Transaction};
use tokio::{
    sync::{Mutex, MutexGuard, watch},
    time::timeout,
};

use super::{
    Error,
    database::{Database, Id, News, Record},
    history, keys,
};
use crate::{
    provider::{Feed, Question, Survey},
    resource::{Catalog, Decoded, Entry, Invalid, Key, Origin, Problem, Resource, api::ApiKey},
    store::Batch,
};

/// How often to look for writes of which no word has come.
const POLL: Duration = Duration::from_secs(1);
/// A connection that has died in silence must not hold the ledger for ever.
const CALL_LIMIT: Duration = Duration::from_secs(20);

pub(super) type Records = OrdMap<Id, Arc<Record>>;

pub(crate) struct Ledger {
    database: Database,
    catalog: Catalog,
    pub(super) feed: Feed,
    /// The revision that `records` are at. Whoever holds it may change them.
    revision: Mutex<i64>,
    records: watch::Sender<Records>,
}

/// A write in progress. It sees every earlier one, of any replica. Dropped, it changes nothing.
pub(super) struct Write<'l> {
    ledger: &'l Ledger,
    revision: MutexGuard<'l, i64>,
    transaction: Transaction<'static, Any>,
    pub records: Records,
}

async fn limited<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(CALL_LIMIT, call).await.unwrap_or(Err(Error::Database(sqlx::Error::PoolTimedOut)))
}

impl Ledger {
    pub(super) async fn open(
        database: Database,
        catalog: Catalog,
        feed: Feed,
    ) -> Result<Arc<Self>, Error> {
        let ledger = Self {
            database,
            catalog,
            feed,
            revision: Mutex::new(0),
            records: watch::Sender::default(),
        };
        ledger.catch_up().await?;
        ledger.state_trouble(None);
        Ok(Arc::new(ledger))
    }

    /// Takes over the writes of other replicas as they happen.
    pub(super) async fn follow(self: Arc<Self>) {
        let (mut listener, mut trouble) = (None, None);
        loop {
            if listener.is_none() {
                listener = timeout(CALL_LIMIT, self.database.listen()).await.ok().flatten();
            }
            let latest = self.catch_up().await.err().map(|it| it.in_full());
            if std::mem::replace(&mut trouble, latest) != trouble {
                self.state_trouble(trouble.clone());
            }
            let told = async {
                match &mut listener {
                    Some(listener) => listener.try_recv().await.ok().flatten(),
                    None => std::future::pending().await,
                }
            };
            if let Ok(None) = timeout(POLL, told).await {
                listener = None;
            }
        }
    }

    fn state_trouble(&self, trouble: Option<String>) {
        let problems = Vec::from_iter(trouble.map(|it| Problem::error(origin(), it)));
        self.feed.put(Batch::new(), Survey { is_listed: true, problems, ..Survey::default() });
    }

    /// The records, with those that another replica has just written. If the database is away or
    /// slow, they are the last that were read, which are also those that are served.
    pub(super) async fn read(self: &Arc<Self>) -> Records {
        let ledger = self.clone();
        let _last_state_will_do =
            timeout(POLL, tokio::spawn(async move { ledger.catch_up().await })).await;
        self.records.borrow().clone()
    }

    async fn catch_up(&self) -> Result<(), Error> {
        let mut revision = self.revision.lock().await;
        let news = limited(self.database.news(*revision)).await?;
        self.take(&mut revision, news);
        Ok(())
    }

    pub(super) async fn begin(&self) -> Result<Write<'_>, Error> {
        let mut revision = self.revision.lock().await;
        let (transaction, news) = limited(self.database.begin(*revision)).await?;
        self.take(&mut revision, news);
        let records = self.records.borrow().clone();
        Ok(Write { ledger: self, revision, transaction, records })
    }

    fn take(&self, revision: &mut i64, news: News) {
        if std::mem::replace(revision, news.revision) == news.revision {
            return;
        }
        let (mut records, mut batch) = (self.records.borrow().clone(), Batch::new());
        let gone = if news.is_all {
            Vec::from_iter(records.keys().map(|id| (id.clone(), None)))
        } else {
            Vec::new()
        };
        for (id, record) in gone.into_iter().chain(news.records) {
            batch.extend(
                self.key(&id)
                    .map(|key| (key, record.as_ref().and_then(|it| self.entry(&id, it).0))),
            );
            batch.extend(history::observed(&id, record.as_ref()));
            match record {
                Some(record) => records.insert(id, Arc::new(record)),
                None => records.remove(&id),
            };
        }
        self.records.send_replace(records);
        self.feed.add(batch);
    }

    pub(super) fn key(&self, (kind, name): &Id) -> Option<Key> {
        let kind = self.catalog.find(ApiKey::KIND.group, kind)?.kind;
        Some(Key::new(kind, &"default".into(), &name.as_str().into()))
    }

    /// The object that a record stands for, and what is wrong with it.
    pub(super) fn entry(&self, id: &Id, record: &Record) -> (Option<Arc<Entry>>, Option<Invalid>) {
        let mut manifest = if id.0 == ApiKey::KIND.name {
            keys::manifest(id, record)
        } else {
            record.body.clone()
        };
        (manifest["metadata"]["creationTimestamp"], manifest["metadata"]["generation"]) =
            (json!(record.created), record.generation.into());
        let (entry, invalid) = match self.catalog.decode(manifest, origin()) {
            Decoded::Valid(entry) => (Some(entry), None),
            Decoded::Refused(entry, invalid) => (Some(entry), Some(invalid)),
            Decoded::Unknown(invalid, _) => (None, Some(invalid)),
            Decoded::PassedOver(_) => {
                (None, Some(Invalid::at(&["apiVersion"], "is not one of ours")))
            }
        };
        let fault = invalid.as_ref().map(|it| Arc::new(Problem::error(origin(), it.to_string())));
        (
            entry
                .zip(self.key(id))
                .map(|(entry, key)| Arc::new(Entry { key, is_posted: true, fault, ..entry })),
            invalid,
        )
    }
}

impl Write<'_> {
    /// Returns once the changes are on disk, published, and with the proxies that answer in time.
    pub async fn commit(self, records: Vec<(Id, Option<Record>)>) -> Result<(), Error> {
        let Self { ledger, mut revision, transaction, .. } = self;
        let news = News { revision: *revision + 1, is_all: false, records };
        limited(ledger.database.commit(transaction, &news)).await?;
        ledger.take(&mut revision, news);
        drop(revision);
        ledger.feed.ask(Question::Delivered).await;
        Ok(())
    }
}

fn origin() -> Origin {
    Origin { file: "management API".into(), line: 0 }
}

/// The records of one kind whose names start with `prefix`.
pub(super) fn starting<'r>(
    records: &'r Records,
    kind: &'r str,
    prefix: &'r str,
) -> impl Iterator<Item = (&'r Id, &'r Arc<Record>)> {
    records
        .range((kind.to_owned(), prefix.to_owned())..)
        .take_while(move |(id, _)| id.0 == kind && id.1.starts_with(prefix))
}
