//! Renders a [`Snapshot`] in Envoy's JSON format for people to read, with secrets redacted.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
use serde_json::{Map, Value};

use crate::snapshot::{Name, Resource, ResourceType, Snapshot};

/// The `FileDescriptorSet` of Envoy's API.
pub(crate) static ENVOY_PROTOS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/envoy.bin"));

static DESCRIPTORS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(ENVOY_PROTOS).expect("the build script wrote valid descriptors")
});

/// The snapshot's resources, grouped by type. Secrets are listed by name only, and every occurrence
/// of a `confidential` string is redacted.
pub(crate) fn snapshot(snapshot: &Snapshot, confidential: &[Name]) -> Value {
    let lists = ResourceType::ALL.into_iter().map(|kind| {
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
            // Headers for a trace collector may be credentials. They are redacted by field, because
            // a value as short as `1` cannot be redacted by searching for it.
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

fn resource(kind: ResourceType, resource: &Resource) -> Value {
    if kind == ResourceType::Secret {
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
