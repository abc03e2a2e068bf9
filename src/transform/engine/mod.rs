//! Runs transformers incrementally.
//!
//! The [`registry`] maps each kind to its transformer. A transformer reads its inputs and emits
//! its output through a [`context`]. The dependency [`graph`] records those reads, and reruns the
//! transformer when one of its inputs changes.

pub(crate) mod context;
pub(crate) mod graph;
pub(crate) mod registry;
