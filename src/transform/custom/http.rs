//! How a library user's kind serves HTTP.

use std::time::Duration;

use crate::{
    ir::{Action, Share},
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
        backend::{Resolver, Usage},
        feature::action,
        policy::{Effect, traffic},
        route::{Attachment, Draft, Matches, lower_rules},
    },
};

/// One rule for [`Context::serve_http`].
///
/// A rule with an invalid part is dropped, and the object's status says why. If it is guarded, its
/// requests get 500.
#[derive(Debug)]
pub struct HttpRule<'a> {
    name: Option<String>,
    wanted: HttpMatch,
    backends: &'a [BackendRef],
    response: Option<Action>,
    filters: Vec<api::Filter>,
    timeouts: api::Timeouts,
    settings: Option<&'a TrafficSettings>,
    fault: Option<String>,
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

    /// Matches the paths that this RE2 expression matches whole.
    pub fn regex(pattern: &str) -> Self {
        Self::new(PathMatchType::RegularExpression, pattern)
    }

    /// Gives it the name by which logs, `explain` and a policy's `sectionName` know it.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.name = self.checked(Subdomain::parse(name)).map(|it| it.to_string());
        self
    }

    /// Matches only requests with this method, such as `GET`.
    #[must_use]
    pub fn method(mut self, method: &str) -> Self {
        self.wanted.method = self.checked(Method::try_from(method.to_owned()));
        self
    }

    /// Matches only requests with this value in this header.
    #[must_use]
    pub fn header(self, name: &str, value: &str) -> Self {
        self.with_header(MatchType::Exact, name, value)
    }

    /// Matches only requests in which this RE2 expression matches the header whole.
    #[must_use]
    pub fn header_regex(self, name: &str, pattern: &str) -> Self {
        self.with_header(MatchType::RegularExpression, name, pattern)
    }

    /// Matches only requests with this value in this query parameter.
    #[must_use]
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let added = self.checked(value_match(MatchType::Exact, name, value));
        push(&mut self.wanted.query_params, added);
        self
    }

    /// Sends the requests to these backends, as an HTTPRoute would.
    #[must_use]
    pub fn forward(self, backends: &'a [BackendRef]) -> Self {
        Self { backends, response: None, ..self }
    }

    /// Has Envoy answer by itself, with a status from 200 to 599 and at most 4,096 bytes.
    #[must_use]
    pub fn respond(self, status: u16, body: &str) -> Self {
        self.answering(action::respond(status, body))
    }

    /// Has Envoy answer with a redirect.
    #[must_use]
    pub fn redirect(mut self, to: &Redirect) -> Self {
        let has_prefix = to.prefix.is_none() || self.wanted.path.kind == PathMatchType::PathPrefix;
        self.checked(require(has_prefix, || NEEDS_PREFIX));
        self.answering(to.action())
    }

    /// Gives the backend this hostname as the Host.
    #[must_use]
    pub fn rewrite_host(mut self, hostname: &str) -> Self {
        let hostname = self.checked(Subdomain::parse(hostname));
        self.rewrite().hostname = hostname;
        self
    }

    /// Gives the backend this path in place of the request's.
    #[must_use]
    pub fn rewrite_path(mut self, path: &str) -> Self {
        let path = self.checked(path.to_owned().try_into());
        self.rewrite().path = path.map(PathModifier::Full);
        self
    }

    /// Gives the backend this in place of the prefix that a rule made by [`Self::prefix`] has matched.
    #[must_use]
    pub fn rewrite_prefix(mut self, prefix: &str) -> Self {
        let has_prefix =
            require(self.wanted.path.kind == PathMatchType::PathPrefix, || NEEDS_PREFIX);
        let prefix = self.checked(has_prefix.and_then(|()| prefix.to_owned().try_into()));
        self.rewrite().path = prefix.map(PathModifier::Prefix);
        self
    }

    /// Answers 504 if the backend takes longer for its whole response. By default there is no limit.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.request = Some(field::Duration(timeout));
        self
    }

    /// Applies what a TrafficPolicy with these settings would, in place of any earlier ones. The
    /// Secrets and backends that they name are in the object's namespace. If they cannot be
    /// honoured, the rule answers 500. Rules with the very same `settings` share their rate limits.
    #[must_use]
    pub fn policy(self, settings: &'a TrafficSettings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Applies the TrafficPolicy of this name in the object's namespace. Without it, the rule
    /// answers 500.
    #[must_use]
    pub fn policy_named(mut self, name: &str) -> Self {
        self.filters.push(api::Filter::ExtensionRef(LocalRef::to(TrafficPolicy::KIND, name)));
        self
    }

    fn new(kind: PathMatchType, path: &str) -> Self {
        let fault = check_path(path).err().filter(|_| kind != PathMatchType::RegularExpression);
        let wanted = match fault {
            Some(_) => HttpMatch::widened(&serde_json::json!({ "path": path })),
            None => HttpMatch {
                path: api::PathMatch { kind, value: Text(path.into()) },
                ..HttpMatch::default()
            },
        };
        Self {
            name: None,
            wanted,
            backends: &[],
            response: None,
            filters: Vec::new(),
            timeouts: api::Timeouts::default(),
            settings: None,
            fault,
        }
    }

    /// Keeps the first fault.
    fn checked<T>(&mut self, outcome: Result<T, String>) -> Option<T> {
        self.fault = self.fault.take().or_else(|| outcome.as_ref().err().cloned());
        outcome.ok()
    }

    fn with_header(mut self, kind: MatchType, name: &str, value: &str) -> Self {
        let added = self.checked(value_match(kind, name, value));
        push(&mut self.wanted.headers, added);
        self
    }

    fn answering(mut self, action: Result<Action, String>) -> Self {
        Self { backends: &[], response: self.checked(action), ..self }
    }

    /// Its one rewrite, which is its first filter.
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

    fn draft(&self, inline: Option<Result<Effect, ()>>) -> Draft<'_> {
        let mut matches = Matches::http(std::slice::from_ref(&self.wanted));
        matches.fault = self.fault.clone().or(matches.fault);
        Draft {
            name: self.name.as_deref(),
            filters: &self.filters,
            backends: self.backends,
            timeouts: Some(&self.timeouts),
            fallback: self.response.clone().map(Share::whole),
            inline,
            ..Draft::new(matches)
        }
    }
}

const NEEDS_PREFIX: &str = "only a rule that matches a prefix can replace it";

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

/// Where [`HttpRule::redirect`] leads. What is not given stays as the request has it.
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
    /// With the status 301, 302, 303, 307 or 308.
    pub fn new(status: u16) -> Self {
        Self { status, scheme: None, hostname: None, port: None, path: None, prefix: None }
    }

    /// To HTTPS, or else to HTTP, on that scheme's own port unless another is given.
    #[must_use]
    pub fn https(self, is_https: bool) -> Self {
        Self { scheme: Some(if is_https { Scheme::Https } else { Scheme::Http }), ..self }
    }

    /// To this hostname.
    #[must_use]
    pub fn host(self, hostname: &str) -> Self {
        Self { hostname: Some(hostname.into()), ..self }
    }

    /// To this port.
    #[must_use]
    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// To this path.
    #[must_use]
    pub fn path(self, path: &str) -> Self {
        Self { path: Some(path.into()), prefix: None, ..self }
    }

    /// To the request's path, with this in place of the prefix that the rule has matched.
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

/// Resolves settings that `author` has within itself, or notes why they cannot be honoured.
pub(super) fn resolve(
    resolver: &mut Resolver<'_, '_>,
    author: &Entry,
    position: usize,
    settings: &TrafficSettings,
) -> Result<Effect, ()> {
    let (mut effect, noted) = (Effect::default(), resolver.unresolved.len());
    let outcome = traffic::resolve(
        resolver,
        author,
        &format!("{} {position}", author.key),
        &settings.0,
        &mut effect,
    );
    outcome.map(|()| effect).map_err(|cause| {
        if resolver.unresolved.len() == noted {
            resolver.note(Refusal::new("InvalidPolicy", cause));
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
        let attachment = Attachment {
            route: object.entry,
            kind: HttpRoute::KIND,
            parents,
            to_defaults: false,
            hostnames,
            lower: &|resolver, _| {
                let drafts =
                    rules.iter().map(|rule| {
                        rule.draft(rule.settings.map(|it| {
                            resolve(resolver, object.entry, first_with(it).unwrap_or(0), it)
                        }))
                    });
                let drafts = Vec::from_iter(drafts);
                lower_rules(resolver, drafts.into_iter(), Usage::Http)
            },
        };
        attachment.attach(self);
    }
}
