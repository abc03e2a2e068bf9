//! The kinds for edge hosting, where tenants share one fleet. Manifests for Datum's operator are
//! decoded as these.
//!
//! A GatewayClass enables edge hosting with [`EdgeSettings`]. A tenant serves a site with an
//! [`HttpProxy`], and proves with a [`Domain`] that it owns a custom hostname. cert-manager issues
//! the [`Certificate`]. [`EdgeHistory`] preserves hostname claims and verifications over restarts.

mod cert_manager;
mod domain;
mod history;
mod proxy;
mod settings;

pub(crate) use cert_manager::*;
pub(crate) use domain::*;
pub(crate) use history::*;
pub(crate) use proxy::*;
pub(crate) use settings::*;

use super::{Invalid, Resource, chancery};

pub(super) const DATUM_GROUP: &str = "networking.datumapis.com";

/// Maps a version in Datum's API group to Chancery's, if the kind is supported.
pub(super) fn from_datum(version: &str, kind: &str) -> Result<&'static str, Invalid> {
    if ![HttpProxy::KIND.name, Domain::KIND.name].contains(&kind) {
        return Err(Invalid::at(&["kind"], format!("the kind {kind:?} is not supported")));
    }
    match version {
        "v1alpha" => Ok(chancery::VERSIONS[0]),
        _ => Err(Invalid::at(&["apiVersion"], format!("version {version:?} is not v1alpha"))),
    }
}
