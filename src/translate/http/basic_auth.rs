//! Basic authentication.

use envoy_types::pb::envoy::{
    config::core::v3::{
        SubstitutionFormatString, TypedExtensionConfig, substitution_format_string::Format,
    },
    extensions::filters::{
        common::set_filter_state::v3::{
            FilterStateValue,
            filter_state_value::{Key, Value},
        },
        http::{basic_auth::v3::BasicAuth, set_filter_state::v3::Config},
    },
};

use super::{EnvoyFeature, RouteBuilder, headers, local_reply};
use crate::{ir, translate::proto::encode::*};

const USER_HEADER: &str = "x-chancery-user";

impl EnvoyFeature for ir::BasicAuth {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let auth = BasicAuth {
            users: inline(&self.users),
            forward_username_header: USER_HEADER.into(),
            ..Default::default()
        };
        route.add_step(vec![extension("envoy.filters.http.basic_auth", &auth), keep_user()]);
        // The router removes them, after all checks and before it adds any header.
        route
            .route
            .request_headers_to_remove
            .extend(["authorization", USER_HEADER].map(String::from));
        // Envoy's own challenge has the URL as its realm.
        route.add_metadata(local_reply::CHALLENGE, &format!("Basic realm={:?}", self.realm));
    }
}

/// Puts the user where the access log finds it.
fn keep_user() -> TypedExtensionConfig {
    let format = inline(&headers::value_of(USER_HEADER)).map(Format::TextFormatSource);
    let user = FilterStateValue {
        key: Some(Key::ObjectKey("chancery.user".into())),
        factory_key: "envoy.string".into(),
        value: Some(Value::FormatString(SubstitutionFormatString { format, ..Default::default() })),
        ..Default::default()
    };
    let config = Config { on_request_headers: vec![user], ..Default::default() };
    extension("envoy.filters.http.set_filter_state", &config)
}
