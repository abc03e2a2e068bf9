//! A limit on the size of a request's body.

use super::{FeatureType, GuardScope, Properties, Stage};

/// The maximum size of a request body, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BodyLimit(pub u64);

impl FeatureType for BodyLimit {
    fn properties(&self) -> Properties<'_> {
        Properties {
            stage: Stage::BodyLimit,
            guard_scope: GuardScope::Requests,
            backends: Vec::new(),
        }
    }

    fn describe(&self) -> String {
        format!("the request body must be at most {} bytes", self.0)
    }
}
