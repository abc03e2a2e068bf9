//! What is to be served, as plain data that names no Kubernetes or Envoy type.
//!
//! Transformers emit [`Item`]s, and the translator consumes what changed among them. Items
//! refer to each other by name, so an endpoint or a certificate changes without its users.

mod backend;
mod host;
mod listener;
mod proxies;
mod regex;
mod route;

use std::sync::Arc;

pub(crate) use backend::*;
pub(crate) use host::*;
pub(crate) use listener::*;
pub(crate) use proxies::*;
pub(crate) use regex::Regex;
pub(crate) use route::*;

pub(crate) type Name = Arc<str>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Item {
    /// A fleet whose settings are broken. Its proxies keep what they have.
    Hold(Name),
    Proxies(Arc<Proxies>),
    Listener(Arc<Listener>),
    Route(Arc<Route>),
    Backend(Arc<Backend>),
    Endpoints(Arc<Endpoints>),
    Secret(Arc<Secret>),
}

/// The difference between two passes. An item that changed is in both lists, and one that
/// several objects emit is counted once for each.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    pub removed: Vec<Item>,
    pub added: Vec<Item>,
}

/// A short suffix that makes a readable name depend on all of `content`.
pub(crate) fn digest(content: &impl std::fmt::Debug) -> String {
    // `Debug` output is the same on every platform, which `Hash` is not.
    format!("{:012x}", xxhash_rust::xxh3::xxh3_64(format!("{content:?}").as_bytes()) >> 16)
}
