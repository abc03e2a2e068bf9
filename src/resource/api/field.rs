//! Field types that the API kinds share, such as [`ApiContext`], [`Policy`] and [`Upstream`].

use std::{str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};

use crate::resource::{Name, address::Url, field::*};

/// Declares a string type with a validation rule. The CRD schema omits the rule, because the
/// string may be a template.
macro_rules! ruled {
    ($(#[$doc:meta])* $name:ident, |$text:ident| $holds:expr, $wanted:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Deserialize)]
        #[serde(try_from = "String")]
        pub(crate) struct $name(pub Name);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from($text: String) -> Result<Self, String> {
                require($holds, || format!("{:?} must {}", $text, $wanted)).map(|()| Self($text.into()))
            }
        }

        #[cfg(test)]
        crate::resource::schema::described!($name, { "type": "string" });
    };
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct DisplayName<const MAX: usize>;

impl<const MAX: usize> TryFrom<String> for DisplayName<MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let holds = (1..=MAX).contains(&text.len())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || " -_.".contains(c));
        require(holds, || {
            format!("{text:?} must have 1 to {MAX} letters, digits, spaces, '-', '_' or '.'")
        })
        .map(|()| Self)
    }
}

#[cfg(test)]
crate::resource::schema::described!(DisplayName<MAX> [const MAX: usize], { "type": "string" });

fn is_version(text: &str) -> bool {
    let mut parts = text.strip_prefix('v').unwrap_or(text).split('.');
    parts.clone().count() <= 3
        && parts.all(|it| !it.is_empty() && it.bytes().all(|c| c.is_ascii_digit()))
}

/// Whether a request can have this path after Envoy's path normalisation.
fn is_path(text: &str) -> bool {
    let mut segments = text.trim_end_matches('/').split('/').skip(1);
    let is_plain = text.chars().all(|c| c.is_ascii_graphic() && !"?#".contains(c))
        && !text.to_ascii_lowercase().contains("%2f");
    text.starts_with('/')
        && text.len() <= 1024
        && is_plain
        && !text.contains("//")
        && segments.all(|it| ![".", ".."].contains(&it))
}

fn is_prefix(text: &str) -> bool {
    is_path(text)
        && text.len() <= 200
        && (text == "/" || !text.ends_with('/'))
        && !text.contains(['{', '}', '*'])
}

/// Whether the braces in each path segment are paired, not nested and not empty.
fn is_balanced(text: &str) -> bool {
    text.split('/').all(|segment| {
        let braces: String = segment.chars().filter(|c| "{}".contains(*c)).collect();
        braces.replace("{}", "").is_empty() && !segment.contains("{}")
    })
}

ruled!(ApiVersion, |text| is_version(&text), "be a version, such as v1.0");
ruled! {
    /// The base path of an API. `$version` in it is replaced with the API's version.
    ApiContext, |text| is_prefix(&text),
    "be a plain path of at most 200 characters that starts with '/' and does not end with one"
}
ruled! {
    /// A path template. `{name}` matches all or part of a segment. A final `*` matches the rest.
    ApiPath, |text| is_path(&text) && is_balanced(&text),
    "be a plain path that starts with '/', and whose braces are balanced"
}
ruled! {
    UpstreamName,
    |text| (1..=100).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
    "have 1 to 100 letters, digits, '-' or '_'"
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum DeploymentState {
    #[default]
    Deployed,
    Undeployed,
}

/// A duration with a single unit, such as `1.5s`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ApiDuration(pub Duration);

impl TryFrom<String> for ApiDuration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const TEN_YEARS: f64 = 3.2e8;
        let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
        let seconds = units.into_iter().find_map(|(unit, scale)| {
            let number = text.strip_suffix(unit).filter(|it| {
                it.split('.').all(|it| !it.is_empty() && it.bytes().all(|c| c.is_ascii_digit()))
            })?;
            Some(number.parse::<f64>().ok()? * scale).filter(|it| *it < TEN_YEARS)
        });
        let millis = seconds.ok_or_else(|| {
            format!("{text:?} is not a duration in one unit, such as 500ms, 10s or 1.5h")
        })? * 1000.0;
        Ok(Self(Duration::from_millis(millis.round() as u64)))
    }
}

/// A number or a boolean that may also be written as a string, which is what a template expands to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MaybeQuoted<T>(pub T);

impl<'de, T: FromStr + Deserialize<'de>> Deserialize<'de> for MaybeQuoted<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(input)?;
        let parsed = value.as_str().and_then(|text| text.trim().parse().ok());
        parsed.map_or_else(|| T::deserialize(value).map_err(D::Error::custom), Ok).map(Self)
    }
}

/// A secret value: a string, or `{value: ...}` as in WSO2's CRDs. A `{valueFrom: ...}` is expanded
/// to a string before it is decoded as this type.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Credential(pub Name);

impl TryFrom<Value> for Credential {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, &'static str> {
        let text = value.as_str().or(value["value"].as_str()).filter(|it| !it.is_empty());
        text.map(|it| Self(it.into()))
            .ok_or("must be a non-empty string, or a mapping with value or valueFrom")
    }
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("[redacted]")
    }
}

#[cfg(test)]
mod schemas {
    use super::*;
    use crate::resource::schema::described;

    described!(ApiDuration, { "type": "string" });
    described!(MaybeQuoted<u8>, { "x-kubernetes-int-or-string": true });
    described!(Credential, { "description": "A string, {value: STRING}, or {valueFrom: {name, key}} to read a key of a Secret." });
}

/// A policy that is applied to requests, selected by its name.
#[derive(Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Policy {
    pub name: String,
    /// The policy's major version, such as `v1`.
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub params: Map<String, Value>,
    /// Not supported. If it is set, the requests that the policy guards get a 500 response.
    #[serde(default)]
    pub execution_condition: String,
}

/// Request timeouts. `0s` disables a timeout.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Resilience {
    pub timeout: Option<ApiDuration>,
    pub idle_timeout: Option<ApiDuration>,
}

/// The backend that requests are forwarded to. Set exactly one of `url` and `ref`.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Upstream {
    pub url: Option<Url>,
    /// The name of an entry in `upstreamDefinitions`.
    #[serde(rename = "ref")]
    pub reference: Option<UpstreamName>,
    /// With `auto`, the default, the Host header is rewritten to the upstream's hostname.
    #[serde(default)]
    pub host_rewrite: HostRewrite,
    pub auth: Option<UpstreamAuth>,
}

checked!(Upstream, UpstreamAuth, UpstreamDefinition);

impl Upstream {
    fn check(&self) -> Result<(), String> {
        require(
            self.url.is_some() != self.reference.is_some(),
            || "exactly one of url and ref must be given",
        )?;
        require(self.url.iter().all(|it| !it.has_query), || "url must have no query")
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum HostRewrite {
    #[default]
    Auto,
    Manual,
}

/// A credential header to send to the upstream. It replaces any value that the client sent.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct UpstreamAuth {
    /// With `none`, no header is set.
    #[serde(rename = "type")]
    kind: String,
    header: Option<HeaderName>,
    value: Option<Credential>,
}

impl UpstreamAuth {
    fn check(&self) -> Result<(), String> {
        let is_whole = self.header.is_some() && self.value.is_some();
        require(is_whole || ["none", "other"].contains(&&*self.kind), || {
            format!("type {:?} needs header and value", self.kind)
        })
    }

    /// The name and value of the header to set, if any. An Mcp sets the header for every type but
    /// `none` (`for_any_type`); the LLM kinds set it only for the type `api-key`.
    pub fn header(&self, for_any_type: bool) -> Result<Option<(&HeaderName, &Name)>, String> {
        let header = self.header.as_ref().zip(self.value.as_ref().map(|it| &it.0));
        match &*self.kind {
            "none" => Ok(None),
            "api-key" => Ok(header),
            _ if for_any_type => Ok(header),
            "other" => Ok(None),
            kind => Err(format!("the type {kind:?} is not one of api-key, other, none")),
        }
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct UpstreamDefinition {
    pub name: UpstreamName,
    pub base_path: Option<ApiContext>,
    #[serde(default)]
    pub timeout: UpstreamTimeout,
    pub upstreams: List<WeightedUrl, 1, 32>,
}

impl UpstreamDefinition {
    fn check(&self) -> Result<(), String> {
        let mut urls = self.upstreams.iter().map(|it| &it.url);
        require(
            urls.clone().all(|it| it.path.is_empty() && !it.has_query),
            || "the URLs must have no path or query; use basePath",
        )?;
        require(
            urls.all(|it| it.is_secure == self.upstreams[0].url.is_secure),
            || "http and https cannot be mixed",
        )?;
        require(
            self.upstreams.iter().all(|it| it.weight.is_none_or(|it| it.0 <= 100)),
            || "a weight must be from 0 to 100",
        )?;
        require(
            self.timeout.connect.is_none_or(|it| !it.0.is_zero()),
            || "timeout.connect must be above 0",
        )
    }
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct UpstreamTimeout {
    pub connect: Option<ApiDuration>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct WeightedUrl {
    pub url: Url,
    pub weight: Option<MaybeQuoted<u8>>,
}
