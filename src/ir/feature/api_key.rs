//! API keys.

use super::{FeatureType, Guards, Stage};
use crate::ir::Name;

/// The header must be one of the keys, with or without `Bearer` before it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ApiKey {
    pub header: Name,
    pub keys: Vec<KeyValue>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KeyValue {
    pub value: Name,
    pub expires: Option<jiff::Timestamp>,
}

impl FeatureType for ApiKey {
    fn stage(&self) -> Stage {
        Stage::Step
    }

    fn guards(&self) -> Guards {
        Guards::Requests
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        format!("{} must have an API key (of {})", self.header, self.keys.len())
    }
}
