//! Basic authentication.

use envoy_types::pb::envoy::{
    config::core::v3::TypedExtensionConfig,
    extensions::filters::http::{
        basic_auth::v3::BasicAuth,
        header_to_metadata::v3::{
            Config,
            config::{KeyValuePair, Rule},
        },
    },
};

use super::{EnvoyFeature, NAMESPACE, RouteBuilder, local_reply};
use crate::{ir, translate::wire::*};

const USER_HEADER: &str = "x-chancery-user";
/// Where the access log finds the user, in the request's metadata.
const USER: &str = "user";

impl EnvoyFeature for ir::BasicAuth {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let auth = BasicAuth {
            users: inline(&self.users),
            forward_username_header: USER_HEADER.into(),
            ..Default::default()
        };
        route.add_step(vec![extension("envoy.filters.http.basic_auth", &auth), keep_user()]);
        // The router removes it, after all checks and before it adds any header.
        route.route.request_headers_to_remove.push("authorization".into());
        // Envoy's own challenge has the URL as its realm.
        route.add_metadata(local_reply::CHALLENGE, &format!("Basic realm={:?}", self.realm));
    }
}

/// The filter's own metadata would be under the name of whichever step it runs in.
fn keep_user() -> TypedExtensionConfig {
    let place = KeyValuePair {
        metadata_namespace: NAMESPACE.into(),
        key: USER.into(),
        ..Default::default()
    };
    let rule = Rule {
        header: USER_HEADER.into(),
        on_header_present: Some(place),
        remove: true,
        ..Default::default()
    };
    extension(
        "envoy.filters.http.header_to_metadata",
        &Config { request_rules: vec![rule], ..Default::default() },
    )
}
