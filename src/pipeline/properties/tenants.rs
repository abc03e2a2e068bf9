//! Random tenants, each with something guarded in a namespace of its own, and slips that break
//! their objects. The end-to-end tests send the same requests through Envoy.

use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

use super::generate::{Dice, GATEWAY_API, manifest, secret, top_level};

/// Stand-ins that a test may replace: the ports of the Gateway, of the edge, and of the backend.
pub const PORTS: [u16; 4] = [61_001, 61_002, 61_003, 61_009];

const OURS: &str = "chancery.dev/v1alpha1";
const WSO2: &str = "gateway.api-platform.wso2.com/v1";
const URL: &str = "http://127.0.0.1:61009";

/// A guard covers `/NAME/admin` on its port and host. `/NAME/public` may be open.
#[derive(Clone, Debug)]
pub struct Tenant {
    pub name: String,
    pub port: u16,
    pub host: String,
    pub sound: Vec<Value>,
    /// The same, with one object broken or gone.
    pub broken: Vec<Value>,
    pub slip: String,
}

pub fn tenants(count: usize) -> impl Strategy<Value = Vec<Tenant>> {
    vec(vec(any::<u8>(), 16), count).prop_map(|all| {
        let each = all.into_iter().enumerate();
        each.map(|(index, choices)| tenant(&mut Dice::new(choices), &format!("t{index}"))).collect()
    })
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true })
        .unwrap()
}

/// A Gateway whose catch-all route has the backend that all tenants have, and an edge class.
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
        manifest(OURS, "GatewayParameters", "default", "edge", yaml(&format!("edge: {{{edge}}}"))),
        secret("default", "cert", 1, 1),
    ]
}

const BACKEND: &str = "{group: chancery.dev, kind: Backend, name: web}";
const PARENT: &str = "parentRefs: [{name: gw, namespace: default}]";

fn backend(namespace: &str) -> Value {
    manifest(
        OURS,
        "Backend",
        namespace,
        "web",
        yaml("endpoints: [ip: {address: 127.0.0.1, port: 61009}]"),
    )
}

fn tenant(dice: &mut Dice, name: &str) -> Tenant {
    let kinds: [fn(&mut Dice, &str) -> Vec<Value>; 6] =
        [route, route, route, rest_api, llm_provider, proxy];
    let mut sound = dice.pick(kinds)(dice, name);
    let port = PORTS[usize::from(sound[0]["kind"] == "HTTPProxy")];
    // Its own kinds are broken more often than what they refer to, which may also be deleted.
    let own = sound.len();
    sound.extend([
        backend(name),
        top_level("v1", "Secret", name, "keys", yaml("stringData: {ann: key-of-ann}")),
    ]);
    let mut broken = sound.clone();
    let at = dice.below(own * 3 + 2);
    let slip = match at.checked_sub(own * 3) {
        Some(other) if dice.pick([true, false]) => {
            format!("{} is deleted", broken.remove(own + other)["kind"])
        }
        Some(other) => slip(dice, &mut broken[own + other]),
        None => slip(dice, &mut broken[at % own]),
    };
    Tenant { name: name.into(), port, host: format!("{name}.test"), sound, broken, slip }
}

fn guard(dice: &mut Dice) -> String {
    // The generator of the curve P-256: a valid key, for which nobody signs here.
    let key = r#"{"kty":"EC","crv":"P-256","x":"axfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpY","y":"T-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU"}"#;
    dice.pick([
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

fn route(dice: &mut Dice, name: &str) -> Vec<Value> {
    let target = "group: gateway.networking.k8s.io, kind: HTTPRoute";
    let (targets, filters) = dice.pick([
        (format!("targetRefs: [{{{target}, name: web}}],"), ""),
        (format!("targetRefs: [{{{target}, name: web, sectionName: admin}}],"), ""),
        (format!("targetSelectors: [{{{target}, matchLabels: {{tier: inner}}}}],"), ""),
        (String::new(), "filters: [{type: ExtensionRef, extensionRef: {group: chancery.dev, kind: TrafficPolicy, name: guard}}],"),
    ]);
    let hostnames = dice.pick([String::new(), format!("hostnames: [{name}.test],")]);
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
        match !targets.is_empty() && dice.pick([false, false, false, true]) {
            true => (
                "gateway.envoyproxy.io/v1alpha1",
                "SecurityPolicy",
                "authorization: {defaultAction: Deny}".into(),
            ),
            false => (OURS, "TrafficPolicy", guard(dice)),
        };
    vec![route, manifest(api_version, kind, name, "guard", yaml(&format!("{{{targets} {guard}}}")))]
}

fn api(dice: &mut Dice, kind: &str, name: &str, fields: &str) -> Vec<Value> {
    let spec =
        format!("{{{PARENT}, displayName: {name}, version: v1.0, context: /{name}, {fields}}}");
    let key = format!("{{parentRef: {{kind: {kind}, name: web}}, apiKey: key-of-ann}}");
    let api_version = dice.pick([OURS, WSO2]);
    vec![
        manifest(api_version, kind, name, "web", yaml(&spec)),
        manifest(api_version, "ApiKey", name, "ann", yaml(&key)),
    ]
}

fn rest_api(dice: &mut Dice, name: &str) -> Vec<Value> {
    let policies = dice.pick([
        "policies: [name: api-key-auth]",
        "policies: [{name: basic-auth, params: {username: ann, password: key-of-ann}}]",
    ]);
    let (whole, own) = dice.pick([(policies, ""), ("", policies)]);
    let operations =
        format!("[{{method: GET, path: /admin, {own}}}, {{method: GET, path: /public}}]");
    api(
        dice,
        "RestApi",
        name,
        &format!("upstream: {{main: {{url: '{URL}'}}}}, operations: {operations}, {whole}"),
    )
}

fn llm_provider(dice: &mut Dice, name: &str) -> Vec<Value> {
    let guard = dice.pick([
        "accessControl: {mode: allow_all, exceptions: [{path: /admin, methods: [GET]}]}",
        "accessControl: {mode: allow_all}, globalPolicies: [name: api-key-auth]",
        "accessControl: {mode: allow_all}, operationPolicies: [{name: api-key-auth, paths: [{path: /admin, methods: [GET]}]}]",
    ]);
    api(
        dice,
        "LlmProvider",
        name,
        &format!("template: openai, upstream: {{url: '{URL}'}}, {guard}"),
    )
}

fn proxy(dice: &mut Dice, name: &str) -> Vec<Value> {
    let rules = rules(name, "", &format!("backends: [endpoint: '{URL}']"));
    let section = dice.pick(["", "sectionName: admin"]);
    let policy = format!(
        "{{targetRefs: [{{group: chancery.dev, kind: HTTPProxy, name: web, {section}}}], {}}}",
        guard(dice)
    );
    vec![
        manifest(
            OURS,
            "HTTPProxy",
            name,
            "web",
            yaml(&format!("{{hostnames: [{name}.test], {rules}}}")),
        ),
        manifest(OURS, "TrafficPolicy", name, "guard", yaml(&policy)),
    ]
}

/// Makes one mistake in `object`, and says which. None turns it into a valid object that means
/// something else, as a wrong name in a reference would.
fn slip(dice: &mut Dice, object: &mut Value) -> String {
    let kind = object["kind"].to_string();
    let mut fields = Vec::new();
    collect_fields(object, "", &mut fields);
    let (parent, name) = fields.swap_remove(dice.below(fields.len()));
    let choice = dice.below(8);
    let (parent, name) = match choice {
        0 => (String::new(), dice.pick(["kind", "apiVersion"]).into()),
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
            // It has slipped to the left, and stands beside `spec`.
            let is_in_spec = parent == "/spec";
            siblings.extend((!is_in_spec).then(|| (name.to_uppercase(), value.clone())));
            object.as_object_mut().unwrap().extend(is_in_spec.then(|| (name.clone(), value)));
            return format!("{kind} has {parent}/{name} out of place");
        }
    };
    let slip = format!("{kind} has {parent}/{written}: {value} (slip {choice})");
    siblings.insert(written, value);
    slip
}

/// With its second and third letters swapped, or else with the last doubled.
fn misspelt(word: &str) -> String {
    let mut letters = Vec::from_iter(word.chars());
    match letters[..] {
        [_, second, third, ..] if second != third => letters.swap(1, 2),
        _ => letters.extend(letters.last().copied()),
    }
    String::from_iter(letters)
}

/// Each field as the pointer to its parent, and its name. The keys of users' maps are no fields.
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
