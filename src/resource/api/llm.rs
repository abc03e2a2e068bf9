//! LlmProviderTemplate, LlmProvider and LlmProxy.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{field::*, spec};
use crate::resource::{Descriptor, Invalid, Kind, Reading, Resource, chancery, field::*, with_crd};

/// The templates that always exist.
pub(crate) const BUILT_IN_TEMPLATES: [&str; 7] =
    ["anthropic", "awsbedrock", "azure-openai", "azureai-foundry", "gemini", "mistralai", "openai"];

/// Where a vendor reports token counts and the model. No policy that is supported reads those.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct LlmProviderTemplate {
    #[serde(rename = "displayName")]
    _display_name: DisplayName<253>,
    #[serde(rename = "groupId")]
    _group_id: Option<Text<1, 40>>,
    #[serde(rename = "managedBy")]
    _managed_by: Option<String>,
    #[serde(rename = "version")]
    _version: Option<ApiVersion>,
    #[serde(rename = "promptTokens")]
    _prompt_tokens: Option<Locator>,
    #[serde(rename = "completionTokens")]
    _completion_tokens: Option<Locator>,
    #[serde(rename = "totalTokens")]
    _total_tokens: Option<Locator>,
    #[serde(rename = "remainingTokens")]
    _remaining_tokens: Option<Locator>,
    #[serde(rename = "requestModel")]
    _request_model: Option<Locator>,
    #[serde(rename = "responseModel")]
    _response_model: Option<Locator>,
    #[serde(rename = "resourceMappings")]
    _resource_mappings: Option<Map<String, Value>>,
    #[serde(skip)]
    pub ignored: Vec<String>,
}

impl Resource for LlmProviderTemplate {
    const KIND: Kind = Kind::new(chancery::GROUP, "LlmProviderTemplate");
    const VERSIONS: &'static [&'static str] = chancery::VERSIONS;
    const DESCRIPTOR: Descriptor = with_crd!(Self, "llmprovidertemplates", Other, Conditions);

    fn read(body: &Value, reading: &mut Reading) -> Result<Self, Invalid> {
        let template = reading.decode(&["spec"], &mut body.clone())?;
        Ok(Self { ignored: reading.ignored.clone(), ..template })
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Locator {
    #[serde(rename = "location")]
    _location: Location,
    #[serde(rename = "identifier")]
    _identifier: Text<1, 1024>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
enum Location {
    Payload,
    Header,
    QueryParam,
    PathParam,
}

spec! {
    /// A vendor's API, with the credential for it and the paths that may be used.
    LlmProvider, "llmproviders", 253 {
        /// A built-in template, or an LlmProviderTemplate in this namespace.
        pub template: ObjectName,
        pub context: Option<ApiContext>,
        pub vhost: Option<String>,
        pub upstream: Upstream,
        #[serde(default)]
        pub upstream_definitions: Vec<UpstreamDefinition>,
        pub access_control: AccessControl,
        #[serde(default)]
        pub global_policies: Vec<Policy>,
        #[serde(default)]
        pub operation_policies: Vec<PathPolicy>,
        /// The earlier name of `operationPolicies`.
        #[serde(default)]
        pub policies: Vec<PathPolicy>,
        #[serde(default)]
        pub resilience: Resilience,
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct AccessControl {
    pub mode: AccessMode,
    #[serde(default)]
    pub exceptions: Vec<Exception>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum AccessMode {
    AllowAll,
    DenyAll,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Exception {
    pub path: ApiPath,
    pub methods: Verbs,
}

/// Methods, or `*` alone for all but HEAD.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct Verbs(pub Vec<Word>);

/// An alias, so that serde does not try to borrow it from the input.
type Word = &'static str;

impl Verbs {
    pub const ALL: [&str; 6] = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
}

impl TryFrom<Vec<String>> for Verbs {
    type Error = String;

    fn try_from(names: Vec<String>) -> Result<Self, String> {
        require(!names.is_empty(), || "must name a method, or \"*\"")?;
        match names == ["*"] {
            true => Ok(Self(Self::ALL.into())),
            false => names
                .into_iter()
                .map(|it| Ok(super::Verb::try_from(it)?.0))
                .collect::<Result<_, _>>()
                .map(Self),
        }
    }
}

#[cfg(test)]
crate::resource::schema::described!(Verbs, { "type": "array", "items": { "type": "string" } });

/// A policy for some paths. Of those that fit a request, the most specific gives the parameters.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct PathPolicy {
    pub name: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub execution_condition: String,
    pub paths: List<PolicyPath, 1, 256>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct PolicyPath {
    pub path: ApiPath,
    pub methods: Verbs,
    #[serde(default)]
    pub params: Map<String, Value>,
}

spec! {
    /// An application's own front for an LlmProvider, whose rules and policies stay in force.
    LlmProxy, "llmproxies", 253 {
        pub context: Option<ApiContext>,
        pub vhost: Option<String>,
        pub provider: ProviderRef,
        /// Not supported: no policy can choose one.
        #[serde(default)]
        pub additional_providers: Vec<Value>,
        #[serde(default)]
        pub global_policies: Vec<Policy>,
        #[serde(default)]
        pub operation_policies: Vec<PathPolicy>,
        /// The earlier name of `operationPolicies`.
        #[serde(default)]
        pub policies: Vec<PathPolicy>,
        #[serde(default)]
        pub resilience: Resilience,
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ProviderRef {
    /// The name of an LlmProvider in this namespace.
    pub id: ObjectName,
    /// What the provider's own policies are shown.
    pub auth: Option<UpstreamAuth>,
}
