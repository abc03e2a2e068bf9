//! `chancery status` ([`Status`]) and `chancery health` ([`Health`]), which query a running server.

use std::time::Duration;

use clap::Args;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{
    XDS_ADDRESS,
    address::HostPort,
    client::{self, AdminClientArgs},
    print::{self, Format},
    write_stdout,
};
use crate::inspect::pb::GetStatusRequest;

#[derive(Args)]
pub(super) struct Status {
    #[command(flatten)]
    server: AdminClientArgs,
    /// After the status, print each change until the server stops
    #[arg(short, long)]
    watch: bool,
    /// How to print the result
    #[arg(short, long, env = "CHANCERY_OUTPUT", value_enum, default_value_t)]
    output: Format,
}

impl Status {
    pub fn run(self) -> anyhow::Result<bool> {
        if self.watch {
            return client::run(self.follow());
        }
        let status = client::run(async {
            Ok(self.server.connect().await?.get_status(GetStatusRequest {}).await?.into_inner())
        })?;
        write_stdout(&self.output.render(&status)?)?;
        Ok(print::is_healthy(&status))
    }

    async fn follow(&self) -> anyhow::Result<bool> {
        let mut updates =
            self.server.connect().await?.watch_status(GetStatusRequest {}).await?.into_inner();
        let mut before = None;
        while let Some(status) = updates.message().await? {
            let now = jiff::Timestamp::now();
            let text = match (self.output, &before) {
                (_, Some(before)) if *before == status => continue,
                (Format::Json, _) => format!("{}\n", print::list(&status)?),
                (Format::Table, None) => self.output.render(&status)? + "\n",
                (Format::Table, Some(before)) => print::status_changes(before, &status)
                    .iter()
                    .map(|it| format!("{now:.0} {it}\n"))
                    .collect(),
            };
            // The reader, such as `head`, has closed the pipe.
            if std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()).is_err() {
                return Ok(true);
            }
            before = Some(status);
        }
        anyhow::bail!("the server has stopped")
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
        let answer = client::run(async {
            let channel = client::connect(&self.xds_address, None, Duration::from_secs(5)).await?;
            Ok(HealthClient::new(channel).check(HealthCheckRequest::default()).await?.into_inner())
        })?;
        write_stdout(&format!("{}\n", answer.status().as_str_name()))?;
        Ok(answer.status() == ServingStatus::Serving)
    }
}
