//! The only door through which a transformer reads and writes.

use std::{any::Any, hash::Hash, sync::Arc};

use super::graph::{Input, NodeId, Nodes, World};
use crate::{
    ir::Item,
    resource::{Catalog, Entry, Key, Kind, Name, Object, Resource},
    status::Report,
    transform::{Settings, policy::AnyDialect},
};

/// A question whose answer several objects share. It is worked out once, kept while anyone
/// asks it, and its askers are redone only if the answer differs.
pub(crate) trait Query: Any + Eq + Hash + Send + Sync {
    type Answer: PartialEq + Send + Sync + 'static;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer;
}

/// What a [`Transformer`](super::Transformer) works with.
pub struct Context<'a> {
    pub(in crate::transform) world: World<'a>,
    pub(in crate::transform) nodes: &'a mut Nodes,
    pub(in crate::transform) running: NodeId,
    pub(in crate::transform) items: Vec<Item>,
    pub(in crate::transform) report: Report,
}

impl<'a> Context<'a> {
    pub(in crate::transform) fn settings(&self) -> &'a Settings {
        self.world.settings
    }

    pub(in crate::transform) fn catalog(&self) -> &'a Catalog {
        &self.world.registry.catalog
    }

    pub(in crate::transform) fn dialect(&self, policy: Kind) -> AnyDialect {
        self.world.registry.dialects[&policy]
    }

    /// The object with this key, valid or not.
    pub(in crate::transform) fn entry(&mut self, key: &Key) -> Option<&'a Entry> {
        self.nodes.record(self.running, Input::object(key));
        self.world.store.get(key).map(|entry| &**entry)
    }

    /// The object with this key, or a sentence on why there is none.
    pub(in crate::transform) fn get<T: Resource>(
        &mut self,
        key: &Key,
    ) -> Result<Object<'a, T>, String> {
        let entry = self.entry(key).ok_or_else(|| format!("{key} does not exist"))?;
        entry.typed().filter(|_| entry.sound).ok_or_else(|| format!("{key} is invalid"))
    }

    /// The objects filed under `key`, salvaged ones too, the most senior first.
    pub(in crate::transform) fn filed<T: Resource>(&mut self, key: &Key) -> Vec<Object<'a, T>> {
        self.nodes.record(self.running, Input::filed(T::KIND, key));
        let mut objects: Vec<_> =
            self.world.store.filed(T::KIND, key).filter_map(Entry::typed).collect();
        objects.sort_by_cached_key(|object| object.seniority());
        objects
    }

    /// The policies of all kinds that are filed under `key`.
    pub(in crate::transform) fn all_filed(&mut self, key: &Key) -> Vec<&'a Entry> {
        self.nodes.record(self.running, Input::all_filed(key));
        self.world.store.all_filed(key).collect()
    }

    /// The keys of the objects of `kind` that are filed under `key`.
    pub(in crate::transform) fn filed_keys(
        &mut self,
        kind: Kind,
        key: &Key,
    ) -> impl Iterator<Item = &'a Key> + use<'a> {
        self.nodes.record(self.running, Input::filed(kind, key));
        self.world.store.filed(kind, key).map(|entry| &entry.key)
    }

    pub(in crate::transform) fn has_passed(&mut self, time: jiff::Timestamp) -> bool {
        if self.world.now < time {
            self.nodes.record(self.running, Input::time(time));
        }
        time <= self.world.now
    }

    /// Keeps `text` out of whatever is shown of the configuration.
    pub(in crate::transform) fn conceal(&mut self, text: &Name) {
        self.emit(Item::Confidential(text.clone()));
    }

    pub(in crate::transform) fn ask<Q: Query>(&mut self, query: Q) -> Arc<Q::Answer> {
        let answer = self.nodes.ask(self.running, query, self.world);
        answer.downcast().expect("a query's node holds that query's answer")
    }

    pub(in crate::transform) fn emit(&mut self, item: Item) {
        self.items.push(item);
    }
}
