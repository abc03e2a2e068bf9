//! Finds the line number of a field in a YAML document, for use in error messages.
//!
//! Deserializing a document as [`LineNumbers`] discards its values and keeps only their positions.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;

/// The children of a YAML node. Each has its mapping key (`Ok`) or sequence index (`Err`), its line
/// number, and its own children.
#[derive(Default)]
pub(super) struct LineNumbers(Vec<(Result<String, usize>, u64, LineNumbers)>);

impl LineNumbers {
    /// The line of the deepest part of `path` that exists.
    pub fn find<'p>(
        &self,
        path: impl IntoIterator<Item = &'p Result<String, usize>>,
    ) -> Option<u64> {
        let (mut node, mut found) = (self, None);
        for step in path {
            // Index directly instead of searching, because a List may have very many items.
            let child = match step {
                Err(index) => node.0.get(*index),
                Ok(_) => node.0.iter().find(|(key, ..)| key == step),
            };
            let Some((_, line, children)) = child else { break };
            (node, found) = (children, Some(*line));
        }
        found
    }
}

impl<'de> Deserialize<'de> for LineNumbers {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::default())
    }
}

macro_rules! leaves {
    ($($visit:ident($($value:ty)?)),+) => {$(
        fn $visit<E: Error>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for LineNumbers {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    leaves!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_unit(),
        visit_none()
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.push((Err(self.0.len()), item.referenced.line(), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = fields.next_entry::<Spanned<String>, Self>()? {
            self.0.push((Ok(key.value), key.referenced.line(), value));
        }
        Ok(self)
    }
}
