//! An Envoy control plane for Gateway API.
//!
//! ```text
//! files ─► store ─► transform ─► ir ─► translate ─► snapshot ─► xds ◄─► Envoy
//!                       │                                        │ ACK, NACK
//!                       └──────────────► status ◄────────────────┘
//! ```
//!
//! The `chancery` binary is [`run`] with [`Registry::standard`]. To build one that reads a kind
//! of your own, implement [`Resource`] for its `spec`, write a [`Transformer`] for it, and add
//! that with [`Registry::with`]. `examples/custom_kind.rs` does so, and `docs/custom-kinds.md`
//! says what else a transformer can do.

mod admin;
mod cli;
mod inspect;
mod ir;
mod local_users;
mod management;
mod metrics;
mod names;
mod pipeline;
mod reconcile;
mod resource;
mod shrink;
mod snapshot;
mod source;
mod status;
mod store;
mod transform;
mod translate;
mod xds;

pub use cli::run;
pub use resource::{
    Key, Kind, Object, Resource,
    chancery::TrafficSettings,
    field::Hostname,
    gateway_api::{BackendRef, ParentRef},
    kubernetes::ConfigMap,
};
pub use transform::{Context, HttpRule, Redirect, Registry, TcpRule, Transformer};
