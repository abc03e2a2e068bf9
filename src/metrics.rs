//! The Prometheus counters and histograms that are updated as events happen, in [`METRICS`].
//!
//! The `admin` module computes all other metrics at scrape time.

use std::sync::LazyLock;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::snapshot::ResourceType;

/// A counter with one label. The label's values are constants, so its cardinality is bounded.
type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub(crate) struct Metrics {
    pub change_to_ack: Histogram,
    pub pass_duration: Histogram,
    pushes: Counters,
    nacks: Counters,
    status_writes: Counters,
}

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    // From a quarter of a millisecond to half a minute.
    let seconds = || Histogram::new(exponential_buckets(0.000_25, 2.0, 18));
    let metrics = Metrics {
        change_to_ack: seconds(),
        pass_duration: seconds(),
        pushes: Counters::default(),
        nacks: Counters::default(),
        status_writes: Counters::default(),
    };
    // Start every series at 0: `rate()` misses the first event of a series that starts at 1.
    for kind in ResourceType::ALL {
        for counters in [&metrics.pushes, &metrics.nacks] {
            counters.get_or_create(&[("type", kind.plural())]).inc_by(0);
        }
    }
    for result in
        [StatusWriteResult::Succeeded, StatusWriteResult::Conflict, StatusWriteResult::Failed]
    {
        metrics.status_writes.get_or_create(&result.label()).inc_by(0);
    }
    metrics
});

/// The result of writing an object's status to Kubernetes.
#[derive(Clone, Copy)]
pub(crate) enum StatusWriteResult {
    Succeeded,
    /// The object was changed or deleted before the write.
    Conflict,
    Failed,
}

impl StatusWriteResult {
    fn label(self) -> [(&'static str, &'static str); 1] {
        let result = match self {
            Self::Succeeded => "ok",
            Self::Conflict => "conflict",
            Self::Failed => "error",
        };
        [("result", result)]
    }
}

impl Metrics {
    pub fn count_push(&self, kind: ResourceType) {
        self.pushes.get_or_create(&[("type", kind.plural())]).inc();
    }

    pub fn count_nack(&self, kind: ResourceType) {
        self.nacks.get_or_create(&[("type", kind.plural())]).inc();
    }

    pub fn count_status_write(&self, result: StatusWriteResult) {
        self.status_writes.get_or_create(&result.label()).inc();
    }

    pub fn register(&self, registry: &mut Registry) {
        let help =
            "Time from the start of processing a change until a proxy has accepted all of it";
        registry.register("change_to_ack_seconds", help, self.change_to_ack.clone());
        let help = "Time to process a batch of changes and publish its snapshots and status";
        registry.register("pass_seconds", help, self.pass_duration.clone());
        registry.register("pushes", "Responses sent to proxies", self.pushes.clone());
        registry.register("nacks", "Responses that proxies rejected", self.nacks.clone());
        registry.register(
            "status_writes",
            "Writes of status to Kubernetes",
            self.status_writes.clone(),
        );
    }
}
