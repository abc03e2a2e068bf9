//! Request mirroring: copies of requests go to another backend, whose responses are discarded.

use super::{FeatureType, GuardScope, Properties, Stage};
use crate::ir::{Name, phrases};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mirror {
    pub backend: Name,
    pub per_million: u32,
}

impl FeatureType for Mirror {
    fn properties(&self) -> Properties<'_> {
        Properties {
            stage: Stage::Mirror,
            guard_scope: GuardScope::Nothing,
            backends: vec![&self.backend],
        }
    }

    fn describe(&self) -> String {
        format!(
            "copies requests to {}{}",
            phrases::backend_name(&self.backend),
            phrases::percent_suffix(self.per_million, 1_000_000)
        )
    }
}
