//! JSON Web Tokens. The filter knows each combination of verifiers by a name, which routes give.

use std::sync::Arc;

use envoy_types::pb::{
    envoy::{
        config::core::v3::{HttpUri, TypedExtensionConfig, http_uri::HttpUpstreamType},
        extensions::filters::http::jwt_authn::v3::{
            jwt_provider::{JwksSourceSpecifier, NormalizePayload},
            jwt_requirement::RequiresType,
            per_route_config::RequirementSpecifier,
            *,
        },
        r#type::matcher::v3::{
            MetadataMatcher, ValueMatcher,
            metadata_matcher::{PathSegment, path_segment::Segment},
            value_matcher::MatchPattern,
        },
    },
    google::protobuf::Any,
};
use prost::{Message, Name as _};

use super::{PerRoute, Settings, Shared};
use crate::{
    ir::{self, Filter, Jwks, Jwt, Name, Verifier},
    snapshot::{Id, Resource, Type},
    translate::wire::*,
};

/// `JwtAuthentication.providers` and `.requirement_map`
const MAPS: &[&[u32]] = &[&[1], &[5]];
/// Where the filter says why it refused a token.
pub(super) const FAILURE: &str = "failure";
const LEEWAY_SECONDS: u32 = 30;

pub(super) const FILTER: PerRoute = PerRoute {
    name: "jwt",
    settings: Settings::Discovered(settings),
    standby: || per_route(RequirementSpecifier::Disabled(true)),
    configure: |filters| {
        Some(per_route(RequirementSpecifier::RequirementName(requirement(filters)?.0.to_string())))
    },
};

fn per_route(requirement: RequirementSpecifier) -> Any {
    any(&PerRouteConfig { requirement_specifier: Some(requirement) })
}

pub(super) fn among<'f>(filters: &[&'f Filter]) -> impl Iterator<Item = &'f Arc<Jwt>> {
    filters.iter().filter_map(|filter| match filter {
        Filter::Jwt(jwt) => Some(jwt),
        _ => None,
    })
}

/// It is also where the claims of its token are put.
pub(super) fn name(verifier: &Verifier) -> String {
    verifier.name()
}

/// The name for all of a route's verifiers, and their filters.
pub(super) fn requirement(filters: &[&Filter]) -> Option<(Name, Vec<Filter>)> {
    let names: Vec<_> = among(filters).map(|jwt| name(&jwt.verifier)).collect();
    (!names.is_empty())
        .then(|| (names.join("+").into(), among(filters).cloned().map(Filter::Jwt).collect()))
}

/// Looks at what the filter has left.
pub(super) fn metadata(path: [&str; 2], wanted: MatchPattern) -> MetadataMatcher {
    MetadataMatcher {
        filter: "envoy.filters.http.jwt_authn".into(),
        path: path.map(|key| PathSegment { segment: Some(Segment::Key(key.into())) }).into(),
        value: Some(ValueMatcher { match_pattern: Some(wanted) }),
        invert: false,
    }
}

fn settings(shared: &Shared) -> (Any, Vec<Id>) {
    let (mut filter, mut needs) = (JwtAuthentication::default(), Vec::new());
    for (requirement, filters) in shared.iter() {
        let mut all = Vec::new();
        for jwt in among(&Vec::from_iter(filters)) {
            needs.extend(jwt.backends().map(|it| Id::new(Type::Cluster, it.clone())));
            let payload = name(&jwt.verifier);
            let choices = jwt.verifier.providers.iter().enumerate().map(|(index, it)| {
                filter
                    .providers
                    .insert(format!("{payload}/{index}"), provider(it, &jwt.verifier, &payload));
                RequiresType::ProviderName(format!("{payload}/{index}"))
            });
            all.push(joined(choices.collect(), |requirements| {
                RequiresType::RequiresAny(JwtRequirementOrList { requirements })
            }));
        }
        if !all.is_empty() {
            let all = joined(all, |requirements| {
                RequiresType::RequiresAll(JwtRequirementAndList { requirements })
            });
            filter
                .requirement_map
                .insert(requirement.to_string(), JwtRequirement { requires_type: Some(all) });
        }
    }
    (any_sorting(&filter, MAPS), needs)
}

/// Envoy takes no list of one.
fn joined(
    mut parts: Vec<RequiresType>,
    list: fn(Vec<JwtRequirement>) -> RequiresType,
) -> RequiresType {
    match parts.len() {
        1 => parts.remove(0),
        _ => list(parts.into_iter().map(|it| JwtRequirement { requires_type: Some(it) }).collect()),
    }
}

fn provider(provider: &ir::JwtProvider, verifier: &Verifier, payload: &str) -> JwtProvider {
    let keys = match &provider.keys {
        Jwks::Local(keys) => JwksSourceSpecifier::LocalJwks(inline(keys).unwrap_or_default()),
        Jwks::Remote { uri, backend } => JwksSourceSpecifier::RemoteJwks(RemoteJwks {
            http_uri: Some(HttpUri {
                uri: uri.to_string(),
                timeout: seconds(5),
                http_upstream_type: Some(HttpUpstreamType::Cluster(backend.to_string())),
            }),
            cache_duration: seconds(300),
            // A provider that is down must not hold up the listener.
            async_fetch: Some(JwksAsyncFetch {
                fast_listener: true,
                failed_refetch_duration: seconds(5),
            }),
            retry_policy: None,
        }),
    };
    let claims = verifier.claim_headers.iter().map(|(claim, header)| JwtClaimToHeader {
        header_name: header.to_string(),
        claim_name: claim.to_string(),
        ..Default::default()
    });
    JwtProvider {
        issuer: provider.issuer.to_string(),
        audiences: provider.audiences.iter().map(|it| it.to_string()).collect(),
        jwks_source_specifier: Some(keys),
        from_headers: vec![JwtHeader {
            name: verifier.header.to_string(),
            value_prefix: verifier.prefix.to_string(),
        }],
        // The next verifier may need it too.
        forward: true,
        payload_in_metadata: payload.into(),
        failed_status_in_metadata: FAILURE.into(),
        normalize_payload_in_metadata: Some(NormalizePayload {
            space_delimited_claims: ir::SCOPE_CLAIMS.map(String::from).into(),
        }),
        claim_to_headers: claims.collect(),
        clock_skew_seconds: LEEWAY_SECONDS,
        ..Default::default()
    }
}

/// Settings that serve the routes of both `old` and `new`, if `new` alone would not.
pub(crate) fn bridge(old: &Resource, new: &Resource) -> Option<Arc<Resource>> {
    let decode = |resource: &Resource| {
        let packed = TypedExtensionConfig::decode(resource.bytes.clone()).ok()?.typed_config?;
        JwtAuthentication::decode(&*packed.value)
            .ok()
            .filter(|_| packed.type_url == JwtAuthentication::type_url())
    };
    let (before, mut both) = decode(old).zip(decode(new))?;
    if before.requirement_map.keys().all(|name| both.requirement_map.contains_key(name)) {
        return None;
    }
    both.providers.extend(before.providers);
    both.requirement_map.extend(before.requirement_map);
    let bytes = packed(&new.name, any_sorting(&both, MAPS)).encode_to_vec();
    Some(Resource::new(new.name.clone(), bytes, [&*old.needs, &*new.needs].concat()))
}
