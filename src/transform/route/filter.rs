//! Lowers filters, and refuses the forms of them that Envoy would.

use std::collections::HashSet;

use crate::{
    ir::{self, Action, AuthProtocol, Filter, HeaderChanges, PathChange, Regex, ValueMatch},
    resource::{
        Name,
        field::{HeaderName, require},
        gateway_api::{self as api, HeaderModifier, PathModifier, Scheme},
    },
    status::Refusal,
    transform::backend::{Resolver, Usage},
};

#[derive(Default)]
pub(super) struct Chain {
    pub filters: Vec<Filter>,
    pub redirect: Option<Action>,
    /// Whether a filter that decides who may pass is broken, so that nobody may.
    pub is_closed: bool,
}

pub(super) fn lower(
    resolver: &mut Resolver<'_, '_>,
    filters: &[api::Filter],
    usage: Usage,
) -> Result<Chain, String> {
    let mut chain = Chain::default();
    for filter in filters {
        let lowered = &mut chain.filters;
        match filter {
            api::Filter::RequestHeaderModifier(it) => lowered.extend(request_headers(it)?),
            api::Filter::ResponseHeaderModifier(it) => lowered.push(response_headers(it)?),
            api::Filter::UrlRewrite(it) => lowered.extend(rewrite(it)?),
            api::Filter::RequestRedirect(it) => chain.redirect = Some(redirect(it)?),
            api::Filter::RequestMirror(mirror) => {
                let (part, whole) = mirror.share();
                let per_million = (u64::from(part) * 1_000_000 / u64::from(whole)) as u32;
                let backend = resolver.backend(&mirror.backend_ref.0, usage);
                lowered.extend(backend.map(|backend| Filter::Mirror { backend, per_million }));
            }
            api::Filter::Cors(it) => lowered.push(cors(it)?),
            api::Filter::ExternalAuth(_) | api::Filter::ExtensionRef(_) => {
                match guard(resolver, filter) {
                    Some(auth) => lowered.push(Filter::ExternalAuth(auth)),
                    None => chain.is_closed = true,
                }
            }
        }
    }
    Ok(chain)
}

pub(in crate::transform) fn request_headers(
    modifier: &HeaderModifier,
) -> Result<Vec<Filter>, String> {
    let mut changes = headers(modifier)?;
    let host = changes.set.extract_if(.., |(name, _)| &**name == "host").next();
    let host = host.map(|(_, host)| host_rewrite(host)).transpose()?;
    Ok(host.into_iter().chain([Filter::RequestHeaders(without_host(changes)?)]).collect())
}

pub(in crate::transform) fn response_headers(modifier: &HeaderModifier) -> Result<Filter, String> {
    Ok(Filter::ResponseHeaders(without_host(headers(modifier)?)?))
}

pub(in crate::transform) fn rewrite(rewrite: &api::Rewrite) -> Result<Vec<Filter>, String> {
    let host = rewrite.hostname.iter().map(|it| Filter::HostRewrite(it.0.clone()));
    Ok(host.chain(path(rewrite.path.as_ref(), false)?.map(Filter::PathRewrite)).collect())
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

/// Whether a filter decides who may pass. An extension might, so it counts as one that does.
pub(super) fn is_guard(filter: &api::Filter) -> bool {
    matches!(filter, api::Filter::ExternalAuth(_) | api::Filter::ExtensionRef(_))
}

pub(in crate::transform) fn limit_checks<'f>(
    filters: impl Iterator<Item = &'f api::Filter>,
) -> Result<(), String> {
    require(filters.filter(|filter| is_guard(filter)).count() <= ir::MAX_CHECKS, || {
        format!("at most {} ExternalAuth filters are supported", ir::MAX_CHECKS)
    })
}

/// Lowers a filter that decides who may pass, or notes why it is broken.
pub(in crate::transform) fn guard(
    resolver: &mut Resolver<'_, '_>,
    filter: &api::Filter,
) -> Option<ir::ExternalAuth> {
    match filter {
        api::Filter::ExternalAuth(auth) => external_auth(resolver, auth),
        api::Filter::ExtensionRef(extension) => {
            let message =
                format!("the filter kind {} is not supported", extension.reference().full_kind());
            resolver.note(Refusal::new("InvalidKind", message));
            None
        }
        _ => None,
    }
}

pub(in crate::transform) fn external_auth(
    resolver: &mut Resolver<'_, '_>,
    auth: &api::ExternalAuth,
) -> Option<ir::ExternalAuth> {
    let lowered = match &auth.http {
        Some(http) => header_names(&http.allowed_response_headers).and_then(|passed_on| {
            let path_prefix = http.path.as_deref().unwrap_or("").trim_matches('/');
            let path_prefix =
                if path_prefix.is_empty() { String::new() } else { format!("/{path_prefix}") };
            let protocol = AuthProtocol::Http { path_prefix: path_prefix.into(), passed_on };
            Ok((Usage::Http, protocol, header_names(&http.allowed_headers)?))
        }),
        None => header_names(auth.grpc.as_ref().map_or(&[], |grpc| &grpc.allowed_headers))
            .map(|headers| (Usage::Grpc, AuthProtocol::Grpc, headers)),
    };
    let (usage, protocol, headers) =
        lowered.map_err(|cause| resolver.note(Refusal::new("UnsupportedValue", cause))).ok()?;
    let backend = resolver.backend(&auth.backend_ref.0, usage)?;
    let body_limit = auth.forward_body.max_size.map_or(0, |size| size.0);
    Some(ir::ExternalAuth { backend, protocol, headers, body_limit })
}

fn header_names(names: &[String]) -> Result<Vec<Name>, String> {
    names.iter().map(|name| Ok(HeaderName::parse(name)?.to_ascii_lowercase().into())).collect()
}

fn headers(modifier: &HeaderModifier) -> Result<HeaderChanges, String> {
    let pairs = |headers: &[api::Header]| {
        let (mut seen, mut pairs) = (HashSet::new(), Vec::new());
        for api::Header { name, value } in headers {
            require(!value.contains(|c: char| c.is_control() && c != '\t'), || {
                format!("the value of the header {name} holds a control character")
            })?;
            // Of several entries for one name, only the first counts.
            let name: Name = name.to_ascii_lowercase().into();
            pairs.extend(seen.insert(name.clone()).then(|| (name, value.0.clone())));
        }
        Ok::<_, String>(pairs)
    };
    let remove = header_names(&modifier.remove)?;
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

pub(in crate::transform) fn host_rewrite(host: Name) -> Result<Filter, String> {
    let is_valid = host.parse::<http::uri::Authority>().is_ok() && !host.contains(['@', '%']);
    require(is_valid, || format!("{host:?} is not a valid Host"))
        .map(|()| Filter::HostRewrite(host))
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
fn path(modifier: Option<&PathModifier>, redirects: bool) -> Result<Option<PathChange>, String> {
    Ok(match modifier {
        None => None,
        Some(PathModifier::Full(text)) => Some(PathChange::Full(rooted(text, redirects)?.into())),
        Some(PathModifier::Prefix(text)) => {
            Some(PathChange::Prefix(rooted(text, false)?.trim_end_matches('/').into()))
        }
    })
}

pub(in crate::transform) fn cors(cors: &api::Cors) -> Result<Filter, String> {
    let names = |names: &[HeaderName]| names.iter().map(|name| name.0.clone()).collect();
    Ok(Filter::Cors(Box::new(ir::Cors {
        origins: cors.allow_origins.iter().map(|it| origin(it)).collect::<Result<_, _>>()?,
        methods: cors.allow_methods.iter().map(|method| method.as_str().into()).collect(),
        headers: names(&cors.allow_headers),
        exposed: names(&cors.expose_headers),
        credentials: cors.allow_credentials.0,
        max_age_seconds: cors.max_age.0,
    })))
}

/// Browsers send an origin in lower case, and without its scheme's default port.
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
