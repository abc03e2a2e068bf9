//! Answers a provider that has a caller waiting.

use std::time::Duration;

use tokio::{sync::oneshot, time::Instant};

use super::Model;
use crate::{
    snapshot::Fleets,
    source::Question,
    xds::{Ads, Proxy},
};

/// How long a proxy that does not answer may keep a caller waiting.
const PROXY_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Waiting {
    unanswered: Vec<Question>,
    for_proxies: Vec<(Instant, oneshot::Sender<()>)>,
}

impl Waiting {
    pub fn add(&mut self, questions: Vec<Question>) {
        self.unanswered.extend(questions);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.for_proxies.first().map(|(until, _)| *until)
    }

    /// Call it once all that came before the questions is published.
    pub fn answer(&mut self, model: &mut Model, fleets: &Fleets, ads: &Ads) {
        let now = Instant::now();
        for question in std::mem::take(&mut self.unanswered) {
            match question {
                Question::Rehearse(entry, caller) => drop(caller.send(model.rehearse(entry))),
                Question::Delivered(caller) => self.for_proxies.push((now + PROXY_WAIT, caller)),
            }
        }
        if !self.for_proxies.is_empty() {
            let all_have_answered =
                ads.proxies(|_| true).iter().all(|proxy| has_answered(proxy, fleets));
            for (_, caller) in
                self.for_proxies.extract_if(.., |(until, _)| all_have_answered || *until <= now)
            {
                let _has_given_up = caller.send(());
            }
        }
    }
}

fn has_answered(proxy: &Proxy, fleets: &Fleets) -> bool {
    let snapshot = fleets.get(&proxy.fleet).unwrap_or_default();
    proxy.verdicts.refusals().next().is_some() || proxy.verdicts.accepts_routing(&snapshot)
}
