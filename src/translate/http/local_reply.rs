//! Mends the answers with which filters turn a request away.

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

use super::{NAMESPACE, jwt};
use crate::{
    ir::ValueMatch,
    translate::{
        listener::access_log::{filter, status},
        proto::encode::*,
    },
};

/// The route's metadata that replaces the `WWW-Authenticate` of a 401.
pub(super) const CHALLENGE: &str = "challenge";

pub(in crate::translate) fn mappers() -> LocalReplyConfig {
    let challenge = formatted_header(
        "www-authenticate",
        format!("%METADATA(ROUTE:{NAMESPACE}:{CHALLENGE})%"),
        OverwriteIfExists,
    );
    // A token for another audience is as invalid as any, but Envoy answers it with 403.
    let words = MatchPattern::StringMatch(string_matcher(&ValueMatch::Exact(
        "Audiences in Jwt are not allowed".into(),
    )));
    let misdirected = MetadataFilter {
        matcher: Some(jwt::metadata([jwt::FAILURE, "message"], words)),
        match_if_key_not_found: flag(false),
    };
    let both = AndFilter {
        filters: vec![status(Op::Eq, 403), filter(FilterSpecifier::MetadataFilter(misdirected))],
    };
    let mappers = vec![
        ResponseMapper {
            filter: Some(status(Op::Eq, 401)),
            headers_to_add: vec![challenge],
            ..Default::default()
        },
        ResponseMapper {
            filter: Some(filter(FilterSpecifier::AndFilter(both))),
            status_code: number(401),
            ..Default::default()
        },
    ];
    LocalReplyConfig { mappers, body_format: None }
}
