//! `chancery check` and `chancery translate`, which read files once and need no server.

use std::{path::PathBuf, sync::Arc};

use clap::{Args, ValueEnum};
use serde_json::{Map, json};

use super::{Controller, emit, print};
use crate::{
    inspect,
    inspect::pb,
    pipeline::{Model, View},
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
    controller: Controller,
}

pub(super) fn load(
    paths: &[PathBuf],
    controller: &Controller,
    registry: Registry,
) -> anyhow::Result<(Model, View)> {
    let update = file::read(paths, &registry.catalog())?;
    let mut model = Model::new(registry, controller.settings());
    model.apply(update.objects, jiff::Timestamp::now());
    let view = View { rows: model.board.rows().clone(), survey: Arc::new(update.survey) };
    Ok((model, view))
}

/// For a command whose answer would be wrong without a file that cannot be read. It tells of
/// lesser mistakes in files on standard error.
pub(super) fn load_whole(
    paths: &[PathBuf],
    controller: &Controller,
    registry: Registry,
) -> anyhow::Result<Model> {
    let (model, view) = load(paths, controller, registry)?;
    eprint!(
        "{}",
        print::findings(&inspect::status(&View { rows: Default::default(), ..view.clone() }))
    );
    anyhow::ensure!(view.survey.is_listed, "not every file can be read");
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
        for (key, note) in model.translator.advice() {
            view.rows
                .get_mut(&key)
                .into_iter()
                .for_each(|row| Arc::make_mut(row).notes.push(note.clone()));
        }
        let status = inspect::status(&view);
        emit(&self.output.render(&status)?)?;
        Ok(print::is_well(&status))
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
        let confidential = model.translator.confidential();
        let served = model.translator.fleets().0.iter().filter_map(|(name, it)| {
            Some((name.to_string(), translate::json::snapshot(it.as_ref()?, &confidential)))
        });
        let document = json!({ "fleets": served.collect::<Map<_, _>>() });
        emit(&match self.output {
            Format::Yaml => print::yaml(&document)?,
            Format::Json => format!("{document:#}\n"),
        })?;

        // What is left out must not go unsaid.
        let mut status: pb::GetStatusResponse = inspect::status(&view);
        status.objects.retain(|object| !object.failures.is_empty());
        eprint!("{}", print::findings(&status));
        Ok(print::is_well(&status))
    }
}
