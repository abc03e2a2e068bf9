//! The gRPC side: the server, and the loop that drives one stream.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DiscoveryRequest,
    aggregated_discovery_service_server::{
        AggregatedDiscoveryService, AggregatedDiscoveryServiceServer, SERVICE_NAME,
    },
};
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming, transport::Server};
use tonic_health::{ServingStatus, server::HealthReporter};
use tracing::Instrument;

use super::{
    Ads, Membership, ServerTls,
    listen::{self, Caller},
    message::Variant,
    replicas::{self, pb::replica_service_server::ReplicaServiceServer},
    session::Session,
};

/// A reconnecting proxy lists every resource it has, which passes gRPC's usual 4 MiB.
pub(super) const MAX_REQUEST_BYTES: usize = 256 << 20;
/// Bounds the memory of a client that subscribes without end.
const MAX_NAMES: usize = 2_000_000;
pub(super) const KEEPALIVE: Duration = Duration::from_secs(10);

pub(super) type Gate = watch::Receiver<Option<Arc<Ads>>>;
type Replies<V> = ReceiverStream<Result<<V as Variant>::Response, Status>>;

/// Serves health at once, and ADS from when `gate` has it, until `stop`. With `leader`,
/// it also shares verdicts with other replicas.
pub(crate) async fn serve(
    listener: TcpListener,
    tls: Option<Arc<ServerTls>>,
    gate: Gate,
    leader: Option<watch::Receiver<Option<std::net::SocketAddr>>>,
    stop: CancellationToken,
) -> Result<(), tonic::transport::Error> {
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
    let service = AggregatedDiscoveryServiceServer::new(Service { gate, stop: stop.clone() });
    Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE))
        .http2_keepalive_timeout(Some(KEEPALIVE))
        .add_service(health_service)
        .add_optional_service(replicas)
        .add_service(service.max_decoding_message_size(MAX_REQUEST_BYTES))
        .serve_with_incoming_shutdown(listen::connections(listener, tls), readiness)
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

#[tonic::async_trait]
impl AggregatedDiscoveryService for Service {
    type StreamAggregatedResourcesStream = Replies<DiscoveryRequest>;
    type DeltaAggregatedResourcesStream = Replies<DeltaDiscoveryRequest>;

    async fn stream_aggregated_resources(
        &self,
        call: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Replies<DiscoveryRequest>>, Status> {
        self.open(call)
    }

    async fn delta_aggregated_resources(
        &self,
        call: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Replies<DeltaDiscoveryRequest>>, Status> {
        self.open(call)
    }
}

impl Service {
    fn open<V: Variant>(
        &self,
        call: Request<Streaming<V>>,
    ) -> Result<Response<Replies<V>>, Status> {
        let caller = Caller::of(&call)?;
        caller.check_identified()?;
        let (replies, receiver) = mpsc::channel(1);
        let Self { gate, stop } = self.clone();
        tokio::spawn(async move {
            let stream = Stream { requests: call.into_inner(), replies: &replies };
            let outcome = tokio::select! {
                outcome = stream.run(&caller, gate) => outcome,
                () = replies.closed() => Ok(()),
                () = stop.cancelled() => Ok(()),
            };
            if let Err(status) = outcome {
                tracing::warn!(from = %caller.address, error = status.message(), "stream refused");
                let _gone = stop.run_until_cancelled(replies.send(Err(status))).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }
}

struct Stream<'s, V: Variant> {
    requests: Streaming<V>,
    replies: &'s mpsc::Sender<Result<V::Response, Status>>,
}

impl<V: Variant> Stream<'_, V> {
    async fn run(mut self, caller: &Caller, mut gate: Gate) -> Result<(), Status> {
        let Ok(Some(first)) = self.requests.message().await else { return Ok(()) };
        let node = first.node().filter(|node| !node.cluster.is_empty());
        let node =
            node.ok_or_else(|| Status::invalid_argument("node.cluster must name the fleet"))?;
        caller.check_fleet(&node.cluster)?;
        let Some(ads) = gate.wait_for(Option::is_some).await.ok().and_then(|ads| ads.clone())
        else {
            return Ok(());
        };

        let span = tracing::error_span!("proxy", fleet = node.cluster, node = node.id);
        let member = ads.join(node.cluster.as_str().into(), node.id.as_str().into(), None);
        async {
            tracing::info!(from = %caller.address, delta = V::IS_DELTA, "connected");
            if !ads.fleets.load().0.contains_key(&member.fleet) {
                tracing::warn!(
                    "no such fleet has a listener; the proxy is served nothing until one does"
                );
            }
            let outcome = self.exchange(first, &member).await;
            tracing::info!("disconnected");
            outcome
        }
        .instrument(span)
        .await
    }

    async fn exchange(&mut self, first: V, member: &Membership<'_>) -> Result<(), Status> {
        let latest = || member.ads.fleets.load().get(&member.fleet);
        let snapshot = loop {
            match latest() {
                Some(snapshot) => break snapshot,
                None => member.wake.notified().await,
            }
        };
        let mut session =
            Session::new(&snapshot, V::IS_DELTA, member.ads.stand_ins, Instant::now());
        drop(snapshot);
        handle(&mut session, first)?;

        let (mut outbox, mut wake_at) = (VecDeque::new(), None);
        loop {
            // A client that does not read is not kept up with, so it holds one round at most.
            if outbox.is_empty() {
                latest().inspect(|snapshot| session.update(snapshot));
                let (responses, next) = session.poll(Instant::now());
                (outbox, wake_at) = (responses.into(), next);
            }
            session.take_verdicts().into_iter().for_each(|verdicts| member.report(verdicts));

            let is_idle = outbox.is_empty();
            tokio::select! {
                biased;
                permit = self.replies.reserve(), if !is_idle => {
                    let (Ok(permit), Some(response)) = (permit, outbox.pop_front()) else { return Ok(()) };
                    tracing::debug!(?response.kind, ?response.resources, ?response.removed, "sending");
                    permit.send(Ok(V::write(response)));
                }
                request = self.requests.message() => match request {
                    Ok(Some(request)) => handle(&mut session, request)?,
                    Ok(None) | Err(_) => return Ok(()),
                },
                () = member.wake.notified(), if is_idle => {}
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if is_idle && wake_at.is_some() => {}
            }
        }
    }
}

fn handle(session: &mut Session, request: impl Variant) -> Result<(), Status> {
    match request.read() {
        Ok(request) => session.handle(request, Instant::now()),
        Err(type_url) => tracing::warn!(type_url, "asks for a type that is not served"),
    }
    match session.names() {
        ..=MAX_NAMES => Ok(()),
        _ => Err(Status::resource_exhausted(format!("subscribed to over {MAX_NAMES} names"))),
    }
}
