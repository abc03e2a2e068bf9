//! How a control plane's cost grows with its routes. `docs/performance.md` has the method.
//! It reads `/proc`, so it needs Linux, and the controller and Envoy on this machine.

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
    /// Without one, all that need no cluster
    #[command(subcommand)]
    part: Option<Part>,
    #[command(flatten)]
    options: Options,
    /// Where results gather, with their chart
    #[arg(long, global = true, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/scale"))]
    out: PathBuf,
    /// Cargo passes it.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Args)]
struct Options {
    /// The sizes [default: 100,1000,5000, and from files 50000]
    #[arg(long, global = true, value_delimiter = ',')]
    routes: Vec<usize>,
    /// How many changes of each sort are timed
    #[arg(long, global = true, default_value_t = 50)]
    samples: usize,
    /// Chancery's routeScopes, each in turn; 0 leaves it unset [default: from files 0,256]
    #[arg(long, global = true, value_delimiter = ',')]
    scopes: Vec<u16>,
    /// How many milliseconds all must be quiet before each change
    #[arg(long, global = true, default_value_t = 100)]
    pause: u64,
    /// For the hostnames
    #[arg(long, global = true, default_value_t = 1)]
    seed: u64,
    /// How many seconds a change may take
    #[arg(long, global = true, default_value_t = 300)]
    patience: u64,
}

#[derive(Subcommand)]
enum Part {
    /// Chancery from files, with a real Envoy
    Files,
    /// Any GatewayClass in the current cluster
    Cluster(Controller),
    /// 1,000 simulated proxies at 5,000 routes
    Streams,
    /// 100,000 routes come and go beside 5,000
    Churn,
    /// Only print and draw the results so far
    Report,
}

#[derive(Args)]
struct Controller {
    /// Its GatewayClass
    #[arg(long)]
    class: String,
    /// Its name in the results
    #[arg(long)]
    label: String,
    /// A part of its processes' command line, such as 'chancery serve'
    #[arg(long)]
    process: String,
    /// NAMESPACE/NAME of its Deployment, which is restarted to measure a start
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
    for part in part.map_or(vec![Part::Files, Part::Streams, Part::Churn], |it| vec![it]) {
        match part {
            Part::Files => files::run(&options, &mut results)?,
            Part::Cluster(controller) => cluster::run(&controller, &options, &mut results)?,
            Part::Streams => streams::fan_out(&options, &mut results)?,
            Part::Churn => streams::churn(&options, &mut results)?,
            Part::Report => {}
        }
    }
    results.present()
}

fn or_default<T: Clone>(given: &[T], default: &[T]) -> Vec<T> {
    if given.is_empty() { default.into() } else { given.into() }
}
