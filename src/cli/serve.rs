//! `chancery serve`: wires up the whole server.
//!
//! [`Serve`] binds the ports, starts the sources, the xDS, admin and management servers and the
//! background workers, and then runs the pipeline until SIGTERM or SIGINT.

use std::{io::IsTerminal, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum, builder::BoolishValueParser};
use futures_util::{FutureExt, TryFutureExt};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use super::{
    ADMIN_ADDRESS, ControllerArgs, XDS_ADDRESS, address::HostPort, bootstrap::EnvoyStatsArgs,
    cluster::KubernetesArgs, store::StoreArgs, supervisor::Supervisor,
};
use crate::{
    admin::Admin,
    local_users::LocalUsers,
    management,
    management::AuthMode,
    pipeline,
    pipeline::{Inspector, Model, PipelineOutputs},
    reconcile::domains,
    source::{UpdateQueue, file},
    transform::{DefaultGatewayMode, Registry},
    xds,
    xds::{Access, ServerTls, TlsFiles},
};

/// How long shutdown waits for clients to close their connections.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// Each worker thread costs memory, and this many are enough for thousands of proxies.
const MAX_WORKER_THREADS: usize = 4;

#[derive(Args)]
pub(super) struct Serve {
    /// Files, and folders to search for .yaml, .yml and .json
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Where to serve xDS and gRPC health
    #[arg(long, env = "CHANCERY_XDS_ADDRESS", default_value = XDS_ADDRESS, value_name = "HOST:PORT")]
    xds_address: HostPort,
    /// Where to serve the admin service, metrics and the status page
    #[arg(long, env = "CHANCERY_ADMIN_ADDRESS", default_value = ADMIN_ADDRESS, value_name = "HOST:PORT")]
    admin_address: HostPort,
    /// An extra address that serves only /metrics, without authentication
    #[arg(long, env = "CHANCERY_METRICS_ADDRESS", value_name = "HOST:PORT")]
    metrics_address: Option<HostPort>,
    /// Start and supervise a local Envoy for each fleet
    #[arg(long, env = "CHANCERY_ENVOY", value_parser = BoolishValueParser::new())]
    envoy: bool,
    /// The Envoy binary that --envoy runs
    #[arg(long, env = "CHANCERY_ENVOY_PATH", default_value = "envoy", value_name = "FILE")]
    envoy_path: PathBuf,
    #[command(flatten)]
    stats: EnvoyStatsArgs,
    /// The TLS certificate for the xDS address, and for the admin address unless it is on loopback
    #[arg(long, env = "CHANCERY_XDS_CERT", value_name = "FILE", requires_all = ["xds_key", "client_ca"])]
    xds_cert: Option<PathBuf>,
    /// The private key of --xds-cert
    #[arg(long, env = "CHANCERY_XDS_KEY", value_name = "FILE", requires = "xds_cert")]
    xds_key: Option<PathBuf>,
    /// The CA that verifies client certificates, which identify a proxy's fleet or an admin
    #[arg(long, env = "CHANCERY_CLIENT_CA", value_name = "FILE", requires = "xds_cert")]
    client_ca: Option<PathBuf>,
    /// Allow non-loopback addresses without TLS or authentication. Note that xDS carries private
    /// keys
    #[arg(long, env = "CHANCERY_INSECURE", value_parser = BoolishValueParser::new())]
    insecure: bool,
    /// A local user who may connect to the loopback addresses, besides Chancery's own user and root
    #[arg(long, env = "CHANCERY_ALLOW_USER", value_parser = user_id, value_name = "NAME|UID", value_delimiter = ',')]
    allow_user: Vec<u32>,
    #[command(flatten)]
    controller: ControllerArgs,
    /// What to log: a level, or a filter such as info,chancery::xds=debug
    #[arg(long, env = "CHANCERY_LOG_LEVEL", default_value = "info", value_name = "FILTER")]
    log_level: String,
    /// The format of the log, which goes to standard error
    #[arg(long, env = "CHANCERY_LOG_FORMAT", value_enum, default_value_t, value_name = "FORMAT")]
    log_format: LogFormat,
    #[command(flatten)]
    cluster: KubernetesArgs,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Serve {
    pub fn run(self, registry: Registry) -> anyhow::Result<bool> {
        ensure!(self.sources().contains(&true), "serve needs a PATH, --kubernetes or --store");
        self.start_logging()?;
        // The pipeline runs on this thread, so leave one core for it.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // Use large stacks: the YAML parser recurses, and unoptimised builds have large frames.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .worker_threads((cores - 1).clamp(1, MAX_WORKER_THREADS))
            .thread_stack_size(16 << 20)
            .build()?;
        runtime.block_on(self.serve(registry)).map(|()| true)
    }

    /// Whether each source is enabled, in order of precedence: Kubernetes, files, the store.
    fn sources(&self) -> [bool; 3] {
        [self.cluster.kubernetes, !self.paths.is_empty(), self.store.url.is_some()]
    }

    fn start_logging(&self) -> anyhow::Result<()> {
        // `EnvFilter` reads a misspelt level as a module name, which would silence the log.
        let is_valid = |it: &str| {
            it.contains('=') || it.parse::<tracing::level_filters::LevelFilter>().is_ok()
        };
        let filter = EnvFilter::try_new(&self.log_level)
            .ok()
            .filter(|_| self.log_level.split(',').all(is_valid));
        let filter = filter.with_context(|| {
            format!("--log-level {:?} is not a level or a filter", self.log_level)
        })?;
        let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
        // A program that embeds Chancery may already have installed its own subscriber.
        let _already_set = match self.log_format {
            LogFormat::Text => {
                log.with_ansi(std::io::stderr().is_terminal()).with_target(false).try_init()
            }
            LogFormat::Json => log.json().flatten_event(true).with_span_list(false).try_init(),
        };
        Ok(())
    }

    async fn serve(self, registry: Registry) -> anyhow::Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let tls = self.tls()?;
        let risk = "carries private keys: give it --xds-cert, --xds-key and --client-ca, or pass --insecure";
        let xds_port =
            bind("--xds-address", &self.xds_address, self.insecure || tls.is_some(), risk).await?;
        let risk = "shows the whole configuration: give it --xds-cert, --xds-key and --client-ca, or pass --insecure";
        let admin_port =
            bind("--admin-address", &self.admin_address, self.insecure || tls.is_some(), risk)
                .await?;
        let users = LocalUsers::new(&self.allow_user);
        let admin_access = match &tls {
            _ if admin_port.local_addr()?.ip().is_loopback() => Access::Local(users.clone()),
            Some(tls) if !self.insecure => Access::ClientCertificate(tls.clone()),
            _ => Access::Open,
        };
        let xds_access = match &tls {
            Some(tls) => Access::ClientCertificate(tls.clone()),
            None if xds_port.local_addr()?.ip().is_loopback() => Access::Local(users.clone()),
            None => Access::Open,
        };
        let metrics_port = match &self.metrics_address {
            Some(address) => Some(bind("--metrics-address", address, true, "").await?),
            None => None,
        };
        let (xds_address, admin_address) = (xds_port.local_addr()?, admin_port.local_addr()?);
        let (queue, [cluster_updates, file_updates, store_updates]) =
            UpdateQueue::new(self.sources());
        let all_stats = self.stats.all_envoy_stats;
        let supervisor = self
            .envoy
            .then(|| Supervisor::new(self.envoy_path, xds_address, all_stats))
            .transpose()?;

        file_updates
            .map(|updates| file::watch(self.paths, registry.catalog(), updates))
            .transpose()?;
        let mut settings = self.controller.settings();
        settings.runs_envoys = supervisor.is_some();
        settings.shared_variables.clone_from(&self.store.allow_env);
        let store = match store_updates {
            Some(updates) => {
                // Keep the implied Gateway even without APIs, so that proxies listen before the
                // first API is created and after the last is deleted.
                settings.default_gateway_mode = DefaultGatewayMode::Always;
                Some(self.store.open(registry.catalog(), updates).await?)
            }
            None => None,
        };
        settings.allows_local_backends = self.cluster.allow_local_backends;
        let cluster = match cluster_updates {
            Some(updates) => Some((
                self.cluster.connect(&mut settings, xds_address, tls.clone(), all_stats).await?,
                updates,
            )),
            None => None,
        };
        let api_address = store.as_ref().map(|it| it.0.local_addr()).transpose()?;
        let others = [api_address, metrics_port.as_ref().map(TcpListener::local_addr).transpose()?];
        let others = others.into_iter().flatten();
        settings.own_addresses = [xds_address, admin_address].into_iter().chain(others).collect();
        let has_users = store.as_ref().is_some_and(|(.., users)| users.is_some());
        settings.authenticated_api_address = api_address.filter(|_| has_users);
        let api = api_address.map(tracing::field::display);
        tracing::info!(xds = %xds_address, admin = %admin_address, api, tls = tls.is_some(), "listening");

        let (outputs, stop) = (PipelineOutputs::default(), CancellationToken::new());
        let mut servers = JoinSet::<anyhow::Result<()>>::new();
        let leader = cluster.as_ref().map(|(cluster, _)| cluster.leader.subscribe());
        servers.spawn(
            xds::serve(xds_port, xds_access, outputs.ads.subscribe(), leader, stop.clone())
                .err_into(),
        );
        let (inspector, inspect_requests) = Inspector::new();
        let admin = Admin {
            view: outputs.status_view.subscribe(),
            ads: outputs.ads.subscribe(),
            inspector,
            stop: stop.clone(),
        };
        metrics_port.map(|port| servers.spawn(admin.clone().serve_metrics(port).err_into()));
        servers.spawn(admin.serve(admin_port, admin_access).err_into());
        if let Some((listener, records, api_users)) = store {
            servers.spawn(
                management::serve(
                    listener,
                    records,
                    api_users.map_or(AuthMode::Local(users), |it| AuthMode::Users(it.into())),
                    outputs.desired_state.subscribe(),
                    stop.clone(),
                )
                .err_into(),
            );
        }
        // Workers have cleanup to finish, so shutdown waits for them without a timeout.
        let mut workers = JoinSet::new();
        let checking = stop.clone().run_until_cancelled_owned(domains::run(
            queue.clone(),
            outputs.domain_checks.subscribe(),
        ));
        workers.spawn(checking.map(drop));
        supervisor.map(|it| workers.spawn(it.run(outputs.fleets.subscribe(), stop.clone())));
        cluster.map(|(it, updates)| {
            workers.spawn(it.run(
                registry.catalog(),
                updates,
                outputs.desired_state.subscribe(),
                stop.clone(),
            ))
        });

        let outcome = tokio::select! {
            never = pipeline::run(Model::new(registry, settings), &queue, inspect_requests, &outputs) => match never {},
            Some(ended) = servers.join_next() => ended?.context("a server failed"),
            Some(Err(panic)) = workers.join_next() => Err(panic.into()),
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        };
        tracing::info!("shutting down");
        stop.cancel();
        workers.join_all().await;
        let _lingering = tokio::time::timeout(SHUTDOWN_TIMEOUT, servers.join_all()).await;
        outcome
    }

    /// Returns the server's TLS credentials: loaded from the flags' files, or empty for the
    /// Kubernetes controller to fill in. `None` means no TLS.
    fn tls(&self) -> anyhow::Result<Option<Arc<ServerTls>>> {
        let files = self.xds_cert.clone().zip(self.xds_key.clone()).zip(self.client_ca.clone());
        let tls = match files {
            Some(((certificate, key), client_ca)) => {
                ensure!(
                    !self.cluster.kubernetes,
                    "--xds-cert cannot be used with --kubernetes, which issues its own certificates"
                );
                ensure!(
                    !self.envoy,
                    "--envoy cannot be used with --xds-cert: its Envoys have no certificates"
                );
                ServerTls::load(TlsFiles { certificate, key, client_ca })?
            }
            None if !self.insecure
                && self.cluster.has_remote_proxies(self.xds_address.resolve()?) =>
            {
                ensure!(
                    !self.envoy,
                    "--envoy needs xDS without TLS: its Envoys have no certificates"
                );
                ServerTls::default()
            }
            None => return Ok(None),
        };
        Ok(Some(Arc::new(tls)))
    }
}

fn user_id(text: &str) -> anyhow::Result<u32> {
    text.parse().or_else(|_| {
        let user = nix::unistd::User::from_name(text)?;
        Ok(user.context("this machine has no such user")?.uid.as_raw())
    })
}

/// Listens on `address`. Unless `may_be_public` is set, a non-loopback address is an error, whose
/// message ends with `risk`.
pub(super) async fn bind(
    flag: &str,
    address: &HostPort,
    may_be_public: bool,
    risk: &str,
) -> anyhow::Result<TcpListener> {
    let resolved = address.resolve()?;
    ensure!(
        may_be_public || resolved.ip().is_loopback(),
        "{flag} {address} is not on loopback, and {risk}"
    );
    TcpListener::bind(resolved)
        .await
        .with_context(|| format!("cannot listen on {address} ({flag})"))
}
