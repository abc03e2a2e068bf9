//! The gRPC client for the commands that call a running server. [`AdminClientArgs`] holds their
//! shared flags, and [`run`] runs the calls.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use clap::Args;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

use super::{ADMIN_ADDRESS, address::HostPort};
use crate::inspect::pb::admin_service_client::AdminServiceClient;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(super) struct AdminClientArgs {
    /// The server's admin address
    #[arg(long, env = "CHANCERY_ADMIN_ADDRESS", default_value = ADMIN_ADDRESS, value_name = "HOST:PORT")]
    admin_address: HostPort,
    /// The CA certificate that verifies the server, if its admin address uses TLS
    #[arg(long, env = "CHANCERY_ADMIN_CA", value_name = "FILE", requires_all = ["admin_cert", "admin_key"])]
    admin_ca: Option<PathBuf>,
    /// Your client certificate, with the URI SAN spiffe://TRUST-DOMAIN/admin
    #[arg(long, env = "CHANCERY_ADMIN_CERT", value_name = "FILE", requires = "admin_ca")]
    admin_cert: Option<PathBuf>,
    /// The private key of --admin-cert
    #[arg(long, env = "CHANCERY_ADMIN_KEY", value_name = "FILE", requires = "admin_ca")]
    admin_key: Option<PathBuf>,
}

impl AdminClientArgs {
    pub fn tls(&self) -> anyhow::Result<Option<ClientTlsConfig>> {
        let read = |file: &PathBuf| {
            fs::read(file).with_context(|| format!("cannot read {}", file.display()))
        };
        Ok(match (&self.admin_ca, &self.admin_cert, &self.admin_key) {
            (Some(ca), Some(certificate), Some(key)) => Some(
                ClientTlsConfig::new()
                    .ca_certificate(Certificate::from_pem(read(ca)?))
                    .identity(Identity::from_pem(read(certificate)?, read(key)?)),
            ),
            _ => None,
        })
    }

    pub async fn connect(&self) -> anyhow::Result<AdminServiceClient<Channel>> {
        let channel = connect(&self.admin_address, self.tls()?, RESPONSE_TIMEOUT).await?;
        Ok(AdminServiceClient::new(channel).max_decoding_message_size(usize::MAX))
    }
}

/// Opens a gRPC channel. `limit` is the timeout for the start of each response, so it does not
/// end a long stream.
pub(super) async fn connect(
    address: &HostPort,
    tls: Option<ClientTlsConfig>,
    limit: Duration,
) -> anyhow::Result<Channel> {
    let endpoint = match tls {
        Some(tls) => Endpoint::from_shared(format!("https://{address}"))?.tls_config(tls)?,
        None => Endpoint::from_shared(format!("http://{address}"))?,
    };
    let connected = endpoint.connect_timeout(CONNECT_TIMEOUT).timeout(limit).connect().await;
    // Report only the root cause: the errors that wrap it add no information.
    connected.map_err(|it| {
        anyhow!("no answer from Chancery at {address}: {}", anyhow::Error::new(it).root_cause())
    })
}

/// Runs `calls` on a new runtime. A gRPC error is reduced to its message, without its metadata.
pub(super) fn run<T>(calls: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(calls).map_err(|error| match error.downcast_ref::<tonic::Status>() {
        Some(status) if std::error::Error::source(status).is_some() => {
            anyhow!("no answer from Chancery: {}", error.root_cause())
        }
        Some(status) => anyhow!("{}", status.message()),
        None => error,
    })
}
