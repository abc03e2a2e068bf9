//! Compression of responses.

use super::{FeatureType, GuardScope, Properties, Stage};

/// A content encoding that clients may ask for. A rule has one feature for each encoding it offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Compression {
    Gzip,
    Brotli,
    Zstd,
}

impl FeatureType for Compression {
    fn properties(&self) -> Properties<'_> {
        Properties {
            stage: Stage::Compression,
            guard_scope: GuardScope::Nothing,
            backends: Vec::new(),
        }
    }

    fn describe(&self) -> String {
        let encoding = match self {
            Self::Gzip => "gzip",
            Self::Brotli => "br",
            Self::Zstd => "zstd",
        };
        format!("compresses responses with {encoding}, if the client accepts it")
    }
}
