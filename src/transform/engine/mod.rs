//! What runs transformers.

pub(crate) mod context;
pub(crate) mod graph;
pub(crate) mod registry;
