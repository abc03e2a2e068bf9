//! Generates random [`Tenant`]s, each with a guarded path in its own namespace, and a mistake that
//! breaks one of its objects. The end-to-end tests send the same requests through Envoy.

use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

use super::generate::{Chooser, GATEWAY_API, manifest, secret, top_level};

/// Placeholder ports that a test may replace: the Gateway's, the edge's two, and the backend's.
pub const PORTS: [u16; 4] = [61_001, 61_002, 61_003, 61_009];

const CHANCERY_API: &str = "chancery.dev/v1alpha1";
const WSO2: &str = "gateway.api-platform.wso2.com/v1";
const URL: &str = "http://127.0.0.1:61009";

/// A guard covers `/NAME/admin` on its port and host. `/NAME/public` may be open.
#[derive(Clone, Debug)]
pub struct Tenant {
    pub name: String,
    pub port: u16,
    pub host: String,
    pub valid: Vec<Value>,
    /// The same objects, with one of them broken or deleted.
    pub broken: Vec<Value>,
    /// A description of the mistake in `broken`.
    pub mistake: String,
}

pub fn tenants(count: usize) -> impl Strategy<Value = Vec<Tenant>> {
    vec(vec(any::<u8>(), 16), count).prop_map(|all| {
        let each = all.into_iter().enumerate();
        each.map(|(index, choices)| tenant(&mut Chooser::new(choices), &format!("t{index}")))
            .collect()
    })
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true })
        .unwrap()
}

/// The shared objects: a Gateway with a catch-all route to the same backend that all tenants use,
/// and a GatewayClass for edge hosting.
pub fn platform() -> Vec<Value> {
    let listeners = "listeners: [{name: http, protocol: HTTP, port: 61001, allowedRoutes: {namespaces: {from: All}}}]";
    let parameters =
        "{group: chancery.dev, kind: GatewayParameters, namespace: default, name: edge}";
    let edge = "domain: edge.test, certificateRef: {name: cert}, httpPort: 61002, httpsPort: 61003, allowedRanges: [127.0.0.1], verifyDomains: false";
    vec![
        manifest(
            GATEWAY_API,
            "Gateway",
            "default",
            "gw",
            yaml(&format!("{{gatewayClassName: chancery, {listeners}}}")),
        ),
        manifest(
            GATEWAY_API,
            "HTTPRoute",
            "default",
            "catch-all",
            yaml(&format!("{{parentRefs: [name: gw], rules: [backendRefs: [{BACKEND}]]}}")),
        ),
        backend("default"),
        manifest(
            GATEWAY_API,
            "GatewayClass",
            "",
            "edge",
            yaml(&format!("{{controllerName: chancery.dev/gateway, parametersRef: {parameters}}}")),
        ),
        manifest(
            CHANCERY_API,
            "GatewayParameters",
            "default",
            "edge",
            yaml(&format!("edge: {{{edge}}}")),
        ),
        secret("default", "cert", 1, 1),
    ]
}

const BACKEND: &str = "{group: chancery.dev, kind: Backend, name: web}";
const PARENT: &str = "parentRefs: [{name: gw, namespace: default}]";

fn backend(namespace: &str) -> Value {
    manifest(
        CHANCERY_API,
        "Backend",
        namespace,
        "web",
        yaml("endpoints: [ip: {address: 127.0.0.1, port: 61009}]"),
    )
}

fn tenant(chooser: &mut Chooser, name: &str) -> Tenant {
    let kinds: [fn(&mut Chooser, &str) -> Vec<Value>; 6] =
        [route, route, route, rest_api, llm_provider, proxy];
    let mut valid = chooser.pick(kinds)(chooser, name);
    let port = PORTS[usize::from(valid[0]["kind"] == "HTTPProxy")];
    // The tenant's routes and policies are broken more often than the Backend and Secret that they
    // reference. Those two may also be deleted.
    let own = valid.len();
    valid.extend([
        backend(name),
        top_level("v1", "Secret", name, "keys", yaml("stringData: {ann: key-of-ann}")),
    ]);
    let mut broken = valid.clone();
    let at = chooser.below(own * 3 + 2);
    let mistake = match at.checked_sub(own * 3) {
        Some(other) if chooser.pick([true, false]) => {
            format!("{} is deleted", broken.remove(own + other)["kind"])
        }
        Some(other) => make_mistake(chooser, &mut broken[own + other]),
        None => make_mistake(chooser, &mut broken[at % own]),
    };
    Tenant { name: name.into(), port, host: format!("{name}.test"), valid, broken, mistake }
}

fn guard(chooser: &mut Chooser) -> String {
    // The generator point of the curve P-256: a valid public key, which no test signs with.
    let key = r#"{"kty":"EC","crv":"P-256","x":"axfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpY","y":"T-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU"}"#;
    chooser.pick([
        "apiKey: {secretRefs: [name: keys]}".into(),
        "basicAuth: {secretRef: {name: keys}}, compression: [type: Gzip]".into(),
        format!("jwt: {{providers: [{{issuer: a, jwks: {{local: {{inline: '{{\"keys\":[{key}]}}'}}}}}}], claimHeaders: {{sub: api-key}}}}"),
        format!("externalAuth: {{protocol: HTTP, backendRef: {BACKEND}, http: {{path: /check}}}}"),
        "clientAddresses: {allow: [192.0.2.0/24]}".into(),
        "respond: {statusCode: 403}".into(),
    ])
}

fn rules(name: &str, admin: &str, backends: &str) -> String {
    let rule = |path, more| {
        format!(
            "{{name: {path}, matches: [path: {{type: PathPrefix, value: /{name}/{path}}}], {more} {backends}}}"
        )
    };
    format!("rules: [{}, {}]", rule("admin", admin), rule("public", ""))
}

fn route(chooser: &mut Chooser, name: &str) -> Vec<Value> {
    let target = "group: gateway.networking.k8s.io, kind: HTTPRoute";
    let (targets, filters) = chooser.pick([
        (format!("targetRefs: [{{{target}, name: web}}],"), ""),
        (format!("targetRefs: [{{{target}, name: web, sectionName: admin}}],"), ""),
        (format!("targetSelectors: [{{{target}, matchLabels: {{tier: inner}}}}],"), ""),
        (String::new(), "filters: [{type: ExtensionRef, extensionRef: {group: chancery.dev, kind: TrafficPolicy, name: guard}}],"),
    ]);
    let hostnames = chooser.pick([String::new(), format!("hostnames: [{name}.test],")]);
    let rules = rules(name, filters, &format!("backendRefs: [{BACKEND}]"));
    let mut route = manifest(
        GATEWAY_API,
        "HTTPRoute",
        name,
        "web",
        yaml(&format!("{{{PARENT}, {hostnames} {rules}}}")),
    );
    route["metadata"]["labels"] = json!({ "tier": "inner" });
    let (api_version, kind, guard) =
        match !targets.is_empty() && chooser.pick([false, false, false, true]) {
            true => (
                "gateway.envoyproxy.io/v1alpha1",
                "SecurityPolicy",
                "authorization: {defaultAction: Deny}".into(),
            ),
            false => (CHANCERY_API, "TrafficPolicy", guard(chooser)),
        };
    vec![route, manifest(api_version, kind, name, "guard", yaml(&format!("{{{targets} {guard}}}")))]
}

fn api(chooser: &mut Chooser, kind: &str, name: &str, fields: &str) -> Vec<Value> {
    let spec =
        format!("{{{PARENT}, displayName: {name}, version: v1.0, context: /{name}, {fields}}}");
    let key = format!("{{parentRef: {{kind: {kind}, name: web}}, apiKey: key-of-ann}}");
    let api_version = chooser.pick([CHANCERY_API, WSO2]);
    vec![
        manifest(api_version, kind, name, "web", yaml(&spec)),
        manifest(api_version, "ApiKey", name, "ann", yaml(&key)),
    ]
}

fn rest_api(chooser: &mut Chooser, name: &str) -> Vec<Value> {
    let policies = chooser.pick([
        "policies: [name: api-key-auth]",
        "policies: [{name: basic-auth, params: {username: ann, password: key-of-ann}}]",
    ]);
    let (whole, own) = chooser.pick([(policies, ""), ("", policies)]);
    let operations =
        format!("[{{method: GET, path: /admin, {own}}}, {{method: GET, path: /public}}]");
    api(
        chooser,
        "RestApi",
        name,
        &format!("upstream: {{main: {{url: '{URL}'}}}}, operations: {operations}, {whole}"),
    )
}

fn llm_provider(chooser: &mut Chooser, name: &str) -> Vec<Value> {
    let guard = chooser.pick([
        "accessControl: {mode: allow_all, exceptions: [{path: /admin, methods: [GET]}]}",
        "accessControl: {mode: allow_all}, globalPolicies: [name: api-key-auth]",
        "accessControl: {mode: allow_all}, operationPolicies: [{name: api-key-auth, paths: [{path: /admin, methods: [GET]}]}]",
    ]);
    api(
        chooser,
        "LlmProvider",
        name,
        &format!("template: openai, upstream: {{url: '{URL}'}}, {guard}"),
    )
}

fn proxy(chooser: &mut Chooser, name: &str) -> Vec<Value> {
    let rules = rules(name, "", &format!("backends: [endpoint: '{URL}']"));
    let section = chooser.pick(["", "sectionName: admin"]);
    let policy = format!(
        "{{targetRefs: [{{group: chancery.dev, kind: HTTPProxy, name: web, {section}}}], {}}}",
        guard(chooser)
    );
    vec![
        manifest(
            CHANCERY_API,
            "HTTPProxy",
            name,
            "web",
            yaml(&format!("{{hostnames: [{name}.test], {rules}}}")),
        ),
        manifest(CHANCERY_API, "TrafficPolicy", name, "guard", yaml(&policy)),
    ]
}

/// Makes one mistake in `object`, and returns its description. No mistake yields a valid object
/// with a different meaning, as a wrong name in a reference would.
fn make_mistake(chooser: &mut Chooser, object: &mut Value) -> String {
    let kind = object["kind"].to_string();
    let mut fields = Vec::new();
    collect_fields(object, "", &mut fields);
    let (parent, name) = fields.swap_remove(chooser.below(fields.len()));
    let choice = chooser.below(8);
    let (parent, name) = match choice {
        0 => (String::new(), chooser.pick(["kind", "apiVersion"]).into()),
        _ => (parent, name),
    };
    let siblings = object.pointer_mut(&parent).unwrap().as_object_mut().unwrap();
    let value = siblings.remove(&name).unwrap();
    let (written, value) = match choice {
        0 => (name.clone(), misspelt(value.as_str().unwrap()).into()),
        1..=3 => (misspelt(&name), value),
        4 => {
            siblings.insert("novel".into(), json!({ "enabled": true }));
            (name.clone(), value)
        }
        // A list where there should be none, or the other way round.
        5 | 6 => (name.clone(), if value.is_array() { value[0].clone() } else { json!([value]) }),
        _ => {
            // Indent a field of `spec` too little, so that it ends up beside `spec`. Any other
            // field gets an upper-case name.
            let is_in_spec = parent == "/spec";
            siblings.extend((!is_in_spec).then(|| (name.to_uppercase(), value.clone())));
            object.as_object_mut().unwrap().extend(is_in_spec.then(|| (name.clone(), value)));
            return format!("{kind} has {parent}/{name} out of place");
        }
    };
    let description = format!("{kind} has {parent}/{written}: {value} (mistake {choice})");
    siblings.insert(written, value);
    description
}

/// Swaps the second and third letters of `word`, or doubles the last if that would change nothing.
fn misspelt(word: &str) -> String {
    let mut letters = Vec::from_iter(word.chars());
    match letters[..] {
        [_, second, third, ..] if second != third => letters.swap(1, 2),
        _ => letters.extend(letters.last().copied()),
    }
    String::from_iter(letters)
}

/// Collects each field as the JSON pointer to its parent and its name. The keys of user-defined
/// maps do not count as fields.
fn collect_fields(value: &Value, pointer: &str, found: &mut Vec<(String, String)>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        collect_fields(item, &format!("{pointer}/{index}"), found);
    }
    for (name, value) in value.as_object().into_iter().flatten() {
        if !pointer.is_empty() || !["metadata", "kind", "apiVersion"].contains(&name.as_str()) {
            found.push((pointer.into(), name.clone()));
        }
        if !["metadata", "matchLabels", "stringData", "claimHeaders"].contains(&name.as_str()) {
            collect_fields(value, &format!("{pointer}/{name}"), found);
        }
    }
}
