//! Cross-origin resource sharing.

use super::{FeatureType, Guards, Stage};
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
    fn stage(&self) -> Stage {
        Stage::Cors
    }

    fn guards(&self) -> Guards {
        Guards::Nothing
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        let origins = Vec::from_iter(self.origins.iter().map(phrases::value));
        format!("allows an origin that {}", origins.join(", or "))
    }
}
