//! The flags of `serve --kubernetes` ([`KubernetesArgs`]), and the setup of the
//! [`KubernetesController`] from them.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use clap::{Args, builder::BoolishValueParser};
use tokio::sync::watch;

use super::address::HostPort;
use crate::{
    reconcile::kubernetes::{KubernetesController, SECRET_MOUNT_PATH, XdsTls},
    resource::{field, field::DnsLabel},
    transform::{DefaultGatewayMode, Settings},
    translate::bootstrap::{Bootstrap, ClientTlsFiles},
    xds::ServerTls,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Ends a request whose connection has died. It is longer than a healthy watch can be idle.
const READ_TIMEOUT: Duration = Duration::from_secs(75);

#[derive(Args)]
#[command(next_help_heading = "Kubernetes")]
pub(super) struct KubernetesArgs {
    /// Serve objects from Kubernetes, using the kubeconfig or the in-cluster configuration
    #[arg(long, env = "CHANCERY_KUBERNETES", value_parser = BoolishValueParser::new())]
    pub kubernetes: bool,
    /// The namespace for the leader election Lease, the xDS CA and the proxies of merged Gateways
    /// [default: the current namespace]
    #[arg(long, env = "CHANCERY_NAMESPACE", value_parser = DnsLabel::parse, value_name = "NAME")]
    namespace: Option<DnsLabel>,
    /// The address at which proxies reach xDS [default: chancery.NAMESPACE.svc, with the port of
    /// --xds-address]
    #[arg(long, env = "CHANCERY_XDS_SERVICE", value_name = "HOST:PORT")]
    xds_service: Option<HostPort>,
    /// The IP address at which other replicas reach this one [default: the host of --xds-address]
    #[arg(long, env = "CHANCERY_POD_IP", value_name = "ADDRESS")]
    pod_ip: Option<IpAddr>,
    /// The Envoy image for proxies whose GatewayParameters do not set one
    #[arg(
        long,
        env = "CHANCERY_ENVOY_IMAGE",
        default_value = "envoyproxy/envoy:distroless-v1.40.2",
        value_name = "IMAGE"
    )]
    envoy_image: String,
    /// The lifetime of the xDS certificates. They are renewed when half of it has passed
    #[arg(long, env = "CHANCERY_CREDENTIAL_LIFETIME", default_value = "720h", value_parser = parse_lifetime, value_name = "DURATION")]
    credential_lifetime: Duration,
    /// Allow Services of type ExternalName as backends
    #[arg(long, env = "CHANCERY_ALLOW_EXTERNAL_NAMES", value_parser = BoolishValueParser::new())]
    allow_external_names: bool,
    /// Allow backends with loopback and link-local addresses
    #[arg(long, env = "CHANCERY_ALLOW_LOCAL_BACKENDS", value_parser = BoolishValueParser::new())]
    pub allow_local_backends: bool,
}

fn parse_lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = field::Duration::try_from(text.to_owned())?.0;
    field::require(lifetime.as_secs() >= 4, || "must be 4s or more").map(|()| lifetime)
}

impl KubernetesArgs {
    /// Whether proxies connect from other hosts, and so must authenticate with certificates.
    pub fn has_remote_proxies(&self, xds: SocketAddr) -> bool {
        self.kubernetes && (self.xds_service.is_some() || !xds.ip().is_loopback())
    }

    /// Builds the Kubernetes controller, and fills in the Kubernetes fields of `settings`. Whenever
    /// it issues xDS server credentials, they are installed in `tls`.
    pub async fn connect(
        self,
        settings: &mut Settings,
        xds: SocketAddr,
        tls: Option<Arc<ServerTls>>,
        all_stats: bool,
    ) -> anyhow::Result<KubernetesController> {
        let _already_set = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let mut config = kube::Config::infer()
            .await
            .context("--kubernetes cannot load a kubeconfig or an in-cluster configuration")?;
        // Turn off the client's retries: watches and writers retry themselves, and log the cause.
        (config.connect_timeout, config.default_retry) = (Some(CONNECT_TIMEOUT), false);
        config.read_timeout = Some(READ_TIMEOUT);
        settings.namespace =
            self.namespace.map_or_else(|| config.default_namespace.as_str().into(), |it| it.0);
        settings.default_gateway_mode = DefaultGatewayMode::Never;
        settings.allows_external_names = self.allow_external_names;

        let usual =
            || HostPort { host: format!("chancery.{}.svc", settings.namespace), port: xds.port() };
        let (service, has_tls) = (self.xds_service.unwrap_or_else(usual), tls.is_some());
        let tls = tls.map(|tls| {
            let server_name = service.host.clone();
            XdsTls {
                server_name: server_name.clone(),
                lifetime: self.credential_lifetime,
                install: Box::new(move |it| {
                    if let Err(error) =
                        tls.renew(&it.certificate, &it.key, &it.ca_certificate, &server_name)
                    {
                        tracing::error!(%error, "cannot install the renewed xDS certificate");
                    }
                }),
            }
        });
        Ok(KubernetesController {
            client: config.try_into().context("--kubernetes cannot use the kubeconfig")?,
            controller: settings.controller.clone(),
            namespace: settings.namespace.clone(),
            address: SocketAddr::new(self.pod_ip.unwrap_or(xds.ip()), xds.port()),
            envoy_image: self.envoy_image,
            bootstrap: Box::new(move |fleet, drain_token| {
                pod_files(&service, has_tls, all_stats, fleet, drain_token)
            }),
            tls,
            leader: watch::Sender::new(None),
        })
    }
}

/// Returns the bootstrap files to mount in a proxy's pod, by file name. A request for
/// `/drain/{drain_token}` drains the proxy.
fn pod_files(
    xds: &HostPort,
    has_tls: bool,
    all_stats: bool,
    fleet: &str,
    drain_token: &str,
) -> Vec<(&'static str, String)> {
    let [ca_certificate, certificate, key] =
        &["ca.crt", "tls.crt", "tls.key"].map(|it| format!("{SECRET_MOUNT_PATH}/{it}"));
    let bootstrap = Bootstrap {
        fleet,
        node_id: "envoy",
        xds_host: &xds.host,
        xds_port: xds.port,
        admin: None,
        state_of_the_world: false,
        all_stats,
        tls: has_tls.then_some(ClientTlsFiles { ca_certificate, certificate, key }),
    };
    bootstrap.pod_files(SECRET_MOUNT_PATH, drain_token)
}
