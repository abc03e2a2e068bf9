//! The kinds of the Envoy Gateway project, which Chancery reads to ease migration.
//!
//! [`Backend`] and a few fields of [`EnvoyProxy`] are supported. A [`Policy`] is never applied, and
//! is only read so that its targets fail closed if it is a guard.

mod policies;
mod proxy;

pub(crate) use policies::*;
pub(crate) use proxy::*;
use serde::Deserialize;

use super::{Descriptor, Kind, Resource, Role, Section, StatusShape, chancery};

const GROUP: &str = "gateway.envoyproxy.io";

const VERSIONS: &[&str] = &["v1alpha1"];

/// Envoy Gateway's Backend, decoded as Chancery's. Its other fields, such as `tls`, would change
/// how the backend is reached, so a Backend that sets one is invalid.
#[derive(Debug, Deserialize)]
#[serde(try_from = "serde_json::Map<String, serde_json::Value>")]
pub(crate) struct Backend(pub chancery::Backend);

impl TryFrom<serde_json::Map<String, serde_json::Value>> for Backend {
    type Error = String;

    fn try_from(mut fields: serde_json::Map<String, serde_json::Value>) -> Result<Self, String> {
        // Envoy Gateway's CRD has these defaults, so `kubectl get` prints them on every Backend.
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
