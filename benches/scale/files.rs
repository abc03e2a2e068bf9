//! The `files` scenario: [`run`] measures Chancery reading files, with a real Envoy.
//! [`ManifestFolder`] writes the manifests and starts both processes.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio::runtime::Runtime;
use tonic::transport::Channel;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{
    Options,
    generate::{self, App, NAMESPACES},
    measure::{Source, SystemUnderTest, ms, quantiles},
    or_default,
    probe::{self, Probe},
    process::ResourceMeter,
    report::{Measurements, Results},
    streams,
};

pub const FLEET: &str = "bench-0/bench";

pub fn run(options: &Options, results: &mut Results) -> Result<()> {
    let (backends, runtime) = (probe::backends(Ipv4Addr::LOCALHOST.into())?, Runtime::new()?);
    for routes in or_default(&options.routes, &[100, 1000, 5000, 50_000]) {
        for scopes in or_default(&options.scopes, &[0, 256]) {
            let label = crate::report::label("Chancery from files", scopes);
            eprintln!("{label}: {routes} routes");
            let apps = generate::apps(options.seed, 0..routes + options.samples);
            let (apps, extra) = apps.split_at(routes);
            let folder = ManifestFolder::new(options, results, apps, backends[0].address, scopes)?;
            extra
                .iter()
                .flat_map(|it| it.backend(backends[0].address))
                .try_for_each(|it| folder.create(&it))?;

            let mut measurements = Measurements::new();
            let (chancery, envoy) = (folder.serve(&runtime, &mut measurements)?, folder.envoy()?);
            let mut probe = Probe::new(folder.http, options.patience);
            probe.wait(&apps[routes - 1].host, backends[0].status)?;
            // A simulated proxy records when each route table is sent. The rest of the latency is
            // Envoy's.
            let observer = (scopes == 0)
                .then(|| runtime.block_on(streams::SimulatedProxy::connect(folder.xds)))
                .transpose()?;
            let (controller, envoy_meter) = (chancery.meter(), envoy.meter());
            let mut system = SystemUnderTest {
                source: &folder,
                probe,
                controller,
                envoy: envoy_meter,
                backends,
                pause: options.pause,
            };
            let written = system.run(extra, &mut measurements)?;
            if let Some(sent) = observer.map(|it| it.route_table_acks.borrow().clone()) {
                let delays = written
                    .iter()
                    .filter_map(|at| Some(ms(*sent.iter().find(|it| *it > at)? - *at)));
                measurements.extend(
                    quantiles("new route, until it is sent", delays.collect()).into_iter().take(1),
                );
            }
            results.add(&label, routes, measurements)?;
        }
    }
    Ok(())
}

/// A child process that is killed when this is dropped.
pub struct ChildGuard(Child);

impl ChildGuard {
    pub fn meter(&self) -> ResourceMeter {
        ResourceMeter::of(vec![self.0.id()])
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _has_exited = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A scratch folder of manifests, and the addresses of the Chancery and Envoy that serve them.
pub struct ManifestFolder {
    chancery: PathBuf,
    root: PathBuf,
    pub xds: SocketAddr,
    http: SocketAddr,
}

fn free_address() -> std::io::Result<SocketAddr> {
    TcpListener::bind("127.0.0.1:0")?.local_addr()
}

impl ManifestFolder {
    /// Creates the folder with the Gateway, and with one file of `apps` for each namespace.
    pub fn new(
        options: &Options,
        results: &Results,
        apps: &[App],
        backend: SocketAddr,
        scopes: u16,
    ) -> Result<Self> {
        let folder = Self {
            chancery: options.chancery.clone(),
            root: results.folder.join("run"),
            xds: free_address()?,
            http: free_address()?,
        };
        let _was_missing = fs::remove_dir_all(&folder.root);
        fs::create_dir_all(folder.root.join("manifests"))?;
        folder.write(
            "gateway",
            [generate::gateway("chancery", folder.http.port(), true), generate::parameters(scopes)],
        )?;
        for namespace in 0..NAMESPACES.min(apps.len()) {
            folder.write_apps(
                &generate::namespace(namespace),
                apps[namespace..].iter().step_by(NAMESPACES),
                backend,
            )?;
        }
        Ok(folder)
    }

    pub fn write_apps<'s>(
        &self,
        name: &str,
        apps: impl Iterator<Item = &'s App>,
        backend: SocketAddr,
    ) -> Result<()> {
        self.write(name, apps.flat_map(|it| it.backend(backend).into_iter().chain([it.route()])))
    }

    fn write(&self, name: &str, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        let documents =
            objects.into_iter().map(|it| Ok(format!("---\n{}", serde_saphyr::to_string(&it)?)));
        fs::write(self.root.join("next"), documents.collect::<Result<String>>()? + "# end\n")?;
        Ok(fs::rename(self.root.join("next"), self.root.join(format!("manifests/{name}.yaml")))?)
    }

    /// Starts Chancery, and records the time and CPU that it takes to build its first snapshot.
    pub fn serve(&self, runtime: &Runtime, measurements: &mut Measurements) -> Result<ChildGuard> {
        let (started, mut command) = (Instant::now(), Command::new(&self.chancery));
        command
            .arg("serve")
            .arg(self.root.join("manifests"))
            .stderr(fs::File::create(self.root.join("chancery.log"))?);
        command.args([
            format!("--xds-address={}", self.xds),
            format!("--admin-address={}", free_address()?),
        ]);
        let mut chancery = ChildGuard(command.spawn()?);
        runtime.block_on(async {
            let mut health = HealthClient::new(
                Channel::from_shared(format!("http://{}", self.xds))?.connect_lazy(),
            );
            let serving = ServingStatus::Serving;
            while !health
                .check(HealthCheckRequest::default())
                .await
                .is_ok_and(|it| it.get_ref().status() == serving)
            {
                ensure!(
                    chancery.0.try_wait()?.is_none(),
                    "Chancery has exited: see {}",
                    self.root.display()
                );
                tokio::time::sleep(Duration::from_millis(1).max(started.elapsed() / 50)).await;
            }
            Ok(())
        })?;
        measurements.insert("start, ms".into(), ms(started.elapsed()));
        measurements.insert("start, controller CPU ms".into(), chancery.meter().lifetime_cpu_ms());
        Ok(chancery)
    }

    fn envoy(&self) -> Result<ChildGuard> {
        let output = |command: &mut Command| -> Result<String> {
            let output = command.stderr(Stdio::inherit()).output()?;
            ensure!(output.status.success(), "{command:?} failed");
            Ok(String::from_utf8(output.stdout)?)
        };
        let program = output(Command::new("python3").args(["scripts/tools.py", "envoy"]))?;
        let bootstrap = output(Command::new(&self.chancery).args([
            "bootstrap",
            FLEET,
            &format!("--xds-address={}", self.xds),
        ]))?;
        let mut envoy = Command::new(program.trim());
        envoy.args(["--config-yaml", &bootstrap, "--disable-hot-restart", "--log-level", "error"]);
        Ok(ChildGuard(envoy.stdout(Stdio::null()).spawn()?))
    }
}

impl Source for ManifestFolder {
    fn create(&self, object: &Value) -> Result<()> {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]]
            .map(|it| it.as_str().unwrap_or_default());
        self.write(&format!("{kind}-{name}"), [object.clone()])
    }

    fn update(&self, object: &Value) -> Result<()> {
        self.create(object)
    }
}
