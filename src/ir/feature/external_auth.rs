//! A server that decides who may pass.

use super::{FeatureType, Guards, Stage};
use crate::ir::{Name, phrases};

/// The most [`ExternalAuth`] checks of a listener, and of a rule together with one backend.
pub(crate) const MAX_CHECKS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ExternalAuth {
    pub backend: Name,
    pub protocol: AuthProtocol,
    /// The request headers that the server sees. If empty, the protocol's default.
    pub headers: Vec<Name>,
    /// If it is not zero, the server sees the body, and one with more bytes is refused.
    pub body_limit: u32,
    /// Whether the server may be asked about a path that backends read in several ways.
    pub allows_ambiguous_paths: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AuthProtocol {
    Grpc,
    /// `passed_on` are the headers of its answer that the backend sees; all if empty.
    Http {
        path_prefix: Name,
        passed_on: Vec<Name>,
    },
}

impl FeatureType for ExternalAuth {
    fn stage(&self) -> Stage {
        Stage::Step
    }

    fn guards(&self) -> Guards {
        Guards::Requests
    }

    fn backends(&self) -> Vec<&Name> {
        vec![&self.backend]
    }

    fn describe(&self) -> String {
        format!("{} must allow it", phrases::backend(&self.backend))
    }
}
