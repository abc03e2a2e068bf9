//! The documents of one file. After an edit, only those whose text changed are parsed again.

use std::{cell::LazyCell, collections::HashMap, io, ops::Range, path::Path, sync::Arc};

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{NonFiniteFloatPolicy, Spanned, budget::BudgetBreach};

use super::lines::Lines;
use crate::resource::{Catalog, Decoded, Entry, Name, Origin, Problem};

const MAX_DEPTH: usize = 100;
/// Aliases may make a document this many times its own size, beyond what any document may have.
const MAX_GROWTH: usize = 20;
const FREE_GROWTH: usize = 64 << 10;

pub(super) struct Manifest {
    pub text: String,
    parts: Vec<(Range<usize>, Part)>,
}

/// What stands between two `---` lines.
#[derive(Clone, Default)]
struct Part {
    first_line: u64,
    entries: Vec<Arc<Entry>>,
    problems: Vec<Problem>,
    passed_over: Vec<String>,
}

impl Manifest {
    /// Fails if the file is not YAML or JSON. `earlier` is the version to take parts from.
    pub fn parse(
        path: &Path,
        text: io::Result<String>,
        catalog: &Catalog,
        earlier: Option<&Self>,
    ) -> Result<Self, Problem> {
        let file: Name = path.display().to_string().into();
        let at = |line| Origin { file: file.clone(), line };
        let text =
            text.map_err(|error| Problem::error(at(0), format!("cannot be read: {error}")))?;
        let known = earlier
            .iter()
            .flat_map(|it| it.parts.iter().map(|(range, part)| (&it.text[range.clone()], part)));
        let known: HashMap<_, _> = known.collect();

        let mut parts = Vec::new();
        for (range, first_line) in split(&text) {
            let part = match known.get(&text[range.clone()]) {
                Some(part) => part.moved_to(first_line),
                None => Part::parse(&text[range.clone()], at(first_line), catalog)?,
            };
            parts.push((range, part));
        }
        Ok(Self { text, parts })
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.parts.iter().flat_map(|(_, part)| &part.entries)
    }

    /// The documents that cannot be told to be any one object.
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.parts.iter().flat_map(|(_, part)| &part.problems)
    }

    pub fn passed_over(&self) -> impl Iterator<Item = &String> {
        self.parts.iter().flat_map(|(_, part)| &part.passed_over)
    }
}

/// Cuts before each `---` line, which YAML forbids inside a document. Gives each first line too.
fn split(text: &str) -> Vec<(Range<usize>, u64)> {
    let (mut parts, mut at, mut has_directive) = (vec![(0..0, 1)], 0, false);
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        let is_marker = line
            .strip_prefix("---")
            .is_some_and(|it| it.is_empty() || it.starts_with(char::is_whitespace));
        if is_marker && !std::mem::take(&mut has_directive) {
            parts.push((at..at, number));
        }
        has_directive |= line.starts_with('%');
        at += line.len();
        parts.last_mut().into_iter().for_each(|(range, _)| range.end = at);
    }
    parts
}

impl Part {
    fn parse(text: &str, start: Origin, catalog: &Catalog) -> Result<Self, Problem> {
        let at = |line: u64| Origin { line: start.line + line.saturating_sub(1), ..start.clone() };
        let documents =
            documents(text).map_err(|(line, message)| Problem::error(at(line), message))?;
        // Only a mistake or a List needs the line of each field.
        let lines = LazyCell::new(|| yaml::<Lines>(text).unwrap_or_default());

        let mut part = Self { first_line: start.line, ..Self::default() };
        for (index, (first_line, document)) in documents.into_iter().enumerate() {
            for (root, object) in objects(document, Vec::new()) {
                let locate = |path: &[_]| {
                    let is_top = root.is_empty() && path.is_empty();
                    let found = (!is_top).then(|| lines.get(index)?.find(root.iter().chain(path)));
                    at(found.flatten().unwrap_or(first_line))
                };
                match catalog.decode(object, locate(&[])) {
                    Decoded::Valid(entry) => part.entries.push(Arc::new(entry)),
                    Decoded::PassedOver(kind) => part.passed_over.push(kind),
                    Decoded::Unknown(why) => {
                        part.problems.push(Problem::error(locate(&why.path), why.to_string()))
                    }
                    Decoded::Refused(entry, why) => {
                        let fault =
                            Some(Arc::new(Problem::error(locate(&why.path), why.to_string())));
                        part.entries.push(Arc::new(Entry { fault, ..entry }));
                    }
                }
            }
        }
        Ok(part)
    }

    fn moved_to(&self, first_line: u64) -> Self {
        let mut part = Self { first_line, ..self.clone() };
        if first_line != self.first_line {
            let shift =
                |origin: &mut Origin| origin.line = origin.line + first_line - self.first_line;
            part.problems.iter_mut().for_each(|problem| shift(&mut problem.origin));
            for entry in part.entries.iter_mut().map(Arc::make_mut) {
                shift(&mut entry.origin);
                entry.fault.iter_mut().for_each(|fault| shift(&mut Arc::make_mut(fault).origin));
            }
        }
        part
    }
}

/// Each document with its first line, or the line and cause of an error.
fn documents(text: &str) -> Result<Vec<(u64, Value)>, (u64, String)> {
    let error = match yaml::<Spanned<Value>>(text) {
        Ok(all) => return Ok(all.into_iter().map(|it| (it.referenced.line(), it.value)).collect()),
        Err(error) => error,
    };
    // JSON values that follow each other, as `jq` prints them, are no YAML.
    let values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    if let Ok(values @ [_, _, ..]) = values.collect::<Result<Vec<_>, _>>().as_deref() {
        return Ok(values.iter().map(|value| (1, value.clone())).collect());
    }

    let line = error.location().map_or(1, |location| location.line());
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    // Its own line numbers count from the start of the part.
    let cause = message.split(" at line ").next().unwrap_or(&message);
    let breach = error.budget_breach();
    let message = if matches!(breach, Some(BudgetBreach::Depth { .. }))
        || cause.contains("recursion limit")
    {
        format!("nested over the limit of {MAX_DEPTH} levels")
    } else if breach.is_some() {
        format!("aliases expand the document over the limit of {MAX_GROWTH} times its size")
    } else {
        format!("not valid YAML: {cause}")
    };
    Err((line, message))
}

fn yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_saphyr::Error> {
    let most = text.len() * MAX_GROWTH + FREE_GROWTH;
    let options = serde_saphyr::options! {
        // A snippet might quote a key.
        with_snippet: false,
        strict_booleans: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: usize::MAX },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: most,
            max_nodes: most / 8,
            max_events: most,
            max_aliases: most,
            max_anchors: most,
            max_merge_keys: most,
            max_recorded_anchor_events: most,
            max_recorded_anchor_bytes: most,
            max_total_comment_bytes: most,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options)
}

type FieldPath = Vec<Result<String, usize>>;

/// The objects in a document, which may be a List or an array, each with the path to it.
fn objects(mut document: Value, mut root: FieldPath) -> Vec<(FieldPath, Value)> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    if is_list && let Some(items) = document.get_mut("items") {
        document = items.take();
        root.push(Ok("items".into()));
    }
    match document {
        Value::Null => Vec::new(),
        Value::Array(items) => {
            let nested = |(index, item)| objects(item, [root.clone(), vec![Err(index)]].concat());
            items.into_iter().enumerate().flat_map(nested).collect()
        }
        object => vec![(root, object)],
    }
}
