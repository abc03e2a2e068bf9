//! [`RouteTables`] holds the encoded virtual hosts of one port, and rebuilds the route tables
//! (RouteConfigurations) whose virtual hosts have changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    ir::{Host, Port},
    snapshot::{Resource, ResourceId, ResourceType},
    translate::route::{scope::RouteTableLayout, table, table::EncodedVirtualHost},
};

/// With this many virtual hosts, Envoy takes about 20 ms to load a route table.
const LARGE_TABLE: usize = 1000;
/// Wildcard virtual hosts are copied into every route table. Once the copies total this size, route
/// scopes cost more than they save.
const MAX_COPIED_BYTES: usize = 4 << 20;

/// The route tables of one port: one per route scope, or a single one without scopes.
pub(crate) struct RouteTables {
    port: Port,
    /// `None` while the port has no HTTP or HTTPS listener, and so no route table.
    layout: Option<RouteTableLayout>,
    /// The virtual hosts by the index of their route table. Wildcard hosts are under `None`.
    hosts: BTreeMap<Option<u16>, BTreeMap<Host, Box<EncodedVirtualHost>>>,
    /// The indices of the route tables to rebuild. `None` stands for all of them.
    stale: BTreeSet<Option<u16>>,
}

impl RouteTables {
    pub fn new(port: Port) -> Self {
        Self { port, layout: None, hosts: BTreeMap::new(), stale: BTreeSet::new() }
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.values().flat_map(BTreeMap::keys)
    }

    /// A note that recommends a different `routeScopes` value, if that would make updates cheaper.
    pub fn route_scopes_note(&self) -> Option<String> {
        let (count, port) = (self.layout?.indices().len(), self.port.number);
        let wildcards = self.hosts.get(&None).into_iter().flat_map(BTreeMap::values);
        let copied: usize = wildcards.map(|host| host.size()).sum();
        let max_scopes = (MAX_COPIED_BYTES / copied.max(1)).clamp(1, 1024);
        if count > max_scopes {
            return Some(format!(
                "The routes on port {port} that have no exact hostname are copied into each of its \
                 {count} route tables, {} MiB in all, and Envoy reloads every table when one of \
                 those routes changes: set routeScopes to at most {max_scopes} in the \
                 GatewayParameters",
                (copied * count) >> 20
            ));
        }
        let largest = self.hosts.range(Some(0)..).map(|(_, it)| it.len()).max()?;
        let better = (self.hosts().count() / 32).next_power_of_two().min(max_scopes);
        (largest >= LARGE_TABLE && better > count).then(|| {
            format!(
                "A route table of port {port} has {largest} hostnames, and Envoy reloads them all \
                 for each change: set routeScopes: {better} in the GatewayParameters"
            )
        })
    }

    /// Sets or removes the virtual host for `host`, and returns the previous one.
    pub fn put(
        &mut self,
        host: Host,
        encoded: Option<Box<EncodedVirtualHost>>,
    ) -> Option<Box<EncodedVirtualHost>> {
        let index = self.index_of(&host);
        let hosts = self.hosts.entry(index).or_default();
        let before = hosts.remove(&host);
        if before != encoded {
            self.stale.insert(index);
        }
        hosts.extend(encoded.map(|it| (host, it)));
        before
    }

    /// Redistributes the virtual hosts if `layout` has changed. Returns the removal of the old
    /// scopes and route tables, followed by the new scopes.
    pub fn set_layout(
        &mut self,
        layout: Option<RouteTableLayout>,
    ) -> Vec<(ResourceId, Option<Arc<Resource>>)> {
        let before = std::mem::replace(&mut self.layout, layout);
        if before == layout {
            return Vec::new();
        }
        for (host, encoded) in std::mem::take(&mut self.hosts).into_values().flatten() {
            self.put(host, Some(encoded));
        }
        self.stale.insert(None);
        let removed = before.into_iter().flat_map(RouteTableLayout::referenced_ids);
        let removed = removed.flat_map(|id| {
            [(ResourceId::new(ResourceType::Routes, id.name.clone()), None), (id, None)]
        });
        removed
            .chain(
                layout
                    .into_iter()
                    .flat_map(RouteTableLayout::scopes)
                    .map(|(id, it)| (id, Some(it))),
            )
            .collect()
    }

    /// Encodes the route tables that may have changed since the last call.
    pub fn rebuild(&mut self) -> Vec<(ResourceId, Option<Arc<Resource>>)> {
        let stale = std::mem::take(&mut self.stale);
        let Some(layout) = self.layout else { return Vec::new() };
        let indices = match stale.contains(&None) {
            true => Vec::from_iter(layout.indices()),
            false => stale.into_iter().flatten().collect(),
        };
        let tables = indices.into_iter().map(|index| {
            let hosts = [None, Some(index)].map(|it| self.hosts.get(&it)).into_iter().flatten();
            let table =
                table::route_table(layout, index, hosts.flat_map(BTreeMap::values).map(|it| &**it));
            (ResourceId::new(ResourceType::Routes, table.name.clone()), Some(table))
        });
        tables.collect()
    }

    fn index_of(&self, host: &Host) -> Option<u16> {
        self.layout.unwrap_or(RouteTableLayout { port: self.port, scopes: None }).index_of(host)
    }
}
