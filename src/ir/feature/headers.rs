//! Changes to headers.

use super::{FeatureType, Guards, Stage};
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
    fn stage(&self) -> Stage {
        Stage::Rewrite
    }

    fn guards(&self) -> Guards {
        Guards::Nothing
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        format!("request headers: {}", self.0.describe())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ResponseHeaders(pub HeaderChanges);

impl FeatureType for ResponseHeaders {
    fn stage(&self) -> Stage {
        Stage::Rewrite
    }

    fn guards(&self) -> Guards {
        Guards::Nothing
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        format!("response headers: {}", self.0.describe())
    }
}

/// Sets a header at once, so that the checks after it see it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PresentedCredential {
    pub header: Name,
    pub value: Name,
}

impl FeatureType for PresentedCredential {
    fn stage(&self) -> Stage {
        Stage::Step
    }

    fn guards(&self) -> Guards {
        Guards::Nothing
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        format!("request headers: sets {}", self.header)
    }
}

/// Sets a header for the backend alone, after all other changes to the request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct UpstreamCredential {
    pub header: Name,
    pub value: Name,
}

impl FeatureType for UpstreamCredential {
    fn stage(&self) -> Stage {
        Stage::Credential
    }

    fn guards(&self) -> Guards {
        Guards::Nothing
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        format!("request headers: sets {}", self.header)
    }
}
