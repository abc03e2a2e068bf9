//! `chancery check` ([`Check`]) and `chancery translate` ([`Translate`]), which read files once and
//! need no server. `diff` and `explain --from` load their files through [`load_strict`].

use std::{path::PathBuf, sync::Arc};

use clap::{Args, ValueEnum};
use serde_json::{Map, json};

use super::{ControllerArgs, print, write_stdout};
use crate::{
    inspect,
    inspect::pb,
    pipeline::{Model, StatusView},
    source::file,
    transform::Registry,
    translate,
};

#[derive(Args)]
struct Input {
    /// Files, folders to search for .yaml, .yml and .json, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    controller: ControllerArgs,
}

/// Reads the files once and builds the model, as a server would.
pub(super) fn load(
    paths: &[PathBuf],
    controller: &ControllerArgs,
    registry: Registry,
) -> anyhow::Result<(Model, StatusView)> {
    let update = file::read(paths, &registry.catalog())?;
    let mut model = Model::new(registry, controller.settings());
    model.apply(update.objects, jiff::Timestamp::now());
    let view = StatusView {
        statuses: model.status_store.statuses().clone(),
        source_status: Arc::new(update.source_status),
    };
    Ok((model, view))
}

/// Like [`load`], but fails if any file cannot be read, for commands whose result would then be
/// wrong. Prints the files' errors and warnings to standard error.
pub(super) fn load_strict(
    paths: &[PathBuf],
    controller: &ControllerArgs,
    registry: Registry,
) -> anyhow::Result<Model> {
    let (model, view) = load(paths, controller, registry)?;
    eprint!(
        "{}",
        print::diagnostics(&inspect::status(&StatusView {
            statuses: Default::default(),
            ..view.clone()
        }))
    );
    anyhow::ensure!(view.source_status.is_synced, "some files cannot be read");
    Ok(model)
}

#[derive(Args)]
pub(super) struct Check {
    #[command(flatten)]
    input: Input,
    /// How to print the result
    #[arg(short, long, env = "CHANCERY_OUTPUT", value_enum, default_value_t)]
    output: print::Format,
}

impl Check {
    pub fn run(self, registry: Registry) -> anyhow::Result<bool> {
        let (model, mut view) = load(&self.input.paths, &self.input.controller, registry)?;
        for (key, note) in model.translator.check_notes() {
            view.statuses
                .get_mut(&key)
                .into_iter()
                .for_each(|row| Arc::make_mut(row).notes.push(note.clone()));
        }
        let status = inspect::status(&view);
        write_stdout(&self.output.render(&status)?)?;
        Ok(print::is_healthy(&status))
    }
}

#[derive(Args)]
pub(super) struct Translate {
    #[command(flatten)]
    input: Input,
    /// How to print the result
    #[arg(short, long, env = "CHANCERY_OUTPUT", value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Yaml,
    Json,
}

impl Translate {
    pub fn run(self, registry: Registry) -> anyhow::Result<bool> {
        let (model, view) = load(&self.input.paths, &self.input.controller, registry)?;
        let confidential = model.translator.confidential_strings();
        let served = model.translator.fleets().0.iter().filter_map(|(name, it)| {
            Some((name.to_string(), translate::json::snapshot(it.as_ref()?, &confidential)))
        });
        let document = json!({ "fleets": served.collect::<Map<_, _>>() });
        write_stdout(&match self.output {
            Format::Yaml => print::yaml(&document)?,
            Format::Json => format!("{document:#}\n"),
        })?;

        // Report the failures, since they explain what is missing from the output.
        let mut status: pb::GetStatusResponse = inspect::status(&view);
        status.objects.retain(|object| !object.failures.is_empty());
        eprint!("{}", print::diagnostics(&status));
        Ok(print::is_healthy(&status))
    }
}
