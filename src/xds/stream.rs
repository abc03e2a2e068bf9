//! The I/O loop of one ADS stream.
//!
//! [`Stream::run`] authorizes and registers the proxy. It then passes requests and new snapshots to
//! the [`Session`], sends the responses that the session returns, and reports ACKs and NACKs.

use std::sync::Arc;

use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use tonic::Status;
use tracing::Instrument;

use super::{
    ProxyRegistration,
    framing::RequestReader,
    listen::Caller,
    message::{ProtocolVariant, Response},
    proxy::{Proxy, lock},
    service::AdsReceiver,
    session::Session,
};
use crate::{metrics::METRICS, snapshot::Snapshot};

/// The most names that a client may subscribe to. With [`MAX_NAME_BYTES`], this bounds its memory.
pub(super) const MAX_NAMES: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 1024;

pub(super) struct Stream<'s> {
    pub requests: RequestReader,
    /// Carries each batch of responses to the client, or the error that ends the stream.
    pub replies: &'s mpsc::Sender<Result<Vec<Response>, Status>>,
}

impl Stream<'_> {
    pub async fn run<V: ProtocolVariant>(
        mut self,
        caller: &Caller,
        mut ads_receiver: AdsReceiver,
    ) -> Result<(), Status> {
        let Some(first) = self.requests.next::<V>().await? else { return Ok(()) };
        let node = first.node().filter(|node| !node.cluster.is_empty());
        let node =
            node.ok_or_else(|| Status::invalid_argument("node.cluster must name the fleet"))?;
        let version = node.version();
        check_lengths([&node.cluster, &node.id, &version])?;
        caller.check_fleet(&node.cluster)?;
        let Some(ads) =
            ads_receiver.wait_for(Option::is_some).await.ok().and_then(|ads| ads.clone())
        else {
            return Ok(());
        };

        let span = tracing::error_span!("proxy", fleet = node.cluster, node = node.id);
        let registration = ads.register(Proxy::new(&node.cluster, &node.id, &version, None));
        async {
            tracing::info!(from = %caller.address, delta = V::IS_DELTA, "connected");
            if !ads.fleets().0.contains_key(&registration.fleet) {
                tracing::warn!(
                    "this fleet has no listeners, so the proxy gets an empty configuration; \
                     check that its node.cluster is the name of a fleet"
                );
            }
            let outcome = self.run_session(first, caller, &registration).await;
            tracing::info!("disconnected");
            outcome
        }
        .instrument(span)
        .await
    }

    async fn run_session<V: ProtocolVariant>(
        &mut self,
        first: V,
        caller: &Caller,
        registration: &ProxyRegistration<'_>,
    ) -> Result<(), Status> {
        // A fleet that is on hold may have no snapshot yet. Its proxies are sent nothing.
        let snapshot = loop {
            match registration.ads.fleets().get(&registration.fleet) {
                Some(snapshot) => break snapshot,
                None => registration.stream.wake.notified().await,
            }
        };
        caller.check_gateway_uid(snapshot.gateway_uid.as_deref())?;
        let session =
            Session::new(&snapshot, V::IS_DELTA, registration.ads.fallbacks, Instant::now());
        let session = registration.stream.session.get_or_init(|| session.into());
        handle(&mut lock(session), first)?;
        let mut progress = SessionProgress { snapshot, behind_since: None };
        let (mut outbox, mut wake_at) = (Vec::new(), None);
        loop {
            // Build no new responses until the last batch has been taken, so that they cannot
            // pile up for a client that does not read.
            if outbox.is_empty() {
                (outbox, wake_at) = progress.advance(&mut lock(session), caller, registration)?;
            }
            let acks = lock(session).take_changed_acks();
            acks.into_iter().for_each(|acks| registration.report_acks(acks));
            let is_idle = outbox.is_empty();
            tokio::select! {
                biased;
                permit = self.replies.reserve(), if !is_idle => {
                    let Ok(permit) = permit else { return Ok(()) };
                    for response in &outbox {
                        METRICS.count_push(response.kind);
                        tracing::debug!(?response.kind, ?response.resources, ?response.removed, "sending");
                    }
                    permit.send(Ok(std::mem::take(&mut outbox)));
                }
                request = self.requests.next::<V>() => match request? {
                    Some(request) => handle(&mut lock(session), request)?,
                    None => return Ok(()),
                },
                () = registration.stream.wake.notified(), if is_idle => {}
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if is_idle && wake_at.is_some() => {}
            }
        }
    }
}

/// Tracks which snapshot a session serves, and how long the proxy has been out of sync.
struct SessionProgress {
    /// The snapshot that the session was last given.
    snapshot: Arc<Snapshot>,
    /// The time of the oldest change that the proxy has yet to accept.
    behind_since: Option<Instant>,
}

impl SessionProgress {
    /// Moves the session to the latest snapshot. Returns the responses to send, and when to call
    /// again if nothing else happens.
    fn advance(
        &mut self,
        session: &mut Session,
        caller: &Caller,
        registration: &ProxyRegistration<'_>,
    ) -> Result<(Vec<Response>, Option<Instant>), Status> {
        let published = registration.ads.published.load();
        let latest = published.fleets.get(&registration.fleet);
        if let Some(latest) = latest.filter(|it| !Arc::ptr_eq(it, &self.snapshot)) {
            caller.check_gateway_uid(latest.gateway_uid.as_deref())?;
            session.update(&latest);
            self.behind_since =
                self.behind_since.or((!session.is_in_sync()).then_some(published.pass_started));
            self.snapshot = latest;
        }
        let round = session.poll(Instant::now());
        if let Some(since) = self.behind_since.take_if(|_| session.is_in_sync()) {
            METRICS.change_to_ack.observe(since.elapsed().as_secs_f64());
        }
        Ok(round)
    }
}

fn check_lengths<'n>(names: impl IntoIterator<Item = &'n String>) -> Result<(), Status> {
    match names.into_iter().all(|name| name.len() <= MAX_NAME_BYTES) {
        true => Ok(()),
        false => Err(Status::invalid_argument(format!("a name is over {MAX_NAME_BYTES} bytes"))),
    }
}

fn handle(session: &mut Session, request: impl ProtocolVariant) -> Result<(), Status> {
    match request.into_request() {
        Ok(request) => {
            check_lengths(request.interest.names())?;
            request.error.iter().for_each(|_| METRICS.count_nack(request.kind));
            session.handle(request, Instant::now());
        }
        Err(type_url) => tracing::warn!(type_url, "proxy requested an unsupported resource type"),
    }
    match session.subscribed_name_count() {
        ..=MAX_NAMES => Ok(()),
        _ => Err(Status::resource_exhausted(format!("subscribed to over {MAX_NAMES} names"))),
    }
}
