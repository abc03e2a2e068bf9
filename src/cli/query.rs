//! `chancery status` and `chancery health`, which ask a running server.

use std::time::Duration;

use anyhow::Context;
use clap::Args;
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{ADMIN_ADDRESS, XDS_ADDRESS, address::HostPort, emit, print};
use crate::admin::pb::{GetStatusRequest, admin_service_client::AdminServiceClient};

#[derive(Args)]
pub(super) struct Status {
    /// The server's admin address
    #[arg(long, env = "CHANCERY_ADMIN_ADDRESS", default_value = ADMIN_ADDRESS, value_name = "HOST:PORT")]
    admin_address: HostPort,
    /// How to print the result
    #[arg(short, long, env = "CHANCERY_OUTPUT", value_enum, default_value_t)]
    output: print::Format,
}

impl Status {
    pub fn run(self) -> anyhow::Result<bool> {
        let status = call(&self.admin_address, Duration::from_secs(30), async |channel| {
            let mut client = AdminServiceClient::new(channel).max_decoding_message_size(usize::MAX);
            client.get_status(GetStatusRequest {}).await
        })?;
        emit(&self.output.render(&status)?)?;
        Ok(print::is_well(&status))
    }
}

#[derive(Args)]
pub(super) struct Health {
    /// The server's xDS address
    #[arg(long, env = "CHANCERY_XDS_ADDRESS", default_value = XDS_ADDRESS, value_name = "HOST:PORT")]
    xds_address: HostPort,
}

impl Health {
    pub fn run(self) -> anyhow::Result<bool> {
        let answer = call(&self.xds_address, Duration::from_secs(5), async |channel| {
            HealthClient::new(channel).check(HealthCheckRequest::default()).await
        })?;
        emit(&format!("{}\n", answer.status().as_str_name()))?;
        Ok(answer.status() == ServingStatus::Serving)
    }
}

fn call<T>(
    address: &HostPort,
    limit: Duration,
    ask: impl AsyncFnOnce(Channel) -> tonic::Result<tonic::Response<T>>,
) -> anyhow::Result<T> {
    let exchange = async {
        let connected = Endpoint::from_shared(format!("http://{address}"))?.connect().await;
        // The layers between say nothing that the last one does not.
        let channel =
            connected.map_err(|it| anyhow::anyhow!("{}", anyhow::Error::new(it).root_cause()))?;
        anyhow::Ok(ask(channel).await?.into_inner())
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answer = runtime.block_on(async { tokio::time::timeout(limit, exchange).await? });
    answer.with_context(|| format!("no answer from Chancery at {address}"))
}
