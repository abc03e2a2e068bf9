//! Protects the credentials in stored objects: removes them from responses, and carries them over
//! when an update omits them ([`carry_over`]).

use serde_json::Value;

use super::{access::Caller, reply::ErrorResponse};
use crate::source::database::sql::Record;

/// The credentials that are never shown, and that an update may therefore leave out.
const WRITE_ONLY: [&str; 4] = [
    "/spec/upstream/auth",
    "/spec/upstream/main/auth",
    "/spec/upstream/sandbox/auth",
    "/spec/provider/auth",
];
/// The `spec` fields that decide where the [`WRITE_ONLY`] credentials are sent.
const DESTINATIONS: [&str; 3] = ["upstream", "upstreamDefinitions", "provider"];
/// The policies whose parameters may contain passwords or keys.
const CONFIDENTIAL_POLICIES: [&str; 3] = ["basic-auth", "set-headers", "request-rewrite"];

pub(super) fn hide_write_only(object: &mut Value) {
    for place in WRITE_ONLY {
        object.pointer_mut(place).and_then(|it| it.as_object_mut()?.remove("value"));
    }
}

/// Removes the parameters of the [`CONFIDENTIAL_POLICIES`], for a caller with read-only access.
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

/// Copies into `body` the credentials of `before` that it omits. Fails if a developer also changes
/// the upstream, since that could send someone else's credential to the developer's own server.
pub(super) fn carry_over(
    body: &mut Value,
    before: &Record,
    caller: &Caller,
) -> Result<(), ErrorResponse> {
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
                return Err(ErrorResponse::invalid([format!(
                    "{field}.value: is required when a developer changes the upstream"
                )]));
            }
            auth.insert("value".into(), kept.clone());
        }
    }
    Ok(())
}
