//! The credentials in a stored object: who sees them, and when an update keeps them.

use serde_json::Value;

use super::{access::Caller, reply::Failure};
use crate::source::database::sql::Record;

/// The credentials that are never shown, and that an update may therefore leave out.
const WRITE_ONLY: [&str; 4] = [
    "/spec/upstream/auth",
    "/spec/upstream/main/auth",
    "/spec/upstream/sandbox/auth",
    "/spec/provider/auth",
];
/// The fields that say where those are sent.
const DESTINATIONS: [&str; 3] = ["upstream", "upstreamDefinitions", "provider"];
/// The policies whose parameters are a place for passwords and keys.
const CONFIDENTIAL_POLICIES: [&str; 3] = ["basic-auth", "set-headers", "request-rewrite"];

pub(super) fn hide_write_only(object: &mut Value) {
    for place in WRITE_ONLY {
        object.pointer_mut(place).and_then(|it| it.as_object_mut()?.remove("value"));
    }
}

/// For a caller who may read the object and not write it.
pub(super) fn hide_parameters(object: &mut Value) {
    for list in ["/spec/policies", "/spec/globalPolicies", "/spec/operationPolicies"] {
        let policies = object.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for policy in
            policies.filter(|it| CONFIDENTIAL_POLICIES.iter().any(|name| it["name"] == *name))
        {
            let paths = policy.get_mut("paths").and_then(Value::as_array_mut).into_iter().flatten();
            paths.flat_map(Value::as_object_mut).for_each(|it| drop(it.remove("params")));
            policy.as_object_mut().map(|it| it.remove("params"));
        }
    }
}

/// Gives `body` the credentials of `before` that it leaves out. A developer must not send
/// someone else's to a server of their own.
pub(super) fn keep(body: &mut Value, before: &Record, caller: &Caller) -> Result<(), Failure> {
    let destinations = |object: &Value| {
        let mut object = object.clone();
        hide_write_only(&mut object);
        DESTINATIONS.map(|it| object["spec"][it].clone())
    };
    let may_keep = caller.is_admin() || destinations(body) == destinations(&before.body);
    for place in WRITE_ONLY {
        let kept = before.body.pointer(place).and_then(|it| it.get("value"));
        if let Some((auth, kept)) = body.pointer_mut(place).and_then(Value::as_object_mut).zip(kept)
            && auth.get("value").is_none_or(|it| it.is_null() || it == "")
        {
            if !may_keep {
                let field = place[1..].replace('/', ".");
                return Err(Failure::invalid([format!(
                    "{field}.value: is required when a developer changes the upstream"
                )]));
            }
            auth.insert("value".into(), kept.clone());
        }
    }
    Ok(())
}
