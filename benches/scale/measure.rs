//! The measurements that the `files` and `cluster` scenarios share. See [`SystemUnderTest::run`].

use std::{
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
    generate::App,
    probe::{Backend, Probe},
    process::ResourceMeter,
    report::Measurements,
};

/// How long to idle before reading memory use, so that allocators can release freed memory.
pub const IDLE_TIME: Duration = Duration::from_secs(15);
const REQUESTS: usize = 5000;

/// Where the benchmark writes objects: a folder of manifests, or a cluster.
pub trait Source: Sync {
    fn create(&self, object: &Value) -> Result<()>;
    fn update(&self, object: &Value) -> Result<()>;
}

/// A controller and its Envoy, with the means to change their configuration and to observe them.
pub struct SystemUnderTest<'s> {
    pub source: &'s dyn Source,
    pub probe: Probe,
    pub controller: ResourceMeter,
    pub envoy: ResourceMeter,
    pub backends: [Backend; 2],
    /// How many milliseconds both must be idle between changes.
    pub pause: u64,
}

pub fn ms(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// Returns the median and the 99th percentile, by the nearest-rank method.
pub fn quantiles(name: &str, mut times: Vec<f64>) -> [(String, f64); 2] {
    times.sort_by(f64::total_cmp);
    let rank = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    [(format!("{name}, median ms"), rank(50)), (format!("{name}, p99 ms"), rank(99))]
}

/// Waits until the processes use under 5% of a core for `window`. Gives up after three minutes.
pub fn wait_until_idle(meters: &mut [&mut ResourceMeter], window: Duration) {
    let (started, mut cpu) =
        (Instant::now(), || meters.iter_mut().map(|it| it.cpu_ms()).sum::<f64>());
    while started.elapsed().as_secs() < 180 {
        let before = cpu();
        sleep(window);
        if cpu() - before < ms(window) / 20.0 {
            return;
        }
    }
}

impl SystemUnderTest<'_> {
    /// Times adding the routes of `extra`, whose backends must already exist, and then changing
    /// their endpoints. Also measures CPU per request and idle memory. Returns when each route was
    /// written.
    pub fn run(&mut self, extra: &[App], measurements: &mut Measurements) -> Result<Vec<Instant>> {
        ensure!(!self.controller.pids.is_empty(), "no process of the controller is found");
        self.wait_until_idle(Duration::from_secs(1));
        let (source, [first, second]) = (self.source, self.backends);
        let routes = extra.iter().map(|app| (app, app.route()));
        let written =
            self.time_changes("new route", routes, |it| source.create(it), first, measurements)?;
        let slices = extra.iter().map(|app| (app, app.endpoint_slice(second.address)));
        self.time_changes("endpoint change", slices, |it| source.update(it), second, measurements)?;

        eprintln!("  requests, and memory at rest");
        let (resting, before) = (Instant::now(), self.envoy.cpu_ms());
        for _ in 0..REQUESTS {
            ensure!(
                self.probe.status(&extra[0].host, "/keep")? == second.status,
                "a request failed"
            );
        }
        let per_request = (self.envoy.cpu_ms() - before) * 1e3 / REQUESTS as f64;
        sleep(IDLE_TIME.saturating_sub(resting.elapsed()));
        measurements.extend([
            ("request, Envoy CPU µs".into(), per_request),
            ("memory, controller MiB".into(), self.controller.rss_mib()),
            ("memory, controller peak MiB".into(), self.controller.peak_mib()),
            ("memory, controller anonymous MiB".into(), self.controller.anonymous_mib()),
            ("memory, Envoy MiB".into(), self.envoy.rss_mib()),
            ("memory, Envoy anonymous MiB".into(), self.envoy.anonymous_mib()),
        ]);
        Ok(written)
    }

    /// Writes each object in turn, and times how long it takes until `wanted` answers for its host.
    /// Returns when each write began.
    fn time_changes<'c>(
        &mut self,
        name: &str,
        changes: impl Iterator<Item = (&'c App, Value)>,
        write: impl Fn(&Value) -> Result<()> + Sync,
        wanted: Backend,
        measurements: &mut Measurements,
    ) -> Result<Vec<Instant>> {
        eprint!("  {name} ");
        let (mut times, mut writes, mut starts) = (Vec::new(), Vec::new(), Vec::new());
        let before = (self.controller.cpu_ms(), self.envoy.cpu_ms());
        for (app, object) in changes {
            ensure!(
                self.probe.status(&app.host, "/")? != wanted.status,
                "{} is live too soon",
                app.host
            );
            // Write on another thread, because the change can be live before the write returns.
            let (written, answered) = thread::scope(|scope| {
                let writer = scope.spawn(|| {
                    let started = Instant::now();
                    write(&object).map(|()| (started, started.elapsed()))
                });
                let answered = self.probe.wait(&app.host, wanted.status);
                (writer.join().expect("a write does not panic"), answered)
            });
            let (started, took) = written?;
            times.push(ms(answered? - started));
            writes.push(ms(took));
            starts.push(started);
            self.wait_until_idle(Duration::from_millis(self.pause));
            eprint!(".");
        }
        eprintln!();
        // Wait longer, so that the CPU time includes delayed status writes.
        self.wait_until_idle(Duration::from_millis(1200));
        let count = times.len() as f64;
        measurements.extend(quantiles(name, times));
        measurements
            .extend(quantiles(&format!("{name}, the write alone"), writes).into_iter().take(1));
        measurements.insert(
            format!("{name}, controller CPU ms"),
            (self.controller.cpu_ms() - before.0) / count,
        );
        measurements
            .insert(format!("{name}, Envoy CPU ms"), (self.envoy.cpu_ms() - before.1) / count);
        Ok(starts)
    }

    fn wait_until_idle(&mut self, window: Duration) {
        wait_until_idle(&mut [&mut self.controller, &mut self.envoy], window);
    }
}
