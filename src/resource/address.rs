//! Field types for network addresses: [`Network`] (a CIDR range), [`NameServer`] and [`Url`].

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
};

use ipnet::IpNet;
use serde::Deserialize;

use super::{Name, field::require};

/// An IP address, or an IP range in CIDR notation.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Network(pub IpNet);

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network
            .map(|it| Self(it.trunc()))
            .map_err(|_| format!("{text:?} is not an address or a range, such as 10.0.0.0/8"))
    }
}

/// The IP address of a DNS server, with an optional port. The default port is 53.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct NameServer(pub SocketAddr);

impl TryFrom<String> for NameServer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = text.parse().or_else(|_| text.parse().map(|it| SocketAddr::new(it, 53)));
        address
            .map(Self)
            .map_err(|_| format!("{text:?} is not an IP address, with or without a port"))
    }
}

/// A URL of the form `http(s)://host[:port][/path][?query]`. Parse errors never quote the URL,
/// since it may contain credentials.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Url {
    pub is_secure: bool,
    /// The host in lower case. An IPv6 address has no brackets.
    pub host: Name,
    pub port: u16,
    /// The path without a trailing slash, so the root path is empty.
    pub path: Name,
    pub has_query: bool,
    text: Name,
}

impl TryFrom<String> for Url {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let wanted = "must be a URL of the form http(s)://host[:port][/path]";
        let uri: http::Uri = text.parse().ok().filter(|_| text.is_ascii()).ok_or(wanted)?;
        let (is_secure, authority) = match (uri.scheme_str(), uri.authority()) {
            (Some(scheme @ ("http" | "https")), Some(authority)) => (scheme == "https", authority),
            _ => return Err(wanted.into()),
        };
        require(
            !authority.as_str().contains('@') && !text.contains('#'),
            || "must have no user name and no #fragment",
        )?;
        let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        let is_label = |it: &str| {
            (1..64).contains(&it.len())
                && it.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
        };
        let is_name = host.len() <= 253 && host.trim_end_matches('.').split('.').all(is_label);
        require(
            is_name || host.parse::<IpAddr>().is_ok(),
            || "must have a hostname or an IP address",
        )?;
        let port = match authority.as_str().len() == authority.host().len() {
            true => {
                if is_secure {
                    443
                } else {
                    80
                }
            }
            false => authority
                .port_u16()
                .filter(|port| *port > 0)
                .ok_or("must have a port from 1 to 65535")?,
        };
        let (path, has_query) = (uri.path().trim_end_matches('/').into(), uri.query().is_some());
        Ok(Self { is_secure, host: host.into(), port, path, has_query, text: text.into() })
    }
}

impl Url {
    /// Whether the URL has no query, and no path other than `/`.
    pub fn has_no_path_or_query(&self) -> bool {
        self.path.is_empty() && !self.has_query
    }

    /// The host, if it is an IP address.
    pub fn address(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    /// The host as it appears in a Host header, without the port.
    pub fn host_header(&self) -> Name {
        if self.host.contains(':') { format!("[{}]", self.host).into() } else { self.host.clone() }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
