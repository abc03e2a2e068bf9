//! Calls to a running server.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use clap::Args;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

use super::{ADMIN_ADDRESS, address::HostPort};
use crate::inspect::pb::admin_service_client::AdminServiceClient;

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const ANSWER_LIMIT: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(super) struct Server {
    /// The server's admin address
    #[arg(long, env = "CHANCERY_ADMIN_ADDRESS", default_value = ADMIN_ADDRESS, value_name = "HOST:PORT")]
    admin_address: HostPort,
    /// The authority of the server's certificate, if its admin address has TLS
    #[arg(long, env = "CHANCERY_ADMIN_CA", value_name = "FILE", requires_all = ["admin_cert", "admin_key"])]
    admin_ca: Option<PathBuf>,
    /// Your certificate, with the URI spiffe://TRUST-DOMAIN/admin
    #[arg(long, env = "CHANCERY_ADMIN_CERT", value_name = "FILE", requires = "admin_ca")]
    admin_cert: Option<PathBuf>,
    /// The key of your certificate
    #[arg(long, env = "CHANCERY_ADMIN_KEY", value_name = "FILE", requires = "admin_ca")]
    admin_key: Option<PathBuf>,
}

impl Server {
    pub fn tls(&self) -> anyhow::Result<Option<ClientTlsConfig>> {
        let read = |file: &PathBuf| {
            fs::read(file).with_context(|| format!("cannot read {}", file.display()))
        };
        Ok(match (&self.admin_ca, &self.admin_cert, &self.admin_key) {
            (Some(authority), Some(certificate), Some(key)) => Some(
                ClientTlsConfig::new()
                    .ca_certificate(Certificate::from_pem(read(authority)?))
                    .identity(Identity::from_pem(read(certificate)?, read(key)?)),
            ),
            _ => None,
        })
    }

    pub async fn connect(&self) -> anyhow::Result<AdminServiceClient<Channel>> {
        let channel = connect(&self.admin_address, self.tls()?, ANSWER_LIMIT).await?;
        Ok(AdminServiceClient::new(channel).max_decoding_message_size(usize::MAX))
    }
}

/// `limit` is for the start of each answer.
pub(super) async fn connect(
    address: &HostPort,
    tls: Option<ClientTlsConfig>,
    limit: Duration,
) -> anyhow::Result<Channel> {
    let endpoint = match tls {
        Some(tls) => Endpoint::from_shared(format!("https://{address}"))?.tls_config(tls)?,
        None => Endpoint::from_shared(format!("http://{address}"))?,
    };
    let connected = endpoint.connect_timeout(CONNECT_LIMIT).timeout(limit).connect().await;
    // The layers between say nothing that the last one does not.
    connected.map_err(|it| {
        anyhow!("no answer from Chancery at {address}: {}", anyhow::Error::new(it).root_cause())
    })
}

/// Runs `calls`, and gives a failed one's message without its metadata.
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
