//! Metadata about a kind: its [`Role`], its [`StatusShape`] and how it is watched.
//!
//! The registry, the Kubernetes watches, the Helm chart's CRDs and RBAC rules, and the location of
//! the kind's status conditions are all derived from its [`Descriptor`].

use super::Name;

/// Everything that Chancery needs to know about a kind, other than the type of its `spec`.
#[derive(Clone, Copy)]
pub struct Descriptor {
    /// The plural resource name in API server paths. Empty if the Helm chart grants no
    /// permissions for the kind.
    #[cfg_attr(not(test), expect(dead_code, reason = "a test generates the chart from it"))]
    pub(crate) plural: &'static str,
    pub(crate) role: Role,
    pub(crate) status: StatusShape,
    /// The paths of the fields to keep when an object is read from a cluster, or `None` for all. A
    /// path applies to each item of a list. Dropping the other fields saves memory, and keeps
    /// fields that a newer Kubernetes adds from being reported as misspellings.
    pub(crate) kept_fields: Option<&'static [&'static str]>,
    /// The labels to keep when an object is read from a cluster, or `None` for all.
    pub(crate) kept_labels: Option<&'static [&'static str]>,
    /// The annotations to read, each with the name under which it is added to the entry's labels.
    pub(crate) annotations: &'static [(&'static str, &'static str)],
    /// A Kubernetes field selector that excludes unneeded objects from lists and watches.
    pub(crate) field_selector: Option<&'static str>,
    /// Whether objects of this kind are indexed by their namespace.
    pub(crate) is_indexed_by_namespace: bool,
    /// Whether Chancery creates and deletes objects of this kind.
    #[cfg_attr(not(test), expect(dead_code, reason = "a test generates the chart from it"))]
    pub(crate) is_created_by_chancery: bool,
    /// Generates the OpenAPI schema of the `spec`. Set if the Helm chart ships the kind's CRD.
    #[cfg(test)]
    pub(crate) schema: Option<fn() -> serde_json::Value>,
}

/// The role that a kind has in serving requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// A kind with listeners: Gateway or ListenerSet.
    Gateway,
    Route,
    /// An API management kind, such as RestApi. It is served like a route, and its policies are
    /// inline in its `spec`.
    Api,
    Backend,
    /// A policy that can deny requests or require TLS, and so must fail closed.
    Guard,
    /// A policy that is never a guard.
    Policy,
    Other,
}

impl Role {
    pub fn is_policy(self) -> bool {
        matches!(self, Self::Guard | Self::Policy)
    }

    /// Whether an object of this role lets requests reach a backend.
    pub fn exposes_backends(self) -> bool {
        matches!(self, Self::Gateway | Self::Route | Self::Api)
    }

    /// Whether a policy can target an object of this role.
    pub fn is_policy_target(self) -> bool {
        self.exposes_backends() || self == Self::Backend
    }
}

/// Where a kind has its conditions within `status`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StatusShape {
    /// Chancery writes no status: the kind has none, or another controller owns it.
    Unwritten,
    /// `status.conditions`.
    Conditions,
    /// `status.parents`, as in a route.
    Parents,
    /// `status.ancestors`, as in a policy.
    Ancestors,
    /// The status of an HTTPProxy, which also has conditions for each hostname.
    Hostnames,
    /// The status of a Domain, which also describes its verification.
    Verification,
    /// `status.parents` as in a route, plus the conditions that a custom kind's transformer sets.
    Custom,
}

impl Descriptor {
    /// The descriptor of every custom kind (one that a library user adds).
    pub(crate) const CUSTOM: Self =
        Self::new("", Role::Route, StatusShape::Custom).indexed_by_namespace();

    pub(crate) const fn new(plural: &'static str, role: Role, status: StatusShape) -> Self {
        Self {
            plural,
            role,
            status,
            kept_fields: None,
            kept_labels: None,
            annotations: &[],
            field_selector: None,
            // Policies find backends by label selector, which needs the namespace index.
            is_indexed_by_namespace: matches!(role, Role::Backend),
            is_created_by_chancery: false,
            #[cfg(test)]
            schema: None,
        }
    }

    /// Describes a kind that other objects reference, and whose status Chancery does not write.
    pub(crate) const fn referenced(plural: &'static str) -> Self {
        Self::new(plural, Role::Other, StatusShape::Unwritten)
    }

    pub(crate) const fn with_kept_fields(self, fields: &'static [&'static str]) -> Self {
        Self { kept_fields: Some(fields), ..self }
    }

    pub(crate) const fn with_kept_labels(self, labels: &'static [&'static str]) -> Self {
        Self { kept_labels: Some(labels), ..self }
    }

    pub(crate) const fn indexed_by_namespace(self) -> Self {
        Self { is_indexed_by_namespace: true, ..self }
    }

    /// Picks the annotations that this kind reads from `all`, and returns them as labels.
    pub(crate) fn annotations_in(
        &self,
        all: &serde_json::Value,
    ) -> impl Iterator<Item = (Name, Name)> {
        self.annotations.iter().filter_map(|(annotation, name)| {
            Some(((*name).into(), all[annotation].as_str()?.into()))
        })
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

/// A part of an object that a policy's `sectionName` can reference: a listener, a rule or a port.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub(crate) name: Option<Name>,
    /// Whether the section carries TLS, TCP or UDP traffic rather than HTTP requests.
    pub(crate) is_stream: bool,
}

impl Section {
    pub(crate) fn named(name: impl Into<Name>) -> Self {
        Self { name: Some(name.into()), is_stream: false }
    }
}
