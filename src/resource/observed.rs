//! What providers find out, as objects that transformers can read. No user can write one.

use std::{collections::BTreeSet, net::IpAddr};

use serde::Deserialize;

use super::{Key, Kind, Name, Resource};

macro_rules! observed {
    ($($name:ident),+) => {$(
        impl Resource for $name {
            const KIND: Kind = Kind::new(GROUP, stringify!($name));
            const VERSIONS: &'static [&'static str] = &[];
        }
    )+};
}

pub(crate) const GROUP: &str = "observed.chancery.dev";

observed!(ProxyService, ProxyFailure, Releases);

/// The addresses of the Service of this name, which is in front of a fleet.
#[derive(Debug, Default, Deserialize)]
pub(crate) struct ProxyService {
    pub in_cluster: Vec<IpAddr>,
    /// The addresses and hostnames of its load balancer.
    pub outside: Vec<String>,
}

/// Why a fleet's objects of this name cannot be made.
#[derive(Debug, Deserialize)]
pub(crate) struct ProxyFailure(pub String);

/// The Gateway API releases that the cluster's CRDs come from.
#[derive(Debug, Deserialize)]
pub(crate) struct Releases(pub BTreeSet<String>);

impl Releases {
    pub fn key() -> Key {
        Key::cluster_scoped(Self::KIND, &Name::default())
    }
}
