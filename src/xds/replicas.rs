//! Shares verdicts among replicas. Another replica's proxies are listed like our own, for as long
//! as the link to it lasts.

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
    Ads, Membership, Proxy, ServerTls, Verdicts,
    acks::{Ledger, Refused},
    listen::Caller,
    service::{Gate, KEEPALIVE, MAX_REQUEST_BYTES},
};
use crate::snapshot::{Name, Resource, Type, Version};

pub(super) mod pb {
    tonic::include_proto!("chancery.replica.v1");
}

const REDIAL: Duration = Duration::from_millis(500);

pub(super) struct Service {
    pub gate: Gate,
    pub stop: CancellationToken,
}

#[tonic::async_trait]
impl pb::replica_service_server::ReplicaService for Service {
    type ShareStream = futures_util::stream::BoxStream<'static, Result<pb::News, Status>>;

    async fn share(
        &self,
        call: Request<Streaming<pb::News>>,
    ) -> Result<Response<Self::ShareStream>, Status> {
        Caller::of(call.extensions())?.check_replica()?;
        let ads =
            self.gate.borrow().clone().ok_or_else(|| Status::unavailable("not serving yet"))?;
        let ((sender, receiver), stop) = (mpsc::channel(1), self.stop.clone());
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            exchange(&ads, call.into_inner(), sender, true).await
        }));
        Ok(Response::new(Box::pin(tokio_stream::StreamExt::map(ReceiverStream::new(receiver), Ok))))
    }
}

/// Keeps a link to whichever replica `leader` names.
pub(super) async fn follow(
    mut leader: watch::Receiver<Option<SocketAddr>>,
    mut gate: Gate,
    tls: Option<Arc<ServerTls>>,
) {
    let Some(ads) = gate.wait_for(Option::is_some).await.ok().and_then(|it| it.clone()) else {
        return;
    };
    loop {
        let address = *leader.borrow_and_update();
        let link = async {
            let Some(address) = address else { return std::future::pending().await };
            if let Err(error) = dial(&ads, address, tls.as_deref()).await {
                tracing::debug!(%address, ?error, "no link to the leader");
            }
            tokio::time::sleep(REDIAL).await;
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
    let news = client
        .max_decoding_message_size(MAX_REQUEST_BYTES)
        .share(ReceiverStream::new(receiver))
        .await?;
    tracing::info!(%address, "linked to the leader");
    exchange(ads, news.into_inner(), sender, false).await;
    Ok(())
}

/// Only the leader `relays` what it has from other replicas, so nothing goes round in a circle.
async fn exchange(
    ads: &Ads,
    mut theirs: Streaming<pb::News>,
    ours: mpsc::Sender<pb::News>,
    relays: bool,
) {
    let link = ads.next_id();
    let tell = async {
        let (mut told, mut changes) = (HashMap::new(), ads.changes.subscribe());
        loop {
            let is_to_tell = |proxy: &Proxy| proxy.link.is_none_or(|it| relays && it != link);
            let now = ads
                .proxies
                .iter()
                .filter(|it| is_to_tell(it))
                .map(|it| (*it.key(), it.value().clone()))
                .collect();
            let news = difference(&told, &now);
            told = now;
            if (news != pb::News::default() && ours.send(news).await.is_err())
                || changes.changed().await.is_err()
            {
                return;
            }
        }
    };
    let hear = async {
        let mut members: HashMap<u64, (Membership<'_>, Verdicts)> = HashMap::new();
        while let Ok(Some(news)) = theirs.message().await {
            for pb::Proxy { id, fleet, node_id, version, verdicts: changes } in news.proxies {
                let join = || {
                    (
                        ads.join(Proxy::new(&fleet, &node_id, &version, Some(link))),
                        Verdicts::default(),
                    )
                };
                let (member, verdicts) = members.entry(id).or_insert_with(join);
                changes.into_iter().for_each(|change| take(verdicts, change));
                member.report(verdicts.clone());
            }
            news.gone.iter().for_each(|id| drop(members.remove(id)));
        }
    };
    tokio::select! { () = tell => {}, () = hear => {} }
}

fn difference(before: &HashMap<u64, Proxy>, after: &HashMap<u64, Proxy>) -> pb::News {
    let proxies = after.iter().filter_map(|(&id, proxy)| {
        let earlier = before.get(&id).map(|it| it.verdicts.clone());
        let ledgers = earlier.clone().unwrap_or_default().0.into_iter().zip(&proxy.verdicts.0);
        let verdicts = Type::ALL
            .into_iter()
            .zip(ledgers)
            .flat_map(|(kind, (before, after))| verdicts(kind, &before, after));
        let verdicts: Vec<_> = verdicts.collect();
        (earlier.is_none() || !verdicts.is_empty()).then(|| pb::Proxy {
            id,
            fleet: proxy.fleet.to_string(),
            node_id: proxy.node_id.to_string(),
            version: proxy.version.to_string(),
            verdicts,
        })
    });
    pb::News {
        proxies: proxies.collect(),
        gone: before.keys().filter(|id| !after.contains_key(id)).copied().collect(),
    }
}

fn verdicts(kind: Type, before: &Ledger, after: &Ledger) -> Vec<pb::Verdict> {
    fn name<'d, V>(difference: DiffItem<'d, 'd, Name, V>) -> &'d Name {
        let (DiffItem::Add(name, _)
        | DiffItem::Update { new: (name, _), .. }
        | DiffItem::Remove(name, _)) = difference;
        name
    }
    let names = before
        .held
        .diff(&after.held)
        .map(name)
        .chain(before.refused.diff(&after.refused).map(name));
    let verdicts = BTreeSet::from_iter(names).into_iter().map(|name| {
        let (held, refused) =
            (after.held.get(name).and_then(Option::as_ref), after.refused.get(name));
        pb::Verdict {
            type_url: kind.url().into(),
            name: name.to_string(),
            accepted_version: held.map(|it| it.version.to_string()).unwrap_or_default(),
            refused_version: refused.map(|it| it.version.to_string()).unwrap_or_default(),
            words: refused.map(|it| it.words.to_string()).unwrap_or_default(),
        }
    });
    verdicts.collect()
}

fn take(verdicts: &mut Verdicts, verdict: pb::Verdict) {
    let Some(kind) = Type::from_url(&verdict.type_url) else { return };
    let (Ledger { held, refused }, name) =
        (&mut verdicts.0[kind as usize], Name::from(verdict.name));
    match Version::parse(&verdict.accepted_version) {
        Some(version) => held.insert(name.clone(), Some(Resource::heard_of(name.clone(), version))),
        None => held.remove(&name),
    };
    match Version::parse(&verdict.refused_version) {
        Some(version) => refused.insert(name, Refused { version, words: verdict.words.into() }),
        None => refused.remove(&name),
    };
}
