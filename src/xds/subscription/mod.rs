//! [`Subscription`]: the state of one resource type on one stream, for both protocol variants.
//!
//! A subscribed resource is *pending* until it is sent, then *awaiting an ACK*, and then either
//! accepted or rejected. Any resource that is not listed as pending, awaiting an ACK or rejected is
//! in sync with the snapshot. So a stream that is in sync needs little memory of its own.
//!
//! [`interest`] and [`names`] track what the client subscribes to, [`send`] turns pending resources
//! into responses, and [`ack`] handles the client's ACKs and NACKs.

mod ack;
mod interest;
mod names;
mod send;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use imbl::ordmap::DiffItem;
use names::SubscribedNames;
pub(super) use send::Outbox;
use tokio::time::Instant;

use super::{DeliveryState, acks::AckState};
use crate::backoff::Backoff;
use crate::snapshot::{Name, Resource, ResourceType, Resources};

pub(super) struct Subscription {
    kind: ResourceType,
    is_delta: bool,
    /// Whether the client has sent any request for this type.
    pub is_requested: bool,
    /// Whether the client's first request carried versions from an earlier stream.
    pub is_resumed: bool,
    wildcard: Wildcard,
    names: SubscribedNames,

    /// The resources of this type in the snapshot that the stream is serving.
    current: Resources,
    /// The names to send, each with its oldest unsent version, or `None` if it had no content.
    pending: BTreeMap<Name, Option<Arc<Resource>>>,
    /// Whether a response must be sent even if it contains no changes.
    needs_response: bool,
    /// Whether the next send puts each resource in its own response, to find the rejected one.
    sends_one_per_response: bool,
    /// Resources that have left the snapshot but are still served, since the proxy may use them.
    retained: BTreeMap<Name, RetainedResource>,
    /// Resources that were sent, and for which neither an ACK nor a NACK has arrived.
    awaiting_ack: BTreeMap<Name, SentResource>,
    last_nonce: Option<u64>,
    /// For each listener that could not bind its port: when to resend it, and the delays after that.
    bind_retries: BTreeMap<Name, (Option<Instant>, Backoff)>,
    pub acks: AckState,
}

#[derive(Clone, Copy, PartialEq)]
enum Wildcard {
    Off,
    /// The client's first request had no names. That means all resources until it lists a name.
    Implied,
    On,
}

struct RetainedResource {
    /// `None` if the client got the resource on an earlier stream, so that its content is unknown.
    resource: Option<Arc<Resource>>,
    unneeded_since: Option<Instant>,
}

struct SentResource {
    resource: Arc<Resource>,
    nonce: u64,
    at: Instant,
}

impl Subscription {
    pub fn new(kind: ResourceType, is_delta: bool, current: Resources) -> Self {
        Self {
            kind,
            is_delta,
            is_requested: false,
            is_resumed: false,
            wildcard: Wildcard::Off,
            names: SubscribedNames::empty(&current, !kind.is_wildcard_type()),
            current,
            pending: BTreeMap::new(),
            needs_response: false,
            sends_one_per_response: false,
            retained: BTreeMap::new(),
            awaiting_ack: BTreeMap::new(),
            last_nonce: None,
            bind_retries: BTreeMap::new(),
            acks: AckState::default(),
        }
    }

    pub fn is_subscribed(&self, name: &str) -> bool {
        self.wildcard != Wildcard::Off || self.names.contains(&self.current, name)
    }

    /// The number of names that the client has explicitly subscribed to.
    pub fn subscribed_name_count(&self) -> usize {
        self.names.len(&self.current)
    }

    pub fn has_sent(&self) -> bool {
        self.last_nonce.is_some()
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty() || self.needs_response
    }

    pub fn pending_names(&self) -> impl Iterator<Item = &Name> {
        self.pending.keys()
    }

    /// Whether the client has accepted every resource that it subscribes to.
    pub fn is_in_sync(&self) -> bool {
        self.pending.is_empty() && self.awaiting_ack.is_empty() && self.acks.rejected.is_empty()
    }

    /// Whether this subscription serves `latest`, and the client subscribes to all of it.
    pub fn is_subscribed_to_all(&self, latest: &Resources) -> bool {
        self.current == *latest
            && (self.wildcard != Wildcard::Off || self.names.has_all(&self.current))
    }

    /// Returns the delivery state of `resource`. The caller must check for a rejection first.
    pub fn delivery_state(&self, resource: &Resource) -> DeliveryState {
        let name = &resource.name;
        let is_current = self.current.get(name).is_some_and(|it| **it == *resource);
        match is_current && self.is_subscribed(name) && !self.pending.contains_key(name) {
            true if self.is_awaiting_ack(name) => DeliveryState::AwaitingAck,
            true => DeliveryState::Accepted,
            false => DeliveryState::Unsent,
        }
    }

    /// Whether `name` is pending and the client has not received any version of it.
    pub fn has_never_sent(&self, name: &str) -> bool {
        self.pending.contains_key(name)
            && !self.is_awaiting_ack(name)
            && !self.acks.accepted.contains_key(name)
    }

    pub fn is_awaiting_ack(&self, name: &str) -> bool {
        self.awaiting_ack.contains_key(name)
    }

    /// Whether each response must contain every resource, since the client deletes those left out.
    pub fn sends_full_state(&self) -> bool {
        !self.is_delta && self.kind.is_wildcard_type()
    }

    /// Queues `name` to be sent, if the client subscribes to it.
    pub fn mark_pending(&mut self, name: &Name) {
        if self.is_subscribed(name) {
            let content = self.content(name);
            self.pending.entry(name.clone()).or_insert(content);
        }
    }

    /// Switches to the resources of a new snapshot: queues the added and changed ones, and retains
    /// the removed ones.
    pub fn update(&mut self, latest: &Resources) {
        let before = std::mem::replace(&mut self.current, latest.clone());
        for difference in before.diff(latest) {
            if let DiffItem::Add(name, _) | DiffItem::Remove(name, _) = difference {
                self.names.on_added_or_removed(latest, name);
            }
            match difference {
                DiffItem::Add(name, _) | DiffItem::Update { new: (name, _), .. } => {
                    self.retained.remove(name);
                    self.mark_pending(name);
                }
                DiffItem::Remove(name, resource) => {
                    self.acks.accepted.remove(name);
                    self.acks.rejected.remove(name);
                    self.retain(name.clone(), Some(resource.clone()));
                    // The client's `version_info` still includes the removed resource. Send a new
                    // one, or it will not match when the client reconnects.
                    self.needs_response |=
                        !self.is_delta && !self.kind.is_wildcard_type() && self.is_subscribed(name);
                }
            }
        }
    }

    /// Keeps serving a resource that is not in the snapshot, until [`Self::release_unneeded`]
    /// drops it.
    pub fn retain(&mut self, name: Name, resource: Option<Arc<Resource>>) {
        if !self.current.contains_key(&name) {
            self.retained.insert(name, RetainedResource { resource, unneeded_since: None });
        }
    }

    /// The name of each retained resource, with its content if that is known.
    pub fn retained(&self) -> impl Iterator<Item = (&Name, Option<&Arc<Resource>>)> {
        self.retained.iter().map(|(name, leaving)| (name, leaving.resource.as_ref()))
    }

    /// Every version that the client has accepted or may soon receive. `None` stands for an
    /// unknown version from an earlier stream.
    pub fn accepted_and_in_flight(&self) -> impl Iterator<Item = Option<&Arc<Resource>>> {
        let coming = self
            .awaiting_ack
            .values()
            .map(|it| &it.resource)
            .chain(self.pending.values().flatten());
        self.acks.accepted.values().map(Option::as_ref).chain(coming.map(Some))
    }

    /// Drops the retained resources that have not been in `needed` for `grace`, and queues their
    /// removal. Returns when the next one is due.
    pub fn release_unneeded(
        &mut self,
        needed: &HashSet<Name>,
        grace: std::time::Duration,
        now: Instant,
    ) -> Option<Instant> {
        for (name, leaving) in &mut self.retained {
            leaving.unneeded_since =
                (!needed.contains(name)).then(|| leaving.unneeded_since.unwrap_or(now));
        }
        let due = |leaving: &RetainedResource| leaving.unneeded_since.map(|since| since + grace);
        let expired: Vec<_> =
            self.retained.extract_if(.., |_, it| due(it).is_some_and(|at| at <= now)).collect();
        for (name, _) in expired {
            self.forget_ack_state(&name);
            self.pending.remove(&name);
            self.mark_pending(&name);
        }
        self.retained.values().filter_map(due).min()
    }

    /// Looks up `name` in the snapshot, and then among the retained resources.
    pub fn content(&self, name: &str) -> Option<Arc<Resource>> {
        self.current.get(name).or_else(|| self.retained.get(name)?.resource.as_ref()).cloned()
    }

    /// Whether accepted versions are recorded. Clusters and endpoints are too numerous for that.
    fn tracks_accepted(&self) -> bool {
        !matches!(self.kind, ResourceType::Cluster | ResourceType::Endpoints)
    }

    fn forget_ack_state(&mut self, name: &str) {
        self.awaiting_ack.remove(name);
        self.bind_retries.remove(name);
        self.acks.accepted.remove(name);
        self.acks.rejected.remove(name);
    }
}
