//! How objects are named and ordered.

use std::{fmt, sync::Arc};

use jiff::Timestamp;

/// A string that is cheap to clone.
pub(crate) type Name = Arc<str>;

/// An API group and a kind within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub(crate) group: &'static str,
    pub(crate) name: &'static str,
}

impl Kind {
    /// Names a kind. Kubernetes' core group is `""`.
    pub const fn new(group: &'static str, name: &'static str) -> Self {
        Self { group, name }
    }

    pub(crate) fn is(self, group: &str, name: &str) -> bool {
        self.group == group && self.name == name
    }
}

/// The identity of an object. It prints as `Kind namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub(crate) kind: Kind,
    /// Empty for a cluster-scoped object.
    pub(crate) namespace: Name,
    pub(crate) name: Name,
}

impl Key {
    pub(crate) fn new(kind: Kind, namespace: &Name, name: &Name) -> Self {
        Self { kind, namespace: namespace.clone(), name: name.clone() }
    }

    pub(crate) fn cluster_scoped(kind: Kind, name: &Name) -> Self {
        Self::new(kind, &Name::default(), name)
    }

    /// `namespace/name`, or the name alone if there is no namespace.
    pub(crate) fn path(&self) -> String {
        match &*self.namespace {
            "" => self.name.to_string(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name, self.path())
    }
}

/// Breaks every tie: the older object sorts first, then the lesser `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Seniority {
    created: Timestamp,
    path: Name,
    kind: Kind,
}

impl Seniority {
    /// An object with no creation time counts as the newest, as it would be once applied.
    pub(crate) fn new(key: &Key, created: Option<Timestamp>) -> Self {
        Self { created: created.unwrap_or(Timestamp::MAX), path: key.path().into(), kind: key.kind }
    }
}
