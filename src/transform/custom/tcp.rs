//! The public API with which a custom kind serves TCP: [`TcpRule`] and [`Context::serve_tcp`].

use crate::{
    ir::{GuardScope, Stream},
    resource::{
        Object, Resource,
        chancery::TrafficSettings,
        gateway_api::{BackendRef, ParentRef, TcpRoute},
    },
    status::Refusal,
    transform::{
        Context,
        backend::{Resolver, TrafficKind},
        policy::{BaseRules, PolicyEffect},
        route::{ConvertedRules, RouteAttachment, stream_backends},
    },
};

/// What [`Context::serve_tcp`] does with connections.
#[derive(Debug)]
pub struct TcpRule<'a> {
    backends: &'a [BackendRef],
    settings: Option<&'a TrafficSettings>,
}

impl<'a> TcpRule<'a> {
    /// Forwards connections to these backends, as a TCPRoute would.
    pub fn forward(backends: &'a [BackendRef]) -> Self {
        Self { backends, settings: None }
    }

    /// Applies the `clientAddresses` of these settings. If they include a setting that applies only
    /// to HTTP requests, all connections are closed.
    #[must_use]
    pub fn policy(self, settings: &'a TrafficSettings) -> Self {
        Self { settings: Some(settings), ..self }
    }
}

impl Context<'_> {
    /// Serves `rule` for `object` as if it were a TCPRoute with these `parentRefs`, and gives it
    /// that route's status. Call it once for an object.
    pub fn serve_tcp<T>(
        &mut self,
        object: Object<'_, T>,
        parents: &[ParentRef],
        rule: &TcpRule<'_>,
    ) {
        let convert = |resolver: &mut Resolver<'_, '_>| {
            let backends = stream_backends(resolver, rule.backends.iter(), TrafficKind::Tcp);
            let effect = rule
                .settings
                .map(|it| super::http::resolve_inline_settings(resolver, object.entry, 0, it));
            let stream = match effect.unwrap_or(Ok(PolicyEffect::default())) {
                Ok(PolicyEffect { features, credential, action: None, .. })
                    if credential.is_empty()
                        && features
                            .iter()
                            .all(|it| it.guard_scope() == GuardScope::Connections) =>
                {
                    Stream { backends, features }
                }
                // The cause is already in the object's status.
                Err(()) => Stream::default(),
                Ok(_) => {
                    resolver.add_unresolved(Refusal::new(
                        "InvalidPolicy",
                        "only clientAddresses can apply to TCP connections",
                    ));
                    Stream::default()
                }
            };
            let base_rules =
                BaseRules::Stream { stream, names: vec![None], may_guard: rule.settings.is_some() };
            ConvertedRules { base_rules, dropped: Vec::new(), serves_no_rule: false }
        };
        let attachment = RouteAttachment {
            route: object.entry,
            kind: TcpRoute::KIND,
            parents,
            use_default_gateways: false,
            hostnames: &[],
            convert_rules: &|resolver, _| convert(resolver),
        };
        attachment.attach(self);
    }
}
