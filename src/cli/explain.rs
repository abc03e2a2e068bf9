//! `chancery explain`

use std::path::PathBuf;

use clap::Args;

use super::{
    Controller,
    client::{self, Server},
    emit, offline,
    print::{self, Prose},
};
use crate::{
    inspect::{self, pb},
    transform::Registry,
};

#[derive(Args)]
#[command(after_help = "Exit codes: 0 a route takes it, 1 none does, 2 the command could not run.")]
pub(super) struct Explain {
    /// Its port chooses the listeners, and its host is the server name for TLS. No request is sent
    url: String,
    /// The request's method
    #[arg(short = 'X', long, default_value = "GET")]
    method: String,
    /// A header of the request
    #[arg(short = 'H', long = "header", value_name = "'NAME: VALUE'")]
    headers: Vec<String>,
    /// Read these files and folders, rather than ask a running server
    #[arg(long, num_args = 1.., value_name = "PATH")]
    from: Vec<PathBuf>,
    /// Where several fleets have the port [default: the one that fits best]
    #[arg(long)]
    fleet: Option<String>,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    controller: Controller,
    /// How to print the result
    #[arg(short, long, env = "CHANCERY_OUTPUT", value_enum, default_value_t)]
    output: Prose,
}

impl Explain {
    pub fn run(self, registry: Registry) -> anyhow::Result<bool> {
        let Self { url, method, headers, from, fleet, server, controller, output } = self;
        let asked = pb::ExplainRequest { url, method, headers, fleet: fleet.unwrap_or_default() };
        let request = inspect::Request::parse(&asked).map_err(anyhow::Error::msg)?;
        let explanation = match from.is_empty() {
            true => client::run(async {
                Ok(server.connect().await?.explain(asked).await?.into_inner())
            })?,
            false => {
                inspect::explain(&offline::load_whole(&from, &controller, registry)?, &request)
            }
        };
        emit(&match output {
            Prose::Text => text(&explanation),
            Prose::Json => serde_json::to_string_pretty(&explanation)? + "\n",
        })?;
        Ok(explanation.route.is_some())
    }
}

fn text(explanation: &pb::Explanation) -> String {
    let mut rows = Vec::new();
    for (step, is_new) in explanation.steps_by_object() {
        let origin = if is_new { format!("  [{}]", origin(step)) } else { String::new() };
        rows.push([format!("  {}", step.stage), format!("{}{origin}", step.text)]);
    }
    let mut text = print::printable(&explanation.summary) + "\n";
    if !rows.is_empty() {
        text += &format!("\n{}", print::columns(&rows));
    }
    if !explanation.near_misses.is_empty() {
        text += "\nNear misses\n";
    }
    text.extend(
        explanation
            .near_misses
            .iter()
            .map(|it| print::printable(&format!("  {}: {}", origin(it), it.text)) + "\n"),
    );
    text
}

fn origin(step: &pb::Step) -> String {
    if step.source.is_empty() {
        step.object.clone()
    } else {
        format!("{}, {}", step.object, step.source)
    }
}
