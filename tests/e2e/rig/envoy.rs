//! A real Envoy, started from what `chancery bootstrap` prints.

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command, sync::LazyLock};

use serde_json::Value;

use super::*;

pub static ENVOY: LazyLock<PathBuf> = LazyLock::new(|| tool("envoy"));

#[derive(Clone, Copy, PartialEq)]
pub enum Variant {
    Delta,
    World,
}

pub struct Envoy {
    process: Process,
    pub admin: u16,
}

impl Envoy {
    pub fn start(rig: &Rig, fleet: &str, variant: Variant) -> Self {
        Self::start_with(
            rig,
            fleet,
            if variant == Variant::World { &["--sotw"] } else { &[] },
            |text| text,
        )
    }

    pub fn start_with(
        rig: &Rig,
        fleet: &str,
        flags: &[&str],
        edit: impl Fn(String) -> String,
    ) -> Self {
        let admin = free_port();
        let mut bootstrap = chancery();
        bootstrap.args(["bootstrap", fleet, "--xds-address", &rig.address("xds")]).args(flags);
        let bootstrap = bootstrap
            .args(["--envoy-admin-address", &format!("127.0.0.1:{admin}")])
            .output()
            .unwrap();
        assert!(bootstrap.status.success(), "{}", stderr(&bootstrap));
        let file = rig.scratch(&format!("envoy-{admin}.yaml"));
        fs::write(&file, edit(stdout(&bootstrap))).unwrap();
        Self::from_file(rig, &file, admin)
    }

    pub fn from_file(rig: &Rig, file: &Path, admin: u16) -> Self {
        let mut command = Command::new(&*ENVOY);
        command.arg("-c").arg(file).args([
            "--concurrency",
            "1",
            "--disable-hot-restart",
            "-l",
            "warn",
        ]);

        command.args([
            "--drain-time-s",
            &rig.drain_seconds.to_string(),
            "--drain-strategy",
            "immediate",
            "--file-flush-interval-msec",
            "50",
        ]);
        Self { process: Process::spawn(&mut command, &rig.scratch("envoy.log")), admin }
    }

    /// Stops the process without closing its connections.
    pub fn freeze(&self) {
        signal(self.process.0.id(), rustix::process::Signal::STOP);
    }

    /// Empty while Envoy is not listening yet.
    pub async fn admin(&self, path: &str) -> String {
        Request::get(self.admin, path).try_send().await.map(|reply| reply.body).unwrap_or_default()
    }

    /// Waits until the workers have opened the listeners.
    pub async fn ready(self) -> Self {
        eventually!(self.stat("listener_manager.workers_started").await == 1);
        self
    }

    /// Whether nothing warms. A worker takes a new listener a moment before it gives up the old.
    pub async fn is_settled(&self) -> bool {
        self.stat("(total_listeners_warming|warming_clusters)$").await == 0
    }

    pub async fn stats(&self, pattern: &str) -> BTreeMap<String, u64> {
        let (text, pattern) = (self.admin("/stats").await, regex::Regex::new(pattern).unwrap());
        let pairs = text
            .lines()
            .filter_map(|line| line.split_once(": "))
            .filter(|(name, _)| pattern.is_match(name));
        pairs.filter_map(|(name, value)| Some((name.into(), value.parse().ok()?))).collect()
    }

    /// The sum of the statistics whose names match.
    pub async fn stat(&self, pattern: &str) -> u64 {
        self.stats(pattern).await.values().sum()
    }

    /// Every counter that moves when Envoy is sent a resource, even one that it has already.
    pub async fn updates(&self) -> BTreeMap<String, u64> {
        let kinds = "(_added|_modified|_removed|_updated|config_reload|update_success|update_rejected|update_empty)$";
        let mut counters = self.stats(kinds).await;
        counters.retain(|name, _| !name.contains("+dns"));
        assert!(counters["listener_manager.lds.update_success"] > 0);
        counters
    }

    pub async fn rejections(&self) -> u64 {
        self.stat("(update_rejected|config_fail|init_fetch_timeout)$").await
    }

    pub async fn clusters(&self) -> Vec<String> {
        let all: Value = serde_json::from_str(&self.admin("/clusters?format=json").await).unwrap();
        let dynamic = all["cluster_statuses"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["added_via_api"] == true);
        let mut names: Vec<String> =
            dynamic.map(|it| it["name"].as_str().unwrap().into()).collect();
        names.sort();
        names
    }
}
