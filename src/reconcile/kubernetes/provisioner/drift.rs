//! Whether an object in the cluster still is what was applied.

use serde_json::{Value, json};

use crate::{
    resource::field::Quantity,
    source::kubernetes::{watch, watch::Seen},
};

/// Whether `live` has all that is `wanted`. What the API server or others have added may stay.
pub(super) fn is_intact(live: &Seen, wanted: &Value) -> bool {
    let metadata = &live.metadata;
    wanted.as_object().into_iter().flatten().all(|(field, wanted)| match field.as_str() {
        "apiVersion" | "kind" => true,
        "metadata" => {
            let (annotations, owners) = (watch::parse(metadata.annotations.as_deref()), watch::parse(metadata.owner_references.as_deref()));
            let live = json!({ "name": metadata.name, "labels": metadata.labels, "annotations": annotations, "ownerReferences": owners });
            covers(&live, wanted, false)
        }
        _ => covers(&live.field(field), wanted, false),
    })
}

/// A patch that takes what others have added out of a Service's selector, which would then pick no pod.
pub(super) fn surplus(live: &Seen, wanted: &Value) -> Option<Value> {
    let mut selector = live.field("spec").get("selector")?.as_object()?.clone();
    selector.retain(|label, value| {
        *value = Value::Null;
        wanted["spec"]["selector"].get(label).is_none()
    });
    (!selector.is_empty()).then(|| json!({ "spec": { "selector": selector } }))
}

fn covers(live: &Value, wanted: &Value, is_amount: bool) -> bool {
    match (wanted, live) {
        (Value::Object(fields), _) => fields
            .iter()
            .all(|(name, wanted)| covers(&live[name], wanted, is_amount || name == "resources")),
        (Value::Array(items), Value::Array(live)) if items.iter().all(Value::is_object) => {
            items.iter().all(|wanted| live.iter().any(|it| covers(it, wanted, is_amount)))
        }
        // The API server respells `0.5` as `500m`.
        (Value::String(wanted), Value::String(live)) if is_amount => {
            let amounts = Quantity::amount(wanted).zip(Quantity::amount(live));
            amounts.is_some_and(|(wanted, live)| (wanted - live).abs() < 0.001)
        }
        _ => live == wanted,
    }
}
