//! A Gateway or ListenerSet as its routes see it. They are redone only if this view changes.

use super::fleet::Home;
use crate::{
    ir::{Fence, Host, Slot},
    resource::{Key, Kind, Name, chancery::ApiSettings, gateway_api::Namespaces},
    transform::{Context, backend::ClientCertificate, context::Query, policy},
};

#[derive(PartialEq)]
pub(in crate::transform) enum Parent {
    Missing(String),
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
    /// Unset if the listener is refused.
    pub slot: Option<Slot>,
    pub ends_tls: bool,
    /// The TrafficPolicies for all of its requests, the most general first.
    pub policies: Vec<Key>,
}

#[derive(PartialEq, Eq, Hash)]
pub(in crate::transform) struct FindParent(pub Key);

impl Query for FindParent {
    type Answer = Parent;

    fn answer(&self, cx: &mut Context<'_>) -> Parent {
        let (fleet, gateway) = match Home::of(cx, &self.0) {
            Home::Missing(why) => return Parent::Missing(why),
            Home::Foreign(_) => return Parent::Foreign,
            Home::Ours(fleet, gateway) => (fleet, gateway),
        };
        let Some((family, member)) = fleet.member(&gateway, &self.0) else {
            return Parent::Missing(format!("{} or its Gateway is invalid", self.0));
        };
        let listeners = member.listeners.iter().map(|listener| Attachable {
            name: listener.name.clone(),
            number: listener.number,
            host: listener.host.clone(),
            kinds: listener.kinds.clone(),
            namespaces: listener.namespaces.clone(),
            slot: listener.slot(&fleet.name).ok(),
            policies: policy::of_listener(cx, &gateway, &self.0, &listener.name),
            ends_tls: listener.outcome.as_ref().is_ok_and(|served| served.tls.is_some()),
        });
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
