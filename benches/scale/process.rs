//! What some processes have used, from `/proc`.

use std::{collections::HashMap, fs, path::PathBuf};

pub struct Meter {
    pub pids: Vec<u32>,
    /// The nanoseconds of each thread that was ever seen, since some exit.
    threads: HashMap<PathBuf, u64>,
}

impl Meter {
    pub fn of(pids: Vec<u32>) -> Self {
        Self { pids, threads: HashMap::new() }
    }

    /// The other processes for whose `file` in `/proc` this holds.
    pub fn find(file: &str, is_wanted: impl Fn(&str) -> bool) -> Self {
        let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = pids.filter_map(|it| it.file_name().to_str()?.parse().ok());
        let text =
            |pid: &u32| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
        // This program's command line has the text too, as do those that started it.
        let is_other = |text: &str| !text.contains("--process");
        Self::of(
            pids.filter(|pid| {
                Some(text(pid).replace('\0', " "))
                    .is_some_and(|it| is_other(&it) && is_wanted(it.trim()))
            })
            .collect(),
        )
    }

    /// Of all the processes together.
    pub fn cpu_ms(&mut self) -> f64 {
        let threads = self.pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")));
        for thread in threads.flatten().flatten().map(|it| it.path()) {
            let text = fs::read_to_string(thread.join("schedstat")).unwrap_or_default();
            self.threads
                .extend(text.split(' ').next().and_then(|it| Some((thread, it.parse().ok()?))));
        }
        self.threads.values().sum::<u64>() as f64 / 1e6
    }

    /// The same since they started, with the threads that have exited unseen, but in steps of 10 ms.
    pub fn lifetime_cpu_ms(&self) -> f64 {
        let ticks = self.pids.iter().filter_map(|pid| {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
            user_and_system.map(|it| it.parse::<u64>().ok()).sum::<Option<u64>>()
        });
        ticks.sum::<u64>() as f64 * 10.0
    }

    /// The resident memory of the largest.
    pub fn mib(&self) -> f64 {
        self.largest("VmRSS:")
    }

    /// Without the pages of its program, which the system shares and drops at will.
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
