//! Lowers the rules of an HTTPProxy.

use super::{
    Lowered, On, filter,
    matches::Matches,
    rule::{Draft, lower_rules},
};
use crate::{
    ir::{Action, Feature, HostRewrite, Share},
    resource::{
        Entry, Object,
        edge::{HttpProxy, Origin, ProxyRule},
        gateway_api as api,
    },
    status::Refusal,
    transform::backend::{Approach, Resolver, Usage},
};

pub(in crate::transform) fn lower_proxy(
    resolver: &mut Resolver<'_, '_>,
    proxy: Object<'_, HttpProxy>,
    on: On<'_>,
) -> Lowered {
    let drafts = proxy.spec().rules.iter().map(|rule| {
        let mut draft = Draft {
            name: rule.name.as_deref(),
            filters: &rule.filters,
            ..Draft::new(Matches::http(&rule.matches))
        };
        match rule
            .backends
            .first()
            .map(|origin| forward(resolver, proxy.entry, rule, origin, on))
            .transpose()
        {
            Ok(share) => draft.fallback = share.flatten(),
            Err(cause) => draft.matches.fault = Some(cause),
        }
        draft
    });
    let drafts = Vec::from_iter(drafts);
    lower_rules(resolver, drafts.into_iter(), Usage::Http)
}

/// `None` if the origin cannot be reached, which has been noted.
fn forward(
    resolver: &mut Resolver<'_, '_>,
    author: &Entry,
    rule: &ProxyRule,
    origin: &Origin,
    on: On<'_>,
) -> Result<Option<Share>, String> {
    let (url, chain) =
        (origin.endpoint(), filter::lower(resolver, origin.filters.iter(), Usage::Http)?);
    let authority = match url.is_secure {
        true => resolver.authority(on.apis).map_err(|why| Refusal::new("InvalidBackendTLS", why)),
        false => Ok(None),
    };
    let backend = authority.and_then(|authority| {
        resolver.url(
            url,
            author,
            Approach { authority, server_name: origin.tls_name().cloned(), ..Approach::default() },
        )
    });
    let Some(backend) = backend.map_err(|why| resolver.note(why)).ok().filter(|_| !chain.is_closed)
    else {
        return Ok(None);
    };

    // The Host is the rule's, or else the backend's, or else the origin's own name. The last rewrite counts.
    let own = if url.address().is_some() {
        origin.tls_name().cloned()
    } else {
        Some(url.host.trim_end_matches('.').into())
    };
    let mut features: Vec<Feature> =
        own.map(|it| HostRewrite(it).into()).into_iter().chain(chain.features).collect();
    if rule.filters.iter().any(sets_host) {
        features.retain(|it| it.get::<HostRewrite>().is_none());
    }
    Ok(Some(Share { weight: 1, action: Action::Forward(backend), features }))
}

fn sets_host(filter: &api::Filter) -> bool {
    match filter {
        api::Filter::UrlRewrite(rewrite) => rewrite.hostname.is_some(),
        api::Filter::RequestHeaderModifier(it) => {
            it.set.iter().any(|it| it.name.eq_ignore_ascii_case("host"))
        }
        _ => false,
    }
}
