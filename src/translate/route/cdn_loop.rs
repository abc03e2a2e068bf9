//! Detects requests that a tenant's origin has sent back to the fleet, using the `CDN-Loop` header
//! of RFC 8586.

use envoy_types::pb::envoy::{
    config::{
        core::v3::header_value_option::HeaderAppendAction::AppendIfExistsOrAdd,
        route::v3::{HeaderMatcher, VirtualHost, header_matcher::HeaderMatchSpecifier},
    },
    r#type::matcher::v3::{StringMatcher, string_matcher::MatchPattern},
};

use crate::{
    ir::CDN_LOOP,
    translate::{proto::encode::*, route},
};

/// Makes `host` add `cdn_id` to `CDN-Loop`, and respond with 508 to requests that already have it.
pub(crate) fn configure(host: &mut VirtualHost, cdn_id: &str) {
    let has_id = StringMatcher {
        ignore_case: false,
        match_pattern: Some(MatchPattern::Contains(cdn_id.into())),
    };
    let mut looped = route::direct_response_route("loop", 508);
    looped.r#match.get_or_insert_default().headers.push(HeaderMatcher {
        name: CDN_LOOP.into(),
        header_match_specifier: Some(HeaderMatchSpecifier::StringMatch(has_id)),
        ..Default::default()
    });
    host.routes.push(looped);
    // Envoy applies a virtual host's header changes after a route's, so no tenant can undo this.
    host.request_headers_to_add.push(header(CDN_LOOP, cdn_id, AppendIfExistsOrAdd));
}
