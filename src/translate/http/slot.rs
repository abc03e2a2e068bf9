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
        matcher::{
            MatcherList, MatcherType, OnMatch,
            matcher_list::{FieldMatcher, Predicate},
        },
    },
};

use super::{Filter, Settings};
use crate::{
    ir::{MAX_CHECKS, MAX_STEPS},
    translate::proto::encode::*,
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
    let always = Matcher { on_no_match: Some(action(filters).into()), matcher_type: None };
    any(&CompositePerRoute { matcher: Some(always) })
}

/// The same, for the requests that meet `condition`.
pub(super) fn running_if(
    condition: Predicate,
    filters: Vec<TypedExtensionConfig>,
    otherwise: Option<Vec<TypedExtensionConfig>>,
) -> Any {
    let matchers =
        vec![FieldMatcher { predicate: Some(condition), on_match: Some(action(filters)) }];
    let matcher = Matcher {
        matcher_type: Some(MatcherType::MatcherList(MatcherList { matchers })),
        on_no_match: otherwise.map(|it| action(it).into()),
    };
    any(&CompositePerRoute { matcher: Some(matcher) })
}

fn action(mut filters: Vec<TypedExtensionConfig>) -> OnMatch {
    let mut action = ExecuteFilterAction::default();
    match filters.len() {
        1 => action.typed_config = filters.pop(),
        _ => action.filter_chain = Some(FilterChainConfiguration { typed_config: filters }),
    }
    on_match("step", &action)
}
