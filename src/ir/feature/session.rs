//! Session persistence.

use std::time::Duration;

use super::{FeatureType, Guards, Stage};
use crate::ir::Name;

/// How a client is tied to one endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Session {
    Cookie { name: Name, path: Name, lifetime: Option<Duration> },
    Header(Name),
}

impl FeatureType for Session {
    fn stage(&self) -> Stage {
        Stage::Session
    }

    fn guards(&self) -> Guards {
        Guards::Nothing
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        match self {
            Self::Cookie { name, .. } => format!("by the cookie {name}"),
            Self::Header(name) => format!("by the header {name}"),
        }
    }
}
