//! The kinds of edge hosting. Manifests for Datum's operator load as these.

mod cert_manager;
mod domain;
mod proxy;
mod record;
mod settings;

pub(crate) use cert_manager::*;
pub(crate) use domain::*;
pub(crate) use proxy::*;
pub(crate) use record::*;
pub(crate) use settings::*;

use super::{Invalid, Resource, chancery};

pub(super) const DATUM_GROUP: &str = "networking.datumapis.com";

/// Our version for one of Datum's.
pub(super) fn from_datum(version: &str, kind: &str) -> Result<&'static str, Invalid> {
    if ![HttpProxy::KIND.name, Domain::KIND.name].contains(&kind) {
        return Err(Invalid::at(&["kind"], format!("the kind {kind:?} is not supported")));
    }
    match version {
        "v1alpha" => Ok(chancery::VERSIONS[0]),
        _ => Err(Invalid::at(&["apiVersion"], format!("version {version:?} is not v1alpha"))),
    }
}
