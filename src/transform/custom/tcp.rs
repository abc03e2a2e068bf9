//! How a library user's kind serves TCP.

use crate::{
    ir::{Guards, Stream},
    resource::{
        Object, Resource,
        chancery::TrafficSettings,
        gateway_api::{BackendRef, ParentRef, TcpRoute},
    },
    status::Refusal,
    transform::{
        Context,
        backend::{Resolver, Usage},
        policy::{Drafts, Effect},
        route::{Attachment, Lowered, stream_backends},
    },
};

/// What [`Context::serve_tcp`] does with connections.
#[derive(Debug)]
pub struct TcpRule<'a> {
    backends: &'a [BackendRef],
    settings: Option<&'a TrafficSettings>,
}

impl<'a> TcpRule<'a> {
    /// Sends them to these backends, as a TCPRoute would.
    pub fn forward(backends: &'a [BackendRef]) -> Self {
        Self { backends, settings: None }
    }

    /// Applies the `clientAddresses` of these settings. If they have anything else, which only
    /// requests could be given, all connections are closed.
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
        let lower = |resolver: &mut Resolver<'_, '_>| {
            let backends = stream_backends(resolver, rule.backends.iter(), Usage::Tcp);
            let effect =
                rule.settings.map(|it| super::http::resolve(resolver, object.entry, 0, it));
            let stream = match effect.unwrap_or(Ok(Effect::default())) {
                Ok(Effect { features, credential, action: None, .. })
                    if credential.is_empty()
                        && features.iter().all(|it| it.guards() == Guards::Connections) =>
                {
                    Stream { backends, features }
                }
                _ => {
                    resolver.note(Refusal::new(
                        "InvalidPolicy",
                        "only clientAddresses can apply to connections",
                    ));
                    Stream::default()
                }
            };
            let drafts =
                Drafts::Stream { stream, names: vec![None], may_guard: rule.settings.is_some() };
            Lowered { drafts, dropped: Vec::new(), is_refused: false }
        };
        let attachment = Attachment {
            route: object.entry,
            kind: TcpRoute::KIND,
            parents,
            to_defaults: false,
            hostnames: &[],
            lower: &|resolver, _| lower(resolver),
        };
        attachment.attach(self);
    }
}
