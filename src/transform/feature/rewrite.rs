//! Builds the features that rewrite a request's host ([`HostRewrite`]) and path ([`PathChange`]).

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

/// Returns `text` with a leading slash. Fails if it has a character that must be percent-encoded.
pub(in crate::transform) fn absolute_path(
    text: &str,
    allows_query: bool,
) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_graphic() && c != '#' && (allows_query || c != '?');
    match text.chars().find(|&c| !is_allowed(c)) {
        Some(c) => Err(format!("the path {text:?} must have {c:?} percent-encoded")),
        None => Ok(format!("/{}", text.strip_prefix('/').unwrap_or(text))),
    }
}

/// Converts a path modifier. Only the full path of a redirect may include a query string.
pub(super) fn path(
    modifier: Option<&PathModifier>,
    redirects: bool,
) -> Result<Option<PathChange>, String> {
    Ok(match modifier {
        None => None,
        Some(PathModifier::Full(text)) => {
            Some(PathChange::Full(absolute_path(text, redirects)?.into()))
        }
        Some(PathModifier::Prefix(text)) => {
            Some(PathChange::Prefix(absolute_path(text, false)?.trim_end_matches('/').into()))
        }
    })
}
