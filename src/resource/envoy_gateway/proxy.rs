//! EnvoyProxy: whether Gateways are merged, and who can reach the Service in front of the proxies.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::resource::{
    Descriptor, Invalid, Kind, Name, Reading, Resource,
    chancery::{GatewayParameters, ServiceSettings, ServiceType},
    decode,
    field::*,
};

const SERVICE: [&str; 4] = ["spec", "provider", "kubernetes", "envoyService"];
/// The fields that are read, by their paths from `spec`.
const READ: [&str; 6] = [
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
    /// Every other field. Its status names them.
    #[serde(skip)]
    pub unsupported: Vec<String>,
    /// Its `spec`, as JSON.
    #[serde(skip)]
    pub written: Name,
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

    fn read(spec: &Value, _: &mut Reading) -> Result<Self, Invalid> {
        let mut proxy: Self = decode(&["spec"], spec)?;
        let service = SERVICE[1..].iter().fold(spec, |parent, name| &parent[name]);
        proxy.service = decode::<Option<_>>(&SERVICE, service)?.unwrap_or_default();
        unread(spec, "", &mut proxy.unsupported);
        Ok(Self { written: spec.to_string().into(), ..proxy })
    }
}

fn unread(parent: &Value, prefix: &str, found: &mut Vec<String>) {
    for (name, value) in parent.as_object().into_iter().flatten() {
        let path = format!("{prefix}{name}");
        if READ.iter().any(|it| it.starts_with(&format!("{path}."))) {
            unread(value, &format!("{path}."), found);
        } else if !READ.contains(&path.as_str()) {
            found.push(format!("spec.{path}"));
        }
    }
}

impl EnvoyProxy {
    /// Requires that nothing which is left out can have been meant to keep clients from the Service.
    pub fn check_exposure(&self) -> Result<(), String> {
        let (patch, words) =
            (self.service.patch["value"].to_string(), ["type", "annotations", "loadBalancer"]);
        require(words.iter().all(|it| !patch.contains(it)), || {
            format!(
                "{}.patch is not supported, and may limit who can reach the Service",
                SERVICE.join(".")
            )
        })
    }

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
