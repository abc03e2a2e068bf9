//! ACKs and NACKs.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::Subscription;
use crate::{
    snapshot::{Id, Resource, Type},
    xds::acks::{Refused, partial_failures, words_on},
};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(4);

impl Subscription {
    /// Takes the client's answer to the response `nonce`.
    pub fn answer(&mut self, nonce: u64, error: Option<&str>, now: Instant) {
        // In state-of-the-world, one answer may stand for the responses before it too.
        let is_cumulative = !self.is_delta && (error.is_none() || self.kind.is_root());
        let is_answered = |sent: u64| sent == nonce || (is_cumulative && sent < nonce);
        let answered = self.unanswered.extract_if(.., |_, sent| is_answered(sent.nonce));
        let answered: Vec<_> = answered.map(|(_, sent)| sent.resource).collect();
        let Some(error) = error else {
            return answered.into_iter().for_each(|resource| self.accept(resource));
        };

        let names_any = answered.iter().any(|it| words_on(error, &it.name).is_some());
        // A NACK of several that names none may be meant for any, so each is sent again alone.
        if !names_any && answered.len() > 1 && !self.sends_everything() {
            self.sends_singly = true;
            return answered.iter().for_each(|resource| self.owe(&resource.name));
        }
        for resource in answered {
            match words_on(error, &resource.name) {
                Some(words) => self.refuse(&resource, words, now),
                // The others serve, but a reconnecting Envoy lists only what it has ACKed.
                None if names_any && self.is_delta => self.owe(&resource.name),
                None if names_any && partial_failures(error).is_some() => self.accept(resource),
                None => self.refuse(&resource, error, now),
            }
        }
    }

    fn accept(&mut self, resource: Arc<Resource>) {
        self.retries.remove(&resource.name);
        if self.ledger.refused.remove(&resource.name).is_some() {
            tracing::info!(resource = %Id::new(self.kind, resource.name.clone()), "proxy now accepts");
        }
        if self.keeps_held() && self.current.contains_key(&resource.name) {
            self.ledger.held.insert(resource.name.clone(), Some(resource));
        }
    }

    /// What is refused is not sent again until it changes, unless the fault is not its own.
    fn refuse(&mut self, resource: &Resource, words: &str, now: Instant) {
        let name = &resource.name;
        if self.kind == Type::Listener && words.contains("cannot bind") {
            let (at, tries) = self.retries.entry(name.clone()).or_default();
            *at = Some(now + FIRST_RETRY.saturating_mul(1 << (*tries).min(8)).min(LONGEST_RETRY));
            *tries += 1;
        }
        // For a broken constraint Envoy prints the resource, which may hold keys and credentials.
        let shown = match words.find("Proto constraint validation failed") {
            _ if self.kind == Type::Secret => words.split(['{', '\n']).next(),
            Some(at) => words[at..].split("): ").next(),
            None => words.split(" {\n").next(),
        };
        let shown = shown.unwrap_or_default();
        let refused = Refused { version: resource.version, words: shown.trim().into() };
        if self.ledger.refused.get(name) != Some(&refused) {
            let resource = Id::new(self.kind, name.clone());
            tracing::warn!(%resource, error = &*refused.words, "proxy refuses");
            self.ledger.refused.insert(name.clone(), refused);
        }
    }

    /// Owes again the listeners whose retry is due. Returns when the next one is.
    pub fn retry(&mut self, now: Instant) -> Option<Instant> {
        let due = self
            .retries
            .iter_mut()
            .filter_map(|(name, (at, _))| at.take_if(|at| *at <= now).map(|_| name.clone()));
        due.collect::<Vec<_>>().iter().for_each(|name| self.owe(name));
        self.retries.values().filter_map(|(at, _)| *at).min()
    }
}
