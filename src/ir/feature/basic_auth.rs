//! HTTP basic authentication.

use super::{FeatureType, GuardScope, Properties, Stage};
use crate::ir::Name;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BasicAuth {
    /// The users and their password hashes, in htpasswd format.
    pub users: Name,
    pub realm: Name,
}

impl FeatureType for BasicAuth {
    fn properties(&self) -> Properties<'_> {
        Properties { stage: Stage::Step, guard_scope: GuardScope::Requests, backends: Vec::new() }
    }

    fn describe(&self) -> String {
        format!("requires basic authentication (realm {:?})", self.realm)
    }
}
