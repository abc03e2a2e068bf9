//! Exponential backoff for everything that Chancery retries without limit.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// An endless sequence of delays, each twice the one before, up to a maximum.
pub(crate) struct Backoff {
    policy: ExponentialBuilder,
    delays: ExponentialBackoff,
}

impl Backoff {
    pub fn new(first: Duration, max: Duration) -> Self {
        let policy =
            ExponentialBuilder::new().with_min_delay(first).with_max_delay(max).without_max_times();
        Self { policy, delays: policy.build() }
    }

    pub fn next_delay(&mut self) -> Duration {
        self.delays.next().expect("the number of retries is not limited")
    }

    /// Starts again from the first delay.
    pub fn reset(&mut self) {
        self.delays = self.policy.build();
    }
}
