//! Cross-origin resource sharing (CORS).

use super::{FeatureType, GuardScope, Properties, Stage};
use crate::ir::{Name, ValueMatch, phrases};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cors {
    pub origins: Vec<ValueMatch>,
    pub methods: Vec<Name>,
    pub headers: Vec<Name>,
    pub exposed: Vec<Name>,
    pub credentials: bool,
    pub max_age_seconds: u32,
}

impl FeatureType for Cors {
    fn properties(&self) -> Properties<'_> {
        Properties { stage: Stage::Cors, guard_scope: GuardScope::Nothing, backends: Vec::new() }
    }

    fn describe(&self) -> String {
        let origins = Vec::from_iter(self.origins.iter().map(phrases::value_match));
        format!("allows cross-origin requests if the origin {}", origins.join(", or "))
    }
}
