//! Converts the rules of an HTTPProxy to IR: see [`convert_http_proxy`].

use super::{
    ConvertedRules, ListenerContext, filter,
    matches::Matches,
    rule::{RuleSpec, convert_rules},
};
use crate::{
    ir::{Action, Feature, HostRewrite, WeightedAction},
    resource::{
        Entry, Object,
        edge::{HttpProxy, OriginServer, ProxyRule},
        gateway_api as api,
    },
    status::Refusal,
    transform::backend::{Resolver, TrafficKind, UrlOptions},
};

pub(in crate::transform) fn convert_http_proxy(
    resolver: &mut Resolver<'_, '_>,
    proxy: Object<'_, HttpProxy>,
    listener: ListenerContext<'_>,
) -> ConvertedRules {
    let specs = proxy.spec().rules.iter().map(|rule| {
        let mut spec = RuleSpec {
            name: rule.name.as_deref(),
            filters: &rule.filters,
            ..RuleSpec::new(Matches::http(&rule.matches))
        };
        match rule
            .backends
            .first()
            .map(|origin| forward_to_origin(resolver, proxy.entry, rule, origin, listener))
            .transpose()
        {
            Ok(action) => spec.fallback = action.flatten(),
            Err(cause) => spec.matches.error = Some(cause),
        }
        spec
    });
    let specs = Vec::from_iter(specs);
    convert_rules(resolver, specs.into_iter(), TrafficKind::Http)
}

/// Builds the action that forwards to `origin`. Returns `None` if the origin cannot be used, after
/// recording why on the resolver.
fn forward_to_origin(
    resolver: &mut Resolver<'_, '_>,
    author: &Entry,
    rule: &ProxyRule,
    origin: &OriginServer,
    listener: ListenerContext<'_>,
) -> Result<Option<WeightedAction>, String> {
    let (url, chain) =
        (origin.endpoint(), filter::convert(resolver, origin.filters.iter(), TrafficKind::Http)?);
    let ca_secret = match url.is_secure {
        true => resolver
            .upstream_ca_bundle(listener.api_settings)
            .map_err(|why| Refusal::new("InvalidBackendTLS", why)),
        false => Ok(None),
    };
    let backend = ca_secret.and_then(|ca_secret| {
        resolver.url(
            url,
            author,
            UrlOptions {
                ca_bundle: ca_secret,
                server_name: origin.tls_name().cloned(),
                ..UrlOptions::default()
            },
        )
    });
    let Some(backend) =
        backend.map_err(|why| resolver.add_unresolved(why)).ok().filter(|_| !chain.is_closed)
    else {
        return Ok(None);
    };

    // The Host header comes from the rule's filters, or else the backend's filters, or else the
    // origin's own name. The last rewrite wins, so drop these rewrites if the rule has one.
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
    Ok(Some(WeightedAction { weight: 1, action: Action::Forward(backend), features }))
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
