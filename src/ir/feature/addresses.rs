//! Allow and deny lists of client IP addresses.

use ipnet::IpNet;

use super::{FeatureType, GuardScope, Properties, Stage};
use crate::ir::phrases;

/// The client's address must be in no range of `deny`, and in a range of `allow` if that is set.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Addresses {
    pub allow: Option<Vec<IpNet>>,
    pub deny: Vec<IpNet>,
}

impl Addresses {
    /// All denied ranges: `deny`, plus everything outside `allow`.
    pub fn denied_ranges(&self) -> Vec<IpNet> {
        let mut denied = self.deny.clone();
        let Some(allowed) = &self.allow else { return denied };
        let mut undecided = vec![IpNet::V4(Default::default()), IpNet::V6(Default::default())];
        while let Some(network) = undecided.pop() {
            if allowed.iter().any(|it| it.contains(&network)) {
                continue;
            }
            match allowed.iter().any(|it| network.contains(it)) {
                true => undecided
                    .extend(network.subnets(network.prefix_len() + 1).into_iter().flatten()),
                false => denied.push(network),
            }
        }
        denied
    }
}

impl FeatureType for Addresses {
    fn properties(&self) -> Properties<'_> {
        Properties {
            stage: Stage::Addresses,
            guard_scope: GuardScope::Connections,
            backends: Vec::new(),
        }
    }

    fn describe(&self) -> String {
        let allow = self.allow.iter().map(|it| format!("in [{}]", phrases::list(it)));
        let deny =
            (!self.deny.is_empty()).then(|| format!("not in [{}]", phrases::list(&self.deny)));
        format!("the client's address must be {}", phrases::list(allow.chain(deny)))
    }
}
