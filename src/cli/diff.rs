//! `chancery diff`: loads two sets of manifests and prints their [`ConfigDiff`].

use std::path::PathBuf;

use clap::Args;

use super::{
    ControllerArgs, offline,
    print::{TextFormat, strip_control_chars},
    write_stdout,
};
use crate::{inspect::diff::ConfigDiff, transform::Registry};

#[derive(Args)]
#[command(
    after_help = "Exit codes: 0 no differences, 1 differences found, 2 the command could not run."
)]
pub(super) struct Diff {
    /// The current manifests: a file, a folder, or - for standard input
    old: PathBuf,
    /// The new manifests: a file, a folder, or - for standard input
    new: PathBuf,
    #[command(flatten)]
    controller: ControllerArgs,
    /// How to print the result
    #[arg(short, long, env = "CHANCERY_OUTPUT", value_enum, default_value_t)]
    output: TextFormat,
}

impl Diff {
    pub fn run(self, registry: Registry) -> anyhow::Result<bool> {
        anyhow::ensure!(
            self.old != self.new || self.old.as_os_str() != "-",
            "only one side can be standard input"
        );
        let old = offline::load_strict(&[self.old], &self.controller, registry.clone())?;
        let new = offline::load_strict(&[self.new], &self.controller, registry)?;
        let difference = ConfigDiff::between(&old, &new);
        let mut sections = Vec::new();
        for (title, lines) in
            difference.sections().into_iter().filter(|(_, lines)| !lines.is_empty())
        {
            let lines = lines.iter().map(|it| {
                strip_control_chars(&format!("{} {}: {}", it.change, it.subject, it.detail)) + "\n"
            });
            sections.push(format!("{title}\n{}", String::from_iter(lines)));
        }
        let is_same = sections.is_empty();
        sections.extend(
            (!is_same && difference.drains.is_empty())
                .then(|| "Envoy drains no connection.\n".into()),
        );
        write_stdout(&match self.output {
            TextFormat::Text => sections.join("\n"),
            TextFormat::Json => serde_json::to_string_pretty(&difference)? + "\n",
        })?;
        Ok(is_same)
    }
}
