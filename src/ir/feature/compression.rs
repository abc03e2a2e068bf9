//! Compression of responses.

use super::{FeatureType, Guards, Stage};
use crate::ir::Name;

/// One encoding that a client may ask for. A route has a feature for each that it offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Compression {
    Gzip,
    Brotli,
    Zstd,
}

impl FeatureType for Compression {
    fn stage(&self) -> Stage {
        Stage::Compression
    }

    fn guards(&self) -> Guards {
        Guards::Nothing
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        let encoding = match self {
            Self::Gzip => "gzip",
            Self::Brotli => "br",
            Self::Zstd => "zstd",
        };
        format!("with {encoding}, if the client accepts that")
    }
}
