//! Prunes a status to what the installed CRD allows, using its [`StatusSchema`].
//!
//! The API server drops fields that are not in the schema. Without pruning, the desired status
//! would never equal the stored one, and Chancery would keep rewriting it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// The parts of a CRD's OpenAPI schema that limit which fields and sizes a status can have.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct StatusSchema {
    properties: BTreeMap<String, StatusSchema>,
    items: Option<Box<StatusSchema>>,
    max_items: Option<usize>,
    max_length: Option<usize>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    is_open: bool,
}

impl StatusSchema {
    /// Removes unknown fields from `value`, and truncates arrays and strings that are too long.
    pub fn prune(&self, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.retain(|name, value| {
                self.properties.get(name).map(|schema| schema.prune(value)).is_some()
                    || self.is_open
            }),
            Value::Array(items) => {
                items.truncate(self.max_items.unwrap_or(usize::MAX));
                self.items
                    .iter()
                    .for_each(|schema| items.iter_mut().for_each(|item| schema.prune(item)));
            }
            Value::String(text) => {
                let end = self.max_length.and_then(|limit| text.char_indices().nth(limit));
                text.truncate(end.map_or(text.len(), |(at, _)| at));
            }
            _ => {}
        }
    }
}
