//! Spreads a port's hostnames over many route tables, so that a change reloads a small one.
//!
//! Envoy picks a table by a header, which has to hold a hash of the request's host. A Lua filter
//! would come too late: Envoy decides which filters to run, checks among them, by the route that
//! it finds before any has run. Only a header mutation is earlier. It has no hash function, but it
//! has CEL, which has regular expressions, and those can tell whether a count is odd.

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
    snapshot::{Id, Resource, Type},
    translate::{http, proto::encode::*},
};

pub(crate) const HEADER: &str = "x-chancery-scope";

/// A bit of the hash is set if, of every so many characters, an odd number are among these. They
/// were drawn at random, and kept for spreading numbered, hexadecimal and wordy names evenly.
const BITS: [(usize, &str); 10] = [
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

/// The tables of one port.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Layout {
    pub port: Port,
    pub scopes: Option<u16>,
}

impl Layout {
    pub fn indices(self) -> std::ops::Range<u16> {
        0..self.scopes.unwrap_or(1)
    }

    /// The table that has `host`. A wildcard is in all of them.
    pub fn index_of(self, host: &Host) -> Option<u16> {
        let is_odd = |(stride, counted): &(usize, &str)| {
            let seen = host.as_str().bytes().skip(stride - 1).step_by(*stride);
            seen.filter(|it| counted.as_bytes().contains(it)).count() as u16 % 2
        };
        let hash =
            || self.bits().iter().enumerate().map(|(at, bit)| is_odd(bit) << at).sum::<u16>();
        host.is_exact().then(|| hash() % self.indices().end)
    }

    /// That of a table, and of its scope and key too.
    pub fn name(self, index: impl std::fmt::Display) -> Name {
        match self.scopes {
            None => http::versioned(self.port).into(),
            Some(count) => format!("{}/{count}/{index}", http::versioned(self.port)).into(),
        }
    }

    /// What the port's listener finds its routes by.
    pub fn needs(self) -> impl Iterator<Item = Id> {
        let kind = if self.scopes.is_some() { Type::Scope } else { Type::Routes };
        self.indices().map(move |index| Id::new(kind, self.name(index)))
    }

    pub fn scopes(self) -> impl Iterator<Item = (Id, Arc<Resource>)> {
        self.needs().filter(|id| id.kind == Type::Scope).map(|id| (id.clone(), scope(id.name)))
    }

    /// The header by which a request finds its scope. It replaces any that the client has sent.
    pub fn key(self) -> Option<HeaderValueOption> {
        let count = self.scopes?;
        let terms = self.bits().iter().enumerate().map(|(at, &(stride, counted))| {
            format!("(request.host.matches('{}') ? 0 : {})", is_even(stride, counted), 1 << at)
        });
        let hash = format!("%CEL(({}) % {count})%", Vec::from_iter(terms).join(" + "));
        Some(formatted_header(HEADER, self.name(hash).to_string(), OverwriteIfExistsOrAdd))
    }

    fn bits(self) -> &'static [(usize, &'static str)] {
        &BITS[..self.indices().end.next_power_of_two().ilog2() as usize]
    }
}

pub(crate) fn scope(name: Name) -> Arc<Resource> {
    let fragment = key::Fragment { r#type: Some(key::fragment::Type::StringKey(name.to_string())) };
    let scope = ScopedRouteConfiguration {
        name: name.to_string(),
        route_configuration_name: name.to_string(),
        key: Some(Key { fragments: vec![fragment] }),
        ..Default::default()
    };
    Resource::new(name.clone(), scope.encode_to_vec(), vec![Id::new(Type::Routes, name)])
}

/// Like Envoy's match on a host, it is blind to case, a port and a trailing dot. CEL takes only
/// small patterns, which rules out `(?i)` and negated classes.
fn is_even(stride: usize, counted: &str) -> String {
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

/// A proxy has one subscription to all scopes, which its ports share.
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
        let layout =
            Layout { port: Port { transport: Transport::Http, number: 80 }, scopes: Some(256) };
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
