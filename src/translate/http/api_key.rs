//! API keys.

use envoy_types::pb::envoy::extensions::filters::http::api_key_auth::v3::{
    ApiKeyAuth, Credential, KeySource,
};

use super::{EnvoyFeature, RouteBuilder};
use crate::{ir::ApiKey, translate::wire::*};

impl EnvoyFeature for ApiKey {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let credentials = self
            .keys
            .iter()
            .map(|key| Credential { key: key.to_string(), client: "client".into() });
        let key_sources = vec![KeySource { header: self.header.to_string(), ..Default::default() }];
        let auth = ApiKeyAuth { credentials: credentials.collect(), key_sources, forwarding: None };
        route.add_step(vec![extension("envoy.filters.http.api_key_auth", &auth)]);
    }
}
