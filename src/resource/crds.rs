//! Tests the Gateway API types against the official CRDs, in both release channels and in every
//! served version. For each field of a CRD's schema, [`differences_from_crd`] generates valid and
//! invalid values, and checks that our type has the same defaults and limits.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command, sync::LazyLock};

use serde_json::{Value, json};

use super::{Resource, gateway_api::*};

static CRDS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/tools.py");
    let found = Command::new("python3").args([script, "crds"]).output().unwrap();
    assert!(found.status.success(), "no CRDs: {}", String::from_utf8_lossy(&found.stderr));
    let root = PathBuf::from(String::from_utf8(found.stdout).unwrap().trim());
    let files = ["standard", "experimental"]
        .into_iter()
        .flat_map(|it| fs::read_dir(root.join(it)).unwrap());
    let texts = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    texts.flat_map(|text| serde_saphyr::from_multiple::<Value>(&text).unwrap()).collect()
});

/// A path into a schema: field names, and `[]` for an item of a list.
type Path = Vec<String>;

fn children(schema: &Value) -> Vec<(String, &Value)> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties
        .map(|(name, it)| (name.clone(), it))
        .chain(schema.get("items").map(|it| ("[]".into(), it)))
        .collect()
}

fn descendants(schema: &Value, path: Path) -> Vec<(Path, &Value)> {
    let below = children(schema)
        .into_iter()
        .flat_map(|(name, it)| descendants(it, [path.clone(), vec![name]].concat()));
    [(path.clone(), schema)].into_iter().chain(below).collect()
}

/// Builds the smallest value that is valid for `schema` and contains `path`. At `path` it puts
/// `x` if `value` is `Some(Some(x))`, nothing if it is `Some(None)`, and a valid value if `None`.
fn build(schema: &Value, name: &str, path: &[String], value: &Option<Option<Value>>) -> Value {
    let (next, rest) =
        path.split_first().map_or((None, path), |(next, rest)| (Some(next.as_str()), rest));
    if let (None, Some(Some(value))) = (next, value) {
        return value.clone();
    }
    let child = |field: &str, schema: &Value| match next == Some(field) {
        true => build(schema, if field == "[]" { name } else { field }, rest, value),
        false => build(schema, if field == "[]" { name } else { field }, &[], &None),
    };
    match schema["type"].as_str().unwrap() {
        "array" => json!([child("[]", &schema["items"])]),
        "object" => {
            let required =
                schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let is_left_out =
                |field: &&str| rest.is_empty() && next == Some(field) && *value == Some(None);
            let fields = required.chain(next).filter(|field| !is_left_out(field));
            let mut object = Value::Object(
                fields.map(|it| (it.into(), child(it, &schema["properties"][it]))).collect(),
            );
            for _ in 0..2 {
                satisfy_cel_rules(schema, name, next, &mut object);
            }
            object
        }
        "boolean" => json!(true),
        _ if schema.get("default").is_some() && schema["default"] != "" => {
            schema["default"].clone()
        }
        _ if schema.get("enum").is_some() => schema["enum"][0].clone(),
        "integer" => schema.get("minimum").cloned().unwrap_or(json!(1)),
        _ => json!(match name {
            "controllerName" => "example.com/name",
            "protocol" => "HTTP",
            "operator" => "Exists",
            "wellKnownCACertificates" => "System",
            "group" | "routability" => "",
            "path" => "/p",
            "uri" => "spiffe://a/b",
            "allowOrigins" => "https://a.test",
            "value" => "192.0.2.1",
            _ if schema["pattern"].as_str().is_some_and(|it| it.contains("h|m|s")) => "1s",
            _ => "name",
        }),
    }
}

/// Adjusts `object` to satisfy the CRD's cross-field rules, which are written in CEL and so cannot
/// be read from `schema`. `fixed` is the field under test; the other fields are adapted to it.
fn satisfy_cel_rules(schema: &Value, name: &str, fixed: Option<&str>, object: &mut Value) {
    let properties = &schema["properties"];
    let has = |field: &str| properties.get(field).is_some();
    let add = |object: &mut Value, field: &str| {
        if object.get(field).is_none() && has(field) {
            object[field] = build(&properties[field], field, &[], &None);
        }
    };
    // In a union, a field is named after the value of the discriminator that selects it.
    for tag in ["type", "protocol"].into_iter().filter(|tag| properties[tag].get("enum").is_some())
    {
        let variants = properties[tag]["enum"].as_array().unwrap();
        let field_of = |variant: &Value| {
            let variant = variant.as_str().unwrap();
            properties
                .as_object()
                .unwrap()
                .keys()
                .find(|field| field.eq_ignore_ascii_case(variant))
                .cloned()
        };
        if let Some(variant) =
            variants.iter().find(|it| fixed.is_some() && field_of(it).as_deref() == fixed)
        {
            object[tag] = variant.clone();
        }
        let chosen =
            object.get(tag).or(properties[tag].get("default")).filter(|it| variants.contains(it));
        chosen.and_then(field_of).into_iter().for_each(|field| add(object, &field));
    }

    let is = |object: &Value, field: &str, values: &[&str]| {
        object[field].as_str().is_some_and(|it| values.contains(&it))
    };
    let is_set = |object: &Value, field: &str| object.get(field).is_some();
    if name.starts_with("backendRef") {
        add(object, "port");
    }
    if name == "listeners" && is_set(object, "tls") {
        object["protocol"] = "TLS".into();
    }
    if name == "matchExpressions" && is_set(object, "values") {
        object["operator"] = "In".into();
    }
    if name == "method" && has("service") {
        add(object, "service");
    }
    if object["cookie"]["lifetimeType"] == "Permanent" {
        add(object, "absoluteTimeout");
    }
    if !is_set(object, "wellKnownCACertificates") {
        add(object, "caCertificateRefs");
    }
    add(object, "certificateRefs");
    add(object, "tracing");
    if matches!(name, "tracing" | "parentBasedSampling") {
        if fixed.is_some_and(|it| it != "mode") {
            object["mode"] = "Enabled".into();
        }
        is(object, "mode", &["Enabled"]).then(|| add(object, "provider"));
    }
    let sources =
        [("Header", "headerName"), ("Literal", "literalValue"), ("Attribute", "attributeKey")];
    if let Some((kind, _)) = sources.iter().find(|(_, field)| fixed == Some(field)) {
        object["sourceType"] = (*kind).into();
    }
    for (kind, field) in sources {
        is(object, "sourceType", &[kind]).then(|| add(object, field));
    }
    if has("externalHostname") {
        if is_set(object, "sessionPersistence") {
            object["type"] = "EndpointSelector".into();
            object.as_object_mut().unwrap().remove("externalHostname");
        }
        if is(object, "protocol", &["HTTP2", "WSS"]) {
            object["tls"] = build(
                &properties["tls"],
                "tls",
                &["mode".into()],
                &Some(Some("ServerOnly".into())),
            );
        }
    }
    if has("clientCertificateRef") && has("mode") {
        match fixed {
            Some("clientCertificateRef") => object["mode"] = "ClientAndServer".into(),
            Some("validation") => object["mode"] = "ServerOnly".into(),
            _ => {}
        }
        is(object, "mode", &["ClientAndServer"]).then(|| add(object, "clientCertificateRef"));
        is(object, "mode", &["ClientAndServer", "ServerOnly"]).then(|| add(object, "validation"));
    }
}

/// Describes each way in which `T` differs from its CRDs.
fn differences_from_crd<T: Resource>() -> BTreeSet<String> {
    let crds: Vec<_> =
        CRDS.iter().filter(|it| it["spec"]["names"]["kind"] == T::KIND.name).collect();
    assert!(!crds.is_empty() && crds.iter().all(|it| it["spec"]["group"] == T::KIND.group));
    assert!(crds.iter().all(|it| (it["spec"]["scope"] == "Namespaced") == T::NAMESPACED));
    let versions = crds.iter().flat_map(|it| it["spec"]["versions"].as_array().unwrap());

    let mut found = BTreeSet::new();
    for version in versions.filter(|version| version["served"] == true) {
        let (version, spec) = (
            version["name"].as_str().unwrap(),
            &version["schema"]["openAPIV3Schema"]["properties"]["spec"],
        );
        assert!(T::VERSIONS.contains(&version), "{version} of {:?}", T::KIND);
        for (path, schema) in descendants(spec, Vec::new()) {
            let decode = |value: Option<Option<Value>>| {
                let decoded = T::deserialize(build(spec, "spec", &path, &value))
                    .map_err(|it| it.to_string())?;
                decoded.check_version(version).map(|()| format!("{decoded:?}"))
            };
            let mut note =
                |what: String| found.insert(format!("{}.{}: {what}", T::KIND.name, path.join(".")));
            let choices =
                schema["enum"].as_array().into_iter().flatten().map(|it| Some(Some(it.clone())));
            for error in choices.chain([None]).filter_map(|value| decode(value).err()) {
                note(format!("is refused: {error}"));
            }
            if let Some(default) = schema
                .get("default")
                .filter(|it| decode(Some(Some((*it).clone()))) != decode(Some(None)))
            {
                note(format!("does not default to {default}"));
            }
            for (rule, _) in violations(schema, &path)
                .into_iter()
                .filter(|(_, it)| decode(Some(Some(it.clone()))).is_ok())
            {
                note(format!("accepts a value that violates its {rule}"));
            }
        }
    }
    found
}

/// Values that each break one validation rule of `schema`, with the name of that rule.
fn violations(schema: &Value, path: &[String]) -> Vec<(&'static str, Value)> {
    let name = path.iter().rfind(|step| *step != "[]").map_or("spec", String::as_str);
    let number = |rule: &str| schema[rule].as_i64();
    let valid = || build(schema, name, &[], &None);
    let all = [
        ("maximum", number("maximum").map(|it| json!(it + 1))),
        ("minimum", number("minimum").map(|it| json!(it - 1))),
        ("maxLength", number("maxLength").map(|it| json!("a".repeat(it as usize + 1)))),
        ("minLength", number("minLength").filter(|it| *it > 0).map(|_| json!(""))),
        ("maxItems", number("maxItems").map(|it| json!(vec![valid()[0].clone(); it as usize + 1]))),
        ("minItems", number("minItems").filter(|it| *it > 0).map(|_| json!([]))),
        ("enum", schema.get("enum").map(|_| json!("Unheard"))),
        ("pattern", schema.get("pattern").map(|_| json!("\n"))),
        (
            "list of fields",
            schema.get("properties").map(|_| {
                let mut object = valid();
                object["unheard"] = true.into();
                object
            }),
        ),
    ];
    all.into_iter().filter_map(|(rule, value)| Some((rule, value?))).collect()
}

#[test]
fn each_field_is_read_with_its_default_and_its_limits() {
    let all = [
        differences_from_crd::<GatewayClass>(),
        differences_from_crd::<Gateway>(),
        differences_from_crd::<ListenerSet>(),
        differences_from_crd::<ReferenceGrant>(),
        differences_from_crd::<HttpRoute>(),
        differences_from_crd::<GrpcRoute>(),
        differences_from_crd::<TlsRoute>(),
        differences_from_crd::<TcpRoute>(),
        differences_from_crd::<UdpRoute>(),
        differences_from_crd::<BackendTlsPolicy>(),
        differences_from_crd::<XBackend>(),
        differences_from_crd::<TelemetryPolicy>(),
    ];
    // Only the experimental channel restricts the characters of a header value. Chancery accepts
    // whatever either channel accepts.
    let has_headers = |it: &String| {
        ["HTTPRoute.", "GRPCRoute.", "XTelemetryPolicy."].iter().any(|kind| it.starts_with(kind))
    };
    let is_expected = |it: &String| {
        has_headers(it) && it.ends_with(".[].value: accepts a value that violates its pattern")
    };
    let found: Vec<_> = all.into_iter().flatten().filter(|it| !is_expected(it)).collect();
    assert!(found.is_empty(), "{}", found.join("\n"));
}
