//! Turns a subscription's pending resources into responses.
//!
//! [`Subscription::send`] adds the responses to an [`Outbox`].

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{SentResource, Subscription};
use crate::{
    snapshot::{Name, Resource, ResourceType, Version},
    xds::{FallbackResources, message::Response},
};

/// How long a new version of a route table or ECDS filter config waits for the ACK or NACK of the
/// previous one. Envoy loads each version in turn, so waiting merges a burst of changes into a few
/// loads.
const ACK_WAIT: Duration = Duration::from_secs(1);

/// Collects the responses of one `Session::poll`, across all resource types.
pub(in crate::xds) struct Outbox<'a> {
    pub responses: Vec<Response>,
    pub last_nonce: &'a mut u64,
    pub fallbacks: FallbackResources,
    pub now: Instant,
    /// The earliest time at which a wait ends, so that the session must be polled again.
    pub wake_at: Option<Instant>,
}

impl Outbox<'_> {
    pub fn schedule_wake(&mut self, at: Option<Instant>) {
        self.wake_at = self.wake_at.into_iter().chain(at).min();
    }
}

impl Subscription {
    /// Sends the pending resources for which `is_ready` is true, and returns them.
    pub fn send(
        &mut self,
        outbox: &mut Outbox<'_>,
        is_ready: impl Fn(&Resource) -> bool,
    ) -> Vec<Arc<Resource>> {
        if !self.has_pending() {
            return Vec::new();
        }
        let latest = |name: &Name| self.content(name);
        if self.sends_full_state()
            && self.pending.keys().filter_map(latest).any(|it| !is_ready(&it))
        {
            return Vec::new();
        }
        let (mut resources, mut removed) = (Vec::new(), Vec::new());
        for (name, oldest) in self.pending.clone() {
            let Some(latest) = self.content(&name) else {
                self.pending.remove(&name);
                match self.kind {
                    // The client has this from an earlier stream and may still use it, so it is
                    // not removed yet.
                    _ if self.retained.contains_key(&name) => {}
                    // A cluster does not finish warming until it gets an EDS response.
                    ResourceType::Endpoints => {
                        resources.push((outbox.fallbacks.empty_endpoints)(&name))
                    }
                    _ => removed.push(name),
                }
                continue;
            };
            // While changes keep coming, the latest version may never be ready. Fall back to the
            // oldest unsent version, so that the proxy makes progress.
            let ready =
                [Some(latest.clone()), oldest].into_iter().flatten().find(|it| is_ready(it));
            if let Some(resource) = ready.filter(|_| !self.must_wait_for_ack(&name, outbox)) {
                self.pending.insert(name, Some(latest));
                resources.push(resource);
            }
        }

        // A NACK of a secret, ECDS filter config or route table does not identify the resource,
        // so each gets its own response.
        let goes_alone = std::mem::take(&mut self.sends_one_per_response)
            || matches!(
                self.kind,
                ResourceType::Secret | ResourceType::ExtensionConfig | ResourceType::Routes
            );
        for batch in resources.chunks(if goes_alone { 1 } else { resources.len().max(1) }) {
            self.respond(outbox, batch, std::mem::take(&mut removed));
        }
        let tells_of_removal =
            !removed.is_empty() && (self.is_delta || self.kind.is_wildcard_type());
        if tells_of_removal || (self.needs_response && self.has_subscriptions()) {
            self.respond(outbox, &[], removed);
        }
        self.needs_response = false;
        resources
    }

    /// Whether `name` is held back for the ACK or NACK of its previous version. See [`ACK_WAIT`].
    fn must_wait_for_ack(&self, name: &str, outbox: &mut Outbox<'_>) -> bool {
        let sent = self
            .awaiting_ack
            .get(name)
            .filter(|_| matches!(self.kind, ResourceType::Routes | ResourceType::ExtensionConfig));
        let until = sent.map(|sent| sent.at + ACK_WAIT).filter(|until| *until > outbox.now);
        outbox.schedule_wake(until);
        until.is_some()
    }

    fn respond(&mut self, outbox: &mut Outbox<'_>, changed: &[Arc<Resource>], removed: Vec<Name>) {
        *outbox.last_nonce += 1;
        let nonce = *outbox.last_nonce;
        (self.last_nonce, self.needs_response) = (Some(nonce), false);

        // A full-state response also contains the rejected resources, so they await an ACK again.
        let rejected = self.acks.rejected.keys().filter(|_| self.sends_full_state());
        let offered: Vec<_> =
            rejected.filter_map(|name| self.content(name)).chain(changed.iter().cloned()).collect();
        for resource in offered {
            let name = resource.name.clone();
            if self.pending.get(&name).is_some_and(|pending| pending.as_ref() == Some(&resource)) {
                self.pending.remove(&name);
            }
            self.awaiting_ack.insert(name, SentResource { resource, nonce, at: outbox.now });
        }

        let (resources, version) = if self.sends_full_state() {
            let all = self.current.values().chain(self.retained().filter_map(|(_, it)| it));
            let all: Vec<_> = all.filter(|it| self.is_subscribed(&it.name)).cloned().collect();
            let version = Version::of_set(all.iter().map(|resource| resource.version));
            (all, version)
        } else {
            (changed.to_vec(), if self.is_delta { Version::default() } else { self.version_info() })
        };
        outbox.responses.push(Response { kind: self.kind, nonce, version, resources, removed });
    }

    /// The state-of-the-world `version_info`: a hash of the snapshot's resources that the client
    /// has. When the client reconnects, even a restarted Chancery can tell if it is up to date.
    fn version_info(&self) -> Version {
        let is_rejected = |it: &Resource| {
            self.acks.rejected.get(&it.name).is_some_and(|rejected| rejected.version == it.version)
        };
        let in_sync = self.current.values().filter(|it| {
            self.is_subscribed(&it.name) && !self.pending.contains_key(&it.name) && !is_rejected(it)
        });
        Version::of_set(in_sync.map(|resource| resource.version))
    }
}
