//! [`HostPort`], the type of the flags that take `HOST:PORT`.

use std::{
    fmt,
    net::{SocketAddr, ToSocketAddrs},
    str::FromStr,
};

use anyhow::Context;

#[derive(Clone)]
pub(super) struct HostPort {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl HostPort {
    /// Resolves the host. Prefers IPv4, as the Envoys that Chancery configures do.
    pub fn resolve(&self) -> anyhow::Result<SocketAddr> {
        let found = (self.host.as_str(), self.port).to_socket_addrs().ok();
        found
            .and_then(|all| all.min_by_key(SocketAddr::is_ipv6))
            .with_context(|| format!("cannot resolve {self}"))
    }
}

impl FromStr for HostPort {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let authority = text.parse::<http::uri::Authority>().ok().filter(|_| !text.contains('@'));
        let parts = authority.as_ref().and_then(|it| Some((it.host(), it.port_u16()?)));
        let (host, port) =
            parts.filter(|(host, _)| !host.is_empty()).ok_or("expected HOST:PORT")?;
        Ok(Self { host: host.trim_matches(['[', ']']).into(), port })
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}
