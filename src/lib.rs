//! An Envoy control plane for Gateway API.
//!
//! ```text
//! files ─► store ─► transform ─► ir ─► translate ─► snapshot ─► xds ◄─► Envoy
//!                       │                                        │ ACK, NACK
//!                       └──────────────► status ◄────────────────┘
//! ```
//!
//! Each stage is a private module:
//!
//! | Module | Job |
//! |---|---|
//! | `source` | Reads objects from files, Kubernetes and the management API (`management`) |
//! | `resource` | Parses and validates each kind of object |
//! | `store` | Holds the current objects in memory and reports which of them changed |
//! | `transform` | Resolves references, attaches routes and policies, and emits IR and status |
//! | `ir` | The intermediate representation: listeners, routes and backends as plain data |
//! | `translate` | Turns the IR into Envoy resources |
//! | `snapshot` | The encoded xDS resources of each fleet |
//! | `xds` | Serves snapshots to proxies and tracks their ACKs and NACKs |
//! | `status` | Holds the conditions of each object |
//! | `pipeline` | The loop that runs these stages for each batch of changes |
//! | `reconcile` | Acts on the results: writes status, provisions proxies and checks domains |
//! | `inspect`, `admin`, `cli` | `explain` and `diff`, the admin server, and the command line |
//!
//! To follow one feature through all stages, start with the rate limit in `transform::policy`.
//!
//! The `chancery` binary is [`run`] with [`Registry::standard`]. To build one that reads a kind
//! of your own, implement [`Resource`] for its `spec`, write a [`Transformer`] for it, and add
//! that with [`Registry::with`]. `examples/custom_kind.rs` does so, and `docs/custom-kinds.md`
//! describes what else a transformer can do.

mod admin;
mod backoff;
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
