//! A connected [`Proxy`] as the rest of the process sees it.
//!
//! [`SyncState`] says whether the proxy is up to date with its fleet's snapshot, and
//! [`DeliveryState`] says the same of a single resource.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use jiff::Timestamp;
use tokio::sync::Notify;

use super::{AckSummary, session::Session};
use crate::snapshot::{Name, Resource, ResourceType, Snapshot};

/// One Envoy that is connected to this replica or to another one.
#[derive(Clone)]
pub(crate) struct Proxy {
    pub fleet: Name,
    pub node_id: Name,
    /// The version of Envoy that the proxy runs.
    pub envoy_version: Name,
    pub acks: AckSummary,
    /// The time and text of the most recent NACK. It is kept after the cause has been fixed.
    pub last_rejection: Option<(Timestamp, Name)>,
    /// For a proxy of another replica, the ID of the link over which this replica learns of it.
    pub(super) replica_link: Option<u64>,
    pub(super) stream: Arc<StreamHandle>,
}

/// The part of a stream's state that other tasks can access.
#[derive(Default)]
pub(super) struct StreamHandle {
    /// Notified when a new snapshot is published for the proxy's fleet.
    pub wake: Notify,
    /// Unset until the fleet has a snapshot, and always for a proxy of another replica.
    pub session: OnceLock<Mutex<Session>>,
}

/// Whether a proxy is up to date with its fleet's snapshot.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SyncState {
    InSync,
    Behind,
    Rejecting,
}

/// How far the delivery of one resource to one proxy has progressed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DeliveryState {
    Unsent,
    AwaitingAck,
    Accepted,
    Rejected,
}

pub(super) fn lock(session: &Mutex<Session>) -> MutexGuard<'_, Session> {
    session.lock().expect("no holder of this lock panics")
}

impl Proxy {
    pub(super) fn new(
        fleet: &str,
        node_id: &str,
        version: &str,
        replica_link: Option<u64>,
    ) -> Self {
        Self {
            fleet: fleet.into(),
            node_id: node_id.into(),
            envoy_version: version.into(),
            acks: AckSummary::default(),
            last_rejection: None,
            replica_link,
            stream: Arc::default(),
        }
    }

    /// Replaces the proxy's ACKs and NACKs, and updates `last_rejection` if a NACK is new.
    pub(super) fn with_acks(self, acks: AckSummary) -> Self {
        let new = acks.new_rejection_since(&self.acks);
        let new = new
            .map(|(id, error_detail)| (Timestamp::now(), format!("{id}: {error_detail}").into()));
        Self { last_rejection: new.or(self.last_rejection), acks, ..self }
    }

    /// Whether the proxy is connected to another replica.
    pub fn is_remote(&self) -> bool {
        self.replica_link.is_some()
    }

    /// Compares the proxy with `snapshot`. Replicas share NACKs of clusters and endpoints but not
    /// ACKs, so a remote proxy counts as in sync once it has accepted its routing configuration.
    pub fn sync_state(&self, snapshot: &Snapshot) -> SyncState {
        let is_in_sync = || match self.stream.session.get() {
            Some(session) => lock(session).has_delivered(snapshot),
            None => self.is_remote() && self.acks.has_accepted_routing(snapshot),
        };
        match self.acks.rejections().next() {
            Some(_) => SyncState::Rejecting,
            None if is_in_sync() => SyncState::InSync,
            None => SyncState::Behind,
        }
    }

    pub fn delivery_state(&self, kind: ResourceType, resource: &Resource) -> DeliveryState {
        match self.stream.session.get() {
            _ if self.acks.nack_error(kind, resource).is_some() => DeliveryState::Rejected,
            Some(session) => lock(session).delivery_state(kind, resource),
            None => DeliveryState::Unsent,
        }
    }
}
