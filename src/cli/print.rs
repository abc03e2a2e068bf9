//! Prints a status report as a table or as a Kubernetes `List` in JSON (see [`Format`]), and has
//! the output helpers that the commands share.

use std::collections::BTreeSet;

use clap::ValueEnum;
use serde_json::{Value, json};

use crate::inspect::pb::{GetStatusResponse, Object, Proxy};

// The `--output` formats of `check` and `status`.
#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum Format {
    #[default]
    Table,
    Json,
}

// The `--output` formats of `explain` and `diff`, which print no table.
#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum TextFormat {
    #[default]
    Text,
    Json,
}

impl Format {
    pub fn render(self, status: &GetStatusResponse) -> anyhow::Result<String> {
        Ok(match self {
            Self::Table => {
                let parts =
                    [objects(status), proxies(status), diagnostics(status), summary(status)];
                parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
            }
            Self::Json => format!("{:#}\n", list(status)?),
        })
    }
}

/// Whether the server is serving and has no errors. This decides the exit code.
pub(super) fn is_healthy(status: &GetStatusResponse) -> bool {
    status.serving
        && status.problems.iter().all(|problem| problem.warning)
        && status.objects.iter().all(|object| object.failures.is_empty())
}

pub(super) fn yaml(document: &Value) -> anyhow::Result<String> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    Ok(serde_saphyr::to_string_with_options(document, options)?)
}

/// Converts a status report to a Kubernetes `List`.
pub(super) fn list(status: &GetStatusResponse) -> serde_json::Result<Value> {
    let item = |object: &Object| {
        let mut metadata =
            json!({ "name": object.name, "annotations": { "chancery.dev/source": object.source } });
        if !object.namespace.is_empty() {
            metadata["namespace"] = object.namespace.as_str().into();
        }
        if !object.notes.is_empty() {
            metadata["annotations"]["chancery.dev/notes"] = object.notes.join("\n").into();
        }
        let status: Value = serde_json::from_str(&object.status_json)?;
        Ok(
            json!({ "apiVersion": object.api_version, "kind": object.kind, "metadata": metadata, "status": status }),
        )
    };
    let problems = status.problems.iter().map(|problem| {
        json!({ "source": problem.source, "severity": severity(problem.warning), "message": problem.message })
    });
    Ok(json!({
        "apiVersion": "v1",
        "kind": "List",
        "items": status.objects.iter().map(item).collect::<Result<Vec<_>, _>>()?,
        "problems": problems.collect::<Vec<_>>(),
        "passedOver": status.passed_over,
        "proxies": status.proxies,
    }))
}

fn severity(is_warning: bool) -> &'static str {
    if is_warning { "warning" } else { "error" }
}

fn full_name(object: &Object) -> String {
    format!("{}/{}", object.namespace, object.name).trim_start_matches('/').into()
}

fn objects(status: &GetStatusResponse) -> String {
    let row = |it: &Object| [it.kind.clone(), full_name(it), it.summary.clone(), it.source.clone()];
    table(["KIND", "NAME", "STATE", "SOURCE"], status.objects.iter().map(row).collect())
}

fn proxies(status: &GetStatusResponse) -> String {
    let row = |it: &Proxy| {
        [it.fleet.clone(), it.node_id.clone(), it.version.clone(), it.state.clone(), last_nack(it)]
    };
    table(
        ["FLEET", "PROXY", "VERSION", "STATE", "LAST NACK"],
        status.proxies.iter().map(row).collect(),
    )
}

fn last_nack(proxy: &Proxy) -> String {
    format!("{} {}", proxy.last_nack_time, proxy.last_nack).trim().into()
}

/// Describes each change from `before` to `after` on one line, for `status --watch`.
pub(super) fn status_changes(before: &GetStatusResponse, after: &GetStatusResponse) -> Vec<String> {
    let [was, is] = [before, after].map(|status| {
        let objects = status
            .objects
            .iter()
            .map(|it| (format!("{} {}", it.kind, full_name(it)), it.summary.clone()));
        let proxies = status.proxies.iter().map(|it| {
            let nack = if it.refusals.is_empty() {
                String::new()
            } else {
                format!(": {}", it.refusals.join("; "))
            };
            (format!("Proxy {} of {}", it.node_id, it.fleet), format!("{}{nack}", it.state))
        });
        BTreeSet::from_iter(objects.chain(proxies))
    });
    let remaining = BTreeSet::from_iter(is.iter().map(|(subject, _)| subject));
    let gone = was
        .iter()
        .filter(|(subject, _)| !remaining.contains(subject))
        .map(|(subject, _)| format!("{subject}: gone"));
    let changed = is.difference(&was).map(|(subject, state)| format!("{subject}: {state}"));
    let [found_before, found] =
        [before, after].map(|it| BTreeSet::from_iter(diagnostics(it).lines().map(String::from)));
    let fixed = found_before.difference(&found).map(|line| format!("no longer: {line}"));
    let serving = (after.serving && !before.serving).then(|| "Serving".into());
    let all = serving
        .into_iter()
        .chain(gone)
        .chain(changed)
        .chain(fixed)
        .chain(found.difference(&found_before).cloned());
    all.map(|line| strip_control_chars(&line)).collect()
}

/// Lists every error, warning and note, one per line.
pub(super) fn diagnostics(status: &GetStatusResponse) -> String {
    let of_files = status
        .problems
        .iter()
        .map(|it| format!("{}: {}: {}", severity(it.warning), it.source, it.message));
    let of_objects = status.objects.iter().flat_map(|object| {
        let all = object
            .failures
            .iter()
            .map(|it| ("error", it))
            .chain(object.notes.iter().map(|it| ("note", it)));
        all.map(|(level, text)| format!("{level}: {} {}: {text}", object.kind, full_name(object)))
    });
    of_files.chain(of_objects).map(|line| strip_control_chars(&line) + "\n").collect()
}

fn summary(status: &GetStatusResponse) -> String {
    let counts: Vec<_> =
        status.passed_over.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    let lines = [
        (!counts.is_empty())
            .then(|| format!("Ignored objects of other kinds: {}", counts.join(", "))),
        (!status.serving).then(|| "Nothing is served until every source can be read.".into()),
        (status.serving && status.objects.is_empty())
            .then(|| "There is no Gateway and no route.".into()),
    ];
    lines.into_iter().flatten().map(|line| strip_control_chars(&line) + "\n").collect()
}

fn table<const N: usize>(head: [&str; N], mut rows: Vec<[String; N]>) -> String {
    if !rows.is_empty() {
        rows.insert(0, head.map(String::from));
    }
    columns(&rows)
}

/// Pads the cells so that the columns line up.
pub(super) fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        strip_control_chars(cells.trim_end()) + "\n"
    };
    rows.iter().map(line).collect()
}

/// Replaces control characters, so that text from a manifest or a proxy cannot send escape
/// sequences to the terminal.
pub(super) fn strip_control_chars(text: &str) -> String {
    text.replace(char::is_control, " ")
}
