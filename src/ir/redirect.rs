//! Redirects, and where they lead.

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

/// Where a redirect leads, but for its path.
pub(crate) struct Destination<'d> {
    pub scheme: &'static str,
    /// Unset for the request's own.
    pub host: Option<&'d str>,
    pub port: u16,
    pub default_port: u16,
}

impl Redirect {
    /// For a request to `host` on `listener`.
    pub fn destination<'d>(&'d self, listener: Port, host: &'d Host) -> Destination<'d> {
        let is_secure = self.secure.unwrap_or(listener.transport == Transport::Tls);
        let (scheme, default_port) = if is_secure { ("https", 443) } else { ("http", 80) };
        let port = self.port.or(self.secure.map(|_| default_port)).unwrap_or(listener.number);
        let host = self.host.as_deref().or(host.is_exact().then(|| host.as_str()));
        Destination { scheme, host, port, default_port }
    }
}
