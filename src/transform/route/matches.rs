//! Lowers what HTTP and gRPC rules match on.

use crate::{
    ir::{Match, PathMatch, Regex, ValueMatch},
    resource::{
        Name,
        gateway_api::{self as api, GrpcMatch, HttpMatch, MatchType, MethodMatch, PathMatchType},
    },
};

pub(super) fn http(matches: &[HttpMatch]) -> Result<Vec<Match>, String> {
    or_default(matches, |it| {
        let value = &it.path.value;
        let path = match it.path.kind {
            PathMatchType::Exact => PathMatch::Exact(value.0.clone()),
            PathMatchType::PathPrefix => PathMatch::prefix(value),
            PathMatchType::RegularExpression => PathMatch::Regex(Regex::parse(value)?),
        };
        Ok(Match {
            method: it.method.map(|method| method.0),
            headers: values(&it.headers, str::to_ascii_lowercase)?,
            query: values(&it.query_params, str::to_owned)?,
            ..Match::path(path)
        })
    })
}

pub(super) fn grpc(matches: &[GrpcMatch]) -> Result<Vec<Match>, String> {
    or_default(matches, |it| {
        let length = |part: Option<&str>| part.map_or(0, str::len);
        let named = it.method.as_ref().map(|it| (it.service.as_deref(), it.method.as_deref()));
        let (service, method) = named.unwrap_or_default();
        Ok(Match {
            headers: values(&it.headers, str::to_ascii_lowercase)?,
            grpc: Some((length(service), length(method))),
            ..Match::path(it.method.as_ref().map_or(Ok(PathMatch::prefix("/")), grpc_path)?)
        })
    })
}

/// A rule with no matches takes every request, as one empty match does.
fn or_default<M: Default>(
    matches: &[M],
    lower: impl Fn(&M) -> Result<Match, String>,
) -> Result<Vec<Match>, String> {
    match matches {
        [] => Ok(vec![lower(&M::default())?]),
        _ => matches.iter().map(lower).collect(),
    }
}

fn grpc_path(wanted: &MethodMatch) -> Result<PathMatch, String> {
    let (service, method) = (wanted.service.as_deref(), wanted.method.as_deref());
    if wanted.kind == MatchType::Exact
        && let Some(service) = service.map(|service| service.trim_start_matches('.'))
    {
        return Ok(match method {
            Some(method) => PathMatch::Exact(format!("/{service}/{method}").into()),
            None => PathMatch::Prefix(format!("/{service}").into()),
        });
    }
    // An exact method is an identifier, and so a pattern for itself.
    let segment = |pattern: Option<&str>| match pattern.filter(|it| !it.is_empty()) {
        None => Ok("[^/]+".to_owned()),
        Some(pattern) => {
            // Anchors mean the ends of the segment, and would never match inside the path.
            Regex::parse(pattern)?;
            let pattern = pattern.strip_prefix('^').unwrap_or(pattern);
            let bare = pattern.strip_suffix('$').filter(|it| !it.ends_with('\\'));
            Ok::<_, String>(format!("(?:{})", bare.unwrap_or(pattern)))
        }
    };
    Regex::parse(&format!("/{}/{}", segment(service)?, segment(method)?)).map(PathMatch::Regex)
}

/// Of several matches on one name, only the first counts.
fn values<const MAX: usize>(
    matches: &[api::ValueMatch<MAX>],
    normalise: fn(&str) -> String,
) -> Result<Vec<(Name, ValueMatch)>, String> {
    let mut lowered: Vec<(Name, ValueMatch)> = Vec::new();
    for it in matches {
        let name: Name = normalise(&it.name).into();
        if lowered.iter().all(|(earlier, _)| *earlier != name) {
            lowered.push(match it.kind {
                MatchType::Exact => (name, ValueMatch::Exact(it.value.0.clone())),
                MatchType::RegularExpression => (name, ValueMatch::Regex(Regex::parse(&it.value)?)),
            });
        }
    }
    Ok(lowered)
}
