//! Builds Envoy's routes, virtual hosts and route tables.
//!
//! [`RuleTranslator`] turns one match of one IR rule into Envoy routes, with the policies from
//! [`retry`]. [`host_routes`] orders the matches of a hostname, and [`table`] assembles them into
//! virtual hosts and route tables, adding the checks from [`paths`] and [`cdn_loop`]. [`scope`]
//! spreads virtual hosts over several route tables, and [`shadowed`] finds unreachable rules.

pub(crate) mod cdn_loop;
pub(crate) mod host_routes;
pub(crate) mod paths;
pub(crate) mod retry;
pub(crate) mod scope;
pub(crate) mod shadowed;
pub(crate) mod table;

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{
                HeaderValueOption, header_value_option::HeaderAppendAction::OverwriteIfExistsOrAdd,
            },
            route::v3::{
                header_matcher::HeaderMatchSpecifier,
                query_parameter_matcher::QueryParameterMatchSpecifier, route_action::*,
                route_match::PathSpecifier, *,
            },
        },
        r#type::v3::fractional_percent::DenominatorType::Million,
    },
    google::protobuf::UInt64Value,
};

use super::{
    http,
    http::{EcdsFeatures, RouteBuilder},
    proto::encode::*,
};
use crate::{
    ir,
    ir::{
        Action, Host, Match, Name, PathChange, PathMatch, RedirectTarget, Rule, ValueMatch,
        WeightedAction,
    },
};

/// Builds the Envoy routes of one virtual host, and collects the features that they need in ECDS
/// filter configs.
pub(crate) struct RuleTranslator<'a> {
    pub host: &'a Host,
    /// The headers from which the listener's external authorization has removed client values.
    pub trusted_headers: Vec<Name>,
    pub cdn_id: Option<&'a str>,
    pub ecds_features: EcdsFeatures,
}

impl<'a> RuleTranslator<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self {
            host,
            trusted_headers: Vec::new(),
            cdn_id: None,
            ecds_features: EcdsFeatures::default(),
        }
    }

    /// The Envoy routes for one match of `rule`. If the backend could echo a credential in its
    /// response to TRACE, the first route responds to TRACE with 405.
    pub fn routes_for_match(
        &mut self,
        source: &ir::Route,
        rule: &Rule,
        route_match: &Match,
    ) -> Vec<Route> {
        let rejects_trace =
            rule.rejects_trace() && route_match.method.is_none_or(|it| it == "TRACE");
        let trace = rejects_trace.then(|| Route {
            r#match: Some(matcher(&Match { method: Some("TRACE"), ..route_match.clone() })),
            ..direct_response_route("trace", 405)
        });
        trace.into_iter().chain(self.routes_for_actions(source, rule, route_match)).collect()
    }

    /// Builds one route with weighted clusters if the rule's weighted actions differ only in their
    /// backend. Otherwise builds a route per action, with a `runtime_fraction`: Envoy draws one
    /// random number per request, and each route matches numbers below its cumulative weight.
    fn routes_for_actions(
        &mut self,
        source: &ir::Route,
        rule: &Rule,
        route_match: &Match,
    ) -> Vec<Route> {
        let context = MatchContext { source, rule, route_match, host: self.host };
        if let Some(weighted) = weighted_clusters(&rule.actions) {
            let mut route = self.route(&context, &rule.actions[0]);
            if let Some(route::Action::Route(action)) = &mut route.action {
                action.cluster_specifier = Some(ClusterSpecifier::WeightedClusters(weighted));
            }
            return retry::for_idempotent_methods(&route).into_iter().chain([route]).collect();
        }
        let total: u64 =
            rule.actions.iter().map(|weighted_action| u64::from(weighted_action.weight)).sum();
        let mut cumulative_weight = 0;
        let routes = rule.actions.iter().flat_map(|weighted_action| {
            cumulative_weight += u64::from(weighted_action.weight);
            let mut route = self.route(&context, weighted_action);
            if cumulative_weight < total {
                let below = (cumulative_weight * 1_000_000).div_ceil(total) as u32;
                route.r#match.get_or_insert_default().runtime_fraction = fraction(below, Million);
            }
            let mut routes = http::cors::routes_for_local_response(
                &route,
                &Vec::from_iter(rule.features_of(weighted_action)),
            );
            routes.extend(retry::for_idempotent_methods(&route));
            routes.push(route);
            routes
        });
        routes.collect()
    }

    fn route(&mut self, context: &MatchContext<'_>, weighted_action: &WeightedAction) -> Route {
        let mut route = context.route_without_features(weighted_action);
        let builder = RouteBuilder {
            route: &mut route,
            route_match: context.route_match,
            port: context.source.slot.port,
            features: &Vec::from_iter(context.rule.features_of(weighted_action)),
            cdn_id: self.cdn_id,
            ecds_features: &mut self.ecds_features,
            trusted_headers: self.trusted_headers.clone(),
        };
        builder.apply_features();
        route
    }
}

/// Returns `None` unless there are several actions, and each only forwards, with no features.
fn weighted_clusters(weighted_actions: &[WeightedAction]) -> Option<WeightedCluster> {
    let clusters = weighted_actions.iter().map(|weighted_action| match &weighted_action.action {
        Action::Forward(name)
            if weighted_action.features.is_empty() && weighted_actions.len() > 1 =>
        {
            let (name, weight) = (name.to_string(), uint32_value(weighted_action.weight));
            Some(weighted_cluster::ClusterWeight { name, weight, ..Default::default() })
        }
        _ => None,
    });
    Some(WeightedCluster { clusters: clusters.collect::<Option<_>>()?, ..Default::default() })
}

/// A built-in route that matches every request and sends a direct response with `status`.
pub(crate) fn direct_response_route(name: &str, status: u16) -> Route {
    Route {
        name: name.into(),
        r#match: Some(matcher(&Match::path(PathMatch::prefix("/")))),
        action: Some(respond(status, None)),
        ..Default::default()
    }
}

/// The match that is being translated, with its rule, IR route and hostname.
struct MatchContext<'a> {
    source: &'a ir::Route,
    rule: &'a Rule,
    route_match: &'a Match,
    host: &'a Host,
}

impl MatchContext<'_> {
    /// The Envoy route with its match and action, before any features are applied.
    fn route_without_features(&self, weighted_action: &WeightedAction) -> Route {
        let key = &self.source.source;
        let retried =
            self.rule.retry.as_ref().map(|_| UInt64Value { value: http::body_buffer_limit(0) });
        let mut route = Route {
            name: format!("{}/{}/{}", key.kind.name, key.path(), self.rule.name),
            r#match: Some(matcher(self.route_match)),
            request_body_buffer_limit: retried,
            ..Default::default()
        };
        route.action = Some(match &weighted_action.action {
            Action::Forward(backend) => route::Action::Route(self.forward(backend)),
            Action::Respond { status, body } => respond(*status, body.as_deref()),
            Action::Redirect(redirect) => {
                route::Action::Redirect(self.redirect(redirect, &mut route.response_headers_to_add))
            }
        });
        route
    }

    fn forward(&self, backend: &str) -> RouteAction {
        let attempt_timeout = self.rule.retry.as_ref().and_then(|retry| retry.attempt_timeout);
        RouteAction {
            cluster_specifier: Some(ClusterSpecifier::Cluster(backend.into())),
            // Always set the timeout: Envoy's default of 15 seconds would cut off long streams.
            timeout: duration(self.rule.timeout.unwrap_or_default()),
            // The listener's 300 s stream idle timeout must not cut a longer timeout short.
            idle_timeout: (self.rule.idle_timeout)
                .or(self.rule.timeout.max(attempt_timeout).filter(|it| it.as_secs() >= 300))
                .and_then(duration),
            retry_policy: self.rule.retry.as_ref().map(retry::policy),
            ..Default::default()
        }
    }

    fn redirect(
        &self,
        redirect: &ir::Redirect,
        headers: &mut Vec<HeaderValueOption>,
    ) -> RedirectAction {
        use redirect_action::{
            PathRewriteSpecifier, RedirectResponseCode::*, SchemeRewriteSpecifier,
        };

        let RedirectTarget { scheme, host, port, default_port } =
            redirect.target(self.source.slot.port, self.host);
        let is_port_explicit = port != default_port || host.is_none();
        if port == default_port && is_port_explicit {
            // Envoy replaces the port in the request's Host only with an explicit port. So the
            // redirect sets the default port, and this removes it from `Location` again.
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
            port_redirect: if is_port_explicit { port.into() } else { 0 },
            response_code: code.into(),
            path_rewrite_specifier: redirect.path.as_ref().map(|change| match change {
                PathChange::Full(path) => PathRewriteSpecifier::PathRedirect(path.to_string()),
                _ => PathRewriteSpecifier::RegexRewrite(http::rewrite::substitution(
                    change,
                    self.route_match,
                )),
            }),
            strip_query: false,
        }
    }
}

fn matcher(route_match: &Match) -> RouteMatch {
    let path = match &route_match.path {
        PathMatch::Exact(path) => PathSpecifier::Path(path.to_string()),
        PathMatch::Prefix(prefix) if prefix.is_empty() => PathSpecifier::Prefix("/".into()),
        PathMatch::Prefix(prefix) => PathSpecifier::PathSeparatedPrefix(prefix.to_string()),
        PathMatch::Regex(pattern) => PathSpecifier::SafeRegex(regex(pattern.as_str())),
    };
    let method =
        route_match.method.map(|it| header_matcher(":method", &ValueMatch::Exact(it.into())));
    let headers = route_match.headers.iter().map(|(name, value)| header_matcher(name, value));
    let query = route_match.query.iter().map(|(name, value)| QueryParameterMatcher {
        name: name.to_string(),
        query_parameter_match_specifier: Some(QueryParameterMatchSpecifier::StringMatch(
            string_matcher(value),
        )),
    });
    RouteMatch {
        path_specifier: Some(path),
        headers: method.into_iter().chain(headers).collect(),
        query_parameters: query.collect(),
        grpc: route_match.grpc.map(|_| Default::default()),
        ..Default::default()
    }
}

pub(crate) fn header_matcher(name: &str, value: &ValueMatch) -> HeaderMatcher {
    HeaderMatcher {
        name: if name == "host" { ":authority" } else { name }.into(),
        header_match_specifier: Some(HeaderMatchSpecifier::StringMatch(string_matcher(value))),
        ..Default::default()
    }
}

fn respond(status: u16, body: Option<&str>) -> route::Action {
    let body = body.and_then(inline_string);
    route::Action::DirectResponse(DirectResponseAction {
        status: status.into(),
        body,
        ..Default::default()
    })
}
