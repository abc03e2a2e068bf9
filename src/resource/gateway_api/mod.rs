//! The kinds of Gateway API v1.7, with the defaults and validation of their CRDs.
//!
//! [`gateway`], [`route`], [`backend`] and [`telemetry`] define the kinds. [`listener`],
//! [`matches`](mod@matches), [`filter`], [`session`] and [`reference`](mod@reference) define their
//! parts, with one type for each concept that all route kinds share.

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
/// The API group of the experimental kinds, whose names start with `X`.
pub(crate) const X_GROUP: &str = "gateway.networking.x-k8s.io";
