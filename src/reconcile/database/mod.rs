//! What is written to the store.

pub(crate) mod history;
pub(crate) mod last_good;
