//! The keys of an API.

use super::{ignored, template};
use crate::{
    ir::KeyValue,
    resource::{
        Entry, Object,
        api::{ApiKey, Credential},
        field::require,
    },
    status::{ACCEPTED, Condition, Refusal},
    transform::{Context, Transformer},
};

/// Those that work now.
pub(super) fn valid(cx: &mut Context<'_>, api: &Entry) -> Vec<KeyValue> {
    // An invalid edit may have been meant to end a key, so there is no last good version.
    let keys = cx.filed::<ApiKey>(&api.key).into_iter().filter(|it| it.entry.fault.is_none());
    // A posted key is for the posted API, and not for a file's that has taken its name.
    let keys = keys.filter(|it| api.is_posted || !it.entry.is_posted);
    keys.filter_map(|key| value(cx, key).ok().flatten()).collect()
}

/// `None` once it has expired.
fn value(cx: &mut Context<'_>, key: Object<'_, ApiKey>) -> Result<Option<KeyValue>, String> {
    let (spec, mut value) = (key.spec(), key.spec().api_key.clone());
    // What was posted as a key is one, whatever it looks like.
    if !key.entry.is_posted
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
    Ok(end.is_none_or(|end| !cx.has_passed(end)).then_some(KeyValue { value, expires: end }))
}

pub(in crate::transform) struct Keys;

impl Transformer for Keys {
    type Resource = ApiKey;

    fn transform(&self, key: Object<'_, ApiKey>, cx: &mut Context<'_>) {
        let api = ApiKey::api(key).filter(|api| cx.entry(api).is_some());
        let value = api
            .ok_or_else(|| "spec.parentRef: there is no such API".into())
            .and_then(|_| value(cx, key));
        cx.report.notes.extend(
            ignored(&key.spec().ignored)
                .chain((value == Ok(None)).then(|| "It has expired".into())),
        );
        let refusal = value.err().map(|cause| Refusal::new("Invalid", cause));
        cx.report.status.conditions.push(Condition::unless(ACCEPTED, refusal.as_ref()));
    }
}
