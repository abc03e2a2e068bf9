//! The loop that drives one stream.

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
    service::Gate,
    session::Session,
};

/// Bounds the memory of a client that subscribes without end.
const MAX_NAMES: usize = 2_000_000;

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

    async fn exchange<V: Variant>(
        &mut self,
        first: V,
        member: &Membership<'_>,
    ) -> Result<(), Status> {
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

        let (mut outbox, mut wake_at) = (Vec::new(), None);
        loop {
            // A client that does not read is not kept up with, so it holds one round at most.
            if outbox.is_empty() {
                latest().inspect(|snapshot| session.update(snapshot));
                (outbox, wake_at) = session.poll(Instant::now());
            }
            session.take_verdicts().into_iter().for_each(|verdicts| member.report(verdicts));

            let is_idle = outbox.is_empty();
            tokio::select! {
                biased;
                permit = self.replies.reserve(), if !is_idle => {
                    let Ok(permit) = permit else { return Ok(()) };
                    for response in &outbox {
                        tracing::debug!(?response.kind, ?response.resources, ?response.removed, "sending");
                    }
                    permit.send(Ok(std::mem::take(&mut outbox)));
                }
                request = self.requests.next::<V>() => match request? {
                    Some(request) => handle(&mut session, request)?,
                    None => return Ok(()),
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
