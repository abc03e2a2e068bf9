//! Flags, wiring and shutdown.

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
    after_help = "Exit codes: 0 all is well, 1 something is not, 2 the command could not run."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve manifests to Envoy, and follow their changes
    Serve(Box<serve::Serve>),
    /// Print the file that starts an Envoy for a fleet
    Bootstrap(bootstrap::Bootstrap),
    /// Say what would be accepted of some manifests, and what not
    Check(offline::Check),
    /// Print the Envoy resources that some manifests stand for
    Translate(offline::Translate),
    /// Say where a request goes, and why
    Explain(explain::Explain),
    /// Say what would change if some manifests took the place of others
    Diff(diff::Diff),
    /// Show the status of a running server's objects and proxies
    Status(query::Status),
    /// Wait until objects are live on all of their proxies
    Wait(wait::Wait),
    /// Ask a running server whether it is serving
    Health(query::Health),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of Chancery's kinds, for an editor
    Schema,
}

#[derive(Args)]
struct Controller {
    /// The controllerName of the GatewayClasses that are ours
    #[arg(long, env = "CHANCERY_CONTROLLER_NAME", value_name = "NAME")]
    #[arg(default_value = "chancery.dev/gateway", value_parser = ControllerName::parse)]
    controller_name: ControllerName,
}

impl Controller {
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
    let all_is_well = match Cli::parse().command {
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
        Command::Schema => emit(JSON_SCHEMA).map(|()| true).map_err(Into::into),
    };
    match all_is_well {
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
    emit(str::from_utf8(&script)?)?;
    Ok(true)
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
fn emit(text: &str) -> io::Result<()> {
    match io::Write::write_all(&mut io::stdout(), text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}
