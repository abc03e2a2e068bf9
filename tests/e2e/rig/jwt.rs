//! An issuer of tokens.

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use serde_json::{Value, json};

pub struct Issuer(&'static str, EcdsaKeyPair);

impl Issuer {
    pub fn new(name: &'static str) -> Self {
        Self(name, EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    pub fn jwks(&self) -> String {
        let (x, y) = self.1.public_key().as_ref()[1..].split_at(32);
        json!({ "keys": [{ "kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y) }] }).to_string()
    }

    /// The fields of a provider with these keys, in YAML.
    pub fn provider(&self) -> String {
        format!("issuer: {}, jwks: {{local: {{inline: {:?}}}}}", self.0, self.jwks())
    }

    pub fn token(&self, mut claims: Value) -> String {
        claims["iss"] = self.0.into();
        let signed =
            [json!({ "alg": "ES256" }), claims].map(|it| BASE64.encode(it.to_string())).join(".");
        format!(
            "{signed}.{}",
            BASE64.encode(self.1.sign(&SystemRandom::new(), signed.as_bytes()).unwrap())
        )
    }
}
