//! The status page. The server renders all of it, and it works without its script.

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

/// Should any markup get through unescaped, it could run and load nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// How many items of each list are shown at first.
const ROWS: usize = 25;
const MOST_ROWS: usize = 500;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    filter: String,
    rows: Option<usize>,
    method: String,
    url: String,
    /// One to a line.
    headers: String,
}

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
    let gateways = admin.look(topology::gateways).await;
    let html = block_in_place(|| {
        let (is_serving, mut gateways) = (gateways.is_ok(), gateways.unwrap_or_default());
        Node::keep(&mut gateways, &form.filter.trim().to_lowercase());
        Node::sort(&mut gateways);
        let mut proxies = admin.proxies();
        proxies.sort_by_key(|it| it.state == "in sync");
        let (rows, problems) =
            (form.rows.unwrap_or(ROWS).clamp(1, MOST_ROWS), inspect::problems(&admin.view()));
        render::page(&Page { form, rows, is_serving, problems, gateways, proxies, explanation })
            .into_string()
    });
    (
        [
            (CONTENT_SECURITY_POLICY, POLICY),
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
