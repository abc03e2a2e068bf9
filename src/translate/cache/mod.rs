//! The state that is kept between translations, so that a change re-encodes only what it affects.
//!
//! [`port`] indexes the listeners and routes of one port and rebuilds the hostnames that changed.
//! It keeps the encoded virtual hosts in [`route_tables`]. [`snapshot_builder`] puts the resulting
//! resources into a fleet's snapshot, with the clusters, endpoints and secrets that they reference.

pub(crate) mod port;
pub(crate) mod route_tables;
pub(crate) mod snapshot_builder;
