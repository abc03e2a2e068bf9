//! The filters that respond with 400 to the paths that [`crate::translate::route::paths`] rejects.
//!
//! The checks are filters instead of routes, because Envoy's regex size limit does not apply in a
//! filter's matcher. So guards also work with a bootstrap that has not raised that limit.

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

use super::{FilterConfigSource, HttpFilterSpec, composite, enable_filter, predicate};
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

/// The largest [`Regex::size`] of a union of patterns. It is well within RE2's memory budget.
const MAX_UNION_SIZE: u64 = 80_000;

/// Rejects paths with dot segments. Most virtual hosts need this check, so its pattern is stored
/// once, in the listener.
const DOT_SEGMENTS: HttpFilterSpec = HttpFilterSpec {
    name: "dot_segments",
    config_source: FilterConfigSource::Inline(|| {
        let pattern = ValueMatch::Regex(Regex::parse(DOT_SEGMENT).expect("it is a constant"));
        any(&HttpFault { headers: vec![header_matcher(":path", &pattern)], ..bad_request_fault() })
    }),
    passthrough_config: enable_filter,
};
const LISTENER_PATHS: HttpFilterSpec = composite::placeholder("listener_paths");
const HOST_PATHS: HttpFilterSpec = composite::placeholder("host_paths");
const ROUTE_PATHS: HttpFilterSpec = composite::placeholder("route_paths");

/// The path filters that run before the listener's external authorization.
pub(super) const FIRST_FILTERS: [HttpFilterSpec; 2] = [DOT_SEGMENTS, LISTENER_PATHS];
/// The path filters that run after the listener's external authorization.
pub(super) const FILTERS: [HttpFilterSpec; 2] = [HOST_PATHS, ROUTE_PATHS];

/// Enables the path checks on `host`, and disables them on the routes that it already has. Those
/// must be only built-in routes, which forward nothing.
pub(in crate::translate) fn configure_host(
    host: &mut VirtualHost,
    port: Port,
    checks: &PathChecks<'_>,
) {
    let all = [
        (DOT_SEGMENTS, checks.rejects_dot_segments.then(enable_filter)),
        (LISTENER_PATHS, rejection_config(checks.listener_check.as_slice())),
        (HOST_PATHS, rejection_config(&checks.host_checks)),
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

/// Adds a match's own path checks to `route`, and exempts it from the virtual host's checks if it
/// does not need them.
pub(in crate::translate) fn configure_route(
    route: &mut Route,
    port: Port,
    host_checks: &[PathCheck<'_>],
    checks: &MatchChecks<'_>,
) {
    let settings = &mut route.typed_per_filter_config;
    if !host_checks.is_empty() && !checks.uses_host_checks {
        settings.insert(HOST_PATHS.name(port), (HOST_PATHS.passthrough_config)());
    }
    settings.extend(rejection_config(&checks.own).map(|it| (ROUTE_PATHS.name(port), it)));
}

/// A fault filter that responds with 400. It is the cheapest filter that can send a chosen status.
fn bad_request_fault() -> HttpFault {
    let abort = FaultAbort {
        percentage: Some(FractionalPercent { numerator: 100, ..Default::default() }),
        error_type: Some(ErrorType::HttpStatus(400)),
        response_body: "The path is ambiguous: backends may read it in more than one way".into(),
    };
    HttpFault { abort: Some(abort), ..Default::default() }
}

/// The composite filter config that rejects requests matching any of `checks`, if there are any.
fn rejection_config(checks: &[PathCheck<'_>]) -> Option<Any> {
    let (mut joined, mut predicates) = (BTreeMap::<_, Vec<(String, u64)>>::new(), Vec::new());
    for check in checks {
        let ([pattern], []) = (&check.all_of[..], &check.unless[..]) else {
            predicates.push(all_of(check.method, &check.all_of, &check.unless));
            continue;
        };
        // Merge the patterns: one regex takes the same time for a hundred guards as for one.
        let unions = joined.entry(check.method).or_default();
        let size = Regex::size(pattern).unwrap_or(MAX_UNION_SIZE);
        match unions.last_mut().filter(|(_, total)| total + size < MAX_UNION_SIZE) {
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
    let answer = || vec![extension("envoy.filters.http.fault", &bad_request_fault())];
    (!predicates.is_empty())
        .then(|| composite::run_filters_if(predicate::any_of(predicates), answer(), None))
}

fn all_of(method: Option<&str>, patterns: &[String], unless: &[String]) -> Predicate {
    let path = |pattern: &String| predicate::header_matches(":path", pattern);
    let method = method.map(|it| predicate::header_is(":method", it));
    let unless = unless.iter().map(path).map(predicate::not);
    predicate::all_of(method.into_iter().chain(patterns.iter().map(path)).chain(unless).collect())
}
