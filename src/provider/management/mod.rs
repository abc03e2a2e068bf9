//! The management API, and the store that keeps what it is given.
//!
//! ```text
//! access ─► objects, keys ─► ledger ─► database (sealed by the vault)
//!                              │ ▲
//!                              ▼ │ what would this change? has it arrived?
//!                             inbox
//! ```

mod access;
mod collection;
mod credentials;
mod database;
mod history;
mod keys;
mod last_good;
mod ledger;
mod objects;
#[cfg(test)]
mod openapi;
mod position;
mod reply;
mod vault;

use std::{path::Path, sync::Arc};

pub(crate) use access::{Callers, Users};
use axum::{
    Router,
    extract::{DefaultBodyLimit, Request},
    http::{HeaderValue, StatusCode, header::CONTENT_TYPE},
    middleware::{self, Next},
    response::Response,
    routing::{get, post, put},
};
pub(crate) use ledger::Ledger;
use reply::Failure;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::sync::CancellationToken;

use super::{Feed, Outcome};
use crate::resource::Catalog;

const PREFIX: &str = "/api/management/v1";
const MAX_BODY: usize = 1 << 20;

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
    #[error("cannot use the users in {}: {cause}", file.display())]
    Users { file: std::path::PathBuf, cause: String },
}

impl Error {
    fn in_full(&self) -> String {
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
    Ledger::open(database::Database::open(url, key).await?, catalog, feed).await
}

/// What each request can reach.
#[derive(Clone)]
struct Service {
    ledger: Arc<Ledger>,
    callers: Callers,
    outcome: watch::Receiver<Option<Outcome>>,
}

pub(crate) async fn serve(
    listener: TcpListener,
    ledger: Arc<Ledger>,
    callers: Callers,
    outcome: watch::Receiver<Option<Outcome>>,
    stop: CancellationToken,
) -> std::io::Result<()> {
    tokio::spawn(stop.clone().run_until_cancelled_owned(ledger.clone().follow()));
    tokio::spawn(
        stop.clone().run_until_cancelled_owned(history::keep(ledger.clone(), outcome.clone())),
    );
    tokio::spawn(
        stop.clone().run_until_cancelled_owned(last_good::keep(ledger.clone(), outcome.clone())),
    );
    let service = Service { ledger, callers, outcome };
    let routes = Router::new()
        .route("/{collection}", get(objects::list).post(objects::create))
        .route(
            "/{collection}/{name}",
            get(objects::read).put(objects::replace).delete(objects::delete),
        )
        .route("/{collection}/{name}/api-keys", get(keys::list).post(keys::create))
        .route("/{collection}/{name}/api-keys/{key}", put(keys::replace).delete(keys::revoke))
        .route("/{collection}/{name}/api-keys/{key}/regenerate", post(keys::regenerate))
        .route_layer(middleware::from_fn_with_state(service.clone(), access::admit))
        .route(
            "/openapi.json",
            get(async || ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"))),
        );
    let router = Router::new()
        .nest(PREFIX, routes.clone())
        .merge(routes)
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "there is no such path"))
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "the path does not take this method")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(middleware::from_fn(wrap));
    axum::serve(
        listener,
        router.with_state(service).into_make_service_with_connect_info::<access::Ends>(),
    )
    .with_graceful_shutdown(stop.cancelled_owned())
    .await
}

/// Gives each answer its headers. A request runs to its end even if its caller hangs up, so that
/// no write is left half way between the store and the proxies.
async fn wrap(request: Request, next: Next) -> Response {
    let given = request.headers().get("x-correlation-id").cloned();
    let id = given.or(HeaderValue::try_from(&vault::random_hex()[..32]).ok());
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let mut response = tokio::spawn(next.run(request)).await.expect("no handler panics");
    if !method.is_safe() {
        let user = response.extensions().get::<access::Caller>().map(|it| it.name.as_str());
        tracing::info!(%method, path, status = response.status().as_u16(), user, "management API");
    }
    let headers = response.headers_mut();
    headers.extend(id.map(|id| (axum::http::HeaderName::from_static("x-correlation-id"), id)));
    headers.insert("cache-control", HeaderValue::from_static("no-store"));
    if !path.starts_with(PREFIX) {
        headers.insert("deprecation", HeaderValue::from_static("true"));
    }
    response
}
