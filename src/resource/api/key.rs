//! The credentials of the API kinds: [`ApiKey`], which clients present, and [`ManagedSecret`],
//! which templates read.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{API_KINDS, Credential};
use crate::resource::{
    Decoder, Descriptor, Invalid, Key, Kind, Object, Resource, chancery, field::*, with_crd,
};

/// An API key that the `api-key-auth` policy of one API accepts.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ApiKey {
    parent_ref: ApiRef,
    /// The key as a string, or `{valueFrom: {name, key}}` to read it from a Secret.
    pub api_key: Value,
    /// The time at which the key expires. It takes precedence over `expiresIn`.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub expires_at: Option<Timestamp>,
    /// How long after its creation the key expires.
    pub expires_in: Option<Lifetime>,
    /// The paths of the unknown fields that were ignored in decoding.
    #[serde(skip)]
    pub ignored: Vec<String>,
}

impl std::fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("ApiKey(redacted)")
    }
}

impl ApiKey {
    /// The API that the key's `parentRef` references, or `None` if that is not an API kind.
    pub fn api(key: Object<'_, Self>) -> Option<Key> {
        let parent = &key.spec.parent_ref;
        let kind = API_KINDS.into_iter().find(|it| *it.name == *parent.kind)?;
        Some(Key::new(kind, key.namespace(), &parent.name.0))
    }
}

impl Resource for ApiKey {
    const KIND: Kind = Kind::new(chancery::GROUP, "ApiKey");
    const VERSIONS: &'static [&'static str] = chancery::VERSIONS;
    const DESCRIPTOR: Descriptor = with_crd!(Self, "apikeys", Other, Conditions);

    fn read(body: &Value, decoder: &mut Decoder) -> Result<Self, Invalid> {
        let key = decoder.decode(&["spec"], &mut body.clone())?;
        Ok(Self { ignored: decoder.ignored.clone(), ..key })
    }

    fn index_keys(key: Object<'_, Self>) -> Vec<Key> {
        Self::api(key).into_iter().collect()
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ApiRef {
    kind: KindName,
    name: ObjectName,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Lifetime {
    unit: Unit,
    duration: Int<1>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Unit {
    Seconds = 1,
    Minutes = 60,
    Hours = 3_600,
    Days = 86_400,
    Weeks = 604_800,
    Months = 2_592_000,
}

impl Lifetime {
    pub fn after(&self, start: Timestamp) -> Timestamp {
        let lifetime =
            std::time::Duration::from_secs(self.unit as u64 * u64::from(self.duration.0));
        start.checked_add(lifetime).unwrap_or(Timestamp::MAX)
    }
}

/// A secret value that APIs read with the template `secret "NAME"`. In WSO2's API group, this kind
/// is called `Secret`.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ManagedSecret {
    #[serde(rename = "displayName")]
    _display_name: Text<1, 253>,
    #[serde(rename = "description")]
    _description: Option<String>,
    pub value: Credential,
    /// The management API developers whose APIs may use this secret. An admin's APIs may use any
    /// secret.
    #[serde(default)]
    pub granted_to: List<Text<1, 253>, 0, 256>,
}

impl Resource for ManagedSecret {
    const KIND: Kind = Kind::new(chancery::GROUP, "ManagedSecret");
    const VERSIONS: &'static [&'static str] = chancery::VERSIONS;
    const DESCRIPTOR: Descriptor = Descriptor::referenced("");

    fn read(body: &Value, decoder: &mut Decoder) -> Result<Self, Invalid> {
        let secret: Self = decoder.decode(&["spec"], &mut body.clone())?;
        let fits = require(secret.value.0.len() <= 10_240, || "must have at most 10240 bytes");
        fits.map(|()| secret).map_err(|cause| Invalid::at(&["spec", "value"], cause))
    }
}
