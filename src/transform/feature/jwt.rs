//! JSON Web Tokens.

use std::collections::BTreeMap;

use super::jwks;
use crate::{
    ir::{self, Feature, Name},
    resource::{
        Entry,
        chancery::{Claim, Jwks, Needed},
        field::{HeaderName, Text, require},
    },
    transform::backend::{Approach, Resolver},
};

pub(in crate::transform) struct Issuer<'i> {
    pub issuer: &'i Name,
    pub audiences: &'i [Text<1, 1024>],
    pub jwks: &'i Jwks,
}

/// Where a token is, and what it must hold.
pub(in crate::transform) struct Token<'t> {
    pub header: Option<&'t HeaderName>,
    /// By default `Bearer` in `Authorization`, and nothing in any other header.
    pub prefix: Option<&'t str>,
    pub scopes: &'t Needed<Text<1, 256>>,
    pub claims: &'t Needed<Claim>,
    pub claim_headers: &'t BTreeMap<String, HeaderName>,
}

impl Token<'_> {
    pub fn header(&self) -> Name {
        self.header.map_or("authorization".into(), |it| it.to_ascii_lowercase().into())
    }
}

/// `author` has given the issuers. `authority` is for the URLs of their keys.
pub(in crate::transform) fn resolve(
    resolver: &mut Resolver<'_, '_>,
    author: &Entry,
    authority: Option<Name>,
    issuers: Vec<Issuer<'_>>,
    token: Token<'_>,
) -> Result<Feature, String> {
    let providers = issuers.into_iter().map(|it| {
        let keys = match it.jwks {
            Jwks::Local { inline } => ir::Jwks::Local(jwks::vetted(inline)?.into()),
            Jwks::Remote { uri } => {
require(!uri.host.contains('_'), || format!("Envoy fetches no keys from {}, since it has a '_'; give the server another name", uri.host))?;
                let backend = resolver.url(
                    uri,
                    author,
                    Approach {
                        authority: authority.clone(),
                        is_side_call: true,
                        ..Approach::default()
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
    // A shared secret signs tokens too.
    providers.iter().for_each(|it| {
        if let ir::Jwks::Local(keys) = &it.keys
            && keys.contains(r#""oct""#)
        {
            resolver.cx.conceal(keys)
        }
    });

    let header = token.header();
    require(&*header != "host", || "a token cannot be in Host")?;
    let prefix =
        token.prefix.unwrap_or(if &*header == "authorization" { "Bearer" } else { "" }).trim();
    require(prefix.chars().all(|c| c.is_ascii_graphic()), || "the prefix must be one word")?;
    let claim_headers = token.claim_headers.iter().map(|(claim, name)| {
        require(
            !claim.is_empty() && !name.eq_ignore_ascii_case("host"),
            || "a claim needs a name, and cannot go into Host",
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
    let required = [choices(token.scopes, scope), choices(token.claims, claim)].concat();
    Ok(Feature::from(ir::Jwt {
        verifier: ir::Verifier { providers, header, prefix, claim_headers },
        required,
    }))
}

fn choices<T>(needed: &Needed<T>, ways: impl Fn(&T) -> Vec<ir::Claim>) -> Vec<Vec<ir::Claim>> {
    let any =
        Some(Vec::from_iter(needed.any_of.iter().flat_map(&ways))).filter(|it| !it.is_empty());
    needed.all_of.iter().map(ways).chain(any).collect()
}
