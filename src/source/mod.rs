//! The sources from which Chancery reads objects: files, Kubernetes and the management API's
//! database.
//!
//! Each source has an [`UpdateSender`], through which it sends changed objects and its
//! [`SourceStatus`] to the one [`UpdateQueue`]. The pipeline receives the changes of all sources
//! from that queue, merged into a [`SourceUpdate`]. The opposite direction, writing to the cluster
//! and to the database, is in [`crate::reconcile`].

pub(crate) mod database;
pub(crate) mod file;
pub(crate) mod kubernetes;
mod queue;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

pub(crate) use queue::{UpdateQueue, UpdateSender};
use tokio::sync::oneshot;

use crate::{
    resource::{Entry, Key, Kind, Problem},
    status::Report,
    store::Batch,
};

/// The changes that the sources have sent since the pipeline last read the queue.
#[derive(Default)]
pub(crate) struct SourceUpdate {
    pub objects: Batch,
    pub source_status: SourceStatus,
    pub requests: Vec<SourceRequest>,
}

/// A request from a source to the pipeline. The pipeline replies only after it has published every
/// change that was queued before the request.
pub(crate) enum SourceRequest {
    /// Computes what this object would change, without applying it.
    DryRun(Arc<Entry>, oneshot::Sender<DryRunResult>),
    /// Waits until the connected proxies have ACKed or NACKed the published configuration. The
    /// wait has a timeout, so a slow proxy cannot block the caller.
    AwaitDelivery(oneshot::Sender<()>),
}

/// The reply to [`SourceRequest::DryRun`].
pub(crate) struct DryRunResult {
    /// The status reports that the object would cause to be recomputed, including its own.
    pub reports: foldhash::HashMap<Key, Arc<Report>>,
    /// The object that currently has the same key, if there is one.
    pub existing: Option<Arc<Entry>>,
}

/// The state of a source as a whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SourceStatus {
    /// Whether the source has sent its complete initial set of objects. Nothing may be served
    /// until then.
    pub is_synced: bool,
    /// Errors and warnings that belong to no single object.
    pub problems: Vec<Problem>,
    /// Set while a guard policy may exist that the source has not sent. The text gives the reason,
    /// as a clause for use in a longer message, such as "policy.yaml cannot be read".
    pub unread_guards_reason: Option<String>,
    /// The kinds whose watch has failed, so that their objects may be out of date.
    pub stale_kinds: Vec<Kind>,
    /// The files and folders that cannot be read completely. Their last good objects stay in use.
    pub stale_paths: Vec<PathBuf>,
    /// How many objects were ignored because Chancery does not handle their kind, by kind.
    pub ignored_kinds: BTreeMap<String, u64>,
}
