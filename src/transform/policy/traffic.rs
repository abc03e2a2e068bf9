//! Maps the fields of a TrafficPolicy to IR features, using the builders in `transform::feature`.
//!
//! [`map_fields`] handles every field. For example, each entry of `rateLimits` goes through
//! [`resolve_rate_limit`] to become a [`crate::ir::RateLimit`]. An error here closes the HTTP rules
//! that the policy targets (see [`super::rules`]) and appears in the policy's `Accepted` condition.

use super::{MergeStrategy, PolicyEffect, PolicyError, PolicyType};
use crate::{
    ir::{Addresses, ApiKeyValue, Compression, ExternalAuth, Feature, GuardScope, RateLimitKey},
    resource::{
        Entry, Key, Kind, Object, Resource, Role,
        address::Network,
        chancery::{self, TrafficPolicy},
        field::HeaderName,
        kubernetes::Secret,
    },
    status::Refusal,
    transform::{backend::Resolver, feature::*},
};

impl PolicyType for TrafficPolicy {
    const MERGE: MergeStrategy = MergeStrategy::Stack;

    fn can_target(_: Kind, role: Role) -> bool {
        matches!(role, Role::Gateway | Role::Route)
    }

    fn resolve(
        resolver: &mut Resolver<'_, '_>,
        policy: Object<'_, Self>,
        effect: &mut PolicyEffect,
    ) -> Result<(), PolicyError> {
        // An error closes only HTTP requests. `clientAddresses`, the only guard for connections,
        // cannot fail, so TCP, TLS and UDP routes stay guarded without being closed.
        let owner = policy.key().to_string();
        resolve(resolver, policy.entry, &owner, policy.spec(), effect)
            .map_err(|cause| PolicyError::invalid(cause, GuardScope::Requests))
    }
}

/// Maps `spec` to `effect`, and fails if any reference in it cannot be resolved. `author` is the
/// object that contains `spec`. Equal rate limits with the same `owner` and the same position in
/// their list share a token bucket.
pub(in crate::transform) fn resolve(
    resolver: &mut Resolver<'_, '_>,
    author: &Entry,
    owner: &str,
    spec: &TrafficPolicy,
    effect: &mut PolicyEffect,
) -> Result<(), String> {
    let earlier = std::mem::take(&mut resolver.unresolved);
    let outcome = map_fields(resolver, author, owner, spec, effect);
    let own = std::mem::replace(&mut resolver.unresolved, earlier);
    let unresolved = Refusal::join(&own);
    own.into_iter().for_each(|it| resolver.add_unresolved(it));
    unresolved.map_or(outcome, |why| Err(why.message))
}

fn map_fields(
    resolver: &mut Resolver<'_, '_>,
    author: &Entry,
    owner: &str,
    spec: &TrafficPolicy,
    effect: &mut PolicyEffect,
) -> Result<(), String> {
    // Destructured without `..`, so that the compiler reports a field that is not handled.
    let TrafficPolicy {
        target_refs: _,
        target_selectors: _,
        client_addresses,
        jwt,
        api_key,
        basic_auth,
        external_auth,
        allow_ambiguous_paths,
        rate_limits,
        body_limit,
        compression,
        cors,
        request_headers,
        response_headers,
        rewrite,
        redirect,
        respond,
        upstream_credential,
    } = spec;
    let features = &mut effect.features;
    let at = |field: &'static str| move |cause| format!("{field}: {cause}");
    features.extend(client_addresses.as_ref().map(resolve_client_addresses));
    if let Some(it) = jwt {
        features.push(resolve_jwt(resolver, author, it).map_err(at("jwt"))?);
    }
    if let Some(it) = api_key {
        let entries = it.secret_refs.iter().flat_map(|it| secret::entries(resolver, &it.name.0));
        let keys = entries.map(|(_, value)| ApiKeyValue { value, expires: None }).collect();
        features.extend(
            api_key::resolve(resolver.cx, it.header.as_ref(), "", keys).map_err(at("apiKey"))?,
        );
    }
    if let Some(it) = basic_auth {
        let users = secret::entries(resolver, &it.secret_ref.name.0);
        features.push(
            basic_auth::resolve(resolver.cx, &users, it.realm.as_deref())
                .map_err(at("basicAuth"))?,
        );
    }
    if let Some(it) = external_auth {
        let (check, allows_ambiguous_paths) =
            (external_auth::resolve(resolver, it), allow_ambiguous_paths.0);
        features.extend(check.map(|it| ExternalAuth { allows_ambiguous_paths, ..it }.into()));
    }
    for (index, it) in rate_limits.iter().enumerate() {
        features
            .push(resolve_rate_limit(&format!("{owner} {index}"), it).map_err(at("rateLimits"))?);
    }
    if let Some(it) = body_limit {
        features.push(body_limit::resolve(it).map_err(at("bodyLimit"))?);
    }
    features.extend(compression.iter().map(resolve_compression));
    if let Some(it) = cors {
        features.push(cors::resolve(it).map_err(at("cors"))?);
    }
    if let Some(it) = request_headers {
        features.extend(headers::request(it).map_err(at("requestHeaders"))?);
    }
    if let Some(it) = response_headers {
        features.push(headers::response(it).map_err(at("responseHeaders"))?);
    }
    if let Some(it) = rewrite {
        features.extend(rewrite::resolve(it).map_err(at("rewrite"))?);
    }
    if let Some(it) = redirect {
        effect.action = Some(action::redirect(it).map_err(at("redirect"))?);
    }
    if let Some(it) = respond {
        let body = it.body.as_deref().unwrap_or("");
        effect.action =
            Some(action::respond(it.status_code.0 as u16, body).map_err(at("respond"))?);
    }
    if let Some(it) = upstream_credential {
        effect.credential =
            resolve_upstream_credential(resolver, it).map_err(at("upstreamCredential"))?;
        let (namespace, name) = (&resolver.from().namespace, &it.secret_ref.name.0);
        effect.credential_secret = Some(Key::new(Secret::KIND, namespace, name));
    }
    Ok(())
}

fn resolve_client_addresses(spec: &chancery::ClientAddresses) -> Feature {
    let networks = |list: &[Network]| list.iter().map(|it| it.0).collect();
    Addresses { allow: spec.allow.as_deref().map(networks), deny: networks(&spec.deny) }.into()
}

fn resolve_compression(spec: &chancery::Compression) -> Feature {
    Feature::from(match spec.kind {
        chancery::Encoding::Gzip => Compression::Gzip,
        chancery::Encoding::Brotli => Compression::Brotli,
        chancery::Encoding::Zstd => Compression::Zstd,
    })
}

fn resolve_jwt(
    resolver: &mut Resolver<'_, '_>,
    author: &Entry,
    spec: &chancery::Jwt,
) -> Result<Feature, String> {
    let issuers = spec.providers.iter().map(|it| jwt::Issuer {
        issuer: &it.issuer.0,
        audiences: &it.audiences,
        jwks: &it.jwks,
    });
    let token = jwt::TokenSettings {
        header: spec.header.as_ref(),
        prefix: None,
        scopes: &spec.scopes,
        claims: &spec.claims,
        claim_headers: &spec.claim_headers,
    };
    jwt::resolve(resolver, author, None, issuers.collect(), token)
}

fn resolve_rate_limit(owner: &str, spec: &chancery::RateLimit) -> Result<Feature, String> {
    let per = match &spec.per_header {
        Some(header) => RateLimitKey::Header(header.to_ascii_lowercase().into()),
        None if spec.per_client_address.0 => RateLimitKey::ClientAddress,
        None => RateLimitKey::All,
    };
    // Only a per-client limit counts requests before authentication. Otherwise a client without
    // credentials could use up a limit that other clients share.
    let is_early = per == RateLimitKey::ClientAddress;
    rate_limit::resolve(owner, spec.requests.0, spec.period.0, per, is_early)
}

fn resolve_upstream_credential(
    resolver: &mut Resolver<'_, '_>,
    credential: &chancery::UpstreamCredential,
) -> Result<Vec<Feature>, String> {
    let chancery::SecretKey { name, key } = &credential.secret_ref;
    let found = secret::entries(resolver, &name.0).into_iter().find(|(it, _)| *it == key.0);
    let (_, value) = found.ok_or_else(|| format!("the Secret {} has no key {}", name.0, key.0))?;
    let header = credential.header.clone().unwrap_or(HeaderName("authorization".into()));
    let value = format!("{}{value}", credential.prefix.as_deref().unwrap_or("")).into();
    headers::credential(resolver.cx, &header, &value)
}
