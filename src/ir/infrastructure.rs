//! The proxies that a fleet needs, where something runs them.

use std::{collections::BTreeMap, net::IpAddr};

use super::{Name, Port};
use crate::resource::{Key, chancery::ServiceSettings};

/// The TCP port on which a proxy that we run answers its probes.
pub(crate) const PROBE_PORT: u16 = 19001;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Proxies {
    pub fleet: Name,
    pub namespace: Name,
    /// The name of its objects.
    pub name: Name,
    /// That of its Gateway, to which its credentials are tied. Unset for merged Gateways.
    pub gateway_uid: Option<Name>,
    /// Without one, whatever exists stays as it is, and nothing is made.
    pub plan: Option<Plan>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Plan {
    pub owner: Key,
    pub owner_uid: Name,
    pub labels: BTreeMap<Name, Name>,
    pub annotations: BTreeMap<Name, Name>,
    /// Unset if users bring their own proxies, which need only credentials.
    pub workload: Option<Workload>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Workload {
    pub replicas: u32,
    pub image: Option<Name>,
    pub requests: BTreeMap<Name, Name>,
    pub limits: BTreeMap<Name, Name>,
    pub ports: Vec<Port>,
    pub metrics_port: Option<u16>,
    pub entrances: Vec<Entrance>,
    pub service: ServiceSettings,
}

/// One address in front of the proxies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Entrance {
    pub name: Name,
    pub reach: Reach,
    /// Unset if any will do.
    pub address: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reach {
    Cluster,
    /// From within the cluster, and on a port of each node.
    Nodes,
    LoadBalancer,
}

impl Reach {
    /// The word that stands for it in the name of a Service. It must never change.
    pub fn in_name(self) -> &'static str {
        match self {
            Self::Cluster => "Cluster",
            Self::Nodes => "Nodes",
            Self::LoadBalancer => "LoadBalancer",
        }
    }
}
