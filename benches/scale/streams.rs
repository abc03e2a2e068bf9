//! The `streams` ([`fan_out`]) and `churn` ([`churn`]) scenarios. Both use [`SimulatedProxy`], a
//! delta xDS client that subscribes as Envoy would and ACKs everything without validating it.

use std::{
    collections::HashSet,
    net::SocketAddr,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use envoy_types::pb::envoy::{
    config::core::v3::Node,
    config::listener::v3::{Listener, filter::ConfigType},
    extensions::filters::network::http_connection_manager::v3::{
        HttpConnectionManager, http_connection_manager::RouteSpecifier,
    },
    service::discovery::v3::DeltaDiscoveryRequest,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tokio::{
    runtime::Runtime,
    sync::{mpsc, watch},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{client::Grpc, transport::Channel};

use crate::{
    Options,
    files::{FLEET, ManifestFolder},
    generate,
    measure::{IDLE_TIME, Source, ms, quantiles, wait_until_idle},
    report::{Measurements, Results},
};

const ROUTES: usize = 5000;
const SCOPES: u16 = 256;
const STREAMS: usize = 1000;
const BACKEND: &str = "127.0.0.1:1";

/// Measures how long a new route takes to reach 1,000 proxies, and the memory for each stream.
pub fn fan_out(options: &Options, results: &mut Results) -> Result<()> {
    eprintln!("{STREAMS} streams at {ROUTES} routes");
    let (runtime, mut measurements) = (Runtime::new()?, Measurements::new());
    let apps = generate::apps(options.seed, 0..ROUTES + options.samples);
    let (apps, extra) = apps.split_at(ROUTES);
    let folder = ManifestFolder::new(options, results, apps, BACKEND.parse()?, SCOPES)?;
    for app in extra {
        app.backend(BACKEND.parse()?).iter().try_for_each(|it| folder.create(it))?;
    }
    let chancery = folder.serve(&runtime, &mut Measurements::new())?;
    let mut meter = chancery.meter();
    sleep(IDLE_TIME);
    let (alone, started) = (meter.anonymous_mib(), Instant::now());
    let connecting =
        stream::iter(0..STREAMS).map(|_| SimulatedProxy::connect(folder.xds)).buffer_unordered(8);
    let mut proxies: Vec<_> = runtime.block_on(connecting.try_collect())?;
    measurements.insert("all connected, ms".into(), ms(started.elapsed()));
    wait_until_idle(&mut [&mut meter], Duration::from_secs(1));

    let (mut times, cpu) = (Vec::new(), meter.cpu_ms());
    for app in extra {
        let started = Instant::now();
        folder.create(&app.route())?;
        let acks =
            proxies.iter_mut().map(|it| runtime.block_on(it.wait_for_route_table_ack(started)));
        times.push(ms(
            acks.collect::<Result<Vec<_>>>()?.into_iter().fold(started, Instant::max) - started
        ));
        wait_until_idle(&mut [&mut meter], Duration::from_millis(100));
    }
    measurements
        .insert("new route, controller CPU ms".into(), (meter.cpu_ms() - cpu) / extra.len() as f64);
    measurements.extend(quantiles("new route, until the last ACK", times));
    sleep(IDLE_TIME);
    measurements.insert(
        "memory, KiB for each stream".into(),
        (meter.anonymous_mib() - alone) * 1024.0 / STREAMS as f64,
    );
    results.add("1,000 streams", ROUTES, measurements)
}

/// Measures memory before and after 100 rounds, each of which replaces the previous round's 1,000
/// routes and their backends with new ones.
pub fn churn(options: &Options, results: &mut Results) -> Result<()> {
    eprint!("100,000 routes come and go ");
    let (runtime, backend) = (Runtime::new()?, BACKEND.parse()?);
    let folder = ManifestFolder::new(
        options,
        results,
        &generate::apps(options.seed, 0..ROUTES),
        backend,
        SCOPES,
    )?;
    let chancery = folder.serve(&runtime, &mut Measurements::new())?;
    let (mut meter, mut proxy) =
        (chancery.meter(), runtime.block_on(SimulatedProxy::connect(folder.xds))?);
    sleep(IDLE_TIME);
    let before = meter.anonymous_mib();
    for round in 0..=100 {
        let (first, started) = (ROUTES + round * 1000, Instant::now());
        let apps = generate::apps(options.seed, first..first + if round < 100 { 1000 } else { 0 });
        folder.write_apps("churn", apps.iter(), backend)?;
        runtime.block_on(proxy.wait_for_route_table_ack(started))?;
        wait_until_idle(&mut [&mut meter], Duration::from_millis(20));
        eprint!(".");
    }
    eprintln!();
    // Clusters are removed some seconds after their routes.
    sleep(2 * IDLE_TIME);
    let measurements = [("before", before), ("after", meter.anonymous_mib())];
    results.add(
        "Churn",
        ROUTES,
        measurements.map(|(when, mib)| (format!("anonymous memory {when}, MiB"), mib)).into(),
    )
}

/// The fields of a `DeltaDiscoveryResponse` that the benchmark needs.
#[derive(prost::Message)]
struct Response {
    #[prost(message, repeated, tag = "2")]
    resources: Vec<DeltaResource>,
    #[prost(string, tag = "4")]
    type_url: String,
    #[prost(string, tag = "5")]
    nonce: String,
    #[prost(string, repeated, tag = "6")]
    removed: Vec<String>,
}

#[derive(prost::Message)]
struct DeltaResource {
    #[prost(message, optional, tag = "2")]
    resource: Option<AnyBytes>,
    #[prost(string, tag = "3")]
    name: String,
}

/// An `Any` whose content is not copied.
#[derive(prost::Message)]
struct AnyBytes {
    #[prost(bytes = "bytes", tag = "2")]
    value: bytes::Bytes,
}

/// The name of the route table that a listener references, unless it uses route scopes.
fn route_table_name(listener: &DeltaResource) -> Option<String> {
    let listener = Listener::decode(listener.resource.as_ref()?.value.clone()).ok()?;
    let ConfigType::TypedConfig(manager) =
        listener.filter_chains.first()?.filters.first()?.config_type.as_ref()?
    else {
        return None;
    };
    match HttpConnectionManager::decode(&*manager.value).ok()?.route_specifier? {
        RouteSpecifier::Rds(rds) => Some(rds.route_config_name),
        _ => None,
    }
}

const CLUSTERS: &str = "type.googleapis.com/envoy.config.cluster.v3.Cluster";
const ENDPOINTS: &str = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment";
const LISTENERS: &str = "type.googleapis.com/envoy.config.listener.v3.Listener";
const SCOPED: &str = "type.googleapis.com/envoy.config.route.v3.ScopedRouteConfiguration";
const ROUTE_TABLES: &str = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration";

pub struct SimulatedProxy {
    /// The times at which the proxy accepted route tables, from the last of its initial ones on.
    pub route_table_acks: watch::Receiver<Vec<Instant>>,
}

impl SimulatedProxy {
    /// Connects, and returns once the proxy has received its whole configuration.
    pub async fn connect(xds: SocketAddr) -> Result<Self> {
        let channel = Channel::from_shared(format!("http://{xds}"))?.connect().await?;
        let (requests, outgoing) = mpsc::unbounded_channel();
        let ask = move |kind: &str, request| {
            drop(requests.send(DeltaDiscoveryRequest { type_url: kind.into(), ..request }))
        };
        let node =
            Some(Node { cluster: FLEET.into(), id: "simulated".into(), ..Default::default() });
        ask(CLUSTERS, DeltaDiscoveryRequest { node, ..Default::default() });
        let mut client = Grpc::new(channel).max_decoding_message_size(usize::MAX);
        client.ready().await?;
        let path =
            "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources"
                .parse()?;
        let call = tonic::Request::new(UnboundedReceiverStream::new(outgoing));
        let mut responses =
            client.streaming(call, path, tonic_prost::ProstCodec::default()).await?.into_inner();

        let (accepted, mut tables) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let (mut seen, mut unscoped, mut awaited) = (HashSet::new(), Vec::new(), 0);
            while let Ok(Some(Response { resources, type_url, nonce, removed })) =
                responses.message().await
            {
                ask(
                    &type_url,
                    DeltaDiscoveryRequest { response_nonce: nonce, ..Default::default() },
                );
                let names = Vec::from_iter(resources.iter().map(|it| it.name.clone()));
                let change =
                    |resource_names_subscribe, resource_names_unsubscribe| DeltaDiscoveryRequest {
                        resource_names_subscribe,
                        resource_names_unsubscribe,
                        ..Default::default()
                    };
                match (type_url.as_str(), seen.insert(type_url.clone())) {
                    (CLUSTERS, _) => ask(ENDPOINTS, change(names, removed)),
                    (ENDPOINTS, true) => ask(LISTENERS, Default::default()),
                    (LISTENERS, true) => {
                        unscoped = resources.iter().filter_map(route_table_name).collect();
                        ask(SCOPED, Default::default());
                    }
                    (SCOPED, true) => {
                        let names = if names.is_empty() { unscoped.clone() } else { names };
                        awaited = names.len();
                        ask(ROUTE_TABLES, change(names, Vec::new()));
                    }
                    (ROUTE_TABLES, _) if awaited > 1 => awaited -= 1,
                    (ROUTE_TABLES, _) => accepted.send_modify(|times| times.push(Instant::now())),
                    _ => {}
                }
            }
        });
        tables.changed().await.context("the stream has ended")?;
        Ok(Self { route_table_acks: tables })
    }

    async fn wait_for_route_table_ack(&mut self, since: Instant) -> Result<Instant> {
        let times = self
            .route_table_acks
            .wait_for(|times| times.last().is_some_and(|at| *at > since))
            .await?;
        Ok(times[times.len() - 1])
    }
}
