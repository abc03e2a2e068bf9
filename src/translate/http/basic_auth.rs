//! Translates [`ir::BasicAuth`] into Envoy's `basic_auth` filter.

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
            users: inline_string(&self.users),
            forward_username_header: USER_HEADER.into(),
            ..Default::default()
        };
        route.add_step(vec![
            extension("envoy.filters.http.basic_auth", &auth),
            user_to_filter_state(),
        ]);
        // The router removes these headers, after all checks and before it adds any header.
        route
            .route
            .request_headers_to_remove
            .extend(["authorization", USER_HEADER].map(String::from));
        // Replace Envoy's `WWW-Authenticate` challenge, which uses the request URL as its realm.
        route.add_metadata(local_reply::CHALLENGE, &format!("Basic realm={:?}", self.realm));
    }
}

/// A filter that copies the user name into the filter state, where the access log reads it.
fn user_to_filter_state() -> TypedExtensionConfig {
    let format = inline_string(&headers::value_of(USER_HEADER)).map(Format::TextFormatSource);
    let user = FilterStateValue {
        key: Some(Key::ObjectKey("chancery.user".into())),
        factory_key: "envoy.string".into(),
        value: Some(Value::FormatString(SubstitutionFormatString { format, ..Default::default() })),
        ..Default::default()
    };
    let config = Config { on_request_headers: vec![user], ..Default::default() };
    extension("envoy.filters.http.set_filter_state", &config)
}
