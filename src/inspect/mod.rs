//! Read-only reports for operators: what `chancery status`, `explain`, `diff`, `wait` and the
//! status page show.
//!
//! - [`status()`] lists the status of objects, and [`proxies`] that of connected proxies.
//! - [`explain()`] predicts how Envoy routes a request.
//! - [`diff`] compares two configurations.
//! - [`pending()`] lists the reasons why objects are not live yet.
//! - [`topology`] builds the tree of Gateways for the status page.
//! - [`describe`] formats the IR as text for all of them.
//!
//! Each report is a pure function of the model, so the offline commands and a running server give
//! the same result.

pub(crate) mod describe;
pub(crate) mod diff;
mod explain;
mod pending;
mod status;
pub(crate) mod topology;

pub(crate) use explain::{Request, explain};
pub(crate) use pending::pending;
pub(crate) use status::{problems, proxies, status};

impl pb::Explanation {
    /// Iterates over the steps, each with whether its object differs from the previous step's.
    pub fn steps_by_object(&self) -> impl Iterator<Item = (&pb::Step, bool)> {
        self.steps.iter().scan("", |last, step| {
            Some((step, std::mem::replace(last, &step.object) != step.object))
        })
    }
}

/// The types generated from `proto/chancery/admin/v1/admin.proto`.
pub(crate) mod pb {
    tonic::include_proto!("chancery.admin.v1");
}
