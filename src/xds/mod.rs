//! The xDS server: ADS, in both its delta and state-of-the-world variants.
//!
//! [`Ads`] holds the published snapshots and the list of connected proxies, and [`serve`] runs the
//! gRPC server. Each stream passes through these modules:
//!
//! | Module | Job |
//! |---|---|
//! | [`listen`], [`tls`] | Accept the connection, and determine which fleet the caller may read |
//! | [`service`], [`framing`], [`message`] | Decode gRPC requests and encode responses |
//! | [`stream`] | Run the stream's I/O loop |
//! | [`session`] | Order the responses across resource types (make before break) |
//! | [`subscription`] | Track, for one type, what is subscribed, sent, accepted and rejected |
//! | [`acks`], [`proxy`] | Show each proxy's ACKs and NACKs to the rest of the process |
//! | [`replicas`] | Share those ACKs and NACKs with the other replicas of Chancery |
//!
//! A stream pulls the latest snapshot when it can send, so nothing queues behind a slow proxy.
//! The rules are those of <https://www.envoyproxy.io/docs/envoy/latest/api-docs/xds_protocol>.
//!
//! # After a NACK
//!
//! 1. `Subscription::handle_ack_or_nack` (in `subscription/ack.rs`) works out which resources of
//!    the response Envoy rejected, and records the version and the error detail of each in the
//!    subscription's [`acks::AckState`]. Envoy keeps using the version that it last accepted.
//! 2. The stream's loop copies the states of all types into the proxy's [`AckSummary`], with
//!    [`ProxyRegistration::report_acks`].
//! 3. That call wakes the links to other replicas, and the pipeline, which is waiting in
//!    [`Ads::wait_for_proxy_changes`].
//! 4. The pipeline finds the object at fault, quarantines it and updates its status. The docs of
//!    [`crate::pipeline`] continue from here.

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

pub(crate) use acks::AckSummary;
use arc_swap::ArcSwap;
use dashmap::DashMap;
pub(crate) use listen::{Access, Caller, connections};
pub(crate) use proxy::{DeliveryState, Proxy, SyncState};
pub(crate) use service::serve;
pub(crate) use tls::{ServerTls, TlsFiles};
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

use crate::snapshot::{FleetSnapshots, Name, Resource, ResourceType};

/// Functions that build resources which a stream needs but no snapshot contains. The pipeline
/// supplies them, because this module does not depend on `translate`.
#[derive(Clone, Copy)]
pub(crate) struct FallbackResources {
    /// Builds the EDS response for a cluster that has no endpoints resource in the snapshot.
    pub empty_endpoints: fn(&Name) -> Arc<Resource>,
    /// Rebuilds a resource that a proxy received before Chancery restarted, if the name alone
    /// determines the content.
    pub rebuild_from_name: fn(ResourceType, &Name) -> Option<Arc<Resource>>,
    /// Merges the old and the new version of an ECDS filter config into one that works with both
    /// the old and the new route tables. Returns `None` if the new version already does.
    pub merge_filter_configs: fn(&Resource, &Resource) -> Option<Arc<Resource>>,
}

/// The state that all ADS streams share: the published snapshots and the connected proxies. It is
/// created with the first snapshots, and no stream gets a response before then.
pub(crate) struct Ads {
    published: ArcSwap<Published>,
    fallbacks: FallbackResources,
    proxies: DashMap<u64, Proxy>,
    next_stream_id: AtomicU64,
    /// The fleets in which a proxy has connected, disconnected, or changed its [`AckSummary`] since
    /// the pipeline last asked.
    fleets_with_proxy_changes: Mutex<BTreeSet<Name>>,
    /// Wakes the pipeline after such a change.
    wake_pipeline: Notify,
    /// Wakes the links to other replicas after such a change.
    wake_replica_links: watch::Sender<()>,
}

struct Published {
    fleets: FleetSnapshots,
    /// When the pipeline pass that built these snapshots started. The change-to-ACK latency is
    /// measured from here.
    pass_started: Instant,
}

impl Ads {
    pub fn new(first: FleetSnapshots, fallbacks: FallbackResources) -> Self {
        Self {
            published: ArcSwap::from_pointee(Published {
                fleets: first,
                pass_started: Instant::now(),
            }),
            fallbacks,
            proxies: DashMap::new(),
            next_stream_id: AtomicU64::new(0),
            fleets_with_proxy_changes: Mutex::default(),
            wake_pipeline: Notify::new(),
            wake_replica_links: watch::Sender::new(()),
        }
    }

    pub fn fleets(&self) -> FleetSnapshots {
        self.published.load().fleets.clone()
    }

    /// Replaces the snapshots, and wakes the streams of the `changed` fleets.
    pub fn publish(&self, fleets: FleetSnapshots, changed: &BTreeSet<Name>, pass_started: Instant) {
        self.published.store(Arc::new(Published { fleets, pass_started }));
        let affected = self.proxies.iter().filter(|proxy| changed.contains(&proxy.fleet));
        affected.for_each(|proxy| proxy.stream.wake.notify_one());
    }

    /// Returns the proxies of the fleets for which `wanted` is true, in the order in which they
    /// connected. Proxies of other replicas are included.
    pub fn proxies(&self, wanted: impl Fn(&Name) -> bool) -> Vec<Proxy> {
        let picked = self.proxies.iter().filter(|proxy| wanted(&proxy.fleet));
        let mut proxies: Vec<_> = picked.map(|it| (*it.key(), it.value().clone())).collect();
        proxies.sort_by_key(|(stream, _)| *stream);
        proxies.into_iter().map(|(_, proxy)| proxy).collect()
    }

    /// Waits until [`Self::take_fleets_with_proxy_changes`] may have something to return.
    pub async fn wait_for_proxy_changes(&self) {
        self.wake_pipeline.notified().await;
    }

    /// Returns and clears the fleets whose proxies have connected, disconnected, ACKed or NACKed.
    pub fn take_fleets_with_proxy_changes(&self) -> BTreeSet<Name> {
        std::mem::take(
            &mut self.fleets_with_proxy_changes.lock().expect("no holder of this lock panics"),
        )
    }

    fn notify_proxy_change(&self, fleet: &Name) {
        self.fleets_with_proxy_changes
            .lock()
            .expect("no holder of this lock panics")
            .insert(fleet.clone());
        self.wake_pipeline.notify_one();
        self.wake_replica_links.send_replace(());
    }

    fn next_id(&self) -> u64 {
        self.next_stream_id.fetch_add(1, Ordering::Relaxed)
    }

    fn register(&self, proxy: Proxy) -> ProxyRegistration<'_> {
        let (id, fleet, stream) = (self.next_id(), proxy.fleet.clone(), proxy.stream.clone());
        self.proxies.insert(id, proxy);
        self.notify_proxy_change(&fleet);
        ProxyRegistration { ads: self, id, fleet, stream }
    }
}

/// Keeps a proxy listed in [`Ads`]. Dropping it, when the stream ends, removes the proxy.
struct ProxyRegistration<'a> {
    ads: &'a Ads,
    id: u64,
    fleet: Name,
    stream: Arc<proxy::StreamHandle>,
}

impl ProxyRegistration<'_> {
    /// Stores the proxy's latest ACKs and NACKs, and wakes the pipeline and the replica links.
    fn report_acks(&self, acks: AckSummary) {
        self.ads.proxies.alter(&self.id, |_, proxy| proxy.with_acks(acks));
        self.ads.notify_proxy_change(&self.fleet);
    }
}

impl Drop for ProxyRegistration<'_> {
    fn drop(&mut self) {
        self.ads.proxies.remove(&self.id);
        self.ads.notify_proxy_change(&self.fleet);
    }
}
