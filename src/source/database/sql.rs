//! SQLite or PostgreSQL, as a numbered sequence of changes to sealed records.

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

use super::{
    Error,
    encryption::Vault,
    position::{Position, Row},
};

/// A released one is never edited: its checksum is in every store.
const MIGRATIONS: [(&str, &str); 1] = [("records", include_str!("migrations/1.sql"))];
const CHANNEL: &str = "chancery";
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// Calls take turns. The others are for those that were given up, and have yet to close.
const MAX_CONNECTIONS: u32 = 8;
/// For how many revisions a deletion is remembered.
const MEMORY: i64 = 10_000;
const KEY_CHECK: &str = "key";
/// The first half of the advisory lock that each running replica holds. The second is for its schema.
const REPLICA_LOCK: i32 = i32::from_be_bytes(*b"chcy");

/// A kind, and a name within it.
pub(crate) type Id = (String, String);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub body: Value,
    pub created: Timestamp,
    pub updated: Timestamp,
    pub generation: i64,
    /// Who wrote it last, unless that was an admin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub developer: Option<String>,
}

/// What has happened since some position.
pub(crate) struct News {
    pub position: Position,
    /// Whether all records were read, and differed from those that were known.
    pub is_reread: bool,
    pub records: Vec<(Id, Option<Record>)>,
}

pub(crate) struct Database {
    pool: AnyPool,
    vault: Vault,
    /// Set for PostgreSQL, which can tell of writes.
    listen_url: Option<String>,
}

impl Database {
    pub async fn open(url: &str, key: Option<&Path>) -> Result<Self, Error> {
        sqlx::any::install_default_drivers();
        let (url, usual_key, setup) = match url.split_once(':') {
            Some(("sqlite", path)) if !path.is_empty() => {
                let path = path.strip_prefix("//").unwrap_or(path);
                let url = create(Path::new(path)).map_err(sqlx::Error::Io)?;
                (url, PathBuf::from(format!("{path}.key")), "PRAGMA synchronous = FULL")
            }
            Some(("postgres" | "postgresql", _)) => {
                // A replica that stalls in a write must not keep the others out for long.
                (
                    url.into(),
                    key.ok_or_else(|| Error::NoKey(earlier_key()))?.into(),
                    "SET idle_in_transaction_session_timeout = '15s'; SET client_min_messages = warning",
                )
            }
            _ => return Err(Error::Scheme),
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
        let vault = unlock(&pool, key.unwrap_or(&usual_key), key.is_none()).await?;
        Ok(Self { pool, vault, listen_url: (!is_sqlite).then_some(url) })
    }

    pub async fn listen(&self) -> Option<PgListener> {
        let mut listener = PgListener::connect(self.listen_url.as_ref()?).await.ok()?;
        listener.listen(CHANNEL).await.ok().map(|()| listener)
    }

    pub fn is_remote(&self) -> bool {
        self.listen_url.is_some()
    }

    /// With `reads_all`, it also finds records that were put in without a new revision.
    pub async fn news(&self, known: &Position, reads_all: bool) -> Result<News, Error> {
        self.read(&mut *self.pool.acquire().await?, known, reads_all).await
    }

    /// Starts a write, once no other replica is in one. Returns what happened before it.
    pub async fn begin(
        &self,
        known: &Position,
    ) -> Result<(Transaction<'static, Any>, News), Error> {
        let mut transaction = self.pool.begin().await?;
        transaction.execute("UPDATE head SET revision = revision").await?;
        let news = self.read(&mut transaction, known, false).await?;
        Ok((transaction, news))
    }

    /// Returns once `records` are on disk.
    pub async fn commit(
        &self,
        mut transaction: Transaction<'static, Any>,
        known: &Position,
        records: Vec<(Id, Option<Record>)>,
    ) -> Result<News, Error> {
        let (revision, mut rows) = (known.revision + 1, Vec::new());
        for (id @ (kind, name), record) in &records {
            let text = record
                .as_ref()
                .map(|it| serde_json::to_string(it).expect("a record has only string keys"));
            let sealed =
                text.map(|it| self.vault.seal(&format!("{kind}/{name}"), &it)).unwrap_or_default();
            let put = "INSERT INTO records VALUES ($1, $2, $3, $4)
                       ON CONFLICT (kind, name) DO UPDATE SET revision = excluded.revision, sealed = excluded.sealed";
            transaction
                .execute(sqlx::query(put).bind(kind).bind(name).bind(revision).bind(&sealed))
                .await?;
            rows.push(Row { id: id.clone(), revision, sealed });
        }
        transaction.execute(sqlx::query("UPDATE head SET revision = $1").bind(revision)).await?;
        if revision % MEMORY == 0 {
            for forget in [
                "DELETE FROM records WHERE sealed = '' AND revision <= $1",
                "UPDATE head SET horizon = $1",
            ] {
                transaction.execute(sqlx::query(forget).bind(revision - MEMORY)).await?;
            }
        }
        if self.is_remote() {
            transaction.execute("NOTIFY chancery").await?;
        }
        transaction.commit().await?;
        Ok(News { position: known.after(revision, &rows), is_reread: false, records })
    }

    async fn read(
        &self,
        connection: &mut AnyConnection,
        known: &Position,
        reads_all: bool,
    ) -> Result<News, Error> {
        if !reads_all {
            let (revision, horizon, rows) = self.rows(connection, known.newest_written()).await?;
            if horizon <= known.revision && known.is_continued_by(&rows) {
                let records = self.unseal(known, &rows)?;
                return Ok(News {
                    position: known.after(revision, &rows),
                    is_reread: false,
                    records,
                });
            }
        }
        let (revision, _, rows) = self.rows(connection, 0).await?;
        let (mut records, present) =
            (self.unseal(known, &rows)?, BTreeSet::from_iter(rows.iter().map(|it| &it.id)));
        records.extend(
            known.records().filter(|it| !present.contains(it)).map(|it| (it.clone(), None)),
        );
        let is_reread = !records.is_empty();
        Ok(News { position: Position::default().after(revision, &rows), is_reread, records })
    }

    /// The head's revision and horizon, and the rows from a revision on. It is one statement, so
    /// that it sees one state.
    async fn rows(
        &self,
        connection: &mut AnyConnection,
        from: i64,
    ) -> Result<(i64, i64, Vec<Row>), Error> {
        // `pg_dump` drops indexes first and makes them last, after all rows. A dump that is loaded
        // into a store which was made meanwhile adds a second row to `head`.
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
            "it lacks the row of head, or the index records_by_revision",
        ))?;
        // Every commit leaves a row with its revision.
        if newest.unwrap_or(0) != revision {
            return Err(Error::Incomplete(
                "the tables head and records are of different revisions",
            ));
        }
        let rows = joined.into_iter().filter_map(|(.., kind, name, revision, sealed)| {
            Some(Row { id: (kind?, name?), revision: revision?, sealed: sealed? })
        });
        Ok((revision, horizon, rows.collect()))
    }

    /// Those of `rows` that differ from what is `known`.
    fn unseal(&self, known: &Position, rows: &[Row]) -> Result<Vec<(Id, Option<Record>)>, Error> {
        let each = rows.iter().filter(|it| !known.has(it)).map(|Row { id, sealed, .. }| {
            let label = format!("{}/{}", id.0, id.1);
            let open = || {
                let record =
                    self.vault.open(&label, sealed).and_then(|it| serde_json::from_slice(&it).ok());
                record.ok_or(Error::Damaged(label.clone()))
            };
            Ok((id.clone(), (!sealed.is_empty()).then(open).transpose()?))
        });
        each.collect()
    }
}

/// Each connection first runs `setup`, which holds no user's text.
async fn connect(url: &str, setup: String) -> sqlx::Result<AnyPool> {
    let options =
        AnyPoolOptions::new().max_connections(MAX_CONNECTIONS).acquire_timeout(CONNECT_LIMIT);
    let options = options.after_connect(move |connection, _| {
        let setup = AssertSqlSafe(setup.clone());
        Box::pin(async move { connection.execute(setup).await.map(drop) })
    });
    options.connect(url).await
}

/// Tables that are missing under a running replica are being restored. Were they made anew, all
/// replicas would take the empty store for the truth.
async fn require_no_restore(pool: &AnyPool) -> Result<(), Error> {
    let ask = async |statement| sqlx::query_scalar::<_, bool>(statement).fetch_one(pool).await;
    let has_replicas = format!(
        "SELECT EXISTS (SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = database
         WHERE datname = current_database() AND locktype = 'advisory'
         AND classid = {REPLICA_LOCK} AND objid = hashtext(current_setting('search_path'))::oid)"
    );
    // In this order, since a replica takes the lock only once the tables are made.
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
        MigrateError::VersionMissing(version) => Error::Newer(version),
        other => Error::Migration(other),
    })
}

fn earlier_key() -> PathBuf {
    let name = Path::new("chancery-store.key");
    name.canonicalize().unwrap_or(name.into())
}

/// Makes a file that only its owner can read, unless there is one. Returns its URL.
fn create(path: &Path) -> std::io::Result<String> {
    let path = std::path::absolute(path)?;
    path.parent().map(std::fs::create_dir_all).transpose()?;
    File::options().append(true).create(true).mode(0o600).open(&path)?;
    let escaped = path.as_os_str().as_encoded_bytes().iter().map(|&byte| match byte {
        b'/' | b'.' => char::from(byte).into(),
        _ => format!("%{byte:02x}"),
    });
    Ok(format!("sqlite://{}", escaped.collect::<String>()))
}

/// Gets the key that the store was first opened with. If it has none, one `may_be_made`.
async fn unlock(pool: &AnyPool, file: &Path, may_be_made: bool) -> Result<Vault, Error> {
    let blame = |cause: String| Error::Key { file: file.into(), cause };
    let stored = async || {
        sqlx::query_scalar::<_, String>("SELECT key_check FROM head").fetch_one(pool).await
    };
    if may_be_made && stored().await?.is_empty() {
        Vault::make_key(file).map_err(|it| blame(it.to_string()))?;
    }
    let vault =
        Vault::load(file).map_err(|cause| blame(format!("{cause}; --store-key names the file")))?;
    let claim = sqlx::query("UPDATE head SET key_check = $1 WHERE key_check = ''")
        .bind(vault.seal(KEY_CHECK, ""));
    pool.execute(claim).await?;
    match vault.open(KEY_CHECK, &stored().await?) {
        Some(_) => Ok(vault),
        None => Err(blame("the store was encrypted with another".into())),
    }
}
