//! Keys, kinds, decoding and defaults: the edge where foreign documents become our types.
//!
//! No API server stands in front of a file, so the types here carry the CRDs' defaults and
//! validation. A value that decodes is one that a cluster would have admitted.

pub(crate) mod address;
pub(crate) mod api;
mod catalog;
pub(crate) mod chancery;
#[cfg(test)]
mod crds;
pub(crate) mod edge;
pub(crate) mod envoy_gateway;
pub(crate) mod field;
pub(crate) mod gateway_api;
mod invalid;
mod key;
pub(crate) mod kubernetes;
mod object;
pub(crate) mod observed;
#[cfg(test)]
mod schema;

use std::fmt::Debug;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use catalog::{Catalog, Decoded, OUR_GROUPS};
pub(crate) use invalid::{Invalid, Reading, decode};
pub use key::{Key, Kind};
pub(crate) use key::{Name, Seniority, shared, shared_text};
pub use object::Object;
pub(crate) use object::{Entry, Labels, Origin, Problem, Severity};

/// The `spec` of a kind of object.
///
/// Derive `Deserialize` with `#[serde(deny_unknown_fields)]`, so that a misspelt field is
/// reported with its file, line and path.
pub trait Resource: DeserializeOwned + Debug + Send + Sync + 'static {
    /// The API group and kind.
    const KIND: Kind;
    /// The API versions that decode into this type, the preferred one first.
    const VERSIONS: &'static [&'static str];
    /// Whether objects of this kind live in a namespace.
    const NAMESPACED: bool = true;

    #[doc(hidden)]
    const BODY: Body = Body::Spec;

    /// Decodes a body.
    #[doc(hidden)]
    fn read(body: &Value, _reading: &mut Reading) -> Result<Self, Invalid> {
        decode(if Self::BODY == Body::Spec { &["spec"] } else { &[] }, body)
    }

    /// Rewrites the fields that earlier releases of the same version spelt differently.
    #[doc(hidden)]
    fn upgrade(_body: &mut Value) {}

    /// Checks what only some versions demand.
    #[doc(hidden)]
    fn check_version(&self, _version: &str) -> Result<(), String> {
        Ok(())
    }

    /// The keys under which others look this object up, such as the Service of an EndpointSlice.
    #[doc(hidden)]
    fn filed_under(_object: Object<'_, Self>) -> Vec<Key> {
        Vec::new()
    }

    /// What still matters of an invalid object: whom to report to, or what must fail closed.
    #[doc(hidden)]
    fn salvage(_body: &Value) -> Option<Self> {
        None
    }
}

/// The part of a document that a [`Resource`] is decoded from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Body {
    /// `spec`.
    Spec,
    /// Everything beside `apiVersion`, `kind` and `metadata`.
    TopLevel,
}

/// Whether a kind is another product's, which we read and whose status we leave to it.
pub(crate) fn is_borrowed(kind: Kind) -> bool {
    [envoy_gateway::GROUP, edge::CERT_MANAGER, edge::ACME].contains(&kind.group)
}
