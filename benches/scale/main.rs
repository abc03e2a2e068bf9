//! The scale benchmark: how a control plane's latency, CPU and memory grow with its routes.
//! `docs/performance.md` describes the method.
//!
//! The scenarios are in [`files`], [`cluster`] and [`streams`]. They build manifests with
//! [`generate`], time changes with [`measure`] and [`probe`], read CPU and memory use with
//! [`process`], and save the results with [`report`].
//!
//! The benchmark reads `/proc`, so it needs Linux, with the controller and Envoy on this machine.

mod cluster;
mod files;
mod generate;
mod measure;
mod probe;
mod process;
mod report;
mod streams;

use std::{net::IpAddr, path::PathBuf};

use clap::{Args, Parser, Subcommand};
use report::Results;

#[derive(Parser)]
struct Cli {
    /// The scenario to run [default: all that need no cluster]
    #[command(subcommand)]
    part: Option<Scenario>,
    #[command(flatten)]
    options: Options,
    /// The folder in which results accumulate, with their chart
    #[arg(long, global = true, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/scale"))]
    out: PathBuf,
    /// Ignored. `cargo bench` passes this flag.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Args)]
struct Options {
    /// The binary to measure outside a cluster, for comparing two builds
    #[arg(long, global = true, default_value = env!("CARGO_BIN_EXE_chancery"))]
    chancery: PathBuf,
    /// The numbers of routes to measure [default: 100,1000,5000, and also 50000 for `files`]
    #[arg(long, global = true, value_delimiter = ',')]
    routes: Vec<usize>,
    /// How many changes of each type to time
    #[arg(long, global = true, default_value_t = 50)]
    samples: usize,
    /// The values of Chancery's routeScopes to measure; 0 leaves it unset [default for `files`:
    /// 0,256]
    #[arg(long, global = true, value_delimiter = ',')]
    scopes: Vec<u16>,
    /// How many milliseconds the controller and Envoy must be idle before each change
    #[arg(long, global = true, default_value_t = 100)]
    pause: u64,
    /// The seed for the generated hostnames
    #[arg(long, global = true, default_value_t = 1)]
    seed: u64,
    /// The timeout for each change, in seconds
    #[arg(long, global = true, default_value_t = 300)]
    patience: u64,
}

#[derive(Subcommand)]
enum Scenario {
    /// Measure Chancery reading files, with a real Envoy
    Files,
    /// Measure the controller of any GatewayClass in the current cluster
    Cluster(Controller),
    /// Measure 1,000 simulated proxies at 5,000 routes
    Streams,
    /// Measure memory while 100,000 routes are added and removed, next to 5,000 that stay
    Churn,
    /// Print and chart the saved results, without measuring
    Report,
}

#[derive(Args)]
struct Controller {
    /// The controller's GatewayClass
    #[arg(long)]
    class: String,
    /// The controller's name in the results
    #[arg(long)]
    label: String,
    /// A substring of the command line of the controller's processes, such as 'chancery serve'
    #[arg(long)]
    process: String,
    /// NAMESPACE/NAME of the controller's Deployment, which is restarted to measure startup
    #[arg(long)]
    deployment: Option<String>,
    /// This machine's address, as pods reach it
    #[arg(long)]
    backend_address: IpAddr,
    /// Leave the objects in the cluster
    #[arg(long)]
    keep: bool,
}

fn main() -> anyhow::Result<()> {
    let Cli { part, options, out, .. } = Cli::parse();
    let mut results = Results::open(out)?;
    for part in
        part.map_or(vec![Scenario::Files, Scenario::Streams, Scenario::Churn], |it| vec![it])
    {
        match part {
            Scenario::Files => files::run(&options, &mut results)?,
            Scenario::Cluster(controller) => cluster::run(&controller, &options, &mut results)?,
            Scenario::Streams => streams::fan_out(&options, &mut results)?,
            Scenario::Churn => streams::churn(&options, &mut results)?,
            Scenario::Report => {}
        }
    }
    results.print_and_chart()
}

fn or_default<T: Clone>(given: &[T], default: &[T]) -> Vec<T> {
    if given.is_empty() { default.into() } else { given.into() }
}
