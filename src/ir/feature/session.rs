//! Session persistence.

use std::time::Duration;

use super::{FeatureType, GuardScope, Properties, Stage};
use crate::ir::Name;

/// The cookie or header that keeps a client on the same endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Session {
    Cookie { name: Name, path: Name, lifetime: Option<Duration> },
    Header(Name),
}

impl FeatureType for Session {
    fn properties(&self) -> Properties<'_> {
        Properties { stage: Stage::Session, guard_scope: GuardScope::Nothing, backends: Vec::new() }
    }

    fn describe(&self) -> String {
        match self {
            Self::Cookie { name, .. } => format!("sticky sessions by the cookie {name}"),
            Self::Header(name) => format!("sticky sessions by the header {name}"),
        }
    }
}
