//! The xDS resources that are served to proxies: immutable, encoded and hashed.
//!
//! `translate` builds a [`Snapshot`] of [`Resource`]s for each fleet, and `xds` serves it.
//! [`FleetSnapshots`] holds the snapshots of all fleets.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use imbl::OrdMap;

/// A string that is cheap to clone.
pub(crate) type Name = Arc<str>;

/// The xDS resource types, in the order in which they are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ResourceType {
    Cluster,
    Endpoints,
    Secret,
    Listener,
    /// An ECDS filter config.
    ExtensionConfig,
    /// A route scope (SRDS).
    RouteScope,
    /// A route table (RDS).
    Routes,
}

impl ResourceType {
    pub const ALL: [Self; 7] = [
        Self::Cluster,
        Self::Endpoints,
        Self::Secret,
        Self::Listener,
        Self::ExtensionConfig,
        Self::RouteScope,
        Self::Routes,
    ];

    pub fn url(self) -> &'static str {
        match self {
            Self::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Self::Endpoints => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Self::Secret => "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
            Self::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
            Self::ExtensionConfig => {
                "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig"
            }
            Self::RouteScope => {
                "type.googleapis.com/envoy.config.route.v3.ScopedRouteConfiguration"
            }
            Self::Routes => "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
        }
    }

    pub fn from_url(url: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.url() == url)
    }

    /// Whether a proxy subscribes to all resources of this type (a wildcard subscription), rather
    /// than to those that other resources reference.
    pub fn is_wildcard_type(self) -> bool {
        matches!(self, Self::Cluster | Self::Listener | Self::RouteScope)
    }

    /// The name of this type in logs, metric labels and the admin API.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Cluster => "clusters",
            Self::Endpoints => "endpoints",
            Self::Secret => "secrets",
            Self::Listener => "listeners",
            Self::ExtensionConfig => "extensions",
            Self::RouteScope => "scopes",
            Self::Routes => "routes",
        }
    }
}

/// Identifies an xDS resource within a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ResourceId {
    pub kind: ResourceType,
    pub name: Name,
}

impl ResourceId {
    pub fn new(kind: ResourceType, name: impl Into<Name>) -> Self {
        Self { kind, name: name.into() }
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.plural(), self.name)
    }
}

/// A hash of a resource's content, so every Chancery process computes the same version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Version(u128);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(text, 16).ok().map(Self)
    }

    /// The version of a set of resources. It does not depend on their order.
    pub fn of_set(members: impl IntoIterator<Item = Self>) -> Self {
        Self(members.into_iter().fold(0, |sum, member| sum.wrapping_add(member.0)))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// One xDS resource, encoded and hashed once for all streams.
pub(crate) struct Resource {
    pub name: Name,
    pub version: Version,
    pub bytes: Bytes,
    /// Exactly the resources that `bytes` references, sorted. Equal versions therefore have equal
    /// dependencies.
    pub dependencies: Box<[ResourceId]>,
    /// Whether this is a cluster that finishes warming as soon as it receives its endpoints.
    pub warms_on_endpoints: bool,
}

impl Resource {
    pub fn new(name: Name, bytes: Vec<u8>, needs: Vec<ResourceId>) -> Arc<Self> {
        Self::cluster(name, bytes, needs, false)
    }

    pub fn cluster(
        name: Name,
        bytes: Vec<u8>,
        mut needs: Vec<ResourceId>,
        warms_on_endpoints: bool,
    ) -> Arc<Self> {
        needs.sort();
        needs.dedup();
        let version = Version(xxhash_rust::xxh3::xxh3_128(&bytes));
        Arc::new(Self {
            name,
            version,
            bytes: bytes.into(),
            dependencies: needs.into(),
            warms_on_endpoints,
        })
    }

    /// A placeholder for a resource whose version is known but whose content is not.
    pub fn version_only(name: Name, version: Version) -> Arc<Self> {
        Arc::new(Self {
            name,
            version,
            bytes: Bytes::new(),
            dependencies: Box::default(),
            warms_on_endpoints: false,
        })
    }

    pub fn dependencies_of_type(&self, kind: ResourceType) -> impl Iterator<Item = &Name> {
        let start = self.dependencies.partition_point(|id| id.kind < kind);
        self.dependencies[start..].iter().take_while(move |id| id.kind == kind).map(|id| &id.name)
    }

    /// Whether this resource references the resource with the given type and name.
    pub fn references(&self, kind: ResourceType, name: &str) -> bool {
        self.dependencies.binary_search_by(|id| (id.kind, &*id.name).cmp(&(kind, name))).is_ok()
    }
}

impl PartialEq for Resource {
    fn eq(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

/// Omits the bytes, because those of a secret contain its private key.
impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

/// Resources by name. Successive versions of the map share structure, so the cost of copying or
/// comparing them depends only on what changed.
pub(crate) type Resources = OrdMap<Name, Arc<Resource>>;

/// All resources that are served to one fleet. It contains every dependency of those resources.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Snapshot {
    resources: [Resources; ResourceType::ALL.len()],
    /// The UID of the fleet's Gateway, if the Gateway is in Kubernetes. Only a proxy whose client
    /// certificate was issued for that UID may read the snapshot.
    pub gateway_uid: Option<Name>,
}

impl Snapshot {
    pub fn of(&self, kind: ResourceType) -> &Resources {
        &self.resources[kind as usize]
    }

    pub fn of_mut(&mut self, kind: ResourceType) -> &mut Resources {
        &mut self.resources[kind as usize]
    }

    pub fn get(&self, id: &ResourceId) -> Option<&Arc<Resource>> {
        self.of(id.kind).get(&id.name)
    }
}

/// The snapshot of each fleet, by fleet name.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FleetSnapshots(pub OrdMap<Name, Option<Arc<Snapshot>>>);

impl FleetSnapshots {
    /// Returns an empty snapshot for an unknown fleet, which removes the listeners of its proxies.
    /// A fleet that is on hold keeps its previous snapshot. If it has none, this returns `None`.
    pub fn get(&self, fleet: &str) -> Option<Arc<Snapshot>> {
        self.0.get(fleet).cloned().unwrap_or_else(|| Some(Arc::default()))
    }
}
