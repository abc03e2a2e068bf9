//! Shares the proxies' ACKs and NACKs among the replicas of Chancery.
//!
//! Each follower keeps one bidirectional gRPC stream, a *link*, to the leader
//! ([`stay_linked_to_leader`]), which serves it with [`ReplicaServer`]. Both ends run
//! [`exchange_acks`]. For as long as a link lasts, the proxies reported over it are listed in
//! [`Ads`] beside the local ones, so that status and quarantine take all proxies into account.

use std::{
    collections::{BTreeSet, HashMap},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use imbl::ordmap::DiffItem;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming, transport::Endpoint};

use super::{
    AckSummary, Ads, Proxy, ProxyRegistration, ServerTls,
    acks::{AckState, Nack},
    listen::Caller,
    service::{AdsReceiver, KEEPALIVE, MAX_REQUEST_BYTES},
};
use crate::snapshot::{Name, Resource, ResourceType, Version};

/// The wire format, from `proto/chancery/replica/v1/replica.proto`.
pub(super) mod pb {
    tonic::include_proto!("chancery.replica.v1");
}

const RECONNECT_DELAY: Duration = Duration::from_millis(500);

pub(super) struct ReplicaServer {
    pub ads_receiver: AdsReceiver,
    pub stop: CancellationToken,
}

#[tonic::async_trait]
impl pb::replica_service_server::ReplicaService for ReplicaServer {
    type ShareStream = futures_util::stream::BoxStream<'static, Result<pb::ProxyUpdate, Status>>;

    async fn share(
        &self,
        call: Request<Streaming<pb::ProxyUpdate>>,
    ) -> Result<Response<Self::ShareStream>, Status> {
        Caller::of(call.extensions())?.check_replica()?;
        let ads = self
            .ads_receiver
            .borrow()
            .clone()
            .ok_or_else(|| Status::unavailable("not serving yet"))?;
        let ((sender, receiver), stop) = (mpsc::channel(1), self.stop.clone());
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            exchange_acks(&ads, call.into_inner(), sender, true).await
        }));
        Ok(Response::new(Box::pin(tokio_stream::StreamExt::map(ReceiverStream::new(receiver), Ok))))
    }
}

/// Keeps a link open to the replica whose address is in `leader`, and reconnects when the link
/// breaks or the leader changes.
pub(super) async fn stay_linked_to_leader(
    mut leader: watch::Receiver<Option<SocketAddr>>,
    mut ads_receiver: AdsReceiver,
    tls: Option<Arc<ServerTls>>,
) {
    let Some(ads) = ads_receiver.wait_for(Option::is_some).await.ok().and_then(|it| it.clone())
    else {
        return;
    };
    loop {
        let address = *leader.borrow_and_update();
        let link = async {
            let Some(address) = address else { return std::future::pending().await };
            if let Err(error) = dial(&ads, address, tls.as_deref()).await {
                tracing::debug!(%address, ?error, "no link to the leader");
            }
            tokio::time::sleep(RECONNECT_DELAY).await;
        };
        tokio::select! {
            () = link => {}
            changed = leader.changed() => if changed.is_err() { return },
        }
    }
}

async fn dial(
    ads: &Ads,
    address: SocketAddr,
    tls: Option<&ServerTls>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let endpoint = match tls {
        Some(tls) => Endpoint::from_shared(format!("https://{address}"))?
            .tls_config(tls.as_client().ok_or("no credentials yet")?)?,
        None => Endpoint::from_shared(format!("http://{address}"))?,
    };
    let endpoint = endpoint
        .connect_timeout(KEEPALIVE)
        .http2_keep_alive_interval(KEEPALIVE)
        .keep_alive_timeout(KEEPALIVE);
    let client = pb::replica_service_client::ReplicaServiceClient::new(endpoint.connect().await?);
    let (sender, receiver) = mpsc::channel(1);
    let update = client
        .max_decoding_message_size(MAX_REQUEST_BYTES)
        .share(ReceiverStream::new(receiver))
        .await?;
    tracing::info!(%address, "linked to the leader");
    exchange_acks(ads, update.into_inner(), sender, false).await;
    Ok(())
}

/// Sends changes of this replica's proxies and registers the peer's, until the link ends.
///
/// With `relays`, proxies learned from other links are forwarded too. Only the leader sets it, so
/// that updates cannot loop.
async fn exchange_acks(
    ads: &Ads,
    mut incoming: Streaming<pb::ProxyUpdate>,
    outgoing: mpsc::Sender<pb::ProxyUpdate>,
    relays: bool,
) {
    let link = ads.next_id();
    let send = async {
        let (mut last_sent, mut changes) = (HashMap::new(), ads.wake_replica_links.subscribe());
        loop {
            let should_share =
                |proxy: &Proxy| proxy.replica_link.is_none_or(|it| relays && it != link);
            let now = ads
                .proxies
                .iter()
                .filter(|it| should_share(it))
                .map(|it| (*it.key(), it.value().clone()))
                .collect();
            let update = diff_proxies(&last_sent, &now);
            last_sent = now;
            if (update != pb::ProxyUpdate::default() && outgoing.send(update).await.is_err())
                || changes.changed().await.is_err()
            {
                return;
            }
        }
    };
    let receive = async {
        let mut registrations: HashMap<u64, (ProxyRegistration<'_>, AckSummary)> = HashMap::new();
        while let Ok(Some(update)) = incoming.message().await {
            for pb::Proxy { id, fleet, node_id, version, resource_acks: changes } in update.proxies
            {
                let join = || {
                    (
                        ads.register(Proxy::new(&fleet, &node_id, &version, Some(link))),
                        AckSummary::default(),
                    )
                };
                let (registration, acks) = registrations.entry(id).or_insert_with(join);
                changes.into_iter().for_each(|change| apply_ack_change(acks, change));
                registration.report_acks(acks.clone());
            }
            update.disconnected.iter().for_each(|id| drop(registrations.remove(id)));
        }
    };
    tokio::select! { () = send => {}, () = receive => {} }
}

/// Builds the update that takes a peer from `before` to `after`.
fn diff_proxies(before: &HashMap<u64, Proxy>, after: &HashMap<u64, Proxy>) -> pb::ProxyUpdate {
    let proxies = after.iter().filter_map(|(&id, proxy)| {
        let earlier = before.get(&id).map(|it| it.acks.clone());
        let states = earlier.clone().unwrap_or_default().0.into_iter().zip(&proxy.acks.0);
        let resource_acks = ResourceType::ALL
            .into_iter()
            .zip(states)
            .flat_map(|(kind, (before, after))| diff_ack_state(kind, &before, after));
        let resource_acks: Vec<_> = resource_acks.collect();
        (earlier.is_none() || !resource_acks.is_empty()).then(|| pb::Proxy {
            id,
            fleet: proxy.fleet.to_string(),
            node_id: proxy.node_id.to_string(),
            version: proxy.envoy_version.to_string(),
            resource_acks,
        })
    });
    pb::ProxyUpdate {
        proxies: proxies.collect(),
        disconnected: before.keys().filter(|id| !after.contains_key(id)).copied().collect(),
    }
}

/// Returns one message for each resource whose ACK or NACK differs between `before` and `after`.
fn diff_ack_state(kind: ResourceType, before: &AckState, after: &AckState) -> Vec<pb::ResourceAck> {
    fn name<'d, V>(difference: DiffItem<'d, 'd, Name, V>) -> &'d Name {
        let (DiffItem::Add(name, _)
        | DiffItem::Update { new: (name, _), .. }
        | DiffItem::Remove(name, _)) = difference;
        name
    }
    let names = before
        .accepted
        .diff(&after.accepted)
        .map(name)
        .chain(before.rejected.diff(&after.rejected).map(name));
    let resource_acks = BTreeSet::from_iter(names).into_iter().map(|name| {
        let (accepted, rejected) =
            (after.accepted.get(name).and_then(Option::as_ref), after.rejected.get(name));
        pb::ResourceAck {
            type_url: kind.url().into(),
            name: name.to_string(),
            accepted_version: accepted.map(|it| it.version.to_string()).unwrap_or_default(),
            rejected_version: rejected.map(|it| it.version.to_string()).unwrap_or_default(),
            error_detail: rejected.map(|it| it.error_detail.to_string()).unwrap_or_default(),
        }
    });
    resource_acks.collect()
}

fn apply_ack_change(acks: &mut AckSummary, change: pb::ResourceAck) {
    let Some(kind) = ResourceType::from_url(&change.type_url) else { return };
    let (state, name) = (&mut acks.0[kind as usize], Name::from(change.name));
    match Version::parse(&change.accepted_version) {
        Some(version) => {
            state.accepted.insert(name.clone(), Some(Resource::version_only(name.clone(), version)))
        }
        None => state.accepted.remove(&name),
    };
    match Version::parse(&change.rejected_version) {
        Some(version) => {
            state.rejected.insert(name, Nack { version, error_detail: change.error_detail.into() })
        }
        None => state.rejected.remove(&name),
    };
}
