//! Envoy's routes for one match of one rule.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::{
        core::v3::{
            HeaderValueOption,
            header_value_option::HeaderAppendAction::{
                AppendIfExistsOrAdd, OverwriteIfExistsOrAdd,
            },
        },
        route::v3::{
            header_matcher::HeaderMatchSpecifier,
            query_parameter_matcher::QueryParameterMatchSpecifier, route_action::*,
            route_match::PathSpecifier, *,
        },
    },
    extensions::retry::host::previous_hosts::v3::PreviousHostsPredicate,
    r#type::{
        matcher::v3::RegexMatchAndSubstitute,
        v3::fractional_percent::DenominatorType::{Million, TenThousand},
    },
};

use envoy_types::pb::google::protobuf::UInt64Value;

use super::{filter, wire::*};
use crate::ir::{
    self, Action, Destination, Filter, HeaderChanges, Host, Match, PathChange, PathMatch, Rule,
    Share, ValueMatch,
};

/// The largest body that is retried, and the room for what arrives past the part that a check sees.
const BODY_BUFFER: u64 = 1024 * 1024;

/// One route, if the shares differ only in their backend. Otherwise one for each share: Envoy
/// draws one random number for a request, and each route takes those below its running total.
pub(super) fn routes(source: &ir::Route, rule: &Rule, wanted: &Match, host: &Host) -> Vec<Route> {
    let place = Place { source, rule, wanted, host };
    if let Some(weighted) = weighted(&rule.shares) {
        let mut route = place.route(&rule.shares[0]);
        if let Some(route::Action::Route(action)) = &mut route.action {
            action.cluster_specifier = Some(ClusterSpecifier::WeightedClusters(weighted));
        }
        return vec![route];
    }
    let total: u64 = rule.shares.iter().map(|share| u64::from(share.weight)).sum();
    let mut so_far = 0;
    let routes = rule.shares.iter().flat_map(|share| {
        so_far += u64::from(share.weight);
        let mut route = place.route(share);
        if so_far < total {
            let below = (so_far * 1_000_000).div_ceil(total) as u32;
            route.r#match.get_or_insert_default().runtime_fraction = fraction(below, Million);
        }
        let mut routes = filter::cors::stand_ins(
            &route,
            &Vec::from_iter(rule.filters.iter().chain(&share.filters)),
        );
        routes.push(route);
        routes
    });
    routes.collect()
}

fn weighted(shares: &[Share]) -> Option<WeightedCluster> {
    let clusters = shares.iter().map(|share| match &share.action {
        Action::Forward(name) if share.filters.is_empty() && shares.len() > 1 => {
            let (name, weight) = (name.to_string(), number(share.weight));
            Some(weighted_cluster::ClusterWeight { name, weight, ..Default::default() })
        }
        _ => None,
    });
    Some(WeightedCluster { clusters: clusters.collect::<Option<_>>()?, ..Default::default() })
}

/// A route of our own that answers every request with `status`.
pub(super) fn answer(name: &str, status: u16) -> Route {
    Route {
        name: name.into(),
        r#match: Some(matcher(&Match::path(PathMatch::prefix("/")))),
        action: Some(respond(status, None)),
        ..Default::default()
    }
}

/// How much of a request's body Envoy may hold, where a retry or a check needs it to.
pub(super) fn body_limit<'c>(
    retries: bool,
    checks: impl Iterator<Item = &'c ir::ExternalAuth>,
) -> Option<UInt64Value> {
    let for_checks = checks.map(|it| it.body_limit).max().filter(|limit| *limit > 0);
    let value = u64::from(for_checks.or(retries.then_some(0))?) + BODY_BUFFER;
    Some(UInt64Value { value })
}

struct Place<'a> {
    source: &'a ir::Route,
    rule: &'a Rule,
    wanted: &'a Match,
    host: &'a Host,
}

impl Place<'_> {
    fn route(&self, share: &Share) -> Route {
        let filters: Vec<_> = self.rule.filters.iter().chain(&share.filters).collect();
        let key = &self.source.source;
        let checks = filters.iter().filter_map(|filter| filter.check());
        let (typed_per_filter_config, metadata) =
            filter::for_route(&filters, self.source.slot.port);
        let mut route = Route {
            name: format!("{}/{}/{}", key.kind.name, key.path(), self.rule.name),
            r#match: Some(matcher(self.wanted)),
            typed_per_filter_config,
            metadata,
            request_body_buffer_limit: body_limit(self.rule.retry.is_some(), checks),
            ..Default::default()
        };
        for filter in &filters {
            match filter {
                Filter::RequestHeaders(changes) => {
                    change_headers(
                        changes,
                        &mut route.request_headers_to_add,
                        &mut route.request_headers_to_remove,
                    );
                }
                Filter::ResponseHeaders(changes) => {
                    change_headers(
                        changes,
                        &mut route.response_headers_to_add,
                        &mut route.response_headers_to_remove,
                    );
                }
                _ => {}
            }
        }
        route.action = Some(match &share.action {
            Action::Forward(backend) => route::Action::Route(self.forward(backend, &filters)),
            Action::Respond { status, body } => respond(*status, body.as_deref()),
            Action::Redirect(redirect) => {
                route::Action::Redirect(self.redirect(redirect, &mut route.response_headers_to_add))
            }
        });
        route
    }

    fn forward(&self, backend: &str, filters: &[&Filter]) -> RouteAction {
        let attempt_timeout = self.rule.retry.as_ref().and_then(|retry| retry.attempt_timeout);
        let mut action = RouteAction {
            cluster_specifier: Some(ClusterSpecifier::Cluster(backend.into())),
            // Envoy's default of 15 seconds would cut streams.
            timeout: duration(self.rule.timeout.unwrap_or_default()),
            // Nor may the idle timeout cut short a longer one that was asked for.
            idle_timeout: (self.rule.idle_timeout)
                .or(self.rule.timeout.max(attempt_timeout).filter(|it| it.as_secs() >= 300))
                .and_then(duration),
            retry_policy: self.rule.retry.as_ref().map(retry),
            ..Default::default()
        };
        for filter in filters {
            match filter {
                Filter::HostRewrite(host) => {
                    action.host_rewrite_specifier =
                        Some(HostRewriteSpecifier::HostRewriteLiteral(host.to_string()));
                }
                Filter::PathRewrite(change) => action.regex_rewrite = Some(self.rewrite(change)),
                Filter::Mirror { backend, per_million } => {
                    action.request_mirror_policies.push(mirror(backend, *per_million));
                }
                _ => {}
            }
        }
        action
    }

    fn rewrite(&self, change: &PathChange) -> RegexMatchAndSubstitute {
        let (pattern, substitution) = change.as_substitution(&self.wanted.path);
        RegexMatchAndSubstitute { pattern: Some(regex(pattern)), substitution }
    }

    fn redirect(
        &self,
        redirect: &ir::Redirect,
        headers: &mut Vec<HeaderValueOption>,
    ) -> RedirectAction {
        use redirect_action::{
            PathRewriteSpecifier, RedirectResponseCode::*, SchemeRewriteSpecifier,
        };

        let Destination { scheme, host, port, default_port } =
            redirect.destination(self.source.slot.port, self.host);
        let is_port_spelt = port != default_port || host.is_none();
        if port == default_port && is_port_spelt {
            // Envoy drops the port of the request's Host only for one that it then spells out.
            let trimmed = format!(
                r"%CEL(re.extract(response.headers['location'], '^(\\w+://[^/]*):{port}(/.*)$', '\\1\\2'))%"
            );
            headers.insert(0, formatted_header("location", trimmed, OverwriteIfExistsOrAdd));
        }
        let code = match redirect.status {
            301 => MovedPermanently,
            303 => SeeOther,
            307 => TemporaryRedirect,
            308 => PermanentRedirect,
            _ => Found,
        };
        RedirectAction {
            scheme_rewrite_specifier: Some(SchemeRewriteSpecifier::SchemeRedirect(scheme.into())),
            host_redirect: host.unwrap_or_default().into(),
            port_redirect: if is_port_spelt { port.into() } else { 0 },
            response_code: code.into(),
            path_rewrite_specifier: redirect.path.as_ref().map(|change| match change {
                PathChange::Full(path) => PathRewriteSpecifier::PathRedirect(path.to_string()),
                _ => PathRewriteSpecifier::RegexRewrite(self.rewrite(change)),
            }),
            strip_query: false,
        }
    }
}

fn matcher(wanted: &Match) -> RouteMatch {
    let path = match &wanted.path {
        PathMatch::Exact(path) => PathSpecifier::Path(path.to_string()),
        PathMatch::Prefix(prefix) if prefix.is_empty() => PathSpecifier::Prefix("/".into()),
        PathMatch::Prefix(prefix) => PathSpecifier::PathSeparatedPrefix(prefix.to_string()),
        PathMatch::Regex(pattern) => PathSpecifier::SafeRegex(regex(pattern.as_str())),
    };
    let method = wanted.method.map(|it| header_matcher(":method", &ValueMatch::Exact(it.into())));
    let headers = wanted.headers.iter().map(|(name, value)| header_matcher(name, value));
    let query = wanted.query.iter().map(|(name, value)| QueryParameterMatcher {
        name: name.to_string(),
        query_parameter_match_specifier: Some(QueryParameterMatchSpecifier::StringMatch(
            string_matcher(value),
        )),
    });
    RouteMatch {
        path_specifier: Some(path),
        headers: method.into_iter().chain(headers).collect(),
        query_parameters: query.collect(),
        grpc: wanted.grpc.map(|_| Default::default()),
        ..Default::default()
    }
}

pub(super) fn header_matcher(name: &str, value: &ValueMatch) -> HeaderMatcher {
    HeaderMatcher {
        name: if name == "host" { ":authority" } else { name }.into(),
        header_match_specifier: Some(HeaderMatchSpecifier::StringMatch(string_matcher(value))),
        ..Default::default()
    }
}

fn respond(status: u16, body: Option<&str>) -> route::Action {
    let body = body.and_then(inline);
    route::Action::DirectResponse(DirectResponseAction {
        status: status.into(),
        body,
        ..Default::default()
    })
}

/// Envoy removes before it adds, so a later filter's removal has to cancel an earlier addition.
fn change_headers(
    changes: &HeaderChanges,
    added: &mut Vec<HeaderValueOption>,
    removed: &mut Vec<String>,
) {
    let is_removed = |name: &str| changes.remove.iter().any(|it| **it == *name);
    added.retain(|option| !option.header.iter().any(|header| is_removed(&header.key)));
    removed.extend(changes.remove.iter().map(|name| name.to_string()));
    added.extend(
        changes.set.iter().map(|(name, value)| header(name, value, OverwriteIfExistsOrAdd)),
    );
    added.extend(changes.add.iter().map(|(name, value)| header(name, value, AppendIfExistsOrAdd)));
}

fn mirror(backend: &str, per_million: u32) -> RequestMirrorPolicy {
    RequestMirrorPolicy {
        cluster: backend.into(),
        // Shares are drawn from the same random number. The smaller denominator uses other digits of it.
        runtime_fraction: match per_million {
            1_000_000 => None,
            coarse if coarse % 100 == 0 || coarse >= 10_000 => fraction(coarse / 100, TenThousand),
            fine => fraction(fine, Million),
        },
        disable_shadow_host_suffix_append: true,
        ..Default::default()
    }
}

fn retry(retry: &ir::Retry) -> RetryPolicy {
    let unprocessed = "connect-failure,refused-stream,reset-before-request,retriable-status-codes";
    // Envoy counts an attempt that timed out as a reset.
    let timed_out = if retry.attempt_timeout.is_some() { ",reset" } else { "" };
    let other_host = retry_policy::RetryHostPredicate {
        name: "envoy.retry_host_predicates.previous_hosts".into(),
        config_type: Some(retry_policy::retry_host_predicate::ConfigType::TypedConfig(any(
            &PreviousHostsPredicate {},
        ))),
    };
    RetryPolicy {
        retry_on: format!("{unprocessed}{timed_out}"),
        num_retries: number(retry.attempts),
        per_try_timeout: retry.attempt_timeout.and_then(duration),
        retriable_status_codes: retry.codes.clone(),
        retry_back_off: retry.backoff.map(|base| retry_policy::RetryBackOff {
            base_interval: duration(base.max(Duration::from_millis(1))),
            max_interval: None,
        }),
        retry_host_predicate: vec![other_host],
        host_selection_retry_max_attempts: 5,
        ..Default::default()
    }
}
