//! The dependency [`Graph`], which makes transformation incremental by recording what each run
//! read.
//!
//! A [`Node`] is either the transformer of one object or one [`Query`]. When an [`Input`] changes,
//! the nodes that read it run again. If a query's answer then differs, its own readers run again
//! too. Runs are pure, so in any order the result converges to that of a full rebuild.

use std::{
    any::{Any, TypeId},
    collections::BTreeSet,
    hash::{BuildHasher, Hash, Hasher},
    sync::{Arc, LazyLock},
};

use foldhash::{HashMap, HashMapExt};
use jiff::Timestamp;

use super::context::Query;
use crate::{
    ir::{Changes, Item},
    resource::{Key, Kind},
    shrink,
    status::{Interner, Report},
    store::{Change, ObjectStore},
    transform::{Context, Registry, Settings},
};

pub(in crate::transform) type NodeId = u64;
type Answer = Arc<dyn Any + Send + Sync>;

/// Something that a node can depend on: an object, an index lookup, a query, or a point in time.
/// There are many inputs per object, so each is packed into a `u64`, with its type in the top bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::transform) struct Input(u64);

impl Input {
    const NODE: u64 = 1 << 62;
    const TIME: u64 = 2 << 62;

    /// Only a hash of the key is kept. A collision only costs an unnecessary rerun.
    pub fn object(key: &Key) -> Self {
        Self(hash(key) % Self::NODE)
    }

    pub fn indexed(kind: Kind, key: &Key) -> Self {
        Self(hash(&(kind, key)) % Self::NODE)
    }

    pub fn indexed_policies(key: &Key) -> Self {
        Self(hash(&(true, key)) % Self::NODE)
    }

    pub fn time(at: Timestamp) -> Self {
        Self(Self::TIME + (at.as_nanosecond().max(0) as u128).div_ceil(1000) as u64)
    }

    fn node(id: NodeId) -> Self {
        Self(Self::NODE + id)
    }

    fn as_node(self) -> Option<NodeId> {
        (Self::NODE..Self::TIME).contains(&self.0).then(|| self.0 - Self::NODE)
    }

    fn as_time(self) -> Option<Timestamp> {
        let micros = self.0.checked_sub(Self::TIME)?;
        Some(Timestamp::from_microsecond(micros as i64).unwrap_or(Timestamp::MAX))
    }
}

fn hash(value: &impl Hash) -> u64 {
    static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    HASHER.hash_one(value)
}

/// The read-only state that all runs of one [`Graph::update`] share.
#[derive(Clone, Copy)]
pub(in crate::transform) struct PassState<'a> {
    pub store: &'a ObjectStore,
    pub settings: &'a Settings,
    pub now: Timestamp,
    pub registry: &'a Registry,
}

/// Keeps the IR and the status reports up to date with the object store, rerunning as little as possible.
pub(crate) struct Graph {
    registry: Registry,
    settings: Settings,
    nodes: Nodes,
}

/// The IR items that one [`Graph::update`] added and removed, and the reports that it recomputed.
pub(crate) struct Output {
    pub changes: Changes,
    pub reports: HashMap<Key, Arc<Report>>,
}

impl Graph {
    pub fn new(registry: Registry, settings: Settings) -> Self {
        Self { registry, settings, nodes: Nodes::default() }
    }

    #[cfg(test)]
    pub fn retained(&self) -> usize {
        self.nodes.ids.len() + self.nodes.nodes.len() + self.nodes.readers.len()
    }

    /// The next time at which a node must rerun even if no object changes.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.nodes.deadlines().next().map(|(at, _)| at)
    }

    /// Reruns the nodes affected by `changes`, and those whose deadline has passed. `store` must
    /// already contain the changes.
    pub fn update(&mut self, store: &ObjectStore, changes: &[Change], now: Timestamp) -> Output {
        let nodes = &mut self.nodes;
        let due: Vec<_> =
            nodes.deadlines().take_while(|(at, _)| *at <= now).map(|(_, id)| id).collect();
        nodes.dirty.extend(due);
        for change in changes.iter().filter(|change| change.affects_transformers()) {
            nodes.invalidate(Input::object(&change.key));
            let is_policy = self.registry.policy_types.contains_key(&change.key.kind);
            for key in change.index_keys() {
                nodes.invalidate(Input::indexed(change.key.kind, key));
                if is_policy {
                    nodes.invalidate(Input::indexed_policies(key));
                }
            }
            if self.registry.transformer(change.key.kind).is_some() {
                let id = nodes.find_or_add(Task::Object(change.key.clone()));
                match store.get(&change.key) {
                    Some(_) => drop(nodes.dirty.insert(id)),
                    None => nodes.remove(id),
                }
            }
        }

        let pass = PassState { store, settings: &self.settings, now, registry: &self.registry };
        while let Some(id) = nodes.dirty.pop_first() {
            nodes.run(id, pass);
        }
        while let Some(id) = nodes.maybe_unused.pop() {
            if nodes.readers_of(Input::node(id)).next().is_none() {
                nodes.remove(id);
            }
        }
        shrink::shrink_if_sparse(&mut nodes.ids);
        shrink::shrink_if_sparse(&mut nodes.nodes);
        nodes.maybe_unused.shrink_to(64);
        Output { changes: nodes.take_changes(), reports: std::mem::take(&mut nodes.reports) }
    }
}

/// What a node computes: the transformer of one object, or a query.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Task {
    Object(Key),
    Query(Arc<dyn AnyQuery>),
}

/// A task with the inputs and results of its last run.
struct Node {
    task: Task,
    answer: Option<Answer>,
    reads: Vec<Input>,
    items: Vec<Item>,
}

#[derive(Default)]
pub(in crate::transform) struct Nodes {
    ids: HashMap<Task, NodeId>,
    nodes: HashMap<NodeId, Box<Node>>,
    next_id: NodeId,
    readers: BTreeSet<(Input, NodeId)>,
    dirty: BTreeSet<NodeId>,
    /// Query nodes that have lost a reader. Those with no readers left are removed after the pass.
    maybe_unused: Vec<NodeId>,
    /// The items that each node rerun or removed in this pass had emitted before the pass.
    emitted_before: HashMap<NodeId, Vec<Item>>,
    reports: HashMap<Key, Arc<Report>>,
    interner: Interner<Report>,
}

impl Nodes {
    /// Records that `reader` depends on `input`.
    pub fn record(&mut self, reader: NodeId, input: Input) {
        if self.readers.insert((input, reader)) {
            self.node(reader).reads.push(input);
        }
    }

    /// Returns the answer to `query`, running it if it is dirty, and makes `reader` depend on it.
    pub fn query(&mut self, reader: NodeId, query: impl Query, pass: PassState<'_>) -> Answer {
        let id = self.find_or_add(Task::Query(Arc::new(query)));
        if self.dirty.remove(&id) {
            self.run(id, pass);
        }
        self.record(reader, Input::node(id));
        self.node(id).answer.clone().expect("no query asks itself")
    }

    fn node(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(&id).expect("ids are forgotten with their nodes")
    }

    fn find_or_add(&mut self, task: Task) -> NodeId {
        *self.ids.entry(task).or_insert_with_key(|task| {
            self.next_id += 1;
            let node = Node { task: task.clone(), answer: None, reads: vec![], items: vec![] };
            self.nodes.insert(self.next_id, Box::new(node));
            self.dirty.insert(self.next_id);
            self.next_id
        })
    }

    fn readers_of(&self, input: Input) -> impl Iterator<Item = NodeId> + '_ {
        self.readers.range((input, 0)..=(input, NodeId::MAX)).map(|&(_, reader)| reader)
    }

    fn deadlines(&self) -> impl Iterator<Item = (Timestamp, NodeId)> + '_ {
        let times = self.readers.range((Input(Input::TIME), 0)..);
        times.filter_map(|&(input, id)| Some((input.as_time()?, id)))
    }

    fn invalidate(&mut self, input: Input) {
        let readers: Vec<_> = self.readers_of(input).collect();
        self.dirty.extend(readers);
    }

    /// Clears a node's dependencies, and moves its emitted items to `emitted_before`.
    fn retract(&mut self, id: NodeId) {
        for input in std::mem::take(&mut self.node(id).reads) {
            self.readers.remove(&(input, id));
            self.maybe_unused.extend(input.as_node());
        }
        let items = std::mem::take(&mut self.node(id).items);
        self.emitted_before.entry(id).or_insert(items);
    }

    fn remove(&mut self, id: NodeId) {
        if let Some(task) = self.nodes.get(&id).map(|node| node.task.clone()) {
            self.retract(id);
            self.ids.remove(&task);
            self.nodes.remove(&id);
            self.dirty.remove(&id);
        }
    }

    fn run(&mut self, id: NodeId, pass: PassState<'_>) {
        self.retract(id);
        let Node { task, answer: before, .. } = self.node(id);
        let (task, before) = (task.clone(), before.clone());
        let mut cx =
            Context { pass, nodes: self, running: id, items: vec![], report: Report::default() };
        let new_answer = match &task {
            Task::Query(query) => query.answer_if_changed(&mut cx, before.as_ref()),
            Task::Object(key) => {
                let found = pass.registry.transformer(key.kind).zip(pass.store.get(key));
                found.into_iter().for_each(|(transform, entry)| transform(entry, &mut cx));
                None
            }
        };

        let Context { mut items, report, .. } = cx;
        items.shrink_to_fit();
        let node = self.node(id);
        node.items = items;
        node.reads.shrink_to_fit();
        let is_inert = node.reads.is_empty() && node.items.is_empty();
        if let Task::Object(key) = task {
            self.reports.insert(key, self.interner.intern(report));
            // The node read and emitted nothing, so it need not be kept: only a change to its own
            // object can affect it, and such a change creates the node again.
            if is_inert {
                self.remove(id);
            }
        }
        if new_answer.is_some() {
            self.node(id).answer = new_answer;
            self.invalidate(Input::node(id));
        }
    }

    /// Returns the net difference between the items emitted before and after this pass.
    fn take_changes(&mut self) -> Changes {
        // Allocated up front, because growing the map would hash whole routes again.
        let mut net_counts: HashMap<Item, isize> =
            HashMap::with_capacity(2 * self.emitted_before.len());
        for (id, before) in std::mem::take(&mut self.emitted_before) {
            let after = self.nodes.get(&id).into_iter().flat_map(|node| &node.items).cloned();
            after.for_each(|item| *net_counts.entry(item).or_default() += 1);
            before.into_iter().for_each(|item| *net_counts.entry(item).or_default() -= 1);
        }
        let mut changes = Changes::default();
        for (item, count) in net_counts {
            let list = if count > 0 { &mut changes.added } else { &mut changes.removed };
            list.extend(std::iter::repeat_n(item, count.unsigned_abs()));
        }
        changes
    }
}

/// A type-erased [`Query`], which can be a hash map key.
trait AnyQuery: Any + Send + Sync {
    fn answer_if_changed(&self, cx: &mut Context<'_>, before: Option<&Answer>) -> Option<Answer>;
    fn equals(&self, other: &dyn Any) -> bool;
    fn digest(&self) -> u64;
}

impl<Q: Query> AnyQuery for Q {
    fn answer_if_changed(&self, cx: &mut Context<'_>, before: Option<&Answer>) -> Option<Answer> {
        let answer = self.answer(cx);
        let is_equal = before.and_then(|before| before.downcast_ref()) == Some(&answer);
        (!is_equal).then(|| Arc::new(answer) as Answer)
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn digest(&self) -> u64 {
        hash(&(TypeId::of::<Q>(), self))
    }
}

impl PartialEq for dyn AnyQuery {
    fn eq(&self, other: &Self) -> bool {
        self.equals(other)
    }
}

impl Eq for dyn AnyQuery {}

impl Hash for dyn AnyQuery {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest());
    }
}
