//! The intermediate representation (IR): what to serve, as plain data that uses no Kubernetes or
//! Envoy types.
//!
//! Transformers emit [`Item`]s, and `translate` consumes the [`Changes`] to them. Items reference
//! each other by name, so endpoints or a certificate can change without changing the items that
//! use them.
//!
//! A [`Listener`] owns a [`ListenerSlot`]: a hostname on a port of a fleet. A [`Route`] attaches
//! to a slot and has [`Rule`]s. A rule has [`Match`]es, [`Feature`]s such as a [`RateLimit`], and
//! [`WeightedAction`]s that usually forward to a [`Backend`], which has [`Endpoints`].
//!
//! The items in `infrastructure` and `edge` that describe objects to provision and domains to
//! check go to `reconcile` instead of Envoy.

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

/// A string that is cheap to clone.
pub(crate) type Name = Arc<str>;

/// One unit of a transformer's output.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Item {
    /// Stops updates to a fleet whose settings are invalid. Its proxies keep their configuration.
    HoldFleet(Name),
    ProxyInfrastructure(Arc<ProxyInfrastructure>),
    Listener(Arc<Listener>),
    Route(Arc<Route>),
    Backend(Arc<Backend>),
    Endpoints(Arc<Endpoints>),
    Secret(Arc<Secret>),
    /// Secret text that occurs in other items and must be redacted from all output.
    Confidential(Name),
    /// A domain check, and whether the first snapshot should wait for its result.
    DomainCheck(Arc<DomainCheck>, bool),
    Certificate(Arc<DesiredCertificate>),
    /// The parameters in effect, to be saved under this key in case they later become invalid.
    LastGoodParameters(Arc<(crate::resource::Key, crate::resource::observed::LastGoodParameters)>),
    /// A key pair that is served instead of the one in its Secret, to be saved across a restart.
    LastGoodKeyPair(Arc<(crate::resource::Key, crate::resource::observed::LastGoodKeyPair)>),
    /// The history of an object that has no status to hold it, to be saved in the database.
    EdgeHistory(Arc<(crate::resource::Key, crate::resource::edge::EdgeHistory)>),
}

/// The difference between two passes of the pipeline. A changed item is in both lists. An item
/// that several objects emit is listed once for each of them.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    pub removed: Vec<Item>,
    pub added: Vec<Item>,
}

/// Replaces every occurrence of a `confidential` string in `text` with `[redacted]`.
pub(crate) fn redact(text: &str, confidential: &[Name]) -> String {
    let mut found: Vec<_> =
        confidential.iter().filter(|it| !it.is_empty() && text.contains(&***it)).collect();
    // Replace the longest first, because one secret may contain another.
    found.sort_by_key(|it| std::cmp::Reverse(it.len()));
    found.iter().fold(text.into(), |text, it| text.replace(&***it, "[redacted]"))
}
