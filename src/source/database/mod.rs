//! Reads and writes the store: the SQLite or PostgreSQL database of `serve --store`.
//!
//! - [`sql`] talks to the database, and encrypts each record with [`encryption`].
//! - [`position`] tracks how far this replica has read.
//! - [`cache`] has the [`RecordCache`], which the rest of Chancery uses. It keeps all records in
//!   memory and sends their objects to the pipeline.
//! - [`records`] defines the records that are not manifests, such as API keys.

pub(crate) mod cache;
pub(crate) mod encryption;
pub(crate) mod position;
pub(crate) mod sql;

pub(crate) mod records;
use std::{path::Path, sync::Arc};

pub(crate) use cache::RecordCache;

use super::UpdateSender;
use crate::resource::Catalog;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("--store must be sqlite:PATH or postgres://...")]
    UnknownScheme,
    #[error("the store does not answer")]
    Database(#[from] sqlx::Error),
    #[error(
        "the store has schema version {0}, which needs a newer Chancery; the store was not modified"
    )]
    SchemaTooNew(i64),
    #[error("cannot bring the store's schema up to date")]
    Migration(#[source] sqlx::migrate::MigrateError),
    #[error("cannot use the key in {}: {cause}", file.display())]
    Key { file: std::path::PathBuf, cause: String },
    #[error(
        "a PostgreSQL store needs --store-key FILE, the key that encrypts its data. Earlier \
         versions of Chancery kept the key in their working folder, as {}: back up that file and \
         pass it to --store-key. For a new store, generate a key with `openssl rand -base64 32`",
        .0.display()
    )]
    NoKey(std::path::PathBuf),
    #[error("the store is incomplete, perhaps because it is being restored: {0}")]
    Incomplete(&'static str),
    #[error("the record {0} in the store is damaged: it cannot be decrypted or parsed")]
    Damaged(String),
}

impl Error {
    /// The error's message, followed by the message of its direct cause.
    pub fn with_cause(&self) -> String {
        std::error::Error::source(self).map_or(self.to_string(), |cause| format!("{self}: {cause}"))
    }
}

/// Opens the store, and sends all of its objects to `updates`.
pub(crate) async fn open(
    url: &str,
    key: Option<&Path>,
    catalog: Catalog,
    updates: UpdateSender,
) -> Result<Arc<RecordCache>, Error> {
    RecordCache::open(sql::Database::open(url, key).await?, catalog, updates).await
}
