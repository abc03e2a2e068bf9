//! Places in the list of filters in which a route runs filters of its choice.
//!
//! Each is a composite filter. In Envoy 1.40 one composite skips all filters that follow one which
//! waits for an answer, so each step has its own. The `filter_chain` filter has no such fault, but
//! goes by the first route that a request matches, which a listener's check can change.

use envoy_types::pb::{
    envoy::{
        config::core::v3::TypedExtensionConfig,
        extensions::filters::http::composite::v3::{
            Composite, CompositePerRoute, ExecuteFilterAction, FilterChainConfiguration,
        },
    },
    google::protobuf::Any,
    xds::r#type::matcher::v3::{
        Matcher,
        matcher::{MatcherList, MatcherType, matcher_list::FieldMatcher},
    },
};

use super::{Filter, Settings, predicate};
use crate::{
    ir::{MAX_CHECKS, MAX_STEPS},
    translate::wire::*,
};

pub(super) const LISTENER_CHECKS: [Filter; MAX_CHECKS] = [
    slot("listener_auth_0"),
    slot("listener_auth_1"),
    slot("listener_auth_2"),
    slot("listener_auth_3"),
];

pub(super) const STEPS: [Filter; MAX_STEPS] = [
    slot("step_0"),
    slot("step_1"),
    slot("step_2"),
    slot("step_3"),
    slot("step_4"),
    slot("step_5"),
    slot("step_6"),
    slot("step_7"),
];

pub(super) const fn slot(name: &'static str) -> Filter {
    Filter {
        name,
        settings: Settings::Fixed(|| any(&Composite::default())),
        standby: || any(&CompositePerRoute { matcher: Some(Matcher::default()) }),
    }
}

/// The settings with which a slot runs `filters`.
pub(super) fn running(filters: Vec<TypedExtensionConfig>) -> Any {
    any(&CompositePerRoute { matcher: Some(always(filters)) })
}

/// The same, with other filters for a request that opens a WebSocket.
pub(super) fn running_unless_upgrade(
    filters: Vec<TypedExtensionConfig>,
    for_upgrades: Vec<TypedExtensionConfig>,
) -> Any {
    // Envoy has removed this header from any other request.
    let upgrade = FieldMatcher {
        predicate: Some(predicate::header_matches("upgrade", ".+")),
        on_match: always(for_upgrades).on_no_match.map(|it| *it),
    };
    let matcher_type = Some(MatcherType::MatcherList(MatcherList { matchers: vec![upgrade] }));
    any(&CompositePerRoute { matcher: Some(Matcher { matcher_type, ..always(filters) }) })
}

fn always(mut filters: Vec<TypedExtensionConfig>) -> Matcher {
    let mut action = ExecuteFilterAction::default();
    match filters.len() {
        1 => action.typed_config = filters.pop(),
        _ => action.filter_chain = Some(FilterChainConfiguration { typed_config: filters }),
    }
    Matcher { on_no_match: Some(Box::new(on_match("step", &action))), matcher_type: None }
}
