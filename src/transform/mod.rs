//! Lowers objects into the IR, and reports on them in the same pass.
//!
//! ```text
//! store ─► Transformer, one run per object ─► ir::Item, status::Report
//!              │ asks
//!              ▼
//!          Query, one run per question, shared (a fleet's listeners, a certificate, ...)
//! ```
//!
//! Both are pure functions of what they read through a [`Context`]. The [`Graph`] records those
//! reads and redoes only the runs whose input changed. Nothing here does I/O, and the time is
//! an input like any other.

mod api;
mod backend;
mod credentials;
mod custom;
mod edge;
mod engine;
mod feature;
mod gateway;
mod ingress;
mod permission;
mod policy;
mod route;

use std::{collections::BTreeMap, net::SocketAddr};

pub(crate) use credentials::usable_pair;
pub use custom::{HttpRule, Redirect, TcpRule};
pub(crate) use engine::graph::Graph;
pub use engine::{context::Context, registry::Registry};

use crate::resource::{Name, Object, Resource};

/// What the operator has decided for the whole process.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub controller: Name,
    /// Where the proxies of merged Gateways run, in a cluster.
    pub namespace: Name,
    /// Whether an ExternalName Service in a cluster may be a backend.
    pub allows_external_names: bool,
    /// Whether a Backend in a cluster may have loopback and link-local addresses.
    pub allows_local_backends: bool,
    pub implied_gateway: Implied,
    /// What this process listens on. A proxy calls as our own user, so none of it may be a backend.
    pub own_addresses: Vec<SocketAddr>,
    /// The one among them that asks for passwords, and that the operator may put behind a Gateway.
    pub api_with_users: Option<SocketAddr>,
    /// Whether all fleets' proxies are on this machine, and so share its ports.
    pub runs_envoys: bool,
    /// The environment, which templates in files can read.
    pub environment: BTreeMap<String, String>,
    /// The variables that templates from other sources can read too.
    pub shared_variables: Vec<String>,
}

/// When the Gateway `default/default` exists although no source has it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Implied {
    /// While an API names no other.
    #[default]
    OnDemand,
    Always,
    Never,
}

/// Lowers objects of one kind. Register it with [`Registry::with`].
pub trait Transformer: Send + Sync + 'static {
    /// The `spec` of the kind.
    type Resource: Resource;

    /// States what `object` stands for.
    ///
    /// This runs again whenever the object changes, or anything that it reached through `cx`
    /// does. It must depend on nothing else: not on the time, a file or an earlier call.
    fn transform(&self, object: Object<'_, Self::Resource>, cx: &mut Context<'_>);
}
