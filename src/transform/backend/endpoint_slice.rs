//! An EndpointSlice that a route names itself, with no Service in front.

use super::{Place, Resolver, Source, Target, Usage, not_found, unsupported};
use crate::{
    ir::{ClientTls, Host, Identity, Protocol},
    resource::{
        Key, Name,
        field::{Port, Subdomain},
        kubernetes::{Address, EndpointSlice, Transport},
    },
    status::Refusal,
    transform::{Context, engine::context::Query},
};

impl<'a> Resolver<'_, 'a> {
    pub(super) fn slice(
        &mut self,
        key: &Key,
        port: Option<Port>,
        usage: Usage,
    ) -> Result<Target<'a>, Refusal> {
        let number = port.ok_or_else(|| not_found(format!("a reference to {key} needs a port")))?.0;
        let (transport, suffix) =
            if usage == Usage::Udp { (Transport::Udp, "/udp") } else { (Transport::Tcp, "") };
        let outline = Result::clone(&self.cx.ask(FindOutline(key.clone(), number, transport)))
            .map_err(not_found)?;
        let place = match outline.names {
            None => Place::Listed(vec![(1, Source::Slice(key.clone(), outline.port.clone()))]),
            Some(_)
                if outline.is_in_cluster
                    && self.fence.is_none()
                    && !self.cx.settings().allows_external_names =>
            {
                return Err(Refusal::new(
                    "RefNotPermitted",
                    format!("{key} is of type FQDN, which needs --allow-external-names"),
                ));
            }
            Some(names) => Place::Dns(names.into_iter().map(|name| (name, number)).collect()),
        };
        let is_http = matches!(usage, Usage::Http | Usage::Grpc);
        let (mut policies, mut protocol) =
            (self.policies_of_all_ports(key, usage)?, Protocol::Plain);
        match outline.app_protocol.as_deref().filter(|_| is_http) {
            Some("kubernetes.io/h2c" | "h2c" | "http2" | "grpc") => protocol = Protocol::Http2,
            Some("https" | "kubernetes.io/wss") if policies.tls.is_none() => {
                let name = outline.certified_name.or(self.rewritten_host.clone()).ok_or_else(|| {
                    let annotation = EndpointSlice::CERTIFIED_NAME;
                    unsupported(format!("{key} speaks https, and needs the annotation {annotation}, a URLRewrite hostname or a BackendTLSPolicy"))
                })?;
                let identities = vec![Identity::Host(Host::new(&name))];
                policies.tls = Some(ClientTls {
                    server_name: name,
                    authority: None,
                    identities,
                    certificate: None,
                });
            }
            _ => {}
        }
        Ok(policies.on(Target::new(
            format!("slice/{}:{number}{suffix}", key.path()),
            place,
            protocol,
        )))
    }
}

/// All of one port of a slice but its IP addresses, so that a change to those redoes no route.
#[derive(Clone, PartialEq)]
struct Outline {
    port: Name,
    app_protocol: Option<Name>,
    /// Set if its endpoints are DNS names.
    names: Option<Vec<Name>>,
    certified_name: Option<Name>,
    is_in_cluster: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct FindOutline(Key, u16, Transport);

impl Query for FindOutline {
    type Answer = Result<Outline, String>;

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
        let certified_name =
            slice.entry.labels.get(EndpointSlice::CERTIFIED_NAME).map(|it| Subdomain::parse(it));
        Ok(Outline {
            port: port.name.clone(),
            app_protocol: port.app_protocol.clone(),
            names: slice.spec().has_names().then(|| names.collect()),
            certified_name: certified_name
                .transpose()
                .map_err(|why| format!("the annotation on {key}: {why}"))?
                .map(|it| it.0),
            is_in_cluster: slice.entry.is_in_cluster(),
        })
    }
}
