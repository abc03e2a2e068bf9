//! Kubernetes' built-in kinds, cut down to what a gateway needs of them.

mod namespace;
mod secret;
mod service;

pub(crate) use namespace::{LabelSelector, Namespace, Requirement};
pub use secret::ConfigMap;
pub(crate) use secret::{ClusterTrustBundle, Secret};
pub(crate) use service::{Address, EndpointSlice, Pod, Service, Transport};

/// The groups of our kinds that an API server has without any CRD.
pub(crate) const BUILT_IN_GROUPS: [&str; 4] =
    ["", "discovery.k8s.io", "certificates.k8s.io", "networking.k8s.io"];

/// The rest of the core group. A core kind that is neither here nor ours is a misspelling.
pub(super) const OTHER_CORE_KINDS: [&str; 12] = [
    "Binding",
    "ComponentStatus",
    "Endpoints",
    "Event",
    "LimitRange",
    "Node",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "PodTemplate",
    "ReplicationController",
    "ResourceQuota",
    "ServiceAccount",
];
