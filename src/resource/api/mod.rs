//! The API management kinds. Manifests for the WSO2 API Platform gateway load as these.
//!
//! Any string in their `spec` may be a template, which only a transformer can expand. So an
//! [`Api`] keeps its `spec` as JSON, checked as far as that is possible without expanding it.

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
    Descriptor, Invalid, Key, Kind, Name, Object, Reading, Resource, best_effort,
    best_effort::is_near,
    chancery,
    gateway_api::{Gateway, ParentRef},
};

pub(crate) const WSO2_GROUP: &str = "gateway.api-platform.wso2.com";

/// The kinds that serve requests.
pub(crate) const SERVING: [Kind; 5] = [
    Api::<RestApi>::KIND,
    Api::<LlmProvider>::KIND,
    Api::<LlmProxy>::KIND,
    Api::<Mcp>::KIND,
    Api::<WebSubApi>::KIND,
];

/// Our version and kind for one of WSO2's.
pub(super) fn from_wso2<'k>(
    version: &str,
    kind: &'k str,
) -> Result<(&'static str, &'k str), Invalid> {
    let kind = if kind == "Secret" { ManagedSecret::KIND.name } else { kind };
    let mut known =
        SERVING.into_iter().chain([LlmProviderTemplate::KIND, ApiKey::KIND, ManagedSecret::KIND]);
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

/// The Gateway of an API that names none.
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

/// Declares a [`Spec`], with the fields that they all have.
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
            /// `undeployed` keeps the object and its keys, and serves nothing.
            #[serde(default)]
            deployment_state: DeploymentState,
            /// The default is the Gateway `default/default`.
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

#[derive(Debug, Deserialize)]
#[serde(bound = "", from = "Value")]
pub(crate) struct Api<S> {
    pub raw: Value,
    pub reading: Reading,
    spec: PhantomData<S>,
}

impl<S> From<Value> for Api<S> {
    fn from(raw: Value) -> Self {
        Self { raw, reading: Reading::default(), spec: PhantomData }
    }
}

/// Whether a part of a `spec` stands for something else.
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

/// The key under which the APIs with this context are filed; with `None`, those with a template.
pub(crate) fn context_key(context: Option<&str>) -> Key {
    Key::cluster_scoped(Kind::new(chancery::GROUP, "Context"), &Name::from(context.unwrap_or("?")))
}

impl<S: Spec> Api<S> {
    /// Where it has policies and access rules, or fields that may be misspellings of those.
    pub fn guards(&self) -> Vec<(String, &Value)> {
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
                match words.iter().any(|it| is_near(name, it))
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

    /// With `$version` filled in, and no trailing slash.
    pub fn context(&self) -> Option<String> {
        let mut written = best_effort::field(&self.raw, "context");
        if written.is_null() {
            // No other field of a valid API is a path.
            let mut fields = self.raw.as_object().into_iter().flatten();
            let is_path = |(name, it): &(&String, &Value)| {
                !["displayName", "version"].contains(&name.as_str())
                    && it.as_str().is_some_and(|it| it.starts_with('/'))
            };
            written = fields.find(is_path).map_or(written, |(_, it)| it);
        }
        let [context, version] =
            [written, best_effort::field(&self.raw, "version")].map(best_effort::as_text);
        let context = context.as_str().unwrap_or("/");
        let context = match version.as_str() {
            Some(version) => context.replace("$version", version),
            None => {
                context.split_inclusive('/').take_while(|it| !it.contains("$version")).collect()
            }
        };
        (!is_templated(written) && !context.contains("{{"))
            .then(|| context.trim_end_matches('/').into())
    }
}

impl<S: Spec> Resource for Api<S> {
    const KIND: Kind = Kind::new(chancery::GROUP, S::KIND);
    const VERSIONS: &'static [&'static str] = chancery::VERSIONS;
    const DESCRIPTOR: Descriptor = S::DESCRIPTOR;

    fn read(body: &Value, reading: &mut Reading) -> Result<Self, Invalid> {
        let mut raw = body.clone();
        if let Err(invalid) = reading.decode::<S>(&["spec"], &mut raw) {
            let is_unknown = invalid.cause.starts_with("unknown field")
                || invalid.cause.starts_with("missing field");
            // The rest is checked once it is expanded.
            if is_unknown
                || !Invalid::find(&invalid.path[1..], &mut raw).is_some_and(|it| is_templated(it))
            {
                return Err(invalid);
            }
        }
        Ok(Self { raw, reading: reading.clone(), spec: PhantomData })
    }

    fn filed_under(api: Object<'_, Self>) -> Vec<Key> {
        let has_parents = super::best_effort::items(&api.spec.raw, "parentRefs").next().is_some();
        [context_key(api.spec.context().as_deref())]
            .into_iter()
            .chain((!has_parents).then(default_gateway))
            .collect()
    }

    fn salvage(body: &Value) -> Option<Self> {
        Some(body.clone().into())
    }
}
