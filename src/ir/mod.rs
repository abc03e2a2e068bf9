//! What is to be served, as plain data that names no Kubernetes or Envoy type.
//!
//! Transformers emit [`Item`]s, and the translator consumes what changed among them. Items
//! refer to each other by name, so an endpoint or a certificate changes without its users.

mod backend;
mod edge;
mod feature;
mod host;
mod infrastructure;
mod listener;
mod matches;
pub(crate) mod phrases;
mod redirect;
pub(crate) mod regex;
mod route;
mod settings;

use std::sync::Arc;

pub(crate) use backend::*;
pub(crate) use edge::*;
pub(crate) use feature::*;
pub(crate) use host::*;
pub(crate) use infrastructure::*;
pub(crate) use listener::*;
pub(crate) use matches::*;
pub(crate) use redirect::*;
pub(crate) use regex::Regex;
pub(crate) use route::*;
pub(crate) use settings::*;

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
    /// Text in other items that must not be shown.
    Confidential(Name),
    /// With whether the first snapshot should wait for its result.
    DomainCheck(Arc<DomainCheck>, bool),
    Certificate(Arc<CertificateOrder>),
    /// The parameters that are in force, to be remembered under this key in case they go bad.
    Parameters(Arc<(crate::resource::Key, crate::resource::observed::LastGoodParameters)>),
    /// A pair that is served in place of its Secret's, to be remembered across a restart.
    KeyPair(Arc<(crate::resource::Key, crate::resource::observed::LastGoodKeyPair)>),
    /// What the store is to record of an object that has no status to keep it in.
    Record(Arc<(crate::resource::Key, crate::resource::edge::Record)>),
}

/// The difference between two passes. An item that changed is in both lists, and one that
/// several objects emit is counted once for each.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    pub removed: Vec<Item>,
    pub added: Vec<Item>,
}

/// `text` without any of `confidential`.
pub(crate) fn redact(text: &str, confidential: &[Name]) -> String {
    let mut found: Vec<_> =
        confidential.iter().filter(|it| !it.is_empty() && text.contains(&***it)).collect();
    // One may be a part of another.
    found.sort_by_key(|it| std::cmp::Reverse(it.len()));
    found.iter().fold(text.into(), |text, it| text.replace(&***it, "[redacted]"))
}
