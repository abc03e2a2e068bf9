//! Our own kinds, in `chancery.dev/v1alpha1`. Their CRDs are generated from these types, with
//! the comments on their fields as descriptions.

mod backend;
mod backend_policy;
#[cfg(test)]
pub(crate) mod crds;
#[cfg(test)]
mod editors;
mod parameters;
#[cfg(test)]
mod rbac;
mod traffic_policy;

pub(crate) use backend::*;
pub(crate) use backend_policy::*;
pub(crate) use parameters::*;
pub use traffic_policy::TrafficSettings;
pub(crate) use traffic_policy::*;

pub(crate) const GROUP: &str = "chancery.dev";
pub(super) const VERSIONS: &[&str] = &["v1alpha1"];
/// For editors. It is generated, like the CRDs.
pub(crate) const JSON_SCHEMA: &str = include_str!("schema.json");
