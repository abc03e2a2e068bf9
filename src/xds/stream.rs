//! The loop that drives one stream.

use std::sync::Arc;

use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use tonic::Status;
use tracing::Instrument;

use super::{
    Membership,
    framing::Requests,
    listen::Caller,
    message::{Response, Variant},
    proxy::{Proxy, lock},
    service::Gate,
    session::Session,
};
use crate::{metrics::METRICS, snapshot::Snapshot};

/// These bound the memory of a client that subscribes without end.
pub(super) const MAX_NAMES: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 1024;

pub(super) struct Stream<'s> {
    pub requests: Requests,
    /// Takes the responses of one round, or why the stream ends.
    pub replies: &'s mpsc::Sender<Result<Vec<Response>, Status>>,
}

impl Stream<'_> {
    pub async fn run<V: Variant>(mut self, caller: &Caller, mut gate: Gate) -> Result<(), Status> {
        let Some(first) = self.requests.next::<V>().await? else { return Ok(()) };
        let node = first.node().filter(|node| !node.cluster.is_empty());
        let node =
            node.ok_or_else(|| Status::invalid_argument("node.cluster must name the fleet"))?;
        let version = node.version();
        check_lengths([&node.cluster, &node.id, &version])?;
        caller.check_fleet(&node.cluster)?;
        let Some(ads) = gate.wait_for(Option::is_some).await.ok().and_then(|ads| ads.clone())
        else {
            return Ok(());
        };

        let span = tracing::error_span!("proxy", fleet = node.cluster, node = node.id);
        let member = ads.join(Proxy::new(&node.cluster, &node.id, &version, None));
        async {
            tracing::info!(from = %caller.address, delta = V::IS_DELTA, "connected");
            if !ads.fleets().0.contains_key(&member.fleet) {
                tracing::warn!(
                    "no such fleet has a listener; the proxy is served nothing until one does"
                );
            }
            let outcome = self.exchange(first, caller, &member).await;
            tracing::info!("disconnected");
            outcome
        }
        .instrument(span)
        .await
    }

    async fn exchange<V: Variant>(
        &mut self,
        first: V,
        caller: &Caller,
        member: &Membership<'_>,
    ) -> Result<(), Status> {
        let snapshot = loop {
            match member.ads.fleets().get(&member.fleet) {
                Some(snapshot) => break snapshot,
                None => member.stream.wake.notified().await,
            }
        };
        caller.check_owner(snapshot.owner.as_deref())?;
        let session = Session::new(&snapshot, V::IS_DELTA, member.ads.stand_ins, Instant::now());
        let session = member.stream.session.get_or_init(|| session.into());
        handle(&mut lock(session), first)?;
        let mut progress = Progress { snapshot, behind_since: None };
        let (mut outbox, mut wake_at) = (Vec::new(), None);
        loop {
            // A client that does not read is not kept up with, so it holds one round at most.
            if outbox.is_empty() {
                (outbox, wake_at) = progress.advance(&mut lock(session), caller, member)?;
            }
            let verdicts = lock(session).take_verdicts();
            verdicts.into_iter().for_each(|verdicts| member.report(verdicts));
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
                () = member.stream.wake.notified(), if is_idle => {}
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if is_idle && wake_at.is_some() => {}
            }
        }
    }
}

struct Progress {
    /// The one that the session is at.
    snapshot: Arc<Snapshot>,
    /// The time of the oldest change that the proxy has yet to accept.
    behind_since: Option<Instant>,
}

impl Progress {
    fn advance(
        &mut self,
        session: &mut Session,
        caller: &Caller,
        member: &Membership<'_>,
    ) -> Result<(Vec<Response>, Option<Instant>), Status> {
        let published = member.ads.published.load();
        let latest = published.fleets.get(&member.fleet);
        if let Some(latest) = latest.filter(|it| !Arc::ptr_eq(it, &self.snapshot)) {
            caller.check_owner(latest.owner.as_deref())?;
            session.update(&latest);
            self.behind_since =
                self.behind_since.or((!session.is_in_step()).then_some(published.since));
            self.snapshot = latest;
        }
        let round = session.poll(Instant::now());
        if let Some(since) = self.behind_since.take_if(|_| session.is_in_step()) {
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

fn handle(session: &mut Session, request: impl Variant) -> Result<(), Status> {
    match request.read() {
        Ok(request) => {
            check_lengths(request.interest.names())?;
            request.error.iter().for_each(|_| METRICS.count_nack(request.kind));
            session.handle(request, Instant::now());
        }
        Err(type_url) => tracing::warn!(type_url, "asks for a type that is not served"),
    }
    match session.names() {
        ..=MAX_NAMES => Ok(()),
        _ => Err(Status::resource_exhausted(format!("subscribed to over {MAX_NAMES} names"))),
    }
}
