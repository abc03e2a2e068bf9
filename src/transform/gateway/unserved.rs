//! The listeners that are not served, and whose traffic a listener with a wider hostname gets.
//!
//! That listener lacks their guards, so the hostname of a guarded one is closed on it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    listener::{self, Candidate},
    parent,
};
use crate::{
    ir,
    ir::{Host, Item, Slot, Transport},
    resource::{
        Entry, Key, Name, Seniority,
        gateway_api::{Gateway, ListenerSet},
    },
    transform::{Context, engine::context::Query, permission, policy::Merged},
};

/// The listeners of a Gateway and its sets that were never examined: those of an invalid object,
/// and those of a version that is not in effect.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct FindUnexamined(pub Key);

impl Query for FindUnexamined {
    type Answer = Vec<Candidate>;

    fn answer(&self, cx: &mut Context<'_>) -> Vec<Candidate> {
        let Some(gateway) = cx.entry(&self.0).and_then(Entry::typed::<Gateway>) else {
            return Vec::new();
        };
        let mut all = Vec::new();
        let mut add = |owner: &Entry, listeners: &[_], spec: &Gateway| {
            for written in listeners {
                let mut listener = listener::unexamined(&owner.key, written);
                let frontend = spec.tls.frontend.as_ref().filter(|_| *written.protocol == *"HTTPS");
                listener.has_checks |=
                    frontend.is_some_and(|it| it.validation(written.port).is_some());
                all.push(listener);
            }
        };
        for version in
            gateway.entry.versions().filter(|it| !it.sound).filter_map(Entry::typed::<Gateway>)
        {
            add(version.entry, &version.spec().listeners, version.spec());
        }
        let allowed = gateway.spec().allowed_listeners.namespaces();
        for set in cx.filed::<ListenerSet>(&self.0) {
            let versions = set.entry.versions().filter(|it| !it.sound || !gateway.entry.sound);
            for version in versions.filter_map(Entry::typed::<ListenerSet>) {
                if permission::admits(cx, &allowed, gateway.namespace(), set.namespace()) {
                    add(version.entry, &version.spec().listeners, gateway.spec());
                }
            }
        }
        all
    }
}

/// Finds for each of `listeners` that is not served the one that gets its traffic, and closes the
/// hostnames of those with guards. Each comes with its Gateway.
pub(super) fn close(cx: &mut Context<'_>, fleet: &Name, listeners: Vec<(&Key, &mut Candidate)>) {
    let (served, unserved): (Vec<_>, Vec<_>) =
        listeners.into_iter().partition(|(_, it)| it.outcome.is_ok());
    let by_host = served.iter().filter(|(_, it)| {
        !unserved.is_empty()
            && it.port().is_some_and(|it| matches!(it.transport, Transport::Http | Transport::Tls))
    });
    let by_host: HashMap<_, _> =
        by_host.map(|(_, it)| ((it.number, it.host.clone()), &**it)).collect();
    let mut closed = BTreeMap::<(Key, Slot), BTreeSet<Host>>::new();
    for (gateway, listener) in unserved {
        let taker = listener.host.covering().find_map(|host| by_host.get(&(listener.number, host)));
        let Some((taker, slot)) = taker.and_then(|it| Some((it, it.slot(fleet).ok()?))) else {
            continue;
        };
        let is_guarded = if taker.host == listener.host {
            // Another version of this very listener, or else the winner of a conflict, whose hostname it is.
            taker.owner == listener.owner && listener.has_checks && !taker.has_checks
        } else {
            listener.taken_by = Some(slot.clone());
            listener.has_checks || has_guards_of_its_own(cx, gateway, listener, taker)
        };
        if is_guarded {
            closed.entry((listener.owner.clone(), slot)).or_default().insert(listener.host.clone());
        }
    }
    for ((source, slot), hosts) in closed {
        let (seniority, hosts) = (Seniority::new(&source, None), hosts.into_iter().collect());
        cx.emit(Item::Route(Arc::new(ir::Route {
            source,
            seniority,
            slot,
            hosts,
            rules: ir::Rules::Closed,
        })));
    }
}

/// Whether a policy guards `listener`, other than those on an object that has `taker` too.
fn has_guards_of_its_own(
    cx: &mut Context<'_>,
    gateway: &Key,
    listener: &Candidate,
    taker: &Candidate,
) -> bool {
    let [of_gateway, of_owner, own] =
        parent::Policies::find(cx, gateway, &listener.owner, &[]).levels(&listener.name);
    let is_shared = taker.owner == listener.owner;
    let levels = if is_shared { vec![&own] } else { vec![&of_gateway, &of_owner, &own] };
    Merged::of(cx, &levels, None).guards()
}
