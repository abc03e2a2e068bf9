//! Where traffic goes.

use std::net::SocketAddr;

use super::{Host, Name, digest};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Backend {
    /// Follows from all other fields. A backend is thus never changed, only replaced by
    /// another that can be made ready before the first is given up.
    pub name: Name,
    pub discovery: Discovery,
    pub protocol: Protocol,
    pub tls: Option<ClientTls>,
}

impl Backend {
    /// `address` names the object and port, as in `shop/cart:8080`.
    pub fn new(
        address: &str,
        discovery: Discovery,
        protocol: Protocol,
        tls: Option<ClientTls>,
    ) -> Self {
        let mut name = address.to_owned();
        name.push_str(match protocol {
            Protocol::Plain => "",
            Protocol::Http2 => "+h2",
            Protocol::Negotiated => "+alpn",
        });
        if let Discovery::Dns(hosts) = &discovery {
            name.push_str(&format!("+dns-{}", digest(hosts)));
        }
        if let Some(tls) = &tls {
            name.push_str(&format!("+tls-{}", digest(tls)));
        }
        Self { name: name.into(), discovery, protocol, tls }
    }

    /// The backend of this name, if the name alone says all about it.
    pub fn from_plain_name(name: &str) -> Option<Self> {
        let (address, protocol) =
            name.strip_suffix("+h2").map_or((name, Protocol::Plain), |it| (it, Protocol::Http2));
        (!address.contains('+')).then(|| Self::new(address, Discovery::Endpoints, protocol, None))
    }

    /// Takes the share of connections whose backend cannot be resolved, and closes them.
    /// It always exists; nobody emits it.
    pub fn nowhere() -> Self {
        Self::new("nowhere", Discovery::Nothing, Protocol::Plain, None)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Discovery {
    /// The [`Endpoints`] of the backend's name.
    Endpoints,
    Nothing,
    /// Hostnames and ports that the proxy resolves.
    Dns(Vec<(Name, u16)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Protocol {
    /// HTTP/1.1, or the bytes of a stream.
    Plain,
    Http2,
    /// HTTP/2 or HTTP/1.1, as TLS negotiates.
    Negotiated,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ClientTls {
    pub server_name: Name,
    /// The secret with the trusted authorities; the system's if there is none.
    pub authority: Option<Name>,
    /// The server's certificate must have one of these.
    pub identities: Vec<Identity>,
    pub certificate: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    Host(Host),
    Uri(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Endpoints {
    pub name: Name,
    /// Groups that share the traffic by weight. Most backends have one.
    pub groups: Vec<(u32, Vec<Endpoint>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Endpoint {
    pub address: SocketAddr,
    /// Whether it only finishes what it has begun.
    pub draining: bool,
}
