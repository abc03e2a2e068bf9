//! Our own kinds, in `chancery.dev/v1alpha1`. Their CRDs are generated from these types, with
//! the comments on their fields as descriptions.

mod backend;
#[cfg(test)]
mod crds;
mod parameters;

pub(crate) use backend::*;
pub(crate) use parameters::*;

pub(crate) const GROUP: &str = "chancery.dev";
const VERSIONS: &[&str] = &["v1alpha1"];
