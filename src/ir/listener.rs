//! Listeners that are served, and the secrets that they and backends use.

use std::{fmt, sync::Arc};

use super::{ExternalAuth, FleetSettings, Host, ListenerSettings, Name};
use crate::resource::Key;

/// What is spoken first on a port. HTTPS and TLS listeners share `Tls`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Transport {
    Http,
    Tls,
    Tcp,
    Udp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Port {
    pub transport: Transport,
    pub number: u16,
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let transport = match self.transport {
            Transport::Http => "http",
            Transport::Tls => "tls",
            Transport::Tcp => "tcp",
            Transport::Udp => "udp",
        };
        write!(f, "{transport}-{}", self.number)
    }
}

/// A hostname on a port of a fleet. It has one owner, so it identifies a served listener.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot {
    pub fleet: Name,
    pub port: Port,
    pub host: Host,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Listener {
    /// The Gateway, ListenerSet or HTTPProxy that has it.
    pub source: Key,
    /// The same, but for a ListenerSet's.
    pub gateway: Key,
    pub name: Name,
    pub slot: Slot,
    /// Set if TLS ends here.
    pub tls: Option<ServerTls>,
    pub traffic: Traffic,
    pub fleet: FleetSettings,
    pub settings: Arc<ListenerSettings>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Traffic {
    /// Requests, each of which must pass these checks before it is routed.
    Http(Vec<ExternalAuth>),
    /// Requests, all answered with 500 because a filter of the listener is broken.
    HttpClosed,
    /// Connections or datagrams.
    Stream,
    /// Connections, all closed at once because Envoy refuses the listener as it was written.
    StreamClosed,
}

impl Traffic {
    pub fn is_stream(&self) -> bool {
        matches!(self, Self::Stream | Self::StreamClosed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ServerTls {
    pub certificates: Vec<Name>,
    pub clients: Option<ClientValidation>,
    /// A wildcard, if all listeners under it have these settings and may share their connections.
    pub shared: Option<Host>,
}

impl Listener {
    /// What takes its place if Envoy refuses it. Were it simply gone, a listener with a wider
    /// hostname would take its connections, unchecked.
    pub fn closed(&self) -> Self {
        let (addresses, expects_proxy_protocol) =
            (self.settings.addresses.clone(), self.settings.expects_proxy_protocol);
        let settings =
            Arc::new(ListenerSettings { addresses, expects_proxy_protocol, ..Default::default() });
        Self { tls: None, traffic: Traffic::StreamClosed, settings, ..self.clone() }
    }

    /// The server names whose connections may carry its requests.
    pub fn server_name(&self) -> &Host {
        self.tls.as_ref().and_then(|it| it.shared.as_ref()).unwrap_or(&self.slot.host)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ClientValidation {
    pub authority: Name,
    /// Whether a client without a valid certificate is turned away.
    pub required: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Secret {
    pub name: Name,
    /// PEM: a certificate chain, or a bundle of authorities.
    pub certificates: Vec<u8>,
    /// PEM: the revocation lists of those authorities, if they have any.
    pub revocations: Vec<u8>,
    /// Absent from a bundle of authorities.
    pub key: Option<PrivateKey>,
}

/// When all of some certificates are valid.
pub(crate) fn validity(pem: &[u8]) -> Option<std::ops::Range<jiff::Timestamp>> {
    let time = |it: x509_parser::time::ASN1Time| {
        jiff::Timestamp::from_second(it.timestamp()).unwrap_or(jiff::Timestamp::MAX)
    };
    let each =
        x509_parser::pem::Pem::iter_from_buffer(pem).map_while(Result::ok).filter_map(|pem| {
            let validity = pem.parse_x509().ok()?.validity().clone();
            Some(time(validity.not_before)..time(validity.not_after))
        });
    each.reduce(|a, b| a.start.max(b.start)..a.end.min(b.end))
}

/// PEM bytes that do not print.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PrivateKey(pub Vec<u8>);

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}
