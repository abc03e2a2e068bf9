//! Detects drift: differences between a provisioned object in the cluster and its desired manifest.

use serde_json::{Value, json};

use crate::{
    resource::field::Quantity,
    source::kubernetes::{watch, watch::RawObject},
};

/// Whether `live` has every field of `wanted`, with the same value. Fields that the API server or
/// other controllers have added do not count as drift.
pub(super) fn matches_desired(live: &RawObject, wanted: &Value) -> bool {
    let metadata = &live.metadata;
    wanted.as_object().into_iter().flatten().all(|(field, wanted)| match field.as_str() {
        "apiVersion" | "kind" => true,
        "metadata" => {
            let (annotations, owners) = (watch::parse(metadata.annotations.as_deref()), watch::parse(metadata.owner_references.as_deref()));
            let live = json!({ "name": metadata.name, "labels": metadata.labels, "annotations": annotations, "ownerReferences": owners });
            is_superset(&live, wanted, false)
        }
        _ => is_superset(&live.field(field), wanted, false),
    })
}

/// A merge patch that removes the labels which others have added to a Service's selector, or `None`
/// if there are none. With such labels, the selector would match no pod.
pub(super) fn selector_cleanup_patch(live: &RawObject, wanted: &Value) -> Option<Value> {
    let mut selector = live.field("spec").get("selector")?.as_object()?.clone();
    selector.retain(|label, value| {
        *value = Value::Null;
        wanted["spec"]["selector"].get(label).is_none()
    });
    (!selector.is_empty()).then(|| json!({ "spec": { "selector": selector } }))
}

/// Whether `wanted` is a subset of `live`. `is_amount` is true below a `resources` field, where
/// strings are compared as Kubernetes quantities.
fn is_superset(live: &Value, wanted: &Value, is_amount: bool) -> bool {
    match (wanted, live) {
        (Value::Object(fields), _) => fields.iter().all(|(name, wanted)| {
            is_superset(&live[name], wanted, is_amount || name == "resources")
        }),
        (Value::Array(items), Value::Array(live)) if items.iter().all(Value::is_object) => {
            items.iter().all(|wanted| live.iter().any(|it| is_superset(it, wanted, is_amount)))
        }
        // The API server normalises quantities, for example `0.5` to `500m`.
        (Value::String(wanted), Value::String(live)) if is_amount => {
            let amounts = Quantity::amount(wanted).zip(Quantity::amount(live));
            amounts.is_some_and(|(wanted, live)| (wanted - live).abs() < 0.001)
        }
        _ => live == wanted,
    }
}
