//! Parses the text of one file into objects.
//!
//! A [`Manifest`] splits the text at its `---` lines, into [`ManifestSection`]s. After an edit,
//! only the sections whose text changed are parsed again.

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

use super::line_numbers::LineNumbers;
use crate::resource::{
    Catalog, Decoded, Entry, Name, Origin, Problem,
    yaml::{documents, yaml},
};

/// Matches text that was probably meant as a manifest, even though it cannot be parsed.
static LOOKS_LIKE_MANIFEST: LazyLock<Regex> =
    LazyLock::new(|| case_insensitive_regex("apiVersion|kind|target"));
/// Matches text that was probably meant as a policy, even though it cannot be parsed.
static LOOKS_LIKE_POLICY: LazyLock<Regex> =
    LazyLock::new(|| case_insensitive_regex(r"kind\W+\w*polic|target_?(ref|selector)"));
/// Matches a no-break space in place of indentation or a separator. Text that was copied from a web
/// page often has them, and an editor does not show them.
static MISPLACED_NO_BREAK_SPACE: LazyLock<Regex> =
    LazyLock::new(|| case_insensitive_regex(r"(?m)(^ *|[:-])\u{a0}"));

fn case_insensitive_regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?i){pattern}")).expect("the patterns are valid")
}

/// A parsed file.
pub(super) struct Manifest {
    pub text: String,
    /// Each section, with its byte range in `text`.
    sections: Vec<(Range<usize>, ManifestSection)>,
}

/// Why a file cannot be read, or cannot be parsed as YAML or JSON.
pub(super) struct UnreadableFile {
    pub problem: Problem,
    /// Whether the file may hold a guard policy that is not among its last good objects.
    pub may_hold_guard: bool,
}

/// The parsed content of the text between two `---` lines.
#[derive(Clone, Default)]
struct ManifestSection {
    first_line: u64,
    entries: Vec<Arc<Entry>>,
    problems: Vec<Problem>,
    /// The kind of each object that was ignored because Chancery does not handle that kind.
    ignored_kinds: Vec<String>,
}

impl Manifest {
    /// Parses a file's text. Unchanged sections are reused from `earlier`, its previous version.
    pub fn parse(
        path: &Path,
        text: io::Result<String>,
        catalog: &Catalog,
        earlier: Option<&Self>,
    ) -> Result<Self, UnreadableFile> {
        let file: Name = path.display().to_string().into();
        let at = |line| Origin { file: file.clone(), line };
        let is_new = earlier.is_none_or(|it| it.entries().next().is_none());
        let text = text.map_err(|error| UnreadableFile {
            problem: Problem::error(at(0), format!("cannot be read: {error}")),
            may_hold_guard: is_new,
        })?;
        let known = earlier.iter().flat_map(|it| {
            it.sections.iter().map(|(range, section)| (&it.text[range.clone()], section))
        });
        let known: HashMap<_, _> = known.collect();

        let to_failure = |problem| {
            let sections = split_sections(&text).into_iter().map(|(range, _)| &text[range]);
            let mut changed = sections.filter(|it| !known.contains_key(it));
            let hint: &Regex = if is_new { &LOOKS_LIKE_MANIFEST } else { &LOOKS_LIKE_POLICY };
            UnreadableFile { problem, may_hold_guard: changed.any(|it| hint.is_match(it)) }
        };
        let mut sections = Vec::new();
        for (range, first_line) in split_sections(&text) {
            let section = match known.get(&text[range.clone()]) {
                Some(section) => section.moved_to(first_line),
                None => ManifestSection::parse(&text[range.clone()], at(first_line), catalog)
                    .map_err(to_failure)?,
            };
            sections.push((range, section));
        }
        Ok(Self { text, sections })
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.sections.iter().flat_map(|(_, section)| &section.entries)
    }

    /// The errors of the documents that cannot be identified as a particular object.
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.sections.iter().flat_map(|(_, section)| &section.problems)
    }

    pub fn ignored_kinds(&self) -> impl Iterator<Item = &String> {
        self.sections.iter().flat_map(|(_, section)| &section.ignored_kinds)
    }
}

/// Splits `text` wherever a line can only be the start of a document. Returns the byte range and the
/// first line number of each section.
fn split_sections(text: &str) -> Vec<(Range<usize>, u64)> {
    let (mut sections, mut at) = (vec![(0..0, 1)], 0);
    let (mut has_directive, mut follows_json) = (false, false);
    for (whole_line, number) in text.split_inclusive('\n').zip(1..) {
        // Files that were joined with `cat` may each start with a byte order mark.
        let line = whole_line.strip_prefix('\u{feff}').unwrap_or(whole_line);
        let has_mark = line.len() < whole_line.len();
        let is_marker = line
            .strip_prefix("---")
            .is_some_and(|it| it.is_empty() || it.starts_with(char::is_whitespace));
        // A `%YAML` directive belongs to the document whose `---` follows it.
        let starts_yaml = is_marker && !std::mem::take(&mut has_directive);
        // `jq` prints JSON values one after another, with no `---` between them.
        let starts_json = follows_json && line.starts_with(['{', '[']);
        if starts_yaml || starts_json || has_mark {
            sections.push((at..at, number));
        }
        has_directive |= line.starts_with('%');
        if let Some(last) = line.trim_ascii_end().bytes().last() {
            follows_json = matches!(last, b'}' | b']');
        }
        at += whole_line.len();
        sections.last_mut().into_iter().for_each(|(range, _)| range.end = at);
    }
    sections
}

impl ManifestSection {
    fn parse(text: &str, start: Origin, catalog: &Catalog) -> Result<Self, Problem> {
        let at = |line: u64| Origin { line: start.line + line.saturating_sub(1), ..start.clone() };
        let problem = |origin, mut message: String| {
            if MISPLACED_NO_BREAK_SPACE.is_match(text) {
                message += "; the document has no-break spaces (U+00A0) where YAML needs spaces";
            }
            Problem::error(origin, message)
        };
        let documents = documents(text).map_err(|(line, message)| problem(at(line), message))?;
        // Line numbers of fields are computed lazily: only errors and the items of a List need
        // them.
        let lines = LazyCell::new(|| yaml::<LineNumbers>(text).unwrap_or_default());

        let mut section = Self { first_line: start.line, ..Self::default() };
        for (index, (first_line, document)) in documents.into_iter().enumerate() {
            for (root, object) in objects(document, Vec::new()) {
                let locate = |path: &[_]| {
                    let is_top = root.is_empty() && path.is_empty();
                    let found = (!is_top).then(|| lines.get(index)?.find(root.iter().chain(path)));
                    at(found.flatten().unwrap_or(first_line))
                };
                match catalog.decode(object, locate(&[])) {
                    Decoded::Valid(entry) => section.entries.push(Arc::new(entry)),
                    Decoded::Ignored(kind) => section.ignored_kinds.push(kind),
                    Decoded::Unknown(why, fallback) => {
                        section.problems.push(problem(locate(&why.path), why.to_string()));
                        section.entries.extend(fallback.map(Arc::new));
                    }
                    Decoded::Invalid(entry, why) => {
                        let error = Some(Arc::new(problem(locate(&why.path), why.to_string())));
                        section.entries.push(Arc::new(Entry { error, ..entry }));
                    }
                }
            }
        }
        Ok(section)
    }

    /// A copy of this section with its line numbers shifted so that it starts at `first_line`.
    fn moved_to(&self, first_line: u64) -> Self {
        let mut section = Self { first_line, ..self.clone() };
        if first_line != self.first_line {
            let shift =
                |origin: &mut Origin| origin.line = origin.line + first_line - self.first_line;
            section.problems.iter_mut().for_each(|problem| shift(&mut problem.origin));
            for entry in section.entries.iter_mut().map(Arc::make_mut) {
                shift(&mut entry.origin);
                entry.error.iter_mut().for_each(|error| shift(&mut Arc::make_mut(error).origin));
            }
        }
        section
    }
}

/// A path into a document. Each step is a mapping key (`Ok`) or a sequence index (`Err`).
type FieldPath = Vec<Result<String, usize>>;

/// Returns the objects in a document, each with its path. Lists and arrays are flattened.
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
