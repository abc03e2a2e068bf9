//! A decoded object, and what can be wrong with input.

use std::{any::Any, fmt, sync::Arc};

use jiff::Timestamp;
use serde::Serialize;

use super::{Key, Name, Resource, Seniority, edge::Record, shared, targets::Targets};

/// An object of any kind, as the store holds it.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Key,
    pub version: &'static str,
    /// With the few annotations that are read.
    pub labels: Labels,
    pub created: Option<Timestamp>,
    pub generation: i64,
    /// Set if the object lives in a cluster, where other controllers and tenants do too.
    pub uid: Option<Name>,
    /// Whether it came through the management API.
    pub is_posted: bool,
    /// The user who posted it, unless that was an admin.
    pub developer: Option<Name>,
    pub origin: Origin,
    /// A hash of all that a transformer can see.
    pub digest: u128,
    /// For an invalid object, this is its last good spec, a salvaged one, or none.
    pub spec: Option<Arc<dyn Any + Send + Sync>>,
    pub filed_under: Box<[Key]>,
    /// The history that its status holds.
    pub record: Option<Box<Record>>,
    /// Why the newest version is invalid.
    pub fault: Option<Arc<Problem>>,
    /// Whether `spec` is that of a valid version.
    pub sound: bool,
    /// Whether its only fault is that it has to wait for other objects, which cannot be read.
    pub is_deferred: bool,
    /// Set for a policy.
    pub targets: Option<Arc<Targets>>,
    /// Versions that are not in effect: an invalid edit, or another definition with this key.
    /// What they guard must not be served unchecked either. None counts as `sound`.
    pub unserved: Box<[Arc<Entry>]>,
}

impl Entry {
    /// An object of which nothing is known yet but who and where it is.
    pub fn blank(key: Key, origin: Origin) -> Self {
        Self {
            key,
            version: "",
            labels: Labels::default(),
            created: None,
            generation: 1,
            uid: None,
            is_posted: false,
            developer: None,
            origin,
            digest: 0,
            spec: None,
            filed_under: Box::default(),
            record: None,
            fault: None,
            sound: false,
            is_deferred: false,
            targets: None,
            unserved: Box::default(),
        }
    }

    /// Something that a provider found out, as an object that transformers can read.
    pub fn observed<T: Resource>(namespace: &Name, name: &Name, spec: T) -> Arc<Self> {
        Arc::new(Self {
            digest: xxhash_rust::xxh3::xxh3_128(format!("{spec:?}").as_bytes()),
            spec: Some(Arc::new(spec)),
            sound: true,
            ..Self::blank(Key::new(T::KIND, namespace, name), Origin::default())
        })
    }

    /// This version in effect, with `others` beside it that are not.
    pub fn with_unserved(&self, others: impl Iterator<Item = Arc<Self>>) -> Self {
        let others = others.map(|it| {
            Arc::new(Self { sound: false, unserved: Box::default(), ..Self::clone(&it) })
        });
        let mut entry = Self { unserved: others.collect(), ..self.clone() };
        if entry.targets.is_some() {
            let targets = entry.versions().flat_map(|it| &it.targets);
            entry.filed_under = targets.flat_map(|it| it.filings(&self.key.namespace)).collect();
        }
        entry
    }

    /// Itself, and then those that are not in effect.
    pub fn versions(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.unserved.iter().map(|it| &**it))
    }

    /// Whether `edit` is invalid, and leaves this in service as the last good version.
    pub fn stays_in_place_of(&self, edit: &Self) -> bool {
        self.sound && !edit.sound && self.uid == edit.uid && !self.is_implied()
    }

    /// Whether it stands in for an object that no source has.
    pub fn is_implied(&self) -> bool {
        self.origin == Origin::implied()
    }

    pub fn is_in_cluster(&self) -> bool {
        self.uid.is_some()
    }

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

/// Most objects have none or one, for which a map would take hundreds of bytes.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Labels(Box<[(Name, Name)]>);

impl Labels {
    pub fn get(&self, name: &str) -> Option<&Name> {
        self.0.iter().rfind(|(it, _)| **it == *name).map(|(_, value)| value)
    }
}

impl FromIterator<(Name, Name)> for Labels {
    fn from_iter<I: IntoIterator<Item = (Name, Name)>>(labels: I) -> Self {
        Self(labels.into_iter().map(|(name, value)| (shared(&name), shared(&value))).collect())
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

    pub(crate) fn seniority(self) -> Seniority {
        Seniority::new(&self.entry.key, self.entry.created)
    }
}

impl<T> Clone for Object<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Object<'_, T> {}

/// A place in the input.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Origin {
    pub file: Name,
    /// Counted from 1; 0 stands for the whole file.
    pub line: u64,
}

impl Origin {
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

/// A user's mistake, and where it was made.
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
    /// Something that was asked for is not served.
    Error,
    Warning,
}
