//! Validates an inline JSON Web Key Set (JWKS). If Envoy rejected one key set, it would reject the
//! JWT configuration of the whole port.

use aws_lc_rs::signature::{self, ParsedPublicKey};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Map, Value, json};

use crate::resource::field::require;

/// Returns the set's signing keys as a JWKS, each with only the fields that were validated.
pub(super) fn validate(text: &str) -> Result<String, String> {
    let set: Value = serde_json::from_str(text).map_err(|_| "the key set is not JSON")?;
    let signing = set["keys"]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .filter(|(_, key)| key["use"] != "enc");
    let keys = signing.map(|(index, key)| {
        validate_key(key).map_err(|cause| format!("keys[{index}] of the key set {cause}"))
    });
    let keys = keys.collect::<Result<Vec<_>, _>>()?;
    require(!keys.is_empty(), || "the key set has no signing key")
        .map(|()| json!({ "keys": keys }).to_string())
}

fn validate_key(key: &Value) -> Result<Map<String, Value>, String> {
    let text = |field: &str| key[field].as_str().unwrap_or_default();
    let bytes = |field| {
        BASE64_URL_SAFE_NO_PAD.decode(text(field).trim_end_matches('=')).unwrap_or_default()
    };
    let on_curve =
        |curve| ParsedPublicKey::new(curve, [vec![4], bytes("x"), bytes("y")].concat()).is_ok();
    let (is_valid, algorithms, fields): (_, &[&str], &[&str]) = match (text("kty"), text("crv")) {
        ("RSA", _) => {
            let is_valid = (256..=1025).contains(&bytes("n").len())
                && bytes("n").last().is_some_and(|it| it % 2 == 1)
                && bytes("e") == [1, 0, 1];
            (is_valid, &["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"], &["n", "e"])
        }
        ("EC", "P-256") => {
            (on_curve(&signature::ECDSA_P256_SHA256_FIXED), &["ES256"], &["crv", "x", "y"])
        }
        ("EC", "P-384") => {
            (on_curve(&signature::ECDSA_P384_SHA384_FIXED), &["ES384"], &["crv", "x", "y"])
        }
        ("EC", "P-521") => {
            (on_curve(&signature::ECDSA_P521_SHA512_FIXED), &["ES512"], &["crv", "x", "y"])
        }
        ("OKP", "Ed25519") => (bytes("x").len() == 32, &["EdDSA"], &["crv", "x"]),
        ("oct", _) => (!bytes("k").is_empty(), &["HS256", "HS384", "HS512"], &["k"]),
        _ => return Err("is of a type or curve that is not supported".into()),
    };
    require(is_valid, || "is malformed, or too weak")?;
    require(
        text("alg").is_empty() || algorithms.contains(&text("alg")),
        || "has an alg that does not match its key type",
    )?;
    let kept = ["kty", "kid", "alg"].iter().chain(fields).filter(|it| !text(it).is_empty());
    Ok(kept.map(|&field| (field.into(), text(field).into())).collect())
}
