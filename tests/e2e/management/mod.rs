//! `serve --store`.

mod access;
mod developers;
mod keys;
mod objects;
mod restores;
mod store;

use serde_json::{Value, json};

use crate::rig::*;

/// A rig with a store, and a Gateway `default` on a free port.
fn rig(store: Option<&str>) -> Rig {
    let mut rig = Rig::new();
    let store = store.map_or_else(
        || format!("sqlite:{}", rig.scratch("data/a store.db").display()),
        String::from,
    );
    rig.flags = vec![format!("--store={store}"), format!("--api-address={}", rig.address("api"))];
    rig.write("gateway", &HTTP_GATEWAY.replace("gw", "default"));
    rig
}

async fn run(rig: &mut Rig) -> Envoy {
    rig.start().await;
    Envoy::start(rig, "default/default", Variant::Delta).ready().await
}

/// `line` is `METHOD PATH`.
fn call(rig: &Rig, line: &str, body: &Value) -> Request {
    let (method, path) = line.split_once(' ').unwrap();
    let request =
        Request::get(rig.port("api"), &format!("/api/management/v1{path}")).host("localhost");
    if body.is_null() { request } else { request.body(body.to_string()) }.method(method)
}

/// Requires the status, and returns the answer.
async fn expect(status: u16, request: Request) -> Value {
    let reply = request.send().await;
    assert_eq!(reply.status, status, "{}", reply.body);
    reply.seen
}

async fn read(rig: &Rig, path: &str) -> Value {
    expect(200, call(rig, &format!("GET {path}"), &Value::Null)).await
}

fn manifest(kind: &str, name: &str, mut spec: Value) -> Value {
    spec["displayName"] = name.into();
    if kind != "Secret" {
        spec["version"] = "v1.0".into();
    }
    json!({ "apiVersion": "gateway.api-platform.wso2.com/v1", "kind": kind, "metadata": { "name": name }, "spec": spec })
}

fn rest_api(name: &str, url: &str, policies: Value) -> Value {
    let operations = json!([{ "method": "GET", "path": "/*" }]);
    manifest(
        "RestApi",
        name,
        json!({ "context": format!("/{name}"), "upstream": { "main": { "url": url } }, "policies": policies, "operations": operations }),
    )
}

fn provider(name: &str, url: &str) -> Value {
    let upstream = json!({ "url": url, "auth": { "type": "api-key", "header": "x-vendor", "value": "sk-vendor" } });
    manifest(
        "LlmProvider",
        name,
        json!({ "context": format!("/{name}"), "template": "openai", "upstream": upstream, "accessControl": { "mode": "allow_all" } }),
    )
}

fn proxy(name: &str, provider: &str) -> Value {
    manifest(
        "LlmProxy",
        name,
        json!({ "context": format!("/{name}"), "provider": { "id": provider } }),
    )
}
