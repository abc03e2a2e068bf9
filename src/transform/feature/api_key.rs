//! API keys.

use std::cmp::Reverse;

use super::headers;
use crate::{
    ir::{ApiKey, Feature, KeyValue, Name},
    resource::field::{HeaderName, require},
    transform::Context,
};

pub(in crate::transform) fn key_header(header: Option<&HeaderName>) -> Name {
    header.map_or("api-key".into(), |it| it.to_ascii_lowercase().into())
}

/// The check, and what keeps the key from the backend. With no keys, nobody passes.
pub(in crate::transform) fn resolve(
    cx: &mut Context<'_>,
    header: Option<&HeaderName>,
    prefix: &str,
    mut keys: Vec<KeyValue>,
) -> Result<[Feature; 2], String> {
    require(&*key_header(header) != "host", || "a key cannot be in Host")?;
    keys.retain(|key| !key.value.is_empty());
    // Of keys with one value, the one that lasts longest counts.
    keys.sort_by_key(|key| (key.value.clone(), key.expires.map(Reverse)));
    keys.dedup_by_key(|key| key.value.clone());
    keys.iter().for_each(|key| cx.conceal(&key.value));
    // Envoy takes `Bearer` off by itself.
    let prefix = Some(prefix.trim()).filter(|it| !it.is_empty() && *it != "Bearer");
    let keys = keys.into_iter().map(|key| match prefix {
        Some(prefix) => KeyValue { value: format!("{prefix} {}", key.value).into(), ..key },
        None => key,
    });
    Ok([
        ApiKey { header: key_header(header), keys: keys.collect() }.into(),
        headers::hide(key_header(header)),
    ])
}
