//! Composite filters: placeholders in the fixed filter list, in which a route can run any filters
//! that it chooses ([`run_filters`], [`run_filters_if`]).
//!
//! In Envoy 1.40, a composite filter skips all of its filters that follow one which waits for a
//! response, so each step has a composite of its own. The `filter_chain` filter does not have that
//! bug, but it uses the first route that a request matches, and a listener's external authorization
//! can change the route.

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

use super::{FilterConfigSource, HttpFilterSpec};
use crate::{
    ir::{MAX_EXTERNAL_AUTH_CHECKS, MAX_STEPS},
    translate::proto::encode::*,
};

/// One composite filter for each external authorization check of a listener.
pub(super) const LISTENER_CHECKS: [HttpFilterSpec; MAX_EXTERNAL_AUTH_CHECKS] = [
    placeholder("listener_auth_0"),
    placeholder("listener_auth_1"),
    placeholder("listener_auth_2"),
    placeholder("listener_auth_3"),
];

/// One composite filter for each step of a route: a check or rewrite whose order the user chooses.
pub(super) const STEPS: [HttpFilterSpec; MAX_STEPS] = [
    placeholder("step_0"),
    placeholder("step_1"),
    placeholder("step_2"),
    placeholder("step_3"),
    placeholder("step_4"),
    placeholder("step_5"),
    placeholder("step_6"),
    placeholder("step_7"),
];

pub(super) const fn placeholder(name: &'static str) -> HttpFilterSpec {
    HttpFilterSpec {
        name,
        config_source: FilterConfigSource::Inline(|| any(&Composite::default())),
        passthrough_config: || any(&CompositePerRoute { matcher: Some(Matcher::default()) }),
    }
}

/// The per-route config that makes a composite filter run `filters`.
pub(super) fn run_filters(filters: Vec<TypedExtensionConfig>) -> Any {
    let always = Matcher { on_no_match: Some(action(filters).into()), matcher_type: None };
    any(&CompositePerRoute { matcher: Some(always) })
}

/// The per-route config that runs `filters` for requests that match `condition`, and `otherwise`
/// for the rest.
pub(super) fn run_filters_if(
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
