//! Sources of objects. Each feeds the [`Inbox`], says when it has listed everything, and may take
//! an [`Outcome`] back.

pub(crate) mod domains;
pub(crate) mod file;
mod inbox;
pub(crate) mod kubernetes;
pub(crate) mod management;
mod yaml;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use imbl::OrdMap;
pub(crate) use inbox::{Feed, Inbox};
use tokio::sync::oneshot;

use crate::{
    ir::{CertificateOrder, Changes, Item, Proxies},
    resource::{
        Entry, Key, Kind, Name, Problem,
        edge::Record,
        observed::{LastGoodKeyPair, LastGoodParameters},
    },
    status::{Report, Rows},
    store::Batch,
};

/// What a provider has to say.
#[derive(Default)]
pub(crate) struct Update {
    pub objects: Batch,
    pub survey: Survey,
    pub questions: Vec<Question>,
}

/// It is answered after all that was put in before it has been published.
pub(crate) enum Question {
    /// What would this object change?
    Rehearse(Arc<Entry>, oneshot::Sender<Rehearsal>),
    /// Have the connected proxies taken it? One that takes long is not waited for.
    Delivered(oneshot::Sender<()>),
}

pub(crate) struct Rehearsal {
    /// The reports that would be redone, the object's own among them.
    pub reports: foldhash::HashMap<Key, Arc<Report>>,
    /// Whatever has its key now.
    pub holder: Option<Arc<Entry>>,
}

/// The state of a source as a whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Survey {
    /// Whether every object has been delivered. Nothing may be served before.
    pub is_listed: bool,
    /// Mistakes that belong to no single object.
    pub problems: Vec<Problem>,
    /// Why a policy may exist that has not been delivered, as a clause.
    pub unread_guards: Option<String>,
    /// The kinds whose objects may have changed in the cluster unseen.
    pub outdated_kinds: Vec<Kind>,
    /// The files and folders whose last good objects stay, since they cannot be read in full.
    pub outdated_paths: Vec<PathBuf>,
    /// How many objects of each kind are none of our business.
    pub passed_over: BTreeMap<String, u64>,
}

/// What has come of all sources' objects.
#[derive(Clone, Default)]
pub(crate) struct Outcome {
    pub rows: Rows,
    pub wanted: Wanted,
}

/// What has to exist or be done outside the pipeline.
#[derive(Clone, Default)]
pub(crate) struct Wanted {
    /// By namespace and name, each with how many objects ask for it.
    pub proxies: OrdMap<(Name, Name), (Arc<Proxies>, usize)>,
    /// By namespace, name and label.
    pub certificates: OrdMap<(Name, Name, Name), Arc<CertificateOrder>>,
    pub records: OrdMap<Key, Record>,
    pub parameters: OrdMap<Key, LastGoodParameters>,
    pub key_pairs: OrdMap<Key, LastGoodKeyPair>,
    pub checks: domains::Checks,
    /// How many of those the first snapshot should wait for.
    pub awaited: usize,
}

impl Wanted {
    pub fn apply(&mut self, changes: &Changes) {
        fn set<K: Ord + Clone, V: Clone>(map: &mut OrdMap<K, V>, key: K, value: &V, step: isize) {
            if step > 0 {
                map.insert(key, value.clone())
            } else {
                map.remove(&key)
            };
        }
        for (items, step) in [(&changes.removed, -1), (&changes.added, 1)] {
            for item in items {
                match item {
                    Item::Proxies(it) => {
                        let place = (it.namespace.clone(), it.name.clone());
                        let count = self.proxies.remove(&place).map_or(0, |(_, count)| count);
                        let count = count.saturating_add_signed(step);
                        self.proxies.extend((count > 0).then(|| (place, (it.clone(), count))));
                    }
                    Item::Certificate(it) => set(
                        &mut self.certificates,
                        (it.namespace.clone(), it.name.clone(), it.label.clone()),
                        it,
                        step,
                    ),
                    Item::Parameters(it) => set(&mut self.parameters, it.0.clone(), &it.1, step),
                    Item::KeyPair(it) => set(&mut self.key_pairs, it.0.clone(), &it.1, step),
                    Item::Record(it) => set(&mut self.records, it.0.clone(), &it.1, step),
                    Item::DomainCheck(it, is_awaited) => {
                        set(&mut self.checks, it.source.clone(), it, step);
                        self.awaited =
                            self.awaited.saturating_add_signed(step * isize::from(*is_awaited));
                    }
                    _ => {}
                }
            }
        }
    }
}

/// The keys whose values differ between two versions of a map.
pub(crate) fn changed<'m, K: Ord, V: PartialEq>(
    before: &'m OrdMap<K, V>,
    after: &'m OrdMap<K, V>,
) -> impl Iterator<Item = &'m K> {
    use imbl::ordmap::DiffItem::{Add, Remove, Update};
    before.diff(after).map(|(Add(key, _) | Update { new: (key, _), .. } | Remove(key, _))| key)
}
