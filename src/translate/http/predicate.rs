//! Builds [`Predicate`]s on request headers, for the matchers of composite filters.

use envoy_types::pb::{
    envoy::r#type::matcher::v3::HttpRequestHeaderMatchInput,
    xds::r#type::matcher::v3::{
        RegexMatcher, StringMatcher,
        matcher::matcher_list::{
            Predicate,
            predicate::{MatchType, PredicateList, SinglePredicate, single_predicate},
        },
        regex_matcher::EngineType,
        string_matcher::MatchPattern,
    },
};

use crate::translate::proto::encode::xds_extension;

/// Matches a header against a regex. Unlike in a route, Envoy's regex size limit does not apply.
pub(super) fn header_matches(name: &str, pattern: &str) -> Predicate {
    let engine_type = Some(EngineType::GoogleRe2(Default::default()));
    header(name, MatchPattern::SafeRegex(RegexMatcher { regex: pattern.into(), engine_type }))
}

pub(super) fn header_is(name: &str, value: &str) -> Predicate {
    header(name, MatchPattern::Exact(value.into()))
}

pub(super) fn not(other: Predicate) -> Predicate {
    Predicate { match_type: Some(MatchType::NotMatcher(other.into())) }
}

pub(super) fn all_of(all: Vec<Predicate>) -> Predicate {
    combine(all, MatchType::AndMatcher)
}

pub(super) fn any_of(all: Vec<Predicate>) -> Predicate {
    combine(all, MatchType::OrMatcher)
}

/// Combines `all` with `list`. A single predicate is returned as is: Envoy rejects a list of one.
fn combine(mut all: Vec<Predicate>, list: fn(PredicateList) -> MatchType) -> Predicate {
    match all.len() {
        1 => all.remove(0),
        _ => Predicate { match_type: Some(list(PredicateList { predicate: all })) },
    }
}

fn header(name: &str, pattern: MatchPattern) -> Predicate {
    let value = StringMatcher { ignore_case: false, match_pattern: Some(pattern) };
    let single = SinglePredicate {
        input: Some(xds_extension(name, &HttpRequestHeaderMatchInput { header_name: name.into() })),
        matcher: Some(single_predicate::Matcher::ValueMatch(value)),
    };
    Predicate { match_type: Some(MatchType::SinglePredicate(single)) }
}
