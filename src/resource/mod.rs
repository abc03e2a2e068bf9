//! The kinds of objects that Chancery reads, and how YAML or JSON documents are decoded into them.
//!
//! Each kind is a type that implements [`Resource`], in the module for its API: [`gateway_api`],
//! [`kubernetes`], [`ingress`], [`envoy_gateway`], or Chancery's own [`chancery`], [`api`] and
//! [`edge`]. The [`Catalog`] decodes a document into an [`Entry`], which is identified by a
//! [`Key`]. Transformers see an entry as a typed [`Object`].
//!
//! No API server validates objects that come from files, so these types apply the CRDs' defaults
//! and validation themselves, with the field types of [`field`] and [`address`]. A value that
//! decodes is one that a cluster would have admitted. From an invalid document, [`best_effort`]
//! and [`targets`] recover enough to make its guards fail closed.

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
pub(crate) use invalid::{Decoder, Invalid, decode};
pub(crate) use key::{CreationOrder, Name, intern, intern_any_length};
pub use key::{Key, Kind};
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

    /// Whether the `spec` can configure guards, for example with a field of the type
    /// [`TrafficSettings`](crate::TrafficSettings). If so, an invalid object fails closed: requests
    /// for its `hostnames` on its `parentRefs` get a 500 response, so that no other route serves
    /// them without the guards.
    const MAY_GUARD: bool = false;

    /// The part of the document that this type is decoded from.
    #[doc(hidden)]
    const BODY: Body = Body::Spec;

    /// How the kind is watched, which role it has and where its status conditions go.
    #[doc(hidden)]
    const DESCRIPTOR: Descriptor = Descriptor::CUSTOM;

    /// Decodes the part of the document that [`Self::BODY`] selects.
    #[doc(hidden)]
    fn read(body: &Value, _decoder: &mut Decoder) -> Result<Self, Invalid> {
        decode(if Self::BODY == Body::Spec { &["spec"] } else { &[] }, body)
    }

    /// Rewrites fields that earlier releases of the same API version named differently. It runs
    /// before decoding.
    #[doc(hidden)]
    fn upgrade(_body: &mut Value) {}

    /// Runs the validation that depends on the object's API version.
    #[doc(hidden)]
    fn check_version(&self, _version: &str) -> Result<(), String> {
        Ok(())
    }

    /// The keys under which this object is indexed, so that transformers can look it up. For
    /// example, an EndpointSlice is indexed under the key of its Service.
    #[doc(hidden)]
    fn index_keys(_object: Object<'_, Self>) -> Vec<Key> {
        Vec::new()
    }

    /// The sections that a policy's `sectionName` can reference. `None` if only the kind's
    /// transformer knows them.
    #[doc(hidden)]
    fn sections(&self) -> Option<Vec<Section>> {
        None
    }

    /// Recovers the parts of an invalid object that are still needed: the parents to report its
    /// status for, or the requests that must fail closed.
    #[doc(hidden)]
    fn decode_best_effort(_body: &Value) -> Option<Self> {
        None
    }
}

/// The part of a document that a [`Resource`] is decoded from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Body {
    /// `spec`.
    Spec,
    /// All top-level fields except `apiVersion`, `kind` and `metadata`.
    TopLevel,
}
