//! A folder of manifests, a Chancery that serves it, and Envoys.
//!
//! Manifests are written in the [`short`] form, in which `$name` stands for a free port.

mod backend;
pub mod browser;
mod client;
pub mod cluster;
pub mod dns;
mod envoy;
mod front;
pub mod jwt;
pub mod pki;
pub mod postgres;
mod relay;
mod report;
pub mod short;
pub mod traffic;
pub mod xds;

use std::{
    collections::HashMap,
    fs,
    net::{TcpListener, UdpSocket},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

pub use backend::*;
pub use client::*;
pub use envoy::*;
pub use relay::Relay;
pub use report::*;
use serde_json::{Value, json};

pub const HTTP_GATEWAY: &str =
    "Gateway gw: {listeners: [{name: http, protocol: HTTP, port: $http}]}";
/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until the condition holds.
macro_rules! eventually {
    ($condition:expr) => {
        $crate::rig::wait_for(stringify!($condition), async || $condition.then_some(())).await
    };
}
pub(crate) use eventually;

/// Declares a test for each variant of the protocol.
macro_rules! both_variants {
    ($($test:ident),+) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread")]
            async fn delta() {
                super::$test($crate::rig::Variant::Delta).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn state_of_the_world() {
                super::$test($crate::rig::Variant::World).await;
            }
        }
    )+};
}
pub(crate) use both_variants;

pub async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "never came true: {what}");
        // Probes take CPU from what they wait for.
        let pause =
            (started.elapsed() / 20).clamp(Duration::from_millis(5), Duration::from_millis(250));
        tokio::time::sleep(pause).await;
    }
}

/// A port below the range that the kernel hands out, so that nothing takes it during a restart.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| (std::process::id() % 12 * 1000).into());
    let candidates =
        std::iter::repeat_with(|| 20_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 12_000) as u16);
    // Connecting tells without binding: a child forked meanwhile would hold a bound socket open.
    let is_free = |port: &u16| std::net::TcpStream::connect(("127.0.0.1", *port)).is_err();
    candidates.take(12_000).find(is_free).unwrap()
}

pub fn take_port(port: u16) -> (TcpListener, UdpSocket) {
    (TcpListener::bind(("0.0.0.0", port)).unwrap(), UdpSocket::bind(("0.0.0.0", port)).unwrap())
}

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Where a tool is, which is fetched first if it is missing. That can take minutes, and holds up
/// other calls, so a test gets its tools before it starts Chancery.
pub fn tool(name: &str) -> PathBuf {
    let found =
        Command::new("python3").arg(project().join("scripts/tools.py")).arg(name).output().unwrap();
    assert!(found.status.success(), "no {name}: {}", stderr(&found));
    stdout(&found).trim().into()
}

pub fn chancery() -> Command {
    Command::new(env!("CARGO_BIN_EXE_chancery"))
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// A process that ends with its test.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let log = fs::File::options().create(true).append(true).open(log).unwrap();
        Self(
            command
                .stdin(Stdio::null())
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }

    pub fn terminate(&mut self) -> std::process::ExitStatus {
        signal(self.0.id(), rustix::process::Signal::TERM);
        self.0.wait().unwrap()
    }
}

pub fn signal(pid: u32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal)
        .unwrap();
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Rig {
    pub server: Option<Process>,
    pub program: PathBuf,
    pub flags: Vec<String>,
    /// How long its Envoys drain. By default a drain closes connections at once, so that a test would notice one.
    pub drain_seconds: u32,
    ports: Mutex<HashMap<String, u16>>,
    root: tempfile::TempDir,
}

impl Rig {
    pub fn new() -> Self {
        LazyLock::force(&ENVOY);
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("manifests")).unwrap();
        let program = env!("CARGO_BIN_EXE_chancery").into();
        Self {
            server: None,
            program,
            flags: Vec::new(),
            drain_seconds: 1,
            ports: Mutex::default(),
            root,
        }
    }

    pub fn scratch(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.scratch("manifests").join(name)
    }

    pub fn port(&self, name: &str) -> u16 {
        *self.ports.lock().unwrap().entry(name.into()).or_insert_with(free_port)
    }

    pub fn address(&self, name: &str) -> String {
        format!("127.0.0.1:{}", self.port(name))
    }

    /// Full manifests for the short form.
    pub fn expand(&self, short: &str) -> String {
        let placeholder = regex::Regex::new(r"\$([a-z]+[0-9]*)").unwrap();
        let short = placeholder.replace_all(short, |found: &regex::Captures| {
            if &found[1] == "version" { found[0].into() } else { self.port(&found[1]).to_string() }
        });
        short::manifests(&short).iter().map(|object| format!("---\n{object:#}\n")).collect()
    }

    /// Replaces the file `name.yaml` in one step.
    pub fn write(&self, name: &str, short: &str) {
        self.write_text(name, &self.expand(short));
    }

    pub fn write_text(&self, name: &str, text: &str) {
        fs::write(self.scratch("next"), text).unwrap();
        fs::rename(self.scratch("next"), self.file(&format!("{name}.yaml"))).unwrap();
    }

    pub fn remove(&self, name: &str) {
        self.write_text(name, "# nothing\n");
    }

    /// Writes a Service with one port, 80, whose endpoints are these ports of this machine.
    pub fn service(&self, name: &str, port_fields: &str, ports: &[u16]) {
        let bare = name.rsplit('/').next().unwrap();
        let slices = ports.iter().enumerate().map(|(index, port)| {
            format!(
                "EndpointSlice {name}-{index}: {{metadata: {{labels: {{kubernetes.io/service-name: {bare}}}}}, \
                 addressType: IPv4, ports: [{{name: web, port: {port}}}], endpoints: [{{addresses: [127.0.0.1]}}]}}\n"
            )
        });
        let service =
            format!("Service {name}: {{ports: [{{name: web, port: 80, {port_fields}}}]}}\n");
        self.write(&format!("service-{bare}"), &(service + &slices.collect::<String>()));
    }

    /// Starts a backend, and writes a Service for it.
    pub async fn backend(&self, name: &str) -> Backend {
        let backend = Backend::http(name.rsplit('/').next().unwrap(), None).await;
        self.service(name, "", &[backend.port]);
        backend
    }

    pub fn secret(&self, name: &str, identity: &pki::Identity) {
        let data = json!({ "tls.crt": identity.certificate, "tls.key": identity.key });
        self.write(
            &format!("secret-{}", name.replace('/', "-")),
            &format!("Secret {name}: {{stringData: {data}}}"),
        );
    }

    pub fn spawn(&mut self) {
        let mut command = Command::new(&self.program);
        command.arg("serve").arg(self.scratch("manifests")).args(&self.flags);
        command.env("KUBECONFIG", self.scratch("kubeconfig")).env("TEST_VARIABLE", "from-env");
        command.args([
            "--xds-address",
            &self.address("xds"),
            "--admin-address",
            &self.address("admin"),
        ]);
        self.server = Some(Process::spawn(&mut command, &self.scratch("chancery.log")));
    }

    /// Starts Chancery, and waits until it serves.
    pub async fn start(&mut self) {
        self.spawn();
        eventually!(self.health() == "SERVING");
    }

    /// `kill -9`
    pub fn kill(&mut self) {
        self.server = None;
    }

    /// Starts Chancery and an Envoy for `default/gw`, and waits until that serves.
    pub async fn run(&mut self) -> Envoy {
        self.run_with(Variant::Delta).await
    }

    pub async fn run_with(&mut self, variant: Variant) -> Envoy {
        self.start().await;
        Envoy::start(self, "default/gw", variant).ready().await
    }

    pub fn health(&self) -> String {
        stdout(
            &chancery().args(["health", "--xds-address", &self.address("xds")]).output().unwrap(),
        )
        .trim()
        .into()
    }

    pub fn status(&self) -> Report {
        Report::of(chancery().args(["status", "--admin-address", &self.address("admin")]))
    }

    /// A command that asks the running server.
    pub fn ask(&self, arguments: &[&str]) -> Command {
        let mut command = chancery();
        command.args(arguments).env("CHANCERY_ADMIN_ADDRESS", self.address("admin"));
        command
    }

    pub fn envoy_log(&self) -> String {
        fs::read_to_string(self.scratch("envoy.log")).unwrap_or_default()
    }

    pub fn check(&self) -> Report {
        Report::of(Command::new(&self.program).arg("check").arg(self.scratch("manifests")))
    }

    /// What follows the port in the names of tables and discovered filters.
    pub fn table_suffix(&self) -> String {
        let translated = stdout(&chancery().arg("translate").arg(self.file("")).output().unwrap());
        regex::Regex::new("@[0-9a-f]{6}").unwrap().find(&translated).unwrap().as_str().into()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.scratch("chancery.log")).unwrap_or_default()
    }

    /// A request to the port `$http`.
    pub fn get(&self, path: &str) -> Request {
        Request::get(self.port("http"), path)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for name in ["chancery.log", "envoy.log"] {
                let log = fs::read_to_string(self.scratch(name)).unwrap_or_default();
                let lines: Vec<_> = log.lines().filter(|it| !it.contains("via_upstream")).collect();
                eprintln!("--- {name}\n{}", lines[lines.len().saturating_sub(15)..].join("\n"));
            }
        }
    }
}
