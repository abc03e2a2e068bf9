//! Backends that are lists of addresses.

use crate::{
    ir,
    resource::{
        Entry, Key, Object, Resource,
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
    let local = backend.endpoints.iter().find_map(|endpoint| match endpoint {
        Endpoint::Ip { address, .. } => ir::is_local(*address).then(|| address.to_string()),
        Endpoint::Fqdn { hostname, .. } => ir::may_be_local(hostname).then(|| hostname.to_string()),
    });
    refuse_local(cx, entry, local).map(|()| backend)
}

/// In a cluster, whoever writes a backend must not reach what only the proxy's machine should.
pub(super) fn refuse_local(
    cx: &Context<'_>,
    backend: &Entry,
    local: Option<String>,
) -> Result<(), Refusal> {
    match local.filter(|_| backend.is_in_cluster() && !cx.settings().allows_local_backends) {
        Some(address) => {
            let key = &backend.key;
            let message = format!(
                "{address} in {key} is loopback or link-local, which needs --allow-local-backends"
            );
            Err(Refusal::new("RefNotPermitted", message))
        }
        None => Ok(()),
    }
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
