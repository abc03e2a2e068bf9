//! Who may pass, by the client's address.

use ipnet::IpNet;

use super::{FeatureType, Guards, Stage};
use crate::ir::{Name, phrases};

/// The client must be in none of `deny`, and in one of `allow` if that is set.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Addresses {
    pub allow: Option<Vec<IpNet>>,
    pub deny: Vec<IpNet>,
}

impl Addresses {
    /// All that it keeps out.
    pub fn barred(&self) -> Vec<IpNet> {
        let mut barred = self.deny.clone();
        let Some(allowed) = &self.allow else { return barred };
        let mut undecided = vec![IpNet::V4(Default::default()), IpNet::V6(Default::default())];
        while let Some(network) = undecided.pop() {
            if allowed.iter().any(|it| it.contains(&network)) {
                continue;
            }
            match allowed.iter().any(|it| network.contains(it)) {
                true => undecided
                    .extend(network.subnets(network.prefix_len() + 1).into_iter().flatten()),
                false => barred.push(network),
            }
        }
        barred
    }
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
        let allow = self.allow.iter().map(|it| format!("in [{}]", phrases::list(it)));
        let deny =
            (!self.deny.is_empty()).then(|| format!("not in [{}]", phrases::list(&self.deny)));
        format!("the client's address must be {}", phrases::list(allow.chain(deny)))
    }
}
