//! Corrects the local replies that authentication filters send. [`mappers`] sets the route's
//! `WWW-Authenticate` challenge on a 401, and turns the 403 for a wrong JWT audience into a 401.

use envoy_types::pb::envoy::{
    config::{
        accesslog::v3::{
            AndFilter, MetadataFilter, access_log_filter::FilterSpecifier, comparison_filter::Op,
        },
        core::v3::header_value_option::HeaderAppendAction::OverwriteIfExists,
    },
    extensions::filters::network::http_connection_manager::v3::{LocalReplyConfig, ResponseMapper},
    r#type::matcher::v3::value_matcher::MatchPattern,
};

use super::{METADATA_NAMESPACE, jwt};
use crate::{
    ir::ValueMatch,
    translate::{
        listener::access_log::{filter, status},
        proto::encode::*,
    },
};

/// The route metadata key whose value replaces the `WWW-Authenticate` header of a 401.
pub(super) const CHALLENGE: &str = "challenge";

pub(in crate::translate) fn mappers() -> LocalReplyConfig {
    let challenge = formatted_header(
        "www-authenticate",
        format!("%METADATA(ROUTE:{METADATA_NAMESPACE}:{CHALLENGE})%"),
        OverwriteIfExists,
    );
    // A token for another audience is an invalid token and should get 401, but Envoy sends 403.
    let error_detail = MatchPattern::StringMatch(string_matcher(&ValueMatch::Exact(
        "Audiences in Jwt are not allowed".into(),
    )));
    let wrong_audience = MetadataFilter {
        matcher: Some(jwt::metadata_matcher([jwt::FAILURE_METADATA_KEY, "message"], error_detail)),
        match_if_key_not_found: bool_value(false),
    };
    let both = AndFilter {
        filters: vec![status(Op::Eq, 403), filter(FilterSpecifier::MetadataFilter(wrong_audience))],
    };
    let mappers = vec![
        ResponseMapper {
            filter: Some(status(Op::Eq, 401)),
            headers_to_add: vec![challenge],
            ..Default::default()
        },
        ResponseMapper {
            filter: Some(filter(FilterSpecifier::AndFilter(both))),
            status_code: uint32_value(401),
            ..Default::default()
        },
    ];
    LocalReplyConfig { mappers, body_format: None }
}
