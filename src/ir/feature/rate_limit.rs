//! Rate limits that each proxy counts by itself.

use std::time::Duration;

use super::{FeatureType, Guards, Stage};
use crate::ir::{Name, phrases};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RateLimit {
    /// Rules whose limits have one name share a count.
    pub name: Name,
    pub requests: u32,
    pub period: Duration,
    pub per: Counter,
    /// Whether requests are counted before they are authenticated.
    pub is_early: bool,
}

impl FeatureType for RateLimit {
    fn stage(&self) -> Stage {
        if self.is_early { Stage::EarlyLimit } else { Stage::LateLimit }
    }

    fn guards(&self) -> Guards {
        Guards::Requests
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        let per = match &self.per {
            Counter::All => String::new(),
            Counter::ClientAddress => ", for each client address".into(),
            Counter::Header(name) => format!(", for each value of {name}"),
        };
        format!("{} in {:?}{per}", phrases::count(self.requests as usize, "request"), self.period)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Counter {
    All,
    ClientAddress,
    Header(Name),
}

impl Counter {
    /// As it stands in names.
    pub fn key(&self) -> String {
        match self {
            Self::All => "all".into(),
            Self::ClientAddress => "client".into(),
            Self::Header(name) => format!("header/{name}"),
        }
    }
}
