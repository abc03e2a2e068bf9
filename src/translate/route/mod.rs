//! Envoy's routes for one match of one rule.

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
    http::{RouteBuilder, Shared},
    proto::encode::*,
};
use crate::{
    ir,
    ir::{Action, Destination, Host, Match, Name, PathChange, PathMatch, Rule, Share, ValueMatch},
};

/// Makes the routes of one virtual host, and collects what they need of the discovered filters.
pub(crate) struct Routes<'a> {
    pub host: &'a Host,
    /// The headers that the listener's checks have cleared of what the client sent.
    pub trusted_headers: Vec<Name>,
    pub cdn_id: Option<&'a str>,
    pub shared: Shared,
}

impl<'a> Routes<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self { host, trusted_headers: Vec::new(), cdn_id: None, shared: Shared::default() }
    }

    pub fn of(&mut self, source: &ir::Route, rule: &Rule, wanted: &Match) -> Vec<Route> {
        let refuses = rule.refuses_trace() && wanted.method.is_none_or(|it| it == "TRACE");
        let trace = refuses.then(|| Route {
            r#match: Some(matcher(&Match { method: Some("TRACE"), ..wanted.clone() })),
            ..answer("trace", 405)
        });
        trace.into_iter().chain(self.of_shares(source, rule, wanted)).collect()
    }

    /// One route, if the shares differ only in their backend. Otherwise one for each share: Envoy
    /// draws one random number for a request, and each route takes those below its running total.
    fn of_shares(&mut self, source: &ir::Route, rule: &Rule, wanted: &Match) -> Vec<Route> {
        let place = Place { source, rule, wanted, host: self.host };
        if let Some(weighted) = weighted(&rule.shares) {
            let mut route = self.route(&place, &rule.shares[0]);
            if let Some(route::Action::Route(action)) = &mut route.action {
                action.cluster_specifier = Some(ClusterSpecifier::WeightedClusters(weighted));
            }
            return retry::for_idempotent_methods(&route).into_iter().chain([route]).collect();
        }
        let total: u64 = rule.shares.iter().map(|share| u64::from(share.weight)).sum();
        let mut so_far = 0;
        let routes = rule.shares.iter().flat_map(|share| {
            so_far += u64::from(share.weight);
            let mut route = self.route(&place, share);
            if so_far < total {
                let below = (so_far * 1_000_000).div_ceil(total) as u32;
                route.r#match.get_or_insert_default().runtime_fraction = fraction(below, Million);
            }
            let mut routes =
                http::cors::stand_ins(&route, &Vec::from_iter(rule.features_of(share)));
            routes.extend(retry::for_idempotent_methods(&route));
            routes.push(route);
            routes
        });
        routes.collect()
    }

    fn route(&mut self, place: &Place<'_>, share: &Share) -> Route {
        let mut route = place.bare_route(share);
        let builder = RouteBuilder {
            route: &mut route,
            wanted: place.wanted,
            port: place.source.slot.port,
            features: &Vec::from_iter(place.rule.features_of(share)),
            cdn_id: self.cdn_id,
            shared: &mut self.shared,
            trusted_headers: self.trusted_headers.clone(),
        };
        builder.apply_features();
        route
    }
}

fn weighted(shares: &[Share]) -> Option<WeightedCluster> {
    let clusters = shares.iter().map(|share| match &share.action {
        Action::Forward(name) if share.features.is_empty() && shares.len() > 1 => {
            let (name, weight) = (name.to_string(), number(share.weight));
            Some(weighted_cluster::ClusterWeight { name, weight, ..Default::default() })
        }
        _ => None,
    });
    Some(WeightedCluster { clusters: clusters.collect::<Option<_>>()?, ..Default::default() })
}

/// A route of our own that answers every request with `status`.
pub(crate) fn answer(name: &str, status: u16) -> Route {
    Route {
        name: name.into(),
        r#match: Some(matcher(&Match::path(PathMatch::prefix("/")))),
        action: Some(respond(status, None)),
        ..Default::default()
    }
}

struct Place<'a> {
    source: &'a ir::Route,
    rule: &'a Rule,
    wanted: &'a Match,
    host: &'a Host,
}

impl Place<'_> {
    /// Without its features.
    fn bare_route(&self, share: &Share) -> Route {
        let key = &self.source.source;
        let retried =
            self.rule.retry.as_ref().map(|_| UInt64Value { value: http::body_buffer_limit(0) });
        let mut route = Route {
            name: format!("{}/{}/{}", key.kind.name, key.path(), self.rule.name),
            r#match: Some(matcher(self.wanted)),
            request_body_buffer_limit: retried,
            ..Default::default()
        };
        route.action = Some(match &share.action {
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
            // Envoy's default of 15 seconds would cut streams.
            timeout: duration(self.rule.timeout.unwrap_or_default()),
            // Nor may the idle timeout cut short a longer one that was asked for.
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
                _ => PathRewriteSpecifier::RegexRewrite(http::rewrite::substitution(
                    change,
                    self.wanted,
                )),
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

pub(crate) fn header_matcher(name: &str, value: &ValueMatch) -> HeaderMatcher {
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
