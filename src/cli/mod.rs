//! The `chancery` command line. [`run`] parses the flags and runs one [`Command`].
//!
//! - [`serve`] wires up the server, with [`cluster`] for `--kubernetes`, [`store`] for `--store`
//!   and [`supervisor`] for `--envoy`.
//! - [`offline`] (`check`, `translate`), [`diff`] and [`bootstrap`] need no server.
//! - [`query`] (`status`, `health`) and [`wait`] call a running server through [`client`].
//!   [`explain`] works either way.
//!
//! Each command's `run` returns `Ok(true)` for exit code 0, `Ok(false)` for 1, and an error for 2.

mod address;
mod bootstrap;
mod client;
mod cluster;
mod diff;
mod explain;
mod offline;
mod print;
mod query;
mod serve;
mod store;
mod supervisor;
mod wait;

use std::{io, process::ExitCode};

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::{
    resource::{chancery::JSON_SCHEMA, field::ControllerName},
    transform::{Registry, Settings},
};

const XDS_ADDRESS: &str = "127.0.0.1:18000";
const ADMIN_ADDRESS: &str = "127.0.0.1:19000";

/// An Envoy control plane for Gateway API.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 success, 1 the command found a problem, 2 the command could not run."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the control plane: watch manifests and serve them to Envoy over xDS
    Serve(Box<serve::Serve>),
    /// Print an Envoy bootstrap configuration for a fleet
    Bootstrap(bootstrap::Bootstrap),
    /// Validate manifests and print the status that each object would get
    Check(offline::Check),
    /// Print the Envoy resources that manifests translate to
    Translate(offline::Translate),
    /// Show how a request would be routed, and why
    Explain(explain::Explain),
    /// Show what would change if one set of manifests replaced another
    Diff(diff::Diff),
    /// Show the status of a running server's objects and proxies
    Status(query::Status),
    /// Wait until objects are live on all of their proxies
    Wait(wait::Wait),
    /// Check whether a running server is serving xDS
    Health(query::Health),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of Chancery's kinds, for an editor
    Schema,
}

#[derive(Args)]
struct ControllerArgs {
    /// Handle the GatewayClasses that have this controllerName
    #[arg(long, env = "CHANCERY_CONTROLLER_NAME", value_name = "NAME")]
    #[arg(default_value = "chancery.dev/gateway", value_parser = ControllerName::parse)]
    controller_name: ControllerName,
}

impl ControllerArgs {
    fn settings(&self) -> Settings {
        Settings {
            controller: self.controller_name.0.clone(),
            environment: environment(),
            own_addresses: [XDS_ADDRESS, ADMIN_ADDRESS].iter().flat_map(|it| it.parse()).collect(),
            ..Settings::default()
        }
    }
}

fn environment() -> std::collections::BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect()
}

/// Runs the `chancery` command line, with the kinds of `registry`.
pub fn run(registry: Registry) -> ExitCode {
    let succeeded = match Cli::parse().command {
        Command::Serve(command) => command.run(registry),
        Command::Bootstrap(command) => command.run(),
        Command::Check(command) => command.run(registry),
        Command::Translate(command) => command.run(registry),
        Command::Status(command) => command.run(),
        Command::Health(command) => command.run(),
        Command::Explain(command) => command.run(registry),
        Command::Diff(command) => command.run(registry),
        Command::Wait(command) => command.run(&registry),
        Command::Completions { shell } => completions(shell),
        Command::Schema => write_stdout(JSON_SCHEMA).map(|()| true).map_err(Into::into),
    };
    match succeeded {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            eprintln!("chancery: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<bool> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "chancery", &mut script);
    write_stdout(str::from_utf8(&script)?)?;
    Ok(true)
}

/// Writes to standard output. A broken pipe, as when the output is piped to `head`, is ignored.
fn write_stdout(text: &str) -> io::Result<()> {
    match io::Write::write_all(&mut io::stdout(), text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}
