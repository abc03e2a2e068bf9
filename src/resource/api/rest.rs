//! The API kinds other than the LLM ones: [`RestApi`], [`Mcp`] and [`WebSubApi`].

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{field::*, spec};
use crate::resource::{field::*, gateway_api::MatchType};

spec! {
    /// An HTTP API, defined by its operations and policies.
    RestApi, "restapis", 100 {
        pub context: ApiContext,
        pub upstream: Upstreams,
        #[serde(default)]
        pub upstream_definitions: Vec<UpstreamDefinition>,
        pub vhosts: Option<Vhosts>,
        /// Policies that apply to every operation, before the operation's own policies.
        #[serde(default)]
        pub policies: Vec<Policy>,
        #[serde(default)]
        pub resilience: Resilience,
        /// Accepted for compatibility with WSO2. It has no effect.
        #[serde(default)]
        pub subscription_plans: Vec<String>,
        pub operations: List<Operation, 1, 2048>,
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Upstreams {
    pub main: Upstream,
    /// The upstream for requests to the sandbox hostname.
    pub sandbox: Option<Upstream>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Vhosts {
    /// The API's hostnames, separated by `;`. The default is any hostname.
    pub main: String,
    /// The sandbox hostname. The default is any hostname that starts with `sandbox-`.
    pub sandbox: Option<String>,
}

/// An operation of the API. Set either `method` and `path`, or `match`.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Operation {
    pub method: Option<ApiMethod>,
    pub path: Option<ApiPath>,
    #[serde(rename = "match")]
    pub request_match: Option<OperationMatch>,
    #[serde(default)]
    pub policies: Vec<Policy>,
    #[serde(default)]
    pub resilience: Resilience,
}

checked!(Operation);

impl Operation {
    fn check(&self) -> Result<(), String> {
        require(
            self.request_match.is_some() || (self.method.is_some() && self.path.is_some()),
            || "either method and path, or match, must be given",
        )
    }
}

/// An HTTP method, in upper case. It may be written in any case.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ApiMethod(pub StaticStr);

/// An alias that keeps serde's derive from trying to borrow the string from the input.
type StaticStr = &'static str;

impl TryFrom<String> for ApiMethod {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const ALL: [&str; 7] = ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS"];
        let known = ALL.into_iter().find(|it| it.eq_ignore_ascii_case(&text));
        known.map(Self).ok_or_else(|| format!("{text:?} is not one of {}", ALL.join(", ")))
    }
}

#[cfg(test)]
crate::resource::schema::described!(ApiMethod, { "type": "string" });

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct OperationMatch {
    pub method: ApiMethod,
    pub path: OperationPath,
    #[serde(default)]
    pub headers: List<OperationHeader, 0, 16>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct OperationPath {
    pub value: ApiPath,
    #[serde(default, rename = "type")]
    pub kind: OperationPathType,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum OperationPathType {
    #[default]
    Exact,
    PathPrefix,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct OperationHeader {
    pub name: HeaderName,
    pub value: Text<1, 4096>,
    #[serde(default, rename = "type")]
    pub kind: MatchType,
}

spec! {
    /// A Model Context Protocol server, served at the path `CONTEXT/mcp`.
    Mcp, "mcps", 253 {
        pub context: Option<ApiContext>,
        pub vhost: Option<String>,
        #[serde(rename = "specVersion")]
        _spec_version: Option<McpVersion>,
        pub upstream: Upstream,
        #[serde(default)]
        pub upstream_definitions: Vec<UpstreamDefinition>,
        #[serde(default)]
        pub policies: Vec<Policy>,
        #[serde(default)]
        pub resilience: Resilience,
        /// Metadata for API catalogues. Like `resources` and `prompts`, it has no effect on
        /// requests.
        #[serde(default, rename = "tools")]
        _tools: Vec<Value>,
        #[serde(default, rename = "resources")]
        _resources: Vec<Value>,
        #[serde(default, rename = "prompts")]
        _prompts: Vec<Value>,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
enum McpVersion {
    #[serde(rename = "2025-06-18")]
    June2025,
    #[serde(rename = "2025-11-25")]
    November2025,
}

spec! {
    /// Channels on the WebSub hub that `apis.webSubHub` in the Gateway's parameters specifies.
    WebSubApi, "websubapis", 100 {
        pub context: ApiContext,
        pub vhosts: Option<Vhosts>,
        #[serde(default)]
        pub channels: BTreeMap<String, ChannelPolicies>,
        #[serde(default)]
        pub all_channels: ChannelPolicies,
    }
}

/// The policies for each event of a WebSub channel.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ChannelPolicies {
    pub on_subscription: EventPolicies,
    pub on_unsubscription: EventPolicies,
    pub on_message_received: EventPolicies,
    pub on_message_delivery: EventPolicies,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EventPolicies {
    pub policies: Vec<Policy>,
}
