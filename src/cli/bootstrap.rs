//! `chancery bootstrap`: prints the bootstrap configuration with which an Envoy connects to
//! Chancery as a proxy of one fleet. See [`Bootstrap`] for the flags.

use anyhow::ensure;
use clap::Args;

use super::{XDS_ADDRESS, address::HostPort, print, write_stdout};
use crate::{
    resource::field::{DnsLabel, Subdomain},
    translate::bootstrap::{self, Admin, ClientTlsFiles},
};

#[derive(Args)]
pub(super) struct Bootstrap {
    /// NAMESPACE/NAME of a Gateway, or the name of a GatewayClass that merges its Gateways
    #[arg(value_parser = parse_fleet)]
    fleet: String,
    /// The address at which Envoy reaches Chancery's xDS server
    #[arg(long, env = "CHANCERY_XDS_ADDRESS", default_value = XDS_ADDRESS, value_name = "HOST:PORT")]
    xds_address: HostPort,
    /// Enable Envoy's admin interface on this loopback address. Required for metrics.port
    #[arg(long, env = "CHANCERY_ENVOY_ADMIN_ADDRESS", value_name = "HOST:PORT")]
    envoy_admin_address: Option<HostPort>,
    /// Use state-of-the-world xDS rather than delta
    #[arg(long, env = "CHANCERY_SOTW", value_parser = clap::builder::BoolishValueParser::new())]
    sotw: bool,
    #[command(flatten)]
    stats: EnvoyStatsArgs,
    /// The CA certificate with which Envoy verifies Chancery's certificate
    #[arg(long, env = "CHANCERY_XDS_CA", value_name = "FILE", requires_all = ["client_cert", "client_key"])]
    xds_ca: Option<String>,
    /// Envoy's client certificate, with the URI SAN spiffe://TRUST-DOMAIN/fleet/FLEET
    #[arg(long, env = "CHANCERY_CLIENT_CERT", value_name = "FILE", requires = "xds_ca")]
    client_cert: Option<String>,
    /// The private key of --client-cert
    #[arg(long, env = "CHANCERY_CLIENT_KEY", value_name = "FILE", requires = "xds_ca")]
    client_key: Option<String>,
}

#[derive(Args)]
pub(super) struct EnvoyStatsArgs {
    /// Make Envoy keep all statistics for each backend. This more than doubles its memory use
    #[arg(long, env = "CHANCERY_ALL_ENVOY_STATS", value_parser = clap::builder::BoolishValueParser::new())]
    pub all_envoy_stats: bool,
}

fn parse_fleet(text: &str) -> Result<String, String> {
    let name = match text.split_once('/') {
        Some((namespace, name)) => DnsLabel::parse(namespace).map(|_| name)?,
        None => text,
    };
    Subdomain::parse(name).map(|_| text.into())
}

impl Bootstrap {
    pub fn run(self) -> anyhow::Result<bool> {
        let admin = self.envoy_admin_address.as_ref().map(HostPort::resolve).transpose()?;
        ensure!(
            admin.is_none_or(|address| address.ip().is_loopback()),
            "--envoy-admin-address must be on loopback: anyone who reaches it can stop or reconfigure Envoy"
        );
        let tls = match (&self.xds_ca, &self.client_cert, &self.client_key) {
            (Some(ca_certificate), Some(certificate), Some(key)) => {
                Some(ClientTlsFiles { ca_certificate, certificate, key })
            }
            _ => None,
        };
        let file = bootstrap::Bootstrap {
            fleet: &self.fleet,
            node_id: "envoy",
            xds_host: &self.xds_address.host,
            xds_port: self.xds_address.port,
            admin: admin.map(Admin::Address),
            state_of_the_world: self.sotw,
            all_stats: self.stats.all_envoy_stats,
            tls,
        };
        write_stdout(&print::yaml(&file.to_json())?)?;
        Ok(true)
    }
}
