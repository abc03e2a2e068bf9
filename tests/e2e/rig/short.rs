//! The short form of manifests: each key is `Kind [namespace/]name`, and its value the spec.
//!
//! A Gateway has the class `chancery` and a route the parent `gw`, unless they say otherwise. So
//! has an API, with the version `v2`. `apiVersion`, `metadata` and `status` may stand in the spec.

use serde_json::{Value, json};

pub fn manifests(short: &str) -> Vec<Value> {
    let options = serde_saphyr::options! { strict_booleans: true };
    let objects: serde_json::Map<String, Value> =
        serde_saphyr::from_str_with_options(short, options).unwrap();
    objects.into_iter().map(|(key, spec)| manifest(&key, spec)).collect()
}

fn manifest(key: &str, mut spec: Value) -> Value {
    let (kind, path) = key.split_once(' ').unwrap();
    let mut metadata = spec.as_object_mut().unwrap().remove("metadata").unwrap_or(json!({}));
    metadata["name"] = path.rsplit('/').next().into();
    metadata["namespace"] = path.split_once('/').map(|(namespace, _)| namespace).into();
    let status = spec.as_object_mut().unwrap().remove("status");
    let written_version = spec.as_object_mut().unwrap().remove("apiVersion");
    let mut default = |field: &str, value| {
        spec.as_object_mut().unwrap().entry(field).or_insert(value);
    };
    match kind {
        "Gateway" => default("gatewayClassName", json!("chancery")),
        _ if is_api(kind) => {
            default("parentRefs", json!([{ "name": "gw" }]));
            default("displayName", path.rsplit('/').next().into());
            default("version", json!("v2"));
        }
        _ if kind.ends_with("Route") => default("parentRefs", json!([{ "name": "gw" }])),
        _ => {}
    }
    let (api_version, kind) = (api_version(kind), kind.rsplit('.').next().unwrap());
    let has_no_spec = matches!(kind, "Secret" | "ConfigMap" | "EndpointSlice" | "Pod");
    let mut object = if has_no_spec { spec } else { json!({ "spec": spec }) };
    (object["apiVersion"], object["kind"], object["metadata"]) =
        (written_version.unwrap_or(api_version.into()), kind.into(), metadata);
    object.as_object_mut().unwrap().extend(status.map(|it| ("status".into(), it)));
    object
}

pub fn api_version(kind: &str) -> &'static str {
    match kind {
        "Service" | "ServiceAccount" | "Secret" | "ConfigMap" | "Namespace" | "Pod" => "v1",
        "Deployment" => "apps/v1",
        "Lease" => "coordination.k8s.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "EndpointSlice" => "discovery.k8s.io/v1",
        "ClusterTrustBundle" => "certificates.k8s.io/v1beta1",
        "Backend" | "GatewayParameters" | "TrafficPolicy" | "BackendPolicy" | "ApiKey"
        | "ManagedSecret" | "HTTPProxy" | "Domain" => "chancery.dev/v1alpha1",
        _ if is_api(kind) || kind == "LlmProviderTemplate" => "chancery.dev/v1alpha1",
        "Ingress" | "IngressClass" => "networking.k8s.io/v1",
        "ClusterRole" => "rbac.authorization.k8s.io/v1",
        "EnvoyProxy"
        | "EnvoyGateway.Backend"
        | "SecurityPolicy"
        | "ClientTrafficPolicy"
        | "EnvoyExtensionPolicy"
        | "BackendTrafficPolicy"
        | "EnvoyPatchPolicy" => "gateway.envoyproxy.io/v1alpha1",
        "XBackend" | "XTelemetryPolicy" => "gateway.networking.x-k8s.io/v1alpha1",
        "Certificate" => "cert-manager.io/v1",
        "Challenge" => "acme.cert-manager.io/v1",
        "Site" | "App" | "Plan" => "example.com/v1",
        _ => "gateway.networking.k8s.io/v1",
    }
}

fn is_api(kind: &str) -> bool {
    ["RestApi", "LlmProvider", "LlmProxy", "Mcp", "WebSubApi"].contains(&kind)
}
