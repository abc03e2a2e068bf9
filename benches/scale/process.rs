//! [`ResourceMeter`] reads the CPU time and memory use of a set of processes from `/proc`.

use std::{collections::HashMap, fs, path::PathBuf};

pub struct ResourceMeter {
    pub pids: Vec<u32>,
    /// The CPU nanoseconds of every thread seen so far, kept so that threads still count after they
    /// exit.
    threads: HashMap<PathBuf, u64>,
}

impl ResourceMeter {
    pub fn of(pids: Vec<u32>) -> Self {
        Self { pids, threads: HashMap::new() }
    }

    /// Finds the processes whose `/proc/PID/{file}` satisfies `is_wanted`.
    pub fn find(file: &str, is_wanted: impl Fn(&str) -> bool) -> Self {
        let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = pids.filter_map(|it| it.file_name().to_str()?.parse().ok());
        let text =
            |pid: &u32| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
        // Exclude the benchmark and its parents, whose command lines also contain the search text.
        let is_other = |text: &str| !text.contains("--process");
        Self::of(
            pids.filter(|pid| {
                Some(text(pid).replace('\0', " "))
                    .is_some_and(|it| is_other(&it) && is_wanted(it.trim()))
            })
            .collect(),
        )
    }

    /// The total CPU time of all the processes.
    pub fn cpu_ms(&mut self) -> f64 {
        let threads = self.pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")));
        for thread in threads.flatten().flatten().map(|it| it.path()) {
            let text = fs::read_to_string(thread.join("schedstat")).unwrap_or_default();
            self.threads
                .extend(text.split(' ').next().and_then(|it| Some((thread, it.parse().ok()?))));
        }
        self.threads.values().sum::<u64>() as f64 / 1e6
    }

    /// The total CPU time since the processes started. Unlike [`Self::cpu_ms`], it includes threads
    /// that exited before they were seen, but its resolution is only 10 ms.
    pub fn lifetime_cpu_ms(&self) -> f64 {
        let ticks = self.pids.iter().filter_map(|pid| {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
            user_and_system.map(|it| it.parse::<u64>().ok()).sum::<Option<u64>>()
        });
        ticks.sum::<u64>() as f64 * 10.0
    }

    /// The resident memory (RSS) of the largest process.
    pub fn rss_mib(&self) -> f64 {
        self.largest("VmRSS:")
    }

    /// The anonymous resident memory of the largest process. This excludes the pages of the binary,
    /// which the kernel can share and evict.
    pub fn anonymous_mib(&self) -> f64 {
        self.largest("RssAnon:")
    }

    pub fn peak_mib(&self) -> f64 {
        self.largest("VmHWM:")
    }

    fn largest(&self, field: &str) -> f64 {
        let kib = self.pids.iter().filter_map(|pid| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            status.split_once(field)?.1.split_whitespace().next()?.parse::<u64>().ok()
        });
        kib.max().unwrap_or(0) as f64 / 1024.0
    }
}
