//! Decoding with errors that name the offending field.
//!
//! [`decode`] is strict and returns an [`Invalid`]. A [`Decoder`] can also skip harmless unknown
//! fields, which WSO2 manifests need.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

/// A validation error: the path of a field, and what is wrong with it.
#[derive(Clone, Debug)]
pub struct Invalid {
    /// The path from the top of the document: `Ok` for a map key, `Err` for a list index.
    pub(crate) path: Vec<Result<String, usize>>,
    pub(crate) cause: String,
}

impl Invalid {
    pub(crate) fn at(path: &[&str], cause: impl Into<String>) -> Self {
        Self { path: path.iter().map(|&key| Ok(key.to_owned())).collect(), cause: cause.into() }
    }

    /// The path as text, such as `spec.rules[0].name`.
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

/// Decodes `value`. `root` is the path of `value` in its document, and prefixes the path in errors.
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

/// Decodes the parts of one document, and records the unknown fields that it ignored.
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    /// Whether the unknown fields in [`Self::DESCRIPTIVE_FIELDS`] are ignored. It is set for WSO2
    /// manifests, because WSO2's own gateway ignores all unknown fields.
    pub(crate) is_lenient: bool,
    /// The paths of the fields that were ignored.
    pub(crate) ignored: Vec<String>,
}

impl Decoder {
    /// Fields that are only documentation. Any other unknown field may be a misspelt guard.
    const DESCRIPTIVE_FIELDS: [&str; 13] = [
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
    /// The limit on ignored fields. Each one costs another decoding of the whole value.
    const MAX_IGNORED_FIELDS: usize = 256;

    /// Whether the unknown field `name` can be ignored. In `metadata`, a scalar is never a guard,
    /// so any is ignored unless it may be a misspelt `namespace`.
    pub(super) fn can_ignore(&self, root: &[&str], name: &str, value: &Value) -> bool {
        let is_note = root == ["metadata"]
            && !value.is_array()
            && !value.is_object()
            && !super::best_effort::is_same_or_misspelt(name, "namespace");
        self.is_lenient && (is_note || Self::DESCRIPTIVE_FIELDS.contains(&name))
    }

    /// Decodes `value`. In lenient mode, ignorable unknown fields are removed from `value` first.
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
                        && self.ignored.len() < Self::MAX_IGNORED_FIELDS =>
                {
                    it
                }
                outcome => return outcome,
            };
            let [parent @ .., Ok(field)] = &invalid.path[root.len()..] else { return Err(invalid) };
            let fields = Invalid::find(parent, value).and_then(Value::as_object_mut);
            let fields = fields
                .filter(|it| it.get(field).is_some_and(|it| self.can_ignore(root, field, it)));
            match fields.and_then(|it| it.remove(field)) {
                Some(_) => self.ignored.push(invalid.field()),
                None => return Err(invalid),
            }
        }
    }
}
