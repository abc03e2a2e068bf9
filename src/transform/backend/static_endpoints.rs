//! Backends that are lists of addresses.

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

/// A Backend of ours, or of Envoy Gateway's.
pub(super) fn address_list<'a>(cx: &mut Context<'a>, key: &Key) -> Result<&'a Backend, Refusal> {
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

pub(in crate::transform) struct Backends;

impl Transformer for Backends {
    type Resource = Backend;

    fn transform(&self, backend: Object<'_, Backend>, cx: &mut Context<'_>) {
        // Every installation states this, so it must not depend on their flags.
        if backend.entry.is_in_cluster() {
            cx.report.status.conditions.push(Condition::unless(ACCEPTED, None));
        }
    }
}
