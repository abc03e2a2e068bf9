//! What providers find out, as objects that transformers can read. No user can write one.

use std::{collections::BTreeSet, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::{
    Key, Kind, Name, Reading, Resource, chancery::GatewayParameters, envoy_gateway::EnvoyProxy,
};

macro_rules! observed {
    ($($name:ident),+) => {$(
        impl Resource for $name {
            const KIND: Kind = Kind::new(GROUP, stringify!($name));
            const VERSIONS: &'static [&'static str] = &[];
        }
    )+};
}

pub(crate) const GROUP: &str = "observed.chancery.dev";

observed!(
    ProxyService,
    ProxyFailure,
    Releases,
    Findings,
    Stored,
    EmptiedNamespace,
    LastGoodParameters,
    LastGoodKeyPair
);

/// The addresses of the Service of this name, which is in front of a fleet.
#[derive(Debug, Default, Deserialize)]
pub(crate) struct ProxyService {
    pub in_cluster: Vec<IpAddr>,
    /// The addresses and hostnames of its load balancer.
    pub outside: Vec<String>,
    /// The address that it asks its load balancer for.
    pub requested: Option<IpAddr>,
}

impl ProxyService {
    pub fn has(&self, address: IpAddr) -> bool {
        self.requested == Some(address) || self.outside.iter().any(|it| it.parse() == Ok(address))
    }
}

/// Why a fleet's objects of this name cannot be made.
#[derive(Debug, Deserialize)]
pub(crate) struct ProxyFailure(pub String);

/// The Gateway API releases that the cluster's CRDs come from.
#[derive(Debug, Deserialize)]
pub(crate) struct Releases(pub BTreeSet<String>);

impl Releases {
    pub fn key() -> Key {
        Key::cluster_scoped(Self::KIND, &Name::default())
    }
}

/// What the last check of the Domain of this name has found.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Findings {
    /// The token that was looked for.
    pub token: Name,
    pub dns: Result<(), Miss>,
    pub http: Result<(), Miss>,
}

impl Findings {
    pub fn is_proof(&self) -> bool {
        self.dns.is_ok() || self.http.is_ok()
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) enum Miss {
    NotFound,
    Mismatch,
    /// An answer with this HTTP status.
    Status(u16),
    /// Its addresses are all out of bounds.
    Barred,
    Failed(String),
}

impl Miss {
    /// Whether it shows that the token is not there. 508 is the answer of our own proxies.
    pub fn is_definite(&self) -> bool {
        !matches!(self, Self::Failed(_) | Self::Status(408 | 429 | 500..=507 | 509..))
    }
}

/// What the store has recorded of an object.
#[derive(Debug, Deserialize)]
pub(crate) struct Stored(pub super::edge::Record);

impl Stored {
    pub fn key(of: &Key) -> Key {
        Key::new(Self::KIND, &of.namespace, &format!("{}/{}", of.kind.name, of.name).into())
    }
}

/// The namespace of this name was being deleted before this process started. Its policies may have
/// gone before the routes that they guarded.
#[derive(Debug, Deserialize)]
pub(crate) struct EmptiedNamespace;

/// The parameters that a class or a Gateway had when they were last good.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LastGoodParameters {
    pub owner_uid: Option<Name>,
    /// The kind, namespace and name of their object. Unset if none was named.
    pub source: Option<[Name; 3]>,
    /// Its `spec`, as JSON.
    pub spec: Name,
}

impl LastGoodParameters {
    /// A class's have no namespace.
    pub fn key(owner: &Key) -> Key {
        owner.with_kind(Self::KIND)
    }

    pub fn read(&self) -> Option<GatewayParameters> {
        let Some([kind, namespace, name]) = &self.source else {
            return Some(GatewayParameters::default());
        };
        let (spec, reading) = (serde_json::from_str(&self.spec).ok()?, &mut Reading::default());
        if **kind == *EnvoyProxy::KIND.name {
            return Some(EnvoyProxy::read(&spec, reading).ok()?.parameters());
        }
        let source = Some(Key::new(GatewayParameters::KIND, namespace, name));
        let mut parameters = GatewayParameters::read(&spec, reading).ok()?;
        parameters.apis.iter_mut().for_each(|apis| apis.source.clone_from(&source));
        Some(GatewayParameters { source, written: Name::default(), ..parameters })
    }
}

/// What the Secret of this name held, before an edit left it without a usable certificate and key.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LastGoodKeyPair {
    /// Tells the Secret from a later one of its name, which may be someone else's.
    pub secret_created: Option<jiff::Timestamp>,
    pub is_in_cluster: bool,
    /// Both are PEM.
    pub chain: Name,
    pub key: Name,
}

impl std::fmt::Debug for LastGoodKeyPair {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("LastGoodKeyPair");
        fields.field("secret_created", &self.secret_created).field("chain", &self.chain);
        fields.finish_non_exhaustive()
    }
}
