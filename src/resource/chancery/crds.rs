//! Generates the CRDs of the `chancery.dev` kinds from their Rust types. It is compiled only for
//! tests: [`the_chart_has_the_crds_of_our_types`] compares the result with the Helm chart's file.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionNames,
    CustomResourceDefinitionSpec, CustomResourceDefinitionVersion, CustomResourceSubresourceStatus,
    CustomResourceSubresources, CustomResourceValidation,
};
use kube::api::ObjectMeta;
use kube_core::schema::{OptionalEnum, StructuralSchemaRewriter};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::*;
use crate::resource::{Descriptor, StatusShape};

const PRESERVE_UNKNOWN_FIELDS: &str = "x-kubernetes-preserve-unknown-fields";

/// The schema of `T` as a structural schema, which is the form that an API server requires.
pub(crate) fn structural<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3()
        .with(|it| (it.inline_subschemas, it.meta_schema) = (true, None))
        .with_transform(StructuralSchemaRewriter)
        .with_transform(OptionalEnum)
        .with_transform(RecursiveTransform(simplify));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Removes from one level of a schema what Chancery does itself when it decodes an object.
fn simplify(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    // Chancery applies the defaults, and treats a field that is null as absent.
    for keyword in ["title", "nullable", "default", "format"] {
        fields.remove(keyword);
    }
    if let Some(Value::Array(choices)) = fields.get_mut("enum") {
        choices.retain(|it| !it.is_null());
    }
    if fields.get("additionalProperties") == Some(&Value::Bool(true)) {
        fields.remove("additionalProperties");
        fields.insert(PRESERVE_UNKNOWN_FIELDS.into(), true.into());
    }
    // Chancery refuses unknown fields and checks the keys of maps. A CRD can express neither.
    if fields.get("additionalProperties") == Some(&Value::Bool(false)) {
        fields.remove("additionalProperties");
    }
    if let Some(Value::Object(patterns)) = fields.remove("patternProperties") {
        fields.extend(patterns.into_values().map(|it| ("additionalProperties".into(), it)));
    }
    if let Some(Value::String(description)) = fields.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    // A branch of `oneOf` has only `required`. Any other schema without a type allows any value.
    if ["type", "required", "x-kubernetes-int-or-string"].iter().all(|it| !fields.contains_key(*it))
    {
        fields.insert(PRESERVE_UNKNOWN_FIELDS.into(), true.into());
    }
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

/// The `parents` or `ancestors` list of a status, whose items have the field `reference`.
fn entries(reference: &str) -> Value {
    let open = json!({ "type": "object", PRESERVE_UNKNOWN_FIELDS: true });
    let fields = json!({ reference: open, "controllerName": { "type": "string" }, "conditions": conditions() });
    json!({ "type": "array", "items": { "type": "object", "properties": fields } })
}

/// Makes the API server keep unknown fields, which Chancery then refuses. It would otherwise drop
/// them, and a policy with a misspelt field would check nothing.
fn preserve_unknown_fields(schema: &mut Value) {
    if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        fields.values_mut().for_each(preserve_unknown_fields);
        schema[PRESERVE_UNKNOWN_FIELDS] = true.into();
    }
    schema.get_mut("items").into_iter().for_each(preserve_unknown_fields);
    schema
        .get_mut("additionalProperties")
        .filter(|it| it.is_object())
        .into_iter()
        .for_each(preserve_unknown_fields);
}

/// A kind of the `chancery.dev` group, with the schema of its `spec`.
pub(super) struct OwnKind {
    pub kind: &'static str,
    pub spec: Value,
    plural: &'static str,
    shape: StatusShape,
}

pub(super) fn own_kinds() -> Vec<OwnKind> {
    let catalog = crate::Registry::standard().catalog();
    let each = catalog.kinds().filter_map(|known| {
        let Descriptor { plural, status, schema, .. } = known.descriptor;
        Some(OwnKind { kind: known.kind.name, spec: schema?(), plural, shape: status })
    });
    each.collect()
}

fn status_schema(shape: StatusShape) -> Value {
    let mut status = json!({ "conditions": conditions() });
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
    object(status)
}

/// The columns that `kubectl get` shows.
fn printer_columns(shape: StatusShape) -> Vec<CustomResourceColumnDefinition> {
    let column = |name: &str, type_: &str, path: &str| CustomResourceColumnDefinition {
        name: name.into(),
        type_: type_.into(),
        json_path: path.into(),
        ..Default::default()
    };
    let path = match shape {
        StatusShape::Parents => ".status.parents[0]",
        StatusShape::Ancestors => ".status.ancestors[0]",
        _ => ".status",
    };
    let condition = |name: &str| {
        column(name, "string", &format!("{path}.conditions[?(@.type==\"{name}\")].status"))
    };
    let mut columns = match shape {
        StatusShape::Parents => vec![condition("Accepted"), condition("Programmed")],
        StatusShape::Hostnames => {
            vec![column("Hostname", "string", ".status.canonicalHostname"), condition("Programmed")]
        }
        StatusShape::Verification => {
            vec![column("Domain", "string", ".spec.domainName"), condition("Verified")]
        }
        _ => vec![condition("Accepted")],
    };
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
    columns
}

fn crd(OwnKind { kind, spec, plural, shape }: OwnKind) -> CustomResourceDefinition {
    let mut schema = object(json!({ "spec": spec, "status": status_schema(shape) }));
    schema["required"] = json!(["spec"]);
    // An ApiKey that lost a misspelt `expiresAt` would never expire.
    if shape != StatusShape::Conditions || kind == "ApiKey" {
        preserve_unknown_fields(&mut schema["properties"]["spec"]);
        // Wrong indentation can also put a field beside `spec`.
        schema[PRESERVE_UNKNOWN_FIELDS] = true.into();
    }
    let version = CustomResourceDefinitionVersion {
        name: VERSIONS[0].into(),
        served: true,
        storage: true,
        subresources: Some(CustomResourceSubresources {
            status: Some(CustomResourceSubresourceStatus(json!({}))),
            scale: None,
        }),
        additional_printer_columns: Some(printer_columns(shape)),
        schema: Some(CustomResourceValidation {
            open_api_v3_schema: Some(serde_json::from_value(schema).unwrap()),
        }),
        ..Default::default()
    };
    CustomResourceDefinition {
        metadata: ObjectMeta { name: Some(format!("{plural}.{GROUP}")), ..Default::default() },
        spec: CustomResourceDefinitionSpec {
            group: GROUP.into(),
            scope: "Namespaced".into(),
            names: CustomResourceDefinitionNames {
                kind: kind.into(),
                plural: plural.into(),
                categories: Some(vec!["chancery".into()]),
                ..Default::default()
            },
            versions: vec![version],
            ..Default::default()
        },
        status: None,
    }
}

fn to_yaml(crd: CustomResourceDefinition) -> String {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    format!("---\n{}", serde_saphyr::to_string_with_options(&json!(crd), options).unwrap())
}

#[test]
fn the_chart_has_the_crds_of_our_types() {
    let head =
        "# Generated from src/resource/chancery. `INSTA_UPDATE=always cargo test` rewrites it.\n";
    let wanted =
        head.to_owned() + &String::from_iter(own_kinds().into_iter().map(crd).map(to_yaml));
    assert_generated("deploy/chancery/crds/chancery.dev.yaml", &wanted);
}

/// Asserts that a generated file is up to date. With `INSTA_UPDATE=always`, rewrites it first.
pub(crate) fn assert_generated(file: &str, wanted: &str) {
    let path = format!("{}/{file}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var("INSTA_UPDATE").is_ok_and(|it| it == "always") {
        std::fs::write(&path, wanted).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == wanted, "{file} is out of date");
}
