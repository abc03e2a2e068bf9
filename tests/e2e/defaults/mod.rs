//! With correct manifests and no flags, nothing leaks, is lost, or gives a wrong result.

mod certificates;
mod credentials;
mod requests;
