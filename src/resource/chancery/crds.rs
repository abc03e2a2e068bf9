//! Generates our CRDs, and checks that the chart has them.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::*;
use crate::resource::{Descriptor, StatusShape};

/// The schema of `T`, in the form that an API server takes.
pub(crate) fn structural<T: JsonSchema>() -> Value {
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
    if fields.get("additionalProperties").is_some_and(Value::is_boolean)
        && fields.remove("additionalProperties") == Some(true.into())
    {
        fields.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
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

fn text() -> Value {
    json!({ "type": "string" })
}

fn list(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

fn object(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties })
}

fn conditions() -> Value {
    let text = text();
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

fn entries(reference: &str) -> Value {
    let open = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    let fields = json!({ reference: open, "controllerName": { "type": "string" }, "conditions": conditions() });
    json!({ "type": "array", "items": { "type": "object", "properties": fields } })
}

/// Has an API server keep unknown fields, which Chancery then refuses. It would otherwise drop
/// them, and a policy with a misspelt field would check nothing.
fn open(schema: &mut Value) {
    if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        fields.values_mut().for_each(open);
        schema["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
    schema.get_mut("items").into_iter().for_each(open);
    schema.get_mut("additionalProperties").filter(|it| it.is_object()).into_iter().for_each(open);
}

/// One of our kinds.
pub(super) struct Ours {
    pub kind: &'static str,
    pub spec: Value,
    plural: &'static str,
    shape: StatusShape,
}

pub(super) fn ours() -> Vec<Ours> {
    let catalog = crate::Registry::standard().catalog();
    let each = catalog.kinds().filter_map(|known| {
        let Descriptor { plural, status, schema, .. } = known.descriptor;
        Some(Ours { kind: known.kind.name, spec: schema?(), plural, shape: status })
    });
    each.collect()
}

fn crd(Ours { kind, mut spec, plural, shape }: Ours) -> String {
    let mut status = json!({ "conditions": conditions() });
    let path = match shape {
        StatusShape::Parents => ".status.parents[0]",
        StatusShape::Ancestors => ".status.ancestors[0]",
        _ => ".status",
    };
    match shape {
        StatusShape::Conditions | StatusShape::Unwritten | StatusShape::Custom => {}
        StatusShape::Parents => status["parents"] = entries("parentRef"),
        StatusShape::Ancestors => status["ancestors"] = entries("ancestorRef"),
        StatusShape::Hostnames => {
            (status["canonicalHostname"], status["gatewayClassName"]) = (text(), text());
            status["addresses"] = list(object(json!({ "type": text(), "value": text() })));
            status["hostnames"] = list(text());
            status["hostnameStatuses"] =
                list(object(json!({ "hostname": text(), "conditions": conditions() })));
        }
        StatusShape::Verification => {
            (status["domainName"], status["apex"]) = (text(), json!({ "type": "boolean" }));
            status["verification"] = object(json!({
                "dnsRecord": object(json!({ "name": text(), "type": text(), "content": text() })),
                "httpToken": object(json!({ "url": text(), "body": text() })),
            }));
        }
    }
    // A key that lost a misspelt `expiresAt` would never expire.
    let is_open = shape != StatusShape::Conditions || kind == "ApiKey";
    if is_open {
        open(&mut spec);
    }
    let column = |kind: &str| {
        json!({
            "name": kind, "type": "string", "jsonPath": format!("{path}.conditions[?(@.type==\"{kind}\")].status"),
        })
    };
    let age = json!({ "name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp" });
    let field =
        |name: &str, path: &str| json!({ "name": name, "type": "string", "jsonPath": path });
    let columns = match shape {
        StatusShape::Parents => vec![column("Accepted"), column("Programmed"), age],
        StatusShape::Hostnames => {
            vec![field("Hostname", ".status.canonicalHostname"), column("Programmed"), age]
        }
        StatusShape::Verification => {
            vec![field("Domain", ".spec.domainName"), column("Verified"), age]
        }
        _ => vec![column("Accepted"), age],
    };
    let mut crd = json!({ "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.{GROUP}") },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": { "kind": kind, "plural": plural, "categories": ["chancery"] },
            "versions": [{
                "name": VERSIONS[0],
                "served": true,
                "storage": true,
                "subresources": { "status": {} },
                "additionalPrinterColumns": columns,
                "schema": { "openAPIV3Schema": {
                    "type": "object",
                    "required": ["spec"],
                    "properties": {
                        "spec": spec,
                        "status": { "type": "object", "properties": status },
                    },
                } },
            }],
        },
    });
    if is_open {
        // A field may also stand beside `spec`, by a slip in the indentation.
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] =
            true.into();
    }
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    format!("---\n{}", serde_saphyr::to_string_with_options(&crd, options).unwrap())
}

#[test]
fn the_chart_has_the_crds_of_our_types() {
    let head =
        "# Generated from src/resource/chancery. `INSTA_UPDATE=always cargo test` rewrites it.\n";
    let wanted = head.to_owned() + &String::from_iter(ours().into_iter().map(crd));
    assert_generated("deploy/chancery/crds/chancery.dev.yaml", &wanted);
}

/// Requires that a file of the project has this text, or rewrites it if that is asked for.
pub(crate) fn assert_generated(file: &str, wanted: &str) {
    let path = format!("{}/{file}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var("INSTA_UPDATE").is_ok_and(|it| it == "always") {
        std::fs::write(&path, wanted).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == wanted, "{file} is out of date");
}
