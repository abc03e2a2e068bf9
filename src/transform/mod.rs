//! Turns objects into the intermediate representation (IR), and computes their status in the same
//! pass.
//!
//! ```text
//! store ─► Transformer, one run per object ─► ir::Item, status::Report
//!              │ Context::query
//!              ▼
//!          Query, cached and shared between objects (a fleet's listeners, a certificate, ...)
//! ```
//!
//! A [`Transformer`] and a query are both pure functions of what they read through a [`Context`].
//! The [`Graph`] records those reads, and reruns only the functions whose inputs changed. Nothing
//! here does I/O, and the current time is an input like any other.
//!
//! [`engine`] runs the transformers. [`gateway`], [`route`], [`ingress`], [`api`] and [`edge`] have
//! the transformers of the built-in kinds, and [`custom`] has the API for third-party kinds. They
//! share [`backend`], [`credentials`], [`feature`], [`permission`] and [`policy`].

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

/// Process-wide settings that transformers can read, mostly from command-line flags.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// The `controllerName` of the GatewayClasses that this process handles.
    pub controller: Name,
    /// The Kubernetes namespace in which the proxies of merged Gateways run.
    pub namespace: Name,
    /// Whether an ExternalName Service in a cluster may be a backend.
    pub allows_external_names: bool,
    /// Whether a Backend in a cluster may have loopback and link-local addresses.
    pub allows_local_backends: bool,
    pub default_gateway_mode: DefaultGatewayMode,
    /// The addresses that this process listens on. None may be a backend, because a local proxy
    /// connects as the same OS user as Chancery and would be trusted.
    pub own_addresses: Vec<SocketAddr>,
    /// The management API's address, if the API requires passwords. It is the only one of
    /// `own_addresses` that the operator may put behind a Gateway.
    pub authenticated_api_address: Option<SocketAddr>,
    /// Whether Chancery runs the Envoys of all fleets on this machine, where they share its ports.
    pub runs_envoys: bool,
    /// The environment variables, all of which templates in files can read.
    pub environment: BTreeMap<String, String>,
    /// The names of the environment variables that templates from other sources can read too.
    pub shared_variables: Vec<String>,
}

/// When Chancery creates the Gateway `default/default` if no source defines it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum DefaultGatewayMode {
    /// Only while an API object (such as a RestApi) references no other Gateway.
    #[default]
    OnDemand,
    Always,
    Never,
}

/// Turns objects of one kind into proxy configuration. Register it with [`Registry::with`].
pub trait Transformer: Send + Sync + 'static {
    /// The `spec` of the kind.
    type Resource: Resource;

    /// Emits the configuration and status of `object` through `cx`.
    ///
    /// This runs again whenever the object changes, or anything that it read through `cx`
    /// changes. It must depend on nothing else: not on the time, a file or an earlier call.
    fn transform(&self, object: Object<'_, Self::Resource>, cx: &mut Context<'_>);
}
