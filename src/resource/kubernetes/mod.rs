//! Kubernetes' built-in kinds, with only the fields that a gateway needs.
//!
//! [`service`] has the kinds that describe backends, [`secret`] those that hold certificates, and
//! [`namespace`] has Namespace and label selectors.

mod namespace;
mod secret;
mod service;

pub(crate) use namespace::{LabelSelector, Namespace, Requirement};
pub use secret::ConfigMap;
pub(crate) use secret::{ClusterTrustBundle, Secret};
pub(crate) use service::{Address, EndpointSlice, Pod, Service, Transport};

/// The API groups that Chancery reads and that an API server serves without any CRD.
pub(crate) const BUILT_IN_GROUPS: [&str; 4] =
    ["", "discovery.k8s.io", "certificates.k8s.io", "networking.k8s.io"];

/// The core kinds that Chancery does not read. A core kind that is neither listed here nor
/// registered is reported as a misspelling.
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
