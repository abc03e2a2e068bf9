//! The flags and the wiring of `serve --kubernetes`.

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
    reconcile::kubernetes::{Kubernetes, MOUNT, Tls},
    resource::{field, field::DnsLabel},
    transform::{Implied, Settings},
    translate::bootstrap::{Bootstrap, ClientFiles},
    xds::ServerTls,
};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// Ends a request whose connection has died. It is longer than a watch may be silent.
const SILENCE_LIMIT: Duration = Duration::from_secs(75);

#[derive(Args)]
#[command(next_help_heading = "Kubernetes")]
pub(super) struct Cluster {
    /// Serve the objects of the cluster that this runs in, or that the kubeconfig names
    #[arg(long, env = "CHANCERY_KUBERNETES", value_parser = BoolishValueParser::new())]
    pub kubernetes: bool,
    /// For the Lease, the authority and the proxies of merged Gateways [default: the current one]
    #[arg(long, env = "CHANCERY_NAMESPACE", value_parser = DnsLabel::parse, value_name = "NAME")]
    namespace: Option<DnsLabel>,
    /// Where proxies find xDS [default: chancery.NAMESPACE.svc, with the port of --xds-address]
    #[arg(long, env = "CHANCERY_XDS_SERVICE", value_name = "HOST:PORT")]
    xds_service: Option<HostPort>,
    /// Where other replicas find this one [default: the host of --xds-address]
    #[arg(long, env = "CHANCERY_POD_IP", value_name = "ADDRESS")]
    pod_ip: Option<IpAddr>,
    /// The image of the proxies, where their GatewayParameters name none
    #[arg(
        long,
        env = "CHANCERY_ENVOY_IMAGE",
        default_value = "envoyproxy/envoy:distroless-v1.40.2",
        value_name = "IMAGE"
    )]
    envoy_image: String,
    /// How long the certificates for xDS last. They are renewed half way
    #[arg(long, env = "CHANCERY_CREDENTIAL_LIFETIME", default_value = "720h", value_parser = lifetime, value_name = "DURATION")]
    credential_lifetime: Duration,
    /// Let routes send to Services of type ExternalName
    #[arg(long, env = "CHANCERY_ALLOW_EXTERNAL_NAMES", value_parser = BoolishValueParser::new())]
    allow_external_names: bool,
    /// Let backends have loopback and link-local addresses
    #[arg(long, env = "CHANCERY_ALLOW_LOCAL_BACKENDS", value_parser = BoolishValueParser::new())]
    allow_local_backends: bool,
}

fn lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = field::Duration::try_from(text.to_owned())?.0;
    field::require(lifetime.as_secs() >= 4, || "must be 4s or more").map(|()| lifetime)
}

impl Cluster {
    /// Whether proxies call from elsewhere, and so have to prove who they are.
    pub fn is_remote(&self, xds: SocketAddr) -> bool {
        self.kubernetes && (self.xds_service.is_some() || !xds.ip().is_loopback())
    }

    /// Completes `settings`. `tls` is given the credentials that the provider issues.
    pub async fn connect(
        self,
        settings: &mut Settings,
        xds: SocketAddr,
        tls: Option<Arc<ServerTls>>,
        all_stats: bool,
    ) -> anyhow::Result<Kubernetes> {
        let _already_set = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let mut config = kube::Config::infer().await.context("--kubernetes finds no cluster")?;
        // Watches and writers retry by themselves, and say why.
        (config.connect_timeout, config.default_retry) = (Some(CONNECT_LIMIT), false);
        config.read_timeout = Some(SILENCE_LIMIT);
        settings.namespace =
            self.namespace.map_or_else(|| config.default_namespace.as_str().into(), |it| it.0);
        settings.implied_gateway = Implied::Never;
        settings.allows_external_names = self.allow_external_names;
        settings.allows_local_backends = self.allow_local_backends;

        let usual =
            || HostPort { host: format!("chancery.{}.svc", settings.namespace), port: xds.port() };
        let (service, has_tls) = (self.xds_service.unwrap_or_else(usual), tls.is_some());
        let tls = tls.map(|tls| {
            let server_name = service.host.clone();
            Tls {
                server_name: server_name.clone(),
                lifetime: self.credential_lifetime,
                install: Box::new(move |it| {
                    if let Err(error) =
                        tls.renew(&it.certificate, &it.key, &it.authority, &server_name)
                    {
                        tracing::error!(%error, "the xDS port cannot take its new credentials");
                    }
                }),
            }
        });
        Ok(Kubernetes {
            client: config.try_into().context("--kubernetes cannot use the kubeconfig")?,
            controller: settings.controller.clone(),
            namespace: settings.namespace.clone(),
            address: SocketAddr::new(self.pod_ip.unwrap_or(xds.ip()), xds.port()),
            envoy_image: self.envoy_image,
            bootstrap: Box::new(move |fleet, word| {
                pod_files(&service, has_tls, all_stats, fleet, word)
            }),
            tls,
            leader: watch::Sender::new(None),
        })
    }
}

fn pod_files(
    xds: &HostPort,
    has_tls: bool,
    all_stats: bool,
    fleet: &str,
    word: &str,
) -> Vec<(&'static str, String)> {
    let [authority, certificate, key] =
        &["ca.crt", "tls.crt", "tls.key"].map(|it| format!("{MOUNT}/{it}"));
    let bootstrap = Bootstrap {
        fleet,
        node_id: "envoy",
        xds_host: &xds.host,
        xds_port: xds.port,
        admin: None,
        state_of_the_world: false,
        all_stats,
        tls: has_tls.then_some(ClientFiles { authority, certificate, key }),
    };
    bootstrap.pod_files(MOUNT, word)
}
