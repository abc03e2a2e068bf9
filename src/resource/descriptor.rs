//! What is known of a kind beside its fields.
//!
//! The registry, the watches, the chart's CRDs and permissions, and the place of a kind's
//! conditions all follow from its one [`Descriptor`].

use super::Name;

/// Everything about a kind that is not its `spec`.
#[derive(Clone, Copy)]
pub struct Descriptor {
    /// Its name in an API server's paths. Empty if the chart grants nothing for it.
    #[cfg_attr(not(test), expect(dead_code, reason = "a test generates the chart from it"))]
    pub(crate) plural: &'static str,
    pub(crate) role: Role,
    pub(crate) status: StatusShape,
    /// The paths that are kept of an object from a cluster. They pass through lists. That saves
    /// memory, and keeps the fields of a later Kubernetes from being taken for misspellings.
    pub(crate) kept_fields: Option<&'static [&'static str]>,
    /// Likewise its labels. Unset for all.
    pub(crate) kept_labels: Option<&'static [&'static str]>,
    /// The annotations that are read, each with the name under which it stands among the labels.
    pub(crate) annotations: &'static [(&'static str, &'static str)],
    /// Keeps objects of no use from being listed.
    pub(crate) field_selector: Option<&'static str>,
    /// Whether its objects can be looked up by their namespace.
    pub(crate) is_listable: bool,
    /// Whether Chancery creates and deletes objects of this kind.
    #[cfg_attr(not(test), expect(dead_code, reason = "a test generates the chart from it"))]
    pub(crate) is_written: bool,
    /// Set if the chart has its CRD.
    #[cfg(test)]
    pub(crate) schema: Option<fn() -> serde_json::Value>,
}

/// The part that a kind has in serving requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// It has listeners.
    Gateway,
    Route,
    /// It is served as a route is, and has its policies within itself.
    Api,
    Backend,
    /// A policy that can keep requests out, or demand TLS.
    Guard,
    /// A policy that cannot.
    Policy,
    Other,
}

impl Role {
    pub fn is_policy(self) -> bool {
        matches!(self, Self::Guard | Self::Policy)
    }

    /// Whether an object of this role gives requests a way to a backend.
    pub fn exposes(self) -> bool {
        matches!(self, Self::Gateway | Self::Route | Self::Api)
    }

    /// Whether a policy can name it.
    pub fn is_target(self) -> bool {
        self.exposes() || self == Self::Backend
    }
}

/// Where a kind has its conditions.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StatusShape {
    /// Its status is another controller's, or it has none.
    Unwritten,
    Conditions,
    Parents,
    Ancestors,
    Hostnames,
    Verification,
    /// As a route's, and beside them conditions that its transformer names.
    Custom,
}

impl Descriptor {
    /// That of a kind which a user of the library adds.
    pub(crate) const CUSTOM: Self = Self::new("", Role::Route, StatusShape::Custom).listable();

    pub(crate) const fn new(plural: &'static str, role: Role, status: StatusShape) -> Self {
        Self {
            plural,
            role,
            status,
            kept_fields: None,
            kept_labels: None,
            annotations: &[],
            field_selector: None,
            // A policy's selector has to find them.
            is_listable: matches!(role, Role::Backend),
            is_written: false,
            #[cfg(test)]
            schema: None,
        }
    }

    /// A kind that other objects refer to, and whose status is not ours.
    pub(crate) const fn referenced(plural: &'static str) -> Self {
        Self::new(plural, Role::Other, StatusShape::Unwritten)
    }

    pub(crate) const fn keeping(self, fields: &'static [&'static str]) -> Self {
        Self { kept_fields: Some(fields), ..self }
    }

    pub(crate) const fn with_labels(self, labels: &'static [&'static str]) -> Self {
        Self { kept_labels: Some(labels), ..self }
    }

    pub(crate) const fn listable(self) -> Self {
        Self { is_listable: true, ..self }
    }

    /// Those of `all`, an object's annotations, that are read.
    pub(crate) fn annotations_in(
        &self,
        all: &serde_json::Value,
    ) -> impl Iterator<Item = (Name, Name)> {
        self.annotations
            .iter()
            .filter_map(|(written, name)| Some(((*name).into(), all[written].as_str()?.into())))
    }
}

/// The descriptor of a kind whose CRD is generated from the type `$spec`.
macro_rules! with_crd {
    ($spec:ty, $plural:expr, $role:ident, $status:ident) => {{
        use $crate::resource::{Descriptor, Role, StatusShape};
        let descriptor = Descriptor::new($plural, Role::$role, StatusShape::$status);
        #[cfg(test)]
        let descriptor = Descriptor {
            schema: Some($crate::resource::chancery::crds::structural::<$spec>),
            ..descriptor
        };
        descriptor
    }};
}
pub(crate) use with_crd;

/// A listener, a rule or a port: what a policy's `sectionName` can name.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub(crate) name: Option<Name>,
    /// Whether it carries only connections or datagrams.
    pub(crate) is_stream: bool,
}

impl Section {
    pub(crate) fn named(name: impl Into<Name>) -> Self {
        Self { name: Some(name.into()), is_stream: false }
    }
}
