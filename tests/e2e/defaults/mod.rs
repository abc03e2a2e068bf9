//! With correct manifests and no flags, nothing leaks, is lost, or gives a wrong result.

mod addresses;
mod certificates;
mod credentials;
mod local_users;
mod parameters;
mod requests;
