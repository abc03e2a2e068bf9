//! A Gateway or ListenerSet as its routes see it. They are redone only if this view changes.

use super::fleet::Home;
use crate::{
    ir::{Host, Slot},
    resource::{Key, Kind, Name, gateway_api::Namespaces},
    transform::{Context, backend::ClientCertificate, context::Query},
};

#[derive(PartialEq)]
pub(in crate::transform) enum Parent {
    Missing(String),
    Foreign,
    Ours { gateway: Key, client_certificate: ClientCertificate, listeners: Vec<Attachable> },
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
            ends_tls: listener.outcome.as_ref().is_ok_and(|served| served.tls.is_some()),
        });
        let client_certificate = family.client_certificate.clone();
        Parent::Ours { client_certificate, listeners: listeners.collect(), gateway }
    }
}
