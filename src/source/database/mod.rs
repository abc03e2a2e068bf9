//! Reads objects from the store of `serve --store`.

pub(crate) mod cache;
pub(crate) mod encryption;
pub(crate) mod position;
pub(crate) mod sql;

pub(crate) mod records;
use std::{path::Path, sync::Arc};

pub(crate) use cache::Ledger;

use super::Feed;
use crate::resource::Catalog;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("--store must be sqlite:PATH or postgres://...")]
    Scheme,
    #[error("the store does not answer")]
    Database(#[from] sqlx::Error),
    #[error(
        "the store has schema version {0}, which only a newer Chancery knows; it is left as it is"
    )]
    Newer(i64),
    #[error("cannot bring the store's schema up to date")]
    Migration(#[source] sqlx::migrate::MigrateError),
    #[error("cannot use the key in {}: {cause}", file.display())]
    Key { file: std::path::PathBuf, cause: String },
    #[error(
        "PostgreSQL needs --store-key FILE, since its data cannot be read without that key. An \
         earlier Chancery kept it in its working folder, as {}: keep that file safe, and name it. \
         For a new store, make one with `openssl rand -base64 32`",
        .0.display()
    )]
    NoKey(std::path::PathBuf),
    #[error("the store is incomplete, as during a restore: {0}")]
    Incomplete(&'static str),
    #[error("{0} in the store is damaged")]
    Damaged(String),
}

impl Error {
    pub fn in_full(&self) -> String {
        std::error::Error::source(self).map_or(self.to_string(), |cause| format!("{self}: {cause}"))
    }
}

/// Opens the store, and feeds all that it holds.
pub(crate) async fn open(
    url: &str,
    key: Option<&Path>,
    catalog: Catalog,
    feed: Feed,
) -> Result<Arc<Ledger>, Error> {
    Ledger::open(sql::Database::open(url, key).await?, catalog, feed).await
}
