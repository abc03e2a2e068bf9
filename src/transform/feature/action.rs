//! Builds the actions that a proxy takes instead of forwarding: direct responses and redirects.

use super::rewrite::path;
use crate::{
    ir::{self, Action},
    resource::{
        field::require,
        gateway_api::{self as api, Scheme},
    },
};

/// Envoy's limit on the body of a direct response, in bytes.
const MAX_BODY: usize = 4096;

pub(in crate::transform) fn respond(status: u16, body: &str) -> Result<Action, String> {
    require((200..600).contains(&status), || "the status must be from 200 to 599")?;
    require(body.len() <= MAX_BODY, || format!("the body is over {MAX_BODY} bytes"))?;
    Ok(Action::Respond { status, body: (!body.is_empty()).then(|| body.into()) })
}

pub(in crate::transform) fn redirect(redirect: &api::Redirect) -> Result<Action, String> {
    Ok(Action::Redirect(Box::new(ir::Redirect {
        status: redirect.status_code.0 as u16,
        secure: redirect.scheme.map(|scheme| scheme == Scheme::Https),
        host: redirect.hostname.as_ref().map(|hostname| hostname.0.clone()),
        port: redirect.port.map(|port| port.0),
        path: path(redirect.path.as_ref(), true)?,
    })))
}
