//! The management API: an HTTP server that creates, reads, replaces and deletes APIs, their keys
//! and secrets in the store. [`serve`] runs it.
//!
//! ```text
//! access ─► objects, api_keys ─► RecordCache ─► database (encrypted by RecordCipher)
//!                                   │ ▲
//!                                   ▼ │ dry run before a write, await delivery after it
//!                                UpdateQueue
//! ```
//!
//! `access` authenticates the caller, and `collection` says which roles may use each collection.
//! `objects` and `api_keys` have the handlers, `credentials` hides secrets in responses, and
//! `reply` has the body and error types. `openapi` generates `openapi.json` in a test.

mod access;
mod api_keys;
mod collection;
mod credentials;
mod objects;
#[cfg(test)]
mod openapi;
mod reply;

use std::sync::Arc;

pub(crate) use access::{AuthMode, Users};
use axum::{
    Router,
    extract::{DefaultBodyLimit, Request},
    http::{HeaderValue, StatusCode, header::CONTENT_TYPE},
    middleware::{self, Next},
    response::Response,
    routing::{get, post, put},
};
use reply::ErrorResponse;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::sync::CancellationToken;

use crate::{
    reconcile::{
        DesiredState,
        database::{history, last_good},
    },
    source::database::{RecordCache, encryption},
};

const PREFIX: &str = "/api/management/v1";
const MAX_BODY: usize = 1 << 20;

/// The state that all request handlers share.
#[derive(Clone)]
struct ServerState {
    cache: Arc<RecordCache>,
    auth_mode: AuthMode,
    desired_state: watch::Receiver<Option<DesiredState>>,
}

/// Serves the management API until `stop` is cancelled. Also starts the tasks that follow changes
/// in the store, and that save edge hosting records and last good versions to it.
pub(crate) async fn serve(
    listener: TcpListener,
    cache: Arc<RecordCache>,
    auth: AuthMode,
    desired_state: watch::Receiver<Option<DesiredState>>,
    stop: CancellationToken,
) -> std::io::Result<()> {
    tokio::spawn(stop.clone().run_until_cancelled_owned(cache.clone().watch_database()));
    tokio::spawn(
        stop.clone().run_until_cancelled_owned(history::run(cache.clone(), desired_state.clone())),
    );
    tokio::spawn(
        stop.clone()
            .run_until_cancelled_owned(last_good::run(cache.clone(), desired_state.clone())),
    );
    let service = ServerState { cache, auth_mode: auth, desired_state };
    let routes = Router::new()
        .route("/{collection}", get(objects::list).post(objects::create))
        .route(
            "/{collection}/{name}",
            get(objects::read).put(objects::replace).delete(objects::delete),
        )
        .route("/{collection}/{name}/api-keys", get(api_keys::list).post(api_keys::create))
        .route(
            "/{collection}/{name}/api-keys/{key}",
            put(api_keys::replace).delete(api_keys::revoke),
        )
        .route("/{collection}/{name}/api-keys/{key}/regenerate", post(api_keys::regenerate))
        .route_layer(middleware::from_fn_with_state(service.clone(), access::authenticate))
        .route(
            "/openapi.json",
            get(async || ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"))),
        );
    let router = Router::new()
        .nest(PREFIX, routes.clone())
        .merge(routes)
        .fallback(async || ErrorResponse::new(StatusCode::NOT_FOUND, "there is no such path"))
        .method_not_allowed_fallback(async || {
            ErrorResponse::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this method is not allowed for this path",
            )
        })
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(middleware::from_fn(log_and_add_headers));
    axum::serve(
        listener,
        router
            .with_state(service)
            .into_make_service_with_connect_info::<access::ConnectionAddresses>(),
    )
    .with_graceful_shutdown(stop.cancelled_owned())
    .await
}

/// Middleware that logs writes and adds the common response headers. It runs the handler in its own
/// task, so that a client that disconnects cannot leave a write stored but not sent to the proxies.
async fn log_and_add_headers(request: Request, next: Next) -> Response {
    let given = request.headers().get("x-correlation-id").cloned();
    let id = given.or(HeaderValue::try_from(&encryption::random_hex()[..32]).ok());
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
