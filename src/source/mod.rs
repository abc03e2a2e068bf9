//! Sources of objects. Each feeds the [`Inbox`], says when it has listed everything, and may take
//! an [`Outcome`] back.

pub(crate) mod database;
pub(crate) mod file;
pub(crate) mod kubernetes;
mod queue;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

pub(crate) use queue::{Feed, Inbox};
use tokio::sync::oneshot;

use crate::{
    resource::{Entry, Key, Kind, Problem},
    status::Report,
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
