//! Decoded objects. An [`Entry`] holds an object of any kind, valid or not, and an [`Object`] is a
//! typed view of one. A [`Problem`] is an error or a warning about the input, with its [`Origin`].

use std::{any::Any, fmt, sync::Arc};

use jiff::Timestamp;
use serde::Serialize;

use super::{CreationOrder, Key, Name, Resource, edge::EdgeHistory, intern, targets::Targets};

/// An object of any kind, with its `spec` type-erased, as the in-memory object store holds it.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Key,
    pub version: &'static str,
    /// The object's labels, plus the few annotations that its kind's descriptor lists.
    pub labels: Labels,
    pub created: Option<Timestamp>,
    pub generation: i64,
    /// The Kubernetes UID. It is set only if the object comes from a cluster, which other
    /// controllers and tenants share.
    pub uid: Option<Name>,
    /// Whether the object was created through the management API.
    pub is_from_management_api: bool,
    /// The management API user who created the object, unless that user is an admin.
    pub developer: Option<Name>,
    pub origin: Origin,
    /// A hash of everything that a transformer can see of the object, used to detect changes.
    pub digest: u128,
    /// The decoded `spec`. For an invalid object, this is its last good version, the result of
    /// [`Resource::decode_best_effort`], or `None`.
    pub spec: Option<Arc<dyn Any + Send + Sync>>,
    /// The keys under which the object is indexed. See [`Resource::index_keys`].
    pub index_keys: Box<[Key]>,
    /// The edge hosting history that was read from the object's status.
    pub edge_history: Option<Box<EdgeHistory>>,
    /// Why the newest version is invalid.
    pub error: Option<Arc<Problem>>,
    /// Whether `spec` comes from a valid version: the newest one or the last good one.
    pub has_valid_spec: bool,
    /// Whether `error` only says that the change is deferred until other objects can be read.
    pub is_deferred: bool,
    /// The objects that a policy targets. `None` for other kinds.
    pub targets: Option<Arc<Targets>>,
    /// Versions that are not in effect: an invalid edit, or another definition with the same key.
    /// Requests that these versions would guard must not be served unguarded either.
    /// `has_valid_spec` is false for all of them.
    pub inactive_versions: Box<[Arc<Entry>]>,
}

impl Entry {
    /// An entry with only a key and an origin, for the caller to fill in.
    pub fn blank(key: Key, origin: Origin) -> Self {
        Self {
            key,
            version: "",
            labels: Labels::default(),
            created: None,
            generation: 1,
            uid: None,
            is_from_management_api: false,
            developer: None,
            origin,
            digest: 0,
            spec: None,
            index_keys: Box::default(),
            edge_history: None,
            error: None,
            has_valid_spec: false,
            is_deferred: false,
            targets: None,
            inactive_versions: Box::default(),
        }
    }

    /// Wraps a fact that Chancery has observed (see [`super::observed`]) as an object that
    /// transformers can read.
    pub fn observed<T: Resource>(namespace: &Name, name: &Name, spec: T) -> Arc<Self> {
        Arc::new(Self {
            digest: xxhash_rust::xxh3::xxh3_128(format!("{spec:?}").as_bytes()),
            spec: Some(Arc::new(spec)),
            has_valid_spec: true,
            ..Self::blank(Key::new(T::KIND, namespace, name), Origin::default())
        })
    }

    /// A copy of this entry with `others` as its inactive versions. A policy is then indexed under
    /// the targets of all versions.
    pub fn with_inactive_versions(&self, others: impl Iterator<Item = Arc<Self>>) -> Self {
        let others = others.map(|it| {
            Arc::new(Self {
                has_valid_spec: false,
                inactive_versions: Box::default(),
                ..Self::clone(&it)
            })
        });
        let mut entry = Self { inactive_versions: others.collect(), ..self.clone() };
        if entry.targets.is_some() {
            let targets = entry.versions().flat_map(|it| &it.targets);
            entry.index_keys = targets.flat_map(|it| it.index_keys(&self.key.namespace)).collect();
        }
        entry
    }

    /// This version, followed by the inactive versions.
    pub fn versions(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.inactive_versions.iter().map(|it| &**it))
    }

    /// Whether `edit` is invalid, so that this entry stays in service as the last good version.
    pub fn is_last_good_version_for(&self, edit: &Self) -> bool {
        self.has_valid_spec && !edit.has_valid_spec && self.uid == edit.uid && !self.is_implied()
    }

    /// Whether Chancery created the object implicitly because no source defines it, as it does for
    /// the default Gateway of APIs.
    pub fn is_implied(&self) -> bool {
        self.origin == Origin::implied()
    }

    pub fn is_in_cluster(&self) -> bool {
        self.uid.is_some()
    }

    /// A typed view of the entry, or `None` if it has no `spec` of the type `T`.
    pub fn typed<T: Resource>(&self) -> Option<Object<'_, T>> {
        let spec = self.spec.as_ref()?.downcast_ref()?;
        Some(Object { entry: self, spec })
    }

    pub fn api_version(&self) -> String {
        match self.key.kind.group {
            "" => self.version.to_owned(),
            group => format!("{group}/{}", self.version),
        }
    }
}

/// An object's labels. They are a slice because most objects have at most one label, for which a
/// map would take hundreds of bytes.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Labels(Box<[(Name, Name)]>);

impl Labels {
    pub fn get(&self, name: &str) -> Option<&Name> {
        self.0.iter().rfind(|(it, _)| **it == *name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }
}

impl FromIterator<(Name, Name)> for Labels {
    fn from_iter<I: IntoIterator<Item = (Name, Name)>>(labels: I) -> Self {
        Self(labels.into_iter().map(|(name, value)| (intern(&name), intern(&value))).collect())
    }
}

/// An object with its decoded `spec`.
#[derive(Debug)]
pub struct Object<'a, T> {
    pub(crate) entry: &'a Entry,
    pub(crate) spec: &'a T,
}

impl<'a, T> Object<'a, T> {
    /// The object's identity.
    pub fn key(self) -> &'a Key {
        &self.entry.key
    }

    /// The object's `spec`.
    pub fn spec(self) -> &'a T {
        self.spec
    }

    /// The value of one of the object's labels.
    pub fn label(self, name: &str) -> Option<&'a str> {
        self.entry.labels.get(name).map(|it| &**it)
    }

    /// The object's labels, each as its name and its value.
    pub fn labels(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.entry.labels.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub(crate) fn namespace(self) -> &'a Name {
        &self.entry.key.namespace
    }

    pub(crate) fn creation_order(self) -> CreationOrder {
        CreationOrder::new(&self.entry.key, self.entry.created)
    }
}

impl<T> Clone for Object<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Object<'_, T> {}

/// Where an object was defined, such as a file and a line.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Origin {
    pub file: Name,
    /// The line number, counted from 1. 0 means the whole file.
    pub line: u64,
}

impl Origin {
    /// The origin of an object that no source defines. See [`Entry::is_implied`].
    pub fn implied() -> Self {
        Self { file: "(implied)".into(), line: 0 }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}

/// An error or a warning about a user's input, with its location.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Problem {
    pub origin: Origin,
    pub severity: Severity,
    pub message: String,
}

impl Problem {
    pub fn error(origin: Origin, message: impl Into<String>) -> Self {
        Self { origin, severity: Severity::Error, message: message.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, self.message)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    /// Some of the configuration is not served.
    Error,
    Warning,
}
