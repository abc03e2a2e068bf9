//! The `chancery` binary, driven as a user would, with a real Envoy.

mod admin;
mod ads;
mod apis;
mod backend_tls;
mod bodies;
mod changes;
mod closed;
mod commands;
mod custom;
mod defaults;
mod diff;
mod edge;
mod explain;
mod features;
mod files;
mod filters;
#[path = "../../src/pipeline/properties/generate.rs"]
mod generate;
mod guards;
mod guides;
mod isolation;

mod kubernetes;
mod listeners;
mod management;
mod manifests;
mod merged;
mod page;
mod paths;
mod policies;
mod restart;
mod rig;
mod routing;
mod scale;
mod scopes;
mod status;
mod streams;
mod supervisor;
mod telemetry;
#[path = "../../src/pipeline/properties/tenants.rs"]
mod tenants;
