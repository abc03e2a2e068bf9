//! The `cluster` scenario: [`run`] measures the controller of any GatewayClass in the current
//! Kubernetes cluster. [`Cluster`] is a minimal blocking client for the API server.

use std::{
    net::SocketAddr,
    sync::mpsc,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{
    Controller, Options,
    generate::{self, App, NAMESPACES},
    measure::{Source, SystemUnderTest, ms},
    or_default,
    probe::{self, Backend, Probe},
    process::ResourceMeter,
    report::{self, Measurements, Results},
};

const WRITERS: usize = 8;
/// The apps whose routes are added one at a time are numbered from here.
const FIRST_EXTRA_APP: usize = 1_000_000;

pub fn run(controller: &Controller, options: &Options, results: &mut Results) -> Result<()> {
    let (cluster, backends) = (Cluster::connect()?, probe::backends(controller.backend_address)?);
    let namespaces =
        (0..NAMESPACES).map(|it| json!({ "metadata": { "name": generate::namespace(it) } }));
    for namespace in namespaces {
        let _exists = cluster.call("POST", "/api/v1/namespaces", &namespace);
    }
    let has_parameters = !options.scopes.is_empty();
    let gateway = generate::gateway(&controller.class, 80, has_parameters);
    let mut made = Vec::from_iter(
        has_parameters.then(|| generate::parameters(0)).into_iter().chain([gateway.clone()]),
    );
    made.iter().try_for_each(|it| cluster.create(it))?;
    let envoy = poll_until("the Gateway has an address", options.patience, || {
        let stored = cluster.call("GET", &path(&gateway), &Value::Null).ok()?;
        Some(SocketAddr::new(stored["status"]["addresses"][0]["value"].as_str()?.parse().ok()?, 80))
    })?;

    let extra = generate::apps(options.seed, FIRST_EXTRA_APP..FIRST_EXTRA_APP + options.samples);
    cluster.create_all(extra.iter().flat_map(|it| it.backend(backends[0].address)), drop)?;
    // Wait for a first request to succeed, so that no measurement includes the proxy's startup.
    cluster.create(&extra[0].route())?;
    Probe::new(envoy, options.patience).wait(&extra[0].host, backends[0].status)?;
    let (mut size, find) =
        (0, || ResourceMeter::find("cmdline", |it| it.contains(&controller.process)));
    for routes in or_default(&options.routes, &[100, 1000, 5000]) {
        ensure!((size..=5000).contains(&routes), "the sizes must ascend, up to 5,000");
        let apps = generate::apps(options.seed, 0..routes);
        eprintln!("Services for {routes} routes");
        cluster
            .create_all(apps[size..].iter().flat_map(|it| it.backend(backends[0].address)), drop)?;
        for scopes in or_default(&options.scopes, &[0]) {
            let (label, mut measurements) =
                (report::label(&controller.label, scopes), Measurements::new());
            eprintln!("{label}: {routes} routes");
            cluster.delete_all(&apps[0].route())?;
            extra
                .iter()
                .try_for_each(|it| cluster.update(&it.endpoint_slice(backends[0].address)))?;
            if has_parameters {
                cluster.update(&generate::parameters(scopes))?;
            }
            crate::measure::wait_until_idle(&mut [&mut find()], Duration::from_secs(1));

            let mut probe = Probe::new(envoy, options.patience);
            let lag = cluster.create_routes_at_once(&apps, &mut probe, backends[0])?;
            measurements.insert("all created at once, ms after the last write".into(), lag);
            let envoy = ResourceMeter::find("comm", |it| it == "envoy");
            let mut system = SystemUnderTest {
                source: &cluster,
                probe,
                controller: find(),
                envoy,
                backends,
                pause: options.pause,
            };
            system.run(&extra, &mut measurements)?;
            if let Some(deployment) = &controller.deployment {
                eprintln!("  restart");
                let replicas = cluster.scale(deployment, json!(0))?;
                poll_until("the controller has stopped", options.patience, || {
                    find().pids.is_empty().then_some(())
                })?;
                cluster.update(&extra[0].endpoint_slice(backends[0].address))?;
                cluster.scale(deployment, replicas)?;
                system.probe.wait(&extra[0].host, backends[0].status)?;
                measurements.insert("start, controller CPU ms".into(), find().lifetime_cpu_ms());
            }
            results.add(&label, routes, measurements)?;
        }
        size = routes;
    }
    made.extend(extra[0].backend(backends[0].address).into_iter().chain([extra[0].route()]));
    made.iter().rev().filter(|_| !controller.keep).try_for_each(|it| cluster.delete_all(it))
}

/// Polls `probe` until it returns a value, for about `timeout_secs` seconds.
fn poll_until<T>(what: &str, timeout_secs: u64, probe: impl Fn() -> Option<T>) -> Result<T> {
    let tries =
        (0..timeout_secs * 10).map(|_| probe().ok_or_else(|| sleep(Duration::from_millis(100))));
    tries.flatten().next().with_context(|| format!("timed out waiting until {what}"))
}

fn collection(object: &Value, namespace: &str) -> String {
    let [version, kind] = ["apiVersion", "kind"].map(|it| object[it].as_str().unwrap_or_default());
    let (root, plural) =
        (if version == "v1" { "api" } else { "apis" }, kind.trim_end_matches('s').to_lowercase());
    format!("/{root}/{version}/namespaces/{namespace}/{plural}s")
}

fn collection_path(object: &Value) -> String {
    collection(object, object["metadata"]["namespace"].as_str().unwrap_or_default())
}

fn path(object: &Value) -> String {
    format!(
        "{}/{}",
        collection_path(object),
        object["metadata"]["name"].as_str().unwrap_or_default()
    )
}

struct Cluster {
    client: kube::Client,
    runtime: Runtime,
}

impl Cluster {
    fn connect() -> Result<Self> {
        let _already_set = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let runtime = Runtime::new()?;
        Ok(Self { client: runtime.block_on(kube::Client::try_default())?, runtime })
    }

    async fn send(&self, method: &str, path: &str, body: &Value) -> Result<String> {
        let media =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", media);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        self.client
            .request_text(request.body(body)?)
            .await
            .with_context(|| format!("{method} {path}"))
    }

    fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.runtime.block_on(self.send(method, path, body))?)?)
    }

    /// Creates objects concurrently, and calls `written` with the index of each once it exists.
    fn create_all(
        &self,
        objects: impl Iterator<Item = Value>,
        written: impl Fn(usize),
    ) -> Result<()> {
        let writes = stream::iter(objects.enumerate()).map(|(at, it)| async move {
            self.send("POST", &collection_path(&it), &it).await.map(|_| at)
        });
        self.runtime.block_on(writes.buffer_unordered(WRITERS).map_ok(written).try_collect())
    }

    /// Deletes all objects of the same kind as `sample` in the benchmark's namespaces.
    fn delete_all(&self, sample: &Value) -> Result<()> {
        let mut collections =
            (0..NAMESPACES).map(|it| collection(sample, &generate::namespace(it)));
        collections.try_for_each(|it| self.call("DELETE", &it, &Value::Null).map(drop))
    }

    /// Creates all routes at once. Returns the milliseconds from the last write until every route
    /// has served a request.
    fn create_routes_at_once(
        &self,
        apps: &[App],
        probe: &mut Probe,
        backend: Backend,
    ) -> Result<f64> {
        let (sender, written) = mpsc::channel::<usize>();
        thread::scope(|scope| {
            let checker = scope.spawn(move || {
                written
                    .into_iter()
                    .try_fold(Instant::now(), |_, at| probe.wait(&apps[at].host, backend.status))
            });
            self.create_all(apps.iter().map(App::route), move |at| {
                let _has_failed = sender.send(at);
            })?;
            let last_write = Instant::now();
            Ok(ms(checker.join().expect("a probe does not panic")? - last_write))
        })
    }

    /// Scales a Deployment, and returns its previous number of replicas.
    fn scale(&self, deployment: &str, replicas: Value) -> Result<Value> {
        let path = format!("/apis/apps/v1/namespaces/{}", deployment.replace('/', "/deployments/"));
        let before = self.call("GET", &path, &Value::Null)?["spec"]["replicas"].take();
        self.call("PATCH", &path, &json!({ "spec": { "replicas": replicas } })).map(|_| before)
    }
}

impl Source for Cluster {
    fn create(&self, object: &Value) -> Result<()> {
        self.call("POST", &collection_path(object), object).map(drop)
    }

    fn update(&self, object: &Value) -> Result<()> {
        // Custom resources are patched, because a PUT would need their resourceVersion.
        let method = if object["kind"] == "EndpointSlice" { "PUT" } else { "PATCH" };
        self.call(method, &path(object), object).map(drop)
    }
}
