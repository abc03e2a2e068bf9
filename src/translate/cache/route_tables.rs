//! The virtual hosts of one port, and which of its tables they have changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    ir::{Host, Port},
    snapshot::{Id, Resource, Type},
    translate::route::{scope::Layout, table, table::EncodedHost},
};

/// From this many virtual hosts, Envoy takes some 20 ms to load a table.
const LARGE_TABLE: usize = 1000;
/// What all copies of the wildcards may come to, before scopes cost more than they save.
const MAX_COPIED_BYTES: usize = 4 << 20;

pub(crate) struct Tables {
    port: Port,
    /// Unset while the port takes no requests, and so has no table.
    layout: Option<Layout>,
    /// By the index of their table; the wildcards under `None`.
    hosts: BTreeMap<Option<u16>, BTreeMap<Host, Box<EncodedHost>>>,
    stale: BTreeSet<Option<u16>>,
}

impl Tables {
    pub fn new(port: Port) -> Self {
        Self { port, layout: None, hosts: BTreeMap::new(), stale: BTreeSet::new() }
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.values().flat_map(BTreeMap::keys)
    }

    /// Says so if another count of scopes would serve better.
    pub fn advice(&self) -> Option<String> {
        let (count, port) = (self.layout?.indices().len(), self.port.number);
        let wildcards = self.hosts.get(&None).into_iter().flat_map(BTreeMap::values);
        let copied: usize = wildcards.map(|host| host.size()).sum();
        let most = (MAX_COPIED_BYTES / copied.max(1)).clamp(1, 1024);
        if count > most {
            return Some(format!(
                "The routes of port {port} without an exact hostname are in each of its {count} \
                 tables, {} MiB in all, and Envoy reloads them all when one changes: set \
                 routeScopes to at most {most} in the GatewayParameters",
                (copied * count) >> 20
            ));
        }
        let largest = self.hosts.range(Some(0)..).map(|(_, it)| it.len()).max()?;
        let better = (self.hosts().count() / 32).next_power_of_two().min(most);
        (largest >= LARGE_TABLE && better > count).then(|| {
            format!(
                "A route table of port {port} has {largest} hostnames, and Envoy reloads them all \
                 for each change: set routeScopes: {better} in the GatewayParameters"
            )
        })
    }

    /// Returns the virtual host that it replaces.
    pub fn put(
        &mut self,
        host: Host,
        encoded: Option<Box<EncodedHost>>,
    ) -> Option<Box<EncodedHost>> {
        let index = self.index_of(&host);
        let hosts = self.hosts.entry(index).or_default();
        let before = hosts.remove(&host);
        if before != encoded {
            self.stale.insert(index);
        }
        hosts.extend(encoded.map(|it| (host, it)));
        before
    }

    /// Returns the scopes that come, and all that goes.
    pub fn arrange(&mut self, layout: Option<Layout>) -> Vec<(Id, Option<Arc<Resource>>)> {
        let before = std::mem::replace(&mut self.layout, layout);
        if before == layout {
            return Vec::new();
        }
        for (host, encoded) in std::mem::take(&mut self.hosts).into_values().flatten() {
            self.put(host, Some(encoded));
        }
        self.stale.insert(None);
        let gone = before.into_iter().flat_map(Layout::needs);
        let gone = gone.flat_map(|id| [(Id::new(Type::Routes, id.name.clone()), None), (id, None)]);
        gone.chain(layout.into_iter().flat_map(Layout::scopes).map(|(id, it)| (id, Some(it))))
            .collect()
    }

    /// The tables that may have changed since the last call.
    pub fn rebuild(&mut self) -> Vec<(Id, Option<Arc<Resource>>)> {
        let stale = std::mem::take(&mut self.stale);
        let Some(layout) = self.layout else { return Vec::new() };
        let indices = match stale.contains(&None) {
            true => Vec::from_iter(layout.indices()),
            false => stale.into_iter().flatten().collect(),
        };
        let tables = indices.into_iter().map(|index| {
            let hosts = [None, Some(index)].map(|it| self.hosts.get(&it)).into_iter().flatten();
            let table =
                table::table(layout, index, hosts.flat_map(BTreeMap::values).map(|it| &**it));
            (Id::new(Type::Routes, table.name.clone()), Some(table))
        });
        tables.collect()
    }

    fn index_of(&self, host: &Host) -> Option<u16> {
        self.layout.unwrap_or(Layout { port: self.port, scopes: None }).index_of(host)
    }
}
