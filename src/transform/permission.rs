//! Who may refer or attach to what across namespaces.

use super::Context;
use crate::{
    resource::{
        Key, Name, Resource,
        gateway_api::{Namespaces, ReferenceGrant},
        kubernetes::Namespace,
    },
    status::Refusal,
};

/// Requires that `to` is in the namespace of `from`, in none, or granted to it.
pub(super) fn check_reference(cx: &mut Context<'_>, from: &Key, to: &Key) -> Result<(), Refusal> {
    if to.namespace.is_empty() || to.namespace == from.namespace {
        return Ok(());
    }
    let grants = cx.filed::<ReferenceGrant>(&Key::cluster_scoped(Namespace::KIND, &to.namespace));
    if grants.iter().any(|grant| grant.spec().permits(from, to)) {
        return Ok(());
    }
    let (kind, namespace) = (from.kind.name, &from.namespace);
    let message = format!("no ReferenceGrant lets a {kind} in {namespace} refer to {to}");
    Err(Refusal::new("RefNotPermitted", message))
}

/// Whether an object in the namespace `home` that allows `allowed` admits one from `namespace`.
pub(super) fn admits(
    cx: &mut Context<'_>,
    allowed: &Namespaces,
    home: &Name,
    namespace: &Name,
) -> bool {
    match allowed {
        Namespaces::All => true,
        Namespaces::None => false,
        Namespaces::Same => home == namespace,
        Namespaces::Selected(selector) => {
            let object = cx.get::<Namespace>(&Key::cluster_scoped(Namespace::KIND, namespace));
            // An API server puts this label on every namespace.
            selector.matches(|label| match label {
                "kubernetes.io/metadata.name" => Some(namespace),
                _ => object.as_ref().ok()?.entry.labels.get(label),
            })
        }
    }
}
