//! The admin address: the gRPC service of `proto/`, CSDS, metrics and the status page. Nothing
//! here changes anything.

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
    pipeline::{Inspector, Model, View},
    xds::{self, Access, Ads, Caller},
};

/// The least time between two updates to a watcher.
const PACE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct Admin {
    pub view: watch::Receiver<View>,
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
            .layer(middleware::from_fn_with_state(access.clone(), guard));
        self.run(routes, listener, access).await
    }

    /// For a scraper that has no credentials.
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

    fn view(&self) -> View {
        self.view.borrow().clone()
    }

    fn ads(&self) -> Result<Arc<Ads>, Status> {
        let waiting = "nothing is served until every source can be read";
        self.ads.borrow().clone().ok_or_else(|| Status::failed_precondition(waiting))
    }

    fn proxies(&self) -> Vec<pb::Proxy> {
        self.ads().map(|ads| inspect::proxies(&ads)).unwrap_or_default()
    }

    async fn look<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Model) -> T + Send + 'static,
    ) -> Result<T, Status> {
        self.ads()?;
        self.inspector.look(look).await.ok_or_else(|| Status::unavailable("shutting down"))
    }

    async fn explain(&self, request: &pb::ExplainRequest) -> Result<pb::Explanation, Status> {
        let request = inspect::Request::parse(request).map_err(Status::invalid_argument)?;
        self.look(move |model| inspect::explain(model, &request)).await
    }

    /// Yields at once, and then after any change. It polls, since a proxy's progress wakes nobody.
    fn changes(&self) -> impl Stream<Item = ()> + use<> {
        let changes = stream::unfold((self.clone(), None), async |(this, seen)| {
            loop {
                if seen.is_some() {
                    sleep(PACE).await;
                }
                let View { rows, survey } = this.view();
                let now =
                    Some((rows, survey, this.proxies(), this.ads().map(|it| it.fleets()).ok()));
                if now != seen {
                    return Some(((), (this, now)));
                }
            }
        });
        changes.take_until(self.stop.clone().cancelled_owned())
    }
}

async fn guard(State(access): State<Access>, request: Request, next: Next) -> Response {
    let is_grpc = request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
    let is_local = matches!(access, Access::Local(_));
    // A scraper runs as a user of its own, and `--metrics-address` shows the same to anyone.
    let is_open = is_local && request.uri().path() == "/metrics";
    match Caller::of(request.extensions())
        .and_then(|it| if is_open { Ok(()) } else { it.check_admin() })
    {
        Err(status) if is_grpc => status.into_http(),
        Err(status) => (StatusCode::FORBIDDEN, format!("{}\n", status.message())).into_response(),
        // A web page may have pointed its own name at loopback.
        Ok(()) if is_local && !names_this_machine(&request) => {
            (StatusCode::FORBIDDEN, "on loopback, ask for localhost or an IP address\n")
                .into_response()
        }
        Ok(()) => next.run(request).await,
    }
}

/// A browser speaks HTTP/2 only over TLS, so it always sends this header here.
fn names_this_machine(request: &Request) -> bool {
    request.headers().get(header::HOST).is_none_or(|host| {
        Authority::try_from(host.as_bytes()).is_ok_and(|it| {
            it.host().eq_ignore_ascii_case("localhost")
                || it.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        })
    })
}
