//! Translates [`Jwt`] authentication into three filters: `jwt_authn` verifies tokens, `rbac` checks
//! required claims, and `header_mutation` copies claims into headers.
//!
//! The `jwt_authn` config is delivered by ECDS. It has a named requirement for each combination of
//! verifiers on the port, and each route references its requirement by name.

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

use super::{
    EnvoyFeature, FilterConfigSource, HttpFilterSpec, RouteBuilder, enable_filter, headers, rbac,
};
use crate::{
    ir,
    ir::{Claim, Feature, Jwks, Jwt, JwtVerifier, Name, ValueMatch},
    names,
    snapshot::Resource,
    translate::proto::encode::*,
};

/// The field numbers of the maps `JwtAuthentication.providers` and `.requirement_map`.
const MAP_FIELD_PATHS: &[&[u32]] = &[&[1], &[5]];
/// The dynamic metadata key under which `jwt_authn` records why it rejected a token.
pub(super) const FAILURE_METADATA_KEY: &str = "failure";
const LEEWAY_SECONDS: u32 = 30;

const VERIFY: HttpFilterSpec = HttpFilterSpec {
    name: "jwt",
    config_source: FilterConfigSource::Ecds(ecds_config),
    passthrough_config: || per_route(RequirementSpecifier::Disabled(true)),
};
const CLAIMS: HttpFilterSpec = rbac::filter("claims");
const CLAIM_HEADERS: HttpFilterSpec = HttpFilterSpec {
    name: "claim_headers",
    config_source: FilterConfigSource::Inline(|| any(&HeaderMutation::default())),
    passthrough_config: enable_filter,
};
pub(super) const FILTERS: [HttpFilterSpec; 3] = [VERIFY, CLAIMS, CLAIM_HEADERS];

impl EnvoyFeature for Jwt {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let requirement = requirement_name(route.features_of_type());
        route.register_for_ecds::<Self>(&VERIFY, &requirement);
        route.set_filter_config(
            &VERIFY,
            per_route(RequirementSpecifier::RequirementName(requirement)),
        );
        let claims = route.features_of_type::<Self>().flat_map(|jwt| {
            let payload = jwt.verifier.name();
            jwt.required.iter().map(move |choices| {
                rbac::one_of(choices.iter().map(|it| claim_principal(&payload, it)))
            })
        });
        rbac::require(route, &CLAIMS, claims.collect());
        for (claim, header) in &self.verifier.claim_headers {
            copy_claim_to_header(route, claim, header);
        }
    }
}

fn per_route(requirement: RequirementSpecifier) -> Any {
    any(&PerRouteConfig { requirement_specifier: Some(requirement) })
}

/// The name of the requirement that combines all of a route's verifiers.
fn requirement_name<'f>(all: impl Iterator<Item = &'f Jwt>) -> String {
    Vec::from_iter(all.map(|jwt| jwt.verifier.name())).join("+")
}

/// The temporary header into which `jwt_authn` writes a claim that is meant for `header`.
///
/// The filter removes the claim headers of all its providers from every request that it sees, and a
/// port has only one such filter. With the real header name, one policy would remove that header
/// from the requests of another policy.
fn temporary_claim_header(claim: &str, header: &str) -> String {
    format!("x-chancery-claim-{}", names::short_hash(format!("{header} {claim}")))
}

/// Moves a claim from its temporary header into `header`, after removing any client-sent value.
fn copy_claim_to_header(route: &mut RouteBuilder<'_>, claim: &str, header: &Name) {
    let interim = temporary_claim_header(claim, header);
    route.trusted_headers.push(header.clone());
    route.update_filter_config(&CLAIM_HEADERS, |settings: &mut HeaderMutationPerRoute| {
        let mutations = &mut settings.mutations.get_or_insert_default().request_mutations;
        let removal = headers::remove_all_spellings(header);
        // Several claims may go into one header.
        if !mutations.contains(&removal) {
            mutations.push(removal);
        }
        mutations.extend([headers::copy(&interim, header), headers::remove(&interim)]);
    });
}

/// An RBAC principal that matches if the token's claim has the required value, as a string, a list
/// item, a boolean or a number. `payload` is the metadata key of the token's claims.
fn claim_principal(payload: &str, claim: &Claim) -> Principal {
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
    let matcher = metadata_matcher(
        [payload, &claim.name],
        MatchPattern::OrMatch(OrMatcher { value_matchers }),
    );
    rbac::principal(Identifier::SourcedMetadata(SourcedMetadata {
        metadata_matcher: Some(matcher),
        ..Default::default()
    }))
}

/// A matcher on the dynamic metadata that `jwt_authn` has written.
pub(super) fn metadata_matcher(path: [&str; 2], pattern: MatchPattern) -> MetadataMatcher {
    MetadataMatcher {
        filter: "envoy.filters.http.jwt_authn".into(),
        path: path.map(|key| PathSegment { segment: Some(Segment::Key(key.into())) }).into(),
        value: Some(ValueMatcher { match_pattern: Some(pattern) }),
        invert: false,
    }
}

/// The `jwt_authn` config for a port, with one requirement for each set of features.
fn ecds_config(sets: &[&[Feature]]) -> Any {
    let mut filter = JwtAuthentication::default();
    for set in sets {
        let jwts = || set.iter().filter_map(Feature::get::<Jwt>);
        let all = jwts().map(|Jwt { verifier, .. }| {
            // The verifier's name is also the metadata key under which its token's claims are
            // stored.
            let payload = verifier.name();
            let choices = verifier.providers.iter().enumerate().map(|(index, it)| {
                let name = format!("{payload}/{index}");
                filter.providers.insert(name.clone(), provider(it, verifier, &payload));
                RequiresType::ProviderName(name)
            });
            combine_requirements(choices.collect(), |requirements| {
                RequiresType::RequiresAny(JwtRequirementOrList { requirements })
            })
        });
        let all = combine_requirements(all.collect(), |requirements| {
            RequiresType::RequiresAll(JwtRequirementAndList { requirements })
        });
        filter
            .requirement_map
            .insert(requirement_name(jwts()), JwtRequirement { requires_type: Some(all) });
    }
    any_with_sorted_maps(&filter, MAP_FIELD_PATHS)
}

/// Combines `parts` with `list`. A single part is returned as is: Envoy rejects a list of one.
fn combine_requirements(
    mut parts: Vec<RequiresType>,
    list: fn(Vec<JwtRequirement>) -> RequiresType,
) -> RequiresType {
    match parts.len() {
        1 => parts.remove(0),
        _ => list(parts.into_iter().map(|it| JwtRequirement { requires_type: Some(it) }).collect()),
    }
}

fn provider(provider: &ir::JwtProvider, verifier: &JwtVerifier, payload: &str) -> JwtProvider {
    let keys = match &provider.keys {
        Jwks::Local(keys) => {
            JwksSourceSpecifier::LocalJwks(inline_string(keys).unwrap_or_default())
        }
        Jwks::Remote { uri, backend } => JwksSourceSpecifier::RemoteJwks(RemoteJwks {
            http_uri: Some(HttpUri {
                uri: uri.to_string(),
                timeout: seconds(5),
                http_upstream_type: Some(HttpUpstreamType::Cluster(backend.to_string())),
            }),
            cache_duration: seconds(300),
            // An unreachable JWKS server must not delay the listener's start.
            async_fetch: Some(JwksAsyncFetch {
                fast_listener: true,
                failed_refetch_duration: seconds(5),
            }),
            retry_policy: None,
        }),
    };
    let claims = verifier.claim_headers.iter().map(|(claim, header)| JwtClaimToHeader {
        header_name: temporary_claim_header(claim, header),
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
        // Keep the token in the request, because the next verifier may need it too.
        forward: true,
        payload_in_metadata: payload.into(),
        failed_status_in_metadata: FAILURE_METADATA_KEY.into(),
        normalize_payload_in_metadata: Some(NormalizePayload {
            space_delimited_claims: ir::SCOPE_CLAIMS.map(String::from).into(),
        }),
        claim_to_headers: claims.collect(),
        clock_skew_seconds: LEEWAY_SECONDS,
        ..Default::default()
    }
}

/// The union of two `jwt_authn` ECDS configs, for use while a proxy's routes may still reference
/// requirements of `old`. Returns `None` if `new` has them all, or if this is another filter.
pub(crate) fn transitional_jwt_config(old: &Resource, new: &Resource) -> Option<Arc<Resource>> {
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
    let bytes =
        extension_from_any(&new.name, any_with_sorted_maps(&both, MAP_FIELD_PATHS)).encode_to_vec();
    Some(Resource::new(new.name.clone(), bytes, [&*old.dependencies, &*new.dependencies].concat()))
}
