//! The Secrets that hold credentials.

use crate::{
    resource::{Entry, Key, Name, Resource, field::require, kubernetes::Secret},
    status::Refusal,
    transform::backend::Resolver,
};

/// An invalid edit may have been meant to end a credential, so there is no last good version.
pub(in crate::transform) fn require_current(secret: &Entry) -> Result<(), String> {
    require(secret.fault.is_none(), || format!("{} is invalid", secret.key))
}

/// The entries of a Secret in the namespace of the resolver's object, without the line end that a file leaves.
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
            Err(_) => Err(format!("{key} in {} is not text", secret.key())),
        });
        texts.collect()
    });
    entries.map_err(|why| resolver.note(Refusal::new("InvalidSecretRef", why))).unwrap_or_default()
}
