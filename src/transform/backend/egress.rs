//! Refuses the backends that a tenant must not have.

use std::{net::SocketAddr, sync::Arc};

use super::{Place, Resolver, Source, Target};
use crate::{
    ir,
    ir::Fence,
    status::Refusal,
    transform::{Context, engine::context::Query},
};

impl Resolver<'_, '_> {
    /// Envoy checks what a name resolves to only for a client's own request.
    pub(super) fn check_side_call(&self, target: &Target<'_>) -> Result<(), Refusal> {
        match (&self.fence, &target.place) {
            (Some(_), Place::Dns(_)) => Err(Refusal::new(
                "RefNotPermitted",
                "a tenant's mirror, auth server or key set cannot be reached by a DNS name",
            )),
            _ => Ok(()),
        }
    }

    /// Checks all that can be known here. What a name resolves to is checked by the proxy.
    pub(super) fn check_fence(&mut self, target: &Target<'_>) -> Result<(), Refusal> {
        let Some(fence) = &self.fence else { return Ok(()) };
        let barred = match &target.place {
            Place::Listed(sources) => {
                let found = self.cx.ask(Trespass(
                    sources.iter().map(|(_, it)| it.clone()).collect(),
                    fence.clone(),
                ));
                found.map(|address| address.to_string())
            }
            Place::Dns(_) if target.tuning.as_ref().is_some_and(|it| it.health_check.is_some()) => {
                let message = "a tenant's backend with DNS names cannot have a health check, which would go wherever they lead";
                return Err(Refusal::new("RefNotPermitted", message));
            }
            Place::Dns(hosts) => {
                let is_barred = |host: &str| {
                    host.parse().map_or(ir::may_be_local(host), |it| fence.bars_address(it))
                };
                let found = hosts
                    .iter()
                    .find(|(host, port)| fence.closed_ports.contains(port) || is_barred(host));
                found.map(|(host, port)| format!("{host}:{port}"))
            }
        };
        barred.map_or(Ok(()), |address| {
            let message =
                format!("{address} is loopback or link-local, private, or on a port of the platform's own; only the class's edge.allowedRanges opens a range");
            Err(Refusal::new("RefNotPermitted", message))
        })
    }
}

/// The first endpoint that is out of bounds. Routes are redone only when that changes.
#[derive(PartialEq, Eq, Hash)]
struct Trespass(Vec<Source>, Arc<Fence>);

impl Query for Trespass {
    type Answer = Option<SocketAddr>;

    fn answer(&self, cx: &mut Context<'_>) -> Option<SocketAddr> {
        self.0
            .iter()
            .flat_map(|source| source.endpoints(cx))
            .map(|it| it.address)
            .find(|it| self.1.bars(*it))
    }
}
