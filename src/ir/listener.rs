//! The [`Listener`]s that are served, and the TLS [`Secret`]s that listeners and backends use.

use std::{fmt, sync::Arc};

use super::{ExternalAuth, FleetSettings, Host, ListenerSettings, Name};
use crate::resource::Key;

/// The outermost protocol on a port. HTTPS and TLS listeners both use `Tls`.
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

/// A hostname on a port of a fleet. Only one listener can own a slot, so the slot identifies a
/// served listener.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ListenerSlot {
    pub fleet: Name,
    pub port: Port,
    pub host: Host,
}

/// A Gateway API listener. Several of them can share one Envoy listener.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Listener {
    /// The Gateway, ListenerSet or HTTPProxy that defines the listener.
    pub source: Key,
    /// The parent Gateway if `source` is a ListenerSet, and otherwise the same as `source`.
    pub gateway: Key,
    pub name: Name,
    pub slot: ListenerSlot,
    /// Set if the listener terminates TLS.
    pub tls: Option<ServerTls>,
    pub traffic: ListenerTraffic,
    pub fleet_settings: FleetSettings,
    pub settings: Arc<ListenerSettings>,
}

/// The kind of traffic that a listener handles, and whether the listener is closed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ListenerTraffic {
    /// HTTP requests, each of which must pass these authorization checks before it is routed.
    Http(Vec<ExternalAuth>),
    /// HTTP requests, which all get a 500 response because a filter of the listener is invalid.
    HttpClosed,
    /// TCP or TLS connections, or UDP datagrams.
    Stream,
    /// Connections, which are all closed at once because Envoy rejects the listener's
    /// configuration.
    StreamClosed,
}

impl ListenerTraffic {
    pub fn is_stream(&self) -> bool {
        matches!(self, Self::Stream | Self::StreamClosed)
    }
}

/// A listener's TLS termination settings.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ServerTls {
    /// The names of the [`Secret`]s with the server certificates.
    pub certificates: Vec<Name>,
    pub client_validation: Option<ClientValidation>,
    /// A wildcard hostname, set if all listeners under it have these settings and may therefore
    /// share connections.
    pub shared_wildcard: Option<Host>,
}

impl Listener {
    /// The fallback for a listener that Envoy rejects. If the listener were simply removed, one
    /// with a wider hostname would take its connections without its guards.
    pub fn closed(&self) -> Self {
        let (addresses, expects_proxy_protocol) =
            (self.settings.addresses.clone(), self.settings.expects_proxy_protocol);
        let settings =
            Arc::new(ListenerSettings { addresses, expects_proxy_protocol, ..Default::default() });
        Self { tls: None, traffic: ListenerTraffic::StreamClosed, settings, ..self.clone() }
    }

    /// The TLS server names (SNI) whose connections may carry this listener's requests.
    pub fn server_name(&self) -> &Host {
        self.tls.as_ref().and_then(|it| it.shared_wildcard.as_ref()).unwrap_or(&self.slot.host)
    }
}

/// How a listener validates client certificates.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ClientValidation {
    /// The name of the [`Secret`] with the trusted CAs.
    pub ca_secret: Name,
    /// Whether a client without a valid certificate is rejected.
    pub required: bool,
}

/// An SDS secret: a certificate with its private key, or a CA bundle.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Secret {
    pub name: Name,
    /// A certificate chain or a CA bundle, in PEM.
    pub certificates: Vec<u8>,
    /// The certificate revocation lists of a CA bundle, in PEM. It may be empty.
    pub crls: Vec<u8>,
    /// `None` for a CA bundle.
    pub key: Option<PrivateKey>,
}

/// The period in which all certificates in `pem` are valid.
pub(crate) fn validity_period(pem: &[u8]) -> Option<std::ops::Range<jiff::Timestamp>> {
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

/// A private key in PEM, which `Debug` redacts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PrivateKey(pub Vec<u8>);

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}
