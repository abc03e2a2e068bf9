//! Answers for the operator. Each is a pure function of the model, so the offline commands and a
//! running server give the same.

pub(crate) mod diff;
mod explain;
mod pending;
pub(crate) mod picture;
mod status;
mod words;

pub(crate) use explain::{Request, explain};
pub(crate) use pending::pending;
pub(crate) use status::{problems, proxies, status};

pub(crate) mod pb {
    tonic::include_proto!("chancery.admin.v1");
}
