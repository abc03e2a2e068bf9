//! JSON Web Token (JWT) authentication, and authorization by claims.

use serde_json::json;

use super::{FeatureType, GuardScope, Properties, Stage};
use crate::ir::{Name, phrases};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Jwt {
    pub verifier: JwtVerifier,
    /// A token must have at least one claim from each of these lists.
    pub required: Vec<Vec<Claim>>,
}

impl FeatureType for Jwt {
    fn properties(&self) -> Properties<'_> {
        let remote = self.verifier.providers.iter().filter_map(|provider| match &provider.keys {
            Jwks::Remote { backend, .. } => Some(backend),
            Jwks::Local(_) => None,
        });
        Properties {
            stage: Stage::Jwt,
            guard_scope: GuardScope::Requests,
            backends: remote.collect(),
        }
    }

    fn describe(&self) -> String {
        let issuers = phrases::list(self.verifier.providers.iter().map(|it| &it.issuer));
        let claims = self.required.iter().map(|any| {
            let choices = any.iter().map(|it| format!("{}={}", it.name, it.value));
            format!(", with one of the claims [{}]", phrases::list(choices))
        });
        format!(
            "requires a JWT in the {} header, issued by {issuers}{}",
            self.verifier.header,
            String::from_iter(claims)
        )
    }
}

/// Accepts a token from any of its providers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct JwtVerifier {
    pub providers: Vec<JwtProvider>,
    pub header: Name,
    pub prefix: Name,
    /// Pairs of a claim and the request header into which it is copied.
    pub claim_headers: Vec<(Name, Name)>,
}

impl JwtVerifier {
    /// A hash of all fields, so equal verifiers have the same name.
    pub fn name(&self) -> String {
        let Self { providers, header, prefix, claim_headers } = self;
        let providers =
            providers.iter().map(|JwtProvider { issuer, audiences, keys }| match keys {
                Jwks::Local(keys) => json!([issuer, audiences, keys]),
                Jwks::Remote { uri, backend } => json!([issuer, audiences, uri, backend]),
            });
        let text = json!([Vec::from_iter(providers), header, prefix, claim_headers]).to_string();
        crate::names::strong_hash(&text)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct JwtProvider {
    pub issuer: Name,
    pub audiences: Vec<Name>,
    pub keys: Jwks,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Jwks {
    Local(Name),
    Remote { uri: Name, backend: Name },
}

/// Requires the claim `name` to equal `value`, or to be a list that contains it. A scope claim is
/// treated as a list of its space-separated words.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Claim {
    pub name: Name,
    pub value: Name,
}

/// The claims in which providers put scopes.
pub(crate) const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];
