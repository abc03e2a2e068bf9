//! Maps the filters of rules, backends and listeners to features.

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
        backend::{Resolver, Usage},
        feature::{action, cors, external_auth, headers, rewrite},
    },
};

#[derive(Default)]
pub(super) struct Chain {
    pub features: Vec<Feature>,
    pub redirect: Option<Action>,
    /// Whether a filter that decides who may pass is broken, so that nobody may.
    pub is_closed: bool,
}

pub(super) fn lower<'f>(
    resolver: &mut Resolver<'_, '_>,
    filters: impl IntoIterator<Item = &'f api::Filter>,
    usage: Usage,
) -> Result<Chain, String> {
    let mut chain = Chain::default();
    for filter in filters {
        let lowered = &mut chain.features;
        match filter {
            api::Filter::RequestHeaderModifier(it) => lowered.extend(headers::request(it)?),
            api::Filter::ResponseHeaderModifier(it) => lowered.push(headers::response(it)?),
            api::Filter::UrlRewrite(it) => lowered.extend(rewrite::resolve(it)?),
            api::Filter::RequestRedirect(it) => chain.redirect = Some(action::redirect(it)?),
            api::Filter::RequestMirror(mirror) => {
                let (part, whole) = mirror.share();
                let per_million = (u64::from(part) * 1_000_000 / u64::from(whole)) as u32;
                let backend = resolver.backend(&mirror.backend_ref.0, usage);
                lowered.extend(backend.map(|backend| Mirror { backend, per_million }.into()));
            }
            api::Filter::Cors(it) => lowered.push(cors::resolve(it)?),
            api::Filter::ExternalAuth(_) | api::Filter::ExtensionRef(_) => {
                match guard(resolver, filter) {
                    Some(auth) => lowered.push(auth.into()),
                    None => chain.is_closed = true,
                }
            }
        }
    }
    Ok(chain)
}

/// The TrafficPolicy that a filter of `route` names.
pub(super) fn policy(filter: &api::Filter, route: &Key) -> Option<Key> {
    let api::Filter::ExtensionRef(extension) = filter else { return None };
    extension.reference().key::<TrafficPolicy>(&route.namespace)
}

/// Whether a filter decides who may pass. An extension might, so it counts as one that does.
pub(super) fn is_guard(filter: &api::Filter) -> bool {
    matches!(filter, api::Filter::ExternalAuth(_) | api::Filter::ExtensionRef(_))
}

pub(in crate::transform) fn limit_checks<'f>(
    filters: impl Iterator<Item = &'f api::Filter>,
) -> Result<(), String> {
    let checks = filters.filter(|filter| matches!(filter, api::Filter::ExternalAuth(_)));
    require(checks.count() <= ir::MAX_CHECKS, || {
        format!("at most {} ExternalAuth filters are supported", ir::MAX_CHECKS)
    })
}

/// Lowers a filter that decides who may pass, or notes why it is broken.
pub(in crate::transform) fn guard(
    resolver: &mut Resolver<'_, '_>,
    filter: &api::Filter,
) -> Option<ir::ExternalAuth> {
    let message = match filter {
        api::Filter::ExternalAuth(auth) => return external_auth::resolve(resolver, auth),
        _ if policy(filter, resolver.from()).is_some() => {
            "only a rule's own filter can name a TrafficPolicy".into()
        }
        api::Filter::ExtensionRef(it) => {
            format!("the filter kind {} is not supported", it.reference().full_kind())
        }
        _ => return None,
    };
    resolver.note(Refusal::new("InvalidKind", message));
    None
}
