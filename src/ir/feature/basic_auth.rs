//! Basic authentication.

use super::{FeatureType, Guards, Stage};
use crate::ir::Name;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BasicAuth {
    /// In the form of an htpasswd file.
    pub users: Name,
    pub realm: Name,
}

impl FeatureType for BasicAuth {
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
        format!("basic authentication, in the realm {:?}", self.realm)
    }
}
