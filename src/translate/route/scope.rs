//! Route scopes (SRDS): spreads a port's hostnames over many route tables, so that a change reloads
//! only a small one. [`RouteTableLayout`] maps hostnames to route tables.
//!
//! Envoy selects the route table by a header, which must hold a hash of the request's host. A Lua
//! filter would set it too late, because Envoy decides which filters to run, guards included, from
//! the route that it finds before any filter has run. Only an early header mutation runs before
//! that. It has no hash function, but it has CEL, and a regular expression in CEL can tell whether
//! a count of characters is odd. Each such test yields one bit of the hash.

use std::{iter::repeat_n, sync::Arc};

use envoy_types::pb::envoy::{
    config::{
        core::v3::{
            HeaderValueOption, header_value_option::HeaderAppendAction::OverwriteIfExistsOrAdd,
        },
        route::v3::{
            ScopedRouteConfiguration,
            scoped_route_configuration::{Key, key},
        },
    },
    extensions::filters::network::http_connection_manager::v3::{
        ScopedRds, ScopedRoutes,
        scoped_routes::{
            ConfigSpecifier, ScopeKeyBuilder,
            scope_key_builder::{FragmentBuilder, fragment_builder},
        },
    },
};
use prost::Message;

use crate::{
    ir::{Host, Name, Port},
    snapshot::{Resource, ResourceId, ResourceType},
    translate::{http, proto::encode::*},
};

/// The request header that holds the scope key.
pub(crate) const HEADER: &str = "x-chancery-scope";

/// One `(stride, characters)` pair per bit of the hash. Take every `stride`-th character of the
/// hostname: the bit is set if an odd number of those are in `characters`. The sets were drawn at
/// random, and kept because they spread numbered, hexadecimal and word-like names evenly.
const HASH_BITS: [(usize, &str); 10] = [
    (1, "13789acdjklmnorsuvwx"),
    (2, "12359cekmnopqtuvwxy"),
    (1, "3457cdegiklmnstuvwxy"),
    (3, "01369dghijkmnopqxyz"),
    (1, "5679befghmnoprswxyz"),
    (2, "3457cfghklmnrvwz"),
    (1, "01236abcdefgilmpqrsvwx"),
    (3, "034789abdefhijklxz"),
    (2, "02456cdelmtwxyz"),
    (1, "12567adfghijklosuv"),
];

/// How many route tables a port has, what they are called, and which one holds a hostname.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RouteTableLayout {
    pub port: Port,
    /// The number of route scopes, or `None` for a single route table without SRDS.
    pub scopes: Option<u16>,
}

impl RouteTableLayout {
    pub fn indices(self) -> std::ops::Range<u16> {
        0..self.scopes.unwrap_or(1)
    }

    /// The index of the route table that holds `host`, or `None` for a wildcard, which is in all.
    pub fn index_of(self, host: &Host) -> Option<u16> {
        let is_odd = |(stride, counted): &(usize, &str)| {
            let seen = host.as_str().bytes().skip(stride - 1).step_by(*stride);
            seen.filter(|it| counted.as_bytes().contains(it)).count() as u16 % 2
        };
        let hash =
            || self.hash_bits().iter().enumerate().map(|(at, bit)| is_odd(bit) << at).sum::<u16>();
        host.is_exact().then(|| hash() % self.indices().end)
    }

    /// The name of the route table at `index`, which is also the name and key of its scope.
    pub fn name(self, index: impl std::fmt::Display) -> Name {
        match self.scopes {
            None => http::versioned_port_name(self.port).into(),
            Some(count) => {
                format!("{}/{count}/{index}", http::versioned_port_name(self.port)).into()
            }
        }
    }

    /// The resources that the port's listener references: its scopes, or its single route table.
    pub fn referenced_ids(self) -> impl Iterator<Item = ResourceId> {
        let kind =
            if self.scopes.is_some() { ResourceType::RouteScope } else { ResourceType::Routes };
        self.indices().map(move |index| ResourceId::new(kind, self.name(index)))
    }

    pub fn scopes(self) -> impl Iterator<Item = (ResourceId, Arc<Resource>)> {
        self.referenced_ids()
            .filter(|id| id.kind == ResourceType::RouteScope)
            .map(|id| (id.clone(), scope(id.name)))
    }

    /// The header mutation that computes a request's scope key, or `None` without scopes. It
    /// overwrites any value that the client sent.
    pub fn scope_key_header(self) -> Option<HeaderValueOption> {
        let count = self.scopes?;
        let terms = self.hash_bits().iter().enumerate().map(|(at, &(stride, counted))| {
            format!(
                "(request.host.matches('{}') ? 0 : {})",
                even_count_pattern(stride, counted),
                1 << at
            )
        });
        let hash = format!("%CEL(({}) % {count})%", Vec::from_iter(terms).join(" + "));
        Some(formatted_header(HEADER, self.name(hash).to_string(), OverwriteIfExistsOrAdd))
    }

    fn hash_bits(self) -> &'static [(usize, &'static str)] {
        &HASH_BITS[..self.indices().end.next_power_of_two().ilog2() as usize]
    }
}

/// The SRDS resource that maps the scope key `name` to the route table of the same name.
pub(crate) fn scope(name: Name) -> Arc<Resource> {
    let fragment = key::Fragment { r#type: Some(key::fragment::Type::StringKey(name.to_string())) };
    let scope = ScopedRouteConfiguration {
        name: name.to_string(),
        route_configuration_name: name.to_string(),
        key: Some(Key { fragments: vec![fragment] }),
        ..Default::default()
    };
    Resource::new(
        name.clone(),
        scope.encode_to_vec(),
        vec![ResourceId::new(ResourceType::Routes, name)],
    )
}

/// A pattern that matches a host if its hash bit for `(stride, counted)` is zero. Like Envoy's
/// virtual host matching, it ignores case, a port and a trailing dot. CEL accepts only small
/// patterns, which rules out `(?i)` and negated classes.
fn even_count_pattern(stride: usize, counted: &str) -> String {
    let step = |is_counted: bool| {
        let class = ('0'..='9').chain('a'..='z').filter(|it| counted.contains(*it) == is_counted);
        let class = String::from_iter(class);
        let capitals = class.trim_start_matches(char::is_numeric).to_ascii_uppercase();
        let punctuation = if is_counted { "" } else { "-." };
        format!("{}[{punctuation}{class}{capitals}]", "[--9A-z]".repeat(stride - 1))
    };
    let (hit, miss, rest) =
        (step(true), step(false), String::from_iter(repeat_n("[--9A-z]?", stride - 1)));
    format!("^(?:{miss}|{hit}(?:{miss})*{hit})*{rest}(?::|$)")
}

/// The SRDS settings of an HTTP connection manager. They are the same for every port, because a
/// proxy has a single subscription to all scopes.
pub(crate) fn scoped_routes() -> ScopedRoutes {
    let header = fragment_builder::HeaderValueExtractor {
        name: HEADER.into(),
        extract_type: Some(fragment_builder::header_value_extractor::ExtractType::Index(0)),
        ..Default::default()
    };
    let fragment =
        FragmentBuilder { r#type: Some(fragment_builder::Type::HeaderValueExtractor(header)) };
    let source = ScopedRds { scoped_rds_config_source: ads(), ..Default::default() };
    ScopedRoutes {
        name: "scopes".into(),
        scope_key_builder: Some(ScopeKeyBuilder { fragments: vec![fragment] }),
        rds_config_source: ads(),
        config_specifier: Some(ConfigSpecifier::ScopedRds(source)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Transport;

    #[test]
    fn numbered_hostnames_are_spread_evenly() {
        let layout = RouteTableLayout {
            port: Port { transport: Transport::Http, number: 80 },
            scopes: Some(256),
        };
        for pattern in ["app-N.example.com", "www.shopN.io", "N.eu.cdn.example.org"] {
            let mut sizes = [0; 256];
            for number in 0..5000 {
                let host = Host::new(&pattern.replace('N', &number.to_string()).into());
                sizes[usize::from(layout.index_of(&host).unwrap())] += 1;
            }
            assert!(sizes.iter().all(|size| *size <= 60), "{pattern}: {sizes:?}");
        }
    }
}
