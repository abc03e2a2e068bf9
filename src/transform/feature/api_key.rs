//! Builds the [`ApiKey`] feature.

use std::cmp::Reverse;

use super::headers;
use crate::{
    ir::{ApiKey, ApiKeyValue, Feature, Name},
    resource::field::{HeaderName, require},
    transform::Context,
};

/// The header that carries the key, in lower case. The default is `api-key`.
pub(in crate::transform) fn key_header(header: Option<&HeaderName>) -> Name {
    header.map_or("api-key".into(), |it| it.to_ascii_lowercase().into())
}

/// Returns the key check, and a feature that removes the key's header before the request reaches
/// the backend. If there are no keys, every request is rejected.
pub(in crate::transform) fn resolve(
    cx: &mut Context<'_>,
    header: Option<&HeaderName>,
    prefix: &str,
    mut keys: Vec<ApiKeyValue>,
) -> Result<[Feature; 2], String> {
    require(&*key_header(header) != "host", || "the Host header cannot carry an API key")?;
    keys.retain(|key| !key.value.is_empty());
    // Of keys with the same value, keep the one that expires last.
    keys.sort_by_key(|key| (key.value.clone(), key.expires.map(Reverse)));
    keys.dedup_by_key(|key| key.value.clone());
    keys.iter().for_each(|key| cx.mark_confidential(&key.value));
    // Envoy strips a `Bearer` prefix by itself.
    let prefix = Some(prefix.trim()).filter(|it| !it.is_empty() && *it != "Bearer");
    let keys = keys.into_iter().map(|key| match prefix {
        Some(prefix) => ApiKeyValue { value: format!("{prefix} {}", key.value).into(), ..key },
        None => key,
    });
    Ok([
        ApiKey { header: key_header(header), keys: keys.collect() }.into(),
        headers::remove_from_request(key_header(header)),
    ])
}
