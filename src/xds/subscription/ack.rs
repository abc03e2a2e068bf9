//! Handles ACKs and NACKs. This is the first step after Envoy rejects a response.
//!
//! A NACK refers to a whole response, so [`Subscription::handle_ack_or_nack`] has to work out which
//! resources it is about. The result goes into the subscription's `AckState`. See [`crate::xds`]
//! for the steps that follow.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::Subscription;
use crate::{
    backoff::Backoff,
    snapshot::{Resource, ResourceId, ResourceType},
    xds::acks::{Nack, error_detail_for, partial_failures},
};

const INITIAL_BIND_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BIND_BACKOFF: Duration = Duration::from_secs(4);

impl Subscription {
    /// Handles the client's ACK (`error` is `None`) or NACK of the response with this `nonce`.
    pub fn handle_ack_or_nack(&mut self, nonce: u64, error: Option<&str>, now: Instant) {
        // In state-of-the-world, an ACK also covers all earlier responses. So does a NACK, for the
        // types whose responses contain the full state.
        let is_cumulative = !self.is_delta && (error.is_none() || self.kind.is_wildcard_type());
        let is_answered = |sent: u64| sent == nonce || (is_cumulative && sent < nonce);
        let answered = self.awaiting_ack.extract_if(.., |_, sent| is_answered(sent.nonce));
        let answered: Vec<_> = answered.map(|(_, sent)| sent.resource).collect();
        let Some(error) = error else {
            return answered.into_iter().for_each(|resource| self.record_ack(resource));
        };

        let identifies_any = answered.iter().any(|it| error_detail_for(error, &it.name).is_some());
        // If the error identifies none of several resources, any of them may be at fault. Resend
        // each in its own response, so that the next NACK is unambiguous.
        if !identifies_any && answered.len() > 1 && !self.sends_full_state() {
            self.sends_one_per_response = true;
            return answered.iter().for_each(|resource| self.mark_pending(&resource.name));
        }
        for resource in answered {
            match error_detail_for(error, &resource.name) {
                Some(error_detail) => self.record_nack(&resource, error_detail, now),
                // The error is about another resource. Resend this one to get it ACKed: even if
                // it is in effect, a reconnecting Envoy lists only the versions that it has ACKed.
                None if identifies_any && self.is_delta => self.mark_pending(&resource.name),
                None if identifies_any && partial_failures(error).is_some() => {
                    self.record_ack(resource)
                }
                None => self.record_nack(&resource, error, now),
            }
        }
    }

    fn record_ack(&mut self, resource: Arc<Resource>) {
        self.bind_retries.remove(&resource.name);
        if self.acks.rejected.remove(&resource.name).is_some() {
            tracing::info!(resource = %ResourceId::new(self.kind, resource.name.clone()), "proxy accepted a resource that it had rejected");
        }
        if self.tracks_accepted() && self.current.contains_key(&resource.name) {
            self.acks.accepted.insert(resource.name.clone(), Some(resource));
        }
    }

    /// Records and logs that the client rejected `resource`. The resource is not queued again until
    /// it changes. The exception is a listener that cannot bind its port, which is retried with
    /// backoff because the port may become free.
    fn record_nack(&mut self, resource: &Resource, error_detail: &str, now: Instant) {
        let name = &resource.name;
        if self.kind == ResourceType::Listener && error_detail.contains("cannot bind") {
            let new = || (None, Backoff::new(INITIAL_BIND_BACKOFF, MAX_BIND_BACKOFF));
            let (at, backoff) = self.bind_retries.entry(name.clone()).or_insert_with(new);
            *at = Some(now + backoff.next_delay());
        }
        // For a violated proto constraint, Envoy prints the whole resource, which may contain keys
        // and credentials. Cut that part off.
        let shown = match error_detail.find("Proto constraint validation failed") {
            _ if self.kind == ResourceType::Secret => error_detail.split(['{', '\n']).next(),
            Some(at) => error_detail[at..].split("): ").next(),
            None => error_detail.split(" {\n").next(),
        };
        let shown = shown.unwrap_or_default();
        let nack = Nack { version: resource.version, error_detail: shown.trim().into() };
        if self.acks.rejected.get(name) != Some(&nack) {
            let resource = ResourceId::new(self.kind, name.clone());
            tracing::warn!(%resource, error = &*nack.error_detail, "proxy rejected a resource (NACK)");
            self.acks.rejected.insert(name.clone(), nack);
        }
    }

    /// Queues the listeners whose bind retry is due. Returns the time of the next retry.
    pub fn queue_due_bind_retries(&mut self, now: Instant) -> Option<Instant> {
        let due = self
            .bind_retries
            .iter_mut()
            .filter_map(|(name, (at, _))| at.take_if(|at| *at <= now).map(|_| name.clone()));
        due.collect::<Vec<_>>().iter().for_each(|name| self.mark_pending(name));
        self.bind_retries.values().filter_map(|(at, _)| *at).min()
    }
}
