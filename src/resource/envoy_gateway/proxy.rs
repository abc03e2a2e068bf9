//! Envoy Gateway's [`EnvoyProxy`], as an alternative to [`GatewayParameters`]. Only `mergeGateways`
//! and the settings that control who can reach the proxies' Service are supported.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::resource::{
    Decoder, Descriptor, Invalid, Kind, Name, Resource,
    chancery::{GatewayParameters, ServiceSettings, ServiceType},
    decode,
    field::*,
};

const SERVICE_PATH: [&str; 4] = ["spec", "provider", "kubernetes", "envoyService"];
/// The supported fields, as paths from `spec`.
const SUPPORTED_FIELDS: [&str; 6] = [
    "mergeGateways",
    "provider.type",
    "provider.kubernetes.envoyService.type",
    "provider.kubernetes.envoyService.annotations",
    "provider.kubernetes.envoyService.loadBalancerClass",
    "provider.kubernetes.envoyService.loadBalancerSourceRanges",
];

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EnvoyProxy {
    #[serde(default)]
    merge_gateways: Flag,
    #[serde(skip)]
    service: Service,
    /// The paths of all unsupported fields that are set. They are listed in the status.
    #[serde(skip)]
    pub unsupported: Vec<String>,
    /// The whole `spec`, as JSON.
    #[serde(skip)]
    pub raw_spec: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Service {
    #[serde(rename = "type")]
    kind: Option<ServiceType>,
    annotations: BTreeMap<LabelKey, Text<0, 4096>>,
    load_balancer_class: Option<ObjectName>,
    load_balancer_source_ranges: Vec<Text<1, 64>>,
    patch: Value,
}

impl Resource for EnvoyProxy {
    const KIND: Kind = Kind::new(super::GROUP, "EnvoyProxy");
    const VERSIONS: &'static [&'static str] = super::VERSIONS;
    const DESCRIPTOR: Descriptor = Descriptor::referenced("envoyproxies");

    fn read(spec: &Value, _: &mut Decoder) -> Result<Self, Invalid> {
        let mut proxy: Self = decode(&["spec"], spec)?;
        let service = SERVICE_PATH[1..].iter().fold(spec, |parent, name| &parent[name]);
        proxy.service = decode::<Option<_>>(&SERVICE_PATH, service)?.unwrap_or_default();
        find_unsupported_fields(spec, "", &mut proxy.unsupported);
        Ok(Self { raw_spec: spec.to_string().into(), ..proxy })
    }
}

/// Adds the paths of the unsupported fields under `parent` to `found`.
fn find_unsupported_fields(parent: &Value, prefix: &str, found: &mut Vec<String>) {
    for (name, value) in parent.as_object().into_iter().flatten() {
        let path = format!("{prefix}{name}");
        if SUPPORTED_FIELDS.iter().any(|it| it.starts_with(&format!("{path}."))) {
            find_unsupported_fields(value, &format!("{path}."), found);
        } else if !SUPPORTED_FIELDS.contains(&path.as_str()) {
            found.push(format!("spec.{path}"));
        }
    }
}

impl EnvoyProxy {
    /// Fails if the Service's `patch`, which is unsupported, may be meant to restrict who can reach
    /// the Service.
    pub fn check_service_patch(&self) -> Result<(), String> {
        let (patch, words) =
            (self.service.patch["value"].to_string(), ["type", "annotations", "loadBalancer"]);
        require(words.iter().all(|it| !patch.contains(it)), || {
            format!(
                "{}.patch is not supported, and may limit who can reach the Service",
                SERVICE_PATH.join(".")
            )
        })
    }

    /// Converts the supported fields to Chancery's parameters.
    pub fn parameters(&self) -> GatewayParameters {
        let Service { kind, annotations, load_balancer_class, load_balancer_source_ranges, .. } =
            &self.service;
        GatewayParameters {
            merge_gateways: Some(self.merge_gateways),
            service_type: *kind,
            service: Some(ServiceSettings {
                annotations: annotations
                    .iter()
                    .map(|(key, value)| (key.0.clone(), value.0.clone()))
                    .collect(),
                load_balancer_class: load_balancer_class.as_ref().map(|it| it.0.clone()),
                source_ranges: load_balancer_source_ranges.iter().map(|it| it.0.clone()).collect(),
            })
            .filter(|it| *it != ServiceSettings::default()),
            ..GatewayParameters::default()
        }
    }
}
