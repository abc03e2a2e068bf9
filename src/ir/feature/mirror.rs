//! Copies of requests, whose answers are thrown away.

use super::{FeatureType, Guards, Stage};
use crate::ir::{Name, phrases};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mirror {
    pub backend: Name,
    pub per_million: u32,
}

impl FeatureType for Mirror {
    fn stage(&self) -> Stage {
        Stage::Mirror
    }

    fn guards(&self) -> Guards {
        Guards::Nothing
    }

    fn backends(&self) -> Vec<&Name> {
        vec![&self.backend]
    }

    fn describe(&self) -> String {
        format!(
            "{}{}",
            phrases::backend(&self.backend),
            phrases::percent(self.per_million, 1_000_000)
        )
    }
}
