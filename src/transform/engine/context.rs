//! [`Context`], through which a transformer does all of its reads and writes, and [`Query`], a
//! cached computation that transformers share.
//!
//! Every read is recorded as a dependency in the [`Graph`](super::graph::Graph).

use std::{any::Any, hash::Hash, sync::Arc};

use super::graph::{Input, NodeId, Nodes, PassState};
use crate::{
    ir::Item,
    resource::{Catalog, Entry, Key, Kind, Name, Object, Resource},
    status::Report,
    transform::{Settings, policy::AnyPolicyType},
};

/// A computation whose result several objects share. The answer is computed once, and cached as
/// long as any transformer or query uses it. Those users are rerun only if the answer changes.
pub(crate) trait Query: Any + Eq + Hash + Send + Sync {
    type Answer: PartialEq + Send + Sync + 'static;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer;
}

/// Lets a [`Transformer`](crate::Transformer) read other objects, and emit configuration and
/// status.
pub struct Context<'a> {
    pub(in crate::transform) pass: PassState<'a>,
    pub(in crate::transform) nodes: &'a mut Nodes,
    /// The graph node of the transformer or query that is running.
    pub(in crate::transform) running: NodeId,
    pub(in crate::transform) items: Vec<Item>,
    pub(in crate::transform) report: Report,
}

impl<'a> Context<'a> {
    pub(in crate::transform) fn settings(&self) -> &'a Settings {
        self.pass.settings
    }

    pub(in crate::transform) fn catalog(&self) -> &'a Catalog {
        &self.pass.registry.catalog
    }

    pub(in crate::transform) fn policy_type(&self, policy: Kind) -> AnyPolicyType {
        self.pass.registry.policy_types[&policy]
    }

    /// Returns the object with this key, whether or not it is valid.
    pub(in crate::transform) fn entry(&mut self, key: &Key) -> Option<&'a Entry> {
        self.nodes.record(self.running, Input::object(key));
        self.pass.store.get(key).map(|entry| &**entry)
    }

    /// Returns the object with this key, or an error message if it is missing or invalid.
    pub(in crate::transform) fn get<T: Resource>(
        &mut self,
        key: &Key,
    ) -> Result<Object<'a, T>, String> {
        let entry = self.entry(key).ok_or_else(|| format!("{key} does not exist"))?;
        entry.typed().filter(|_| entry.has_valid_spec).ok_or_else(|| format!("{key} is invalid"))
    }

    /// Returns the objects indexed under `key`, oldest first. This includes invalid objects whose
    /// spec could be read in part.
    pub(in crate::transform) fn indexed<T: Resource>(&mut self, key: &Key) -> Vec<Object<'a, T>> {
        self.nodes.record(self.running, Input::indexed(T::KIND, key));
        let mut objects: Vec<_> =
            self.pass.store.indexed(T::KIND, key).filter_map(Entry::typed).collect();
        objects.sort_by_cached_key(|object| object.creation_order());
        objects
    }

    /// Returns the policies of all kinds that are indexed under `key`.
    pub(in crate::transform) fn indexed_policies(&mut self, key: &Key) -> Vec<&'a Entry> {
        self.nodes.record(self.running, Input::indexed_policies(key));
        self.pass.store.all_indexed(key).collect()
    }

    /// Returns the keys of the objects of `kind` that are indexed under `key`.
    pub(in crate::transform) fn indexed_keys(
        &mut self,
        kind: Kind,
        key: &Key,
    ) -> impl Iterator<Item = &'a Key> + use<'a> {
        self.nodes.record(self.running, Input::indexed(kind, key));
        self.pass.store.indexed(kind, key).map(|entry| &entry.key)
    }

    /// Whether `time` has been reached. If not, the caller is rerun at that time.
    pub(in crate::transform) fn has_passed(&mut self, time: jiff::Timestamp) -> bool {
        if self.pass.now < time {
            self.nodes.record(self.running, Input::time(time));
        }
        time <= self.pass.now
    }

    /// Marks `text` as confidential, so that it is redacted wherever the configuration is shown.
    pub(in crate::transform) fn mark_confidential(&mut self, text: &Name) {
        self.emit(Item::Confidential(text.clone()));
    }

    /// Returns the answer to `query`, from the cache if it is there.
    pub(in crate::transform) fn query<Q: Query>(&mut self, query: Q) -> Arc<Q::Answer> {
        let answer = self.nodes.query(self.running, query, self.pass);
        answer.downcast().expect("a query's node holds that query's answer")
    }

    pub(in crate::transform) fn emit(&mut self, item: Item) {
        self.items.push(item);
    }
}
