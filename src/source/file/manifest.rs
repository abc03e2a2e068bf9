//! The documents of one file. After an edit, only those whose text changed are parsed again.

use std::{
    cell::LazyCell,
    collections::HashMap,
    io,
    ops::Range,
    path::Path,
    sync::{Arc, LazyLock},
};

use regex::Regex;
use serde_json::Value;

use super::line_numbers::Lines;
use crate::resource::{
    Catalog, Decoded, Entry, Name, Origin, Problem,
    yaml::{documents, yaml},
};

/// What tells, of text that cannot be parsed, that it was meant as a manifest or as a policy.
static OF_A_MANIFEST: LazyLock<Regex> = LazyLock::new(|| sign("apiVersion|kind|target"));
static OF_A_POLICY: LazyLock<Regex> =
    LazyLock::new(|| sign(r"kind\W+\w*polic|target_?(ref|selector)"));

fn sign(pattern: &str) -> Regex {
    Regex::new(&format!("(?i){pattern}")).expect("the patterns are valid")
}

pub(super) struct Manifest {
    pub text: String,
    parts: Vec<(Range<usize>, Part)>,
}

/// A file that cannot be read, or is not YAML or JSON.
pub(super) struct Unread {
    pub problem: Problem,
    /// Whether it may hold a policy that is not among its last good objects.
    pub may_hold_guard: bool,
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
    /// `earlier` is the version to take parts from.
    pub fn parse(
        path: &Path,
        text: io::Result<String>,
        catalog: &Catalog,
        earlier: Option<&Self>,
    ) -> Result<Self, Unread> {
        let file: Name = path.display().to_string().into();
        let at = |line| Origin { file: file.clone(), line };
        let is_new = earlier.is_none_or(|it| it.entries().next().is_none());
        let text = text.map_err(|error| Unread {
            problem: Problem::error(at(0), format!("cannot be read: {error}")),
            may_hold_guard: is_new,
        })?;
        let known = earlier
            .iter()
            .flat_map(|it| it.parts.iter().map(|(range, part)| (&it.text[range.clone()], part)));
        let known: HashMap<_, _> = known.collect();

        let unread = |problem| {
            let parts = split(&text).into_iter().map(|(range, _)| &text[range]);
            let mut changed = parts.filter(|it| !known.contains_key(it));
            let sign: &Regex = if is_new { &OF_A_MANIFEST } else { &OF_A_POLICY };
            Unread { problem, may_hold_guard: changed.any(|it| sign.is_match(it)) }
        };
        let mut parts = Vec::new();
        for (range, first_line) in split(&text) {
            let part = match known.get(&text[range.clone()]) {
                Some(part) => part.moved_to(first_line),
                None => {
                    Part::parse(&text[range.clone()], at(first_line), catalog).map_err(unread)?
                }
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
                    Decoded::Unknown(why, stand_in) => {
                        part.problems.push(Problem::error(locate(&why.path), why.to_string()));
                        part.entries.extend(stand_in.map(Arc::new));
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
