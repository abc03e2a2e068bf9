//! Basic authentication.

use envoy_types::pb::envoy::extensions::filters::http::basic_auth::v3::BasicAuth;

use super::{EnvoyFeature, RouteBuilder, local_reply};
use crate::{ir, translate::wire::*};

impl EnvoyFeature for ir::BasicAuth {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let auth = BasicAuth { users: inline(&self.users), ..Default::default() };
        route.add_step(vec![extension("envoy.filters.http.basic_auth", &auth)]);
        // Envoy's own challenge has the URL as its realm.
        route.add_metadata(local_reply::CHALLENGE, &format!("Basic realm={:?}", self.realm));
    }
}
