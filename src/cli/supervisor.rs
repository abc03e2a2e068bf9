//! The [`Supervisor`] behind `serve --envoy`, which runs one local Envoy for each fleet and
//! restarts it if it exits.
//!
//! If Chancery is killed, its Envoys keep serving. The next Chancery adopts them instead of
//! starting duplicates. For that, each Envoy inherits a locked file that contains its process ID.
//! The lock is held exactly as long as the process lives.

use std::{
    collections::HashMap,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, getuid, kill_process};
use tokio::{
    process::{Child, Command},
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    backoff::Backoff,
    names,
    resource::Name,
    translate::bootstrap::{Admin, Bootstrap},
};

/// The delay before an Envoy is restarted doubles from this value up to [`MAX_BACKOFF`].
const INITIAL_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// How long an Envoy may take to exit before it is killed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How often to check whether an adopted Envoy, which is not a child process, has exited.
const ADOPTED_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The longest Unix socket path that every system supports.
const MAX_SOCKET_PATH_LEN: usize = 103;

pub(super) struct Supervisor {
    program: PathBuf,
    xds: SocketAddr,
    all_stats: bool,
    /// Holds the lock files of the Envoys that connect to this xDS address.
    folder: PathBuf,
}

enum Process {
    Child(Child),
    /// An Envoy that an earlier Chancery started, with its lock file.
    Adopted(File),
}

impl Supervisor {
    pub fn new(program: PathBuf, mut xds: SocketAddr, all_stats: bool) -> anyhow::Result<Self> {
        let tried = std::process::Command::new(&program).arg("--version").output();
        tried.with_context(|| {
            format!("--envoy cannot run {}; install Envoy, or pass --envoy-path", program.display())
        })?;
        if xds.ip().is_unspecified() {
            xds.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let user = getuid().as_raw();
        let folder =
            std::env::temp_dir().join(format!("chancery-{user}-{}-{}", xds.ip(), xds.port()));
        let made = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .and_then(|()| folder.symlink_metadata());
        let owner = made.with_context(|| format!("cannot create {}", folder.display()))?.uid();
        ensure!(owner == user, "{} belongs to another user", folder.display());
        Ok(Self { program, xds, all_stats, folder })
    }

    /// Starts and stops Envoys as `fleets` changes, and stops them all when `stop` is cancelled.
    /// A fleet's flag says whether it has a snapshot; no Envoy is started until it does.
    pub async fn run(
        self,
        mut fleets: watch::Receiver<Option<Vec<(Name, bool)>>>,
        stop: CancellationToken,
    ) {
        let supervisor = Arc::new(self);
        let mut running: HashMap<Name, (CancellationToken, JoinHandle<()>)> = HashMap::new();
        let mut is_first = true;
        while let Some(Ok(())) = stop.run_until_cancelled(fleets.changed()).await {
            let Some(wanted) = fleets.borrow_and_update().clone() else { continue };
            if std::mem::take(&mut is_first) {
                supervisor.stop_orphans(&wanted).await;
            }
            // Stop the Envoys of removed fleets first, because a new fleet may need their ports.
            for (_, (cancel, task)) in
                running.extract_if(|name, _| wanted.iter().all(|it| it.0 != *name))
            {
                cancel.cancel();
                let _panic_is_logged = task.await;
            }
            for (fleet, _) in wanted.into_iter().filter(|(_, has_snapshot)| *has_snapshot) {
                running.entry(fleet.clone()).or_insert_with(|| {
                    let cancel = stop.child_token();
                    (cancel.clone(), tokio::spawn(supervisor.clone().keep_running(fleet, cancel)))
                });
            }
        }
        for (_, task) in running.into_values() {
            let _panic_is_logged = task.await;
        }
        supervisor.stop_orphans(&[]).await;
        let _not_empty = fs::remove_dir(&supervisor.folder);
    }

    fn lock_path(&self, fleet: &str) -> PathBuf {
        self.folder.join(names::label_hash(fleet))
    }

    /// Stops the Envoys of an earlier Chancery whose fleets are not among `wanted`.
    async fn stop_orphans(&self, wanted: &[(Name, bool)]) {
        for path in fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|it| it.path()) {
            if wanted.iter().all(|(fleet, _)| self.lock_path(fleet) != path)
                && let Ok(lock) = File::open(&path)
            {
                Process::Adopted(lock).stop(&path).await;
            }
        }
    }

    async fn keep_running(self: Arc<Self>, fleet: Name, cancel: CancellationToken) {
        let path = self.lock_path(&fleet);
        let mut backoff = Backoff::new(INITIAL_BACKOFF, MAX_BACKOFF);
        while !cancel.is_cancelled() {
            let started = Instant::now();
            match self.start(&fleet, &path) {
                Err(error) => tracing::error!(%fleet, %error, "cannot start Envoy"),
                Ok(mut process) => match cancel.run_until_cancelled(process.exited()).await {
                    Some(how) => tracing::warn!(%fleet, how, "Envoy exited"),
                    None => {
                        process.stop(&path).await;
                        return tracing::info!(%fleet, "stopped Envoy");
                    }
                },
            }
            if started.elapsed() > MAX_BACKOFF {
                backoff.reset();
            }
            cancel.run_until_cancelled(sleep(backoff.next_delay())).await;
        }
    }

    /// Adopts the Envoy that holds the lock file at `path`, or else starts a new one.
    fn start(&self, fleet: &str, path: &Path) -> io::Result<Process> {
        let mut lock = File::options().read(true).append(true).create(true).open(path)?;
        if is_held(&lock) {
            tracing::info!(fleet, pid = read_pid(path).map(Pid::as_raw_pid), "adopted Envoy");
            return Ok(Process::Adopted(lock));
        }
        let socket = admin_socket(path);
        let bootstrap = Bootstrap {
            fleet,
            node_id: "local",
            xds_host: &self.xds.ip().to_string(),
            xds_port: self.xds.port(),
            admin: socket.to_str().filter(|it| it.len() <= MAX_SOCKET_PATH_LEN).map(Admin::Socket),
            state_of_the_world: false,
            all_stats: self.all_stats,
            tls: None,
        };
        lock.set_len(0)?;
        let child = Command::new(&self.program)
            .args(["--config-yaml", &bootstrap.to_json().to_string()])
            .args([
                "--disable-hot-restart",
                "--drain-strategy",
                "immediate",
                "--log-level",
                "error",
                "--file-flush-interval-msec",
                "200",
            ])
            .stdin(Stdio::from(lock.try_clone()?))
            // Use a separate process group, so that Ctrl-C reaches only Chancery, which then stops
            // Envoy. Otherwise Envoy's exit would look like a crash.
            .process_group(0)
            .spawn()?;
        write!(lock, "{}", child.id().unwrap_or_default())?;
        tracing::info!(fleet, pid = child.id(), "started Envoy");
        Ok(Process::Child(child))
    }
}

impl Process {
    /// Waits for the process to exit, and returns its exit status as text.
    async fn exited(&mut self) -> String {
        match self {
            Self::Child(child) => {
                child.wait().await.map_or_else(|it| it.to_string(), |it| it.to_string())
            }
            Self::Adopted(lock) => {
                while is_held(lock) {
                    sleep(ADOPTED_POLL_INTERVAL).await;
                }
                "unknown".into()
            }
        }
    }

    async fn stop(mut self, path: &Path) {
        for signal in [Signal::TERM, Signal::KILL] {
            // Signal only while the lock is held: afterwards, the process ID may have been reused.
            if File::open(path).is_ok_and(|lock| is_held(&lock)) {
                let _already_gone = read_pid(path).map(|pid| kill_process(pid, signal));
            }
            if timeout(EXIT_TIMEOUT, self.exited()).await.is_ok() {
                break;
            }
        }
        let _already_gone = [path, &admin_socket(path)].map(fs::remove_file);
    }
}

/// The path of Envoy's admin socket. Only this user can reach it, because the folder is private.
fn admin_socket(lock: &Path) -> PathBuf {
    lock.with_extension("sock")
}

/// Whether another process holds the lock. If none does, `file` now holds it.
fn is_held(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

fn read_pid(path: &Path) -> Option<Pid> {
    Pid::from_raw(fs::read_to_string(path).ok()?.parse().ok().filter(|pid| *pid > 1)?)
}
