//! [`Model`] turns objects into snapshots and status.
//!
//! It does no I/O, so the server's loop and the offline commands can both use it.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use crate::{
    ir::{Changes, Route},
    resource::{Catalog, Decoded, Entry, Origin, api},
    source::DryRunResult,
    status::{ProgrammedState, Refusal, StatusStore},
    store::{Batch, Change, ObjectStore},
    transform::{DefaultGatewayMode, Graph, Registry, Settings},
    translate::Translator,
};

/// The state of every stage: the object stored objects, the transformers, the translator and status.
pub(crate) struct Model {
    pub store: ObjectStore,
    pub catalog: Catalog,
    graph: Graph,
    /// The default Gateway that Chancery can supply, and the setting that says when to do so.
    implied_gateway: (DefaultGatewayMode, Arc<Entry>),
    /// The time of the last pass.
    now: Timestamp,
    pub translator: Translator,
    pub status_store: StatusStore,
}

impl Model {
    pub fn new(registry: Registry, settings: Settings) -> Self {
        let gateway = json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "Gateway",
            "metadata": { "name": api::default_gateway().name },
            "spec": {
                "gatewayClassName": "chancery",
                "listeners": [{ "name": "http", "protocol": "HTTP", "port": 8080, "allowedRoutes": { "namespaces": { "from": "All" } } }],
            },
        });
        let Decoded::Valid(gateway) = registry.catalog().decode(gateway, Origin::implied()) else {
            unreachable!("the implied Gateway is valid")
        };
        Self {
            store: ObjectStore::default(),
            catalog: registry.catalog(),
            implied_gateway: (settings.default_gateway_mode, Arc::new(gateway)),
            status_store: StatusStore::new(settings.controller.clone()),
            graph: Graph::new(registry, settings),
            now: Timestamp::MIN,
            translator: Translator::default(),
        }
    }

    /// Whether Chancery generated `route`, as it does the catch-all 404 behind all APIs, rather
    /// than a user defining it.
    pub fn is_built_in(&self, route: &Route) -> bool {
        self.store.get(&route.source).is_none()
    }

    /// When a pass is due even if no object changes.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.graph.next_deadline()
    }

    /// Stores and transforms `batch`. Returns the changes to the object stored objects and to the IR.
    pub fn transform(&mut self, batch: Batch, now: Timestamp) -> (Vec<Change>, Changes) {
        let mut written = self.store.apply(batch);
        written.extend(self.sync_implied_gateway());
        self.now = now;
        let mut output = self.graph.update(&self.store, &written, now);
        for Change { key, .. } in &written {
            match self.store.get(key) {
                Some(entry) => self.status_store.set(entry.clone(), output.reports.remove(key)),
                None => self.status_store.remove(key),
            }
        }
        for (key, report) in output.reports {
            if let Some(entry) = self.store.get(&key) {
                self.status_store.set(entry.clone(), Some(report));
            }
        }
        (written, output.changes)
    }

    /// Adds or removes the implied default Gateway as needed. A user's Gateway is left alone.
    fn sync_implied_gateway(&mut self) -> Vec<Change> {
        let (when, gateway) = &self.implied_gateway;
        let is_asked_for = || {
            api::API_KINDS
                .iter()
                .any(|kind| self.store.indexed(*kind, &gateway.key).next().is_some())
        };
        let is_wanted = *when == DefaultGatewayMode::Always
            || (*when == DefaultGatewayMode::OnDemand && is_asked_for());
        match self.store.get(&gateway.key) {
            None if is_wanted => {
                self.store.apply([(gateway.key.clone(), Some(gateway.clone()))].into())
            }
            Some(it) if it.is_implied() && !is_wanted => {
                self.store.apply([(gateway.key.clone(), None)].into())
            }
            _ => Vec::new(),
        }
    }

    /// Applies `entry`, collects the resulting reports, and restores the previous object.
    /// Transformers are pure, so restoring the object undoes every effect.
    pub fn dry_run(&mut self, entry: Arc<Entry>) -> DryRunResult {
        let (key, before) = (entry.key.clone(), self.store.get(&entry.key).cloned());
        let [tried, _] = [Some(entry), before.clone()].map(|entry| {
            // Delete first, so that the object store does not keep one version as the last good version
            // of the other.
            let written = [None, entry].map(|it| self.store.apply([(key.clone(), it)].into()));
            self.graph
                .update(&self.store, &Vec::from_iter(written.into_iter().flatten()), self.now)
                .reports
        });
        DryRunResult { reports: tried, existing: before }
    }

    /// Counts the entries in all stages, to detect leaks. With no objects, it must be zero.
    #[cfg(test)]
    pub fn retained(&self) -> usize {
        self.store.retained()
            + self.graph.retained()
            + self.translator.retained()
            + self.status_store.retained()
    }

    /// Transforms and translates `batch` and computes status, for callers without proxies.
    pub fn apply(&mut self, batch: Batch, now: Timestamp) -> crate::snapshot::FleetSnapshots {
        let (_, changes) = self.transform(batch, now);
        self.translator.apply(&changes);
        let (fleets, changed) = self.translator.publish();
        let fleets = fleets.clone();
        for fleet in changed {
            let mut violations = self.translator.violations(&fleet);
            for listener in self.translator.listeners(&fleet) {
                let cause = violations.listeners.remove(&listener.slot);
                let state = cause.map(|it| ProgrammedState::Failed(Refusal::new("Invalid", it)));
                self.status_store.set_programmed_state(&listener.slot, &listener.source, state);
            }
            self.status_store.set_rejected_objects(&fleet, violations.objects);
        }
        self.status_store.recompute(now);
        fleets
    }
}
