//! HTTPRoute, GRPCRoute, TLSRoute, TCPRoute and UDPRoute. All five are a [`Route`], and differ only
//! in the type of their [`Rule`]: [`HttpRule`], [`GrpcRule`] or [`StreamRule`].

use std::net::IpAddr;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    BackendRef, DefaultScope, Filter, GROUP, GrpcMatch, HttpMatch, ParentRef, PathMatchType,
    SessionPersistence,
};
use crate::resource::{
    Descriptor, Kind, Resource, Role, Section, StatusShape, best_effort, field::*,
};

/// The spec of a route whose rules are of type `R`.
#[derive(Debug, Deserialize)]
#[serde(bound = "R: Rule", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Route<R> {
    #[serde(default)]
    pub parent_refs: List<ParentRef, 0, 32>,
    #[serde(default)]
    pub use_default_gateways: DefaultScope,
    #[serde(default)]
    pub hostnames: Vec<Hostname>,
    #[serde(default = "R::default_rules")]
    pub rules: List<R, 0, 16>,
}

pub(crate) type HttpRoute = Route<HttpRule>;
pub(crate) type GrpcRoute = Route<GrpcRule>;
pub(crate) type TlsRoute = Route<StreamRule<Tls>>;
pub(crate) type TcpRoute = Route<StreamRule<Tcp>>;
pub(crate) type UdpRoute = Route<StreamRule<Udp>>;

/// A rule of a route. The implementation also defines what is specific to that route kind.
pub(crate) trait Rule: DeserializeOwned + std::fmt::Debug + Send + Sync + 'static {
    const KIND: &'static str;
    const PLURAL: &'static str;
    const VERSIONS: &'static [&'static str];
    /// Whether the route carries TLS, TCP or UDP traffic rather than HTTP requests.
    const IS_STREAM: bool = false;

    fn name(&self) -> Option<&str>;
    fn check_route(route: &Route<Self>, version: &str) -> Result<(), String>;

    /// Recovers a rule of an invalid route. The result has no backends, and matches the requests
    /// that `rule` may have been meant for.
    fn decode_best_effort(rule: &Value, is_guarded: bool) -> Self;

    /// The rules of a route that omits `rules`.
    fn default_rules() -> List<Self, 0, 16> {
        List::default()
    }
}

impl<R: Rule> Route<R> {
    /// Checks the numbers of hostnames and rules against their `(min, max)` limits.
    fn check_sizes(&self, hostnames: (usize, usize), rules: (usize, usize)) -> Result<(), String> {
        let fields =
            [("hostnames", self.hostnames.len(), hostnames), ("rules", self.rules.len(), rules)];
        fields.into_iter().try_for_each(|(field, count, (min, max))| {
            require(max > 0 || count == 0, || format!("unknown field `{field}`"))?;
            require((min..=max).contains(&count), || {
                format!("{field} must have {min} to {max} items, not {count}")
            })
        })
    }
}

impl<R: Rule> Resource for Route<R> {
    const KIND: Kind = Kind::new(GROUP, R::KIND);
    const VERSIONS: &'static [&'static str] = R::VERSIONS;
    const DESCRIPTOR: Descriptor = Descriptor::new(R::PLURAL, Role::Route, StatusShape::Parents);

    fn upgrade(spec: &mut Value) {
        let rules = spec.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten();
        rules
            .filter_map(|rule| rule.get_mut("sessionPersistence"))
            .for_each(SessionPersistence::upgrade);
    }

    fn check_version(&self, version: &str) -> Result<(), String> {
        check_parents(&self.parent_refs)?;
        require_distinct("rule name", self.rules.iter().filter_map(R::name))?;
        R::check_route(self, version)
    }

    /// Keeps the parents, because a route's status is reported for each parent. Also keeps each
    /// rule's matches, or else a broader route would serve the guarded requests without the guard.
    fn decode_best_effort(spec: &Value) -> Option<Self> {
        let mut outside_rules = spec.clone();
        if let Some(fields) = outside_rules.as_object_mut() {
            fields.retain(|name, _| !best_effort::is_same_or_misspelt(name, "rules"));
        }
        let are_guarded = best_effort::may_have_guard(&outside_rules);
        let raw = Some(best_effort::items(spec, "rules").as_slice()).filter(|it| !it.is_empty());
        let rules = raw.unwrap_or(&[Value::Null]).iter();
        let rules = rules
            .map(|it| R::decode_best_effort(it, are_guarded || best_effort::may_have_guard(it)));
        Some(Self {
            parent_refs: List(best_effort::parents(spec).into()),
            use_default_gateways: DefaultScope::deserialize(best_effort::field(
                spec,
                "useDefaultGateways",
            ))
            .unwrap_or_default(),
            hostnames: best_effort::hostnames(spec),
            rules: List(rules.collect()),
        })
    }

    fn sections(&self) -> Option<Vec<Section>> {
        Some(
            self.rules
                .iter()
                .map(|it| Section { name: it.name().map(Into::into), is_stream: R::IS_STREAM })
                .collect(),
        )
    }
}

fn best_effort_name(rule: &Value) -> Option<Subdomain> {
    best_effort::field(rule, "name").as_str().map(|it| Subdomain(it.into()))
}

/// Recovers the matches of a rule of an invalid route. `widen` replaces an invalid match with one
/// that covers at least the same requests.
fn best_effort_matches<M: DeserializeOwned>(
    rule: &Value,
    widen: impl Fn(&Value) -> M,
) -> List<M, 0, 64> {
    let mut raw = Vec::from_iter(best_effort::items(rule, "matches"));
    if raw.is_empty() {
        // The matches may be under a wrong field name, or directly in the rule.
        let others =
            rule.as_object().into_iter().flat_map(|it| it.values()).flat_map(best_effort::as_list);
        raw.extend(others.chain([rule]).filter(|it| it.get("path").or(it.get("method")).is_some()));
    }
    List(raw.into_iter().map(|it| M::deserialize(it).unwrap_or_else(|_| widen(it))).collect())
}

/// Requires that `parentRefs` to the same parent differ in `sectionName` or `port`, and that either
/// all or none of them have a `sectionName`.
fn check_parents(parents: &[ParentRef]) -> Result<(), String> {
    fn object(it: &ParentRef) -> impl PartialEq + '_ {
        (&it.group, &it.kind, &it.namespace, &it.name)
    }
    for (index, a) in parents.iter().enumerate() {
        for b in parents[..index].iter().filter(|b| object(a) == object(b)) {
            let alike = a.section_name.is_some() == b.section_name.is_some();
            require(alike && (&a.section_name, a.port) != (&b.section_name, b.port), || {
                format!(
                    "parentRefs to {:?} must each have a different sectionName or port, and either all or none must have a sectionName",
                    &*a.name
                )
            })?;
        }
    }
    Ok(())
}

fn check_match_count(counts: impl Iterator<Item = usize>) -> Result<(), String> {
    require(counts.sum::<usize>() <= 128, || "all rules together must have at most 128 matches")
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct HttpRule {
    name: Option<Subdomain>,
    pub matches: List<HttpMatch, 0, 64>,
    pub filters: List<Filter, 0, 16>,
    pub backend_refs: List<BackendRef, 0, 16>,
    pub timeouts: Timeouts,
    pub retry: Option<Retry>,
    pub session_persistence: Option<SessionPersistence>,
}
checked!(HttpRule, GrpcRule, Timeouts, Retry);

impl Default for HttpRule {
    fn default() -> Self {
        Self {
            name: None,
            matches: List(Box::new([HttpMatch::default()])),
            filters: List::default(),
            backend_refs: List::default(),
            timeouts: Timeouts::default(),
            retry: None,
            session_persistence: None,
        }
    }
}

impl HttpRule {
    fn check(&self) -> Result<(), String> {
        Filter::check_list(&self.filters)?;
        let redirects = self.filters.iter().any(|it| matches!(it, Filter::RequestRedirect(_)));
        require(
            !redirects || self.backend_refs.is_empty(),
            || "RequestRedirect cannot be used together with backendRefs",
        )?;
        let of_backends = self.backend_refs.iter().flat_map(|backend| backend.filters.iter());
        let replaces_prefix = self.filters.iter().chain(of_backends).any(Filter::replaces_prefix);
        let one_prefix =
            matches!(&*self.matches, [it] if it.path.kind == PathMatchType::PathPrefix);
        require(
            one_prefix || !replaces_prefix,
            || "replacePrefixMatch needs exactly one match, of type PathPrefix",
        )
    }
}

impl Rule for HttpRule {
    const KIND: &'static str = "HTTPRoute";
    const PLURAL: &'static str = "httproutes";
    const VERSIONS: &'static [&'static str] = &["v1", "v1beta1"];

    fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    fn check_route(route: &Route<Self>, _: &str) -> Result<(), String> {
        route.check_sizes((0, 16), (1, 16))?;
        check_match_count(route.rules.iter().map(|rule| rule.matches.len()))
    }

    fn decode_best_effort(rule: &Value, is_guarded: bool) -> Self {
        Self {
            name: best_effort_name(rule),
            matches: best_effort_matches(rule, HttpMatch::widened),
            filters: Filter::fail_closed_filters(is_guarded),
            ..Self::default()
        }
    }

    fn default_rules() -> List<Self, 0, 16> {
        List(Box::new([Self::default()]))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct GrpcRule {
    name: Option<Subdomain>,
    pub matches: List<GrpcMatch, 0, 64>,
    pub filters: List<Filter, 0, 16>,
    pub backend_refs: List<BackendRef, 0, 16>,
    pub session_persistence: Option<SessionPersistence>,
}

impl GrpcRule {
    fn check(&self) -> Result<(), String> {
        let allowed =
            ["RequestHeaderModifier", "ResponseHeaderModifier", "RequestMirror", "ExtensionRef"];
        Filter::check_list(&self.filters)?;
        let lists = self.backend_refs.iter().map(|backend| &backend.filters).chain([&self.filters]);
        lists.into_iter().try_for_each(|list| Filter::check_types(list, &allowed, "a GRPCRoute"))
    }
}

impl Rule for GrpcRule {
    const KIND: &'static str = "GRPCRoute";
    const PLURAL: &'static str = "grpcroutes";
    const VERSIONS: &'static [&'static str] = &["v1", "v1alpha2"];

    fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    fn check_route(route: &Route<Self>, _: &str) -> Result<(), String> {
        route.check_sizes((0, 16), (0, 16))?;
        check_match_count(route.rules.iter().map(|rule| rule.matches.len()))
    }

    fn decode_best_effort(rule: &Value, is_guarded: bool) -> Self {
        Self {
            name: best_effort_name(rule),
            matches: best_effort_matches(rule, GrpcMatch::widened),
            filters: Filter::fail_closed_filters(is_guarded),
            ..Self::default()
        }
    }
}

/// A rule of a TLSRoute, TCPRoute or UDPRoute. `P` is the [`StreamProtocol`].
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct StreamRule<P> {
    name: Option<Subdomain>,
    pub backend_refs: List<BackendRef, 1, 16>,
    #[serde(skip)]
    protocol: std::marker::PhantomData<P>,
}

/// What differs between TLSRoute, TCPRoute and UDPRoute.
pub(crate) trait StreamProtocol: std::fmt::Debug + Send + Sync + 'static {
    const KIND: &'static str;
    const PLURAL: &'static str;
    const VERSIONS: &'static [&'static str] = &["v1", "v1alpha2"];
    const MAX_HOSTNAMES: usize = 0;
}

#[derive(Debug)]
pub(crate) enum Tls {}
#[derive(Debug)]
pub(crate) enum Tcp {}
#[derive(Debug)]
pub(crate) enum Udp {}

impl StreamProtocol for Tls {
    const KIND: &'static str = "TLSRoute";
    const PLURAL: &'static str = "tlsroutes";
    const VERSIONS: &'static [&'static str] = &["v1", "v1alpha3", "v1alpha2"];
    const MAX_HOSTNAMES: usize = 1024;
}

impl StreamProtocol for Tcp {
    const KIND: &'static str = "TCPRoute";
    const PLURAL: &'static str = "tcproutes";
}

impl StreamProtocol for Udp {
    const KIND: &'static str = "UDPRoute";
    const PLURAL: &'static str = "udproutes";
}

impl<P: StreamProtocol> Rule for StreamRule<P> {
    const KIND: &'static str = P::KIND;
    const PLURAL: &'static str = P::PLURAL;
    const IS_STREAM: bool = true;
    const VERSIONS: &'static [&'static str] = P::VERSIONS;

    fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    fn decode_best_effort(rule: &Value, _: bool) -> Self {
        Self {
            name: best_effort_name(rule),
            backend_refs: List::default(),
            protocol: std::marker::PhantomData,
        }
    }

    fn check_route(route: &Route<Self>, version: &str) -> Result<(), String> {
        match version {
            "v1alpha2" => route.check_sizes((0, P::MAX_HOSTNAMES), (1, 16))?,
            _ => route.check_sizes((P::MAX_HOSTNAMES.min(1), P::MAX_HOSTNAMES), (1, 1))?,
        }
        for hostname in &route.hostnames {
            require(hostname.parse::<IpAddr>().is_err(), || {
                format!("hostnames cannot contain the IP address {hostname}")
            })?;
        }
        let mut backends = route.rules.iter().flat_map(|rule| rule.backend_refs.iter());
        backends.try_for_each(|it| Filter::check_types(&it.filters, &[], P::KIND))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Timeouts {
    pub request: Option<Duration>,
    pub backend_request: Option<Duration>,
}

impl Timeouts {
    fn check(&self) -> Result<(), String> {
        let both = self.request.zip(self.backend_request);
        require(
            both.is_none_or(|(whole, part)| whole.0.is_zero() || part.0 <= whole.0),
            || "backendRequest cannot be longer than request",
        )
    }
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub(crate) struct Retry {
    #[serde(default)]
    pub codes: Vec<Int<400, 599>>,
    #[serde(default = "int::<1, _, _>")]
    pub attempts: Int<0>,
    pub backoff: Option<Duration>,
}

impl Retry {
    fn check(&self) -> Result<(), String> {
        require_distinct("code", self.codes.iter().map(|code| code.0))
    }
}
