//! The read-only server on `--admin-address`.
//!
//! [`Admin`] serves the admin gRPC service ([`grpc`]), CSDS ([`csds`]), Prometheus metrics
//! ([`metrics`]) and the status page ([`page`]) on one port, behind [`authorize`]. The reports
//! themselves are computed in [`inspect`].

mod csds;
mod grpc;
mod metrics;
mod page;

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use futures_util::{Stream, StreamExt, stream};
use http::{StatusCode, header, uri::Authority};
use tokio::{net::TcpListener, sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;
use tonic::{Status, transport::Server};

use crate::{
    inspect::{self, pb},
    pipeline::{Inspector, Model, StatusView},
    xds::{self, Access, Ads, Caller},
};

/// How often to poll for changes, and so the shortest time between two updates to a watcher.
const WATCH_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The state that all admin handlers share.
#[derive(Clone)]
pub(crate) struct Admin {
    pub view: watch::Receiver<StatusView>,
    /// `None` until the first snapshot has been built.
    pub ads: watch::Receiver<Option<Arc<Ads>>>,
    pub inspector: Inspector,
    pub stop: CancellationToken,
}

impl Admin {
    pub async fn serve(
        self,
        listener: TcpListener,
        access: Access,
    ) -> Result<(), tonic::transport::Error> {
        let pages = page::routes().route("/metrics", get(metrics::scrape)).with_state(self.clone());
        let routes = grpc::routes(&self)
            .merge(pages)
            .layer(middleware::from_fn_with_state(access.clone(), authorize));
        self.run(routes, listener, access).await
    }

    /// Serves only `/metrics`, without authentication, for `--metrics-address`.
    pub async fn serve_metrics(self, listener: TcpListener) -> Result<(), tonic::transport::Error> {
        let routes = Router::new().route("/metrics", get(metrics::scrape)).with_state(self.clone());
        self.run(routes, listener, Access::Open).await
    }

    async fn run(
        &self,
        routes: Router,
        listener: TcpListener,
        access: Access,
    ) -> Result<(), tonic::transport::Error> {
        Server::builder()
            .accept_http1(true)
            .add_routes(routes.into())
            .serve_with_incoming_shutdown(xds::connections(listener, access), self.stop.cancelled())
            .await
    }

    fn view(&self) -> StatusView {
        self.view.borrow().clone()
    }

    fn ads(&self) -> Result<Arc<Ads>, Status> {
        let waiting = "nothing is served until every source can be read";
        self.ads.borrow().clone().ok_or_else(|| Status::failed_precondition(waiting))
    }

    fn proxies(&self) -> Vec<pb::Proxy> {
        self.ads().map(|ads| inspect::proxies(&ads)).unwrap_or_default()
    }

    /// Runs a function on the pipeline's model. Fails until the first snapshot has been built.
    async fn with_model<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Model) -> T + Send + 'static,
    ) -> Result<T, Status> {
        self.ads()?;
        self.inspector.inspect(look).await.ok_or_else(|| Status::unavailable("shutting down"))
    }

    async fn explain(&self, request: &pb::ExplainRequest) -> Result<pb::Explanation, Status> {
        let request = inspect::Request::parse(request).map_err(Status::invalid_argument)?;
        self.with_model(move |model| inspect::explain(model, &request)).await
    }

    /// Yields once immediately, and then after each change to status, proxies or snapshots. It
    /// polls, because an ACK wakes only the pipeline and the links to other replicas.
    fn changes(&self) -> impl Stream<Item = ()> + use<> {
        let changes = stream::unfold((self.clone(), None), async |(this, seen)| {
            loop {
                if seen.is_some() {
                    sleep(WATCH_POLL_INTERVAL).await;
                }
                let StatusView { statuses, source_status } = this.view();
                let now = Some((
                    statuses,
                    source_status,
                    this.proxies(),
                    this.ads().map(|it| it.fleets()).ok(),
                ));
                if now != seen {
                    return Some(((), (this, now)));
                }
            }
        });
        changes.take_until(self.stop.clone().cancelled_owned())
    }
}

/// Middleware that rejects callers who are not admins, and requests made through DNS rebinding.
async fn authorize(State(access): State<Access>, request: Request, next: Next) -> Response {
    let is_grpc = request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
    let is_local = matches!(access, Access::Local(_));
    // On loopback, any user may read `/metrics`: a scraper runs as its own user, and
    // `--metrics-address` would show the same data to anyone.
    let is_open = is_local && request.uri().path() == "/metrics";
    match Caller::of(request.extensions())
        .and_then(|it| if is_open { Ok(()) } else { it.check_admin() })
    {
        Err(status) if is_grpc => status.into_http(),
        Err(status) => (StatusCode::FORBIDDEN, format!("{}\n", status.message())).into_response(),
        // Block DNS rebinding, in which a web page points its own hostname at loopback.
        Ok(()) if is_local && !host_is_localhost_or_ip(&request) => (
            StatusCode::FORBIDDEN,
            "on loopback, the Host header must be localhost or an IP address\n",
        )
            .into_response(),
        Ok(()) => next.run(request).await,
    }
}

/// Whether the Host header is `localhost`, an IP address, or absent. An absent header is safe:
/// browsers use HTTP/2 only over TLS, so on this plaintext port they always send it.
fn host_is_localhost_or_ip(request: &Request) -> bool {
    request.headers().get(header::HOST).is_none_or(|host| {
        Authority::try_from(host.as_bytes()).is_ok_and(|it| {
            it.host().eq_ignore_ascii_case("localhost")
                || it.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        })
    })
}
