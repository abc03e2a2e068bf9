//! Object identity and ordering: [`Kind`], [`Key`], and the [`CreationOrder`] that resolves
//! conflicts. [`intern`] deduplicates the strings in them.

use std::{
    cell::RefCell,
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use jiff::Timestamp;

/// A string that is cheap to clone.
pub(crate) type Name = Arc<str>;

/// Returns `text` as a [`Name`] that shares its allocation with an equal, recently interned one.
/// This saves memory, because namespaces and kinds repeat a lot. Long texts are not interned.
pub(crate) fn intern(text: &str) -> Name {
    if text.len() > 63 { text.into() } else { intern_any_length(text) }
}

/// Like [`intern`], for a text of any length. The cache may keep the text in memory for a while
/// after its last use.
pub(crate) fn intern_any_length(text: &str) -> Name {
    const SLOTS: usize = 1024;
    thread_local!(static RECENT: RefCell<Vec<Name>> = RefCell::new(vec![Name::default(); SLOTS]));
    RECENT.with_borrow_mut(|recent| {
        let slot = &mut recent[xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as usize % SLOTS];
        if **slot != *text {
            *slot = text.into();
        }
        slot.clone()
    })
}

/// An API group and a kind within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// Compares by pointer first, because most strings that are compared in keys share an allocation.
fn compare(a: &str, b: &str) -> Ordering {
    if std::ptr::eq(a, b) { Ordering::Equal } else { a.cmp(b) }
}

impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(self.group, other.group).then_with(|| compare(self.name, other.name))
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Hashes only the name. The group is long, and is seldom the only difference between two kinds.
impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// The identity of an object. It prints as `Kind namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<Identity>);

/// The fields of a [`Key`]. They are behind a pointer because keys are stored in many maps.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub(crate) kind: Kind,
    /// Empty for a cluster-scoped object.
    pub(crate) namespace: Name,
    pub(crate) name: Name,
}

impl Ord for Identity {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.kind.cmp(&other.kind))
            .then_with(|| compare(&self.namespace, &other.namespace))
            .then_with(|| compare(&self.name, &other.name))
    }
}

impl PartialOrd for Identity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Deref for Key {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.0
    }
}

impl Key {
    /// The object's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The object's namespace. Empty for a cluster-scoped kind.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub(crate) fn new(kind: Kind, namespace: &Name, name: &Name) -> Self {
        Self(Arc::new(Identity { kind, namespace: namespace.clone(), name: name.clone() }))
    }

    /// A key with the same namespace and name, but another kind.
    pub(crate) fn with_kind(&self, kind: Kind) -> Self {
        Self::new(kind, &self.namespace, &self.name)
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

/// Gateway API's order for resolving conflicts: the older object sorts first, and objects of the
/// same age sort by `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CreationOrder {
    created: Timestamp,
    key: Key,
}

impl CreationOrder {
    /// An object with no creation time counts as the newest, as it would be once applied.
    pub(crate) fn new(key: &Key, created: Option<Timestamp>) -> Self {
        Self { created: created.unwrap_or(Timestamp::MAX), key: key.clone() }
    }

    /// The order for `key` as if it were created one nanosecond earlier than `self`, so that it
    /// wins a conflict against `self`.
    pub(crate) fn just_before(&self, key: &Key) -> Self {
        let created = self.created.checked_sub(std::time::Duration::from_nanos(1));
        Self { created: created.unwrap_or(self.created), key: key.clone() }
    }

    fn path(&self) -> impl Iterator<Item = u8> {
        self.key.namespace.bytes().chain(*b"/").chain(self.key.name.bytes())
    }
}

impl Ord for CreationOrder {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_name = || self.path().cmp(other.path()).then(self.key.kind.cmp(&other.key.kind));
        self.created.cmp(&other.created).then_with(by_name)
    }
}

impl PartialOrd for CreationOrder {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
