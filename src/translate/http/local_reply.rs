//! Mends the answers with which filters turn a request away.

use envoy_types::pb::envoy::{
    config::{
        accesslog::v3::{
            AndFilter, ExtensionFilter, MetadataFilter, access_log_filter::FilterSpecifier,
            comparison_filter::Op, extension_filter::ConfigType,
        },
        core::v3::header_value_option::HeaderAppendAction::OverwriteIfExists,
    },
    extensions::access_loggers::filters::cel::v3::ExpressionFilter,
    extensions::filters::network::http_connection_manager::v3::{LocalReplyConfig, ResponseMapper},
    r#type::matcher::v3::value_matcher::MatchPattern,
};

use super::{NAMESPACE, jwt, paths};
use crate::{
    ir::ValueMatch,
    translate::{
        access_log::{filter, status},
        wire::*,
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
    let details = format!("rbac_access_denied_matched_policy[{}]", paths::POLICY);
    let expression = format!("response.code_details == '{details}'");
    let ambiguous = ExtensionFilter {
        name: "envoy.access_loggers.extension_filters.cel".into(),
        config_type: Some(ConfigType::TypedConfig(any(&ExpressionFilter {
            expression,
            ..Default::default()
        }))),
    };
    let mappers = vec![
        ResponseMapper {
            filter: Some(filter(FilterSpecifier::ExtensionFilter(ambiguous))),
            status_code: number(400),
            body: inline("The path is ambiguous: backends may read it in more than one way"),
            ..Default::default()
        },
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
