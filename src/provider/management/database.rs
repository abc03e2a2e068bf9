//! SQLite or PostgreSQL, as a numbered sequence of changes to sealed records.

use std::{
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{
    Any, AnyConnection, AnyPool, Executor, SqlSafeStr, Transaction,
    any::AnyPoolOptions,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    postgres::PgListener,
};

use super::{Error, vault::Vault};

/// A released one is never edited: its checksum is in every store.
const MIGRATIONS: [(&str, &str); 1] = [("records", include_str!("migrations/1.sql"))];
const CHANNEL: &str = "chancery";
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// For how many revisions a deletion is remembered.
const MEMORY: i64 = 10_000;
const KEY_CHECK: &str = "key";

/// A kind, and a name within it.
pub(super) type Id = (String, String);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub body: Value,
    pub created: Timestamp,
    pub updated: Timestamp,
    pub generation: i64,
}

/// What has happened since some revision.
pub(super) struct News {
    pub revision: i64,
    /// Whether these are all records, so that any other is gone.
    pub is_all: bool,
    pub records: Vec<(Id, Option<Record>)>,
}

pub(super) struct Database {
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
                    "chancery-store.key".into(),
                    "SET idle_in_transaction_session_timeout = '15s'; SET client_min_messages = warning",
                )
            }
            _ => return Err(Error::Scheme),
        };
        let options = AnyPoolOptions::new().max_connections(2).acquire_timeout(CONNECT_LIMIT);
        let options = options.after_connect(move |connection, _| {
            Box::pin(async move { connection.execute(setup).await.map(drop) })
        });
        let (pool, is_sqlite) = (options.connect(&url).await?, url.starts_with("sqlite"));

        let migrations = MIGRATIONS.into_iter().zip(1..).map(|((name, sql), version)| {
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        });
        Migrator::with_migrations(migrations.collect()).run(&pool).await.map_err(|error| {
            match error {
                MigrateError::VersionMissing(version) => Error::Newer(version),
                other => Error::Migration(other),
            }
        })?;
        if is_sqlite {
            pool.execute("PRAGMA journal_mode = WAL").await?;
        }
        let vault = unlock(&pool, key.unwrap_or(&usual_key), key.is_none()).await?;
        Ok(Self { pool, vault, listen_url: (!is_sqlite).then_some(url) })
    }

    pub async fn listen(&self) -> Option<PgListener> {
        let mut listener = PgListener::connect(self.listen_url.as_ref()?).await.ok()?;
        listener.listen(CHANNEL).await.ok().map(|()| listener)
    }

    pub async fn news(&self, since: i64) -> Result<News, Error> {
        self.read(&mut *self.pool.acquire().await?, since).await
    }

    /// Starts a write, once no other replica is in one. Returns what happened before it.
    pub async fn begin(&self, since: i64) -> Result<(Transaction<'static, Any>, News), Error> {
        let mut transaction = self.pool.begin().await?;
        transaction.execute("UPDATE head SET revision = revision").await?;
        let news = self.read(&mut transaction, since).await?;
        Ok((transaction, news))
    }

    /// Returns once `news` are on disk.
    pub async fn commit(
        &self,
        mut transaction: Transaction<'static, Any>,
        news: &News,
    ) -> Result<(), Error> {
        for ((kind, name), record) in &news.records {
            let text = record
                .as_ref()
                .map(|it| serde_json::to_string(it).expect("a record has only string keys"));
            let sealed =
                text.map(|it| self.vault.seal(&format!("{kind}/{name}"), &it)).unwrap_or_default();
            let put = "INSERT INTO records VALUES ($1, $2, $3, $4)
                       ON CONFLICT (kind, name) DO UPDATE SET revision = excluded.revision, sealed = excluded.sealed";
            transaction
                .execute(sqlx::query(put).bind(kind).bind(name).bind(news.revision).bind(sealed))
                .await?;
        }
        transaction
            .execute(sqlx::query("UPDATE head SET revision = $1").bind(news.revision))
            .await?;
        if news.revision % MEMORY == 0 {
            for forget in [
                "DELETE FROM records WHERE sealed = '' AND revision <= $1",
                "UPDATE head SET horizon = $1",
            ] {
                transaction.execute(sqlx::query(forget).bind(news.revision - MEMORY)).await?;
            }
        }
        if self.listen_url.is_some() {
            transaction.execute("NOTIFY chancery").await?;
        }
        Ok(transaction.commit().await?)
    }

    /// One statement, so that it sees one state.
    async fn read(&self, connection: &mut AnyConnection, since: i64) -> Result<News, Error> {
        let changed = "SELECT head.revision, horizon, kind, name, sealed FROM head LEFT JOIN records
                       ON records.revision > CASE WHEN horizon > $1 OR head.revision < $1 THEN 0 ELSE $1 END";
        type Row = (i64, i64, Option<String>, Option<String>, Option<String>);
        let rows: Vec<Row> = sqlx::query_as(changed).bind(since).fetch_all(connection).await?;
        let &(revision, horizon, ..) =
            rows.first().ok_or_else(|| Error::Damaged("the head".into()))?;
        let records = rows
            .into_iter()
            .filter_map(|(_, _, kind, name, sealed)| Some((kind?, name?, sealed?)))
            .map(|(kind, name, sealed)| {
                let label = format!("{kind}/{name}");
                let open = || {
                    self.vault
                        .open(&label, &sealed)
                        .and_then(|it| serde_json::from_slice(&it).ok())
                        .ok_or(Error::Damaged(label.clone()))
                };
                Ok(((kind, name), (!sealed.is_empty()).then(open).transpose()?))
            });
        // A revision below ours is that of a backup that has been restored.
        Ok(News {
            revision,
            is_all: horizon > since || revision < since,
            records: records.collect::<Result<_, Error>>()?,
        })
    }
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
