//! ADS, delta and state-of-the-world, over one subscription model.
//!
//! ```text
//! listen ─► service ─► Session ─► a Subscription for each type
//!  (who)     (gRPC)     (when)      (what is owed, sent, accepted, refused)
//! ```
//!
//! A stream pulls the latest snapshot when it can send, so nothing queues behind a slow proxy.
//! The rules are those of <https://www.envoyproxy.io/docs/envoy/latest/api-docs/xds_protocol>.

mod acks;
mod framing;
mod listen;
mod message;
mod proxy;
mod replicas;
mod service;
mod session;
mod stream;
mod subscription;
mod tls;

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

pub(crate) use acks::Verdicts;
use arc_swap::ArcSwap;
use dashmap::DashMap;
pub(crate) use listen::{Access, Caller, connections};
pub(crate) use proxy::{Delivery, Proxy, Standing};
pub(crate) use service::serve;
pub(crate) use tls::{ServerTls, TlsFiles};
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

use crate::snapshot::{Fleets, Name, Resource, Type};

/// Resources that a stream needs, and that are in no snapshot.
#[derive(Clone, Copy)]
pub(crate) struct StandIns {
    pub empty_endpoints: fn(&Name) -> Arc<Resource>,
    /// What a proxy has from before a restart, where its name is enough to rebuild it.
    pub recalled: fn(Type, &Name) -> Option<Arc<Resource>>,
    /// An extension that serves the routes of two versions, where the later alone would not.
    pub bridge: fn(&Resource, &Resource) -> Option<Arc<Resource>>,
}

/// The snapshots being served, and the proxies they are served to. It cannot exist without a
/// first snapshot, and no stream is answered without it.
pub(crate) struct Ads {
    published: ArcSwap<Published>,
    stand_ins: StandIns,
    proxies: DashMap<u64, Proxy>,
    next_stream: AtomicU64,
    /// The fleets whose proxies have come, gone or answered.
    news: Mutex<BTreeSet<Name>>,
    has_news: Notify,
    /// Tells the links to other replicas the same.
    changes: watch::Sender<()>,
}

struct Published {
    fleets: Fleets,
    /// When the changes that led to them were taken up.
    since: Instant,
}

impl Ads {
    pub fn new(first: Fleets, stand_ins: StandIns) -> Self {
        Self {
            published: ArcSwap::from_pointee(Published { fleets: first, since: Instant::now() }),
            stand_ins,
            proxies: DashMap::new(),
            next_stream: AtomicU64::new(0),
            news: Mutex::default(),
            has_news: Notify::new(),
            changes: watch::Sender::new(()),
        }
    }

    pub fn fleets(&self) -> Fleets {
        self.published.load().fleets.clone()
    }

    pub fn publish(&self, fleets: Fleets, changed: &BTreeSet<Name>, since: Instant) {
        self.published.store(Arc::new(Published { fleets, since }));
        let concerned = self.proxies.iter().filter(|proxy| changed.contains(&proxy.fleet));
        concerned.for_each(|proxy| proxy.stream.wake.notify_one());
    }

    /// The connected proxies of the fleets that `wanted` picks, in the order in which they came.
    pub fn proxies(&self, wanted: impl Fn(&Name) -> bool) -> Vec<Proxy> {
        let picked = self.proxies.iter().filter(|proxy| wanted(&proxy.fleet));
        let mut proxies: Vec<_> = picked.map(|it| (*it.key(), it.value().clone())).collect();
        proxies.sort_by_key(|(stream, _)| *stream);
        proxies.into_iter().map(|(_, proxy)| proxy).collect()
    }

    /// Waits until [`Self::take_news`] may have something.
    pub async fn news(&self) {
        self.has_news.notified().await;
    }

    pub fn take_news(&self) -> BTreeSet<Name> {
        std::mem::take(&mut self.news.lock().expect("no holder of this lock panics"))
    }

    fn announce(&self, fleet: &Name) {
        self.news.lock().expect("no holder of this lock panics").insert(fleet.clone());
        self.has_news.notify_one();
        self.changes.send_replace(());
    }

    fn next_id(&self) -> u64 {
        self.next_stream.fetch_add(1, Ordering::Relaxed)
    }

    fn join(&self, proxy: Proxy) -> Membership<'_> {
        let (id, fleet, stream) = (self.next_id(), proxy.fleet.clone(), proxy.stream.clone());
        self.proxies.insert(id, proxy);
        self.announce(&fleet);
        Membership { ads: self, id, fleet, stream }
    }
}

/// Lists a proxy for as long as its stream lasts.
struct Membership<'a> {
    ads: &'a Ads,
    id: u64,
    fleet: Name,
    stream: Arc<proxy::Stream>,
}

impl Membership<'_> {
    fn report(&self, verdicts: Verdicts) {
        self.ads.proxies.alter(&self.id, |_, proxy| proxy.with_verdicts(verdicts));
        self.ads.announce(&self.fleet);
    }
}

impl Drop for Membership<'_> {
    fn drop(&mut self) {
        self.ads.proxies.remove(&self.id);
        self.ads.announce(&self.fleet);
    }
}
