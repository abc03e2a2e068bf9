//! The Backend kind, which is a static list of IP addresses and hostnames. See [`static_backend`].

use super::local_addresses;
use crate::{
    resource::{
        Key, Object, Resource,
        chancery::{Backend, Endpoint},
        envoy_gateway,
    },
    status::{ACCEPTED, Condition, Refusal},
    transform::{Context, Transformer},
};

/// Reads a Chancery or Envoy Gateway Backend, and checks that its addresses are permitted.
pub(super) fn static_backend<'a>(cx: &mut Context<'a>, key: &Key) -> Result<&'a Backend, Refusal> {
    let found = match key.kind {
        Backend::KIND => cx.get::<Backend>(key).map(|it| (it.entry, it.spec())),
        _ => cx.get::<envoy_gateway::Backend>(key).map(|it| (it.entry, &it.spec().0)),
    };
    let (entry, backend) = found.map_err(super::not_found)?;
    for endpoint in backend.endpoints.iter() {
        match endpoint {
            Endpoint::Ip { address, .. } => {
                local_addresses::check_host(cx, entry, &address.to_string())?
            }
            Endpoint::Fqdn { hostname, .. } => local_addresses::check_host(cx, entry, hostname)?,
        }
    }
    Ok(backend)
}

/// Sets the `Accepted` condition of a Backend in a cluster.
pub(in crate::transform) struct BackendTransformer;

impl Transformer for BackendTransformer {
    type Resource = Backend;

    fn transform(&self, backend: Object<'_, Backend>, cx: &mut Context<'_>) {
        // Every Chancery installation in the cluster writes this condition, so it must not depend
        // on flags that could differ between them.
        if backend.entry.is_in_cluster() {
            cx.report.status.conditions.push(Condition::true_unless(ACCEPTED, None));
        }
    }
}
