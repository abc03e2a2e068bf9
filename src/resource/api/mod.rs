//! The API management kinds. Manifests for the WSO2 API Platform gateway are decoded as these.
//!
//! [`rest`] and [`llm`] define the kinds that serve requests, [`field`] the types that they share,
//! and [`policies`] the parameters of their inline policies. [`key`] has ApiKey and ManagedSecret.
//!
//! Any string in an API's `spec` may be a template, which only a transformer can expand. So an
//! [`Api`] keeps its `spec` as JSON, validated as far as is possible without expanding templates.

mod field;
mod key;
mod llm;
pub(crate) mod policies;
mod rest;

use std::{fmt::Debug, marker::PhantomData};

pub(crate) use field::*;
pub(crate) use key::*;
pub(crate) use llm::*;
pub(crate) use rest::*;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Decoder, Descriptor, Invalid, Key, Kind, Name, Object, Resource, best_effort,
    best_effort::is_same_or_misspelt,
    chancery,
    gateway_api::{Gateway, ParentRef},
};

pub(crate) const WSO2_GROUP: &str = "gateway.api-platform.wso2.com";

/// The API kinds that serve requests.
pub(crate) const API_KINDS: [Kind; 5] = [
    Api::<RestApi>::KIND,
    Api::<LlmProvider>::KIND,
    Api::<LlmProxy>::KIND,
    Api::<Mcp>::KIND,
    Api::<WebSubApi>::KIND,
];

/// Maps a version and a kind in WSO2's API group to Chancery's.
pub(super) fn from_wso2<'k>(
    version: &str,
    kind: &'k str,
) -> Result<(&'static str, &'k str), Invalid> {
    let kind = if kind == "Secret" { ManagedSecret::KIND.name } else { kind };
    let mut known =
        API_KINDS.into_iter().chain([LlmProviderTemplate::KIND, ApiKey::KIND, ManagedSecret::KIND]);
    if !known.any(|it| it.name == kind) {
        return Err(Invalid::at(&["kind"], format!("the kind {kind:?} is not supported")));
    }
    match version {
        "v1" | "v1alpha1" => Ok((chancery::VERSIONS[0], kind)),
        _ => Err(Invalid::at(
            &["apiVersion"],
            format!("version {version:?} is not one of v1, v1alpha1"),
        )),
    }
}

/// The Gateway that serves an API without `parentRefs`.
pub(crate) fn default_gateway() -> Key {
    Key::new(Gateway::KIND, &"default".into(), &"default".into())
}

/// The `spec` of a kind that serves requests, once its templates are expanded.
pub(crate) trait Spec: DeserializeOwned + Debug + Send + Sync + 'static {
    const KIND: &'static str;
    const DESCRIPTOR: Descriptor;

    fn version(&self) -> &str;

    fn is_deployed(&self) -> bool;

    fn parents(&self) -> &[ParentRef];
}

/// Declares a struct that implements [`Spec`], adding the fields that all API kinds have.
/// `$longest` is the maximum length of `displayName`.
macro_rules! spec {
    ($(#[$meta:meta])* $name:ident, $plural:literal, $longest:literal { $($fields:tt)* }) => {
        $(#[$meta])*
        #[derive(Debug, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub(crate) struct $name {
            #[serde(rename = "displayName")]
            _display_name: DisplayName<$longest>,
            version: ApiVersion,
            /// With `undeployed`, the API is not served, but the object and its API keys are kept.
            #[serde(default)]
            deployment_state: DeploymentState,
            /// The Gateways that serve the API. The default is the Gateway `default/default`.
            #[serde(default)]
            parent_refs: List<$crate::resource::gateway_api::ParentRef, 0, 32>,
            $($fields)*
        }

        impl super::Spec for $name {
            const KIND: &'static str = stringify!($name);
            const DESCRIPTOR: $crate::resource::Descriptor =
                $crate::resource::with_crd!(Self, $plural, Api, Parents);

            fn version(&self) -> &str {
                &self.version.0
            }

            fn is_deployed(&self) -> bool {
                self.deployment_state == DeploymentState::Deployed
            }

            fn parents(&self) -> &[$crate::resource::gateway_api::ParentRef] {
                &self.parent_refs
            }
        }
    };
}
use spec;

/// An API of the kind `S`, whose templates are not yet expanded.
#[derive(Debug, Deserialize)]
#[serde(bound = "", from = "Value")]
pub(crate) struct Api<S> {
    /// The `spec`, as JSON.
    pub raw: Value,
    /// The decoder's state, so that the expanded `spec` is decoded with the same leniency.
    pub decoder: Decoder,
    spec: PhantomData<S>,
}

impl<S> From<Value> for Api<S> {
    fn from(raw: Value) -> Self {
        Self { raw, decoder: Decoder::default(), spec: PhantomData }
    }
}

/// Whether `value` contains a `{{ }}` template or a `valueFrom` reference, at any depth.
pub(crate) fn is_templated(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains("{{"),
        Value::Array(items) => items.iter().any(is_templated),
        Value::Object(fields) => {
            fields.contains_key("valueFrom") || fields.values().any(is_templated)
        }
        _ => false,
    }
}

/// The key under which the APIs with this `context` (base path) are indexed. `None` gives the key
/// of the APIs whose context is a template.
pub(crate) fn context_key(context: Option<&str>) -> Key {
    Key::cluster_scoped(Kind::new(chancery::GROUP, "Context"), &Name::from(context.unwrap_or("?")))
}

impl<S: Spec> Api<S> {
    /// The fields that hold policies or access rules, or may be misspellings of such fields, each
    /// with its path in the `spec`.
    pub fn guard_fields(&self) -> Vec<(String, &Value)> {
        fn find<'v>(place: String, value: &'v Value, found: &mut Vec<(String, &'v Value)>) {
            for (name, value) in value.as_object().into_iter().flatten() {
                let words = [
                    "policies",
                    "policy",
                    "globalPolicies",
                    "operationPolicies",
                    "accessControl",
                    "provider",
                ];
                match words.iter().any(|it| is_same_or_misspelt(name, it))
                    || name.to_lowercase().contains("polic")
                {
                    true => found.push((format!("{place}/{name}"), value)),
                    false => find(format!("{place}/{name}"), value, found),
                }
            }
            for item in value.as_array().into_iter().flatten() {
                find(
                    format!("{place}/{} {} {}", item["method"], item["path"], item["match"]),
                    item,
                    found,
                );
            }
        }
        let mut found = Vec::new();
        find(String::new(), &self.raw, &mut found);
        found
    }

    /// The API's context (base path), with `$version` substituted and no trailing slash. `None` if
    /// the context is a template.
    pub fn context(&self) -> Option<String> {
        let mut raw = best_effort::field(&self.raw, "context");
        if raw.is_null() {
            // `context` may be misnamed. In a valid API, no other top-level field is a path.
            let mut fields = self.raw.as_object().into_iter().flatten();
            let is_path = |(name, it): &(&String, &Value)| {
                !["displayName", "version"].contains(&name.as_str())
                    && it.as_str().is_some_and(|it| it.starts_with('/'))
            };
            raw = fields.find(is_path).map_or(raw, |(_, it)| it);
        }
        let [context, version] =
            [raw, best_effort::field(&self.raw, "version")].map(best_effort::as_text);
        let context = context.as_str().unwrap_or("/");
        let context = match version.as_str() {
            Some(version) => context.replace("$version", version),
            None => {
                context.split_inclusive('/').take_while(|it| !it.contains("$version")).collect()
            }
        };
        (!is_templated(raw) && !context.contains("{{"))
            .then(|| context.trim_end_matches('/').into())
    }
}

impl<S: Spec> Resource for Api<S> {
    const KIND: Kind = Kind::new(chancery::GROUP, S::KIND);
    const VERSIONS: &'static [&'static str] = chancery::VERSIONS;
    const DESCRIPTOR: Descriptor = S::DESCRIPTOR;

    fn read(body: &Value, decoder: &mut Decoder) -> Result<Self, Invalid> {
        let mut raw = body.clone();
        if let Err(invalid) = decoder.decode::<S>(&["spec"], &mut raw) {
            let is_unknown = invalid.cause.starts_with("unknown field")
                || invalid.cause.starts_with("missing field");
            // An error in a templated value is tolerated: the `spec` is validated again after the
            // templates are expanded.
            if is_unknown
                || !Invalid::find(&invalid.path[1..], &mut raw).is_some_and(|it| is_templated(it))
            {
                return Err(invalid);
            }
        }
        Ok(Self { raw, decoder: decoder.clone(), spec: PhantomData })
    }

    fn index_keys(api: Object<'_, Self>) -> Vec<Key> {
        let has_parents = super::best_effort::items(&api.spec.raw, "parentRefs").next().is_some();
        [context_key(api.spec.context().as_deref())]
            .into_iter()
            .chain((!has_parents).then(default_gateway))
            .collect()
    }

    fn decode_best_effort(body: &Value) -> Option<Self> {
        Some(body.clone().into())
    }
}
