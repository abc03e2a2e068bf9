//! Reads objects from a Kubernetes cluster.
//!
//! - [`discovery`] finds out which kinds the cluster serves, and starts a [`watch`] for each.
//! - [`cache`] holds the watched objects, after [`trim`] has dropped the fields that are not used.
//! - [`sync`] holds changes back from the pipeline until the watches have completed their lists.
//! - [`retained_guards`] keeps a guard in effect if it was deleted with its namespace or its CRD.
//! - [`status_schema`] prunes a status to what its CRD allows.
//!
//! [`crate::reconcile::kubernetes`] starts these parts, and does all writing to the cluster.

pub(crate) mod cache;
pub(crate) mod discovery;
pub(crate) mod retained_guards;
pub(crate) mod status_schema;
pub(crate) mod sync;
pub(crate) mod trim;
pub(crate) mod watch;

/// The most specific message in an error chain: the API server's message, or else the root cause.
pub(crate) fn error_detail(error: &(dyn std::error::Error + 'static)) -> String {
    let mut cause = error;
    loop {
        match (cause.downcast_ref(), cause.source()) {
            (Some(kube::Error::Api(status)), _) => return status.message.clone(),
            (_, Some(deeper)) => cause = deeper,
            (_, None) => return cause.to_string(),
        }
    }
}
