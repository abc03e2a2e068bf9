//! The kinds that hold certificates and keys.

use std::{collections::BTreeMap, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::Value;

use crate::resource::{Body, Kind, Resource, field::foreign};

#[derive(Deserialize)]
#[serde(try_from = "SecretFields")]
pub(crate) struct Secret(pub BTreeMap<String, Vec<u8>>);

impl Resource for Secret {
    const KIND: Kind = Kind::new("", "Secret");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const BODY: Body = Body::TopLevel;
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(redacted)")
    }
}

foreign! {
    /// Left untyped, because serde's errors quote the values that they stumble over.
    SecretFields {
        data: Option<Value>,
        string_data: Option<Value>,
    }
    beside immutable, kind as "type"
}

impl TryFrom<SecretFields> for Secret {
    type Error = String;

    fn try_from(fields: SecretFields) -> Result<Self, String> {
        let mut entries = BTreeMap::new();
        for (key, text) in texts("data", &fields.data)? {
            let bytes = BASE64_STANDARD
                .decode(text.replace(['\r', '\n'], ""))
                .map_err(|_| format!("data.{key} is not base64; plain text goes in stringData"))?;
            entries.insert(key.into(), bytes);
        }
        for (key, text) in texts("stringData", &fields.string_data)? {
            entries.insert(key.into(), text.into());
        }
        Ok(Self(entries))
    }
}

fn texts<'a>(field: &str, map: &'a Option<Value>) -> Result<Vec<(&'a str, &'a str)>, String> {
    let Some(map) = map else { return Ok(Vec::new()) };
    let map = map.as_object().ok_or_else(|| format!("{field} must be a map"))?;
    map.iter()
        .map(|(key, value)| match value.as_str() {
            Some(text) => Ok((key.as_str(), text)),
            None => Err(format!("{field}.{key} must be a string")),
        })
        .collect()
}

foreign! {
    ConfigMap {
        #[serde(default)]
        pub data: ConfigMapData,
    }
    beside binary_data, immutable
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct ConfigMapData {
    #[serde(rename = "ca.crt")]
    pub authority: Option<String>,
}

impl Resource for ConfigMap {
    const KIND: Kind = Kind::new("", "ConfigMap");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const BODY: Body = Body::TopLevel;
}

foreign! {
    ClusterTrustBundle {
        pub trust_bundle: String,
    }
    beside signer_name
}

impl Resource for ClusterTrustBundle {
    const KIND: Kind = Kind::new("certificates.k8s.io", "ClusterTrustBundle");
    const VERSIONS: &'static [&'static str] = &["v1beta1", "v1", "v1alpha1"];
    const NAMESPACED: bool = false;
}
