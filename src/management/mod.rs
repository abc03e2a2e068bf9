//! The management API, and the store that keeps what it is given.
//!
//! ```text
//! access ─► objects, keys ─► ledger ─► database (sealed by the vault)
//!                              │ ▲
//!                              ▼ │ what would this change? has it arrived?
//!                             inbox
//! ```

mod access;
mod api_keys;
mod collection;
mod credentials;
mod objects;
#[cfg(test)]
mod openapi;
mod reply;

use std::sync::Arc;

pub(crate) use access::{Callers, Users};
use axum::{
    Router,
    extract::{DefaultBodyLimit, Request},
    http::{HeaderValue, StatusCode, header::CONTENT_TYPE},
    middleware::{self, Next},
    response::Response,
    routing::{get, post, put},
};
use reply::Failure;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::sync::CancellationToken;

use crate::{
    reconcile::{
        Outcome,
        database::{history, last_good},
    },
    source::database::{Ledger, encryption},
};

const PREFIX: &str = "/api/management/v1";
const MAX_BODY: usize = 1 << 20;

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
        .route("/{collection}/{name}/api-keys", get(api_keys::list).post(api_keys::create))
        .route(
            "/{collection}/{name}/api-keys/{key}",
            put(api_keys::replace).delete(api_keys::revoke),
        )
        .route("/{collection}/{name}/api-keys/{key}/regenerate", post(api_keys::regenerate))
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
