//! The reconcilers that save state in the store, so that it survives a restart.
//!
//! [`history`] saves claimed hostnames and verified domains. [`last_good`] saves last good
//! parameters and key pairs.

pub(crate) mod history;
pub(crate) mod last_good;
