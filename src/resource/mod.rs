//! Keys, kinds, decoding and defaults: the edge where foreign documents become our types.
//!
//! No API server stands in front of a file, so the types here carry the CRDs' defaults and
//! validation. A value that decodes is one that a cluster would have admitted.

pub(crate) mod address;
pub(crate) mod api;
pub(crate) mod best_effort;
mod catalog;
pub(crate) mod chancery;
#[cfg(test)]
mod crds;
mod descriptor;
pub(crate) mod edge;
pub(crate) mod envoy_gateway;
pub(crate) mod field;
pub(crate) mod gateway_api;
pub(crate) mod ingress;
mod invalid;
mod key;
pub(crate) mod kubernetes;
mod object;
pub(crate) mod observed;
#[cfg(test)]
mod schema;
pub(crate) mod targets;
pub(crate) mod yaml;

use std::fmt::Debug;

pub(crate) use catalog::{Catalog, Decoded, KnownKind, OUR_GROUPS};
pub(crate) use descriptor::{Descriptor, Role, Section, StatusShape, with_crd};
pub(crate) use invalid::{Invalid, Reading, decode};
pub use key::{Key, Kind};
pub(crate) use key::{Name, Seniority, shared, shared_text};
pub use object::Object;
pub(crate) use object::{Entry, Labels, Origin, Problem, Severity};
use serde::de::DeserializeOwned;
use serde_json::Value;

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

    /// Whether its `spec` can ask for guards, as with a field of the type
    /// [`TrafficSettings`](crate::TrafficSettings). An invalid object then gets 500 for the
    /// `hostnames` that it has under its `parentRefs`, which would otherwise be served unchecked.
    const MAY_GUARD: bool = false;

    #[doc(hidden)]
    const BODY: Body = Body::Spec;

    #[doc(hidden)]
    const DESCRIPTOR: Descriptor = Descriptor::CUSTOM;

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

    /// What a policy's `sectionName` can name, unless only the kind's transformer can tell.
    #[doc(hidden)]
    fn sections(&self) -> Option<Vec<Section>> {
        None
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
