//! Make before break on one stream: what may be sent when. It does no I/O.
//!
//! Clusters go first, then their endpoints. Whatever names a new cluster waits until that can
//! serve. A resource is removed last, a while after the proxy has stopped naming it. Every wait
//! is bounded, and endpoints wait for nothing.

mod retention;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use imbl::ordmap::DiffItem;
use tokio::time::Instant;

use super::{
    Delivery, StandIns, Verdicts,
    message::{Request, Response},
    subscription::{Outbox, Subscription},
};
use crate::snapshot::{Name, Resource, Resources, Snapshot, Type};

/// How long a cluster may take to warm before routes are sent regardless. The ACK that would
/// tell is withheld for as long as any cluster warms, and so may never come.
const WARMING_WAIT: Duration = Duration::from_secs(5);
/// How long a reconnecting proxy may take to say what it has.
const RESUME_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Session {
    subscriptions: [Subscription; Type::ALL.len()],
    stand_ins: StandIns,
    started: Instant,
    last_nonce: u64,
    warming: BTreeMap<Name, Warming>,
    /// The clusters of the first response, for as long as the proxy seems to be starting. It then
    /// warms them before it asks for listeners, and nothing has to wait here.
    first_clusters: Vec<Arc<Resource>>,
    /// The snapshot's extensions, and what stands in for some until the routes have changed too.
    extensions: Resources,
    bridges: Resources,
    /// Set while a listener waits for the tables of its scopes.
    scoping_until: Option<Instant>,
    reported: Verdicts,
}

/// A cluster that was sent, and cannot be counted on yet.
struct Warming {
    cluster: Arc<Resource>,
    until: Instant,
    has_endpoints: bool,
}

impl Session {
    pub fn new(snapshot: &Snapshot, is_delta: bool, stand_ins: StandIns, now: Instant) -> Self {
        Self {
            subscriptions: Type::ALL
                .map(|kind| Subscription::new(kind, is_delta, snapshot.of(kind).clone())),
            stand_ins,
            started: now,
            last_nonce: 0,
            warming: BTreeMap::new(),
            first_clusters: Vec::new(),
            extensions: snapshot.of(Type::Extension).clone(),
            bridges: Resources::new(),
            scoping_until: None,
            reported: Verdicts::default(),
        }
    }

    pub fn update(&mut self, snapshot: &Snapshot) {
        for kind in Type::ALL.into_iter().filter(|kind| *kind != Type::Extension) {
            self.of_mut(kind).update(snapshot.of(kind));
        }
        let before = std::mem::replace(&mut self.extensions, snapshot.of(Type::Extension).clone());
        let mut has_changed = false;
        for difference in before.diff(snapshot.of(Type::Extension)) {
            has_changed = true;
            match difference {
                DiffItem::Update { old: (name, old), new: (_, new) } => {
                    let old = self.bridges.remove(name).unwrap_or_else(|| old.clone());
                    self.bridges
                        .extend((self.stand_ins.bridge)(&old, new).map(|it| (name.clone(), it)));
                }
                DiffItem::Add(name, _) | DiffItem::Remove(name, _) => {
                    drop(self.bridges.remove(name))
                }
            }
        }
        if has_changed {
            self.offer_extensions();
        }
    }

    fn offer_extensions(&mut self) {
        let mut offered = self.extensions.clone();
        offered.extend(self.bridges.clone());
        self.of_mut(Type::Extension).update(&offered);
    }

    pub fn handle(&mut self, request: Request, now: Instant) {
        let subscription = self.of_mut(request.kind);
        if let Some(nonce) = request.nonce {
            subscription.answer(nonce, request.error.as_deref(), now);
        }
        subscription.change_interest(request.interest, request.nonce);
    }

    /// Whether the client has accepted all that it has asked for.
    pub fn is_in_step(&self) -> bool {
        self.subscriptions.iter().all(Subscription::is_in_step)
    }

    /// Whether the client has all of `snapshot`, and so has asked for all of it too.
    pub fn has_delivered(&self, snapshot: &Snapshot) -> bool {
        self.is_in_step()
            && Type::ALL.into_iter().all(|kind| self.of(kind).wants_all(snapshot.of(kind)))
    }

    pub fn delivery(&self, kind: Type, resource: &Resource) -> Delivery {
        self.of(kind).delivery(resource)
    }

    /// How many names the client has subscribed to.
    pub fn names(&self) -> usize {
        self.subscriptions.iter().map(Subscription::len).sum()
    }

    /// The verdicts, if they have changed since the last call.
    pub fn take_verdicts(&mut self) -> Option<Verdicts> {
        let ledgers = self.subscriptions.iter().map(|subscription| &subscription.ledger);
        if ledgers.eq(&self.reported.0) {
            return None;
        }
        self.reported = Verdicts(self.subscriptions.each_ref().map(|it| it.ledger.clone()));
        Some(self.reported.clone())
    }

    /// What is to be sent now, in order, and when to ask again if nothing happens before.
    pub fn poll(&mut self, now: Instant) -> (Vec<Response>, Option<Instant>) {
        let mut last_nonce = self.last_nonce;
        let stand_ins = self.stand_ins;
        let mut outbox = Outbox {
            responses: Vec::new(),
            last_nonce: &mut last_nonce,
            stand_ins,
            now,
            wake_at: None,
        };

        let is_resuming =
            now < self.started + RESUME_WAIT && self.subscriptions.iter().any(|it| it.is_resumed);
        outbox.wake(is_resuming.then_some(self.started + RESUME_WAIT));
        if !self.bridges.is_empty() && self.of(Type::Routes).is_in_step() {
            self.bridges.clear();
            self.offer_extensions();
        }
        self.release(&mut outbox);
        self.send_clusters(&mut outbox, is_resuming);
        self.send_endpoints(&mut outbox);

        let clusters = self.of(Type::Cluster);
        let clusters_unknown = clusters.owes_any() || (is_resuming && !clusters.is_open);
        let unscoped = self.unscoped_listeners(&mut outbox, is_resuming);
        for kind in [Type::Secret, Type::Listener, Type::Extension, Type::Scope, Type::Routes] {
            if kind == Type::Scope && !self.recall(kind, Type::Routes, is_resuming) {
                continue;
            }
            let warming = &self.warming;
            // A table names only what its filters have been told of.
            let untold: Vec<_> =
                self.of(Type::Extension).owed().filter(|_| kind == Type::Routes).cloned().collect();
            let subscription = &mut self.subscriptions[kind as usize];
            let next_retry = subscription.retry(now);
            outbox.wake(next_retry);
            let sent = subscription.send(&mut outbox, |resource| {
                let has_clusters = match clusters_unknown {
                    true => resource.needs.iter().all(|id| id.kind != Type::Cluster),
                    false => !warming.keys().any(|cluster| resource.names(Type::Cluster, cluster)),
                };
                has_clusters
                    && !untold.iter().any(|name| resource.names(Type::Extension, name))
                    && !(kind == Type::Listener && unscoped.contains(&resource.name))
            });
            // Envoy drops the scopes that come while no listener has any, and does not ask again.
            for name in sent.iter().flat_map(|it| it.needs_of(Type::Scope)) {
                if !self.of(Type::Routes).wants(name) {
                    self.of_mut(Type::Scope).owe(name);
                }
            }
        }
        let Outbox { responses, wake_at, .. } = outbox;
        self.last_nonce = last_nonce;
        (responses, wake_at)
    }

    /// A proxy that has scopes already would switch to new ones at once, and answer 404 until it
    /// has their tables. Returns the listeners that have to wait for that.
    fn unscoped_listeners(&mut self, outbox: &mut Outbox<'_>, is_resuming: bool) -> Vec<Name> {
        let (listeners, tables) = (self.of(Type::Listener), self.of(Type::Routes));
        let is_missing = |name: &Name| !tables.wants(name) || tables.has_never_sent(name);
        let may_have_scopes = self.of(Type::Scope).is_open || is_resuming;
        let waits =
            |it: &Arc<Resource>| may_have_scopes && it.needs_of(Type::Scope).any(is_missing);
        let waiting: Vec<_> = listeners
            .owed()
            .filter(|name| listeners.content(name).as_ref().is_some_and(waits))
            .cloned()
            .collect();
        self.scoping_until =
            (!waiting.is_empty()).then(|| self.scoping_until.unwrap_or(outbox.now + WARMING_WAIT));
        let until = self.scoping_until.filter(|until| outbox.now < *until);
        outbox.wake(until);
        until.map(|_| waiting).unwrap_or_default()
    }

    fn send_clusters(&mut self, outbox: &mut Outbox<'_>, is_resuming: bool) {
        if !self.recall(Type::Cluster, Type::Endpoints, is_resuming) {
            return;
        }
        let is_first = !self.of(Type::Cluster).has_sent();
        let mut sent = self.of_mut(Type::Cluster).send(outbox, |_| true);
        if is_first {
            std::mem::swap(&mut sent, &mut self.first_clusters);
        }
        // A proxy that had no clusters shows only by another type that it is not starting.
        if self.subscriptions.iter().any(|subscription| subscription.is_resumed) {
            sent.append(&mut self.first_clusters);
        } else if outbox.now >= self.started + RESUME_WAIT {
            self.first_clusters = Vec::new();
        }
        for cluster in sent {
            let warming =
                Warming { cluster, until: outbox.now + WARMING_WAIT, has_endpoints: false };
            self.warming.insert(warming.cluster.name.clone(), warming);
        }
    }

    fn send_endpoints(&mut self, outbox: &mut Outbox<'_>) {
        let [clusters, endpoints, ..] = &mut self.subscriptions;
        // A cluster that changed waits for its endpoints even if they did not.
        for warming in self.warming.values_mut().filter(|warming| !warming.has_endpoints) {
            let needed = warming.cluster.needs.iter().find(|id| id.kind == Type::Endpoints);
            if let Some(id) = needed.filter(|id| endpoints.wants(&id.name)) {
                endpoints.owe(&id.name);
                warming.has_endpoints = true;
            }
        }
        endpoints.send(outbox, |_| true);

        // Envoy takes responses in order, so a route may follow right behind the endpoints, if
        // they are all that its cluster waits for. For DNS, a secret or a health check, only the ACK tells.
        self.warming.retain(|name, it| {
            let is_warm = it.has_endpoints && it.cluster.warms_at_once;
            !is_warm && clusters.is_unanswered(name) && outbox.now < it.until
        });
        outbox.wake(self.warming.values().map(|warming| warming.until).min());
    }

    fn of(&self, kind: Type) -> &Subscription {
        &self.subscriptions[kind as usize]
    }

    fn of_mut(&mut self, kind: Type) -> &mut Subscription {
        &mut self.subscriptions[kind as usize]
    }
}
