//! The immutable, encoded and hashed resources of one fleet.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use imbl::OrdMap;

pub(crate) type Name = Arc<str>;

/// The xDS resource types, in the order in which they are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Type {
    Cluster,
    Endpoints,
    Secret,
    Listener,
    Extension,
    Scope,
    Routes,
}

impl Type {
    pub const ALL: [Self; 7] = [
        Self::Cluster,
        Self::Endpoints,
        Self::Secret,
        Self::Listener,
        Self::Extension,
        Self::Scope,
        Self::Routes,
    ];

    pub fn url(self) -> &'static str {
        match self {
            Self::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Self::Endpoints => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Self::Secret => "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
            Self::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
            Self::Extension => "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
            Self::Scope => "type.googleapis.com/envoy.config.route.v3.ScopedRouteConfiguration",
            Self::Routes => "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
        }
    }

    pub fn from_url(url: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.url() == url)
    }

    /// Whether a proxy asks for all resources of this type, rather than for those it is led to.
    pub fn is_root(self) -> bool {
        matches!(self, Self::Cluster | Self::Listener | Self::Scope)
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Cluster => "clusters",
            Self::Endpoints => "endpoints",
            Self::Secret => "secrets",
            Self::Listener => "listeners",
            Self::Extension => "extensions",
            Self::Scope => "scopes",
            Self::Routes => "routes",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id {
    pub kind: Type,
    pub name: Name,
}

impl Id {
    pub fn new(kind: Type, name: impl Into<Name>) -> Self {
        Self { kind, name: name.into() }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.plural(), self.name)
    }
}

/// A hash of content, so equal in every process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Version(u128);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(text, 16).ok().map(Self)
    }

    /// The version of a set of resources, in any order.
    pub fn of_set(members: impl IntoIterator<Item = Self>) -> Self {
        Self(members.into_iter().fold(0, |sum, member| sum.wrapping_add(member.0)))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// One resource, encoded and hashed once for all streams.
pub(crate) struct Resource {
    pub name: Name,
    pub version: Version,
    pub bytes: Bytes,
    /// Exactly the resources that `bytes` name, sorted. So equal versions have equal needs.
    pub needs: Box<[Id]>,
    /// Whether it is a cluster that can serve as soon as it has its endpoints.
    pub warms_at_once: bool,
}

impl Resource {
    pub fn new(name: Name, bytes: Vec<u8>, needs: Vec<Id>) -> Arc<Self> {
        Self::cluster(name, bytes, needs, false)
    }

    pub fn cluster(
        name: Name,
        bytes: Vec<u8>,
        mut needs: Vec<Id>,
        warms_at_once: bool,
    ) -> Arc<Self> {
        needs.sort();
        needs.dedup();
        let version = Version(xxhash_rust::xxh3::xxh3_128(&bytes));
        Arc::new(Self { name, version, bytes: bytes.into(), needs: needs.into(), warms_at_once })
    }

    /// A resource of which only the version is known.
    pub fn heard_of(name: Name, version: Version) -> Arc<Self> {
        Arc::new(Self {
            name,
            version,
            bytes: Bytes::new(),
            needs: Box::default(),
            warms_at_once: false,
        })
    }

    pub fn needs_of(&self, kind: Type) -> impl Iterator<Item = &Name> {
        let start = self.needs.partition_point(|id| id.kind < kind);
        self.needs[start..].iter().take_while(move |id| id.kind == kind).map(|id| &id.name)
    }

    pub fn names(&self, kind: Type, name: &str) -> bool {
        self.needs.binary_search_by(|id| (id.kind, &*id.name).cmp(&(kind, name))).is_ok()
    }
}

impl PartialEq for Resource {
    fn eq(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

/// Leaves the bytes out: those of a secret hold its key.
impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

/// Successive versions share structure, so to copy or compare two costs what differs.
pub(crate) type Resources = OrdMap<Name, Arc<Resource>>;

/// All that a fleet is served. Every name that a resource needs is in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Snapshot {
    resources: [Resources; Type::ALL.len()],
    /// The UID of its Gateway, if that is in a cluster. Only a certificate for that may read it.
    pub owner: Option<Name>,
}

impl Snapshot {
    pub fn of(&self, kind: Type) -> &Resources {
        &self.resources[kind as usize]
    }

    pub fn of_mut(&mut self, kind: Type) -> &mut Resources {
        &mut self.resources[kind as usize]
    }

    pub fn get(&self, id: &Id) -> Option<&Arc<Resource>> {
        self.of(id.kind).get(&id.name)
    }
}

/// What the proxies of each fleet are served.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fleets(pub OrdMap<Name, Option<Arc<Snapshot>>>);

impl Fleets {
    /// A fleet that is not listed is served an empty snapshot, which takes its listeners away.
    /// One that is listed without a snapshot is on hold, and is sent nothing.
    pub fn get(&self, fleet: &str) -> Option<Arc<Snapshot>> {
        self.0.get(fleet).cloned().unwrap_or_else(|| Some(Arc::default()))
    }
}
