//! Hostnames and wildcards, and which of them cover which.

use std::{borrow::Borrow, fmt, net::IpAddr, sync::LazyLock};

use ipnet::IpNet;

use super::Name;

/// An exact name, a wildcard such as `*.example.com`, or `*` for any.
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

    /// Whether every name that `other` matches is matched by this too.
    pub fn covers(&self, other: &Self) -> bool {
        match self.0.strip_prefix('*') {
            Some(suffix) => other.0.ends_with(suffix),
            None => self == other,
        }
    }

    /// What both match.
    pub fn intersect<'a>(&'a self, other: &'a Self) -> Option<&'a Self> {
        if self.covers(other) { Some(other) } else { other.covers(self).then_some(self) }
    }

    /// Every host that covers this one, from itself to `*`.
    pub fn covering(&self) -> impl Iterator<Item = Self> + '_ {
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

/// The addresses on the machine that uses them, and on that machine's own link, where clouds serve
/// its credentials. The last are IPv4 addresses in IPv6's form, which nobody needs.
pub(crate) static LOCAL: LazyLock<[IpNet; 6]> = LazyLock::new(|| {
    ["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "::/127", "fe80::/10", "::ffff:0:0/96"]
        .map(|it| it.parse().expect("these are constants"))
});

/// The addresses that are not the Internet's: private and shared ranges, those for protocols, tests
/// of networks and multicast, and IPv6's ways of reaching an IPv4 address.
pub(crate) static PRIVATE: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 192.0.0.0/24 198.18.0.0/15 \
                  224.0.0.0/3 fc00::/7 fec0::/10 ff00::/8 64:ff9b::/32 2002::/16";
    ranges.split(' ').map(|it| it.parse().expect("these are constants")).collect()
});

pub(crate) fn is_local(address: IpAddr) -> bool {
    LOCAL.iter().any(|it| it.contains(&address))
}

/// Whether a resolver could take `name` for a local address, without asking anyone.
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
        let covering = |name| host(name).covering().map(|it| it.to_string()).collect::<Vec<_>>();
        assert_eq!(covering("a.b.c"), ["a.b.c", "*.b.c", "*.c", "*"]);
        assert_eq!(covering("*.b.c"), ["*.b.c", "*.c", "*"]);
        assert_eq!(covering("*"), ["*"]);
    }
}
