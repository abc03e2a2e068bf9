//! Fails closed for guarded listeners that are not served.
//!
//! When a listener is not served, its traffic goes to a listener with a wider hostname on the same
//! port, which lacks its guards. [`close_guarded_hostnames`] therefore closes the hostname on that
//! wider listener.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    listener::{self, ListenerCandidate},
    parent,
};
use crate::{
    ir,
    ir::{Host, Item, ListenerSlot, Transport},
    resource::{
        CreationOrder, Entry, Key, Name,
        gateway_api::{Gateway, ListenerSet},
    },
    transform::{Context, engine::context::Query, permission, policy::MergedPolicies},
};

/// The query for the listeners of a Gateway and its ListenerSets that were never validated, because
/// they belong to an invalid object or to a version that is not in effect.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct FindUnvalidatedListeners(pub Key);

impl Query for FindUnvalidatedListeners {
    type Answer = Vec<ListenerCandidate>;

    fn answer(&self, cx: &mut Context<'_>) -> Vec<ListenerCandidate> {
        let Some(gateway) = cx.entry(&self.0).and_then(Entry::typed::<Gateway>) else {
            return Vec::new();
        };
        let mut all = Vec::new();
        let mut add = |owner: &Entry, listeners: &[_], spec: &Gateway| {
            for written in listeners {
                let mut listener = listener::unvalidated_listener(&owner.key, written);
                let frontend = spec.tls.frontend.as_ref().filter(|_| *written.protocol == *"HTTPS");
                listener.has_guards |=
                    frontend.is_some_and(|it| it.validation(written.port).is_some());
                all.push(listener);
            }
        };
        for version in gateway
            .entry
            .versions()
            .filter(|it| !it.has_valid_spec)
            .filter_map(Entry::typed::<Gateway>)
        {
            add(version.entry, &version.spec().listeners, version.spec());
        }
        let allowed = gateway.spec().allowed_listeners.namespaces();
        for set in cx.indexed::<ListenerSet>(&self.0) {
            let versions = set
                .entry
                .versions()
                .filter(|it| !it.has_valid_spec || !gateway.entry.has_valid_spec);
            for version in versions.filter_map(Entry::typed::<ListenerSet>) {
                if permission::allows_namespace(cx, &allowed, gateway.namespace(), set.namespace())
                {
                    add(version.entry, &version.spec().listeners, gateway.spec());
                }
            }
        }
        all
    }
}

/// For each listener that is not served, finds the served listener that gets its traffic, and
/// closes the hostname there if the unserved listener has guards.
///
/// Each entry of `listeners` is a listener with the key of its Gateway.
pub(super) fn close_guarded_hostnames(
    cx: &mut Context<'_>,
    fleet: &Name,
    listeners: Vec<(&Key, &mut ListenerCandidate)>,
) {
    let (served, unserved): (Vec<_>, Vec<_>) =
        listeners.into_iter().partition(|(_, it)| it.outcome.is_ok());
    let by_host = served.iter().filter(|(_, it)| {
        !unserved.is_empty()
            && it.port().is_some_and(|it| matches!(it.transport, Transport::Http | Transport::Tls))
    });
    let by_host: HashMap<_, _> =
        by_host.map(|(_, it)| ((it.port_number, it.host.clone()), &**it)).collect();
    let mut closed = BTreeMap::<(Key, ListenerSlot), BTreeSet<Host>>::new();
    for (gateway, listener) in unserved {
        let fallback = listener
            .host
            .covering_hosts()
            .find_map(|host| by_host.get(&(listener.port_number, host)));
        let Some((fallback, slot)) = fallback.and_then(|it| Some((it, it.slot(fleet).ok()?)))
        else {
            continue;
        };
        let is_guarded = if fallback.host == listener.host {
            // The fallback is either another version of this same listener, or the winner of a
            // conflict. A winner owns the hostname, so nothing is closed on it.
            fallback.owner == listener.owner && listener.has_guards && !fallback.has_guards
        } else {
            listener.fallback_listener = Some(slot.clone());
            listener.has_guards || has_guards_of_its_own(cx, gateway, listener, fallback)
        };
        if is_guarded {
            closed.entry((listener.owner.clone(), slot)).or_default().insert(listener.host.clone());
        }
    }
    for ((source, slot), hosts) in closed {
        let (creation_order, hosts) =
            (CreationOrder::new(&source, None), hosts.into_iter().collect());
        cx.emit(Item::Route(Arc::new(ir::Route {
            source,
            creation_order,
            slot,
            hosts,
            rules: ir::Rules::Closed,
        })));
    }
}

/// Whether a policy guards `listener`. If the same object owns `fallback`, policies on that whole
/// object or its Gateway do not count, because they guard `fallback` too.
fn has_guards_of_its_own(
    cx: &mut Context<'_>,
    gateway: &Key,
    listener: &ListenerCandidate,
    fallback: &ListenerCandidate,
) -> bool {
    let [of_gateway, of_owner, own] =
        parent::ListenerPolicies::find(cx, gateway, &listener.owner, &[]).levels(&listener.name);
    let is_shared = fallback.owner == listener.owner;
    let levels = if is_shared { vec![&own] } else { vec![&of_gateway, &of_owner, &own] };
    MergedPolicies::of(cx, &levels, None).has_guard()
}
