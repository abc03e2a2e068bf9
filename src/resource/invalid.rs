//! Decoding that says where it went wrong.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

/// What is wrong with one field of a document.
#[derive(Clone, Debug)]
pub struct Invalid {
    /// Keys and list indices, from the top of the document.
    pub(crate) path: Vec<Result<String, usize>>,
    pub(crate) cause: String,
}

impl Invalid {
    pub(crate) fn at(path: &[&str], cause: impl Into<String>) -> Self {
        Self { path: path.iter().map(|&key| Ok(key.to_owned())).collect(), cause: cause.into() }
    }

    /// Such as `spec.rules[0].name`.
    pub(crate) fn field(&self) -> String {
        let steps = self.path.iter().map(|step| match step {
            Ok(key) => format!(".{key}"),
            Err(index) => format!("[{index}]"),
        });
        steps.collect::<String>().trim_start_matches('.').into()
    }

    /// The part of `value` that `path` leads to.
    pub(crate) fn find<'v>(
        path: &[Result<String, usize>],
        value: &'v mut Value,
    ) -> Option<&'v mut Value> {
        path.iter().try_fold(value, |value, step| match step {
            Ok(key) => value.get_mut(key),
            Err(index) => value.get_mut(index),
        })
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.field(), if self.path.is_empty() { "" } else { ": " }, self.cause)
    }
}

/// Decodes `value`, which stands at `root` in its document.
pub(crate) fn decode<T: DeserializeOwned>(root: &[&str], value: &Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let mut invalid = Invalid::at(root, error.inner().to_string());
        invalid.path.extend(error.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(Err(*index)),
            Segment::Map { key } | Segment::Enum { variant: key } => Some(Ok(key.clone())),
            Segment::Unknown => None,
        }));
        invalid
    })
}

/// How to treat unknown fields, and those that were passed over.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// Whether those in [`Self::HARMLESS`] are passed over. WSO2's own gateway ignores them all.
    pub(crate) is_lenient: bool,
    pub(crate) ignored: Vec<String>,
}

impl Reading {
    /// Fields that only describe. Any other may be a misspelt guard.
    const HARMLESS: [&str; 13] = [
        "contact",
        "deprecated",
        "description",
        "displayName",
        "documentation",
        "examples",
        "externalDocs",
        "license",
        "operationId",
        "owner",
        "summary",
        "tags",
        "title",
    ];
    /// Each costs one more decoding of the whole.
    const MOST_IGNORED: usize = 256;

    /// Whether the unknown field `name` is passed over. Nothing that guards is a single value in
    /// `metadata`.
    pub(super) fn passes_over(&self, root: &[&str], name: &str, value: &Value) -> bool {
        let is_note = root == ["metadata"]
            && !value.is_array()
            && !value.is_object()
            && !super::best_effort::is_near(name, "namespace");
        self.is_lenient && (is_note || Self::HARMLESS.contains(&name))
    }

    /// Decodes `value`. If lenient, it first loses the unknown fields that are harmless.
    pub(crate) fn decode<T: DeserializeOwned>(
        &mut self,
        root: &[&str],
        value: &mut Value,
    ) -> Result<T, Invalid> {
        loop {
            let invalid = match decode(root, value) {
                Err(it)
                    if self.is_lenient
                        && it.cause.starts_with("unknown field")
                        && self.ignored.len() < Self::MOST_IGNORED =>
                {
                    it
                }
                outcome => return outcome,
            };
            let [parent @ .., Ok(field)] = &invalid.path[root.len()..] else { return Err(invalid) };
            let fields = Invalid::find(parent, value).and_then(Value::as_object_mut);
            let fields = fields
                .filter(|it| it.get(field).is_some_and(|it| self.passes_over(root, field, it)));
            match fields.and_then(|it| it.remove(field)) {
                Some(_) => self.ignored.push(invalid.field()),
                None => return Err(invalid),
            }
        }
    }
}
