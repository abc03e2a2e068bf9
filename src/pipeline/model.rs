//! Objects in, snapshots and status out. It does no I/O, so the offline commands share it.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use crate::{
    ir::{Changes, Route},
    resource::{Catalog, Decoded, Entry, Origin, api},
    source::Rehearsal,
    status::{Board, Refusal, Verdict},
    store::{Batch, Change, Store},
    transform::{Graph, Implied, Registry, Settings},
    translate::Translator,
};

pub(crate) struct Model {
    pub store: Store,
    pub catalog: Catalog,
    graph: Graph,
    implied: (Implied, Arc<Entry>),
    /// The time of the last pass.
    now: Timestamp,
    pub translator: Translator,
    pub board: Board,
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
            store: Store::default(),
            catalog: registry.catalog(),
            implied: (settings.implied_gateway, Arc::new(gateway)),
            board: Board::new(settings.controller.clone()),
            graph: Graph::new(registry, settings),
            now: Timestamp::MIN,
            translator: Translator::default(),
        }
    }

    /// Whether a route is one of ours, such as the 404 behind all APIs, rather than a user's.
    pub fn is_built_in(&self, route: &Route) -> bool {
        self.store.get(&route.source).is_none()
    }

    /// When a pass is due even if no object changes.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.graph.next_deadline()
    }

    /// Stores and transforms `batch`. Returns what changed among the objects, and in the IR.
    pub fn transform(&mut self, batch: Batch, now: Timestamp) -> (Vec<Change>, Changes) {
        let mut written = self.store.apply(batch);
        written.extend(self.imply());
        self.now = now;
        let mut output = self.graph.update(&self.store, &written, now);
        for Change { key, .. } in &written {
            match self.store.get(key) {
                Some(entry) => self.board.set(entry.clone(), output.reports.remove(key)),
                None => self.board.remove(key),
            }
        }
        for (key, report) in output.reports {
            if let Some(entry) = self.store.get(&key) {
                self.board.set(entry.clone(), Some(report));
            }
        }
        (written, output.changes)
    }

    fn imply(&mut self) -> Vec<Change> {
        let (when, gateway) = &self.implied;
        let is_asked_for = || {
            api::SERVING.iter().any(|kind| self.store.filed(*kind, &gateway.key).next().is_some())
        };
        let is_wanted = *when == Implied::Always || (*when == Implied::OnDemand && is_asked_for());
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

    /// Nothing stays changed: transformers are pure, so to take it back undoes all that it did.
    pub fn rehearse(&mut self, entry: Arc<Entry>) -> Rehearsal {
        let (key, before) = (entry.key.clone(), self.store.get(&entry.key).cloned());
        let [tried, _] = [Some(entry), before.clone()].map(|entry| {
            // Taken out first, so that the one is not kept as the other's last good version.
            let written = [None, entry].map(|it| self.store.apply([(key.clone(), it)].into()));
            self.graph
                .update(&self.store, &Vec::from_iter(written.into_iter().flatten()), self.now)
                .reports
        });
        Rehearsal { reports: tried, holder: before }
    }

    /// How many things the stages hold. With no objects, it must be none.
    #[cfg(test)]
    pub fn retained(&self) -> usize {
        self.store.retained()
            + self.graph.retained()
            + self.translator.retained()
            + self.board.retained()
    }

    /// Takes `batch` all the way, for a caller that has no proxies to hear from.
    pub fn apply(&mut self, batch: Batch, now: Timestamp) -> crate::snapshot::Fleets {
        let (_, changes) = self.transform(batch, now);
        self.translator.apply(&changes);
        let (fleets, changed) = self.translator.publish();
        let fleets = fleets.clone();
        for fleet in changed {
            let mut violations = self.translator.violations(&fleet);
            for listener in self.translator.listeners(&fleet) {
                let cause = violations.listeners.remove(&listener.slot);
                let verdict = cause.map(|it| Verdict::Failed(Refusal::new("Invalid", it)));
                self.board.set_verdict(&listener.slot, &listener.source, verdict);
            }
            self.board.set_refused_objects(&fleet, violations.objects);
        }
        self.board.settle(now);
        fleets
    }
}
