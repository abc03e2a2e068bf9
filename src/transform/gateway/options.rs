//! Lowers the parameters that shape a fleet's listeners.

use crate::{ir::Options, resource::chancery::GatewayParameters};

pub(super) fn lower(parameters: &GatewayParameters) -> Options {
    Options {
        scopes: parameters.route_scopes.map(|count| count.0 as u16).filter(|count| *count > 1),
    }
}
