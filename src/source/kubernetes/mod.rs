//! Reads objects from a cluster.

pub(crate) mod cache;
pub(crate) mod discovery;
pub(crate) mod retained_guards;
pub(crate) mod status_schema;
pub(crate) mod sync;
pub(crate) mod trim;
pub(crate) mod watch;

/// An error without the layers that say nothing.
pub(crate) fn words(error: &(dyn std::error::Error + 'static)) -> String {
    let mut cause = error;
    loop {
        match (cause.downcast_ref(), cause.source()) {
            (Some(kube::Error::Api(status)), _) => return status.message.clone(),
            (_, Some(deeper)) => cause = deeper,
            (_, None) => return cause.to_string(),
        }
    }
}
