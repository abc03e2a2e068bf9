//! `chancery check` and `chancery translate`, which read files once and need no server.

use std::{path::PathBuf, sync::Arc};

use clap::{Args, ValueEnum};
use serde_json::{Map, json};

use super::{Controller, emit, print};
use crate::{
    admin::{self, pb},
    pipeline::{Model, View},
    provider::file,
    snapshot::Fleets,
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

impl Input {
    fn load(self, registry: Registry) -> anyhow::Result<(Model, Fleets, View)> {
        let update = file::read(&self.paths, &registry.catalog())?;
        let mut model = Model::new(registry, self.controller.settings());
        let fleets = model.apply(update.objects, jiff::Timestamp::now());
        let view = View { rows: model.board.rows().clone(), survey: Arc::new(update.survey) };
        Ok((model, fleets, view))
    }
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
        let (model, _, mut view) = self.input.load(registry)?;
        for (key, note) in model.translator.advice() {
            view.rows
                .get_mut(&key)
                .into_iter()
                .for_each(|row| Arc::make_mut(row).notes.push(note.clone()));
        }
        let status = admin::status(&view);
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
        let (model, fleets, view) = self.input.load(registry)?;
        let confidential = Vec::from_iter(model.translator.confidential().cloned());
        let served = fleets.0.iter().filter_map(|(name, it)| {
            Some((name.to_string(), translate::json::snapshot(it.as_ref()?, &confidential)))
        });
        let document = json!({ "fleets": served.collect::<Map<_, _>>() });
        emit(&match self.output {
            Format::Yaml => print::yaml(&document)?,
            Format::Json => format!("{document:#}\n"),
        })?;

        // What is left out must not go unsaid.
        let mut status: pb::GetStatusResponse = admin::status(&view);
        status.objects.retain(|object| !object.failures.is_empty());
        eprint!("{}", print::findings(&status));
        Ok(print::is_well(&status))
    }
}
