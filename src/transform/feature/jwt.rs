//! Builds the [`ir::Jwt`] feature from a list of [`Issuer`]s and the [`TokenSettings`].

use std::collections::BTreeMap;

use super::jwks;
use crate::{
    ir::{self, Feature, Name},
    resource::{
        Entry,
        chancery::{Claim, Jwks, TokenRequirements},
        field::{HeaderName, Text, require},
    },
    transform::backend::{Resolver, UrlOptions},
};

pub(in crate::transform) struct Issuer<'i> {
    pub issuer: &'i Name,
    pub audiences: &'i [Text<1, 1024>],
    pub jwks: &'i Jwks,
}

/// Where a request carries its token, and which scopes and claims the token must have.
pub(in crate::transform) struct TokenSettings<'t> {
    pub header: Option<&'t HeaderName>,
    /// The default is `Bearer` in the `Authorization` header, and no prefix in any other header.
    pub prefix: Option<&'t str>,
    pub scopes: &'t TokenRequirements<Text<1, 256>>,
    pub claims: &'t TokenRequirements<Claim>,
    pub claim_headers: &'t BTreeMap<String, HeaderName>,
}

impl TokenSettings<'_> {
    pub fn header(&self) -> Name {
        self.header.map_or("authorization".into(), |it| it.to_ascii_lowercase().into())
    }
}

/// `author` is the object that lists the issuers. `ca_secret` holds the CAs to trust when fetching
/// a remote JWKS.
pub(in crate::transform) fn resolve(
    resolver: &mut Resolver<'_, '_>,
    author: &Entry,
    ca_secret: Option<Name>,
    issuers: Vec<Issuer<'_>>,
    token: TokenSettings<'_>,
) -> Result<Feature, String> {
    let providers = issuers.into_iter().map(|it| {
        let keys = match it.jwks {
            Jwks::Local { inline } => ir::Jwks::Local(jwks::validate(inline)?.into()),
            Jwks::Remote { uri } => {
                require(!uri.host.contains('_'), || {
                    format!(
                        "Envoy cannot fetch a JWKS from {}, because the hostname contains '_'; \
                         use another hostname",
                        uri.host
                    )
                })?;
                let backend = resolver.url(
                    uri,
                    author,
                    UrlOptions {
                        ca_bundle: ca_secret.clone(),
                        is_proxy_initiated: true,
                        ..UrlOptions::default()
                    },
                );
                ir::Jwks::Remote {
                    uri: uri.to_string().into(),
                    backend: backend.map_err(|it| it.message)?,
                }
            }
        };
        Ok(ir::JwtProvider {
            issuer: it.issuer.clone(),
            audiences: it.audiences.iter().map(|it| it.0.clone()).collect(),
            keys,
        })
    });
    let providers = providers.collect::<Result<Vec<_>, String>>()?;
    // A symmetric (`oct`) key can also sign tokens, so it must be redacted.
    providers.iter().for_each(|it| {
        if let ir::Jwks::Local(keys) = &it.keys
            && keys.contains(r#""oct""#)
        {
            resolver.cx.mark_confidential(keys)
        }
    });

    let header = token.header();
    require(&*header != "host", || "the Host header cannot carry a token")?;
    let prefix =
        token.prefix.unwrap_or(if &*header == "authorization" { "Bearer" } else { "" }).trim();
    require(prefix.chars().all(|c| c.is_ascii_graphic()), || "the prefix must be one word")?;
    let claim_headers = token.claim_headers.iter().map(|(claim, name)| {
        require(
            !claim.is_empty() && !name.eq_ignore_ascii_case("host"),
            || "a claim must have a name, and cannot be copied into the Host header",
        )?;
        Ok((claim.as_str().into(), name.to_ascii_lowercase().into()))
    });
    let claim_headers = claim_headers.collect::<Result<_, String>>()?;
    let prefix = if prefix.is_empty() { Name::default() } else { format!("{prefix} ").into() };

    let scope = |it: &Text<1, 256>| {
        ir::SCOPE_CLAIMS.map(|name| ir::Claim { name: name.into(), value: it.0.clone() }).into()
    };
    let claim = |it: &Claim| {
        it.values
            .iter()
            .map(|value| ir::Claim { name: it.claim.0.clone(), value: value.0.clone() })
            .collect()
    };
    let required =
        [required_claims(token.scopes, scope), required_claims(token.claims, claim)].concat();
    Ok(Feature::from(ir::Jwt {
        verifier: ir::JwtVerifier { providers, header, prefix, claim_headers },
        required,
    }))
}

/// Converts `allOf` and `anyOf` to lists of claims, where a token needs one claim from each list.
fn required_claims<T>(
    needed: &TokenRequirements<T>,
    to_claims: impl Fn(&T) -> Vec<ir::Claim>,
) -> Vec<Vec<ir::Claim>> {
    let any =
        Some(Vec::from_iter(needed.any_of.iter().flat_map(&to_claims))).filter(|it| !it.is_empty());
    needed.all_of.iter().map(to_claims).chain(any).collect()
}
