//! ADS, delta and state-of-the-world, over one subscription model.
//!
//! ```text
//! listen ─► service ─► Session ─► a Subscription for each type
//!  (who)     (gRPC)     (when)      (what is owed, sent, accepted, refused)
//! ```
//!
//! A stream pulls the latest snapshot when it can send, so nothing queues behind a slow proxy.
//! The rules are those of <https://www.envoyproxy.io/docs/envoy/latest/api-docs/xds_protocol>.

mod framing;
mod listen;
mod message;
mod replicas;
mod service;
mod session;
mod stream;
mod subscription;
mod tls;
mod verdicts;

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use arc_swap::ArcSwap;
use dashmap::DashMap;
pub(crate) use service::serve;
pub(crate) use tls::{ServerTls, TlsFiles};
use tokio::sync::{Notify, watch};
pub(crate) use verdicts::Verdicts;

use crate::snapshot::{Fleets, Name, Resource};

/// Resources that a stream needs, and that are in no snapshot.
#[derive(Clone, Copy)]
pub(crate) struct StandIns {
    pub empty_endpoints: fn(&Name) -> Arc<Resource>,
    /// A cluster that a proxy has from before a restart, where its name is enough to rebuild it.
    pub recalled_cluster: fn(&Name) -> Option<Arc<Resource>>,
    /// An extension that serves the routes of two versions, where the later alone would not.
    pub bridge: fn(&Resource, &Resource) -> Option<Arc<Resource>>,
}

/// The snapshots being served, and the proxies they are served to. It cannot exist without a
/// first snapshot, and no stream is answered without it.
pub(crate) struct Ads {
    fleets: ArcSwap<Fleets>,
    stand_ins: StandIns,
    proxies: DashMap<u64, Proxy>,
    next_stream: AtomicU64,
    /// The fleets whose proxies have come, gone or answered.
    news: Mutex<BTreeSet<Name>>,
    has_news: Notify,
    /// Tells the links to other replicas the same.
    changes: watch::Sender<()>,
}

#[derive(Clone)]
pub(crate) struct Proxy {
    pub fleet: Name,
    pub node_id: Name,
    pub verdicts: Verdicts,
    /// The link by which it is known, if it is connected to another replica.
    link: Option<u64>,
    wake: Arc<Notify>,
}

impl Proxy {
    pub fn is_remote(&self) -> bool {
        self.link.is_some()
    }
}

impl Ads {
    pub fn new(first: Fleets, stand_ins: StandIns) -> Self {
        Self {
            fleets: ArcSwap::from_pointee(first),
            stand_ins,
            proxies: DashMap::new(),
            next_stream: AtomicU64::new(0),
            news: Mutex::default(),
            has_news: Notify::new(),
            changes: watch::Sender::new(()),
        }
    }

    pub fn publish(&self, fleets: Fleets, changed: &BTreeSet<Name>) {
        self.fleets.store(Arc::new(fleets));
        let concerned = self.proxies.iter().filter(|proxy| changed.contains(&proxy.fleet));
        concerned.for_each(|proxy| proxy.wake.notify_one());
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

    fn join(&self, fleet: Name, node_id: Name, link: Option<u64>) -> Membership<'_> {
        let stream = self.next_id();
        let wake = Arc::new(Notify::new());
        let verdicts = Verdicts::default();
        self.proxies.insert(
            stream,
            Proxy { fleet: fleet.clone(), node_id, verdicts, link, wake: wake.clone() },
        );
        self.announce(&fleet);
        Membership { ads: self, stream, fleet, wake }
    }
}

/// Lists a proxy for as long as its stream lasts.
struct Membership<'a> {
    ads: &'a Ads,
    stream: u64,
    fleet: Name,
    wake: Arc<Notify>,
}

impl Membership<'_> {
    fn report(&self, verdicts: Verdicts) {
        self.ads.proxies.alter(&self.stream, |_, proxy| Proxy { verdicts, ..proxy });
        self.ads.announce(&self.fleet);
    }
}

impl Drop for Membership<'_> {
    fn drop(&mut self) {
        self.ads.proxies.remove(&self.stream);
        self.ads.announce(&self.fleet);
    }
}
