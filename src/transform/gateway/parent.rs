//! [`Parent`], the view of a Gateway or ListenerSet that routes attach to.
//!
//! Routes read their parent through the [`FindParent`] query, so they are rerun only if this view
//! changes.

use super::fleet::FleetAssignment;
use crate::{
    ir::{EgressPolicy, Host, ListenerSlot},
    resource::{Key, Kind, Name, Role, Section, chancery::ApiSettings, gateway_api::Namespaces},
    transform::{
        Context,
        backend::ClientCertificate,
        engine::context::Query,
        policy::{AttachedPolicies, PolicyLevel},
    },
};

/// The object that a route's `parentRef` resolves to.
#[derive(PartialEq)]
pub(in crate::transform) enum Parent {
    /// The parent is missing or invalid. Holds the error message and, for an invalid parent, the
    /// listeners that it defines.
    Missing(String, Vec<AttachableListener>),
    /// The parent belongs to another controller.
    Foreign,
    Ours {
        gateway: Key,
        client_certificate: ClientCertificate,
        apis: Box<ApiSettings>,
        egress_policy: Option<std::sync::Arc<EgressPolicy>>,
        listeners: Vec<AttachableListener>,
    },
}

/// A listener that routes can attach to.
#[derive(PartialEq)]
pub(in crate::transform) struct AttachableListener {
    pub name: Name,
    pub port_number: u16,
    pub host: Host,
    pub kinds: Vec<Kind>,
    pub namespaces: Namespaces,
    is_stream: bool,
    /// Where the listener is served. `None` if it is not served.
    pub slot: Option<ListenerSlot>,
    /// If this listener is not served, the listener that gets the traffic for its hostname.
    pub fallback_listener: Option<ListenerSlot>,
    pub terminates_tls: bool,
    /// The policies that apply to all of the listener's traffic, from least to most specific.
    pub policies: [PolicyLevel; 3],
}

#[derive(PartialEq, Eq, Hash)]
pub(in crate::transform) struct FindParent(pub Key);

impl Query for FindParent {
    type Answer = Parent;

    fn answer(&self, cx: &mut Context<'_>) -> Parent {
        let (fleet, gateway) = match FleetAssignment::of(cx, &self.0) {
            FleetAssignment::Missing(why) => return Parent::Missing(why, Vec::new()),
            FleetAssignment::Foreign(_) => return Parent::Foreign,
            FleetAssignment::Ours(fleet, gateway) => (fleet, gateway),
        };
        let member = fleet.member(&gateway, &self.0);
        let listeners = member.map_or_else(
            || fleet.unvalidated_listeners(&gateway, &self.0),
            |(_, it)| it.listeners.iter().collect(),
        );
        let sections = Vec::from_iter(listeners.iter().map(|it| it.section()));
        let policies = ListenerPolicies::find(cx, &gateway, &self.0, &sections);
        let listeners = listeners.into_iter().map(|listener| AttachableListener {
            name: listener.name.clone(),
            port_number: listener.port_number,
            host: listener.host.clone(),
            kinds: listener.kinds.clone(),
            namespaces: listener.namespaces.clone(),
            is_stream: listener.is_stream,
            slot: listener.slot(&fleet.name).ok(),
            fallback_listener: listener.fallback_listener.clone(),
            policies: policies.levels(&listener.name),
            terminates_tls: listener.outcome.as_ref().is_ok_and(|served| served.tls.is_some()),
        });
        let Some((group, _)) = member else {
            return Parent::Missing(
                format!("{} or its Gateway is invalid", self.0),
                listeners.collect(),
            );
        };
        let (listeners, client_certificate) =
            (listeners.collect(), group.client_certificate.clone());
        Parent::Ours {
            client_certificate,
            apis: group.parameters.apis.clone().unwrap_or_default().into(),
            egress_policy: group.tenancy.as_ref().map(|it| it.platform.egress_policy.clone()),
            listeners,
            gateway,
        }
    }
}

/// Returns the listeners of one of our Gateways or ListenerSets as sections that a policy can
/// target. This includes a tenant's default listeners.
pub(in crate::transform) fn sections(cx: &mut Context<'_>, owner: &Key) -> Option<Vec<Section>> {
    let parent = cx.query(FindParent(owner.clone()));
    let Parent::Ours { listeners, .. } = &*parent else { return None };
    let each =
        listeners.iter().map(|it| Section { name: Some(it.name.clone()), is_stream: it.is_stream });
    Some(each.collect()).filter(|it: &Vec<_>| !it.is_empty())
}

/// The policies that apply to the listeners of one Gateway or ListenerSet.
pub(super) struct ListenerPolicies {
    /// The policies on the parent Gateway. Empty unless the object is a ListenerSet.
    of_gateway: AttachedPolicies,
    pub own: AttachedPolicies,
}

impl ListenerPolicies {
    /// Finds the policies for `owner`, which is `gateway` or one of its ListenerSets. `sections`
    /// are the owner's listeners; pass an empty slice to use the listeners in its `spec`.
    pub fn find(cx: &mut Context<'_>, gateway: &Key, owner: &Key, sections: &[Section]) -> Self {
        // The policies on an HTTPProxy are skipped here, because they apply to it as a route.
        let mut on = |key: &Key, sections: &[Section]| match cx
            .entry(key)
            .filter(|_| cx.catalog().role(key.kind) == Role::Gateway)
        {
            Some(object) if sections.is_empty() => AttachedPolicies::to_object(cx, object),
            Some(object) => AttachedPolicies::to(cx, object, sections),
            None => AttachedPolicies::default(),
        };
        let of_gateway =
            if gateway == owner { AttachedPolicies::default() } else { on(gateway, &[]) };
        Self { of_gateway, own: on(owner, sections) }
    }

    /// Returns the policies on the parent Gateway, on the listener's owner, and on the listener.
    pub fn levels(&self, listener: &Name) -> [PolicyLevel; 3] {
        [
            self.of_gateway.on_whole_object(),
            self.own.on_whole_object(),
            self.own.on_section(|it| it == listener),
        ]
    }
}
