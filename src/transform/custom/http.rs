//! The public API with which a custom kind serves HTTP: [`HttpRule`], [`Redirect`] and
//! [`Context::serve_http`].

use std::time::Duration;

use crate::{
    ir::{Action, WeightedAction},
    resource::{
        Entry, Object, Resource,
        chancery::{TrafficPolicy, TrafficSettings},
        field::{self, HeaderName, Hostname, Int, List, Port, Subdomain, Text, require},
        gateway_api::{
            self as api, BackendRef, HttpMatch, HttpRoute, LocalRef, MatchType, Method, ParentRef,
            PathMatchType, PathModifier, Scheme, check_path,
        },
    },
    status::Refusal,
    transform::{
        Context,
        backend::{Resolver, TrafficKind},
        feature::action,
        policy::{PolicyEffect, traffic},
        route::{Matches, RouteAttachment, RuleSpec, convert_rules},
    },
};

/// One rule for [`Context::serve_http`].
///
/// A rule with an invalid part is dropped, and the object's status says why. If it is guarded, its
/// requests get 500.
#[derive(Debug)]
pub struct HttpRule<'a> {
    name: Option<String>,
    request_match: HttpMatch,
    backends: &'a [BackendRef],
    response: Option<Action>,
    filters: Vec<api::Filter>,
    timeouts: api::Timeouts,
    settings: Option<&'a TrafficSettings>,
    error: Option<String>,
}

impl<'a> HttpRule<'a> {
    /// Matches this path and no other.
    pub fn exact(path: &str) -> Self {
        Self::new(PathMatchType::Exact, path)
    }

    /// Matches this path and all below it.
    pub fn prefix(path: &str) -> Self {
        Self::new(PathMatchType::PathPrefix, path)
    }

    /// Matches the paths that this RE2 expression matches in full.
    pub fn regex(pattern: &str) -> Self {
        Self::new(PathMatchType::RegularExpression, pattern)
    }

    /// Names the rule, for logs, `chancery explain` and a policy's `sectionName`.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.name = self.record_error(Subdomain::parse(name)).map(|it| it.to_string());
        self
    }

    /// Matches only requests with this method, such as `GET`.
    #[must_use]
    pub fn method(mut self, method: &str) -> Self {
        self.request_match.method = self.record_error(Method::try_from(method.to_owned()));
        self
    }

    /// Matches only requests with this value in this header.
    #[must_use]
    pub fn header(self, name: &str, value: &str) -> Self {
        self.with_header(MatchType::Exact, name, value)
    }

    /// Matches only requests in which this RE2 expression matches the header's whole value.
    #[must_use]
    pub fn header_regex(self, name: &str, pattern: &str) -> Self {
        self.with_header(MatchType::RegularExpression, name, pattern)
    }

    /// Matches only requests with this value in this query parameter.
    #[must_use]
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let added = self.record_error(value_match(MatchType::Exact, name, value));
        push(&mut self.request_match.query_params, added);
        self
    }

    /// Sends the requests to these backends, as an HTTPRoute would.
    #[must_use]
    pub fn forward(self, backends: &'a [BackendRef]) -> Self {
        Self { backends, response: None, ..self }
    }

    /// Sends a direct response, with a status from 200 to 599 and a body of at most 4,096 bytes.
    #[must_use]
    pub fn respond(self, status: u16, body: &str) -> Self {
        self.with_response(action::respond(status, body))
    }

    /// Responds with a redirect.
    #[must_use]
    pub fn redirect(mut self, to: &Redirect) -> Self {
        let has_prefix =
            to.prefix.is_none() || self.request_match.path.kind == PathMatchType::PathPrefix;
        self.record_error(require(has_prefix, || NEEDS_PREFIX));
        self.with_response(to.action())
    }

    /// Rewrites the `Host` header to this hostname before forwarding.
    #[must_use]
    pub fn rewrite_host(mut self, hostname: &str) -> Self {
        let hostname = self.record_error(Subdomain::parse(hostname));
        self.rewrite().hostname = hostname;
        self
    }

    /// Replaces the whole request path with this path before forwarding.
    #[must_use]
    pub fn rewrite_path(mut self, path: &str) -> Self {
        let path = self.record_error(path.to_owned().try_into());
        self.rewrite().path = path.map(PathModifier::Full);
        self
    }

    /// Replaces the matched prefix before forwarding. The rule must come from [`Self::prefix`].
    #[must_use]
    pub fn rewrite_prefix(mut self, prefix: &str) -> Self {
        let has_prefix =
            require(self.request_match.path.kind == PathMatchType::PathPrefix, || NEEDS_PREFIX);
        let prefix = self.record_error(has_prefix.and_then(|()| prefix.to_owned().try_into()));
        self.rewrite().path = prefix.map(PathModifier::Prefix);
        self
    }

    /// Responds with 504 if the backend takes longer than `timeout` to send its whole response.
    /// By default there is no timeout.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.request = Some(field::Duration(timeout));
        self
    }

    /// Applies these settings as a TrafficPolicy would, replacing those of any earlier call. The
    /// Secrets and backends that they reference are in the object's namespace. If the settings
    /// cannot be applied, the rule responds with 500. Rules that are given a reference to the same
    /// `settings` value share their rate limits.
    #[must_use]
    pub fn policy(self, settings: &'a TrafficSettings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Applies the TrafficPolicy of this name in the object's namespace. If that policy does not
    /// exist, the rule responds with 500.
    #[must_use]
    pub fn policy_named(mut self, name: &str) -> Self {
        self.filters.push(api::Filter::ExtensionRef(LocalRef::to(TrafficPolicy::KIND, name)));
        self
    }

    fn new(kind: PathMatchType, path: &str) -> Self {
        let error = check_path(path).err().filter(|_| kind != PathMatchType::RegularExpression);
        let request_match = match error {
            Some(_) => HttpMatch::widened(&serde_json::json!({ "path": path })),
            None => HttpMatch {
                path: api::PathMatch { kind, value: Text(path.into()) },
                ..HttpMatch::default()
            },
        };
        Self {
            name: None,
            request_match,
            backends: &[],
            response: None,
            filters: Vec::new(),
            timeouts: api::Timeouts::default(),
            settings: None,
            error,
        }
    }

    /// Returns the value of `outcome`, or saves its error unless the rule already has one.
    fn record_error<T>(&mut self, outcome: Result<T, String>) -> Option<T> {
        self.error = self.error.take().or_else(|| outcome.as_ref().err().cloned());
        outcome.ok()
    }

    fn with_header(mut self, kind: MatchType, name: &str, value: &str) -> Self {
        let added = self.record_error(value_match(kind, name, value));
        push(&mut self.request_match.headers, added);
        self
    }

    fn with_response(mut self, action: Result<Action, String>) -> Self {
        Self { backends: &[], response: self.record_error(action), ..self }
    }

    /// The rule's URLRewrite filter, which is inserted as the first filter if there is none yet.
    fn rewrite(&mut self) -> &mut api::Rewrite {
        if !matches!(self.filters.first(), Some(api::Filter::UrlRewrite(_))) {
            self.filters
                .insert(0, api::Filter::UrlRewrite(api::Rewrite { hostname: None, path: None }));
        }
        let api::Filter::UrlRewrite(rewrite) = &mut self.filters[0] else {
            unreachable!("it was just put there")
        };
        rewrite
    }

    fn draft(&self, inline_policy: Option<Result<PolicyEffect, ()>>) -> RuleSpec<'_> {
        let mut matches = Matches::http(std::slice::from_ref(&self.request_match));
        matches.error = self.error.clone().or(matches.error);
        RuleSpec {
            name: self.name.as_deref(),
            filters: &self.filters,
            backends: self.backends,
            timeouts: Some(&self.timeouts),
            fallback: self.response.clone().map(WeightedAction::single),
            inline_policy,
            ..RuleSpec::new(matches)
        }
    }
}

const NEEDS_PREFIX: &str = "replacing a path prefix requires a rule with a prefix match";

fn value_match<const MAX: usize>(
    kind: MatchType,
    name: &str,
    value: &str,
) -> Result<api::ValueMatch<MAX>, String> {
    let value =
        value.to_owned().try_into().map_err(|cause| format!("the value for {name} {cause}"))?;
    Ok(api::ValueMatch { kind, name: HeaderName::parse(name)?, value })
}

fn push<T, const MAX: usize>(list: &mut List<T, 0, MAX>, item: Option<T>) {
    list.0 = std::mem::take(&mut list.0).into_iter().chain(item).collect();
}

/// The target of an [`HttpRule::redirect`]. Parts that are not set are taken from the request.
#[derive(Clone, Debug)]
pub struct Redirect {
    status: u16,
    scheme: Option<Scheme>,
    hostname: Option<String>,
    port: Option<u16>,
    path: Option<String>,
    prefix: Option<String>,
}

impl Redirect {
    /// Creates a redirect with this status, which must be 301, 302, 303, 307 or 308.
    pub fn new(status: u16) -> Self {
        Self { status, scheme: None, hostname: None, port: None, path: None, prefix: None }
    }

    /// Redirects to HTTPS if `is_https`, and otherwise to HTTP. Uses that scheme's default port
    /// unless [`Self::port`] sets another.
    #[must_use]
    pub fn https(self, is_https: bool) -> Self {
        Self { scheme: Some(if is_https { Scheme::Https } else { Scheme::Http }), ..self }
    }

    /// Redirects to this hostname.
    #[must_use]
    pub fn host(self, hostname: &str) -> Self {
        Self { hostname: Some(hostname.into()), ..self }
    }

    /// Redirects to this port.
    #[must_use]
    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// Redirects to this path.
    #[must_use]
    pub fn path(self, path: &str) -> Self {
        Self { path: Some(path.into()), prefix: None, ..self }
    }

    /// Redirects to the request's path, with the prefix that the rule matched replaced by `prefix`.
    #[must_use]
    pub fn prefix(self, prefix: &str) -> Self {
        Self { prefix: Some(prefix.into()), path: None, ..self }
    }

    fn action(&self) -> Result<Action, String> {
        let path = self.path.clone().map(|it| it.try_into().map(PathModifier::Full));
        let prefix = self.prefix.clone().map(|it| it.try_into().map(PathModifier::Prefix));
        let port = self.port.map(|it| Int::try_from(i64::from(it)).map(Port::from));
        let redirect = api::Redirect {
            scheme: self.scheme,
            hostname: self.hostname.as_deref().map(Subdomain::parse).transpose()?,
            path: path.or(prefix).transpose()?,
            port: port.transpose()?,
            status_code: Int(self.status.into()),
        };
        redirect.check().and_then(|()| action::redirect(&redirect))
    }
}

/// Resolves the [`TrafficSettings`] of a rule of the object `author`, or reports in its status why
/// they cannot be applied. Rules with the same `position` share their rate limits.
pub(super) fn resolve_inline_settings(
    resolver: &mut Resolver<'_, '_>,
    author: &Entry,
    position: usize,
    settings: &TrafficSettings,
) -> Result<PolicyEffect, ()> {
    let (mut effect, noted) = (PolicyEffect::default(), resolver.unresolved.len());
    let outcome = traffic::resolve(
        resolver,
        author,
        &format!("{} {position}", author.key),
        &settings.0,
        &mut effect,
    );
    outcome.map(|()| effect).map_err(|cause| {
        if resolver.unresolved.len() == noted {
            resolver.add_unresolved(Refusal::new("InvalidPolicy", cause));
        }
    })
}

impl Context<'_> {
    /// Serves `rules` for `object` as if it were an HTTPRoute with these `parentRefs` and
    /// `hostnames`, and gives it that route's status. Call it once for an object.
    pub fn serve_http<T>(
        &mut self,
        object: Object<'_, T>,
        parents: &[ParentRef],
        hostnames: &[Hostname],
        rules: &[HttpRule<'_>],
    ) {
        let first_with = |settings| {
            rules.iter().position(|it| it.settings.is_some_and(|it| std::ptr::eq(it, settings)))
        };
        let attachment = RouteAttachment {
            route: object.entry,
            kind: HttpRoute::KIND,
            parents,
            use_default_gateways: false,
            hostnames,
            convert_rules: &|resolver, _| {
                let specs = rules.iter().map(|rule| {
                    rule.draft(rule.settings.map(|it| {
                        resolve_inline_settings(
                            resolver,
                            object.entry,
                            first_with(it).unwrap_or(0),
                            it,
                        )
                    }))
                });
                let specs = Vec::from_iter(specs);
                convert_rules(resolver, specs.into_iter(), TrafficKind::Http)
            },
        };
        attachment.attach(self);
    }
}
