//! Hostnames and wildcards ([`Host`]), and the local and private IP address ranges.

use std::{borrow::Borrow, fmt, net::IpAddr, sync::LazyLock};

use ipnet::IpNet;

use super::Name;

/// An exact hostname, a wildcard such as `*.example.com`, or `*` for any hostname.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Host(Name);

impl Host {
    pub fn new(name: &Name) -> Self {
        Self(name.clone())
    }

    pub fn any() -> Self {
        Self("*".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_any(&self) -> bool {
        &*self.0 == "*"
    }

    pub fn is_exact(&self) -> bool {
        !self.0.starts_with('*')
    }

    /// Whether this matches every hostname that `other` matches.
    pub fn covers(&self, other: &Self) -> bool {
        match self.0.strip_prefix('*') {
            Some(suffix) => other.0.ends_with(suffix),
            None => self == other,
        }
    }

    /// The narrower of the two hosts, or `None` if they do not overlap.
    pub fn intersect<'a>(&'a self, other: &'a Self) -> Option<&'a Self> {
        if self.covers(other) { Some(other) } else { other.covers(self).then_some(self) }
    }

    /// Every host that covers this one, from the most specific (itself) to `*`.
    pub fn covering_hosts(&self) -> impl Iterator<Item = Self> + '_ {
        let name = self.0.strip_prefix("*.").unwrap_or(&self.0);
        let wildcards =
            name.match_indices('.').map(|(at, _)| Self(format!("*{}", &name[at..]).into()));
        [self.clone()].into_iter().chain(wildcards).chain((!self.is_any()).then(Self::any))
    }
}

impl Borrow<str> for Host {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The addresses of the machine itself, and link-local addresses, where clouds serve the machine's
/// credentials. The last range is IPv4-mapped IPv6 addresses, which no backend needs.
pub(crate) static LOCAL_RANGES: LazyLock<[IpNet; 6]> = LazyLock::new(|| {
    ["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "::/127", "fe80::/10", "::ffff:0:0/96"]
        .map(|it| it.parse().expect("these are constants"))
});

/// Addresses that are not on the public Internet: the private, shared, protocol assignment,
/// benchmarking and multicast ranges, and the IPv6 ranges that lead to IPv4 (NAT64 and 6to4).
pub(crate) static PRIVATE_RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 192.0.0.0/24 198.18.0.0/15 \
                  224.0.0.0/3 fc00::/7 fec0::/10 ff00::/8 64:ff9b::/32 2002::/16";
    ranges.split(' ').map(|it| it.parse().expect("these are constants")).collect()
});

pub(crate) fn is_local(address: IpAddr) -> bool {
    LOCAL_RANGES.iter().any(|it| it.contains(&address))
}

/// Whether a resolver could turn `name` into a local address without a DNS query, as it can
/// `localhost` or a numeric name such as `0x7f000001`.
pub(crate) fn may_be_local(name: &str) -> bool {
    let last = name.trim_end_matches('.').rsplit('.').next().unwrap_or(name);
    last == "localhost" || last.starts_with("0x") || last.bytes().all(|it| it.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(name: &str) -> Host {
        Host::new(&name.into())
    }

    #[test]
    fn a_wildcard_covers_any_depth_but_not_its_own_domain() {
        let wildcard = host("*.example.com");
        assert!(wildcard.covers(&host("a.b.example.com")));
        assert!(wildcard.covers(&host("*.b.example.com")));
        assert!(!wildcard.covers(&host("example.com")));
        assert!(!wildcard.covers(&host("badexample.com")));
        assert!(!wildcard.covers(&Host::any()));
    }

    #[test]
    fn covering_hosts_run_from_the_most_specific() {
        let covering =
            |name| host(name).covering_hosts().map(|it| it.to_string()).collect::<Vec<_>>();
        assert_eq!(covering("a.b.c"), ["a.b.c", "*.b.c", "*.c", "*"]);
        assert_eq!(covering("*.b.c"), ["*.b.c", "*.c", "*"]);
        assert_eq!(covering("*"), ["*"]);
    }
}
