//! Translates [`ApiKey`] authentication, including key expiry, into Envoy's `api_key_auth` filter.

use envoy_types::pb::envoy::{
    config::core::v3::TypedExtensionConfig,
    extensions::filters::http::api_key_auth::v3::{ApiKeyAuth, Credential, Forwarding, KeySource},
};
use jiff::Timestamp;

use super::{EnvoyFeature, RouteBuilder, headers};
use crate::{ir::ApiKey, translate::proto::encode::*};

/// An internal header. It first holds the expiry time of the client's key, and is then overwritten
/// with `valid` or `expired`.
const EXPIRY_HEADER: &str = "x-chancery-key-expiry";
const VALID: &str = "valid";

impl EnvoyFeature for ApiKey {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let credentials = self.keys.iter().map(|it| Credential {
            key: it.value.to_string(),
            client: it.expires.unwrap_or(Timestamp::MAX).to_string(),
        });
        if self.keys.iter().all(|it| it.expires.is_none()) {
            return route.add_step(vec![api_key_filter(&self.header, credentials.collect(), None)]);
        }
        // Keys expire by the proxy's own clock, because Chancery may be down at the time. The
        // filter has no notion of expiry, so it forwards the expiry time as the client ID, and CEL
        // compares that with the request time. A second filter accepts only `valid` as its key, so
        // an expired key gets the same 401 as an unknown one.
        let client = Forwarding { header: EXPIRY_HEADER.into(), hide_credentials: false };
        let validity = format!(
            "%CEL(request.time < timestamp(request.headers['{EXPIRY_HEADER}']) ? '{VALID}' : 'expired')%"
        );
        route.add_step(vec![
            headers::mutation_filter(vec![headers::remove(EXPIRY_HEADER)]),
            api_key_filter(&self.header, credentials.collect(), Some(client)),
            headers::mutation_filter(vec![headers::set_formatted(EXPIRY_HEADER, validity)]),
            api_key_filter(
                EXPIRY_HEADER,
                vec![Credential { key: VALID.into(), client: VALID.into() }],
                None,
            ),
        ]);
        route.route.request_headers_to_remove.push(EXPIRY_HEADER.into());
    }
}

fn api_key_filter(
    header: &str,
    credentials: Vec<Credential>,
    forwarding: Option<Forwarding>,
) -> TypedExtensionConfig {
    let key_sources = vec![KeySource { header: header.into(), ..Default::default() }];
    extension(
        "envoy.filters.http.api_key_auth",
        &ApiKeyAuth { credentials, key_sources, forwarding },
    )
}
