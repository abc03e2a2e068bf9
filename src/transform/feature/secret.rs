//! Reads credentials, such as API keys and passwords, from Secrets.

use crate::{
    resource::{Entry, Key, Name, Resource, field::require, kubernetes::Secret},
    status::Refusal,
    transform::backend::Resolver,
};

/// Fails if the Secret's latest edit is invalid. The edit may have been meant to revoke a
/// credential, so the last good version is not used.
pub(in crate::transform) fn require_current(secret: &Entry) -> Result<(), String> {
    require(secret.error.is_none(), || format!("{} is invalid", secret.key))
}

/// Returns the keys and values of a Secret in the namespace of the object being resolved, without
/// trailing newlines. On an error, records it on the resolver and returns no entries.
pub(in crate::transform) fn entries(
    resolver: &mut Resolver<'_, '_>,
    name: &Name,
) -> Vec<(Name, Name)> {
    let secret =
        resolver.cx.get::<Secret>(&Key::new(Secret::KIND, &resolver.from().namespace, name));
    let entries = secret.and_then(|secret| {
        require_current(secret.entry)?;
        let texts = secret.spec().0.iter().map(|(key, value)| match str::from_utf8(value) {
            Ok(text) => Ok((key.as_str().into(), text.trim_end_matches(['\r', '\n']).into())),
            Err(_) => Err(format!("the value of {key} in {} is not UTF-8 text", secret.key())),
        });
        texts.collect()
    });
    entries
        .map_err(|why| resolver.add_unresolved(Refusal::new("InvalidSecretRef", why)))
        .unwrap_or_default()
}
