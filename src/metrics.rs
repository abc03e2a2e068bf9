//! What is counted and timed as it happens. The rest is worked out for each scrape, in `admin`.

use std::sync::LazyLock;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::snapshot::Type;

/// Its one label has values that are constants, so it cannot grow.
type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub(crate) struct Metrics {
    pub change_to_ack: Histogram,
    pub passes: Histogram,
    pushes: Counters,
    nacks: Counters,
    status_writes: Counters,
}

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    // From a quarter of a millisecond to half a minute.
    let seconds = || Histogram::new(exponential_buckets(0.000_25, 2.0, 18));
    let metrics = Metrics {
        change_to_ack: seconds(),
        passes: seconds(),
        pushes: Counters::default(),
        nacks: Counters::default(),
        status_writes: Counters::default(),
    };
    // A rate misses the first event of a series that starts at one.
    for kind in Type::ALL {
        for counters in [&metrics.pushes, &metrics.nacks] {
            counters.get_or_create(&[("type", kind.plural())]).inc_by(0);
        }
    }
    for result in [Write::Done, Write::Overtaken, Write::Failed] {
        metrics.status_writes.get_or_create(&result.label()).inc_by(0);
    }
    metrics
});

#[derive(Clone, Copy)]
pub(crate) enum Write {
    Done,
    /// The object had changed or gone.
    Overtaken,
    Failed,
}

impl Write {
    fn label(self) -> [(&'static str, &'static str); 1] {
        let result = match self {
            Self::Done => "ok",
            Self::Overtaken => "conflict",
            Self::Failed => "error",
        };
        [("result", result)]
    }
}

impl Metrics {
    pub fn count_push(&self, kind: Type) {
        self.pushes.get_or_create(&[("type", kind.plural())]).inc();
    }

    pub fn count_nack(&self, kind: Type) {
        self.nacks.get_or_create(&[("type", kind.plural())]).inc();
    }

    pub fn count_status_write(&self, result: Write) {
        self.status_writes.get_or_create(&result.label()).inc();
    }

    pub fn register(&self, registry: &mut Registry) {
        let help =
            "From the start of the pass that took a change until a proxy had accepted all of it";
        registry.register("change_to_ack_seconds", help, self.change_to_ack.clone());
        let help = "From taking a batch of changes to publishing its snapshots and status";
        registry.register("pass_seconds", help, self.passes.clone());
        registry.register("pushes", "Responses sent to proxies", self.pushes.clone());
        registry.register("nacks", "Responses that proxies refused", self.nacks.clone());
        registry.register(
            "status_writes",
            "Writes of status to Kubernetes",
            self.status_writes.clone(),
        );
    }
}
