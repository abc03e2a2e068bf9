//! The [`TrafficPolicy`] kind, and [`TrafficSettings`], which offers the same settings to custom
//! kinds.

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

/// Configures authentication, limits and request handling for Gateways, listeners, routes or
/// rules. If several policies cover a request, all of them apply.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TrafficPolicy {
    /// The Gateways, ListenerSets, routes or HTTPProxies that the policy applies to. `sectionName`
    /// selects a listener or a rule. A rule can also reference the policy with an `ExtensionRef`
    /// filter.
    pub target_refs: Option<List<TargetRef, 0, 16>>,
    /// Selects additional targets by their labels.
    #[serde(default)]
    pub target_selectors: List<TargetSelector, 0, 16>,
    pub client_addresses: Option<ClientAddresses>,
    pub jwt: Option<Jwt>,
    pub api_key: Option<ApiKeyAuth>,
    pub basic_auth: Option<BasicAuth>,
    pub external_auth: Option<api::ExternalAuth>,
    /// Set this only if the `externalAuth` server does not base its decisions on the path.
    /// Otherwise, a request whose path contains `;`, `//`, `%2F` or similar gets a 400 response.
    #[serde(default)]
    pub allow_ambiguous_paths: Flag,
    /// Local rate limits. A request must be within all of them.
    #[serde(default)]
    pub rate_limits: List<RateLimit, 0, 8>,
    /// The maximum size of a request body, in bytes or as a quantity such as `10Mi`. A larger
    /// request gets a 413 response.
    pub body_limit: Option<Quantity>,
    /// The encodings with which responses may be compressed.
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
            || "targetRefs is empty; omit it if the policy is only used by ExtensionRef filters",
        )?;
        require(
            !self.allow_ambiguous_paths.0 || self.external_auth.is_some(),
            || "allowAmbiguousPaths is allowed only together with externalAuth",
        )?;
        let exclusive_fields =
            [self.rewrite.is_some(), self.redirect.is_some(), self.respond.is_some()];
        require(
            exclusive_fields.iter().filter(|it| **it).count() <= 1,
            || "only one of rewrite, redirect and respond may be given",
        )
    }
}

/// The settings of a TrafficPolicy, without its targets. See
/// [`HttpRule::policy`](crate::HttpRule::policy).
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
            false => {
                Err(serde::de::Error::custom("targetRefs and targetSelectors are not allowed here"))
            }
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

/// IP allow and deny lists. A client's address must not be in `deny`, and must be in `allow` if
/// that is set.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ClientAddresses {
    pub allow: Option<List<Network, 0, 1024>>,
    #[serde(default)]
    pub deny: List<Network, 0, 1024>,
}

/// JWT authentication. A request needs a valid token from one of the providers.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Jwt {
    pub providers: List<JwtProvider, 1, 8>,
    /// The header that carries the token. The default is a bearer token in `Authorization`.
    pub header: Option<HeaderName>,
    #[serde(default)]
    pub scopes: TokenRequirements<Text<1, 256>>,
    #[serde(default)]
    pub claims: TokenRequirements<Claim>,
    /// Maps claim names to the request headers in which their values are sent to the backend.
    #[serde(default)]
    pub claim_headers: BTreeMap<String, HeaderName>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct JwtProvider {
    pub issuer: Text<1, 1024>,
    /// If this is not empty, a token's audience must be one of these.
    #[serde(default)]
    pub audiences: List<Text<1, 1024>, 0, 16>,
    pub jwks: Jwks,
}

/// The JSON Web Key Set that verifies the tokens' signatures.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum Jwks {
    /// A key set that the proxies fetch from a URL.
    Remote { uri: Url },
    /// A key set that is given inline, as JSON text.
    Local { inline: Text<1, 65536> },
}

/// The token must have every item of `allOf`, and at least one item of `anyOf` if that is not
/// empty.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(bound = "T: schemars::JsonSchema"))]
#[serde(bound = "T: Deserialize<'de>", default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TokenRequirements<T> {
    pub all_of: List<T, 0, 32>,
    pub any_of: List<T, 0, 32>,
}

impl<T> Default for TokenRequirements<T> {
    fn default() -> Self {
        Self { all_of: List::default(), any_of: List::default() }
    }
}

/// Requires a claim to equal one of `values`, or to be a list that contains one of them.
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
    /// The Secrets that hold the API keys. Each value in them is one key.
    pub secret_refs: List<SecretName, 1, 16>,
    /// The header that carries the key. It is not forwarded to the backend. The default is
    /// `API-Key`.
    pub header: Option<HeaderName>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct BasicAuth {
    /// The Secret that holds the users. Each key is a user name, and its value is the password. The
    /// special key `.htpasswd` holds an htpasswd file with SHA-1 hashes.
    pub secret_ref: SecretName,
    pub realm: Option<Text<1, 256>>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SecretName {
    pub name: ObjectName,
}

/// A local rate limit. Each proxy allows `requests` requests per `period`, and a burst of the same
/// size.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RateLimit {
    pub requests: Int<1>,
    pub period: Duration,
    /// Applies the limit separately to each value of this header.
    pub per_header: Option<HeaderName>,
    /// Applies the limit separately to each client IP address.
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

/// A direct response, which the proxy sends without contacting a backend.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Respond {
    pub status_code: Int<200, 599>,
    pub body: Option<Text<0, 4096>>,
}

/// A credential header to send to the backend. It replaces any value that the client sent.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct UpstreamCredential {
    /// The name of the header. The default is `Authorization`.
    pub header: Option<HeaderName>,
    /// Text to put before the Secret's value, such as `Bearer` followed by a space.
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
