//! Any GatewayClass in the current cluster.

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
    generate::{self, NAMESPACES, Site},
    measure::{Source, Subject, ms},
    or_default,
    probe::{self, Backend, Probe},
    process::Meter,
    report::{self, Figures, Results},
};

const WRITERS: usize = 8;
/// The sites that are added one by one are numbered from here.
const EXTRA: usize = 1_000_000;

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
    let envoy = until("the Gateway has an address", options.patience, || {
        let stored = cluster.call("GET", &path(&gateway), &Value::Null).ok()?;
        Some(SocketAddr::new(stored["status"]["addresses"][0]["value"].as_str()?.parse().ok()?, 80))
    })?;

    let extra = generate::sites(options.seed, EXTRA..EXTRA + options.samples);
    cluster.create_all(extra.iter().flat_map(|it| it.backend(backends[0].address)), drop)?;
    // The proxy's own start is no part of any figure.
    cluster.create(&extra[0].route())?;
    Probe::new(envoy, options.patience).wait(&extra[0].host, backends[0].status)?;
    let (mut size, find) = (0, || Meter::find("cmdline", |it| it.contains(&controller.process)));
    for routes in or_default(&options.routes, &[100, 1000, 5000]) {
        ensure!((size..=5000).contains(&routes), "the sizes must ascend, up to 5,000");
        let sites = generate::sites(options.seed, 0..routes);
        eprintln!("Services for {routes} routes");
        cluster.create_all(
            sites[size..].iter().flat_map(|it| it.backend(backends[0].address)),
            drop,
        )?;
        for scopes in or_default(&options.scopes, &[0]) {
            let (label, mut figures) = (report::label(&controller.label, scopes), Figures::new());
            eprintln!("{label}: {routes} routes");
            cluster.delete_all(&sites[0].route())?;
            extra.iter().try_for_each(|it| cluster.update(&it.slice(backends[0].address)))?;
            if has_parameters {
                cluster.update(&generate::parameters(scopes))?;
            }
            crate::measure::settle(&mut [&mut find()], Duration::from_secs(1));

            let mut probe = Probe::new(envoy, options.patience);
            let lag = cluster.burst(&sites, &mut probe, backends[0])?;
            figures.insert("all created at once, ms after the last write".into(), lag);
            let envoy = Meter::find("comm", |it| it == "envoy");
            let mut subject = Subject {
                source: &cluster,
                probe,
                controller: find(),
                envoy,
                backends,
                pause: options.pause,
            };
            subject.run(&extra, &mut figures)?;
            if let Some(deployment) = &controller.deployment {
                eprintln!("  restart");
                let replicas = cluster.scale(deployment, json!(0))?;
                until("the controller has stopped", options.patience, || {
                    find().pids.is_empty().then_some(())
                })?;
                cluster.update(&extra[0].slice(backends[0].address))?;
                cluster.scale(deployment, replicas)?;
                subject.probe.wait(&extra[0].host, backends[0].status)?;
                figures.insert("start, controller CPU ms".into(), find().lifetime_cpu_ms());
            }
            results.add(&label, routes, figures)?;
        }
        size = routes;
    }
    made.extend(extra[0].backend(backends[0].address).into_iter().chain([extra[0].route()]));
    made.iter().rev().filter(|_| !controller.keep).try_for_each(|it| cluster.delete_all(it))
}

fn until<T>(what: &str, patience: u64, probe: impl Fn() -> Option<T>) -> Result<T> {
    let tries =
        (0..patience * 10).map(|_| probe().ok_or_else(|| sleep(Duration::from_millis(100))));
    tries.flatten().next().with_context(|| format!("it never came true that {what}"))
}

fn collection(object: &Value, namespace: &str) -> String {
    let [version, kind] = ["apiVersion", "kind"].map(|it| object[it].as_str().unwrap_or_default());
    let (root, plural) =
        (if version == "v1" { "api" } else { "apis" }, kind.trim_end_matches('s').to_lowercase());
    format!("/{root}/{version}/namespaces/{namespace}/{plural}s")
}

fn home(object: &Value) -> String {
    collection(object, object["metadata"]["namespace"].as_str().unwrap_or_default())
}

fn path(object: &Value) -> String {
    format!("{}/{}", home(object), object["metadata"]["name"].as_str().unwrap_or_default())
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

    /// Tells `written` the position of each object as it is created.
    fn create_all(
        &self,
        objects: impl Iterator<Item = Value>,
        written: impl Fn(usize),
    ) -> Result<()> {
        let writes = stream::iter(objects.enumerate())
            .map(|(at, it)| async move { self.send("POST", &home(&it), &it).await.map(|_| at) });
        self.runtime.block_on(writes.buffer_unordered(WRITERS).map_ok(written).try_collect())
    }

    /// Deletes the objects of this one's kind in the benchmark's namespaces.
    fn delete_all(&self, sample: &Value) -> Result<()> {
        let mut collections =
            (0..NAMESPACES).map(|it| collection(sample, &generate::namespace(it)));
        collections.try_for_each(|it| self.call("DELETE", &it, &Value::Null).map(drop))
    }

    /// Creates all routes. Returns how long after the last write each had answered.
    fn burst(&self, sites: &[Site], probe: &mut Probe, backend: Backend) -> Result<f64> {
        let (sender, written) = mpsc::channel::<usize>();
        thread::scope(|scope| {
            let checker = scope.spawn(move || {
                written
                    .into_iter()
                    .try_fold(Instant::now(), |_, at| probe.wait(&sites[at].host, backend.status))
            });
            self.create_all(sites.iter().map(Site::route), move |at| {
                let _has_failed = sender.send(at);
            })?;
            let last_write = Instant::now();
            Ok(ms(checker.join().expect("a probe does not panic")? - last_write))
        })
    }

    /// Returns the number of replicas before.
    fn scale(&self, deployment: &str, replicas: Value) -> Result<Value> {
        let path = format!("/apis/apps/v1/namespaces/{}", deployment.replace('/', "/deployments/"));
        let before = self.call("GET", &path, &Value::Null)?["spec"]["replicas"].take();
        self.call("PATCH", &path, &json!({ "spec": { "replicas": replicas } })).map(|_| before)
    }
}

impl Source for Cluster {
    fn create(&self, object: &Value) -> Result<()> {
        self.call("POST", &home(object), object).map(drop)
    }

    fn update(&self, object: &Value) -> Result<()> {
        // A custom resource cannot be replaced without its version.
        let method = if object["kind"] == "EndpointSlice" { "PUT" } else { "PATCH" };
        self.call(method, &path(object), object).map(drop)
    }
}
