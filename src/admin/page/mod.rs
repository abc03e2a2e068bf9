//! The status page on the admin address. See [`routes`].
//!
//! The server renders the whole page ([`render`]), so it works without JavaScript. `page.js`
//! refreshes it whenever `/changes` sends a server-sent event.

mod render;

use std::convert::Infallible;

use axum::{
    Router,
    extract::{Query, State},
    response::{
        Html, IntoResponse, Sse,
        sse::{Event, KeepAlive},
    },
    routing::get,
};
use futures_util::StreamExt;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use serde::Deserialize;
use tokio::task::block_in_place;

use super::Admin;
use crate::{
    inspect,
    inspect::{pb, topology, topology::Node},
};

/// The Content-Security-Policy. If markup ever gets through unescaped, it cannot run or load
/// anything.
const CSP: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// How many items of each list are shown by default.
const DEFAULT_ROWS: usize = 25;
const MAX_ROWS: usize = 500;

/// The page's query parameters: the filter for the tree, and the request to explain.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    filter: String,
    rows: Option<usize>,
    method: String,
    url: String,
    /// One `Name: value` per line.
    headers: String,
}

/// The data from which the page is rendered.
struct Page {
    form: Form,
    rows: usize,
    is_serving: bool,
    problems: Vec<pb::Step>,
    gateways: Vec<Node>,
    proxies: Vec<pb::Proxy>,
    explanation: Option<Result<pb::Explanation, String>>,
}

pub(super) fn routes() -> Router<Admin> {
    let asset = |media: &'static str, text: &'static str| {
        get(async move || ([(CONTENT_TYPE, media), (CACHE_CONTROL, "no-cache")], text))
    };
    Router::new()
        .route("/", get(page))
        .route("/changes", get(changes))
        .route("/page.css", asset("text/css; charset=utf-8", include_str!("page.css")))
        .route("/page.js", asset("text/javascript; charset=utf-8", include_str!("page.js")))
}

async fn page(State(admin): State<Admin>, Query(form): Query<Form>) -> impl IntoResponse {
    let request = pb::ExplainRequest {
        url: form.url.clone(),
        method: form.method.trim().into(),
        headers: form
            .headers
            .lines()
            .filter(|it| !it.trim().is_empty())
            .map(|it| it.trim().into())
            .collect(),
        fleet: String::new(),
    };
    let explanation = match form.url.trim() {
        "" => None,
        _ => Some(admin.explain(&request).await.map_err(|it| it.message().into())),
    };
    let gateways = admin.with_model(topology::gateways).await;
    let html = block_in_place(|| {
        let (is_serving, mut gateways) = (gateways.is_ok(), gateways.unwrap_or_default());
        Node::filter_by_text(&mut gateways, &form.filter.trim().to_lowercase());
        Node::sort_by_health(&mut gateways);
        let mut proxies = admin.proxies();
        proxies.sort_by_key(|it| it.state == "in sync");
        let (rows, problems) = (
            form.rows.unwrap_or(DEFAULT_ROWS).clamp(1, MAX_ROWS),
            inspect::problems(&admin.view()),
        );
        render::page(&Page { form, rows, is_serving, problems, gateways, proxies, explanation })
            .into_string()
    });
    (
        [
            (CONTENT_SECURITY_POLICY, CSP),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CACHE_CONTROL, "no-store"),
        ],
        Html(html),
    )
}

async fn changes(State(admin): State<Admin>) -> impl IntoResponse {
    let events = admin.changes().map(|()| Ok::<_, Infallible>(Event::default().data("changed")));
    Sse::new(events).keep_alive(KeepAlive::default())
}
