//! Drops the fields and labels of a Kubernetes object that Chancery does not use.
//!
//! This saves memory. It also keeps fields that later Kubernetes releases add from being reported
//! as unknown fields.

use serde_json::{Map, Value};

use super::{
    watch,
    watch::{Metadata, RawObject},
};
use crate::resource::{Body, Descriptor, KnownKind, Labels, Resource, kubernetes::Secret};

const USABLE_SECRET_TYPES: [&str; 2] = ["Opaque", "kubernetes.io/tls"];

/// The used fields of an object's `spec`, or of its top level for kinds that have no `spec`. For a
/// Secret of a type that Chancery cannot use, no fields are kept.
pub(crate) fn body(known: &KnownKind, object: &RawObject) -> serde_json::Result<Value> {
    let is_unusable_secret = known.kind == Secret::KIND
        && USABLE_SECRET_TYPES.iter().all(|it| object.field("type") != *it);
    let paths = if is_unusable_secret { Some(&[][..]) } else { known.descriptor.kept_fields };
    let mut value = match known.body {
        Body::Spec => serde_json::from_str(object.fields.get("spec").map_or("{}", |it| it.get()))?,
        Body::TopLevel => {
            let fields = object
                .fields
                .iter()
                .filter(|(name, _)| paths.is_none_or(|it| is_on_kept_path(it, "", name)));
            let fields =
                fields.map(|(name, text)| Ok((name.clone(), serde_json::from_str(text.get())?)));
            Value::Object(fields.collect::<serde_json::Result<Map<_, _>>>()?)
        }
    };
    paths.into_iter().for_each(|paths| retain_paths(&mut value, paths, ""));
    Ok(value)
}

/// The unknown top-level fields of an object, next to `spec`. Chancery's CRDs preserve such fields,
/// so that the object can be rejected instead of having them silently pruned.
pub(crate) fn unknown_fields(known: &KnownKind, object: &RawObject) -> Map<String, Value> {
    let is_whole = known.body == Body::Spec && known.descriptor.kept_fields.is_none();
    let names = object.fields.keys().filter(|name| {
        is_whole && !["apiVersion", "kind", "spec", "status"].contains(&name.as_str())
    });
    names.map(|name| (name.clone(), object.field(name))).collect()
}

/// The labels and annotations that Chancery uses for this kind, in one map.
pub(crate) fn labels(descriptor: &Descriptor, metadata: &Metadata) -> Labels {
    let is_kept = |name: &str| descriptor.kept_labels.is_none_or(|kept| kept.contains(&name));
    let labels = metadata.labels.iter().filter(|(name, _)| is_kept(name));
    let annotations =
        metadata.annotations.as_deref().filter(|_| !descriptor.annotations.is_empty());
    let labels = labels.map(|(name, value)| (name.clone(), value.clone()));
    labels.chain(descriptor.annotations_in(&watch::parse(annotations))).collect()
}

/// Whether one of `paths` goes through the field `name` below `prefix`.
fn is_on_kept_path(paths: &[&str], prefix: &str, name: &str) -> bool {
    paths
        .iter()
        .any(|path| path.strip_prefix(prefix).and_then(|it| it.split('/').next()) == Some(name))
}

/// Removes every field of `value` that is not on one of the `/`-separated `paths`. `prefix` is the
/// path of `value` itself.
fn retain_paths(value: &mut Value, paths: &[&str], prefix: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| retain_paths(item, paths, prefix)),
        Value::Object(fields) => {
            fields.retain(|name, _| is_on_kept_path(paths, prefix, name));
            for (name, value) in fields.iter_mut().filter(|(_, it)| it.is_object() || it.is_array())
            {
                let prefix = format!("{prefix}{name}/");
                if paths.iter().any(|path| path.starts_with(&prefix)) {
                    retain_paths(value, paths, &prefix);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::resource::kubernetes::Service;

    fn trimmed<T: Resource>(object: Value) -> Value {
        let catalog = crate::Registry::standard().catalog();
        body(&catalog[T::KIND], &serde_json::from_str(&object.to_string()).unwrap()).unwrap()
    }

    #[test]
    fn fields_of_later_releases_are_dropped() {
        let service =
            json!({ "spec": { "new": 1, "ports": [{ "port": 80, "new": { "port": 1 } }] } });
        assert_eq!(trimmed::<Service>(service), json!({ "ports": [{ "port": 80 }] }));
    }

    #[test]
    fn only_a_usable_secret_keeps_its_body() {
        let secret =
            |kind| trimmed::<Secret>(json!({ "type": kind, "data": { "tls.key": "a2V5" } }));
        assert_eq!(secret("kubernetes.io/tls"), json!({ "data": { "tls.key": "a2V5" } }));
        assert_eq!(secret("example.com/other"), json!({}));
    }
}
