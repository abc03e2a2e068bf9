//! Handles the resource names in a request: subscribing, unsubscribing, wildcards, and resuming
//! after a reconnect. The entry point is [`Subscription::update_interest`].

use std::collections::{HashMap, HashSet};

use super::{Subscription, Wildcard};
use crate::{
    snapshot::{Name, Version},
    xds::message::ResourceInterest,
};

impl Subscription {
    /// Applies the subscription changes in one request. `nonce` is the request's response nonce.
    pub fn update_interest(&mut self, interest: ResourceInterest, nonce: Option<u64>) {
        let is_first = !std::mem::replace(&mut self.is_requested, true);
        match interest {
            ResourceInterest::Delta { subscribe, unsubscribe, versions } => {
                if is_first && subscribe.is_empty() && unsubscribe.is_empty() {
                    self.subscribe_legacy_wildcard();
                }
                // In delta, a subscription change applies even if the nonce is stale, and a
                // resource that is subscribed to again is sent again.
                unsubscribe.iter().for_each(|name| self.unsubscribe(name));
                subscribe.iter().for_each(|name| self.subscribe(name));
                if is_first && !versions.is_empty() {
                    self.resume_delta(&versions);
                }
            }
            ResourceInterest::StateOfTheWorld { names, version } => {
                if is_first && names.is_empty() {
                    self.subscribe_legacy_wildcard();
                }
                // A request with a stale nonce gets no response: the client is about to send a
                // newer one.
                let is_stale = self.last_nonce.is_some() && nonce != self.last_nonce;
                self.replace_names(&names, is_stale);
                if is_first && !version.is_empty() {
                    self.resume_state_of_the_world(Version::parse(&version));
                }
            }
        }
    }

    /// Handles a first request without names, which is the legacy form of a wildcard subscription.
    fn subscribe_legacy_wildcard(&mut self) {
        if self.kind.is_wildcard_type() {
            self.subscribe("*");
            self.wildcard = Wildcard::Implied;
        }
    }

    fn subscribe(&mut self, name: &str) {
        if name == "*" {
            self.wildcard = Wildcard::On;
            // A starting Envoy is not ready until it gets a response, even an empty one.
            self.needs_response = true;
            return self.current.clone().keys().for_each(|name| self.mark_pending(name));
        }
        let name = self.shared_name(name);
        self.names.set(&self.current, &name, true);
        self.mark_pending(&name);
    }

    /// Returns the snapshot's copy of `name` if there is one, so that streams share the allocation.
    fn shared_name(&self, name: &str) -> Name {
        self.current.get_key_value(name).map_or_else(|| name.into(), |it| it.0.clone())
    }

    fn unsubscribe(&mut self, name: &str) {
        if name == "*" {
            self.wildcard = Wildcard::Off;
            let known = self
                .pending
                .keys()
                .chain(self.awaiting_ack.keys())
                .chain(self.acks.accepted.keys());
            let known: Vec<_> = known.chain(self.acks.rejected.keys()).cloned().collect();
            return known.iter().for_each(|name| self.forget_unless_subscribed(name));
        }
        if !self.names.contains(&self.current, name) {
            return;
        }
        let name = self.shared_name(name);
        self.names.set(&self.current, &name, false);
        self.forget_unless_subscribed(&name);
        // If a wildcard subscription remains, the client must be told whether to keep the resource.
        if self.is_delta {
            self.mark_pending(&name);
        }
    }

    fn forget_unless_subscribed(&mut self, name: &str) {
        if !self.is_subscribed(name) {
            self.pending.remove(name);
            self.forget_ack_state(name);
        }
    }

    /// Applies a state-of-the-world request's full list of names. A stale request can unsubscribe
    /// but not subscribe.
    fn replace_names(&mut self, names: &[String], is_stale: bool) {
        if self.wildcard == Wildcard::Implied && names.is_empty() {
            return;
        }
        let names: HashSet<&str> = names.iter().map(String::as_str).collect();
        let dropped: Vec<_> =
            self.names.iter(&self.current).filter(|it| !names.contains(&***it)).cloned().collect();
        dropped.iter().for_each(|name| self.unsubscribe(name));
        match (self.wildcard, names.contains("*")) {
            (Wildcard::Off, true) if !is_stale => self.subscribe("*"),
            (Wildcard::Off, _) => {}
            (_, true) => self.wildcard = Wildcard::On,
            (_, false) => self.unsubscribe("*"),
        }
        for name in names.into_iter().filter(|name| !is_stale && *name != "*") {
            if !self.names.contains(&self.current, name) {
                self.subscribe(name);
            }
        }
    }

    /// Handles the `initial_resource_versions` of a reconnecting delta client.
    fn resume_delta(&mut self, versions: &HashMap<String, String>) {
        (self.is_resumed, self.needs_response) = (true, false);
        for (name, version) in versions {
            if self.is_subscribed(name) {
                let current = self.current.get(name.as_str()).map(|resource| resource.version);
                self.resume(name.as_str().into(), current == Version::parse(version));
            }
        }
    }

    /// Handles the `version_info` of a reconnecting state-of-the-world client. That one version
    /// covers all resources of the type, so either all of them are in sync or all are resent.
    fn resume_state_of_the_world(&mut self, version: Option<Version>) {
        let wanted = self.current.values().filter(|resource| self.is_subscribed(&resource.name));
        let is_in_sync = version == Some(Version::of_set(wanted.map(|resource| resource.version)));
        (self.is_resumed, self.needs_response) = (true, !is_in_sync && self.has_subscriptions());
        for name in self.pending.keys().cloned().collect::<Vec<_>>() {
            self.resume(name, is_in_sync);
        }
    }

    pub(super) fn has_subscriptions(&self) -> bool {
        self.wildcard != Wildcard::Off || self.subscribed_name_count() > 0
    }

    /// Records that the client already has some version of `name` from an earlier stream.
    fn resume(&mut self, name: Name, is_in_sync: bool) {
        let Some(current) = self.current.get(&name).cloned() else {
            self.pending.remove(&name);
            return self.retain(name, None);
        };
        if is_in_sync {
            self.pending.remove(&name);
        }
        if self.tracks_accepted() {
            self.acks.accepted.insert(current.name.clone(), is_in_sync.then_some(current));
        }
    }
}
