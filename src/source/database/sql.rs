//! The SQL layer of the store, for SQLite and PostgreSQL.
//!
//! A [`Database`] has two tables. `records` holds the encrypted [`Record`]s, each with the revision
//! that last changed it. `head` has one row with the current revision, which every write locks and
//! increments. A read returns the [`RecordChanges`] since a [`ReadPosition`].

use std::{
    collections::BTreeSet,
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{
    Any, AnyConnection, AnyPool, AssertSqlSafe, Executor, SqlSafeStr, Transaction,
    any::AnyPoolOptions,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    postgres::PgListener,
};
use url::Url;

use super::{
    Error,
    encryption::RecordCipher,
    position::{ReadPosition, RecordRow},
};

/// Never edit a released migration: every store holds its checksum.
const MIGRATIONS: [(&str, &str); 1] = [("records", include_str!("migrations/1.sql"))];
/// The PostgreSQL `LISTEN`/`NOTIFY` channel on which replicas announce their writes.
const NOTIFY_CHANNEL: &str = "chancery";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Only one database call runs at a time. The other connections allow for calls that were
/// cancelled, and whose connections have not closed yet.
const MAX_CONNECTIONS: u32 = 8;
/// For how many revisions the row that marks a deletion is kept. A replica that is further behind
/// has to read all records.
const TOMBSTONE_REVISIONS: i64 = 10_000;
/// The label under which `head.key_check` is encrypted. Decrypting that column verifies the key.
const KEY_CHECK: &str = "key";
/// The first key of the PostgreSQL advisory lock that each running replica holds. The second key is
/// a hash of the replica's schema search path.
const REPLICA_LOCK: i32 = i32::from_be_bytes(*b"chcy");

/// The kind and the name of a record.
pub(crate) type RecordId = (String, String);

/// The decrypted content of a row of the table `records`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub body: Value,
    pub created: Timestamp,
    pub updated: Timestamp,
    pub generation: i64,
    /// The user who last wrote the record, or `None` if that was an admin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub developer: Option<String>,
}

/// The records that have changed since some [`ReadPosition`], and the new position.
pub(crate) struct RecordChanges {
    pub position: ReadPosition,
    /// Whether the changes were found by a full read rather than an incremental one, as happens
    /// after a restore.
    pub is_resync: bool,
    /// `None` stands for a deleted record.
    pub records: Vec<(RecordId, Option<Record>)>,
}

pub(crate) struct Database {
    pool: AnyPool,
    cipher: RecordCipher,
    /// Set only for PostgreSQL, which can notify this replica of other replicas' writes.
    listen_url: Option<String>,
}

impl Database {
    pub async fn open(url: &str, key: Option<&Path>) -> Result<Self, Error> {
        sqlx::any::install_default_drivers();
        let (url, default_key, setup) = match url.split_once(':') {
            Some(("sqlite", path)) if !path.is_empty() => {
                let path = path.strip_prefix("//").unwrap_or(path);
                let url = create_sqlite_file(Path::new(path)).map_err(sqlx::Error::Io)?;
                (url, PathBuf::from(format!("{path}.key")), "PRAGMA synchronous = FULL")
            }
            Some(("postgres" | "postgresql", _)) => {
                // The timeout keeps a replica that stalls in a write from blocking the others.
                (
                    url.into(),
                    key.ok_or_else(|| Error::NoKey(legacy_key_path()))?.into(),
                    "SET idle_in_transaction_session_timeout = '15s'; SET client_min_messages = warning",
                )
            }
            _ => return Err(Error::UnknownScheme),
        };
        let is_sqlite = url.starts_with("sqlite");
        let starting = connect(&url, setup.into()).await?;
        if !is_sqlite {
            require_no_restore(&starting).await?;
        }
        migrate(&starting).await?;
        let pool = if is_sqlite {
            starting.execute("PRAGMA journal_mode = WAL").await?;
            starting
        } else {
            let lock = format!(
                "SELECT pg_advisory_lock_shared({REPLICA_LOCK}, hashtext(current_setting('search_path')))"
            );
            starting.close().await;
            connect(&url, format!("{setup}; {lock}")).await?
        };
        let cipher = load_key(&pool, key.unwrap_or(&default_key), key.is_none()).await?;
        Ok(Self { pool, cipher, listen_url: (!is_sqlite).then_some(url) })
    }

    /// Subscribes to notifications of writes. Returns `None` for SQLite, or if subscribing fails.
    pub async fn listen(&self) -> Option<PgListener> {
        let mut listener = PgListener::connect(self.listen_url.as_ref()?).await.ok()?;
        listener.listen(NOTIFY_CHANNEL).await.ok().map(|()| listener)
    }

    pub fn is_remote(&self) -> bool {
        self.listen_url.is_some()
    }

    /// Reads the changes since `known`. With `reads_all` it reads every record, and so also finds
    /// records that were inserted without a new revision.
    pub async fn read_changes(
        &self,
        known: &ReadPosition,
        reads_all: bool,
    ) -> Result<RecordChanges, Error> {
        self.read(&mut *self.pool.acquire().await?, known, reads_all).await
    }

    /// Starts a write transaction, waiting for any other replica's write to finish. Also returns
    /// the changes since `known`.
    pub async fn begin(
        &self,
        known: &ReadPosition,
    ) -> Result<(Transaction<'static, Any>, RecordChanges), Error> {
        let mut transaction = self.pool.begin().await?;
        transaction.execute("UPDATE head SET revision = revision").await?;
        let changes = self.read(&mut transaction, known, false).await?;
        Ok((transaction, changes))
    }

    /// Writes `records` as the next revision, and returns once they are on disk.
    pub async fn commit(
        &self,
        mut transaction: Transaction<'static, Any>,
        known: &ReadPosition,
        records: Vec<(RecordId, Option<Record>)>,
    ) -> Result<RecordChanges, Error> {
        let (revision, mut rows) = (known.revision + 1, Vec::new());
        for (id @ (kind, name), record) in &records {
            let text = record
                .as_ref()
                .map(|it| serde_json::to_string(it).expect("a record has only string keys"));
            let sealed = text
                .map(|it| self.cipher.encrypt(&format!("{kind}/{name}"), &it))
                .unwrap_or_default();
            let put = "INSERT INTO records VALUES ($1, $2, $3, $4)
                       ON CONFLICT (kind, name) DO UPDATE SET revision = excluded.revision, sealed = excluded.sealed";
            transaction
                .execute(sqlx::query(put).bind(kind).bind(name).bind(revision).bind(&sealed))
                .await?;
            rows.push(RecordRow { id: id.clone(), revision, sealed });
        }
        transaction.execute(sqlx::query("UPDATE head SET revision = $1").bind(revision)).await?;
        if revision % TOMBSTONE_REVISIONS == 0 {
            for forget in [
                "DELETE FROM records WHERE sealed = '' AND revision <= $1",
                "UPDATE head SET horizon = $1",
            ] {
                transaction
                    .execute(sqlx::query(forget).bind(revision - TOMBSTONE_REVISIONS))
                    .await?;
            }
        }
        if self.is_remote() {
            transaction.execute("NOTIFY chancery").await?;
        }
        transaction.commit().await?;
        Ok(RecordChanges { position: known.after(revision, &rows), is_resync: false, records })
    }

    async fn read(
        &self,
        connection: &mut AnyConnection,
        known: &ReadPosition,
        reads_all: bool,
    ) -> Result<RecordChanges, Error> {
        if !reads_all {
            let (revision, horizon, rows) =
                self.select_rows(connection, known.newest_written()).await?;
            if horizon <= known.revision && known.is_continued_by(&rows) {
                let records = self.decrypt_changed(known, &rows)?;
                return Ok(RecordChanges {
                    position: known.after(revision, &rows),
                    is_resync: false,
                    records,
                });
            }
        }
        let (revision, _, rows) = self.select_rows(connection, 0).await?;
        let (mut records, present) = (
            self.decrypt_changed(known, &rows)?,
            BTreeSet::from_iter(rows.iter().map(|it| &it.id)),
        );
        records.extend(
            known.records().filter(|it| !present.contains(it)).map(|it| (it.clone(), None)),
        );
        let is_resync = !records.is_empty();
        Ok(RecordChanges {
            position: ReadPosition::default().after(revision, &rows),
            is_resync,
            records,
        })
    }

    /// Returns the current revision, the horizon (the revision up to which deletions are
    /// forgotten), and the rows from revision `from` on. A single statement reads all three, so
    /// that they are consistent.
    async fn select_rows(
        &self,
        connection: &mut AnyConnection,
        from: i64,
    ) -> Result<(i64, i64, Vec<RecordRow>), Error> {
        // A restore from `pg_dump` drops indexes first and creates them last, so a missing index
        // means that a restore is in progress. If a dump is loaded into a store that was
        // initialised in the meantime, `head` gets a second row, so the query takes the newest.
        let statement = match self.is_remote() {
            true => "SELECT head.revision, horizon, (SELECT MAX(revision) FROM records), kind, name, records.revision, sealed
                     FROM (SELECT * FROM head ORDER BY revision DESC LIMIT 1) head
                     LEFT JOIN records ON records.revision >= $1 WHERE to_regclass('records_by_revision') IS NOT NULL",
            false => "SELECT head.revision, horizon, (SELECT MAX(revision) FROM records), kind, name, records.revision, sealed
                      FROM head LEFT JOIN records ON records.revision >= $1",
        };
        type Joined =
            (i64, i64, Option<i64>, Option<String>, Option<String>, Option<i64>, Option<String>);
        let joined: Vec<Joined> =
            sqlx::query_as(statement).bind(from).fetch_all(connection).await?;
        let &(revision, horizon, newest, ..) = joined.first().ok_or(Error::Incomplete(
            "the table `head` is empty, or the index `records_by_revision` is missing",
        ))?;
        // Every commit leaves a row with its revision.
        if newest.unwrap_or(0) != revision {
            return Err(Error::Incomplete(
                "the tables `head` and `records` are at different revisions",
            ));
        }
        let rows = joined.into_iter().filter_map(|(.., kind, name, revision, sealed)| {
            Some(RecordRow { id: (kind?, name?), revision: revision?, sealed: sealed? })
        });
        Ok((revision, horizon, rows.collect()))
    }

    /// Decrypts the rows that differ from the versions in `known`.
    fn decrypt_changed(
        &self,
        known: &ReadPosition,
        rows: &[RecordRow],
    ) -> Result<Vec<(RecordId, Option<Record>)>, Error> {
        let each =
            rows.iter().filter(|it| !known.has(it)).map(|RecordRow { id, sealed, .. }| {
                let label = format!("{}/{}", id.0, id.1);
                let open = || {
                    let record = self
                        .cipher
                        .decrypt(&label, sealed)
                        .and_then(|it| serde_json::from_slice(&it).ok());
                    record.ok_or(Error::Damaged(label.clone()))
                };
                Ok((id.clone(), (!sealed.is_empty()).then(open).transpose()?))
            });
        each.collect()
    }
}

/// Creates a pool whose connections each run the SQL in `setup` first. `setup` must not contain
/// user input.
async fn connect(url: &str, setup: String) -> sqlx::Result<AnyPool> {
    let options =
        AnyPoolOptions::new().max_connections(MAX_CONNECTIONS).acquire_timeout(CONNECT_TIMEOUT);
    let options = options.after_connect(move |connection, _| {
        let setup = AssertSqlSafe(setup.clone());
        Box::pin(async move { connection.execute(setup).await.map(drop) })
    });
    options.connect(url).await
}

/// Fails if the tables are missing while other replicas are running, which means that a restore is
/// in progress. If this replica created the tables, all replicas would serve the empty store.
async fn require_no_restore(pool: &AnyPool) -> Result<(), Error> {
    let ask = async |statement| sqlx::query_scalar::<_, bool>(statement).fetch_one(pool).await;
    let has_replicas = format!(
        "SELECT EXISTS (SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = database
         WHERE datname = current_database() AND locktype = 'advisory'
         AND classid = {REPLICA_LOCK} AND objid = hashtext(current_setting('search_path'))::oid)"
    );
    // Check the lock first, because a replica takes it only after the tables have been created.
    if ask(AssertSqlSafe(has_replicas).into_sql_str()).await?
        && ask("SELECT to_regclass('records_by_revision') IS NULL".into_sql_str()).await?
    {
        return Err(Error::Incomplete(
            "other replicas are running on it, and its tables are missing; to begin with an empty store, stop them first",
        ));
    }
    Ok(())
}

async fn migrate(pool: &AnyPool) -> Result<(), Error> {
    let migrations = MIGRATIONS.into_iter().zip(1..).map(|((name, sql), version)| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    Migrator::with_migrations(migrations.collect()).run(pool).await.map_err(|error| match error {
        MigrateError::VersionMissing(version) => Error::SchemaTooNew(version),
        other => Error::Migration(other),
    })
}

/// The path at which earlier versions of Chancery kept the key of a PostgreSQL store.
fn legacy_key_path() -> PathBuf {
    let name = Path::new("chancery-store.key");
    name.canonicalize().unwrap_or(name.into())
}

/// Creates the SQLite file, readable only by its owner, unless it exists. Returns its URL.
fn create_sqlite_file(path: &Path) -> std::io::Result<String> {
    let path = std::path::absolute(path)?;
    path.parent().map(std::fs::create_dir_all).transpose()?;
    File::options().append(true).create(true).mode(0o600).open(&path)?;
    // sqlx's `AnyPool` takes only a URL. It decodes this path again, whatever characters it has.
    let url = Url::from_file_path(&path).expect("the path is absolute");
    Ok(format!("sqlite://{}", url.path()))
}

/// Loads the encryption key from `file`, and checks that it is the key with which the store was
/// first opened. If the store is new and `may_generate` is set, a missing key file is created.
async fn load_key(pool: &AnyPool, file: &Path, may_generate: bool) -> Result<RecordCipher, Error> {
    let key_error = |cause: String| Error::Key { file: file.into(), cause };
    let stored = async || {
        sqlx::query_scalar::<_, String>("SELECT key_check FROM head").fetch_one(pool).await
    };
    if may_generate && stored().await?.is_empty() {
        RecordCipher::make_key(file).map_err(|it| key_error(it.to_string()))?;
    }
    let cipher = RecordCipher::load(file)
        .map_err(|cause| key_error(format!("{cause}; use --store-key to choose the key file")))?;
    let claim = sqlx::query("UPDATE head SET key_check = $1 WHERE key_check = ''")
        .bind(cipher.encrypt(KEY_CHECK, ""));
    pool.execute(claim).await?;
    match cipher.decrypt(KEY_CHECK, &stored().await?) {
        Some(_) => Ok(cipher),
        None => Err(key_error("the store was encrypted with another key".into())),
    }
}
