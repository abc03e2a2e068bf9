//! A limit on the size of a request's body.

use super::{FeatureType, Guards, Stage};
use crate::ir::Name;

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BodyLimit(pub u64);

impl FeatureType for BodyLimit {
    fn stage(&self) -> Stage {
        Stage::BodyLimit
    }

    fn guards(&self) -> Guards {
        Guards::Requests
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        format!("a body of at most {} bytes", self.0)
    }
}
