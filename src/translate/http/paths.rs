//! Answers 400 to the paths that [`crate::translate::route::paths`] refuses.
//!
//! These are filters and not routes, because Envoy's limit on the size of a pattern does not apply
//! in a filter's matcher. So a guard works with a bootstrap that has not raised that limit.

use std::collections::BTreeMap;

use envoy_types::pb::{
    envoy::{
        config::route::v3::{FilterConfig, Route, VirtualHost},
        extensions::filters::http::fault::v3::{FaultAbort, HttpFault, fault_abort::ErrorType},
        r#type::v3::FractionalPercent,
    },
    google::protobuf::Any,
    xds::r#type::matcher::v3::matcher::matcher_list::Predicate,
};

use super::{Filter, Settings, predicate, slot, switched_on};
use crate::{
    ir::{Port, Regex, ValueMatch},
    translate::{
        proto::encode::*,
        route::{
            header_matcher,
            paths::{DOT_SEGMENT, MatchChecks, PathCheck, PathChecks},
        },
    },
};

/// The [`Regex::size`] to which patterns are joined, well within RE2's memory budget.
const MAX_JOINED: u64 = 80_000;

/// Most hosts need it, so the listener holds its pattern once.
const DOT_SEGMENTS: Filter = Filter {
    name: "dot_segments",
    settings: Settings::Fixed(|| {
        let pattern = ValueMatch::Regex(Regex::parse(DOT_SEGMENT).expect("it is a constant"));
        any(&HttpFault { headers: vec![header_matcher(":path", &pattern)], ..answering() })
    }),
    standby: switched_on,
};
const OF_LISTENER: Filter = slot::slot("listener_paths");
const OF_HOST: Filter = slot::slot("host_paths");
const OF_ROUTE: Filter = slot::slot("route_paths");

/// These come before the checks of a listener, and the others after.
pub(super) const FIRST_FILTERS: [Filter; 2] = [DOT_SEGMENTS, OF_LISTENER];
pub(super) const FILTERS: [Filter; 2] = [OF_HOST, OF_ROUTE];

/// `host` has only routes of our own so far, which forward nothing.
pub(in crate::translate) fn configure_host(
    host: &mut VirtualHost,
    port: Port,
    checks: &PathChecks<'_>,
) {
    let all = [
        (DOT_SEGMENTS, checks.refuses_dot_segments.then(switched_on)),
        (OF_LISTENER, refusing(checks.of_listener.as_slice())),
        (OF_HOST, refusing(&checks.of_host)),
    ];
    for (filter, settings) in all {
        let Some(settings) = settings else { continue };
        host.typed_per_filter_config.insert(filter.name(port), settings);
        for route in &mut host.routes {
            let off = any(&FilterConfig { disabled: true, ..Default::default() });
            route.typed_per_filter_config.insert(filter.name(port), off);
        }
    }
}

pub(in crate::translate) fn configure_route(
    route: &mut Route,
    port: Port,
    of_host: &[PathCheck<'_>],
    checks: &MatchChecks<'_>,
) {
    let settings = &mut route.typed_per_filter_config;
    if !of_host.is_empty() && !checks.has_those_of_host {
        settings.insert(OF_HOST.name(port), (OF_HOST.standby)());
    }
    settings.extend(refusing(&checks.own).map(|it| (OF_ROUTE.name(port), it)));
}

/// The fault filter is the cheapest that can answer with a status of our choice.
fn answering() -> HttpFault {
    let abort = FaultAbort {
        percentage: Some(FractionalPercent { numerator: 100, ..Default::default() }),
        error_type: Some(ErrorType::HttpStatus(400)),
        response_body: "The path is ambiguous: backends may read it in more than one way".into(),
    };
    HttpFault { abort: Some(abort), ..Default::default() }
}

fn refusing(checks: &[PathCheck<'_>]) -> Option<Any> {
    let (mut joined, mut predicates) = (BTreeMap::<_, Vec<(String, u64)>>::new(), Vec::new());
    for check in checks {
        let ([pattern], []) = (&check.all_of[..], &check.unless[..]) else {
            predicates.push(all_of(check.method, &check.all_of, &check.unless));
            continue;
        };
        // One expression takes the same time for a hundred guards as for one.
        let unions = joined.entry(check.method).or_default();
        let size = Regex::size(pattern).unwrap_or(MAX_JOINED);
        match unions.last_mut().filter(|(_, total)| total + size < MAX_JOINED) {
            Some((union, total)) => {
                *union += &format!("|(?:{pattern})");
                *total += size;
            }
            None => unions.push((format!("(?:{pattern})"), size)),
        }
    }
    for (method, unions) in joined {
        predicates.extend(unions.into_iter().map(|(it, _)| all_of(method, &[it], &[])));
    }
    let answer = || vec![extension("envoy.filters.http.fault", &answering())];
    (!predicates.is_empty())
        .then(|| slot::running_if(predicate::any_of(predicates), answer(), None))
}

fn all_of(method: Option<&str>, patterns: &[String], unless: &[String]) -> Predicate {
    let path = |pattern: &String| predicate::header_matches(":path", pattern);
    let method = method.map(|it| predicate::header_is(":method", it));
    let unless = unless.iter().map(path).map(predicate::not);
    predicate::all_of(method.into_iter().chain(patterns.iter().map(path)).chain(unless).collect())
}
