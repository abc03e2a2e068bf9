//! Snapshots in Envoy's JSON, for people to read.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
use serde_json::{Map, Value};

use crate::snapshot::{Name, Resource, Snapshot, Type};

/// The `FileDescriptorSet` of Envoy's API.
pub(crate) static ENVOY_PROTOS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/envoy.bin"));

static DESCRIPTORS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(ENVOY_PROTOS).expect("the build script wrote valid descriptors")
});

/// The resources by type. Secrets are listed by name, without their content, and each of
/// `confidential` is blanked wherever it stands.
pub(crate) fn snapshot(snapshot: &Snapshot, confidential: &[Name]) -> Value {
    let lists = Type::ALL.into_iter().map(|kind| {
        let resources = snapshot.of(kind).values().map(|it| resource(kind, it));
        (kind.plural().to_owned(), resources.collect())
    });
    let mut all = Value::Object(lists.collect::<Map<_, _>>());
    redact(&mut all, confidential);
    all
}

fn redact(value: &mut Value, confidential: &[Name]) {
    match value {
        Value::String(text) => *text = crate::ir::redact(text, confidential),
        Value::Array(items) => items.iter_mut().for_each(|it| redact(it, confidential)),
        Value::Object(fields) => {
            // The headers for a collector of traces may be credentials, or as plain as `1`.
            for header in fields
                .get_mut("initial_metadata")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
            {
                header["value"] = "[redacted]".into();
            }
            fields.values_mut().for_each(|it| redact(it, confidential));
        }
        _ => {}
    }
}

fn resource(kind: Type, resource: &Resource) -> Value {
    if kind == Type::Secret {
        return serde_json::json!({ "name": resource.name, "content": "[redacted]" });
    }
    let name = kind.url().trim_start_matches("type.googleapis.com/");
    let descriptor = DESCRIPTORS.get_message_by_name(name).expect("Envoy has every xDS type");
    let message = DynamicMessage::decode(descriptor, resource.bytes.clone());
    let options = SerializeOptions::new().use_proto_field_name(true);
    (message.expect("the bytes were encoded from this type"))
        .serialize_with_options(serde_json::value::Serializer, &options)
        .expect("every packed message is one of Envoy's")
}
