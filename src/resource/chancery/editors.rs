//! Generates the JSON Schema of our kinds that editors use.

use serde_json::{Value, json};

use super::{GROUP, VERSIONS, crds};

/// An API server's schema leaves unsaid that there are no other fields.
fn close(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    let is_open = fields.remove("x-kubernetes-preserve-unknown-fields").is_some();
    if fields.remove("x-kubernetes-int-or-string").is_some() {
        fields.insert("type".into(), json!(["number", "string"]));
    }
    for inner in ["items", "additionalProperties"] {
        fields.get_mut(inner).into_iter().for_each(close);
    }
    if let Some(Value::Object(properties)) = fields.get_mut("properties") {
        properties.values_mut().for_each(close);
        fields.entry("additionalProperties").or_insert(is_open.into());
    }
}

#[test]
fn the_schema_has_our_types() {
    let when = |field: &str, value: &str, then: Value| json!({ "if": { "required": [field], "properties": { field: { "const": value } } }, "then": then });
    let kinds = crds::ours().into_iter().map(|mut it| {
        close(&mut it.spec);
        when("kind", it.kind, json!({ "properties": { "spec": it.spec } }))
    });
    let object = json!({
        "required": ["kind", "metadata", "spec"],
        "properties": {
            "kind": { "enum": Vec::from_iter(crds::ours().iter().map(|it| it.kind)) },
            "metadata": { "type": "object", "required": ["name"] },
        },
        "allOf": Vec::from_iter(kinds),
    });
    // Documents of other groups pass, so that it can be set for whole folders.
    let mut schema = when("apiVersion", &format!("{GROUP}/{}", VERSIONS[0]), object);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "Chancery's kinds".into();
    crds::assert_generated("src/resource/chancery/schema.json", &format!("{schema}\n"));
}
