//! Applies the [`EgressPolicy`] of edge hosting, which keeps a tenant's backends away from local
//! and private addresses and from the platform's own ports.

use std::{net::SocketAddr, sync::Arc};

use super::{EndpointDiscovery, EndpointSource, ResolvedBackend, Resolver};
use crate::{
    ir,
    ir::EgressPolicy,
    status::Refusal,
    transform::{Context, engine::context::Query},
};

impl Resolver<'_, '_> {
    /// Rejects DNS names for a tenant's mirror, auth server or JWKS. Envoy checks the address that
    /// a name resolves to only for a client's own request, not for requests that the proxy makes.
    pub(super) fn check_proxy_initiated(
        &self,
        target: &ResolvedBackend<'_>,
    ) -> Result<(), Refusal> {
        match (&self.egress_policy, &target.discovery) {
            (Some(_), EndpointDiscovery::Dns(_)) => Err(Refusal::new(
                "RefNotPermitted",
                "a tenant's mirror, auth server or JWKS must have an IP address, not a DNS name",
            )),
            _ => Ok(()),
        }
    }

    /// Rejects a tenant's backend if the egress policy forbids one of its known addresses or ports.
    /// The addresses that DNS names resolve to are checked by the proxy.
    pub(super) fn check_egress_policy(
        &mut self,
        target: &ResolvedBackend<'_>,
    ) -> Result<(), Refusal> {
        let Some(egress_policy) = &self.egress_policy else { return Ok(()) };
        let forbidden = match &target.discovery {
            EndpointDiscovery::Eds(sources) => {
                let found = self.cx.query(FindForbiddenEndpoint(
                    sources.iter().map(|(_, it)| it.clone()).collect(),
                    egress_policy.clone(),
                ));
                found.map(|address| address.to_string())
            }
            EndpointDiscovery::Dns(_)
                if target.cluster_settings.as_ref().is_some_and(|it| it.health_check.is_some()) =>
            {
                let message = "a tenant's backend with DNS names cannot have a health check, because health checks are not restricted to allowed addresses";
                return Err(Refusal::new("RefNotPermitted", message));
            }
            EndpointDiscovery::Dns(hosts) => {
                let is_forbidden = |host: &str| {
                    host.parse()
                        .map_or(ir::may_be_local(host), |it| egress_policy.denies_address(it))
                };
                let found = hosts.iter().find(|(host, port)| {
                    egress_policy.denied_ports.contains(port) || is_forbidden(host)
                });
                found.map(|(host, port)| format!("{host}:{port}"))
            }
        };
        forbidden.map_or(Ok(()), |address| {
            let message =
                format!("{address} is loopback or link-local, private, or on a port that the platform reserves; address ranges can be allowed only with edge.allowedRanges in the GatewayClass's parameters");
            Err(Refusal::new("RefNotPermitted", message))
        })
    }
}

/// The query for the first endpoint that an egress policy forbids. Routes are rerun only when that
/// answer changes, not on every endpoint change.
#[derive(PartialEq, Eq, Hash)]
struct FindForbiddenEndpoint(Vec<EndpointSource>, Arc<EgressPolicy>);

impl Query for FindForbiddenEndpoint {
    type Answer = Option<SocketAddr>;

    fn answer(&self, cx: &mut Context<'_>) -> Option<SocketAddr> {
        self.0
            .iter()
            .flat_map(|source| source.endpoints(cx))
            .map(|it| it.address)
            .find(|it| self.1.denies(*it))
    }
}
