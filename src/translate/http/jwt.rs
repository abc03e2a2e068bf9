//! JSON Web Tokens. The filter knows each combination of verifiers by a name, which routes give.

use std::sync::Arc;

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{HttpUri, TypedExtensionConfig, http_uri::HttpUpstreamType},
            rbac::v3::{Principal, SourcedMetadata, principal::Identifier},
        },
        extensions::filters::http::{
            header_mutation::v3::{HeaderMutation, HeaderMutationPerRoute},
            jwt_authn::v3::{
                jwt_provider::{JwksSourceSpecifier, NormalizePayload},
                jwt_requirement::RequiresType,
                per_route_config::RequirementSpecifier,
                *,
            },
        },
        r#type::matcher::v3::{
            DoubleMatcher, ListMatcher, MetadataMatcher, OrMatcher, ValueMatcher, double_matcher,
            list_matcher,
            metadata_matcher::{PathSegment, path_segment::Segment},
            value_matcher::MatchPattern,
        },
    },
    google::protobuf::Any,
};
use prost::{Message, Name as _};

use super::{EnvoyFeature, Filter, RouteBuilder, Settings, headers, rbac, switched_on};
use crate::{
    ir,
    ir::{Claim, Feature, Jwks, Jwt, Name, ValueMatch, Verifier},
    names,
    snapshot::Resource,
    translate::proto::encode::*,
};

/// `JwtAuthentication.providers` and `.requirement_map`
const MAPS: &[&[u32]] = &[&[1], &[5]];
/// Where the filter says why it refused a token.
pub(super) const FAILURE: &str = "failure";
const LEEWAY_SECONDS: u32 = 30;

const VERIFY: Filter = Filter {
    name: "jwt",
    settings: Settings::Discovered(settings),
    standby: || per_route(RequirementSpecifier::Disabled(true)),
};
const CLAIMS: Filter = rbac::filter("claims");
const CLAIM_HEADERS: Filter = Filter {
    name: "claim_headers",
    settings: Settings::Fixed(|| any(&HeaderMutation::default())),
    standby: switched_on,
};
pub(super) const FILTERS: [Filter; 3] = [VERIFY, CLAIMS, CLAIM_HEADERS];

impl EnvoyFeature for Jwt {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let requirement = requirement(route.all());
        route.share::<Self>(&VERIFY, &requirement);
        route.set(&VERIFY, per_route(RequirementSpecifier::RequirementName(requirement)));
        let claims = route.all::<Self>().flat_map(|jwt| {
            let payload = jwt.verifier.name();
            jwt.required
                .iter()
                .map(move |choices| rbac::one_of(choices.iter().map(|it| has(&payload, it))))
        });
        rbac::require(route, &CLAIMS, claims.collect());
        for (claim, header) in &self.verifier.claim_headers {
            pass_on(route, claim, header);
        }
    }
}

fn per_route(requirement: RequirementSpecifier) -> Any {
    any(&PerRouteConfig { requirement_specifier: Some(requirement) })
}

/// The name for all of a route's verifiers.
fn requirement<'f>(all: impl Iterator<Item = &'f Jwt>) -> String {
    Vec::from_iter(all.map(|jwt| jwt.verifier.name())).join("+")
}

/// Where the filter puts a claim that is meant for `header`.
///
/// It removes the claim headers of all its providers from every request that it sees, and a port
/// has one filter. Given the real name, one policy would take a header from another's requests.
fn interim_header(claim: &str, header: &str) -> String {
    format!("x-chancery-claim-{}", names::short_hash(format!("{header} {claim}")))
}

fn pass_on(route: &mut RouteBuilder<'_>, claim: &str, header: &Name) {
    let interim = interim_header(claim, header);
    route.trusted_headers.push(header.clone());
    route.update(&CLAIM_HEADERS, |settings: &mut HeaderMutationPerRoute| {
        let mutations = &mut settings.mutations.get_or_insert_default().request_mutations;
        let removal = headers::remove_all_spellings(header);
        // Several claims may go into one header.
        if !mutations.contains(&removal) {
            mutations.push(removal);
        }
        mutations.extend([headers::copy(&interim, header), headers::remove(&interim)]);
    });
}

fn has(payload: &str, claim: &Claim) -> Principal {
    let value = |pattern| ValueMatcher { match_pattern: Some(pattern) };
    let exact =
        |number| DoubleMatcher { match_pattern: Some(double_matcher::MatchPattern::Exact(number)) };
    let text =
        value(MatchPattern::StringMatch(string_matcher(&ValueMatch::Exact(claim.value.clone()))));
    let list = ListMatcher {
        match_pattern: Some(list_matcher::MatchPattern::OneOf(Box::new(text.clone()))),
    };
    let mut value_matchers = vec![text, value(MatchPattern::ListMatch(Box::new(list)))];
    value_matchers.extend(claim.value.parse().map(|truth| value(MatchPattern::BoolMatch(truth))));
    let number = claim.value.parse::<f64>().ok().filter(|it| it.is_finite());
    value_matchers.extend(number.map(|it| value(MatchPattern::DoubleMatch(exact(it)))));
    let matcher =
        metadata([payload, &claim.name], MatchPattern::OrMatch(OrMatcher { value_matchers }));
    rbac::principal(Identifier::SourcedMetadata(SourcedMetadata {
        metadata_matcher: Some(matcher),
        ..Default::default()
    }))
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

fn settings(sets: &[&[Feature]]) -> Any {
    let mut filter = JwtAuthentication::default();
    for set in sets {
        let jwts = || set.iter().filter_map(Feature::get::<Jwt>);
        let all = jwts().map(|Jwt { verifier, .. }| {
            // The verifier's name is also where the claims of its token are put.
            let payload = verifier.name();
            let choices = verifier.providers.iter().enumerate().map(|(index, it)| {
                let name = format!("{payload}/{index}");
                filter.providers.insert(name.clone(), provider(it, verifier, &payload));
                RequiresType::ProviderName(name)
            });
            joined(choices.collect(), |requirements| {
                RequiresType::RequiresAny(JwtRequirementOrList { requirements })
            })
        });
        let all = joined(all.collect(), |requirements| {
            RequiresType::RequiresAll(JwtRequirementAndList { requirements })
        });
        filter
            .requirement_map
            .insert(requirement(jwts()), JwtRequirement { requires_type: Some(all) });
    }
    any_sorting(&filter, MAPS)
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
        header_name: interim_header(claim, header),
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
