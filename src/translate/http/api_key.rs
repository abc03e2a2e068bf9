//! API keys.

use envoy_types::pb::envoy::{
    config::core::v3::TypedExtensionConfig,
    extensions::filters::http::api_key_auth::v3::{ApiKeyAuth, Credential, Forwarding, KeySource},
};
use jiff::Timestamp;

use super::{EnvoyFeature, RouteBuilder, headers};
use crate::{ir::ApiKey, translate::proto::encode::*};

/// It holds the time at which the client's key expires, and then whether that is still to come.
const EXPIRY_HEADER: &str = "x-chancery-key-expiry";
const VALID: &str = "valid";

impl EnvoyFeature for ApiKey {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let credentials = self.keys.iter().map(|it| Credential {
            key: it.value.to_string(),
            client: it.expires.unwrap_or(Timestamp::MAX).to_string(),
        });
        if self.keys.iter().all(|it| it.expires.is_none()) {
            return route.add_step(vec![check(&self.header, credentials.collect(), None)]);
        }
        // A key ends by the proxy's own clock, since Chancery may be down by then. The filter knows
        // no times, so a second one takes the verdict for its key, and answers with the same 401.
        let client = Forwarding { header: EXPIRY_HEADER.into(), hide_credentials: false };
        let verdict = format!(
            "%CEL(request.time < timestamp(request.headers['{EXPIRY_HEADER}']) ? '{VALID}' : 'expired')%"
        );
        route.add_step(vec![
            headers::mutating(vec![headers::remove(EXPIRY_HEADER)]),
            check(&self.header, credentials.collect(), Some(client)),
            headers::mutating(vec![headers::set_formatted(EXPIRY_HEADER, verdict)]),
            check(
                EXPIRY_HEADER,
                vec![Credential { key: VALID.into(), client: VALID.into() }],
                None,
            ),
        ]);
        route.route.request_headers_to_remove.push(EXPIRY_HEADER.into());
    }
}

fn check(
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
