//! Builds the [`ir::Cors`] feature.

use crate::{
    ir::{self, Feature, Regex, ValueMatch},
    resource::{field::HeaderName, gateway_api as api},
};

pub(in crate::transform) fn resolve(cors: &api::Cors) -> Result<Feature, String> {
    let names = |names: &[HeaderName]| names.iter().map(|name| name.0.clone()).collect();
    Ok(Feature::from(ir::Cors {
        origins: cors.allow_origins.iter().map(|it| origin(it)).collect::<Result<_, _>>()?,
        methods: cors.allow_methods.iter().map(|method| method.as_str().into()).collect(),
        headers: names(&cors.allow_headers),
        exposed: names(&cors.expose_headers),
        credentials: cors.allow_credentials.0,
        max_age_seconds: cors.max_age.0,
    }))
}

/// Converts an allowed origin to a match. Browsers send origins in lower case and without the
/// scheme's default port, so the origin is normalised in the same way.
fn origin(origin: &str) -> Result<ValueMatch, String> {
    let origin = origin.to_ascii_lowercase();
    let default_port = if origin.starts_with("https:") { ":443" } else { ":80" };
    let origin = origin.strip_suffix(default_port).unwrap_or(&origin);
    let pattern = match origin.split_once('*') {
        None => return Ok(ValueMatch::Exact(origin.into())),
        Some(("", "")) => ".*".to_owned(),
        Some((head, tail)) => format!("{}[^:/]+{}", Regex::escape(head), Regex::escape(tail)),
    };
    Regex::parse(&pattern).map(ValueMatch::Regex)
}
