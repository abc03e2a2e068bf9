//! Who may pass, by the client's address.

use ipnet::IpNet;

use super::{FeatureType, Guards, Stage};
use crate::ir::{Name, words};

/// The client must be in none of `deny`, and in one of `allow` if that is set.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Addresses {
    pub allow: Option<Vec<IpNet>>,
    pub deny: Vec<IpNet>,
}

impl FeatureType for Addresses {
    fn stage(&self) -> Stage {
        Stage::Addresses
    }

    fn guards(&self) -> Guards {
        Guards::Connections
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        let allow = self.allow.iter().map(|it| format!("in [{}]", words::list(it)));
        let deny = (!self.deny.is_empty()).then(|| format!("not in [{}]", words::list(&self.deny)));
        format!("the client's address must be {}", words::list(allow.chain(deny)))
    }
}
