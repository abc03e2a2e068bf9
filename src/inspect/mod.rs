//! Answers for the operator. Each is a pure function of the model, so the offline commands and a
//! running server give the same.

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
    /// Each step, with whether it comes from another object than the one before.
    pub fn steps_by_object(&self) -> impl Iterator<Item = (&pb::Step, bool)> {
        self.steps.iter().scan("", |last, step| {
            Some((step, std::mem::replace(last, &step.object) != step.object))
        })
    }
}

pub(crate) mod pb {
    tonic::include_proto!("chancery.admin.v1");
}
