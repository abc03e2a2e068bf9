//! Generates the manifests, which are the same for every controller: one [`gateway`], and for each
//! [`App`] an HTTPRoute with its own hostname, a Service and an EndpointSlice.

use std::net::SocketAddr;

use serde_json::{Value, json};

pub const NAMESPACES: usize = 50;
const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";

pub struct App {
    name: String,
    namespace: String,
    pub host: String,
}

pub fn apps(seed: u64, numbers: std::ops::Range<usize>) -> Vec<App> {
    let app = |number: usize| {
        let hash =
            xxhash_rust::xxh3::xxh3_64_with_seed(&(number as u64).to_le_bytes(), seed) as u16;
        let (name, namespace) = (format!("app-{number}"), namespace(number % NAMESPACES));
        App { host: format!("{name}.{hash:04x}.bench.test"), name, namespace }
    };
    numbers.map(app).collect()
}

pub fn namespace(number: usize) -> String {
    format!("bench-{number}")
}

fn object(api_version: &str, kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({ "namespace": namespace, "name": name });
    json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec })
}

impl App {
    pub fn route(&self) -> Value {
        let spec = json!({
            "parentRefs": [{ "namespace": namespace(0), "name": "bench" }],
            "hostnames": [self.host],
            "rules": [{ "backendRefs": [{ "name": self.name, "port": 80 }] }],
        });
        object(GATEWAY_API, "HTTPRoute", &self.namespace, &self.name, spec)
    }

    pub fn service(&self) -> Value {
        let spec = json!({ "ports": [{ "name": "http", "port": 80 }] });
        let mut service = object("v1", "Service", &self.namespace, &self.name, spec);
        // Make kube-proxy ignore the Service. Otherwise it would use up the CPU.
        service["metadata"]["labels"] =
            json!({ "service.kubernetes.io/service-proxy-name": "none" });
        service
    }

    pub fn endpoint_slice(&self, backend: SocketAddr) -> Value {
        let labels = json!({ "kubernetes.io/service-name": self.name, "service.kubernetes.io/headless": "" });
        json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": { "namespace": self.namespace, "name": self.name, "labels": labels },
            "addressType": "IPv4",
            "ports": [{ "name": "http", "port": backend.port() }],
            "endpoints": [{ "addresses": [backend.ip()], "conditions": { "ready": true } }],
        })
    }

    pub fn backend(&self, address: SocketAddr) -> [Value; 2] {
        [self.service(), self.endpoint_slice(address)]
    }
}

pub fn gateway(class: &str, port: u16, has_parameters: bool) -> Value {
    let routes = json!({ "namespaces": { "from": "All" } });
    let listener =
        json!({ "name": "http", "protocol": "HTTP", "port": port, "allowedRoutes": routes });
    let mut spec = json!({ "gatewayClassName": class, "listeners": [listener] });
    if has_parameters {
        let reference =
            json!({ "group": "chancery.dev", "kind": "GatewayParameters", "name": "bench" });
        spec["infrastructure"] = json!({ "parametersRef": reference });
    }
    object(GATEWAY_API, "Gateway", &namespace(0), "bench", spec)
}

pub fn parameters(scopes: u16) -> Value {
    let spec = json!({ "routeScopes": scopes });
    object("chancery.dev/v1alpha1", "GatewayParameters", &namespace(0), "bench", spec)
}
