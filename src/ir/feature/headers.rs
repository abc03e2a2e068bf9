//! Changes to request and response headers, including headers that carry credentials.

use super::{FeatureType, GuardScope, Properties, Stage};
use crate::ir::{Name, phrases};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct HeaderChanges {
    pub set: Vec<(Name, Name)>,
    pub add: Vec<(Name, Name)>,
    pub remove: Vec<Name>,
}

impl HeaderChanges {
    fn describe(&self) -> String {
        let set = self.set.iter().map(|(name, _)| format!("sets {name}"));
        let add = self.add.iter().map(|(name, _)| format!("adds {name}"));
        phrases::list(
            set.chain(add).chain(self.remove.iter().map(|name| format!("removes {name}"))),
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RequestHeaders(pub HeaderChanges);

impl FeatureType for RequestHeaders {
    fn properties(&self) -> Properties<'_> {
        Properties { stage: Stage::Rewrite, guard_scope: GuardScope::Nothing, backends: Vec::new() }
    }

    fn describe(&self) -> String {
        format!("request headers: {}", self.0.describe())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ResponseHeaders(pub HeaderChanges);

impl FeatureType for ResponseHeaders {
    fn properties(&self) -> Properties<'_> {
        Properties { stage: Stage::Rewrite, guard_scope: GuardScope::Nothing, backends: Vec::new() }
    }

    fn describe(&self) -> String {
        format!("response headers: {}", self.0.describe())
    }
}

/// Sets a credential header immediately, so that later checks see it. An LLM proxy uses this to
/// present its key to the checks of its provider.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PresentedCredential {
    pub header: Name,
    pub value: Name,
}

impl FeatureType for PresentedCredential {
    fn properties(&self) -> Properties<'_> {
        Properties { stage: Stage::Step, guard_scope: GuardScope::Nothing, backends: Vec::new() }
    }

    fn describe(&self) -> String {
        format!("request headers: sets {}", self.header)
    }
}

/// Sets a credential header that only the backend sees, after all other changes to the request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct UpstreamCredential {
    pub header: Name,
    pub value: Name,
}

impl FeatureType for UpstreamCredential {
    fn properties(&self) -> Properties<'_> {
        Properties {
            stage: Stage::Credential,
            guard_scope: GuardScope::Nothing,
            backends: Vec::new(),
        }
    }

    fn describe(&self) -> String {
        format!("request headers: sets {}", self.header)
    }
}
