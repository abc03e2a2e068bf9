//! Routes. Every kind, a library user's too, attaches by one path, and differs only in its rules.

mod attach;
mod fail_closed;
mod filter;
mod http_proxy;
mod matches;
mod rule;

use std::marker::PhantomData;

pub(super) use attach::{Attachment, Lowered, On};
pub(super) use fail_closed::close_unserved;
pub(super) use filter::{guard, limit_checks};
pub(super) use http_proxy::lower_proxy;
pub(super) use matches::Matches;
pub(super) use rule::{Draft, lower_rules};

use super::{
    Context, Transformer,
    backend::{Resolver, Usage},
    policy::Drafts,
};
use crate::{
    ir,
    resource::{
        Object,
        gateway_api::{self as api, BackendRef, DefaultScope, Route, StreamProtocol, StreamRule},
    },
};

/// A kind of rule that can be put into the IR.
pub(super) trait Lower: api::Rule {
    fn lower(rules: &[Self], resolver: &mut Resolver<'_, '_>, ends_tls: bool) -> Lowered;
}

pub(super) struct Routes<R>(PhantomData<R>);

impl<R> Routes<R> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<R: Lower> Transformer for Routes<R> {
    type Resource = Route<R>;

    fn transform(&self, route: Object<'_, Route<R>>, cx: &mut Context<'_>) {
        let spec = route.spec();
        let attachment = Attachment {
            route: route.entry,
            kind: route.key().kind,
            parents: &spec.parent_refs,
            to_defaults: spec.use_default_gateways == DefaultScope::All,
            hostnames: &spec.hostnames,
            lower: &|resolver, on| R::lower(&spec.rules, resolver, on.ends_tls),
        };
        attachment.attach(cx);
    }
}

impl Lower for api::HttpRule {
    fn lower(rules: &[Self], resolver: &mut Resolver<'_, '_>, _: bool) -> Lowered {
        let drafts = rules.iter().map(|rule| Draft {
            name: api::Rule::name(rule),
            matches: Matches::http(&rule.matches),
            filters: &rule.filters,
            backends: &rule.backend_refs,
            timeouts: Some(&rule.timeouts),
            retry: rule.retry.as_ref(),
            session: rule.session_persistence.as_ref(),
            fallback: None,
            inline: None,
        });
        lower_rules(resolver, drafts, Usage::Http)
    }
}

impl Lower for api::GrpcRule {
    fn lower(rules: &[Self], resolver: &mut Resolver<'_, '_>, _: bool) -> Lowered {
        let drafts = rules.iter().map(|rule| Draft {
            name: api::Rule::name(rule),
            filters: &rule.filters,
            backends: &rule.backend_refs,
            session: rule.session_persistence.as_ref(),
            ..Draft::new(Matches::grpc(&rule.matches))
        });
        lower_rules(resolver, drafts, Usage::Grpc)
    }
}

impl<P: StreamProtocol> Lower for StreamRule<P> {
    fn lower(rules: &[Self], resolver: &mut Resolver<'_, '_>, ends_tls: bool) -> Lowered {
        let usage = match (P::KIND, ends_tls) {
            (api::Udp::KIND, _) => Usage::Udp,
            (_, true) => Usage::Decrypted,
            (_, false) => Usage::Tcp,
        };
        let backends = rules.iter().flat_map(|rule| rule.backend_refs.iter());
        let stream = ir::Stream {
            backends: stream_backends(resolver, backends, usage),
            features: Vec::new(),
        };
        let names = rules.iter().map(|rule| api::Rule::name(rule).map(Into::into)).collect();
        Lowered {
            drafts: Drafts::Stream { stream, names, may_guard: false },
            dropped: Vec::new(),
            is_refused: false,
        }
    }
}

/// By weight. The share of one that cannot be resolved is turned away.
pub(super) fn stream_backends<'b>(
    resolver: &mut Resolver<'_, '_>,
    backends: impl Iterator<Item = &'b BackendRef>,
    usage: Usage,
) -> Vec<(u32, ir::Name)> {
    let each = backends.map(|it| {
        (it.weight.0, resolver.backend(it, usage).unwrap_or(ir::Backend::nowhere().name))
    });
    each.filter(|(weight, _)| *weight > 0).collect()
}
