//! The kinds that hold certificates and keys: [`Secret`], [`ConfigMap`] and [`ClusterTrustBundle`].

use std::{collections::BTreeMap, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::Value;

use crate::resource::{Body, Descriptor, Kind, Resource, field::foreign};

/// A field selector that excludes the Secret types that a gateway configuration never references.
const SECRET_FIELD_SELECTOR: &str = "type!=helm.sh/release.v1,type!=kubernetes.io/service-account-token,\
    type!=kubernetes.io/dockerconfigjson,type!=kubernetes.io/dockercfg,type!=bootstrap.kubernetes.io/token,\
    type!=chancery.dev/proxy,type!=chancery.dev/authority,type!=chancery.dev/last-good";

/// The decoded `data` of a Secret, merged with its `stringData`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "SecretFields")]
pub(crate) struct Secret(pub BTreeMap<String, Vec<u8>>);

impl Resource for Secret {
    const KIND: Kind = Kind::new("", "Secret");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const DESCRIPTOR: Descriptor = Descriptor {
        field_selector: Some(SECRET_FIELD_SELECTOR),
        ..Descriptor::referenced("secrets").with_kept_fields(&["data"]).with_kept_labels(&[])
    };
    const BODY: Body = Body::TopLevel;
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(redacted)")
    }
}

foreign! {
    /// The fields are untyped because serde's type errors quote the value, which would leak it.
    SecretFields {
        data: Option<Value>,
        string_data: Option<Value>,
    }
    ignoring immutable, kind as "type"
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

/// A ConfigMap. A transformer that reads ConfigMaps must declare that with
/// [`Registry::reading`](crate::Registry::reading).
#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub struct ConfigMap(ConfigMapFields);

foreign! {
    ConfigMapFields {
        #[serde(default)]
        data: BTreeMap<String, Value>,
    }
    ignoring binary_data, immutable
}

impl ConfigMap {
    /// The text under `key` in its `data`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.data.get(key)?.as_str()
    }
}

impl Resource for ConfigMap {
    const KIND: Kind = Kind::new("", "ConfigMap");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const DESCRIPTOR: Descriptor = Descriptor::referenced("configmaps")
        .with_kept_fields(&["data/ca.crt", "data/ca.crl"])
        .with_kept_labels(&[]);
    const BODY: Body = Body::TopLevel;
}

foreign! {
    ClusterTrustBundle {
        pub trust_bundle: String,
    }
    ignoring signer_name
}

impl Resource for ClusterTrustBundle {
    const KIND: Kind = Kind::new("certificates.k8s.io", "ClusterTrustBundle");
    const VERSIONS: &'static [&'static str] = &["v1beta1", "v1", "v1alpha1"];
    const DESCRIPTOR: Descriptor = Descriptor::referenced("clustertrustbundles")
        .with_kept_fields(&["trustBundle"])
        .with_kept_labels(&[]);
    const NAMESPACED: bool = false;
}
