//! JSON Web Tokens.

use serde_json::json;

use super::{FeatureType, Guards, Stage};
use crate::ir::{Name, phrases};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Jwt {
    pub verifier: Verifier,
    /// Of each of these lists, a token must have one claim.
    pub required: Vec<Vec<Claim>>,
}

impl FeatureType for Jwt {
    fn stage(&self) -> Stage {
        Stage::Token
    }

    fn guards(&self) -> Guards {
        Guards::Requests
    }

    fn backends(&self) -> Vec<&Name> {
        let remote = self.verifier.providers.iter().filter_map(|provider| match &provider.keys {
            Jwks::Remote { backend, .. } => Some(backend),
            Jwks::Local(_) => None,
        });
        remote.collect()
    }

    fn describe(&self) -> String {
        let issuers = phrases::list(self.verifier.providers.iter().map(|it| &it.issuer));
        let claims = self.required.iter().map(|any| {
            let choices = any.iter().map(|it| format!("{}={}", it.name, it.value));
            format!(", with one of [{}]", phrases::list(choices))
        });
        format!(
            "{} must have a token from {issuers}{}",
            self.verifier.header,
            String::from_iter(claims)
        )
    }
}

/// Takes the tokens of any of its providers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Verifier {
    pub providers: Vec<JwtProvider>,
    pub header: Name,
    pub prefix: Name,
    /// Claims, each with the header in which it is passed on.
    pub claim_headers: Vec<(Name, Name)>,
}

impl Verifier {
    /// Follows from all of its fields.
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

/// A claim that is `value`, or a list with it. Each word of a scope counts as an item.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Claim {
    pub name: Name,
    pub value: Name,
}

/// The claims in which providers put scopes.
pub(crate) const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];
