//! `chancery explain`: shows how a request would be routed. [`Explain`] asks a running server, or
//! reads manifests with `--from`, and prints the result of [`inspect::explain()`].

use std::path::PathBuf;

use clap::Args;

use super::{
    ControllerArgs,
    client::{self, AdminClientArgs},
    offline,
    print::{self, TextFormat},
    write_stdout,
};
use crate::{
    inspect::{self, pb},
    transform::Registry,
};

#[derive(Args)]
#[command(
    after_help = "Exit codes: 0 a route matches, 1 no route matches, 2 the command could not run."
)]
pub(super) struct Explain {
    /// The request's URL. Its port selects the listeners, and its host is the TLS server name
    /// (SNI). No request is sent
    url: String,
    /// The request's method
    #[arg(short = 'X', long, default_value = "GET")]
    method: String,
    /// A request header. Can be repeated
    #[arg(short = 'H', long = "header", value_name = "'NAME: VALUE'")]
    headers: Vec<String>,
    /// Read these files and folders instead of asking a running server
    #[arg(long, num_args = 1.., value_name = "PATH")]
    from: Vec<PathBuf>,
    /// The fleet to use when several listen on the port [default: the best match]
    #[arg(long)]
    fleet: Option<String>,
    #[command(flatten)]
    server: AdminClientArgs,
    #[command(flatten)]
    controller: ControllerArgs,
    /// How to print the result
    #[arg(short, long, env = "CHANCERY_OUTPUT", value_enum, default_value_t)]
    output: TextFormat,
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
                inspect::explain(&offline::load_strict(&from, &controller, registry)?, &request)
            }
        };
        write_stdout(&match output {
            TextFormat::Text => text(&explanation),
            TextFormat::Json => serde_json::to_string_pretty(&explanation)? + "\n",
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
    let mut text = print::strip_control_chars(&explanation.summary) + "\n";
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
            .map(|it| print::strip_control_chars(&format!("  {}: {}", origin(it), it.text)) + "\n"),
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
