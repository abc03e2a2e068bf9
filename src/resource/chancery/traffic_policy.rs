//! TrafficPolicy.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::resource::{
    Descriptor, Kind, Resource,
    address::{Network, Url},
    field::*,
    gateway_api::{self as api, TargetRef},
    targets::TargetSelector,
    with_crd,
};

/// What happens to the requests of Gateways, listeners, routes or rules. All policies on the way
/// of a request apply.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TrafficPolicy {
    /// Gateways, ListenerSets, routes or HTTPProxies. A `sectionName` is a listener or a rule. A rule can also name the policy, by an `ExtensionRef` filter.
    pub target_refs: Option<List<TargetRef, 0, 16>>,
    /// Further targets, by their labels.
    #[serde(default)]
    pub target_selectors: List<TargetSelector, 0, 16>,
    pub client_addresses: Option<ClientAddresses>,
    pub jwt: Option<Jwt>,
    pub api_key: Option<ApiKeyAuth>,
    pub basic_auth: Option<BasicAuth>,
    pub external_auth: Option<api::ExternalAuth>,
    /// Set it if the server of `externalAuth` does not decide by path. Without it, a path with `;`, `//`, `%2F` or the like gets 400.
    #[serde(default)]
    pub allow_ambiguous_paths: Flag,
    /// A request must be within all of them.
    #[serde(default)]
    pub rate_limits: List<RateLimit, 0, 8>,
    /// The largest body of a request, in bytes or as a quantity such as `10Mi`. A larger one gets 413.
    pub body_limit: Option<Quantity>,
    /// The encodings in which a client may get responses.
    #[serde(default)]
    pub compression: List<Compression, 0, 3>,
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
        let is_blank = self.target_refs.as_ref().is_some_and(|it| it.is_empty());
        require(
            !is_blank || !self.target_selectors.is_empty(),
            || "targetRefs is empty; leave it out if only rules are to name this policy",
        )?;
        require(
            !self.allow_ambiguous_paths.0 || self.external_auth.is_some(),
            || "allowAmbiguousPaths has an effect only beside externalAuth",
        )?;
        let ends = [self.rewrite.is_some(), self.redirect.is_some(), self.respond.is_some()];
        require(
            ends.iter().filter(|it| **it).count() <= 1,
            || "only one of rewrite, redirect and respond may be given",
        )
    }
}

/// The settings of a TrafficPolicy, without its targets: see [`HttpRule::policy`](crate::HttpRule::policy).
///
/// Make it a field of your `spec`, so that users write it as they would a TrafficPolicy's, or
/// parse it from YAML or JSON of your own.
#[derive(Debug, Default)]
pub struct TrafficSettings(pub(crate) TrafficPolicy);

impl<'de> Deserialize<'de> for TrafficSettings {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let policy = <TrafficPolicy as Deserialize>::deserialize(input)?;
        match policy.target_refs.is_none() && policy.target_selectors.is_empty() {
            true => Ok(Self(policy)),
            false => Err(serde::de::Error::custom("targets are not allowed here")),
        }
    }
}

impl std::str::FromStr for TrafficSettings {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
        let value =
            serde_saphyr::from_str_with_options(text, options).map_err(|it| it.to_string())?;
        crate::resource::decode(&[], &value).map_err(|it| it.to_string())
    }
}

impl Resource for TrafficPolicy {
    const KIND: Kind = Kind::new(super::GROUP, "TrafficPolicy");
    const VERSIONS: &'static [&'static str] = super::VERSIONS;
    const DESCRIPTOR: Descriptor = with_crd!(Self, "trafficpolicies", Guard, Ancestors);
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
    /// Each key in this Secret is a user, and its value the password. The key `.htpasswd` holds an htpasswd file with SHA-1 hashes.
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

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Compression {
    #[serde(rename = "type")]
    pub kind: Encoding,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum Encoding {
    Gzip,
    Brotli,
    Zstd,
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
