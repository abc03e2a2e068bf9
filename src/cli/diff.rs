//! `chancery diff`

use std::path::PathBuf;

use clap::Args;

use super::{
    Controller, emit, offline,
    print::{Prose, printable},
};
use crate::{inspect::diff::Difference, transform::Registry};

#[derive(Args)]
#[command(
    after_help = "Exit codes: 0 nothing changes, 1 something does, 2 the command could not run."
)]
pub(super) struct Diff {
    /// A file, a folder, or - for standard input
    old: PathBuf,
    /// What takes its place
    new: PathBuf,
    #[command(flatten)]
    controller: Controller,
    /// How to print the result
    #[arg(short, long, env = "CHANCERY_OUTPUT", value_enum, default_value_t)]
    output: Prose,
}

impl Diff {
    pub fn run(self, registry: Registry) -> anyhow::Result<bool> {
        anyhow::ensure!(
            self.old != self.new || self.old.as_os_str() != "-",
            "only one side can be standard input"
        );
        let old = offline::load_whole(&[self.old], &self.controller, registry.clone())?;
        let new = offline::load_whole(&[self.new], &self.controller, registry)?;
        let difference = Difference::between(&old, &new);
        let mut sections = Vec::new();
        for (title, lines) in
            difference.sections().into_iter().filter(|(_, lines)| !lines.is_empty())
        {
            let lines = lines.iter().map(|it| {
                printable(&format!("{} {}: {}", it.change, it.subject, it.detail)) + "\n"
            });
            sections.push(format!("{title}\n{}", String::from_iter(lines)));
        }
        let is_same = sections.is_empty();
        sections.extend(
            (!is_same && difference.drains.is_empty())
                .then(|| "Envoy drains no connection.\n".into()),
        );
        emit(&match self.output {
            Prose::Text => sections.join("\n"),
            Prose::Json => serde_json::to_string_pretty(&difference)? + "\n",
        })?;
        Ok(is_same)
    }
}
