//! The kinds of Envoy Gateway.

mod policies;
mod proxy;

pub(crate) use policies::*;
pub(crate) use proxy::*;
use serde::Deserialize;

use super::{Descriptor, Kind, Resource, Role, Section, StatusShape, chancery};

const GROUP: &str = "gateway.envoyproxy.io";

const VERSIONS: &[&str] = &["v1alpha1"];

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
    const VERSIONS: &'static [&'static str] = VERSIONS;
    const DESCRIPTOR: Descriptor =
        Descriptor::new("backends", Role::Backend, StatusShape::Unwritten);

    fn sections(&self) -> Option<Vec<Section>> {
        self.0.sections()
    }
}
