//! Gateway API v1.7, with one type for each concept, shared by the route kinds.

mod backend;
mod filter;
mod gateway;
mod listener;
mod matches;
mod reference;
mod route;
mod session;
mod telemetry;

pub(crate) use backend::*;
pub(crate) use filter::*;
pub(crate) use gateway::*;
pub(crate) use listener::*;
pub(crate) use matches::*;
pub use reference::*;
pub(crate) use route::*;
pub(crate) use session::*;
pub(crate) use telemetry::*;

pub(crate) const GROUP: &str = "gateway.networking.k8s.io";
pub(crate) const X_GROUP: &str = "gateway.networking.x-k8s.io";
