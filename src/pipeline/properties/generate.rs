//! Generates random manifests, including hostile ones: one with [`object`], or a set with
//! [`object_set`]. Names, ports and hosts come from small sets, so that objects reference and
//! conflict with each other. The end-to-end tests load a sample into Envoy.

use std::sync::LazyLock;

use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

/// Placeholder ports that a test may replace with free ones.
pub const PORTS: [u16; 3] = [61_001, 61_002, 61_003];

const HOSTS: [Option<&str>; 5] =
    [None, Some("a.test"), Some("b.test"), Some("*.test"), Some("x.a.test")];
pub const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";

/// Two certificates, each with its key.
static PAIRS: LazyLock<[(String, String); 2]> = LazyLock::new(|| {
    ["a.test", "*.test"].map(|name| {
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        (made.cert.pem(), made.signing_key.serialize_pem())
    })
});

/// Makes choices from a list of random bytes. As proptest shrinks the bytes, each choice tends
/// towards its first option.
pub struct Chooser(std::vec::IntoIter<u8>);

impl Chooser {
    pub fn new(choices: Vec<u8>) -> Self {
        Self(choices.into_iter())
    }

    pub fn below(&mut self, count: usize) -> usize {
        usize::from(self.0.next().unwrap_or(0)) % count
    }

    pub fn pick<T, const N: usize>(&mut self, options: [T; N]) -> T {
        options.into_iter().nth(self.below(N)).unwrap()
    }

    fn array_of(
        &mut self,
        counts: [usize; 4],
        mut make: impl FnMut(&mut Self, usize) -> Value,
    ) -> Value {
        (0..self.pick(counts)).map(|index| make(self, index)).collect()
    }

    fn namespace(&mut self) -> &'static str {
        self.pick(["default", "default", "default", "other"])
    }
}

/// One object. Several may have the same key.
pub fn object() -> impl Strategy<Value = Value> {
    vec(any::<u8>(), 96).prop_map(|choices| {
        let chooser = &mut Chooser::new(choices);
        let kinds: [fn(&mut Chooser) -> Value; 13] = [
            gateway,
            gateway,
            listener_set,
            http_route,
            http_route,
            other_route,
            backend,
            backend,
            credential,
            setting,
            policy,
            policy,
            api,
        ];
        chooser.pick(kinds)(chooser)
    })
}

/// Objects with distinct keys, including a few basic ones that most others need.
pub fn object_set() -> impl Strategy<Value = Vec<Value>> {
    (any::<bool>(), vec(object(), 4..40)).prop_map(|(merges, objects)| {
        let first = [
            class(),
            parameters(merges, 0),
            secret("default", "cert", 0, 0),
            service("default", "s0"),
        ];
        let keyed = first.into_iter().chain(objects).map(|it| (key(&it), it));
        keyed.collect::<std::collections::BTreeMap<_, _>>().into_values().collect()
    })
}

pub fn key(object: &Value) -> String {
    format!("{} {} {}", object["kind"], object["metadata"]["namespace"], object["metadata"]["name"])
}

pub fn manifest(api_version: &str, kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "namespace": namespace, "name": name }, "spec": spec })
}

fn manifest_with_creation_time(
    chooser: &mut Chooser,
    kind: &str,
    names: [&str; 3],
    spec: Value,
) -> Value {
    let mut object = manifest(GATEWAY_API, kind, chooser.namespace(), chooser.pick(names), spec);
    object["metadata"]["creationTimestamp"] =
        json!(chooser.pick([None, Some("2020-01-01T00:00:00Z"), Some("2021-01-01T00:00:00Z")]));
    object
}

/// Builds a manifest whose `fields` are at the top level rather than under `spec`, as in a Secret.
pub fn top_level(
    api_version: &str,
    kind: &str,
    namespace: &str,
    name: &str,
    mut fields: Value,
) -> Value {
    (fields["apiVersion"], fields["kind"]) = (api_version.into(), kind.into());
    (fields["metadata"]["namespace"], fields["metadata"]["name"]) = (namespace.into(), name.into());
    fields
}

fn listeners(chooser: &mut Chooser) -> Value {
    let mut all = chooser.array_of([1, 2, 3, 5], |chooser, index| {
        let protocol = chooser.pick(["HTTP", "HTTP", "HTTPS", "HTTPS", "TLS", "TLS", "TCP", "UDP", "example.com/odd"]);
        let certificate = json!({ "name": chooser.pick(["cert", "cert", "spare", "none"]), "namespace": "default" });
        let mode = if protocol == "TLS" { chooser.pick(["Passthrough", "Terminate"]) } else { "Terminate" };
        let selector = json!({ "matchLabels": { "team": "red" } });
        let is_guarded = protocol.starts_with("HTTP") && chooser.pick([false, false, false, true]);
        json!({
            "name": format!("l{index}"),
            "protocol": protocol,
            "port": chooser.pick(PORTS),
            "hostname": chooser.pick(HOSTS).filter(|_| !matches!(protocol, "TCP" | "UDP")),
            "tls": matches!(protocol, "HTTPS" | "TLS").then(|| json!({ "mode": mode, "certificateRefs": [certificate] })),
            "allowedRoutes": { "namespaces": { "from": chooser.pick(["All", "All", "Same", "Selector"]), "selector": selector } },
            "filters": is_guarded.then(|| json!({ "requests": [auth(chooser)] })),
        })
    });
    // An exact duplicate makes the whole object invalid, which would hide its other listeners.
    let mut seen = std::collections::HashSet::new();
    let identity = |it: &Value| format!("{} {} {}", it["port"], it["protocol"], it["hostname"]);
    all.as_array_mut().unwrap().retain(|it| seen.insert(identity(it)));
    all
}

fn gateway(chooser: &mut Chooser) -> Value {
    let validation =
        json!({ "caCertificateRefs": [{ "group": "", "kind": "ConfigMap", "name": "ca" }] });
    let tls = [
        json!({ "frontend": { "default": { "validation": validation } } }),
        json!({ "backend": { "clientCertificateRef": { "name": "spare" } } }),
    ];
    let spec = json!({
        "gatewayClassName": chooser.pick(["ours", "ours", "ours", "undefined"]),
        "allowedListeners": { "namespaces": { "from": chooser.pick(["All", "Same", "None"]) } },
        "defaultScope": chooser.pick(["None", "All"]),
        "tls": chooser.pick([None, None, None, Some(&tls[0]), Some(&tls[1])]),
        "listeners": listeners(chooser),
    });
    manifest_with_creation_time(chooser, "Gateway", ["g0", "g1", "g2"], spec)
}

fn listener_set(chooser: &mut Chooser) -> Value {
    let spec = json!({ "parentRef": { "name": chooser.pick(["g0", "g1"]), "namespace": "default" }, "listeners": listeners(chooser) });
    manifest_with_creation_time(chooser, "ListenerSet", ["set0", "set1", "set2"], spec)
}

fn backend_ref(chooser: &mut Chooser) -> Value {
    let list = json!({ "group": "chancery.dev", "kind": "Backend", "name": "list" });
    let service = json!({ "name": chooser.pick(["s0", "s0", "s1", "none"]), "namespace": chooser.namespace(), "port": 80 });
    chooser.pick([service.clone(), service, list])
}

fn backend_refs(chooser: &mut Chooser, counts: [usize; 4]) -> Value {
    chooser.array_of(counts, |chooser, _| {
        let mut backend = backend_ref(chooser);
        backend["weight"] = chooser.pick([1, 0, 1_000_000]).into();
        backend
    })
}

fn auth(chooser: &mut Chooser) -> Value {
    let http = json!({ "protocol": "HTTP", "http": {}, "backendRef": backend_ref(chooser) });
    let grpc = json!({ "protocol": "GRPC", "grpc": { "allowedHeaders": [chooser.pick(["x-a", ""])] }, "backendRef": backend_ref(chooser) });
    json!({ "type": "ExternalAuth", "externalAuth": chooser.pick([http, grpc]) })
}

fn filter(chooser: &mut Chooser, index: usize) -> Value {
    let header = json!({ "name": chooser.pick(["x-a", "Host"]), "value": chooser.pick(["v", "100%", "%FOO%", "a\nb"]) });
    let headers = json!({ "set": [header], "remove": [chooser.pick(["x-b", "x-b", ":path", ""])] });
    let path = json!({ "type": "ReplaceFullPath", "replaceFullPath": chooser.pick(["/new", "", r"/\9", "/a\nb"]) });
    let options = match index {
        0 => [
            ("RequestHeaderModifier", "requestHeaderModifier", headers),
            ("URLRewrite", "urlRewrite", json!({ "path": path })),
        ],
        1 => [
            ("CORS", "cors", json!({ "allowOrigins": ["https://*.test"] })),
            (
                "RequestMirror",
                "requestMirror",
                json!({ "backendRef": backend_ref(chooser), "percent": 0 }),
            ),
        ],
        _ => return auth(chooser),
    };
    let (kind, field, settings) = chooser.pick(options);
    json!({ "type": kind, field: settings })
}

fn route(chooser: &mut Chooser, kind: &str, hostnames: [usize; 4], rules: Value) -> Value {
    let parents = chooser.array_of([1, 2, 3, 3], |chooser, index| {
        let (kind, name) = [("Gateway", "g0"), ("Gateway", "g1"), ("ListenerSet", "set0")][index];
        json!({ "kind": kind, "name": name, "namespace": "default", "sectionName": chooser.pick([None, None, Some("l0")]) })
    });
    let spec = json!({
        "parentRefs": parents,
        "useDefaultGateways": chooser.pick(["None", "All"]),
        "hostnames": chooser.array_of(hostnames, |chooser, _| chooser.pick(HOSTS).unwrap_or("*.a.test").into()),
        "rules": rules,
    });
    manifest_with_creation_time(chooser, kind, ["r0", "r1", "r2"], spec)
}

fn http_route(chooser: &mut Chooser) -> Value {
    let rules = chooser.array_of([1, 1, 2, 3], |chooser, _| {
        let pattern = chooser.pick(["/[a-z0-9-]{1,63}", "/{id}", "(?=a)", "a**", ""]);
        let paths = [
            ("PathPrefix", "/"),
            ("PathPrefix", "/a/"),
            ("Exact", "/a"),
            ("RegularExpression", pattern),
        ];
        let (kind, value) = chooser.pick(paths);
        json!({
            "matches": [{ "path": { "type": kind, "value": value } }],
            "filters": chooser.array_of([0, 1, 2, 3], filter),
            "backendRefs": backend_refs(chooser, [1, 1, 2, 0]),
            "retry": chooser.pick([None, Some(json!({ "backoff": "0s" }))]),
            "timeouts": { "request": chooser.pick(["0s", "99999h99999h99999h99999h"]) },
            "sessionPersistence": chooser.pick([None, None, Some(json!({ "cookie": {} }))]),
        })
    });
    route(chooser, "HTTPRoute", [0, 1, 1, 3], rules)
}

fn other_route(chooser: &mut Chooser) -> Value {
    let rules = json!([{ "backendRefs": backend_refs(chooser, [1, 1, 2, 3]) }]);
    let (kind, hostnames) = chooser.pick([
        ("TLSRoute", [1, 1, 2, 3]),
        ("GRPCRoute", [0, 1, 1, 2]),
        ("TCPRoute", [0; 4]),
        ("UDPRoute", [0; 4]),
    ]);
    route(chooser, kind, hostnames, rules)
}

fn policy(chooser: &mut Chooser) -> Value {
    let kind = chooser.pick([
        "Gateway",
        "Gateway",
        "HTTPRoute",
        "HTTPRoute",
        "ListenerSet",
        "TCPRoute",
        "UDPRoute",
        "TLSRoute",
        "HttpRoute",
    ]);
    let names = match kind {
        "Gateway" => ["g0", "g1"],
        "ListenerSet" => ["set0", "set1"],
        _ => ["r0", "r1"],
    };
    let (group, section) =
        ("gateway.networking.k8s.io", chooser.pick([None, None, None, Some("l0")]));
    let reference = json!({ "group": group, "kind": kind, "name": chooser.pick(names), "sectionName": section });
    let (field, target) = chooser.pick([
        ("targetRefs", reference.clone()),
        ("targetRefs", reference),
        ("targetSelectors", json!({ "kind": kind })),
    ]);
    let ours = |settings| ("chancery.dev/v1alpha1", "TrafficPolicy", settings);
    let options = [
        ours(json!({ "clientAddresses": { "deny": ["192.0.2.0/24"] } })),
        ours(json!({ "rateLimits": [{ "requests": 3, "period": "1h" }], "bodyLimit": 1 })),
        ours(json!({ "basicAuth": { "secretRef": { "name": "spare" } } })),
        ours(
            json!({ "externalAuth": auth(chooser)["externalAuth"], "compression": [{ "type": "Zstd" }] }),
        ),
        ("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy", json!({ "authorization": {} })),
    ];
    let (api_version, kind, mut spec) = chooser.pick(options);
    spec[field] = json!([target]);
    manifest(api_version, kind, chooser.namespace(), chooser.pick(["p0", "p1", "p2"]), spec)
}

fn api(chooser: &mut Chooser) -> Value {
    let spec = json!({
        "parentRefs": [{ "name": chooser.pick(["g0", "g1"]), "namespace": "default" }],
        "displayName": chooser.pick(["one", "two"]),
        "version": "v1.0",
        "context": chooser.pick(["/a", "/b"]),
        "upstream": { "main": { "url": "http://127.0.0.1:9" } },
        "operations": [{ "method": "GET", "path": chooser.pick(["/*", "/{id}"]) }],
        "policies": chooser.array_of([0, 1, 1, 2], |chooser, _| json!({ "name": chooser.pick(["api-key-auth", "novel"]) })),
    });
    manifest(
        "chancery.dev/v1alpha1",
        "RestApi",
        chooser.namespace(),
        chooser.pick(["api0", "api1"]),
        spec,
    )
}

fn service(namespace: &str, name: &str) -> Value {
    let ports =
        json!([{ "name": "web", "port": 80 }, { "name": "udp", "port": 80, "protocol": "UDP" }]);
    manifest("v1", "Service", namespace, name, json!({ "ports": ports }))
}

fn backend(chooser: &mut Chooser) -> Value {
    let (namespace, name) = (chooser.namespace(), chooser.pick(["s0", "s1"]));
    let endpoint = |chooser: &mut Chooser, _| {
        let conditions = json!({ "ready": chooser.pick([true, false]), "terminating": chooser.pick([false, true]) });
        json!({ "addresses": [chooser.pick(["127.0.0.1", "127.0.0.2"])], "conditions": conditions })
    };
    let slice = json!({
        "metadata": { "labels": { "kubernetes.io/service-name": name } },
        "addressType": "IPv4",
        "ports": [{ "name": "web", "port": 9 }],
        "endpoints": chooser.array_of([0, 1, 2, 3], endpoint),
    });
    let listed = [
        json!({ "ip": { "address": "127.0.0.1", "port": 9 } }),
        json!({ "fqdn": { "hostname": "localhost", "port": 9 } }),
    ];
    let options = [
        service(namespace, name),
        manifest(
            "v1",
            "Service",
            namespace,
            name,
            json!({ "type": "ExternalName", "externalName": "localhost" }),
        ),
        top_level(
            "discovery.k8s.io/v1",
            "EndpointSlice",
            namespace,
            chooser.pick(["e0", "e1"]),
            slice,
        ),
        manifest(
            "chancery.dev/v1alpha1",
            "Backend",
            namespace,
            "list",
            json!({ "endpoints": [chooser.pick(listed)] }),
        ),
    ];
    chooser.pick(options)
}

pub fn secret(namespace: &str, name: &str, certificate: usize, key: usize) -> Value {
    let data =
        json!({ "stringData": { "tls.crt": PAIRS[certificate].0, "tls.key": PAIRS[key].1 } });
    top_level("v1", "Secret", namespace, name, data)
}

fn credential(chooser: &mut Chooser) -> Value {
    let (certificate, key) = chooser.pick([(0, 0), (1, 1), (0, 1)]);
    let ca = json!({ "data": { "ca.crt": chooser.pick([&*PAIRS[0].0, &PAIRS[1].0, "junk"]) } });
    let policy = json!({
        "targetRefs": [{ "group": "", "kind": "Service", "name": "s0", "sectionName": chooser.pick([None, Some("web")]) }],
        "validation": { "hostname": "a.test", "caCertificateRefs": [{ "group": "", "kind": "ConfigMap", "name": "ca" }] },
    });
    let options = [
        secret("default", chooser.pick(["spare", "spare", "cert"]), certificate, key),
        top_level("v1", "ConfigMap", "default", "ca", ca),
        manifest_with_creation_time(chooser, "BackendTLSPolicy", ["p0", "p1", "p2"], policy),
    ];
    chooser.pick(options)
}

fn class() -> Value {
    let parameters = json!({ "group": "chancery.dev", "kind": "GatewayParameters", "namespace": "default", "name": "fleet" });
    manifest(
        GATEWAY_API,
        "GatewayClass",
        "",
        "ours",
        json!({ "controllerName": "chancery.dev/gateway", "parametersRef": parameters }),
    )
}

fn parameters(merges: bool, scopes: u32) -> Value {
    manifest(
        "chancery.dev/v1alpha1",
        "GatewayParameters",
        "default",
        "fleet",
        json!({ "mergeGateways": merges, "routeScopes": scopes }),
    )
}

fn setting(chooser: &mut Chooser) -> Value {
    let from =
        |kind| json!({ "group": "gateway.networking.k8s.io", "kind": kind, "namespace": "other" });
    let grant = json!({
        "from": [from("Gateway"), from(chooser.pick(["HTTPRoute", "ListenerSet"]))],
        "to": [{ "group": "", "kind": "Secret" }, { "group": "", "kind": "Service" }],
    });
    let labels = json!({ "metadata": { "labels": { "team": chooser.pick(["red", "blue"]) } } });
    let options = [
        parameters(chooser.pick([true, false]), chooser.pick([0, 2, 3])),
        manifest(GATEWAY_API, "ReferenceGrant", "default", "grant", grant),
        top_level("v1", "Namespace", "", chooser.namespace(), labels),
    ];
    chooser.pick(options)
}
