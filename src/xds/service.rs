//! The gRPC server: health, ADS and the replicas' service.

use std::{
    convert::Infallible,
    future::{Ready, ready},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::SERVICE_NAME;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body, server::NamedService, transport::Server};
use tonic_health::{ServingStatus, server::HealthReporter};

use super::{
    Access, Ads,
    framing::{Chunks, Requests},
    listen::{self, Caller},
    message::{DeltaDiscoveryRequest, DiscoveryRequest, Variant},
    replicas::{self, pb::replica_service_server::ReplicaServiceServer},
    stream::Stream,
};

/// A reconnecting proxy lists every resource it has, which passes gRPC's usual 4 MiB.
pub(super) const MAX_REQUEST_BYTES: usize = 128 << 20;
pub(super) const KEEPALIVE: Duration = Duration::from_secs(10);

pub(super) type Gate = watch::Receiver<Option<Arc<Ads>>>;

/// Serves health at once, and ADS from when `gate` has it, until `stop`. With `leader`,
/// it also shares verdicts with other replicas.
pub(crate) async fn serve(
    listener: TcpListener,
    access: Access,
    gate: Gate,
    leader: Option<watch::Receiver<Option<std::net::SocketAddr>>>,
    stop: CancellationToken,
) -> Result<(), tonic::transport::Error> {
    let tls = if let Access::Certified(tls) = &access { Some(tls.clone()) } else { None };
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_service_status("liveness", ServingStatus::Serving).await;
    set_readiness(&health, ServingStatus::NotServing).await;

    let (mut opened, credentials) = (gate.clone(), tls.clone());
    let can_serve = async {
        if let Some(credentials) = credentials {
            credentials.ready().await;
        }
        opened.wait_for(Option::is_some).await.is_ok()
    };
    let readiness = async {
        if stop.run_until_cancelled(can_serve).await == Some(true) {
            set_readiness(&health, ServingStatus::Serving).await;
        }
        stop.cancelled().await;
        set_readiness(&health, ServingStatus::NotServing).await;
    };
    let replicas = leader.map(|leader| {
        tokio::spawn(stop.clone().run_until_cancelled_owned(replicas::follow(
            leader,
            gate.clone(),
            tls.clone(),
        )));
        let service = replicas::Service { gate: gate.clone(), stop: stop.clone() };
        ReplicaServiceServer::new(service).max_decoding_message_size(MAX_REQUEST_BYTES)
    });
    let service = Service { gate, stop: stop.clone() };
    Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE))
        .http2_keepalive_timeout(Some(KEEPALIVE))
        .add_service(health_service)
        .add_optional_service(replicas)
        .add_service(service)
        .serve_with_incoming_shutdown(listen::connections(listener, access), readiness)
        .await
}

async fn set_readiness(health: &HealthReporter, status: ServingStatus) {
    health.set_service_status(SERVICE_NAME, status).await;
    health.set_service_status("", status).await;
}

#[derive(Clone)]
struct Service {
    gate: Gate,
    stop: CancellationToken,
}

impl NamedService for Service {
    const NAME: &'static str = SERVICE_NAME;
}

impl tonic::codegen::Service<http::Request<Body>> for Service {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: http::Request<Body>) -> Self::Future {
        let opened = match call.uri().path().rsplit('/').next() {
            Some("StreamAggregatedResources") => self.open::<DiscoveryRequest>(call),
            Some("DeltaAggregatedResources") => self.open::<DeltaDiscoveryRequest>(call),
            _ => Err(Status::unimplemented("ADS has no such method")),
        };
        ready(Ok(opened.unwrap_or_else(Status::into_http)))
    }
}

impl Service {
    fn open<V: Variant>(&self, call: http::Request<Body>) -> Result<http::Response<Body>, Status> {
        let caller = Caller::of(call.extensions())?;
        caller.check_identified().inspect_err(|status| caller.refuse(status))?;
        let (replies, receiver) = mpsc::channel(1);
        let Self { gate, stop } = self.clone();
        tokio::spawn(async move {
            let stream = Stream { requests: Requests::new(call.into_body()), replies: &replies };
            let outcome = tokio::select! {
                outcome = stream.run::<V>(&caller, gate) => outcome,
                () = replies.closed() => Ok(()),
                () = stop.cancelled() => Ok(()),
            };
            if let Err(status) = outcome {
                caller.refuse(&status);
                let _gone = stop.run_until_cancelled(replies.send(Err(status))).await;
            }
        });
        // The first status ends the body.
        let rounds = ReceiverStream::new(receiver).chain(stream::iter([Err(Status::ok(""))]));
        let frames = rounds.flat_map(|round| -> BoxStream<'_, Result<_, Status>> {
            match round {
                Ok(responses) => {
                    let chunks = responses.into_iter().flat_map(|it| Chunks::new(it, V::IS_DELTA));
                    stream::iter(chunks.map(|chunk| Ok(Frame::data(chunk)))).boxed()
                }
                Err(status) => {
                    let mut trailers = http::HeaderMap::new();
                    stream::iter([status
                        .add_header(&mut trailers)
                        .map(|()| Frame::trailers(trailers))])
                    .boxed()
                }
            }
        });
        let mut response = http::Response::new(Body::new(StreamBody::new(frames)));
        response
            .headers_mut()
            .insert(http::header::CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE);
        Ok(response)
    }
}
