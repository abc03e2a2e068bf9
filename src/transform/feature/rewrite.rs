//! Changes to the host and the path.

use crate::{
    ir::{Feature, HostRewrite, Name, PathChange},
    resource::{
        field::require,
        gateway_api::{self as api, PathModifier},
    },
};

pub(in crate::transform) fn resolve(rewrite: &api::Rewrite) -> Result<Vec<Feature>, String> {
    let host = rewrite.hostname.iter().map(|it| HostRewrite(it.0.clone()).into());
    Ok(host.chain(path(rewrite.path.as_ref(), false)?.map(Feature::from)).collect())
}

pub(in crate::transform) fn host(host: Name) -> Result<Feature, String> {
    let is_valid = host.parse::<http::uri::Authority>().is_ok() && !host.contains(['@', '%']);
    require(is_valid, || format!("{host:?} is not a valid Host")).map(|()| HostRewrite(host).into())
}

/// A path that can be sent as it is.
pub(in crate::transform) fn rooted(text: &str, allows_query: bool) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_graphic() && c != '#' && (allows_query || c != '?');
    match text.chars().find(|&c| !is_allowed(c)) {
        Some(c) => Err(format!("the path {text:?} must have {c:?} percent-encoded")),
        None => Ok(format!("/{}", text.strip_prefix('/').unwrap_or(text))),
    }
}

/// Only a redirect's full path may bring a query.
pub(super) fn path(
    modifier: Option<&PathModifier>,
    redirects: bool,
) -> Result<Option<PathChange>, String> {
    Ok(match modifier {
        None => None,
        Some(PathModifier::Full(text)) => Some(PathChange::Full(rooted(text, redirects)?.into())),
        Some(PathModifier::Prefix(text)) => {
            Some(PathChange::Prefix(rooted(text, false)?.trim_end_matches('/').into()))
        }
    })
}
