//! RestApi, Mcp and WebSubApi.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{field::*, spec};
use crate::resource::{field::*, gateway_api::MatchType};

spec! {
    /// An HTTP API, as operations and policies.
    RestApi, "restapis", 100 {
        pub context: ApiContext,
        pub upstream: Upstreams,
        #[serde(default)]
        pub upstream_definitions: Vec<UpstreamDefinition>,
        pub vhosts: Option<Vhosts>,
        /// For every operation, before its own.
        #[serde(default)]
        pub policies: Vec<Policy>,
        #[serde(default)]
        pub resilience: Resilience,
        /// These have no effect.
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
    /// For the requests to the sandbox host.
    pub sandbox: Option<Upstream>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Vhosts {
    /// Hostnames, joined by `;`. The default is any.
    pub main: String,
    /// The default is any that starts with `sandbox-`.
    pub sandbox: Option<String>,
}

/// Either `method` and `path`, or `match`.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Operation {
    pub method: Option<Verb>,
    pub path: Option<ApiPath>,
    #[serde(rename = "match")]
    pub wanted: Option<OperationMatch>,
    #[serde(default)]
    pub policies: Vec<Policy>,
    #[serde(default)]
    pub resilience: Resilience,
}

checked!(Operation);

impl Operation {
    fn check(&self) -> Result<(), String> {
        require(
            self.wanted.is_some() || (self.method.is_some() && self.path.is_some()),
            || "either method and path, or match, must be given",
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Verb(pub Word);

/// An alias, so that serde does not try to borrow it from the input.
type Word = &'static str;

impl TryFrom<String> for Verb {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const ALL: [&str; 7] = ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS"];
        let known = ALL.into_iter().find(|it| it.eq_ignore_ascii_case(&text));
        known.map(Self).ok_or_else(|| format!("{text:?} is not one of {}", ALL.join(", ")))
    }
}

#[cfg(test)]
crate::resource::schema::described!(Verb, { "type": "string" });

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct OperationMatch {
    pub method: Verb,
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
    /// A Model Context Protocol server, at `CONTEXT/mcp`.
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
        /// For catalogues. It has no effect on requests, and nor have `resources` and `prompts`.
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
    /// Channels of a WebSub hub, which the Gateway's parameters name.
    WebSubApi, "websubapis", 100 {
        pub context: ApiContext,
        pub vhosts: Option<Vhosts>,
        #[serde(default)]
        pub channels: BTreeMap<String, Hooks>,
        #[serde(default)]
        pub all_channels: Hooks,
    }
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Hooks {
    pub on_subscription: Hook,
    pub on_unsubscription: Hook,
    pub on_message_received: Hook,
    pub on_message_delivery: Hook,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Hook {
    pub policies: Vec<Policy>,
}
