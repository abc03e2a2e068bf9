//! Answers the requests that a source makes for a waiting client, such as a management API call.
//!
//! [`PendingSourceRequests`] handles both kinds of [`SourceRequest`]: a dry run of one object, and
//! a wait until the proxies have ACKed or NACKed the latest snapshots.

use std::time::Duration;

use tokio::{sync::oneshot, time::Instant};

use super::Model;
use crate::{
    snapshot::FleetSnapshots,
    source::SourceRequest,
    xds::{Ads, Proxy},
};

/// The longest that an `AwaitDelivery` request waits for an unresponsive proxy.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct PendingSourceRequests {
    unanswered: Vec<SourceRequest>,
    /// The `AwaitDelivery` requests that wait for proxies, each with its deadline, oldest first.
    awaiting_delivery: Vec<(Instant, oneshot::Sender<()>)>,
}

impl PendingSourceRequests {
    pub fn add(&mut self, requests: Vec<SourceRequest>) {
        self.unanswered.extend(requests);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.awaiting_delivery.first().map(|(until, _)| *until)
    }

    /// Answers every request that is ready. Call it only after publishing all changes that arrived
    /// before the requests.
    pub fn answer(&mut self, model: &mut Model, fleets: &FleetSnapshots, ads: &Ads) {
        let now = Instant::now();
        for request in std::mem::take(&mut self.unanswered) {
            match request {
                SourceRequest::DryRun(entry, caller) => drop(caller.send(model.dry_run(entry))),
                SourceRequest::AwaitDelivery(caller) => {
                    self.awaiting_delivery.push((now + DELIVERY_TIMEOUT, caller))
                }
            }
        }
        if !self.awaiting_delivery.is_empty() {
            let all_have_answered =
                ads.proxies(|_| true).iter().all(|proxy| has_acked_or_nacked(proxy, fleets));
            for (_, caller) in self
                .awaiting_delivery
                .extract_if(.., |(until, _)| all_have_answered || *until <= now)
            {
                let _has_given_up = caller.send(());
            }
        }
    }
}

fn has_acked_or_nacked(proxy: &Proxy, fleets: &FleetSnapshots) -> bool {
    let snapshot = fleets.get(&proxy.fleet).unwrap_or_default();
    proxy.acks.rejections().next().is_some() || proxy.acks.has_accepted_routing(&snapshot)
}
