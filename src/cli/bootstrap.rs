//! `chancery bootstrap`

use anyhow::ensure;
use clap::Args;

use super::{XDS_ADDRESS, address::HostPort, emit, print};
use crate::{
    resource::field::{DnsLabel, Subdomain},
    translate::bootstrap::{self, Admin, ClientFiles},
};

#[derive(Args)]
pub(super) struct Bootstrap {
    /// NAMESPACE/NAME of a Gateway, or the name of a GatewayClass that merges its Gateways
    #[arg(value_parser = fleet)]
    fleet: String,
    /// Where Envoy finds Chancery
    #[arg(long, env = "CHANCERY_XDS_ADDRESS", default_value = XDS_ADDRESS, value_name = "HOST:PORT")]
    xds_address: HostPort,
    /// A loopback address for Envoy's admin interface, which metrics.port needs. It is otherwise off
    #[arg(long, env = "CHANCERY_ENVOY_ADMIN_ADDRESS", value_name = "HOST:PORT")]
    envoy_admin_address: Option<HostPort>,
    /// Use state-of-the-world xDS rather than delta
    #[arg(long, env = "CHANCERY_SOTW", value_parser = clap::builder::BoolishValueParser::new())]
    sotw: bool,
    #[command(flatten)]
    stats: Stats,
    /// The authority that Envoy checks Chancery's certificate against
    #[arg(long, env = "CHANCERY_XDS_CA", value_name = "FILE", requires_all = ["client_cert", "client_key"])]
    xds_ca: Option<String>,
    /// Envoy's certificate, with the URI spiffe://TRUST-DOMAIN/fleet/FLEET
    #[arg(long, env = "CHANCERY_CLIENT_CERT", value_name = "FILE", requires = "xds_ca")]
    client_cert: Option<String>,
    /// The key of Envoy's certificate
    #[arg(long, env = "CHANCERY_CLIENT_KEY", value_name = "FILE", requires = "xds_ca")]
    client_key: Option<String>,
}

#[derive(Args)]
pub(super) struct Stats {
    /// Have Envoy keep all statistics of each backend, at more than twice the memory
    #[arg(long, env = "CHANCERY_ALL_ENVOY_STATS", value_parser = clap::builder::BoolishValueParser::new())]
    pub all_envoy_stats: bool,
}

fn fleet(text: &str) -> Result<String, String> {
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
            (Some(authority), Some(certificate), Some(key)) => {
                Some(ClientFiles { authority, certificate, key })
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
        emit(&print::yaml(&file.to_json())?)?;
        Ok(true)
    }
}
