//! One resource type on one stream.
//!
//! A name that the client wants is in step with the snapshot unless it is listed as owed,
//! unanswered or refused. So a stream that is in step shares nearly all with the others.

mod ack;
mod interest;
mod names;
mod send;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use imbl::ordmap::DiffItem;
use names::Names;
pub(super) use send::Outbox;
use tokio::time::Instant;

use super::{Delivery, acks::Ledger};
use crate::snapshot::{Name, Resource, Resources, Type};

pub(super) struct Subscription {
    kind: Type,
    is_delta: bool,
    /// Whether the client has asked for this type at all.
    pub is_open: bool,
    /// Whether it came with versions from an earlier stream.
    pub is_resumed: bool,
    wildcard: Wildcard,
    names: Names,

    current: Resources,
    /// What is to be sent, each with the version that has waited longest.
    owed: BTreeMap<Name, Option<Arc<Resource>>>,
    /// Whether a response is due even if it has nothing new in it.
    owes_response: bool,
    /// Whether the next resources go one to a response, to find which of them is refused.
    sends_singly: bool,
    /// What has left the snapshot, and is still served.
    leaving: BTreeMap<Name, Leaving>,
    unanswered: BTreeMap<Name, Sent>,
    last_nonce: Option<u64>,
    /// When to offer again a listener whose port was taken, and how often that was done.
    retries: BTreeMap<Name, (Option<Instant>, u32)>,
    pub ledger: Ledger,
}

#[derive(Clone, Copy, PartialEq)]
enum Wildcard {
    Off,
    /// By naming nothing, which means everything until the client names something.
    Implied,
    On,
}

struct Leaving {
    /// Unknown if the client has it from before this stream.
    resource: Option<Arc<Resource>>,
    unneeded_since: Option<Instant>,
}

struct Sent {
    resource: Arc<Resource>,
    nonce: u64,
    at: Instant,
}

impl Subscription {
    pub fn new(kind: Type, is_delta: bool, current: Resources) -> Self {
        Self {
            kind,
            is_delta,
            is_open: false,
            is_resumed: false,
            wildcard: Wildcard::Off,
            names: Names::none(&current, !kind.is_root()),
            current,
            owed: BTreeMap::new(),
            owes_response: false,
            sends_singly: false,
            leaving: BTreeMap::new(),
            unanswered: BTreeMap::new(),
            last_nonce: None,
            retries: BTreeMap::new(),
            ledger: Ledger::default(),
        }
    }

    pub fn wants(&self, name: &str) -> bool {
        self.wildcard != Wildcard::Off || self.names.contains(&self.current, name)
    }

    pub fn len(&self) -> usize {
        self.names.len(&self.current)
    }

    pub fn has_sent(&self) -> bool {
        self.last_nonce.is_some()
    }

    pub fn owes_any(&self) -> bool {
        !self.owed.is_empty() || self.owes_response
    }

    pub fn owed(&self) -> impl Iterator<Item = &Name> {
        self.owed.keys()
    }

    /// Whether the client has accepted all that it wants.
    pub fn is_in_step(&self) -> bool {
        self.owed.is_empty() && self.unanswered.is_empty() && self.ledger.refused.is_empty()
    }

    /// Whether it is at `latest`, and the client has asked for each of those.
    pub fn wants_all(&self, latest: &Resources) -> bool {
        self.current == *latest
            && (self.wildcard != Wildcard::Off || self.names.has_all(&self.current))
    }

    /// Unless it is refused.
    pub fn delivery(&self, resource: &Resource) -> Delivery {
        let name = &resource.name;
        let is_current = self.current.get(name).is_some_and(|it| **it == *resource);
        match is_current && self.wants(name) && !self.owed.contains_key(name) {
            true if self.is_unanswered(name) => Delivery::Unanswered,
            true => Delivery::Accepted,
            false => Delivery::Unsent,
        }
    }

    /// Whether `name` is owed, and the client has had no version of it.
    pub fn has_never_sent(&self, name: &str) -> bool {
        self.owed.contains_key(name)
            && !self.is_unanswered(name)
            && !self.ledger.held.contains_key(name)
    }

    pub fn is_unanswered(&self, name: &str) -> bool {
        self.unanswered.contains_key(name)
    }

    /// Whether a response must hold every resource, so that one left out is deleted.
    pub fn sends_everything(&self) -> bool {
        !self.is_delta && self.kind.is_root()
    }

    pub fn owe(&mut self, name: &Name) {
        if self.wants(name) {
            let content = self.content(name);
            self.owed.entry(name.clone()).or_insert(content);
        }
    }

    /// Catches up with a new snapshot.
    pub fn update(&mut self, latest: &Resources) {
        let before = std::mem::replace(&mut self.current, latest.clone());
        for difference in before.diff(latest) {
            if let DiffItem::Add(name, _) | DiffItem::Remove(name, _) = difference {
                self.names.moved(latest, name);
            }
            match difference {
                DiffItem::Add(name, _) | DiffItem::Update { new: (name, _), .. } => {
                    self.leaving.remove(name);
                    self.owe(name);
                }
                DiffItem::Remove(name, resource) => {
                    self.ledger.held.remove(name);
                    self.ledger.refused.remove(name);
                    self.retain(name.clone(), Some(resource.clone()));
                    // The version that the client would report after a restart still counts it.
                    self.owes_response |=
                        !self.is_delta && !self.kind.is_root() && self.wants(name);
                }
            }
        }
    }

    /// Goes on serving a resource that is not in the snapshot, until nothing needs it.
    pub fn retain(&mut self, name: Name, resource: Option<Arc<Resource>>) {
        if !self.current.contains_key(&name) {
            self.leaving.insert(name, Leaving { resource, unneeded_since: None });
        }
    }

    /// What is retained, and its content if that is known.
    pub fn retained(&self) -> impl Iterator<Item = (&Name, Option<&Arc<Resource>>)> {
        self.leaving.iter().map(|(name, leaving)| (name, leaving.resource.as_ref()))
    }

    /// Every version that the client has or may soon have; `None` for one that is unknown.
    pub fn in_play(&self) -> impl Iterator<Item = Option<&Arc<Resource>>> {
        let coming =
            self.unanswered.values().map(|it| &it.resource).chain(self.owed.values().flatten());
        self.ledger.held.values().map(Option::as_ref).chain(coming.map(Some))
    }

    /// Gives up what has not been `needed` for `grace`. Returns when the next one is due.
    pub fn release(
        &mut self,
        needed: &HashSet<Name>,
        grace: std::time::Duration,
        now: Instant,
    ) -> Option<Instant> {
        for (name, leaving) in &mut self.leaving {
            leaving.unneeded_since =
                (!needed.contains(name)).then(|| leaving.unneeded_since.unwrap_or(now));
        }
        let due = |leaving: &Leaving| leaving.unneeded_since.map(|since| since + grace);
        let expired: Vec<_> =
            self.leaving.extract_if(.., |_, it| due(it).is_some_and(|at| at <= now)).collect();
        for (name, _) in expired {
            self.forget_verdict(&name);
            self.owed.remove(&name);
            self.owe(&name);
        }
        self.leaving.values().filter_map(due).min()
    }

    pub fn content(&self, name: &str) -> Option<Arc<Resource>> {
        self.current.get(name).or_else(|| self.leaving.get(name)?.resource.as_ref()).cloned()
    }

    fn keeps_held(&self) -> bool {
        !matches!(self.kind, Type::Cluster | Type::Endpoints)
    }

    fn forget_verdict(&mut self, name: &str) {
        self.unanswered.remove(name);
        self.retries.remove(name);
        self.ledger.held.remove(name);
        self.ledger.refused.remove(name);
    }
}
