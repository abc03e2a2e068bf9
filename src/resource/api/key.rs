//! ApiKey and ManagedSecret.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{Credential, SERVING};
use crate::resource::{
    Descriptor, Invalid, Key, Kind, Object, Reading, Resource, chancery, field::*, with_crd,
};

/// A key that the `api-key-auth` of one API accepts.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ApiKey {
    parent_ref: ApiRef,
    /// Text, or `{valueFrom: {name, key}}` of a Secret.
    pub api_key: Value,
    /// When it stops working. It goes before `expiresIn`.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub expires_at: Option<Timestamp>,
    /// How long after its creation it stops working.
    pub expires_in: Option<Lifetime>,
    #[serde(skip)]
    pub ignored: Vec<String>,
}

impl std::fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("ApiKey(redacted)")
    }
}

impl ApiKey {
    pub fn api(key: Object<'_, Self>) -> Option<Key> {
        let parent = &key.spec.parent_ref;
        let kind = SERVING.into_iter().find(|it| *it.name == *parent.kind)?;
        Some(Key::new(kind, key.namespace(), &parent.name.0))
    }
}

impl Resource for ApiKey {
    const KIND: Kind = Kind::new(chancery::GROUP, "ApiKey");
    const VERSIONS: &'static [&'static str] = chancery::VERSIONS;
    const DESCRIPTOR: Descriptor = with_crd!(Self, "apikeys", Other, Conditions);

    fn read(body: &Value, reading: &mut Reading) -> Result<Self, Invalid> {
        let key = reading.decode(&["spec"], &mut body.clone())?;
        Ok(Self { ignored: reading.ignored.clone(), ..key })
    }

    fn filed_under(key: Object<'_, Self>) -> Vec<Key> {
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

/// What the template `secret "NAME"` yields. In WSO2's group its kind is `Secret`.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ManagedSecret {
    #[serde(rename = "displayName")]
    _display_name: Text<1, 253>,
    #[serde(rename = "description")]
    _description: Option<String>,
    pub value: Credential,
    /// The developers of the management API whose APIs may use it. An admin's may use any.
    #[serde(default)]
    pub granted_to: List<Text<1, 253>, 0, 256>,
}

impl Resource for ManagedSecret {
    const KIND: Kind = Kind::new(chancery::GROUP, "ManagedSecret");
    const VERSIONS: &'static [&'static str] = chancery::VERSIONS;
    const DESCRIPTOR: Descriptor = Descriptor::referenced("");

    fn read(body: &Value, reading: &mut Reading) -> Result<Self, Invalid> {
        let secret: Self = reading.decode(&["spec"], &mut body.clone())?;
        let fits = require(secret.value.0.len() <= 10_240, || "must have at most 10240 bytes");
        fits.map(|()| secret).map_err(|cause| Invalid::at(&["spec", "value"], cause))
    }
}
