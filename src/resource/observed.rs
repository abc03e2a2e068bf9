//! Internal kinds for facts that Chancery observes at run time, such as the addresses of a
//! [`ProxyService`] or a [`DomainCheckResult`].
//!
//! They are stored as objects so that transformers can read and depend on them like any other
//! input. Users cannot create objects of these kinds.

use std::{collections::BTreeSet, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::{
    Decoder, Key, Kind, Name, Resource, chancery::GatewayParameters, envoy_gateway::EnvoyProxy,
};

/// Implements [`Resource`] for internal kinds. The name of the kind is the name of the type.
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
    ProvisioningFailure,
    GatewayApiReleases,
    DomainCheckResult,
    StoredEdgeHistory,
    TerminatingNamespace,
    LastGoodParameters,
    LastGoodKeyPair
);

/// The addresses of the Kubernetes Service in front of a fleet. It has the name of that Service.
#[derive(Debug, Default, Deserialize)]
pub(crate) struct ProxyService {
    /// The Service's cluster IPs.
    pub cluster_ips: Vec<IpAddr>,
    /// The IP addresses and hostnames of the Service's load balancer.
    pub load_balancer_addresses: Vec<String>,
    /// The IP address that the Service requests from its load balancer.
    pub requested: Option<IpAddr>,
}

impl ProxyService {
    /// Whether the load balancer has `address`, or has been asked for it.
    pub fn has_load_balancer_ip(&self, address: IpAddr) -> bool {
        self.requested == Some(address)
            || self.load_balancer_addresses.iter().any(|it| it.parse() == Ok(address))
    }
}

/// Why a fleet's Kubernetes objects cannot be provisioned. It has the name of those objects.
#[derive(Debug, Deserialize)]
pub(crate) struct ProvisioningFailure(pub String);

/// The Gateway API releases that the cluster's CRDs come from.
#[derive(Debug, Deserialize)]
pub(crate) struct GatewayApiReleases(pub BTreeSet<String>);

impl GatewayApiReleases {
    pub fn key() -> Key {
        Key::cluster_scoped(Self::KIND, &Name::default())
    }
}

/// The result of the latest ownership check of the Domain with the same namespace and name.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct DomainCheckResult {
    /// The token that was looked for.
    pub token: Name,
    pub dns: Result<(), DomainCheckFailure>,
    pub http: Result<(), DomainCheckFailure>,
}

impl DomainCheckResult {
    /// Whether either check found the token, which proves ownership.
    pub fn is_verified(&self) -> bool {
        self.dns.is_ok() || self.http.is_ok()
    }
}

/// Why a DNS or HTTP check did not find a Domain's token.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) enum DomainCheckFailure {
    NotFound,
    /// The record or the response exists, but does not contain the token.
    Mismatch,
    /// The response had this unexpected HTTP status.
    Status(u16),
    /// The egress policy denies every address that the domain resolves to.
    AddressNotAllowed,
    /// The lookup or the request failed with this error.
    Failed(String),
}

impl DomainCheckFailure {
    /// Whether this failure shows that the token is absent, as opposed to being transient. 508
    /// counts as definite because Chancery's own proxies answer with it.
    pub fn is_definite(&self) -> bool {
        !matches!(self, Self::Failed(_) | Self::Status(408 | 429 | 500..=507 | 509..))
    }
}

/// The edge hosting history of an object, as read from the store (the database).
#[derive(Debug, Deserialize)]
pub(crate) struct StoredEdgeHistory(pub super::edge::EdgeHistory);

impl StoredEdgeHistory {
    pub fn key(of: &Key) -> Key {
        Key::new(Self::KIND, &of.namespace, &format!("{}/{}", of.kind.name, of.name).into())
    }
}

/// Marks a namespace that was already being deleted before this process started. Its policies may
/// have been deleted before the routes that they guarded.
#[derive(Debug, Deserialize)]
pub(crate) struct TerminatingNamespace;

/// The last good version of the parameters of a GatewayClass or a Gateway.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LastGoodParameters {
    pub owner_uid: Option<Name>,
    /// The kind, namespace and name of the parameters object. `None` if there was no
    /// `parametersRef`.
    pub source: Option<[Name; 3]>,
    /// The `spec` of the parameters object, as JSON.
    pub spec: Name,
}

impl LastGoodParameters {
    /// The key of the last good parameters of `owner`. For a GatewayClass it has no namespace.
    pub fn key(owner: &Key) -> Key {
        owner.with_kind(Self::KIND)
    }

    /// Decodes the saved parameters. `None` if they cannot be decoded.
    pub fn read(&self) -> Option<GatewayParameters> {
        let Some([kind, namespace, name]) = &self.source else {
            return Some(GatewayParameters::default());
        };
        let (spec, decoder) = (serde_json::from_str(&self.spec).ok()?, &mut Decoder::default());
        if **kind == *EnvoyProxy::KIND.name {
            return Some(EnvoyProxy::read(&spec, decoder).ok()?.parameters());
        }
        let source = Some(Key::new(GatewayParameters::KIND, namespace, name));
        let mut parameters = GatewayParameters::read(&spec, decoder).ok()?;
        parameters.apis.iter_mut().for_each(|apis| apis.source.clone_from(&source));
        Some(GatewayParameters { source, raw_spec: Name::default(), ..parameters })
    }
}

/// The certificate and private key that the Secret of the same name held before an edit made them
/// unusable.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LastGoodKeyPair {
    /// Distinguishes the Secret from a later one with the same name, which may be someone else's.
    pub secret_created: Option<jiff::Timestamp>,
    pub is_in_cluster: bool,
    /// The certificate chain. Both it and `key` are PEM.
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
