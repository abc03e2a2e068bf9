//! Transforms routes into IR. All kinds of route, including custom kinds, share one attachment path
//! and differ only in their rules.
//!
//! [`RouteTransformer`] hands each route to [`attach`], which selects its listeners and reports its
//! status. [`ConvertRules`] converts the rules to IR, using [`rule`], [`matches`](mod@matches) and
//! [`filter`] ([`http_proxy`] does so for an HTTPProxy). `transform::policy` then applies policies
//! to those rules. [`fail_closed`] closes the guarded traffic of a route that cannot be served.

mod attach;
mod fail_closed;
mod filter;
mod http_proxy;
mod matches;
mod rule;

use std::marker::PhantomData;

pub(super) use attach::{ConvertedRules, ListenerContext, RouteAttachment};
pub(super) use fail_closed::close_inactive_versions;
pub(super) use filter::{check_external_auth_count, convert_guard};
pub(super) use http_proxy::convert_http_proxy;
pub(super) use matches::Matches;
pub(super) use rule::{RuleSpec, convert_rules};

use super::{
    Context, Transformer,
    backend::{Resolver, TrafficKind},
    policy::BaseRules,
};
use crate::{
    ir,
    resource::{
        Object,
        gateway_api::{self as api, BackendRef, DefaultScope, Route, StreamProtocol, StreamRule},
    },
};

/// A kind of route rule that can be converted to IR.
pub(super) trait ConvertRules: api::Rule {
    fn convert(
        rules: &[Self],
        resolver: &mut Resolver<'_, '_>,
        terminates_tls: bool,
    ) -> ConvertedRules;
}

/// The transformer for the Gateway API route kind whose rules have the type `R`.
pub(super) struct RouteTransformer<R>(PhantomData<R>);

impl<R> RouteTransformer<R> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<R: ConvertRules> Transformer for RouteTransformer<R> {
    type Resource = Route<R>;

    fn transform(&self, route: Object<'_, Route<R>>, cx: &mut Context<'_>) {
        let spec = route.spec();
        let attachment = RouteAttachment {
            route: route.entry,
            kind: route.key().kind,
            parents: &spec.parent_refs,
            use_default_gateways: spec.use_default_gateways == DefaultScope::All,
            hostnames: &spec.hostnames,
            convert_rules: &|resolver, listener| {
                R::convert(&spec.rules, resolver, listener.terminates_tls)
            },
        };
        attachment.attach(cx);
    }
}

impl ConvertRules for api::HttpRule {
    fn convert(rules: &[Self], resolver: &mut Resolver<'_, '_>, _: bool) -> ConvertedRules {
        let specs = rules.iter().map(|rule| RuleSpec {
            name: api::Rule::name(rule),
            matches: Matches::http(&rule.matches),
            filters: &rule.filters,
            backends: &rule.backend_refs,
            timeouts: Some(&rule.timeouts),
            retry: rule.retry.as_ref(),
            session: rule.session_persistence.as_ref(),
            fallback: None,
            inline_policy: None,
        });
        convert_rules(resolver, specs, TrafficKind::Http)
    }
}

impl ConvertRules for api::GrpcRule {
    fn convert(rules: &[Self], resolver: &mut Resolver<'_, '_>, _: bool) -> ConvertedRules {
        let specs = rules.iter().map(|rule| RuleSpec {
            name: api::Rule::name(rule),
            filters: &rule.filters,
            backends: &rule.backend_refs,
            session: rule.session_persistence.as_ref(),
            ..RuleSpec::new(Matches::grpc(&rule.matches))
        });
        convert_rules(resolver, specs, TrafficKind::Grpc)
    }
}

impl<P: StreamProtocol> ConvertRules for StreamRule<P> {
    fn convert(
        rules: &[Self],
        resolver: &mut Resolver<'_, '_>,
        terminates_tls: bool,
    ) -> ConvertedRules {
        let usage = match (P::KIND, terminates_tls) {
            (api::Udp::KIND, _) => TrafficKind::Udp,
            (_, true) => TrafficKind::TerminatedTls,
            (_, false) => TrafficKind::Tcp,
        };
        let backends = rules.iter().flat_map(|rule| rule.backend_refs.iter());
        let stream = ir::Stream {
            backends: stream_backends(resolver, backends, usage),
            features: Vec::new(),
        };
        let names = rules.iter().map(|rule| api::Rule::name(rule).map(Into::into)).collect();
        ConvertedRules {
            base_rules: BaseRules::Stream { stream, names, may_guard: false },
            dropped: Vec::new(),
            serves_no_rule: false,
        }
    }
}

/// Resolves the backends of a TCP, TLS or UDP route to weights and names. A backend that cannot be
/// resolved keeps its weight, and its part of the traffic is dropped.
pub(super) fn stream_backends<'b>(
    resolver: &mut Resolver<'_, '_>,
    backends: impl Iterator<Item = &'b BackendRef>,
    usage: TrafficKind,
) -> Vec<(u32, ir::Name)> {
    let each = backends.map(|it| {
        (it.weight.0, resolver.backend(it, usage).unwrap_or(ir::Backend::blackhole().name))
    });
    each.filter(|(weight, _)| *weight > 0).collect()
}
