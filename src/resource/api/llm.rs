//! The kinds for proxying LLM APIs: [`LlmProviderTemplate`], [`LlmProvider`] and [`LlmProxy`].

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{field::*, spec};
use crate::resource::{Decoder, Descriptor, Invalid, Kind, Resource, chancery, field::*, with_crd};

/// The templates that an LlmProvider can reference without an LlmProviderTemplate object.
pub(crate) const BUILT_IN_TEMPLATES: [&str; 7] =
    ["anthropic", "awsbedrock", "azure-openai", "azureai-foundry", "gemini", "mistralai", "openai"];

/// Describes where an LLM vendor's API reports token counts and the model. No supported policy
/// reads these fields.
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
    _prompt_tokens: Option<ValueLocation>,
    #[serde(rename = "completionTokens")]
    _completion_tokens: Option<ValueLocation>,
    #[serde(rename = "totalTokens")]
    _total_tokens: Option<ValueLocation>,
    #[serde(rename = "remainingTokens")]
    _remaining_tokens: Option<ValueLocation>,
    #[serde(rename = "requestModel")]
    _request_model: Option<ValueLocation>,
    #[serde(rename = "responseModel")]
    _response_model: Option<ValueLocation>,
    #[serde(rename = "resourceMappings")]
    _resource_mappings: Option<Map<String, Value>>,
    /// The paths of the unknown fields that were ignored in decoding.
    #[serde(skip)]
    pub ignored: Vec<String>,
}

impl Resource for LlmProviderTemplate {
    const KIND: Kind = Kind::new(chancery::GROUP, "LlmProviderTemplate");
    const VERSIONS: &'static [&'static str] = chancery::VERSIONS;
    const DESCRIPTOR: Descriptor = with_crd!(Self, "llmprovidertemplates", Other, Conditions);

    fn read(body: &Value, decoder: &mut Decoder) -> Result<Self, Invalid> {
        let template = decoder.decode(&["spec"], &mut body.clone())?;
        Ok(Self { ignored: decoder.ignored.clone(), ..template })
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ValueLocation {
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
    /// An LLM vendor's API, with the credential for it and the paths that clients may use.
    LlmProvider, "llmproviders", 253 {
        /// The name of a built-in template, or of an LlmProviderTemplate in this namespace.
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
        /// The older name of `operationPolicies`.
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
    pub methods: ApiMethods,
}

/// A list of HTTP methods. `*` alone means all methods except HEAD.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct ApiMethods(pub Vec<StaticStr>);

/// An alias that keeps serde's derive from trying to borrow the string from the input.
type StaticStr = &'static str;

impl ApiMethods {
    pub const ALL: [&str; 6] = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
}

impl TryFrom<Vec<String>> for ApiMethods {
    type Error = String;

    fn try_from(names: Vec<String>) -> Result<Self, String> {
        require(!names.is_empty(), || "must name a method, or \"*\"")?;
        match names == ["*"] {
            true => Ok(Self(Self::ALL.into())),
            false => names
                .into_iter()
                .map(|it| Ok(super::ApiMethod::try_from(it)?.0))
                .collect::<Result<_, _>>()
                .map(Self),
        }
    }
}

#[cfg(test)]
crate::resource::schema::described!(ApiMethods, { "type": "array", "items": { "type": "string" } });

/// A policy for specific paths. If several paths match a request, the parameters of the most
/// specific one apply.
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
    pub methods: ApiMethods,
    #[serde(default)]
    pub params: Map<String, Value>,
}

spec! {
    /// An application's own endpoint in front of an LlmProvider. The provider's access rules and
    /// policies still apply.
    LlmProxy, "llmproxies", 253 {
        pub context: Option<ApiContext>,
        pub vhost: Option<String>,
        pub provider: ProviderRef,
        /// Not supported, because no supported policy can choose between providers.
        #[serde(default)]
        pub additional_providers: Vec<Value>,
        #[serde(default)]
        pub global_policies: Vec<Policy>,
        #[serde(default)]
        pub operation_policies: Vec<PathPolicy>,
        /// The older name of `operationPolicies`.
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
    /// The credential to present to the provider's own policies.
    pub auth: Option<UpstreamAuth>,
}
