//! Resolves a `backendRef` that references an EndpointSlice directly, without a Service. See
//! [`Resolver::endpoint_slice`].

use super::{
    EndpointDiscovery, EndpointSource, ResolvedBackend, Resolver, TrafficKind, not_found,
    unsupported,
};
use crate::{
    ir::{ClientTls, Host, Protocol, SanMatcher},
    resource::{
        Key, Name,
        field::{Port, Subdomain},
        kubernetes::{Address, EndpointSlice, Transport},
    },
    status::Refusal,
    transform::{Context, engine::context::Query},
};

impl<'a> Resolver<'_, 'a> {
    pub(super) fn endpoint_slice(
        &mut self,
        key: &Key,
        port: Option<Port>,
        usage: TrafficKind,
    ) -> Result<ResolvedBackend<'a>, Refusal> {
        let number = port.ok_or_else(|| not_found(format!("a reference to {key} needs a port")))?.0;
        let (transport, suffix) =
            if usage == TrafficKind::Udp { (Transport::Udp, "/udp") } else { (Transport::Tcp, "") };
        let slice_port =
            Result::clone(&self.cx.query(FindSlicePort(key.clone(), number, transport)))
                .map_err(not_found)?;
        let discovery = match slice_port.names {
            None => EndpointDiscovery::Eds(vec![(
                1,
                EndpointSource::Slice(key.clone(), slice_port.port.clone()),
            )]),
            Some(_)
                if slice_port.is_in_cluster
                    && self.egress_policy.is_none()
                    && !self.cx.settings().allows_external_names =>
            {
                return Err(Refusal::new(
                    "RefNotPermitted",
                    format!("{key} is of type FQDN, which needs --allow-external-names"),
                ));
            }
            Some(names) => {
                EndpointDiscovery::Dns(names.into_iter().map(|name| (name, number)).collect())
            }
        };
        let is_http = matches!(usage, TrafficKind::Http | TrafficKind::Grpc);
        let (mut policies, mut protocol) =
            (self.policies_of_all_ports(key, usage)?, Protocol::Plain);
        match slice_port.app_protocol.as_deref().filter(|_| is_http) {
            Some("kubernetes.io/h2c" | "h2c" | "http2" | "grpc") => protocol = Protocol::Http2,
            Some("https" | "kubernetes.io/wss") if policies.tls.is_none() => {
                let name = slice_port.certificate_hostname.or(self.rewritten_host.clone()).ok_or_else(|| {
                    let annotation = EndpointSlice::CERT_HOSTNAME_ANNOTATION;
                    unsupported(format!("{key} uses HTTPS, so it needs a hostname to verify: set the annotation {annotation}, a URLRewrite hostname or a BackendTLSPolicy"))
                })?;
                let subject_alt_names = vec![SanMatcher::Host(Host::new(&name))];
                policies.tls = Some(ClientTls {
                    server_name: name,
                    ca_secret: None,
                    subject_alt_names,
                    certificate: None,
                });
            }
            _ => {}
        }
        Ok(policies.apply_to(ResolvedBackend::new(
            format!("slice/{}:{number}{suffix}", key.path()),
            discovery,
            protocol,
        )))
    }
}

/// Everything about one port of an EndpointSlice except the IP addresses, so that a change to the
/// addresses reruns no route.
#[derive(Clone, PartialEq)]
struct SlicePort {
    port: Name,
    app_protocol: Option<Name>,
    /// The DNS names of the ready endpoints. Set only for a slice of type FQDN.
    names: Option<Vec<Name>>,
    /// The hostname to verify in the endpoints' certificates, from the slice's annotation.
    certificate_hostname: Option<Name>,
    is_in_cluster: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct FindSlicePort(Key, u16, Transport);

impl Query for FindSlicePort {
    type Answer = Result<SlicePort, String>;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer {
        let Self(key, number, transport) = self;
        let slice = cx.get::<EndpointSlice>(key)?;
        let port = slice
            .spec()
            .ports
            .iter()
            .find(|it| (it.port, it.protocol) == (Some(Port(*number)), *transport));
        let port = port.ok_or_else(|| format!("{key} has no port {number}"))?;
        let ready = slice.spec().endpoints.iter().filter(|it| it.conditions.is_ready());
        let names = ready.filter_map(|endpoint| match endpoint.addresses.first()? {
            Address::Name(name) => Some(name.clone()),
            Address::Ip(_) => None,
        });
        let certificate_hostname = slice
            .entry
            .labels
            .get(EndpointSlice::CERT_HOSTNAME_ANNOTATION)
            .map(|it| Subdomain::parse(it));
        Ok(SlicePort {
            port: port.name.clone(),
            app_protocol: port.app_protocol.clone(),
            names: slice.spec().is_fqdn().then(|| names.collect()),
            certificate_hostname: certificate_hostname
                .transpose()
                .map_err(|why| format!("the annotation on {key}: {why}"))?
                .map(|it| it.0),
            is_in_cluster: slice.entry.is_in_cluster(),
        })
    }
}
