//! Random manifests, hostile ones among them. Names, ports and hosts come from small sets, so
//! that objects meet and clash. The end-to-end tests load a sample into Envoy.

use std::sync::LazyLock;

use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

/// Stand-ins that a test may replace with free ports.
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

/// A list of choices, which shrinks towards the first of each.
pub struct Dice(std::vec::IntoIter<u8>);

impl Dice {
    pub fn new(choices: Vec<u8>) -> Self {
        Self(choices.into_iter())
    }

    pub fn below(&mut self, count: usize) -> usize {
        usize::from(self.0.next().unwrap_or(0)) % count
    }

    pub fn pick<T, const N: usize>(&mut self, options: [T; N]) -> T {
        options.into_iter().nth(self.below(N)).unwrap()
    }

    fn some(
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
        let dice = &mut Dice::new(choices);
        let kinds: [fn(&mut Dice) -> Value; 13] = [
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
        dice.pick(kinds)(dice)
    })
}

/// Objects with distinct keys, on top of a few that most others need.
pub fn world() -> impl Strategy<Value = Vec<Value>> {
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

fn aged(dice: &mut Dice, kind: &str, names: [&str; 3], spec: Value) -> Value {
    let mut object = manifest(GATEWAY_API, kind, dice.namespace(), dice.pick(names), spec);
    object["metadata"]["creationTimestamp"] =
        json!(dice.pick([None, Some("2020-01-01T00:00:00Z"), Some("2021-01-01T00:00:00Z")]));
    object
}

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

fn listeners(dice: &mut Dice) -> Value {
    let mut all = dice.some([1, 2, 3, 5], |dice, index| {
        let protocol = dice.pick(["HTTP", "HTTP", "HTTPS", "HTTPS", "TLS", "TLS", "TCP", "UDP", "example.com/odd"]);
        let certificate = json!({ "name": dice.pick(["cert", "cert", "spare", "none"]), "namespace": "default" });
        let mode = if protocol == "TLS" { dice.pick(["Passthrough", "Terminate"]) } else { "Terminate" };
        let selector = json!({ "matchLabels": { "team": "red" } });
        let is_guarded = protocol.starts_with("HTTP") && dice.pick([false, false, false, true]);
        json!({
            "name": format!("l{index}"),
            "protocol": protocol,
            "port": dice.pick(PORTS),
            "hostname": dice.pick(HOSTS).filter(|_| !matches!(protocol, "TCP" | "UDP")),
            "tls": matches!(protocol, "HTTPS" | "TLS").then(|| json!({ "mode": mode, "certificateRefs": [certificate] })),
            "allowedRoutes": { "namespaces": { "from": dice.pick(["All", "All", "Same", "Selector"]), "selector": selector } },
            "filters": is_guarded.then(|| json!({ "requests": [auth(dice)] })),
        })
    });
    // An exact repeat is invalid as a whole, which would hide what the others do.
    let mut seen = std::collections::HashSet::new();
    let identity = |it: &Value| format!("{} {} {}", it["port"], it["protocol"], it["hostname"]);
    all.as_array_mut().unwrap().retain(|it| seen.insert(identity(it)));
    all
}

fn gateway(dice: &mut Dice) -> Value {
    let validation =
        json!({ "caCertificateRefs": [{ "group": "", "kind": "ConfigMap", "name": "ca" }] });
    let tls = [
        json!({ "frontend": { "default": { "validation": validation } } }),
        json!({ "backend": { "clientCertificateRef": { "name": "spare" } } }),
    ];
    let spec = json!({
        "gatewayClassName": dice.pick(["ours", "ours", "ours", "undefined"]),
        "allowedListeners": { "namespaces": { "from": dice.pick(["All", "Same", "None"]) } },
        "defaultScope": dice.pick(["None", "All"]),
        "tls": dice.pick([None, None, None, Some(&tls[0]), Some(&tls[1])]),
        "listeners": listeners(dice),
    });
    aged(dice, "Gateway", ["g0", "g1", "g2"], spec)
}

fn listener_set(dice: &mut Dice) -> Value {
    let spec = json!({ "parentRef": { "name": dice.pick(["g0", "g1"]), "namespace": "default" }, "listeners": listeners(dice) });
    aged(dice, "ListenerSet", ["set0", "set1", "set2"], spec)
}

fn backend_ref(dice: &mut Dice) -> Value {
    let list = json!({ "group": "chancery.dev", "kind": "Backend", "name": "list" });
    let service = json!({ "name": dice.pick(["s0", "s0", "s1", "none"]), "namespace": dice.namespace(), "port": 80 });
    dice.pick([service.clone(), service, list])
}

fn backend_refs(dice: &mut Dice, counts: [usize; 4]) -> Value {
    dice.some(counts, |dice, _| {
        let mut backend = backend_ref(dice);
        backend["weight"] = dice.pick([1, 0, 1_000_000]).into();
        backend
    })
}

fn auth(dice: &mut Dice) -> Value {
    let http = json!({ "protocol": "HTTP", "http": {}, "backendRef": backend_ref(dice) });
    let grpc = json!({ "protocol": "GRPC", "grpc": { "allowedHeaders": [dice.pick(["x-a", ""])] }, "backendRef": backend_ref(dice) });
    json!({ "type": "ExternalAuth", "externalAuth": dice.pick([http, grpc]) })
}

fn filter(dice: &mut Dice, index: usize) -> Value {
    let header = json!({ "name": dice.pick(["x-a", "Host"]), "value": dice.pick(["v", "100%", "%FOO%", "a\nb"]) });
    let headers = json!({ "set": [header], "remove": [dice.pick(["x-b", "x-b", ":path", ""])] });
    let path = json!({ "type": "ReplaceFullPath", "replaceFullPath": dice.pick(["/new", "", r"/\9", "/a\nb"]) });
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
                json!({ "backendRef": backend_ref(dice), "percent": 0 }),
            ),
        ],
        _ => return auth(dice),
    };
    let (kind, field, settings) = dice.pick(options);
    json!({ "type": kind, field: settings })
}

fn route(dice: &mut Dice, kind: &str, hostnames: [usize; 4], rules: Value) -> Value {
    let parents = dice.some([1, 2, 3, 3], |dice, index| {
        let (kind, name) = [("Gateway", "g0"), ("Gateway", "g1"), ("ListenerSet", "set0")][index];
        json!({ "kind": kind, "name": name, "namespace": "default", "sectionName": dice.pick([None, None, Some("l0")]) })
    });
    let spec = json!({
        "parentRefs": parents,
        "useDefaultGateways": dice.pick(["None", "All"]),
        "hostnames": dice.some(hostnames, |dice, _| dice.pick(HOSTS).unwrap_or("*.a.test").into()),
        "rules": rules,
    });
    aged(dice, kind, ["r0", "r1", "r2"], spec)
}

fn http_route(dice: &mut Dice) -> Value {
    let rules = dice.some([1, 1, 2, 3], |dice, _| {
        let pattern = dice.pick(["/[a-z0-9-]{1,63}", "/{id}", "(?=a)", "a**", ""]);
        let paths = [
            ("PathPrefix", "/"),
            ("PathPrefix", "/a/"),
            ("Exact", "/a"),
            ("RegularExpression", pattern),
        ];
        let (kind, value) = dice.pick(paths);
        json!({
            "matches": [{ "path": { "type": kind, "value": value } }],
            "filters": dice.some([0, 1, 2, 3], filter),
            "backendRefs": backend_refs(dice, [1, 1, 2, 0]),
            "retry": dice.pick([None, Some(json!({ "backoff": "0s" }))]),
            "timeouts": { "request": dice.pick(["0s", "99999h99999h99999h99999h"]) },
            "sessionPersistence": dice.pick([None, None, Some(json!({ "cookie": {} }))]),
        })
    });
    route(dice, "HTTPRoute", [0, 1, 1, 3], rules)
}

fn other_route(dice: &mut Dice) -> Value {
    let rules = json!([{ "backendRefs": backend_refs(dice, [1, 1, 2, 3]) }]);
    let (kind, hostnames) = dice.pick([
        ("TLSRoute", [1, 1, 2, 3]),
        ("GRPCRoute", [0, 1, 1, 2]),
        ("TCPRoute", [0; 4]),
        ("UDPRoute", [0; 4]),
    ]);
    route(dice, kind, hostnames, rules)
}

fn policy(dice: &mut Dice) -> Value {
    let kind = dice.pick([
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
    let (group, section) = ("gateway.networking.k8s.io", dice.pick([None, None, None, Some("l0")]));
    let reference =
        json!({ "group": group, "kind": kind, "name": dice.pick(names), "sectionName": section });
    let (field, target) = dice.pick([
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
            json!({ "externalAuth": auth(dice)["externalAuth"], "compression": [{ "type": "Zstd" }] }),
        ),
        ("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy", json!({ "authorization": {} })),
    ];
    let (api_version, kind, mut spec) = dice.pick(options);
    spec[field] = json!([target]);
    manifest(api_version, kind, dice.namespace(), dice.pick(["p0", "p1", "p2"]), spec)
}

fn api(dice: &mut Dice) -> Value {
    let spec = json!({
        "parentRefs": [{ "name": dice.pick(["g0", "g1"]), "namespace": "default" }],
        "displayName": dice.pick(["one", "two"]),
        "version": "v1.0",
        "context": dice.pick(["/a", "/b"]),
        "upstream": { "main": { "url": "http://127.0.0.1:9" } },
        "operations": [{ "method": "GET", "path": dice.pick(["/*", "/{id}"]) }],
        "policies": dice.some([0, 1, 1, 2], |dice, _| json!({ "name": dice.pick(["api-key-auth", "novel"]) })),
    });
    manifest(
        "chancery.dev/v1alpha1",
        "RestApi",
        dice.namespace(),
        dice.pick(["api0", "api1"]),
        spec,
    )
}

fn service(namespace: &str, name: &str) -> Value {
    let ports =
        json!([{ "name": "web", "port": 80 }, { "name": "udp", "port": 80, "protocol": "UDP" }]);
    manifest("v1", "Service", namespace, name, json!({ "ports": ports }))
}

fn backend(dice: &mut Dice) -> Value {
    let (namespace, name) = (dice.namespace(), dice.pick(["s0", "s1"]));
    let endpoint = |dice: &mut Dice, _| {
        let conditions =
            json!({ "ready": dice.pick([true, false]), "terminating": dice.pick([false, true]) });
        json!({ "addresses": [dice.pick(["127.0.0.1", "127.0.0.2"])], "conditions": conditions })
    };
    let slice = json!({
        "metadata": { "labels": { "kubernetes.io/service-name": name } },
        "addressType": "IPv4",
        "ports": [{ "name": "web", "port": 9 }],
        "endpoints": dice.some([0, 1, 2, 3], endpoint),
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
            dice.pick(["e0", "e1"]),
            slice,
        ),
        manifest(
            "chancery.dev/v1alpha1",
            "Backend",
            namespace,
            "list",
            json!({ "endpoints": [dice.pick(listed)] }),
        ),
    ];
    dice.pick(options)
}

pub fn secret(namespace: &str, name: &str, certificate: usize, key: usize) -> Value {
    let data =
        json!({ "stringData": { "tls.crt": PAIRS[certificate].0, "tls.key": PAIRS[key].1 } });
    top_level("v1", "Secret", namespace, name, data)
}

fn credential(dice: &mut Dice) -> Value {
    let (certificate, key) = dice.pick([(0, 0), (1, 1), (0, 1)]);
    let authority = json!({ "data": { "ca.crt": dice.pick([&*PAIRS[0].0, &PAIRS[1].0, "junk"]) } });
    let policy = json!({
        "targetRefs": [{ "group": "", "kind": "Service", "name": "s0", "sectionName": dice.pick([None, Some("web")]) }],
        "validation": { "hostname": "a.test", "caCertificateRefs": [{ "group": "", "kind": "ConfigMap", "name": "ca" }] },
    });
    let options = [
        secret("default", dice.pick(["spare", "spare", "cert"]), certificate, key),
        top_level("v1", "ConfigMap", "default", "ca", authority),
        aged(dice, "BackendTLSPolicy", ["p0", "p1", "p2"], policy),
    ];
    dice.pick(options)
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

fn setting(dice: &mut Dice) -> Value {
    let from =
        |kind| json!({ "group": "gateway.networking.k8s.io", "kind": kind, "namespace": "other" });
    let grant = json!({
        "from": [from("Gateway"), from(dice.pick(["HTTPRoute", "ListenerSet"]))],
        "to": [{ "group": "", "kind": "Secret" }, { "group": "", "kind": "Service" }],
    });
    let labels = json!({ "metadata": { "labels": { "team": dice.pick(["red", "blue"]) } } });
    let options = [
        parameters(dice.pick([true, false]), dice.pick([0, 2, 3])),
        manifest(GATEWAY_API, "ReferenceGrant", "default", "grant", grant),
        top_level("v1", "Namespace", "", dice.namespace(), labels),
    ];
    dice.pick(options)
}
