//! Converts the Gateway API filters of rules, backends and listeners to IR features: see
//! [`convert`].

use crate::{
    ir::{self, Action, Feature, Mirror},
    resource::{
        Key,
        chancery::TrafficPolicy,
        field::require,
        gateway_api::{self as api},
    },
    status::Refusal,
    transform::{
        backend::{Resolver, TrafficKind},
        feature::{action, cors, external_auth, headers, rewrite},
    },
};

/// The IR for a list of filters.
#[derive(Default)]
pub(super) struct ConvertedFilters {
    pub features: Vec<Feature>,
    pub redirect: Option<Action>,
    /// Whether a guard among the filters is invalid, so that all requests must be rejected.
    pub is_closed: bool,
}

pub(super) fn convert<'f>(
    resolver: &mut Resolver<'_, '_>,
    filters: impl IntoIterator<Item = &'f api::Filter>,
    usage: TrafficKind,
) -> Result<ConvertedFilters, String> {
    let mut converted = ConvertedFilters::default();
    for filter in filters {
        let features = &mut converted.features;
        match filter {
            api::Filter::RequestHeaderModifier(it) => features.extend(headers::request(it)?),
            api::Filter::ResponseHeaderModifier(it) => features.push(headers::response(it)?),
            api::Filter::UrlRewrite(it) => features.extend(rewrite::resolve(it)?),
            api::Filter::RequestRedirect(it) => converted.redirect = Some(action::redirect(it)?),
            api::Filter::RequestMirror(mirror) => {
                let (part, whole) = mirror.mirrored_fraction();
                let per_million = (u64::from(part) * 1_000_000 / u64::from(whole)) as u32;
                let backend = resolver.backend(&mirror.backend_ref.0, usage);
                features.extend(backend.map(|backend| Mirror { backend, per_million }.into()));
            }
            api::Filter::Cors(it) => features.push(cors::resolve(it)?),
            api::Filter::ExternalAuth(_) | api::Filter::ExtensionRef(_) => {
                match convert_guard(resolver, filter) {
                    Some(auth) => features.push(auth.into()),
                    None => converted.is_closed = true,
                }
            }
        }
    }
    Ok(converted)
}

/// The TrafficPolicy that an `ExtensionRef` filter of `route` references.
pub(super) fn referenced_policy(filter: &api::Filter, route: &Key) -> Option<Key> {
    let api::Filter::ExtensionRef(extension) = filter else { return None };
    extension.reference().key::<TrafficPolicy>(&route.namespace)
}

/// Whether a filter is a guard. An `ExtensionRef` might be one, so it counts as one.
pub(super) fn is_guard(filter: &api::Filter) -> bool {
    matches!(filter, api::Filter::ExternalAuth(_) | api::Filter::ExtensionRef(_))
}

/// Fails if there are too many ExternalAuth filters.
pub(in crate::transform) fn check_external_auth_count<'f>(
    filters: impl Iterator<Item = &'f api::Filter>,
) -> Result<(), String> {
    let checks = filters.filter(|filter| matches!(filter, api::Filter::ExternalAuth(_)));
    require(checks.count() <= ir::MAX_EXTERNAL_AUTH_CHECKS, || {
        format!("at most {} ExternalAuth filters are supported", ir::MAX_EXTERNAL_AUTH_CHECKS)
    })
}

/// Converts a filter that is a guard. If it is invalid, records why on the resolver and returns
/// `None`.
pub(in crate::transform) fn convert_guard(
    resolver: &mut Resolver<'_, '_>,
    filter: &api::Filter,
) -> Option<ir::ExternalAuth> {
    let message = match filter {
        api::Filter::ExternalAuth(auth) => return external_auth::resolve(resolver, auth),
        _ if referenced_policy(filter, resolver.from()).is_some() => {
            "a TrafficPolicy can be referenced only from a rule's filters, not from a backend's or a listener's".into()
        }
        api::Filter::ExtensionRef(it) => {
            format!("the filter kind {} is not supported", it.reference().full_kind())
        }
        _ => return None,
    };
    resolver.add_unresolved(Refusal::new("InvalidKind", message));
    None
}
