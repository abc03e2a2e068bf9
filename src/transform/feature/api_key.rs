//! API keys.

use super::headers;
use crate::{
    ir::{ApiKey, Feature, Name},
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
    mut keys: Vec<Name>,
) -> Result<[Feature; 2], String> {
    require(&*key_header(header) != "host", || "a key cannot be in Host")?;
    keys.retain(|key| !key.is_empty());
    keys.sort();
    keys.dedup();
    keys.iter().for_each(|key| cx.conceal(key));
    // Envoy takes `Bearer` off by itself.
    let prefix = Some(prefix.trim()).filter(|it| !it.is_empty() && *it != "Bearer");
    let keys = keys
        .into_iter()
        .map(|key| prefix.map_or(key.clone(), |prefix| format!("{prefix} {key}").into()));
    Ok([
        ApiKey { header: key_header(header), keys: keys.collect() }.into(),
        headers::hide(key_header(header)),
    ])
}
