//! Generates our CRDs, and checks that the chart has them.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::*;
use crate::resource::Resource;

/// The schema of `T`, in the form that an API server takes.
fn structural<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|it| it.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    restructure(&mut schema);
    schema
}

fn restructure(schema: &mut Value) {
    if *schema == true {
        *schema = json!({});
    }
    let fields = schema.as_object_mut().unwrap();
    for noise in ["$schema", "title", "nullable", "default", "format"] {
        fields.remove(noise);
    }
    fields.retain(|key, value| !(key == "additionalProperties" && *value == false));
    if let Some(Value::Array(choices)) = fields.get_mut("enum") {
        choices.retain(|it| !it.is_null());
    }
    // An optional value: a field that is null counts as absent.
    for wrapper in ["anyOf", "allOf"] {
        if let Some(Value::Array(mut choices)) = fields.remove(wrapper) {
            let inner = choices.swap_remove(0).as_object().cloned().unwrap_or_default();
            for (key, value) in inner {
                fields.entry(key).or_insert(value);
            }
            return restructure(schema);
        }
    }
    // A map's keys are checked when it is read.
    if let Some(Value::Object(patterns)) = fields.remove("patternProperties") {
        fields.extend(patterns.into_values().map(|it| ("additionalProperties".into(), it)));
    }
    if let Some(Value::Array(variants)) = fields.remove("oneOf") {
        fields.extend(union(&variants));
    }
    if let Some(Value::String(description)) = fields.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if !fields.contains_key("type") && !fields.contains_key("x-kubernetes-int-or-string") {
        fields.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    for (key, inner) in fields {
        match key.as_str() {
            "items" | "additionalProperties" => restructure(inner),
            "properties" => inner.as_object_mut().unwrap().values_mut().for_each(restructure),
            _ => {}
        }
    }
}

/// An enum: one of some words, or an object with one of some fields.
fn union(variants: &[Value]) -> Map<String, Value> {
    let words: Vec<_> = variants.iter().flat_map(|it| it["enum"].as_array()).flatten().collect();
    let fields = variants.iter().flat_map(|variant| {
        let fields = variant["properties"].as_object().cloned().into_iter().flatten();
        fields.map(|(name, mut field)| {
            let description =
                variant.get("description").map(|it| ("description".into(), it.clone()));
            field.as_object_mut().unwrap().extend(description);
            (name, field)
        })
    });
    let fields: Map<_, _> = fields.collect();
    let schema = match words.is_empty() {
        true => {
            json!({ "type": "object", "properties": fields, "minProperties": 1, "maxProperties": 1 })
        }
        false => json!({ "type": "string", "enum": words }),
    };
    schema.as_object().unwrap().clone()
}

fn conditions() -> Value {
    let text = json!({ "type": "string" });
    json!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status"],
            "properties": {
                "type": text, "status": text, "reason": text, "lastTransitionTime": text,
                "message": { "type": "string", "maxLength": 32768 },
                "observedGeneration": { "type": "integer" },
            },
        },
    })
}

/// Where a kind states its conditions.
enum Place {
    Whole,
}

fn crd<T: Resource + JsonSchema>(plural: &str, place: Place) -> String {
    let (status, path) = match place {
        Place::Whole => (json!({ "conditions": conditions() }), ".status"),
    };
    let column = |kind: &str| {
        json!({
            "name": kind, "type": "string", "jsonPath": format!("{path}.conditions[?(@.type==\"{kind}\")].status"),
        })
    };
    let age = json!({ "name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp" });
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.{GROUP}") },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": { "kind": T::KIND.name, "plural": plural, "categories": ["chancery"] },
            "versions": [{
                "name": T::VERSIONS[0],
                "served": true,
                "storage": true,
                "subresources": { "status": {} },
                "additionalPrinterColumns": [column("Accepted"), age],
                "schema": { "openAPIV3Schema": {
                    "type": "object",
                    "required": ["spec"],
                    "properties": {
                        "spec": structural::<T>(),
                        "status": { "type": "object", "properties": status },
                    },
                } },
            }],
        },
    });
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    format!("---\n{}", serde_saphyr::to_string_with_options(&crd, options).unwrap())
}

#[test]
fn the_chart_has_the_crds_of_our_types() {
    let wanted = [
        "# Generated from src/resource/chancery. `INSTA_UPDATE=always cargo test` rewrites it.\n"
            .into(),
        crd::<GatewayParameters>("gatewayparameters", Place::Whole),
        crd::<Backend>("backends", Place::Whole),
    ]
    .concat();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chancery/crds/chancery.dev.yaml");
    if std::env::var("INSTA_UPDATE").is_ok_and(|it| it == "always") {
        std::fs::write(path, &wanted).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == wanted, "{path} is out of date");
}
