//! [`Session`] decides what one stream may send and when, so that updates drop no traffic (make
//! before break). It holds a [`Subscription`] for each resource type, and does no I/O.
//!
//! Clusters are sent first, then their endpoints. A resource that references a new cluster waits
//! until that cluster has warmed. Removals come last, a while after the proxy's configuration has
//! stopped referencing the resource (see [`retention`]). Every wait before an addition has a time
//! limit, and endpoints never wait.

mod retention;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use imbl::ordmap::DiffItem;
use tokio::time::Instant;

use super::{
    AckSummary, DeliveryState, FallbackResources,
    message::{Request, Response},
    subscription::{Outbox, Subscription},
};
use crate::snapshot::{Name, Resource, ResourceType, Resources, Snapshot};

/// How long a cluster may take to warm before routes are sent regardless. Envoy delays the CDS ACK
/// for as long as any cluster is warming, so the ACK may never come.
const WARMING_WAIT: Duration = Duration::from_secs(5);
/// How long a reconnecting proxy may take to report the resources that it has, for all types.
const RESUME_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Session {
    subscriptions: [Subscription; ResourceType::ALL.len()],
    fallbacks: FallbackResources,
    started: Instant,
    last_nonce: u64,
    warming: BTreeMap<Name, WarmingCluster>,
    /// The clusters of the first CDS response, kept while the proxy appears to be starting up. A
    /// starting Envoy warms its clusters before it requests listeners, so nothing needs to wait for
    /// them. They move to `warming` if the proxy turns out to be reconnecting.
    first_clusters: Vec<Arc<Resource>>,
    /// The snapshot's ECDS filter configs.
    extensions: Resources,
    /// Merged old and new filter configs, which are served in place of some of `extensions` until
    /// the proxy has accepted the new route tables.
    merged_extensions: Resources,
    /// The deadline for listeners that wait for the route tables of their route scopes.
    scope_wait_until: Option<Instant>,
    /// What [`Self::take_changed_acks`] last returned.
    reported_acks: AckSummary,
}

/// A cluster that was sent but may still be warming, so that nothing may reference it yet.
struct WarmingCluster {
    cluster: Arc<Resource>,
    until: Instant,
    has_endpoints: bool,
}

impl Session {
    pub fn new(
        snapshot: &Snapshot,
        is_delta: bool,
        fallbacks: FallbackResources,
        now: Instant,
    ) -> Self {
        Self {
            subscriptions: ResourceType::ALL
                .map(|kind| Subscription::new(kind, is_delta, snapshot.of(kind).clone())),
            fallbacks,
            started: now,
            last_nonce: 0,
            warming: BTreeMap::new(),
            first_clusters: Vec::new(),
            extensions: snapshot.of(ResourceType::ExtensionConfig).clone(),
            merged_extensions: Resources::new(),
            scope_wait_until: None,
            reported_acks: AckSummary::default(),
        }
    }

    /// Switches to a new snapshot. The changes are sent by [`Self::poll`].
    pub fn update(&mut self, snapshot: &Snapshot) {
        for kind in
            ResourceType::ALL.into_iter().filter(|kind| *kind != ResourceType::ExtensionConfig)
        {
            self.subscription_mut(kind).update(snapshot.of(kind));
        }
        let before = std::mem::replace(
            &mut self.extensions,
            snapshot.of(ResourceType::ExtensionConfig).clone(),
        );
        let mut has_changed = false;
        for difference in before.diff(snapshot.of(ResourceType::ExtensionConfig)) {
            has_changed = true;
            match difference {
                DiffItem::Update { old: (name, old), new: (_, new) } => {
                    let old = self.merged_extensions.remove(name).unwrap_or_else(|| old.clone());
                    self.merged_extensions.extend(
                        (self.fallbacks.merge_filter_configs)(&old, new)
                            .map(|it| (name.clone(), it)),
                    );
                }
                DiffItem::Add(name, _) | DiffItem::Remove(name, _) => {
                    drop(self.merged_extensions.remove(name))
                }
            }
        }
        if has_changed {
            self.update_extension_subscription();
        }
    }

    fn update_extension_subscription(&mut self) {
        let mut offered = self.extensions.clone();
        offered.extend(self.merged_extensions.clone());
        self.subscription_mut(ResourceType::ExtensionConfig).update(&offered);
    }

    /// Applies one request: first its ACK or NACK, then its subscription changes.
    pub fn handle(&mut self, request: Request, now: Instant) {
        let subscription = self.subscription_mut(request.kind);
        if let Some(nonce) = request.nonce {
            subscription.handle_ack_or_nack(nonce, request.error.as_deref(), now);
        }
        subscription.update_interest(request.interest, request.nonce);
    }

    /// Whether the client has accepted every resource that it subscribes to.
    pub fn is_in_sync(&self) -> bool {
        self.subscriptions.iter().all(Subscription::is_in_sync)
    }

    /// Whether the client has subscribed to and accepted every resource of `snapshot`.
    pub fn has_delivered(&self, snapshot: &Snapshot) -> bool {
        self.is_in_sync()
            && ResourceType::ALL
                .into_iter()
                .all(|kind| self.subscription(kind).is_subscribed_to_all(snapshot.of(kind)))
    }

    pub fn delivery_state(&self, kind: ResourceType, resource: &Resource) -> DeliveryState {
        self.subscription(kind).delivery_state(resource)
    }

    /// How many names the client has subscribed to.
    pub fn subscribed_name_count(&self) -> usize {
        self.subscriptions.iter().map(Subscription::subscribed_name_count).sum()
    }

    /// Returns the client's ACKs and NACKs if they have changed since the last call.
    pub fn take_changed_acks(&mut self) -> Option<AckSummary> {
        let states = self.subscriptions.iter().map(|subscription| &subscription.acks);
        if states.eq(&self.reported_acks.0) {
            return None;
        }
        self.reported_acks = AckSummary(self.subscriptions.each_ref().map(|it| it.acks.clone()));
        Some(self.reported_acks.clone())
    }

    /// Returns the responses to send, in order, and when to poll again if nothing else happens.
    pub fn poll(&mut self, now: Instant) -> (Vec<Response>, Option<Instant>) {
        let mut last_nonce = self.last_nonce;
        let fallbacks = self.fallbacks;
        let mut outbox = Outbox {
            responses: Vec::new(),
            last_nonce: &mut last_nonce,
            fallbacks,
            now,
            wake_at: None,
        };

        let is_resuming =
            now < self.started + RESUME_WAIT && self.subscriptions.iter().any(|it| it.is_resumed);
        outbox.schedule_wake(is_resuming.then_some(self.started + RESUME_WAIT));
        if !self.merged_extensions.is_empty()
            && self.subscription(ResourceType::Routes).is_in_sync()
        {
            self.merged_extensions.clear();
            self.update_extension_subscription();
        }
        self.release_retained(&mut outbox);
        self.send_clusters(&mut outbox, is_resuming);
        self.send_endpoints(&mut outbox);

        let clusters = self.subscription(ResourceType::Cluster);
        let clusters_unknown = clusters.has_pending() || (is_resuming && !clusters.is_requested);
        let waiting_listeners = self.listeners_waiting_for_scopes(&mut outbox, is_resuming);
        for kind in [
            ResourceType::Secret,
            ResourceType::Listener,
            ResourceType::ExtensionConfig,
            ResourceType::RouteScope,
            ResourceType::Routes,
        ] {
            if kind == ResourceType::RouteScope
                && !self.rebuild_previous_resources(kind, ResourceType::Routes, is_resuming)
            {
                continue;
            }
            let warming = &self.warming;
            // Send an ECDS filter config before any route table that references it.
            let unsent_extensions: Vec<_> = self
                .subscription(ResourceType::ExtensionConfig)
                .pending_names()
                .filter(|_| kind == ResourceType::Routes)
                .cloned()
                .collect();
            let subscription = &mut self.subscriptions[kind as usize];
            let next_retry = subscription.queue_due_bind_retries(now);
            outbox.schedule_wake(next_retry);
            let sent = subscription.send(&mut outbox, |resource| {
                let has_clusters = match clusters_unknown {
                    true => resource.dependencies.iter().all(|id| id.kind != ResourceType::Cluster),
                    false => !warming
                        .keys()
                        .any(|cluster| resource.references(ResourceType::Cluster, cluster)),
                };
                has_clusters
                    && !unsent_extensions
                        .iter()
                        .any(|name| resource.references(ResourceType::ExtensionConfig, name))
                    && !(kind == ResourceType::Listener
                        && waiting_listeners.contains(&resource.name))
            });
            // Envoy discards route scopes that arrive while no listener uses scoped routes, and
            // does not request them again. So resend a listener's scopes after the listener.
            for name in sent.iter().flat_map(|it| it.dependencies_of_type(ResourceType::RouteScope))
            {
                if !self.subscription(ResourceType::Routes).is_subscribed(name) {
                    self.subscription_mut(ResourceType::RouteScope).mark_pending(name);
                }
            }
        }
        let Outbox { responses, wake_at, .. } = outbox;
        self.last_nonce = last_nonce;
        (responses, wake_at)
    }

    /// Returns the pending listeners that must wait until the route tables of their route scopes
    /// have been sent. A proxy that already uses scopes would switch to the new ones at once, and
    /// respond with 404 until it has their route tables.
    fn listeners_waiting_for_scopes(
        &mut self,
        outbox: &mut Outbox<'_>,
        is_resuming: bool,
    ) -> Vec<Name> {
        let (listeners, route_tables) =
            (self.subscription(ResourceType::Listener), self.subscription(ResourceType::Routes));
        let is_missing =
            |name: &Name| !route_tables.is_subscribed(name) || route_tables.has_never_sent(name);
        let may_have_scopes =
            self.subscription(ResourceType::RouteScope).is_requested || is_resuming;
        let waits = |it: &Arc<Resource>| {
            may_have_scopes && it.dependencies_of_type(ResourceType::RouteScope).any(is_missing)
        };
        let waiting: Vec<_> = listeners
            .pending_names()
            .filter(|name| listeners.content(name).as_ref().is_some_and(waits))
            .cloned()
            .collect();
        self.scope_wait_until = (!waiting.is_empty())
            .then(|| self.scope_wait_until.unwrap_or(outbox.now + WARMING_WAIT));
        let until = self.scope_wait_until.filter(|until| outbox.now < *until);
        outbox.schedule_wake(until);
        until.map(|_| waiting).unwrap_or_default()
    }

    fn send_clusters(&mut self, outbox: &mut Outbox<'_>, is_resuming: bool) {
        if !self.rebuild_previous_resources(
            ResourceType::Cluster,
            ResourceType::Endpoints,
            is_resuming,
        ) {
            return;
        }
        let is_first = !self.subscription(ResourceType::Cluster).has_sent();
        let mut sent = self.subscription_mut(ResourceType::Cluster).send(outbox, |_| true);
        if is_first {
            std::mem::swap(&mut sent, &mut self.first_clusters);
        }
        // A reconnecting proxy that had no clusters reports no CDS versions, just like a starting
        // one. Only the versions that it reports for another type show that it is reconnecting.
        if self.subscriptions.iter().any(|subscription| subscription.is_resumed) {
            sent.append(&mut self.first_clusters);
        } else if outbox.now >= self.started + RESUME_WAIT {
            self.first_clusters = Vec::new();
        }
        for cluster in sent {
            let warming =
                WarmingCluster { cluster, until: outbox.now + WARMING_WAIT, has_endpoints: false };
            self.warming.insert(warming.cluster.name.clone(), warming);
        }
    }

    fn send_endpoints(&mut self, outbox: &mut Outbox<'_>) {
        let [clusters, endpoints, ..] = &mut self.subscriptions;
        // A changed cluster stays warming until it gets its endpoints, even if they are unchanged.
        for warming in self.warming.values_mut().filter(|warming| !warming.has_endpoints) {
            let needed =
                warming.cluster.dependencies.iter().find(|id| id.kind == ResourceType::Endpoints);
            if let Some(id) = needed.filter(|id| endpoints.is_subscribed(&id.name)) {
                endpoints.mark_pending(&id.name);
                warming.has_endpoints = true;
            }
        }
        endpoints.send(outbox, |_| true);

        // Envoy processes responses in order, so routes may directly follow the endpoints if those
        // are all that the cluster waits for. If it also waits for DNS, a secret or a health check,
        // only the CDS ACK shows that it has warmed.
        self.warming.retain(|name, it| {
            let is_warm = it.has_endpoints && it.cluster.warms_on_endpoints;
            !is_warm && clusters.is_awaiting_ack(name) && outbox.now < it.until
        });
        outbox.schedule_wake(self.warming.values().map(|warming| warming.until).min());
    }

    fn subscription(&self, kind: ResourceType) -> &Subscription {
        &self.subscriptions[kind as usize]
    }

    fn subscription_mut(&mut self, kind: ResourceType) -> &mut Subscription {
        &mut self.subscriptions[kind as usize]
    }
}
