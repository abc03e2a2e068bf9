//! A connected proxy, and how far it has got.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use jiff::Timestamp;
use tokio::sync::Notify;

use super::{Verdicts, session::Session};
use crate::snapshot::{Name, Resource, Snapshot, Type};

#[derive(Clone)]
pub(crate) struct Proxy {
    pub fleet: Name,
    pub node_id: Name,
    /// Envoy's own.
    pub version: Name,
    pub verdicts: Verdicts,
    /// It stays after the cause has gone.
    pub last_refusal: Option<(Timestamp, Name)>,
    /// The link by which it is known, if it is connected to another replica.
    pub(super) link: Option<u64>,
    pub(super) stream: Arc<Stream>,
}

/// What a proxy's stream shares with the rest of the process.
#[derive(Default)]
pub(super) struct Stream {
    pub wake: Notify,
    /// Unset while the fleet is on hold, and for another replica's proxy.
    pub session: OnceLock<Mutex<Session>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    InSync,
    Behind,
    Refusing,
}

/// How far one resource has got.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Delivery {
    Unsent,
    Unanswered,
    Accepted,
    Refused,
}

pub(super) fn lock(session: &Mutex<Session>) -> MutexGuard<'_, Session> {
    session.lock().expect("no holder of this lock panics")
}

impl Proxy {
    pub(super) fn new(fleet: &str, node_id: &str, version: &str, link: Option<u64>) -> Self {
        Self {
            fleet: fleet.into(),
            node_id: node_id.into(),
            version: version.into(),
            verdicts: Verdicts::default(),
            last_refusal: None,
            link,
            stream: Arc::default(),
        }
    }

    pub(super) fn with_verdicts(self, verdicts: Verdicts) -> Self {
        let new = verdicts.refusal_since(&self.verdicts);
        let new = new.map(|(id, words)| (Timestamp::now(), format!("{id}: {words}").into()));
        Self { last_refusal: new.or(self.last_refusal), verdicts, ..self }
    }

    pub fn is_remote(&self) -> bool {
        self.link.is_some()
    }

    /// Of another replica's proxy, clusters and endpoints are known only if it refuses them.
    pub fn standing(&self, snapshot: &Snapshot) -> Standing {
        let is_in_sync = || match self.stream.session.get() {
            Some(session) => lock(session).has_delivered(snapshot),
            None => self.is_remote() && self.verdicts.accepts_routing(snapshot),
        };
        match self.verdicts.refusals().next() {
            Some(_) => Standing::Refusing,
            None if is_in_sync() => Standing::InSync,
            None => Standing::Behind,
        }
    }

    pub fn delivery(&self, kind: Type, resource: &Resource) -> Delivery {
        match self.stream.session.get() {
            _ if self.verdicts.refuses(kind, resource).is_some() => Delivery::Refused,
            Some(session) => lock(session).delivery(kind, resource),
            None => Delivery::Unsent,
        }
    }
}
