//! Builds the features that change headers: [`RequestHeaders`], [`ResponseHeaders`] and
//! [`UpstreamCredential`].

use std::collections::HashSet;

use super::rewrite;
use crate::{
    ir::{Feature, HeaderChanges, Name, RequestHeaders, ResponseHeaders, UpstreamCredential},
    resource::{
        field::{HeaderName, require},
        gateway_api::{self as api, HeaderModifier},
    },
    transform::Context,
};

const MAX_CREDENTIAL: usize = 8192;

/// Converts a request header modifier. Setting `Host` becomes a host rewrite.
pub(in crate::transform) fn request(modifier: &HeaderModifier) -> Result<Vec<Feature>, String> {
    let mut changes = headers(modifier)?;
    let host = changes.set.extract_if(.., |(name, _)| &**name == "host").next();
    let host = host.map(|(_, host)| rewrite::host(host)).transpose()?;
    Ok(host.into_iter().chain([RequestHeaders(without_host(changes)?).into()]).collect())
}

pub(in crate::transform) fn response(modifier: &HeaderModifier) -> Result<Feature, String> {
    Ok(ResponseHeaders(without_host(headers(modifier)?)?).into())
}

/// Removes a request header before the request reaches the backend.
pub(in crate::transform) fn remove_from_request(header: Name) -> Feature {
    RequestHeaders(HeaderChanges { remove: vec![header], ..HeaderChanges::default() }).into()
}

/// Sets a credential header for the backend, and marks its value to be redacted from all output.
pub(in crate::transform) fn credential(
    cx: &mut Context<'_>,
    header: &HeaderName,
    value: &Name,
) -> Result<Vec<Feature>, String> {
    let name: Name = header.to_ascii_lowercase().into();
    require(&*name != "host", || "the header cannot be Host")?;
    require(
        (1..=MAX_CREDENTIAL).contains(&value.len()) && !value.contains(char::is_control),
        || format!("the value must have 1 to {MAX_CREDENTIAL} bytes, and no control character"),
    )?;
    cx.mark_confidential(value);
    Ok(vec![UpstreamCredential { header: name, value: value.clone() }.into()])
}

/// Validates header names and converts them to lower case.
pub(super) fn names(names: &[String]) -> Result<Vec<Name>, String> {
    names.iter().map(|name| Ok(HeaderName::parse(name)?.to_ascii_lowercase().into())).collect()
}

fn headers(modifier: &HeaderModifier) -> Result<HeaderChanges, String> {
    let pairs = |headers: &[api::Header]| {
        let (mut seen, mut pairs) = (HashSet::new(), Vec::new());
        for api::Header { name, value } in headers {
            require(!value.contains(|c: char| c.is_control() && c != '\t'), || {
                format!("the value of the header {name} contains a control character")
            })?;
            // If several entries have the same name, only the first is used.
            let name: Name = name.to_ascii_lowercase().into();
            pairs.extend(seen.insert(name.clone()).then(|| (name, value.0.clone())));
        }
        Ok::<_, String>(pairs)
    };
    let remove = names(&modifier.remove)?;
    Ok(HeaderChanges { set: pairs(&modifier.set)?, add: pairs(&modifier.add)?, remove })
}

fn without_host(changes: HeaderChanges) -> Result<HeaderChanges, String> {
    let names = changes.set.iter().chain(&changes.add).map(|(name, _)| name);
    require(
        names.chain(&changes.remove).all(|name| &**name != "host"),
        || "the Host header can only be set, and only on a request",
    )?;
    Ok(changes)
}
