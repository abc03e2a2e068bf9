//! The store's records in memory, kept in step with the database and with the inbox.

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
    position::Position,
    records,
    sql::{Database, Id, News, Record},
};
use crate::{
    resource::{Catalog, Decoded, Entry, Invalid, Key, Origin, Problem, Resource, api::ApiKey},
    source::{Feed, Question, Survey},
    store::Batch,
};

/// How often to look for writes of which no word has come.
const POLL: Duration = Duration::from_secs(1);
/// A connection that has died in silence must not hold the ledger for ever.
const CALL_LIMIT: Duration = Duration::from_secs(20);
/// How long a write waits for a database server that answers nobody.
const WRITE_LIMIT: Duration = Duration::from_secs(4);
/// How often to read all records, for those that were loaded without a new revision.
const FULL_READ: Duration = Duration::from_secs(30);

pub(crate) type Records = OrdMap<Id, Arc<Record>>;

pub(crate) struct Ledger {
    database: Database,
    catalog: Catalog,
    pub(crate) feed: Feed,
    /// Where `records` are. Whoever holds it may change them.
    position: Mutex<Position>,
    /// Fires whenever the database has answered.
    answers: watch::Sender<()>,
    /// Fires when it had to be read anew, and had changed.
    pub(crate) rereads: watch::Sender<()>,
    records: watch::Sender<Records>,
}

/// A write in progress. It sees every earlier one, of any replica. Dropped, it changes nothing.
pub(crate) struct Write<'l> {
    ledger: &'l Ledger,
    position: MutexGuard<'l, Position>,
    transaction: Transaction<'static, Any>,
    pub records: Records,
}

async fn limited<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    timeout(limit, call).await.unwrap_or(Err(Error::Database(sqlx::Error::PoolTimedOut)))
}

impl Ledger {
    pub(crate) async fn open(
        database: Database,
        catalog: Catalog,
        feed: Feed,
    ) -> Result<Arc<Self>, Error> {
        let ledger = Self {
            database,
            catalog,
            feed,
            position: Mutex::default(),
            answers: watch::Sender::new(()),
            rereads: watch::Sender::new(()),
            records: watch::Sender::default(),
        };
        ledger.catch_up(true).await?;
        ledger.feed.add(records::last_good_entries(&ledger.records.borrow()));
        ledger.state_trouble(None);
        Ok(Arc::new(ledger))
    }

    /// Takes over the writes of other replicas as they happen.
    pub(crate) async fn follow(self: Arc<Self>) {
        let (mut listener, mut trouble) = (None, None);
        let mut full_read = Instant::now() + FULL_READ;
        loop {
            if listener.is_none() {
                listener = timeout(CALL_LIMIT, self.database.listen()).await.ok().flatten();
            }
            let reads_all = trouble.is_some() || full_read <= Instant::now();
            let latest = self.catch_up(reads_all).await.err().map(|it| it.in_full());
            if reads_all {
                full_read = Instant::now() + FULL_READ;
            }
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
    pub(crate) async fn read(&self) -> Records {
        let _last_state_will_do = timeout(POLL, self.catch_up(false)).await;
        self.records.borrow().clone()
    }

    async fn catch_up(&self, reads_all: bool) -> Result<(), Error> {
        let mut position = self.position.lock().await;
        let news = limited(CALL_LIMIT, self.database.news(&position, reads_all)).await?;
        self.take(&mut position, news);
        Ok(())
    }

    /// It waits its turn for as long as the database answers others, and then gives up for good.
    pub(crate) async fn begin(&self) -> Result<Write<'_>, Error> {
        let begun = async {
            let mut position = self.position.lock().await;
            let (transaction, news) = self.database.begin(&position).await?;
            self.take(&mut position, news);
            let records = self.records.borrow().clone();
            Ok(Write { ledger: self, position, transaction, records })
        };
        let mut answers = self.answers.subscribe();
        let silence =
            async { while timeout(self.write_limit(), answers.changed()).await.is_ok() {} };
        tokio::select! {
            begun = begun => begun,
            () = silence => Err(Error::Database(sqlx::Error::PoolTimedOut)),
        }
    }

    /// A file that is slow has not gone away.
    fn write_limit(&self) -> Duration {
        if self.database.is_remote() { WRITE_LIMIT } else { CALL_LIMIT }
    }

    fn take(&self, position: &mut Position, news: News) {
        *position = news.position;
        self.answers.send_replace(());
        if news.records.is_empty() {
            return;
        }
        if news.is_reread {
            self.rereads.send_replace(());
        }
        let (mut records, mut batch) = (self.records.borrow().clone(), Batch::new());
        for (id, record) in news.records {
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
        self.feed.add(batch);
    }

    pub(crate) fn key(&self, (kind, name): &Id) -> Option<Key> {
        let kind = self.catalog.find(ApiKey::KIND.group, kind)?.kind;
        Some(Key::new(kind, &"default".into(), &name.as_str().into()))
    }

    /// The object that a record stands for, and what is wrong with it.
    pub(crate) fn entry(&self, id: &Id, record: &Record) -> (Option<Arc<Entry>>, Option<Invalid>) {
        let mut manifest = if id.0 == ApiKey::KIND.name {
            records::api_key_manifest(id, record)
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
            entry.zip(self.key(id)).map(|(entry, key)| {
                let developer = record.developer.as_deref();
                let digest = entry.digest ^ developer.map_or(0, |it| xxh3_128(it.as_bytes()));
                let developer = developer.map(Into::into);
                Arc::new(Entry { key, is_posted: true, developer, digest, fault, ..entry })
            }),
            invalid,
        )
    }
}

impl Write<'_> {
    /// Returns once the changes are on disk, published, and with the proxies that answer in time.
    pub async fn commit(self, records: Vec<(Id, Option<Record>)>) -> Result<(), Error> {
        let Self { ledger, mut position, transaction, .. } = self;
        let committed = ledger.database.commit(transaction, &position, records);
        let news = limited(ledger.write_limit(), committed).await?;
        ledger.take(&mut position, news);
        drop(position);
        ledger.feed.ask(Question::Delivered).await;
        Ok(())
    }
}

fn origin() -> Origin {
    Origin { file: "management API".into(), line: 0 }
}

/// The records of one kind whose names start with `prefix`.
pub(crate) fn starting<'r>(
    records: &'r Records,
    kind: &'r str,
    prefix: &'r str,
) -> impl Iterator<Item = (&'r Id, &'r Arc<Record>)> {
    records
        .range((kind.to_owned(), prefix.to_owned())..)
        .take_while(move |(id, _)| id.0 == kind && id.1.starts_with(prefix))
}
