//! The two kinds of Envoy Gateway that carry over.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    Kind, Resource, chancery,
    field::{Flag, Irrelevant},
};

pub(super) const GROUP: &str = "gateway.envoyproxy.io";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EnvoyProxy {
    #[serde(default)]
    pub merge_gateways: Flag,
    /// Every other field. Its status names them.
    #[serde(flatten)]
    pub unsupported: BTreeMap<String, Irrelevant>,
}

impl Resource for EnvoyProxy {
    const KIND: Kind = Kind::new(GROUP, "EnvoyProxy");
    const VERSIONS: &'static [&'static str] = &["v1alpha1"];
}

/// Read as ours. Its other fields, such as `tls`, change what a backend is, so they refuse it.
#[derive(Debug, Deserialize)]
#[serde(try_from = "serde_json::Map<String, serde_json::Value>")]
pub(crate) struct Backend(pub chancery::Backend);

impl TryFrom<serde_json::Map<String, serde_json::Value>> for Backend {
    type Error = String;

    fn try_from(mut fields: serde_json::Map<String, serde_json::Value>) -> Result<Self, String> {
        // Their CRD fills these in, so `kubectl get` prints them on every Backend.
        fields.retain(|field, value| match field.as_str() {
            "type" => value != "Endpoints",
            "fallback" => value != false,
            _ => true,
        });
        let ours = ["endpoints", "appProtocols"];
        if let Some(field) = fields.keys().find(|field| !ours.contains(&field.as_str())) {
            return Err(format!("the field `{field}` is unsupported"));
        }
        serde_path_to_error::deserialize(fields).map(Self).map_err(|error| error.to_string())
    }
}

impl Resource for Backend {
    const KIND: Kind = Kind::new(GROUP, "Backend");
    const VERSIONS: &'static [&'static str] = &["v1alpha1"];
}
