//! What a CRD has room for. An API server drops other fields, which would then never agree.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Shape {
    properties: BTreeMap<String, Shape>,
    items: Option<Box<Shape>>,
    max_items: Option<usize>,
    max_length: Option<usize>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    is_open: bool,
}

impl Shape {
    /// Cuts `value` down to fit.
    pub fn fit(&self, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.retain(|name, value| {
                self.properties.get(name).map(|shape| shape.fit(value)).is_some() || self.is_open
            }),
            Value::Array(items) => {
                items.truncate(self.max_items.unwrap_or(usize::MAX));
                self.items
                    .iter()
                    .for_each(|shape| items.iter_mut().for_each(|item| shape.fit(item)));
            }
            Value::String(text) => {
                let end = self.max_length.and_then(|limit| text.char_indices().nth(limit));
                text.truncate(end.map_or(text.len(), |(at, _)| at));
            }
            _ => {}
        }
    }
}
