//! The `params` of the policies that an API can list, with one type for each policy: for example,
//! [`JwtAuth`] for `jwt-auth`. An unknown parameter is always an error.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{ApiDuration, ApiMethod, Credential, MaybeQuoted, UpstreamName};
use crate::resource::{
    chancery::{Claim, TokenRequirements},
    field::*,
    gateway_api::{Header, Scheme},
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ApiKeyAuth {
    pub key: Option<HeaderName>,
    #[serde(rename = "in")]
    _place: Option<ApiKeyLocation>,
    pub value_prefix: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ApiKeyLocation {
    Header,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct JwtAuth {
    pub issuers: Vec<String>,
    pub audiences: List<Text<1, 1024>, 0, 16>,
    pub scopes: Option<TokenRequirements<Text<1, 256>>>,
    pub claims: Option<TokenRequirements<Claim>>,
    pub required_scopes: List<Text<1, 256>, 0, 32>,
    pub required_claims: BTreeMap<String, Text<0, 1024>>,
    pub header_name: Option<HeaderName>,
    pub auth_header_prefix: Option<String>,
    pub claim_mappings: BTreeMap<String, HeaderName>,
    pub forward_token: Option<MaybeQuoted<bool>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct BasicAuth {
    pub username: Credential,
    pub password: Credential,
    pub realm: Option<Text<1, 256>>,
    #[serde(default)]
    pub allow_unauthenticated: MaybeQuoted<bool>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct BasicRatelimit {
    pub limits: List<Limit, 1, 10>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Limit {
    pub requests: MaybeQuoted<std::num::NonZeroU32>,
    pub duration: ApiDuration,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Cors {
    pub allowed_origins: List<CorsOrigin, 1, 64>,
    pub allowed_methods: Option<List<String, 0, 9>>,
    #[serde(default)]
    pub allowed_headers: List<HeaderName, 0, 64>,
    #[serde(default)]
    pub exposed_headers: List<HeaderName, 0, 64>,
    #[serde(default)]
    pub allow_credentials: MaybeQuoted<bool>,
    pub max_age: Option<MaybeQuoted<u32>>,
    #[serde(default)]
    pub forward_preflight: MaybeQuoted<bool>,
}

/// The parameters of `set-headers` or `remove-headers`. `H` is a [`Header`] to set, or a
/// [`NamedHeader`] to remove.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HeaderPolicy<H> {
    pub request: Option<Headers<H>>,
    pub response: Option<Headers<H>>,
    pub mode: Option<HeaderMode>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Headers<H> {
    pub headers: List<H, 0, 64>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct NamedHeader {
    pub name: HeaderName,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum HeaderMode {
    #[serde(alias = "overwrite")]
    Set,
    Append,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct HostRewrite {
    pub host: Text<1, 259>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RequestRewrite {
    pub path_rewrite: Option<PathRewrite>,
    pub query_rewrite: Option<QueryRewrite>,
    pub method_rewrite: Option<ApiMethod>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase", deny_unknown_fields)]
pub(crate) enum PathRewrite {
    #[serde(rename = "ReplacePrefixMatch")]
    Prefix { replace_prefix_match: String },
    #[serde(rename = "ReplaceFullPath")]
    Full { replace_full_path: String },
    #[serde(rename = "ReplaceRegexMatch")]
    Regex { replace_regex_match: Substitution },
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Substitution {
    pub pattern: String,
    pub substitution: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct QueryRewrite {
    pub rules: List<QueryRule, 1, 32>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct QueryRule {
    pub action: QueryAction,
    pub name: Text<1, 256>,
    pub value: Option<Text<0, 4096>>,
}

#[derive(Debug, Deserialize)]
pub(crate) enum QueryAction {
    Add,
    Replace,
    Remove,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Respond {
    pub status_code: Option<MaybeQuoted<u16>>,
    pub body: String,
    pub headers: List<Header, 0, 16>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Redirect {
    pub scheme: Option<Scheme>,
    pub hostname: Option<Subdomain>,
    pub port: Option<MaybeQuoted<std::num::NonZeroU16>>,
    pub path: Option<RedirectPath>,
    pub status_code: Option<MaybeQuoted<u16>>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "mode", content = "value", rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum RedirectPath {
    Full(Text<0, 1024>),
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct DynamicEndpoint {
    pub target_upstream: UpstreamName,
}
