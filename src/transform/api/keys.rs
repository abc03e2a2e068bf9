//! Handles ApiKey objects. [`active_keys`] collects the keys that an API's `api-key-auth` policy
//! accepts, and [`ApiKeyTransformer`] reports the status of each ApiKey.

use super::{ignored_field_notes, template};
use crate::{
    ir::ApiKeyValue,
    resource::{
        Entry, Object,
        api::{ApiKey, Credential},
        field::require,
    },
    status::{ACCEPTED, Condition, Refusal},
    transform::{Context, Transformer},
};

/// The keys of `api` that are valid and have not expired.
pub(super) fn active_keys(cx: &mut Context<'_>, api: &Entry) -> Vec<ApiKeyValue> {
    // An invalid edit may have been meant to revoke the key, so the last good version is not used.
    let keys = cx.indexed::<ApiKey>(&api.key).into_iter().filter(|it| it.entry.error.is_none());
    // A key created through the management API applies only to an API created the same way, not to
    // an API of the same name from another source that overrides it.
    let keys = keys.filter(|it| api.is_from_management_api || !it.entry.is_from_management_api);
    keys.filter_map(|key| resolve_key(cx, key).ok().flatten()).collect()
}

/// The value and expiry time of `key`, or `None` if it has expired.
fn resolve_key(
    cx: &mut Context<'_>,
    key: Object<'_, ApiKey>,
) -> Result<Option<ApiKeyValue>, String> {
    let (spec, mut value) = (key.spec(), key.spec().api_key.clone());
    // A key from the management API is taken literally, even if it looks like a template.
    if !key.entry.is_from_management_api
        && let Some(failure) = template::expand(cx, key.entry, "spec.apiKey", &mut value).pop()
    {
        return Err(failure);
    }
    let value = Credential::try_from(value).map_err(|cause| format!("spec.apiKey: {cause}"))?.0;
    require(
        value.chars().all(|c| c.is_ascii_graphic()),
        || "spec.apiKey: must be printable ASCII, without spaces",
    )?;
    let end = match (spec.expires_at, &spec.expires_in, key.entry.created) {
        (None, Some(lifetime), Some(created)) => Some(lifetime.after(created)),
        (None, Some(_), None) => {
            return Err("spec.expiresIn: needs a creationTimestamp; use expiresAt".into());
        }
        (end, ..) => end,
    };
    Ok(end.is_none_or(|end| !cx.has_passed(end)).then_some(ApiKeyValue { value, expires: end }))
}

/// Reports whether an ApiKey is valid, references an existing API, and has expired.
pub(in crate::transform) struct ApiKeyTransformer;

impl Transformer for ApiKeyTransformer {
    type Resource = ApiKey;

    fn transform(&self, key: Object<'_, ApiKey>, cx: &mut Context<'_>) {
        let api = ApiKey::api(key).filter(|api| cx.entry(api).is_some());
        let value = api
            .ok_or_else(|| "spec.parentRef: the referenced API does not exist".into())
            .and_then(|_| resolve_key(cx, key));
        cx.report.notes.extend(
            ignored_field_notes(&key.spec().ignored)
                .chain((value == Ok(None)).then(|| "The key has expired".into())),
        );
        let refusal = value.err().map(|cause| Refusal::new("Invalid", cause));
        cx.report.status.conditions.push(Condition::true_unless(ACCEPTED, refusal.as_ref()));
    }
}
