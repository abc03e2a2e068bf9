//! Generates `schema.json`, the JSON Schema that editors use to validate Chancery's kinds.

use serde_json::{Value, json};

use super::{GROUP, VERSIONS, crds};

/// Converts a CRD schema to plain JSON Schema. A CRD schema only implies that unknown fields are
/// not allowed, so this adds `additionalProperties: false`.
fn forbid_unknown_fields(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    let is_open = fields.remove("x-kubernetes-preserve-unknown-fields").is_some();
    if fields.remove("x-kubernetes-int-or-string").is_some() {
        fields.insert("type".into(), json!(["number", "string"]));
    }
    for inner in ["items", "additionalProperties"] {
        fields.get_mut(inner).into_iter().for_each(forbid_unknown_fields);
    }
    if let Some(Value::Object(properties)) = fields.get_mut("properties") {
        properties.values_mut().for_each(forbid_unknown_fields);
        fields.entry("additionalProperties").or_insert(is_open.into());
    }
}

#[test]
fn the_editor_schema_is_up_to_date() {
    let when = |field: &str, value: &str, then: Value| json!({ "if": { "required": [field], "properties": { field: { "const": value } } }, "then": then });
    let kinds = crds::own_kinds().into_iter().map(|mut it| {
        forbid_unknown_fields(&mut it.spec);
        when("kind", it.kind, json!({ "properties": { "spec": it.spec } }))
    });
    let object = json!({
        "required": ["kind", "metadata", "spec"],
        "properties": {
            "kind": { "enum": Vec::from_iter(crds::own_kinds().iter().map(|it| it.kind)) },
            "metadata": { "type": "object", "required": ["name"] },
        },
        "allOf": Vec::from_iter(kinds),
    });
    // Documents of other API groups are valid, so that the schema can be set for whole folders.
    let mut schema = when("apiVersion", &format!("{GROUP}/{}", VERSIONS[0]), object);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "Chancery's kinds".into();
    crds::assert_generated("src/resource/chancery/schema.json", &format!("{schema}\n"));
}
