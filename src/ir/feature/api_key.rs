//! API key authentication.

use super::{FeatureType, GuardScope, Properties, Stage};
use crate::ir::{Name, phrases};

/// The value of `header` must be one of `keys`, with or without a `Bearer` prefix.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ApiKey {
    pub header: Name,
    pub keys: Vec<ApiKeyValue>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ApiKeyValue {
    pub value: Name,
    pub expires: Option<jiff::Timestamp>,
}

impl FeatureType for ApiKey {
    fn properties(&self) -> Properties<'_> {
        Properties { stage: Stage::Step, guard_scope: GuardScope::Requests, backends: Vec::new() }
    }

    fn describe(&self) -> String {
        let keys = phrases::count(self.keys.len(), "key");
        format!("requires an API key in the {} header ({keys} configured)", self.header)
    }
}
