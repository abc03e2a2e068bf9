//! Delays the removal of resources that have left the snapshot while the proxy may still use them.
//!
//! [`Session::release_retained`] removes them once nothing references them.
//! [`Session::rebuild_previous_resources`] protects those that were sent before Chancery restarted.

use std::{collections::HashSet, time::Duration};

use super::{Outbox, Session};
use crate::snapshot::{Name, ResourceType};

/// How long a resource is kept after its last reference has gone. Retries and buffered uploads
/// still need their cluster.
pub(super) const REMOVAL_GRACE: Duration = Duration::from_secs(5);
/// A draining listener still uses its route scopes, and by default drains for ten minutes.
const SCOPE_REMOVAL_GRACE: Duration = Duration::from_secs(660);

impl Session {
    /// Queues the removal of retained resources that are no longer needed. Clusters are handled
    /// first, because their endpoints and secrets are needed until the clusters have gone.
    pub(super) fn release_retained(&mut self, outbox: &mut Outbox<'_>) {
        for kind in ResourceType::ALL {
            // A listener is removed at once, since another listener may need its port.
            let (needed, grace) = match kind {
                ResourceType::Listener => (HashSet::new(), Duration::ZERO),
                ResourceType::RouteScope => (self.still_needed(kind), SCOPE_REMOVAL_GRACE),
                _ => (self.still_needed(kind), REMOVAL_GRACE),
            };
            let next = self.subscription_mut(kind).release_unneeded(&needed, grace, outbox.now);
            outbox.schedule_wake(next);
        }
    }

    /// Returns the retained resources of `kind` that the proxy's configuration may still reference.
    fn still_needed(&self, kind: ResourceType) -> HashSet<Name> {
        let retained: HashSet<_> =
            self.subscription(kind).retained().map(|(name, _)| name).collect();
        if retained.is_empty() {
            return HashSet::new();
        }
        // `users` are the types whose accepted and in-flight versions can keep a resource of `kind`
        // in use. `old` are the types whose retained resources can do so.
        let routing =
            &[ResourceType::Listener, ResourceType::ExtensionConfig, ResourceType::Routes];
        let (users, old): (&[_], &[_]) = match kind {
            ResourceType::Cluster => {
                (routing, &[ResourceType::Routes, ResourceType::ExtensionConfig])
            }
            // After a state-of-the-world reconnect, endpoints are the only trace of the clusters
            // that a route table of unknown content may reference.
            ResourceType::Endpoints => (
                routing,
                &[ResourceType::Routes, ResourceType::ExtensionConfig, ResourceType::Cluster],
            ),
            ResourceType::Secret => (&[ResourceType::Listener], &[ResourceType::Cluster]),
            ResourceType::Routes => (&[ResourceType::Listener], &[ResourceType::RouteScope]),
            _ => (&[ResourceType::Listener, ResourceType::Routes], &[]),
        };
        let old = old.iter().map(|user| self.subscription(*user)).flat_map(|user| {
            user.retained().filter(|(name, _)| user.is_subscribed(name)).map(|(_, it)| it)
        });
        // A draining listener keeps its own route tables and ECDS filter configs, and with them its
        // guards. The proxy unsubscribes from those when the listener's last connection ends. It
        // gives no such signal for route scopes, so they are kept while any such filter config is.
        let filters = self.subscription(ResourceType::ExtensionConfig);
        let is_draining = filters.retained().any(|(name, _)| filters.is_subscribed(name));
        let drains = |name: &&Name| match kind {
            ResourceType::Routes | ResourceType::ExtensionConfig => {
                self.subscription(kind).is_subscribed(name)
            }
            ResourceType::RouteScope => is_draining,
            _ => false,
        };
        let mut needed: HashSet<_> = retained.iter().copied().filter(drains).cloned().collect();
        for user in users
            .iter()
            .flat_map(|user| self.subscription(*user).accepted_and_in_flight())
            .chain(old)
        {
            // A resource of unknown content may reference anything.
            let Some(user) = user else { return retained.into_iter().cloned().collect() };
            // Iterate over the smaller set, and look each name up in the larger one.
            match user.dependencies.len() <= retained.len() {
                true => needed.extend(
                    user.dependencies_of_type(kind).filter(|it| retained.contains(it)).cloned(),
                ),
                false => needed.extend(
                    retained.iter().copied().filter(|it| user.references(kind, it)).cloned(),
                ),
            }
        }
        needed
    }

    /// Rebuilds and retains the resources of `kind` that a reconnecting proxy got from an earlier
    /// Chancery process and may still use, since a state-of-the-world response deletes whatever it
    /// leaves out. The proxy's subscriptions to `referenced_kind` reveal their names: endpoints for
    /// clusters, and route tables for route scopes.
    ///
    /// Returns `false` if `kind` must not be sent yet, because those subscriptions are still due.
    pub(super) fn rebuild_previous_resources(
        &mut self,
        kind: ResourceType,
        referenced_kind: ResourceType,
        is_resuming: bool,
    ) -> bool {
        let it = self.subscription(kind);
        if it.has_sent() || !it.is_resumed || !it.sends_full_state() || !it.has_pending() {
            return true;
        }
        let gone = self.subscription(referenced_kind).retained().map(|(name, _)| name);
        let rebuilt = gone.filter_map(|name| (self.fallbacks.rebuild_from_name)(kind, name));
        for resource in rebuilt.collect::<Vec<_>>() {
            self.subscription_mut(kind).retain(resource.name.clone(), Some(resource));
        }
        !is_resuming || self.subscription(referenced_kind).is_requested
    }
}
