//! Permission checks across namespaces: [`check_reference`] for ReferenceGrants, and
//! [`allows_namespace`] for `allowedRoutes` and `allowedListeners`.

use super::Context;
use crate::{
    resource::{
        Key, Name, Resource,
        gateway_api::{Namespaces, ReferenceGrant},
        kubernetes::Namespace,
    },
    status::Refusal,
};

/// Checks that `from` may reference `to`: `to` must be in the same namespace, be cluster-scoped,
/// or be covered by a ReferenceGrant.
pub(super) fn check_reference(cx: &mut Context<'_>, from: &Key, to: &Key) -> Result<(), Refusal> {
    if to.namespace.is_empty() || to.namespace == from.namespace {
        return Ok(());
    }
    let grants = cx.indexed::<ReferenceGrant>(&Key::cluster_scoped(Namespace::KIND, &to.namespace));
    if grants.iter().any(|grant| grant.spec().permits(from, to)) {
        return Ok(());
    }
    let (kind, namespace) = (from.kind.name, &from.namespace);
    let message = format!("no ReferenceGrant lets a {kind} in {namespace} refer to {to}");
    Err(Refusal::new("RefNotPermitted", message))
}

/// Whether an object in `namespace` may attach to a parent in `parent_namespace`, whose
/// `allowedRoutes` or `allowedListeners` has `allowed`.
pub(super) fn allows_namespace(
    cx: &mut Context<'_>,
    allowed: &Namespaces,
    parent_namespace: &Name,
    namespace: &Name,
) -> bool {
    match allowed {
        Namespaces::All => true,
        Namespaces::None => false,
        Namespaces::Same => parent_namespace == namespace,
        Namespaces::Selected(selector) => {
            let object = cx.get::<Namespace>(&Key::cluster_scoped(Namespace::KIND, namespace));
            // Kubernetes puts this label on every namespace, so it matches outside a cluster too.
            let name_label = ("kubernetes.io/metadata.name", &**namespace);
            let labels = object.iter().flat_map(|it| it.entry.labels.iter());
            selector.matches(labels.chain([name_label]))
        }
    }
}
