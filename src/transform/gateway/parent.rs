//! A Gateway or ListenerSet as its routes see it. They are redone only if this view changes.

use super::fleet::Home;
use crate::{
    ir::{Fence, Host, Slot},
    resource::{Key, Kind, Name, Role, Section, chancery::ApiSettings, gateway_api::Namespaces},
    transform::{
        Context,
        backend::ClientCertificate,
        engine::context::Query,
        policy::{Attached, Level},
    },
};

#[derive(PartialEq)]
pub(in crate::transform) enum Parent {
    /// With the listeners that it was to have, if it is invalid.
    Missing(String, Vec<Attachable>),
    Foreign,
    Ours {
        gateway: Key,
        client_certificate: ClientCertificate,
        apis: Box<ApiSettings>,
        fence: Option<std::sync::Arc<Fence>>,
        listeners: Vec<Attachable>,
    },
}

#[derive(PartialEq)]
pub(in crate::transform) struct Attachable {
    pub name: Name,
    pub number: u16,
    pub host: Host,
    pub kinds: Vec<Kind>,
    pub namespaces: Namespaces,
    is_stream: bool,
    /// Unset if the listener is refused.
    pub slot: Option<Slot>,
    /// If it is refused: the listener that gets the traffic for its hostname.
    pub taken_by: Option<Slot>,
    pub ends_tls: bool,
    /// The policies for all of its traffic, the most general first.
    pub policies: [Level; 3],
}

#[derive(PartialEq, Eq, Hash)]
pub(in crate::transform) struct FindParent(pub Key);

impl Query for FindParent {
    type Answer = Parent;

    fn answer(&self, cx: &mut Context<'_>) -> Parent {
        let (fleet, gateway) = match Home::of(cx, &self.0) {
            Home::Missing(why) => return Parent::Missing(why, Vec::new()),
            Home::Foreign(_) => return Parent::Foreign,
            Home::Ours(fleet, gateway) => (fleet, gateway),
        };
        let member = fleet.member(&gateway, &self.0);
        let listeners = member.map_or_else(
            || fleet.unexamined(&gateway, &self.0),
            |(_, it)| it.listeners.iter().collect(),
        );
        let sections = Vec::from_iter(listeners.iter().map(|it| it.section()));
        let policies = Policies::find(cx, &gateway, &self.0, &sections);
        let listeners = listeners.into_iter().map(|listener| Attachable {
            name: listener.name.clone(),
            number: listener.number,
            host: listener.host.clone(),
            kinds: listener.kinds.clone(),
            namespaces: listener.namespaces.clone(),
            is_stream: listener.is_stream,
            slot: listener.slot(&fleet.name).ok(),
            taken_by: listener.taken_by.clone(),
            policies: policies.levels(&listener.name),
            ends_tls: listener.outcome.as_ref().is_ok_and(|served| served.tls.is_some()),
        });
        let Some((family, _)) = member else {
            return Parent::Missing(
                format!("{} or its Gateway is invalid", self.0),
                listeners.collect(),
            );
        };
        let (listeners, client_certificate) =
            (listeners.collect(), family.client_certificate.clone());
        Parent::Ours {
            client_certificate,
            apis: family.parameters.apis.clone().unwrap_or_default().into(),
            fence: family.tenancy.as_ref().map(|it| it.platform.fence.clone()),
            listeners,
            gateway,
        }
    }
}

/// The listeners of a Gateway or ListenerSet of ours, a tenant's default ones included.
pub(in crate::transform) fn sections(cx: &mut Context<'_>, owner: &Key) -> Option<Vec<Section>> {
    let parent = cx.ask(FindParent(owner.clone()));
    let Parent::Ours { listeners, .. } = &*parent else { return None };
    let each =
        listeners.iter().map(|it| Section { name: Some(it.name.clone()), is_stream: it.is_stream });
    Some(each.collect()).filter(|it: &Vec<_>| !it.is_empty())
}

/// The policies for the listeners of one object.
pub(super) struct Policies {
    /// Empty unless the object is a ListenerSet.
    of_gateway: Attached,
    pub own: Attached,
}

impl Policies {
    /// `owner` is `gateway` or a ListenerSet of it. `sections` are its listeners, or empty for
    /// those in its `spec`.
    pub fn find(cx: &mut Context<'_>, gateway: &Key, owner: &Key, sections: &[Section]) -> Self {
        // The policies on an HTTPProxy apply to it as a route.
        let mut on = |key: &Key, sections: &[Section]| match cx
            .entry(key)
            .filter(|_| cx.catalog().role(key.kind) == Role::Gateway)
        {
            Some(object) if sections.is_empty() => Attached::to_object(cx, object),
            Some(object) => Attached::to(cx, object, sections),
            None => Attached::default(),
        };
        let of_gateway = if gateway == owner { Attached::default() } else { on(gateway, &[]) };
        Self { of_gateway, own: on(owner, sections) }
    }

    pub fn levels(&self, listener: &Name) -> [Level; 3] {
        [self.of_gateway.whole(), self.own.whole(), self.own.on_section(|it| it == listener)]
    }
}
