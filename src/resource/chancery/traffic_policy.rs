//! TrafficPolicy.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::resource::{
    Key, Kind, Name, Object, Resource,
    address::{Network, Url},
    edge::HttpProxy,
    field::*,
    gateway_api::{self as api, Gateway, GrpcRoute, HttpRoute, ListenerSet, TargetRef, Targeting},
};

/// What happens to the requests of Gateways, listeners, routes or rules. All policies on the way
/// of a request apply.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TrafficPolicy {
    /// Gateways, ListenerSets, HTTPRoutes, GRPCRoutes or HTTPProxies. A `sectionName` is a listener or a rule.
    pub target_refs: List<TargetRef, 1, 16>,
    pub client_addresses: Option<ClientAddresses>,
    pub jwt: Option<Jwt>,
    pub api_key: Option<ApiKeyAuth>,
    pub basic_auth: Option<BasicAuth>,
    pub external_auth: Option<api::ExternalAuth>,
    /// A request must be within all of them.
    #[serde(default)]
    pub rate_limits: List<RateLimit, 0, 8>,
    pub cors: Option<api::Cors>,
    pub request_headers: Option<api::HeaderModifier>,
    pub response_headers: Option<api::HeaderModifier>,
    pub rewrite: Option<api::Rewrite>,
    pub redirect: Option<api::Redirect>,
    pub respond: Option<Respond>,
    pub upstream_credential: Option<UpstreamCredential>,
}

checked!(TrafficPolicy, RateLimit);

impl TrafficPolicy {
    fn check(&self) -> Result<(), String> {
        let ends = [self.rewrite.is_some(), self.redirect.is_some(), self.respond.is_some()];
        require(
            ends.iter().filter(|it| **it).count() <= 1,
            || "only one of rewrite, redirect and respond may be given",
        )?;
        self.target_refs.iter().try_for_each(|target| {
            require(Self::target(target, &Name::default()).is_some(), || {
                format!("a {} cannot be a target", target.reference().full_kind())
            })
        })
    }

    pub fn target(target: &TargetRef, home: &Name) -> Option<Key> {
        let it = target.reference();
        (it.key::<Gateway>(home).or_else(|| it.key::<ListenerSet>(home)))
            .or_else(|| it.key::<HttpRoute>(home).or_else(|| it.key::<GrpcRoute>(home)))
            .or_else(|| it.key::<HttpProxy>(home))
    }
}

impl Targeting for TrafficPolicy {
    fn targets(&self) -> &[TargetRef] {
        &self.target_refs
    }
}

impl Resource for TrafficPolicy {
    const KIND: Kind = Kind::new(super::GROUP, "TrafficPolicy");
    const VERSIONS: &'static [&'static str] = super::VERSIONS;

    fn filed_under(policy: Object<'_, Self>) -> Vec<Key> {
        policy
            .spec
            .target_refs
            .iter()
            .filter_map(|it| Self::target(it, policy.namespace()))
            .collect()
    }

    /// Keeps the targets, so that they are not served unchecked.
    fn salvage(spec: &Value) -> Option<Self> {
        Some(Self { target_refs: TargetRef::salvage(spec), ..Self::default() })
    }
}

/// A client must be in none of `deny`, and in one of `allow` if that is given.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ClientAddresses {
    pub allow: Option<List<Network, 0, 1024>>,
    #[serde(default)]
    pub deny: List<Network, 0, 1024>,
}

/// A request needs a token from one of the providers.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Jwt {
    pub providers: List<JwtProvider, 1, 8>,
    /// The header with the token. By default, a bearer token in `Authorization`.
    pub header: Option<HeaderName>,
    #[serde(default)]
    pub scopes: Needed<Text<1, 256>>,
    #[serde(default)]
    pub claims: Needed<Claim>,
    /// For each claim, the header in which the backend gets it.
    #[serde(default)]
    pub claim_headers: BTreeMap<String, HeaderName>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct JwtProvider {
    pub issuer: Text<1, 1024>,
    /// A token must be for one of these, if any is given.
    #[serde(default)]
    pub audiences: List<Text<1, 1024>, 0, 16>,
    pub jwks: Jwks,
}

/// The keys that sign the tokens.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum Jwks {
    /// The proxies fetch them.
    Remote { uri: Url },
    /// A JSON Web Key Set, as text.
    Local { inline: Text<1, 65536> },
}

/// All of `allOf`, and one of `anyOf` if any is given.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(bound = "T: schemars::JsonSchema"))]
#[serde(bound = "T: Deserialize<'de>", default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Needed<T> {
    pub all_of: List<T, 0, 32>,
    pub any_of: List<T, 0, 32>,
}

impl<T> Default for Needed<T> {
    fn default() -> Self {
        Self { all_of: List::default(), any_of: List::default() }
    }
}

/// A claim that is one of `values`, or is a list with one of them.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Claim {
    pub claim: Text<1, 256>,
    pub values: List<Text<0, 1024>, 1, 32>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ApiKeyAuth {
    /// Each value in these Secrets is a key.
    pub secret_refs: List<SecretName, 1, 16>,
    /// The default is `API-Key`. The backend does not get it.
    pub header: Option<HeaderName>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct BasicAuth {
    /// Each key in this Secret is a user, and its value the password.
    pub secret_ref: SecretName,
    pub realm: Option<Text<1, 256>>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SecretName {
    pub name: ObjectName,
}

/// Each proxy allows a burst of `requests`, and as many in each `period`.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RateLimit {
    pub requests: Int<1>,
    pub period: Duration,
    /// Counts each value of this header apart.
    pub per_header: Option<HeaderName>,
    /// Counts each client's address apart.
    #[serde(default)]
    pub per_client_address: Flag,
}

impl RateLimit {
    fn check(&self) -> Result<(), String> {
        require(
            self.per_header.is_none() || !self.per_client_address.0,
            || "only one of perHeader and perClientAddress may be given",
        )
    }
}

/// The proxy answers by itself.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Respond {
    pub status_code: Int<200, 599>,
    pub body: Option<Text<0, 4096>>,
}

/// A header that the backend gets, whatever the client sent.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct UpstreamCredential {
    /// The default is `Authorization`.
    pub header: Option<HeaderName>,
    /// What goes before the value, such as `Bearer` and a space.
    pub prefix: Option<Text<0, 256>>,
    pub secret_ref: SecretKey,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SecretKey {
    pub name: ObjectName,
    pub key: ObjectName,
}
