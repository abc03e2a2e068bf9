//! The measurements that files and clusters share.

use std::{
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
    generate::Site,
    probe::{Backend, Probe},
    process::Meter,
    report::Figures,
};

/// Long enough for allocators to give back what they are going to.
pub const REST: Duration = Duration::from_secs(15);
const REQUESTS: usize = 5000;

/// Where objects are written.
pub trait Source: Sync {
    fn create(&self, object: &Value) -> Result<()>;
    fn update(&self, object: &Value) -> Result<()>;
}

pub struct Subject<'s> {
    pub source: &'s dyn Source,
    pub probe: Probe,
    pub controller: Meter,
    pub envoy: Meter,
    pub backends: [Backend; 2],
    /// In milliseconds.
    pub pause: u64,
}

pub fn ms(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// By nearest rank.
pub fn quantiles(name: &str, mut times: Vec<f64>) -> [(String, f64); 2] {
    times.sort_by(f64::total_cmp);
    let rank = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    [(format!("{name}, median ms"), rank(50)), (format!("{name}, p99 ms"), rank(99))]
}

/// Waits until the processes use under a twentieth of a core for `window`, or for three minutes.
pub fn settle(meters: &mut [&mut Meter], window: Duration) {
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

impl Subject<'_> {
    /// Adds the routes of `extra`, whose backends exist, and then moves their endpoints. Returns
    /// when each route was written.
    pub fn run(&mut self, extra: &[Site], figures: &mut Figures) -> Result<Vec<Instant>> {
        ensure!(!self.controller.pids.is_empty(), "no process of the controller is found");
        self.settle(Duration::from_secs(1));
        let (source, [first, second]) = (self.source, self.backends);
        let routes = extra.iter().map(|site| (site, site.route()));
        let written = self.changes("new route", routes, |it| source.create(it), first, figures)?;
        let slices = extra.iter().map(|site| (site, site.slice(second.address)));
        self.changes("endpoint change", slices, |it| source.update(it), second, figures)?;

        eprintln!("  requests, and memory at rest");
        let (resting, before) = (Instant::now(), self.envoy.cpu_ms());
        for _ in 0..REQUESTS {
            ensure!(
                self.probe.status(&extra[0].host, "/keep")? == second.status,
                "a request failed"
            );
        }
        let per_request = (self.envoy.cpu_ms() - before) * 1e3 / REQUESTS as f64;
        sleep(REST.saturating_sub(resting.elapsed()));
        figures.extend([
            ("request, Envoy CPU µs".into(), per_request),
            ("memory, controller MiB".into(), self.controller.mib()),
            ("memory, controller peak MiB".into(), self.controller.peak_mib()),
            ("memory, controller anonymous MiB".into(), self.controller.anonymous_mib()),
            ("memory, Envoy MiB".into(), self.envoy.mib()),
            ("memory, Envoy anonymous MiB".into(), self.envoy.anonymous_mib()),
        ]);
        Ok(written)
    }

    fn changes<'c>(
        &mut self,
        name: &str,
        changes: impl Iterator<Item = (&'c Site, Value)>,
        write: impl Fn(&Value) -> Result<()> + Sync,
        wanted: Backend,
        figures: &mut Figures,
    ) -> Result<Vec<Instant>> {
        eprint!("  {name} ");
        let (mut times, mut writes, mut starts) = (Vec::new(), Vec::new(), Vec::new());
        let before = (self.controller.cpu_ms(), self.envoy.cpu_ms());
        for (site, object) in changes {
            ensure!(
                self.probe.status(&site.host, "/")? != wanted.status,
                "{} is live too soon",
                site.host
            );
            // The answer can come before the write returns.
            let (written, answered) = thread::scope(|scope| {
                let writer = scope.spawn(|| {
                    let started = Instant::now();
                    write(&object).map(|()| (started, started.elapsed()))
                });
                let answered = self.probe.wait(&site.host, wanted.status);
                (writer.join().expect("a write does not panic"), answered)
            });
            let (started, took) = written?;
            times.push(ms(answered? - started));
            writes.push(ms(took));
            starts.push(started);
            self.settle(Duration::from_millis(self.pause));
            eprint!(".");
        }
        eprintln!();
        // Status that is written late counts too.
        self.settle(Duration::from_millis(1200));
        let count = times.len() as f64;
        figures.extend(quantiles(name, times));
        figures.extend(quantiles(&format!("{name}, the write alone"), writes).into_iter().take(1));
        figures.insert(
            format!("{name}, controller CPU ms"),
            (self.controller.cpu_ms() - before.0) / count,
        );
        figures.insert(format!("{name}, Envoy CPU ms"), (self.envoy.cpu_ms() - before.1) / count);
        Ok(starts)
    }

    fn settle(&mut self, window: Duration) {
        settle(&mut [&mut self.controller, &mut self.envoy], window);
    }
}
