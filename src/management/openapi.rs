//! Generates `openapi.json` from the [`Collection`]s and the schemas of the API kinds. This module
//! is compiled only for tests, and its test checks that the committed file is up to date.

use serde_json::{Map, Value, json};

use super::{MAX_BODY, PREFIX, collection, collection::Collection};
use crate::resource::{
    api::*,
    chancery::crds::{assert_generated, structural},
};

fn schema_ref(schema: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{schema}") })
}

fn object(fields: Value) -> Value {
    json!({ "type": "object", "properties": fields })
}

/// An OpenAPI operation. `failures` are its error statuses beyond those that all operations have.
fn operation(
    summary: String,
    request_schema: Option<&str>,
    code: u16,
    response_schema: Value,
    failures: &[u16],
) -> Value {
    let failures = failures
        .iter()
        .chain(&[401, 403, 503])
        .chain(request_schema.map(|_| &[400, 413]).into_iter().flatten());
    let failures = failures
        .map(|code| (code.to_string(), json!({ "$ref": "#/components/responses/Failure" })));
    let mut operation = json!({ "summary": summary, "responses": Map::from_iter(failures) });
    operation["responses"][code.to_string()] = json!({ "description": "Success", "content": { "application/json": { "schema": response_schema } } });
    if let Some(schema) = request_schema.map(|it| json!({ "schema": schema_ref(it) })) {
        operation["requestBody"] =
            json!({ "content": { "application/json": schema, "application/yaml": schema } });
    }
    operation
}

fn parameters(place: &str, names: &[&str]) -> Value {
    names.iter().map(|name| json!({ "name": name, "in": place, "required": place == "path", "schema": { "type": "string" } })).collect()
}

fn paths(collection: &Collection) -> Vec<(String, Value)> {
    let (path, kind, text) =
        (collection.path, collection.manifest_kind(), json!({ "type": "string" }));
    let listed = |count: &str, list: &str, of| {
        object(
            json!({ "status": text, count: { "type": "integer" }, list: { "type": "array", "items": schema_ref(of) } }),
        )
    };
    let mut list = operation(
        format!("List each {kind}"),
        None,
        200,
        listed("count", collection.list_field, kind),
        &[],
    );
    list["parameters"] =
        parameters("query", &["displayName", "version", "context", "status", "vhost"]);
    let done = object(json!({ "status": text, "message": text }));
    let mut paths = vec![
        (
            format!("/{path}"),
            json!({ "get": list, "post": operation(format!("Create a {kind}"), Some(kind), 201, schema_ref(kind), &[409]) }),
        ),
        (
            format!("/{path}/{{name}}"),
            json!({
                "parameters": parameters("path", &["name"]),
                "get": operation(format!("Read a {kind}"), None, 200, schema_ref(kind), &[404]),
                "put": operation(format!("Replace a {kind}"), Some(kind), 200, schema_ref(kind), &[404, 409]),
                "delete": operation(format!("Delete a {kind}"), None, 200, done.clone(), &[404, 409]),
            }),
        ),
    ];
    let issued = object(
        json!({ "status": text, "message": text, "remainingApiKeyQuota": { "type": "integer" }, "apiKey": schema_ref("Key") }),
    );
    let issue = |summary: &str, code| {
        operation(summary.into(), Some("KeyRequest"), code, issued.clone(), &[404, 409])
    };
    let (keys, both) = (format!("/{path}/{{name}}/api-keys"), parameters("path", &["name", "key"]));
    paths.extend(collection.has_keys.then(|| [
        (format!("{keys}/{{key}}/regenerate"), json!({ "parameters": both, "post": issue("Give a key a new value", 200) })),
        (format!("{keys}/{{key}}"), json!({
            "parameters": both,
            "put": issue("Give a key a value of your own", 200),
            "delete": operation("Revoke a key".into(), None, 200, done, &[404]),
        })),
        (keys, json!({
            "parameters": parameters("path", &["name"]),
            "get": operation("List your keys, masked".into(), None, 200, listed("totalCount", "apiKeys", "Key"), &[404]),
            "post": issue("Create a key", 201),
        })),
    ]).into_iter().flatten());
    paths
}

fn schemas() -> Map<String, Value> {
    let (text, time) = (
        json!({ "type": "string" }),
        json!({ "type": "string", "format": "date-time", "nullable": true }),
    );
    let manifest = |spec: Value| {
        json!({
            "type": "object",
            "required": ["metadata", "spec"],
            "properties": { "apiVersion": text, "kind": text, "metadata": object(json!({ "name": text })), "spec": spec, "status": schema_ref("Status") },
        })
    };
    let state = json!({
        "type": "string",
        "enum": ["deployed", "pending", "failed", "undeployed"],
        "description": "An API is deployed once a proxy has accepted this version of it.",
    });
    let all = json!({
        "RestApi": manifest(structural::<RestApi>()),
        "LlmProvider": manifest(structural::<LlmProvider>()),
        "LlmProviderTemplate": manifest(structural::<LlmProviderTemplate>()),
        "LlmProxy": manifest(structural::<LlmProxy>()),
        "Mcp": manifest(structural::<Mcp>()),
        "WebSubApi": manifest(structural::<WebSubApi>()),
        "Secret": manifest(structural::<ManagedSecret>()),
        "Status": object(json!({
            "id": text, "state": state, "createdAt": time, "updatedAt": time, "deployedAt": time,
            "warnings": { "type": "array", "items": text },
            "parents": { "type": "array", "items": { "type": "object" }, "description": "The conditions for each parent, as in the status of a Gateway API route." },
        })),
        "KeyRequest": object(json!({
            "name": text, "apiKey": text, "expiresAt": time, "expiresIn": structural::<Lifetime>(),
            "displayName": text, "issuer": text, "externalRefId": text,
        })),
        "Key": object(json!({
            "name": text, "displayName": text, "apiKey": text, "apiId": text, "status": text,
            "createdAt": time, "createdBy": text, "expiresAt": time, "source": text,
        })),
        "Failure": object(json!({
            "status": text, "message": text,
            "errors": { "type": "array", "items": object(json!({ "field": text, "message": text })) },
        })),
    });
    all.as_object().unwrap().clone()
}

#[test]
fn the_served_openapi_document_is_up_to_date() {
    let document = json!({
        "openapi": "3.0.3",
        "info": {
            "title": "Chancery management API",
            "version": "1",
            "description": format!("A request body can have at most {MAX_BODY} bytes. A 2xx response to a write means that the change is stored and published over xDS."),
        },
        "servers": [{ "url": PREFIX }],
        "security": [{ "basic": [] }],
        "paths": Map::from_iter(collection::ALL.iter().flat_map(paths)),
        "components": {
            "schemas": schemas(),
            "securitySchemes": { "basic": { "type": "http", "scheme": "basic" } },
            "responses": { "Failure": { "description": "The request failed", "content": { "application/json": { "schema": schema_ref("Failure") } } } },
        },
    });
    assert_generated("src/management/openapi.json", &format!("{document}\n"));
}
