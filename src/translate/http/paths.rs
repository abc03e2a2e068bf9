//! Answers 400 to the paths that [`crate::translate::paths`] refuses.
//!
//! These are RBAC filters and not routes, because Envoy's limit on the size of a pattern does not
//! apply in a filter's matcher. So a guard works with a bootstrap that has not raised that limit.

use std::collections::BTreeMap;

use envoy_types::pb::{
    envoy::{
        config::{
            rbac::v3::{Action, rbac::Action as Verdict},
            route::v3::{Route, RouteConfiguration, VirtualHost},
        },
        extensions::filters::http::rbac::v3::{Rbac, RbacPerRoute},
    },
    google::protobuf::Any,
    xds::r#type::matcher::v3::{
        Matcher,
        matcher::{
            MatcherList, MatcherType,
            matcher_list::{FieldMatcher, Predicate},
        },
    },
};

use super::{Filter, predicate, rbac};
use crate::{
    ir::{Listener, Port},
    translate::{
        paths::{MatchChecks, PathCheck},
        wire::*,
    },
};

/// The name under which these filters refuse a request.
pub(super) const POLICY: &str = "ambiguous_path";
/// The length to which patterns are joined, well within RE2's memory budget.
const MAX_JOINED: usize = 64 << 10;

/// It runs for every request, and before the checks of a listener.
pub(super) const OF_TABLE: Filter = rbac::filter("table_paths");
const OF_HOST: Filter = rbac::filter("host_paths");
const OF_ROUTE: Filter = rbac::filter("route_paths");
pub(super) const FILTERS: [Filter; 2] = [OF_HOST, OF_ROUTE];

pub(in crate::translate) fn configure_table(table: &mut RouteConfiguration, port: Port) {
    let settings = refusing(&[PathCheck::dot_segment()]);
    table.typed_per_filter_config.insert(OF_TABLE.name(port), settings);
}

/// `host` has only routes of our own so far, which forward nothing.
pub(in crate::translate) fn configure_host(
    host: &mut VirtualHost,
    port: Port,
    checks: &[PathCheck<'_>],
) {
    if !checks.is_empty() {
        host.typed_per_filter_config.insert(OF_HOST.name(port), refusing(checks));
        host.routes
            .iter_mut()
            .for_each(|it| configure_route(it, port, &MatchChecks::default(), true));
    }
}

pub(in crate::translate) fn configure_for_listener(host: &mut VirtualHost, listener: &Listener) {
    if let checks @ [_, _, ..] = &PathCheck::before_routing(&listener.traffic)[..] {
        host.typed_per_filter_config.insert(OF_TABLE.name(listener.slot.port), refusing(checks));
    }
}

pub(in crate::translate) fn configure_route(
    route: &mut Route,
    port: Port,
    checks: &MatchChecks<'_>,
    host_has_checks: bool,
) {
    let settings = &mut route.typed_per_filter_config;
    if host_has_checks && !checks.has_those_of_host {
        settings.insert(OF_HOST.name(port), any(&RbacPerRoute::default()));
    }
    if !checks.own.is_empty() {
        settings.insert(OF_ROUTE.name(port), refusing(&checks.own));
    }
}

fn refusing(checks: &[PathCheck<'_>]) -> Any {
    let (mut joined, mut predicates) = (BTreeMap::<_, Vec<String>>::new(), Vec::new());
    for check in checks {
        let ([pattern], []) = (&check.all_of[..], &check.unless[..]) else {
            predicates.push(all_of(check.method, &check.all_of, &check.unless));
            continue;
        };
        // One expression takes the same time for a thousand guards as for one.
        let unions = joined.entry(check.method).or_default();
        match unions.last_mut().filter(|it| it.len() + pattern.len() < MAX_JOINED) {
            Some(union) => *union += &format!("|(?:{pattern})"),
            None => unions.push(format!("(?:{pattern})")),
        }
    }
    for (method, unions) in joined {
        predicates.extend(unions.into_iter().map(|it| all_of(method, &[it], &[])));
    }
    let verdict = |name: &str, action: Verdict| {
        on_match(name, &Action { name: name.into(), action: action.into() })
    };
    let matchers = predicates.into_iter().map(|predicate| FieldMatcher {
        predicate: Some(predicate),
        on_match: Some(verdict(POLICY, Verdict::Deny)),
    });
    let matcher = Matcher {
        matcher_type: Some(MatcherType::MatcherList(MatcherList { matchers: matchers.collect() })),
        on_no_match: Some(verdict("plain", Verdict::Allow).into()),
    };
    any(&RbacPerRoute { rbac: Some(Rbac { matcher: Some(matcher), ..Default::default() }) })
}

fn all_of(method: Option<&str>, patterns: &[String], unless: &[String]) -> Predicate {
    let path = |pattern: &String| predicate::header_matches(":path", pattern);
    let method = method.map(|it| predicate::header_is(":method", it));
    let unless = unless.iter().map(path).map(predicate::not);
    predicate::all_of(method.into_iter().chain(patterns.iter().map(path)).chain(unless).collect())
}
