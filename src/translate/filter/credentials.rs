//! API keys and basic authentication.

use envoy_types::pb::envoy::{
    config::core::v3::TypedExtensionConfig,
    extensions::filters::http::{
        api_key_auth::v3::{ApiKeyAuth, Credential, KeySource},
        basic_auth::v3::BasicAuth,
    },
};

use crate::{ir::Name, translate::wire::*};

pub(super) fn api_key(header: &str, keys: &[Name]) -> TypedExtensionConfig {
    let credentials =
        keys.iter().map(|key| Credential { key: key.to_string(), client: "client".into() });
    let key_sources = vec![KeySource { header: header.into(), ..Default::default() }];
    let auth = ApiKeyAuth { credentials: credentials.collect(), key_sources, forwarding: None };
    extension("envoy.filters.http.api_key_auth", &auth)
}

pub(super) fn basic(users: &str) -> TypedExtensionConfig {
    extension(
        "envoy.filters.http.basic_auth",
        &BasicAuth { users: inline(users), ..Default::default() },
    )
}
