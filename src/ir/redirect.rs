//! HTTP redirects ([`Redirect`]), and the scheme, host and port that they lead to.

use super::{Host, Name, PathChange, Port, Transport};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Redirect {
    pub status: u16,
    /// Whether to redirect to HTTPS or to HTTP; unset keeps the scheme.
    pub secure: Option<bool>,
    pub host: Option<Name>,
    pub port: Option<u16>,
    pub path: Option<PathChange>,
}

/// The scheme, host and port of a redirect's `Location`.
pub(crate) struct RedirectTarget<'d> {
    pub scheme: &'static str,
    /// `None` keeps the host of the request.
    pub host: Option<&'d str>,
    pub port: u16,
    pub default_port: u16,
}

impl Redirect {
    /// Where this redirect sends a request for `host` that arrived on the port `listener`.
    pub fn target<'d>(&'d self, listener: Port, host: &'d Host) -> RedirectTarget<'d> {
        let is_secure = self.secure.unwrap_or(listener.transport == Transport::Tls);
        let (scheme, default_port) = if is_secure { ("https", 443) } else { ("http", 80) };
        let port = self.port.or(self.secure.map(|_| default_port)).unwrap_or(listener.number);
        let host = self.host.as_deref().or(host.is_exact().then(|| host.as_str()));
        RedirectTarget { scheme, host, port, default_port }
    }
}
