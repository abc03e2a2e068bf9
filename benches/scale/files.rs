//! Chancery from files, with a real Envoy.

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
    generate::{self, NAMESPACES, Site},
    measure::{Source, Subject, ms, quantiles},
    or_default,
    probe::{self, Probe},
    process::Meter,
    report::{Figures, Results},
    streams,
};

const CHANCERY: &str = env!("CARGO_BIN_EXE_chancery");
pub const FLEET: &str = "bench-0/bench";

pub fn run(options: &Options, results: &mut Results) -> Result<()> {
    let (backends, runtime) = (probe::backends(Ipv4Addr::LOCALHOST.into())?, Runtime::new()?);
    for routes in or_default(&options.routes, &[100, 1000, 5000, 50_000]) {
        for scopes in or_default(&options.scopes, &[0, 256]) {
            let label = crate::report::label("Chancery from files", scopes);
            eprintln!("{label}: {routes} routes");
            let sites = generate::sites(options.seed, 0..routes + options.samples);
            let (sites, extra) = sites.split_at(routes);
            let folder = Folder::new(results, sites, backends[0].address, scopes)?;
            extra
                .iter()
                .flat_map(|it| it.backend(backends[0].address))
                .try_for_each(|it| folder.create(&it))?;

            let mut figures = Figures::new();
            let (chancery, envoy) = (folder.serve(&runtime, &mut figures)?, folder.envoy()?);
            let mut probe = Probe::new(folder.http, options.patience);
            probe.wait(&sites[routes - 1].host, backends[0].status)?;
            // What comes after a table is sent is Envoy's own time.
            let witness = (scopes == 0)
                .then(|| runtime.block_on(streams::Proxy::connect(folder.xds)))
                .transpose()?;
            let (controller, envoy_meter) = (chancery.meter(), envoy.meter());
            let mut subject = Subject {
                source: &folder,
                probe,
                controller,
                envoy: envoy_meter,
                backends,
                pause: options.pause,
            };
            let written = subject.run(extra, &mut figures)?;
            if let Some(sent) = witness.map(|it| it.tables.borrow().clone()) {
                let delays = written
                    .iter()
                    .filter_map(|at| Some(ms(*sent.iter().find(|it| *it > at)? - *at)));
                figures.extend(
                    quantiles("new route, until it is sent", delays.collect()).into_iter().take(1),
                );
            }
            results.add(&label, routes, figures)?;
        }
    }
    Ok(())
}

pub struct Running(Child);

impl Running {
    pub fn meter(&self) -> Meter {
        Meter::of(vec![self.0.id()])
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _has_exited = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Folder {
    root: PathBuf,
    pub xds: SocketAddr,
    http: SocketAddr,
}

fn free_address() -> std::io::Result<SocketAddr> {
    TcpListener::bind("127.0.0.1:0")?.local_addr()
}

impl Folder {
    /// With the Gateway, and a file of `sites` for each namespace.
    pub fn new(
        results: &Results,
        sites: &[Site],
        backend: SocketAddr,
        scopes: u16,
    ) -> Result<Self> {
        let folder =
            Self { root: results.folder.join("run"), xds: free_address()?, http: free_address()? };
        let _was_missing = fs::remove_dir_all(&folder.root);
        fs::create_dir_all(folder.root.join("manifests"))?;
        folder.write(
            "gateway",
            [generate::gateway("chancery", folder.http.port(), true), generate::parameters(scopes)],
        )?;
        for namespace in 0..NAMESPACES.min(sites.len()) {
            folder.write_sites(
                &generate::namespace(namespace),
                sites[namespace..].iter().step_by(NAMESPACES),
                backend,
            )?;
        }
        Ok(folder)
    }

    pub fn write_sites<'s>(
        &self,
        name: &str,
        sites: impl Iterator<Item = &'s Site>,
        backend: SocketAddr,
    ) -> Result<()> {
        self.write(name, sites.flat_map(|it| it.backend(backend).into_iter().chain([it.route()])))
    }

    fn write(&self, name: &str, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        let documents =
            objects.into_iter().map(|it| Ok(format!("---\n{}", serde_saphyr::to_string(&it)?)));
        fs::write(self.root.join("next"), documents.collect::<Result<String>>()? + "# end\n")?;
        Ok(fs::rename(self.root.join("next"), self.root.join(format!("manifests/{name}.yaml")))?)
    }

    /// Starts Chancery, and notes what it took to the first snapshot.
    pub fn serve(&self, runtime: &Runtime, figures: &mut Figures) -> Result<Running> {
        let (started, mut command) = (Instant::now(), Command::new(CHANCERY));
        command
            .arg("serve")
            .arg(self.root.join("manifests"))
            .stderr(fs::File::create(self.root.join("chancery.log"))?);
        command.args([
            format!("--xds-address={}", self.xds),
            format!("--admin-address={}", free_address()?),
        ]);
        let mut chancery = Running(command.spawn()?);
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
        figures.insert("start, ms".into(), ms(started.elapsed()));
        figures.insert("start, controller CPU ms".into(), chancery.meter().lifetime_cpu_ms());
        Ok(chancery)
    }

    fn envoy(&self) -> Result<Running> {
        let output = |command: &mut Command| -> Result<String> {
            let output = command.stderr(Stdio::inherit()).output()?;
            ensure!(output.status.success(), "{command:?} failed");
            Ok(String::from_utf8(output.stdout)?)
        };
        let program = output(Command::new("python3").args(["scripts/tools.py", "envoy"]))?;
        let bootstrap = output(Command::new(CHANCERY).args([
            "bootstrap",
            FLEET,
            &format!("--xds-address={}", self.xds),
        ]))?;
        let mut envoy = Command::new(program.trim());
        envoy.args(["--config-yaml", &bootstrap, "--disable-hot-restart", "--log-level", "error"]);
        Ok(Running(envoy.stdout(Stdio::null()).spawn()?))
    }
}

impl Source for Folder {
    fn create(&self, object: &Value) -> Result<()> {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]]
            .map(|it| it.as_str().unwrap_or_default());
        self.write(&format!("{kind}-{name}"), [object.clone()])
    }

    fn update(&self, object: &Value) -> Result<()> {
        self.create(object)
    }
}
