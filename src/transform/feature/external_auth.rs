//! Builds the [`ir::ExternalAuth`] feature.

use super::headers;
use crate::{
    ir::{self, AuthProtocol},
    resource::gateway_api as api,
    status::Refusal,
    transform::backend::{Resolver, TrafficKind},
};

/// Returns `None` if `auth` is invalid or its backend cannot be resolved, after recording why on
/// the resolver.
pub(in crate::transform) fn resolve(
    resolver: &mut Resolver<'_, '_>,
    auth: &api::ExternalAuth,
) -> Option<ir::ExternalAuth> {
    let converted = match &auth.http {
        Some(http) => headers::names(&http.allowed_response_headers).and_then(|upstream_headers| {
            let path_prefix = http.path.as_deref().unwrap_or("").trim_matches('/');
            let path_prefix =
                if path_prefix.is_empty() { String::new() } else { format!("/{path_prefix}") };
            let protocol = AuthProtocol::Http { path_prefix: path_prefix.into(), upstream_headers };
            Ok((TrafficKind::Http, protocol, headers::names(&http.allowed_headers)?))
        }),
        None => headers::names(auth.grpc.as_ref().map_or(&[], |grpc| &grpc.allowed_headers))
            .map(|headers| (TrafficKind::Grpc, AuthProtocol::Grpc, headers)),
    };
    let (usage, protocol, headers) = converted
        .map_err(|cause| resolver.add_unresolved(Refusal::new("UnsupportedValue", cause)))
        .ok()?;
    let backend = resolver.backend(&auth.backend_ref.0, usage)?;
    let body_limit = auth.forward_body.max_size.map_or(0, |size| size.0);
    Some(ir::ExternalAuth { backend, protocol, headers, body_limit, allows_ambiguous_paths: false })
}
