//! The Kubernetes objects to provision for a fleet's proxies: see [`ProxyInfrastructure`].

use std::{collections::BTreeMap, net::IpAddr};

use super::{Name, Port};
use crate::resource::{Key, chancery::ServiceSettings};

/// The TCP port on which a proxy that Chancery runs answers health probes.
pub(crate) const HEALTH_PROBE_PORT: u16 = 19001;

/// What Chancery provisions for one fleet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ProxyInfrastructure {
    pub fleet: Name,
    pub namespace: Name,
    /// The name of the provisioned objects.
    pub name: Name,
    /// The UID of the Gateway, to which the proxies' credentials are tied. `None` for merged
    /// Gateways.
    pub gateway_uid: Option<Name>,
    /// With `None`, existing objects are left unchanged and none are created.
    pub plan: Option<ProvisioningPlan>,
}

/// The owner, metadata and workload of the provisioned objects.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ProvisioningPlan {
    pub owner: Key,
    pub owner_uid: Name,
    pub labels: BTreeMap<Name, Name>,
    pub annotations: BTreeMap<Name, Name>,
    /// `None` if users run their own proxies, which need only credentials.
    pub workload: Option<Workload>,
}

/// The Deployment of the proxies, and the Services in front of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Workload {
    pub replicas: u32,
    pub image: Option<Name>,
    pub requests: BTreeMap<Name, Name>,
    pub limits: BTreeMap<Name, Name>,
    pub ports: Vec<Port>,
    pub metrics_port: Option<u16>,
    pub services: Vec<Service>,
    pub service_settings: ServiceSettings,
}

/// A Kubernetes Service, which gives the proxies one address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Service {
    pub name: Name,
    pub service_type: ServiceType,
    /// The requested IP address. `None` accepts any address.
    pub address: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ServiceType {
    ClusterIp,
    /// Reachable from within the cluster, and on a port of each node.
    NodePort,
    LoadBalancer,
}

impl ServiceType {
    /// The text for this type that is hashed into a Service's name. It must never change.
    pub fn hash_input(self) -> &'static str {
        match self {
            Self::ClusterIp => "Cluster",
            Self::NodePort => "Nodes",
            Self::LoadBalancer => "LoadBalancer",
        }
    }
}
