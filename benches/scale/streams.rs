//! Simulated proxies, which ask for what an Envoy would and accept it unread.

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
    files::{FLEET, Folder},
    generate,
    measure::{REST, Source, ms, quantiles, settle},
    report::{Figures, Results},
};

const ROUTES: usize = 5000;
const SCOPES: u16 = 256;
const STREAMS: usize = 1000;
const BACKEND: &str = "127.0.0.1:1";

pub fn fan_out(options: &Options, results: &mut Results) -> Result<()> {
    eprintln!("{STREAMS} streams at {ROUTES} routes");
    let (runtime, mut figures) = (Runtime::new()?, Figures::new());
    let sites = generate::sites(options.seed, 0..ROUTES + options.samples);
    let (sites, extra) = sites.split_at(ROUTES);
    let folder = Folder::new(results, sites, BACKEND.parse()?, SCOPES)?;
    for site in extra {
        site.backend(BACKEND.parse()?).iter().try_for_each(|it| folder.create(it))?;
    }
    let chancery = folder.serve(&runtime, &mut Figures::new())?;
    let mut meter = chancery.meter();
    sleep(REST);
    let (alone, started) = (meter.anonymous_mib(), Instant::now());
    let connecting =
        stream::iter(0..STREAMS).map(|_| Proxy::connect(folder.xds)).buffer_unordered(8);
    let mut proxies: Vec<_> = runtime.block_on(connecting.try_collect())?;
    figures.insert("all connected, ms".into(), ms(started.elapsed()));
    settle(&mut [&mut meter], Duration::from_secs(1));

    let (mut times, cpu) = (Vec::new(), meter.cpu_ms());
    for site in extra {
        let started = Instant::now();
        folder.create(&site.route())?;
        let acks = proxies.iter_mut().map(|it| runtime.block_on(it.accepts_a_table(started)));
        times.push(ms(
            acks.collect::<Result<Vec<_>>>()?.into_iter().fold(started, Instant::max) - started
        ));
        settle(&mut [&mut meter], Duration::from_millis(100));
    }
    figures
        .insert("new route, controller CPU ms".into(), (meter.cpu_ms() - cpu) / extra.len() as f64);
    figures.extend(quantiles("new route, until the last ACK", times));
    sleep(REST);
    figures.insert(
        "memory, KiB for each stream".into(),
        (meter.anonymous_mib() - alone) * 1024.0 / STREAMS as f64,
    );
    results.add("1,000 streams", ROUTES, figures)
}

/// Each round takes the last one's thousand routes away, with their backends, and adds new ones.
pub fn churn(options: &Options, results: &mut Results) -> Result<()> {
    eprint!("100,000 routes come and go ");
    let (runtime, backend) = (Runtime::new()?, BACKEND.parse()?);
    let folder = Folder::new(results, &generate::sites(options.seed, 0..ROUTES), backend, SCOPES)?;
    let chancery = folder.serve(&runtime, &mut Figures::new())?;
    let (mut meter, mut proxy) = (chancery.meter(), runtime.block_on(Proxy::connect(folder.xds))?);
    sleep(REST);
    let before = meter.anonymous_mib();
    for round in 0..=100 {
        let (first, started) = (ROUTES + round * 1000, Instant::now());
        let sites =
            generate::sites(options.seed, first..first + if round < 100 { 1000 } else { 0 });
        folder.write_sites("churn", sites.iter(), backend)?;
        runtime.block_on(proxy.accepts_a_table(started))?;
        settle(&mut [&mut meter], Duration::from_millis(20));
        eprint!(".");
    }
    eprintln!();
    // Clusters outlive their routes by some seconds.
    sleep(2 * REST);
    let figures = [("before", before), ("after", meter.anonymous_mib())];
    results.add(
        "Churn",
        ROUTES,
        figures.map(|(when, mib)| (format!("anonymous memory {when}, MiB"), mib)).into(),
    )
}

/// As much of a `DeltaDiscoveryResponse` as is needed.
#[derive(prost::Message)]
struct Response {
    #[prost(message, repeated, tag = "2")]
    resources: Vec<Named>,
    #[prost(string, tag = "4")]
    type_url: String,
    #[prost(string, tag = "5")]
    nonce: String,
    #[prost(string, repeated, tag = "6")]
    removed: Vec<String>,
}

#[derive(prost::Message)]
struct Named {
    #[prost(message, optional, tag = "2")]
    resource: Option<Packed>,
    #[prost(string, tag = "3")]
    name: String,
}

/// An `Any` whose content is not copied.
#[derive(prost::Message)]
struct Packed {
    #[prost(bytes = "bytes", tag = "2")]
    value: bytes::Bytes,
}

/// The route table that a listener names, if it has no scopes.
fn table_of(listener: &Named) -> Option<String> {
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
const TABLES: &str = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration";

pub struct Proxy {
    /// When it accepted each route table after its first ones.
    pub tables: watch::Receiver<Vec<Instant>>,
}

impl Proxy {
    /// Returns once it has its whole configuration.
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
                        unscoped = resources.iter().filter_map(table_of).collect();
                        ask(SCOPED, Default::default());
                    }
                    (SCOPED, true) => {
                        let names = if names.is_empty() { unscoped.clone() } else { names };
                        awaited = names.len();
                        ask(TABLES, change(names, Vec::new()));
                    }
                    (TABLES, _) if awaited > 1 => awaited -= 1,
                    (TABLES, _) => accepted.send_modify(|times| times.push(Instant::now())),
                    _ => {}
                }
            }
        });
        tables.changed().await.context("the stream has ended")?;
        Ok(Self { tables })
    }

    async fn accepts_a_table(&mut self, since: Instant) -> Result<Instant> {
        let times =
            self.tables.wait_for(|times| times.last().is_some_and(|at| *at > since)).await?;
        Ok(times[times.len() - 1])
    }
}
