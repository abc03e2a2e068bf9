//! Subscribing, unsubscribing, and resuming after a reconnect.

use std::collections::{HashMap, HashSet};

use super::{Subscription, Wildcard};
use crate::{
    snapshot::{Name, Version},
    xds::message::Interest,
};

impl Subscription {
    pub fn change_interest(&mut self, interest: Interest, nonce: Option<u64>) {
        let is_first = !std::mem::replace(&mut self.is_open, true);
        match interest {
            Interest::Delta { subscribe, unsubscribe, versions } => {
                if is_first && subscribe.is_empty() && unsubscribe.is_empty() {
                    self.imply_wildcard();
                }
                // Whatever the nonce, a change counts, and a name asked for again is sent again.
                unsubscribe.iter().for_each(|name| self.unsubscribe(name));
                subscribe.iter().for_each(|name| self.subscribe(name));
                if is_first && !versions.is_empty() {
                    self.resume_delta(&versions);
                }
            }
            Interest::World { names, version } => {
                if is_first && names.is_empty() {
                    self.imply_wildcard();
                }
                // A stale request gets no response: the client is about to send a newer one.
                let is_stale = self.last_nonce.is_some() && nonce != self.last_nonce;
                self.replace_names(&names, is_stale);
                if is_first && !version.is_empty() {
                    self.resume_world(Version::parse(&version));
                }
            }
        }
    }

    fn imply_wildcard(&mut self) {
        if self.kind.is_root() {
            self.subscribe("*");
            self.wildcard = Wildcard::Implied;
        }
    }

    fn subscribe(&mut self, name: &str) {
        if name == "*" {
            self.wildcard = Wildcard::On;
            // A fresh Envoy is not ready until it has had a response, however empty.
            self.owes_response = true;
            return self.current.clone().keys().for_each(|name| self.owe(name));
        }
        let name = self.own_copy(name);
        self.names.set(&self.current, &name, true);
        self.owe(&name);
    }

    /// Streams share the snapshot's copy of a name.
    fn own_copy(&self, name: &str) -> Name {
        self.current.get_key_value(name).map_or_else(|| name.into(), |it| it.0.clone())
    }

    fn unsubscribe(&mut self, name: &str) {
        if name == "*" {
            self.wildcard = Wildcard::Off;
            let known =
                self.owed.keys().chain(self.unanswered.keys()).chain(self.ledger.held.keys());
            let known: Vec<_> = known.chain(self.ledger.refused.keys()).cloned().collect();
            return known.iter().for_each(|name| self.forget_unless_wanted(name));
        }
        if !self.names.contains(&self.current, name) {
            return;
        }
        let name = self.own_copy(name);
        self.names.set(&self.current, &name, false);
        self.forget_unless_wanted(&name);
        // Under a wildcard, the client has to be told whether to keep it.
        if self.is_delta {
            self.owe(&name);
        }
    }

    fn forget_unless_wanted(&mut self, name: &str) {
        if !self.wants(name) {
            self.owed.remove(name);
            self.forget_verdict(name);
        }
    }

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

    fn resume_delta(&mut self, versions: &HashMap<String, String>) {
        (self.is_resumed, self.owes_response) = (true, false);
        for (name, version) in versions {
            if self.wants(name) {
                let current = self.current.get(name.as_str()).map(|resource| resource.version);
                self.resume(name.as_str().into(), current == Version::parse(version));
            }
        }
    }

    /// One version stands for all resources of the type, so either all are in step or none is.
    fn resume_world(&mut self, version: Option<Version>) {
        let wanted = self.current.values().filter(|resource| self.wants(&resource.name));
        let is_in_step = version == Some(Version::of_set(wanted.map(|resource| resource.version)));
        (self.is_resumed, self.owes_response) = (true, !is_in_step && self.has_interest());
        for name in self.owed.keys().cloned().collect::<Vec<_>>() {
            self.resume(name, is_in_step);
        }
    }

    pub(super) fn has_interest(&self) -> bool {
        self.wildcard != Wildcard::Off || self.len() > 0
    }

    /// Takes note that the client has some version of `name` already.
    fn resume(&mut self, name: Name, is_in_step: bool) {
        let Some(current) = self.current.get(&name).cloned() else {
            self.owed.remove(&name);
            return self.retain(name, None);
        };
        if is_in_step {
            self.owed.remove(&name);
        }
        if self.keeps_held() {
            self.ledger.held.insert(current.name.clone(), is_in_step.then_some(current));
        }
    }
}
