//! Turns what is owed into responses.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{Sent, Subscription};
use crate::{
    snapshot::{Name, Resource, Type, Version},
    xds::{StandIns, message::Response},
};

/// How long a newer table waits for the answer to the one before. Envoy loads tables one by
/// one, so this folds a burst of changes into few loads.
const ANSWER_WAIT: Duration = Duration::from_secs(1);

/// Where the responses of one round go.
pub(in crate::xds) struct Outbox<'a> {
    pub responses: Vec<Response>,
    pub last_nonce: &'a mut u64,
    pub stand_ins: StandIns,
    pub now: Instant,
    /// When there is reason to look again.
    pub wake_at: Option<Instant>,
}

impl Outbox<'_> {
    pub fn wake(&mut self, at: Option<Instant>) {
        self.wake_at = self.wake_at.into_iter().chain(at).min();
    }
}

impl Subscription {
    /// Sends what is owed and `is_ready`, and returns what that was.
    pub fn send(
        &mut self,
        outbox: &mut Outbox<'_>,
        is_ready: impl Fn(&Resource) -> bool,
    ) -> Vec<Arc<Resource>> {
        if !self.owes_any() {
            return Vec::new();
        }
        let latest = |name: &Name| self.content(name);
        if self.sends_everything() && self.owed.keys().filter_map(latest).any(|it| !is_ready(&it)) {
            return Vec::new();
        }
        let (mut resources, mut removed) = (Vec::new(), Vec::new());
        for (name, oldest) in self.owed.clone() {
            let Some(latest) = self.content(&name) else {
                self.owed.remove(&name);
                match self.kind {
                    // Whatever an earlier process sent under this name stays as it is for now.
                    _ if self.leaving.contains_key(&name) => {}
                    // A cluster does not finish warming until its endpoints are answered.
                    Type::Endpoints => resources.push((outbox.stand_ins.empty_endpoints)(&name)),
                    _ => removed.push(name),
                }
                continue;
            };
            // While changes keep coming the latest is never ready, so the oldest goes first.
            let ready =
                [Some(latest.clone()), oldest].into_iter().flatten().find(|it| is_ready(it));
            if let Some(resource) = ready.filter(|_| !self.awaits_answer(&name, outbox)) {
                self.owed.insert(name, Some(latest));
                resources.push(resource);
            }
        }

        // A NACK of these does not say which resource is meant, so each goes alone.
        let goes_alone = std::mem::take(&mut self.sends_singly)
            || matches!(self.kind, Type::Secret | Type::Extension | Type::Routes);
        for batch in resources.chunks(if goes_alone { 1 } else { resources.len().max(1) }) {
            self.respond(outbox, batch, std::mem::take(&mut removed));
        }
        let tells_of_removal = !removed.is_empty() && (self.is_delta || self.kind.is_root());
        if tells_of_removal || (self.owes_response && self.has_interest()) {
            self.respond(outbox, &[], removed);
        }
        self.owes_response = false;
        resources
    }

    fn awaits_answer(&self, name: &str, outbox: &mut Outbox<'_>) -> bool {
        let sent = self
            .unanswered
            .get(name)
            .filter(|_| matches!(self.kind, Type::Routes | Type::Extension));
        let until = sent.map(|sent| sent.at + ANSWER_WAIT).filter(|until| *until > outbox.now);
        outbox.wake(until);
        until.is_some()
    }

    fn respond(&mut self, outbox: &mut Outbox<'_>, news: &[Arc<Resource>], removed: Vec<Name>) {
        *outbox.last_nonce += 1;
        let nonce = *outbox.last_nonce;
        (self.last_nonce, self.owes_response) = (Some(nonce), false);

        // A response with everything in it offers again what was refused.
        let refused = self.ledger.refused.keys().filter(|_| self.sends_everything());
        let offered: Vec<_> =
            refused.filter_map(|name| self.content(name)).chain(news.iter().cloned()).collect();
        for resource in offered {
            let name = resource.name.clone();
            if self.owed.get(&name).is_some_and(|owed| owed.as_ref() == Some(&resource)) {
                self.owed.remove(&name);
            }
            self.unanswered.insert(name, Sent { resource, nonce, at: outbox.now });
        }

        let (resources, version) = if self.sends_everything() {
            let all = self.current.values().chain(self.retained().filter_map(|(_, it)| it));
            let all: Vec<_> = all.filter(|it| self.wants(&it.name)).cloned().collect();
            let version = Version::of_set(all.iter().map(|resource| resource.version));
            (all, version)
        } else {
            (news.to_vec(), if self.is_delta { Version::default() } else { self.version_in_step() })
        };
        outbox.responses.push(Response { kind: self.kind, nonce, version, resources, removed });
    }

    /// Stands for what the client has of the snapshot, so a later process can tell if that is all.
    fn version_in_step(&self) -> Version {
        let is_refused = |it: &Resource| {
            self.ledger.refused.get(&it.name).is_some_and(|refused| refused.version == it.version)
        };
        let in_step = self.current.values().filter(|it| {
            self.wants(&it.name) && !self.owed.contains_key(&it.name) && !is_refused(it)
        });
        Version::of_set(in_step.map(|resource| resource.version))
    }
}
