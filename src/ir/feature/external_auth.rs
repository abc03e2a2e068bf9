//! External authorization (`ext_authz`): a server decides whether each request is allowed.

use super::{FeatureType, GuardScope, Properties, Stage};
use crate::ir::{Name, phrases};

/// The maximum number of [`ExternalAuth`] checks on a listener, and on a rule together with any one
/// of its backends.
pub(crate) const MAX_EXTERNAL_AUTH_CHECKS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ExternalAuth {
    pub backend: Name,
    pub protocol: AuthProtocol,
    /// The request headers that are sent to the server. If empty, the protocol's default applies.
    pub headers: Vec<Name>,
    /// If not zero, the body is sent to the server, and a body of more bytes than this is rejected.
    pub body_limit: u32,
    /// Whether to allow paths that the server and the backend might interpret differently, such as
    /// those with `;`, `//` or `%2F`.
    pub allows_ambiguous_paths: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AuthProtocol {
    Grpc,
    Http {
        path_prefix: Name,
        /// The headers of the server's response that are passed to the backend. If empty, all are.
        upstream_headers: Vec<Name>,
    },
}

impl FeatureType for ExternalAuth {
    fn properties(&self) -> Properties<'_> {
        Properties {
            stage: Stage::Step,
            guard_scope: GuardScope::Requests,
            backends: vec![&self.backend],
        }
    }

    fn describe(&self) -> String {
        format!("requires external authorization by {}", phrases::backend_name(&self.backend))
    }
}
