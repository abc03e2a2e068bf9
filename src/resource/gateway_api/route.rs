//! The five route kinds.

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

/// What differs between the route kinds.
pub(crate) trait Rule: DeserializeOwned + std::fmt::Debug + Send + Sync + 'static {
    const KIND: &'static str;
    const PLURAL: &'static str;
    const VERSIONS: &'static [&'static str];
    const IS_STREAM: bool = false;

    fn name(&self) -> Option<&str>;
    fn check_route(route: &Route<Self>, version: &str) -> Result<(), String>;

    /// A rule with no backends, for the requests that an invalid one may have been meant for.
    fn salvage(rule: &Value, is_guarded: bool) -> Self;

    /// The rules of a route that gives none.
    fn default_rules() -> List<Self, 0, 16> {
        List::default()
    }
}

impl<R: Rule> Route<R> {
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
        distinct("rule name", self.rules.iter().filter_map(R::name))?;
        R::check_route(self, version)
    }

    /// Keeps the parents, because a route's status is written to them, and the requests that each
    /// rule was for, because a wider route would otherwise serve the guarded ones unchecked.
    fn salvage(spec: &Value) -> Option<Self> {
        let mut outside_rules = spec.clone();
        if let Some(fields) = outside_rules.as_object_mut() {
            fields.retain(|name, _| !best_effort::is_near(name, "rules"));
        }
        let are_guarded = best_effort::may_have_guard(&outside_rules);
        let written =
            Some(best_effort::items(spec, "rules").as_slice()).filter(|it| !it.is_empty());
        let rules = written.unwrap_or(&[Value::Null]).iter();
        let rules = rules.map(|it| R::salvage(it, are_guarded || best_effort::may_have_guard(it)));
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

fn salvage_name(rule: &Value) -> Option<Subdomain> {
    best_effort::field(rule, "name").as_str().map(|it| Subdomain(it.into()))
}

/// `widen` gives a match for at least the requests of one that cannot be read.
fn salvage_matches<M: DeserializeOwned>(
    rule: &Value,
    widen: impl Fn(&Value) -> M,
) -> List<M, 0, 64> {
    let mut written = Vec::from_iter(best_effort::items(rule, "matches"));
    if written.is_empty() {
        // They may stand under another name, or in the rule itself.
        let others =
            rule.as_object().into_iter().flat_map(|it| it.values()).flat_map(best_effort::as_list);
        written.extend(
            others.chain([rule]).filter(|it| it.get("path").or(it.get("method")).is_some()),
        );
    }
    List(written.into_iter().map(|it| M::deserialize(it).unwrap_or_else(|_| widen(it))).collect())
}

fn check_parents(parents: &[ParentRef]) -> Result<(), String> {
    fn object(it: &ParentRef) -> impl PartialEq + '_ {
        (&it.group, &it.kind, &it.namespace, &it.name)
    }
    for (index, a) in parents.iter().enumerate() {
        for b in parents[..index].iter().filter(|b| object(a) == object(b)) {
            let alike = a.section_name.is_some() == b.section_name.is_some();
            require(alike && (&a.section_name, a.port) != (&b.section_name, b.port), || {
                format!("parentRefs to {:?} must each name another sectionName or port", &*a.name)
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

    fn salvage(rule: &Value, is_guarded: bool) -> Self {
        Self {
            name: salvage_name(rule),
            matches: salvage_matches(rule, HttpMatch::widened),
            filters: Filter::standing_for_guard(is_guarded),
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

    fn salvage(rule: &Value, is_guarded: bool) -> Self {
        Self {
            name: salvage_name(rule),
            matches: salvage_matches(rule, GrpcMatch::widened),
            filters: Filter::standing_for_guard(is_guarded),
            ..Self::default()
        }
    }
}

/// A rule of a TLSRoute, TCPRoute or UDPRoute, as `P` says.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct StreamRule<P> {
    name: Option<Subdomain>,
    pub backend_refs: List<BackendRef, 1, 16>,
    #[serde(skip)]
    protocol: std::marker::PhantomData<P>,
}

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

    fn salvage(rule: &Value, _: bool) -> Self {
        Self {
            name: salvage_name(rule),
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
                format!("hostnames cannot hold the IP address {hostname}")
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
        distinct("code", self.codes.iter().map(|code| code.0))
    }
}
