//! Objects in, snapshots and status out. It does no I/O, so the offline commands share it.

use crate::{
    ir::Changes,
    status::Board,
    store::{Batch, Change, Store},
    transform::{Graph, Registry, Settings},
    translate::Translator,
};

pub(crate) struct Model {
    store: Store,
    graph: Graph,
    pub translator: Translator,
    pub board: Board,
}

impl Model {
    pub fn new(registry: Registry, settings: Settings) -> Self {
        Self {
            store: Store::default(),
            board: Board::new(settings.controller.clone()),
            graph: Graph::new(registry, settings),
            translator: Translator::default(),
        }
    }

    /// Stores and transforms `batch`. Returns what changed among the objects, and in the IR.
    pub fn transform(&mut self, batch: Batch) -> (Vec<Change>, Changes) {
        let written = self.store.apply(batch);
        let mut output = self.graph.update(&self.store, &written);
        for Change { key, after, .. } in &written {
            match after {
                Some(entry) => self.board.set(entry.clone(), output.reports.remove(key)),
                None => drop(self.board.remove(key)),
            }
        }
        for (key, report) in output.reports {
            if let Some(entry) = self.store.get(&key) {
                self.board.set(entry.clone(), Some(report));
            }
        }
        (written, output.changes)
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
    pub fn apply(&mut self, batch: Batch, now: jiff::Timestamp) -> crate::snapshot::Fleets {
        let (_, changes) = self.transform(batch);
        self.translator.apply(&changes);
        self.board.settle(now);
        self.translator.publish().0.clone()
    }
}
