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
    pub(crate) is_lenient: bool,
    pub(crate) ignored: Vec<String>,
}

impl Reading {
    /// Each costs one more decoding of the whole.
    const MOST_IGNORED: usize = 256;

    /// Decodes `value`. If lenient, it first loses its unknown fields.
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
            match Invalid::find(parent, value).and_then(|it| it.as_object_mut()?.remove(field)) {
                Some(_) => self.ignored.push(invalid.field()),
                None => return Err(invalid),
            }
        }
    }
}
