//! Which connections Envoy drains when it goes from one snapshot to another.
//!
//! If only a listener's filter chains differ, it drains those that have changed or gone. For any
//! other difference it replaces the listener.

use envoy_types::pb::envoy::config::listener::v3::Listener;
use prost::Message;

use super::BARRED;
use crate::snapshot::{Name, Resource, Snapshot, Type};

pub(crate) enum Drain {
    Removed,
    Replaced,
    /// The connections that were made with these server names.
    Chains(Vec<String>),
}

/// By the name of the listener.
pub(crate) fn drains(old: &Snapshot, new: &Snapshot) -> Vec<(Name, Drain)> {
    let each = old.of(Type::Listener).iter().filter_map(|(name, old)| {
        let drain =
            new.of(Type::Listener).get(name).map_or(Some(Drain::Removed), |new| between(old, new));
        Some((name.clone(), drain?))
    });
    each.collect()
}

fn between(old: &Resource, new: &Resource) -> Option<Drain> {
    let [(old, old_chains), (new, new_chains)] = [old, new].map(|it| {
        let mut listener =
            Listener::decode(&*it.bytes).expect("the bytes were encoded from this type");
        let chains = std::mem::take(&mut listener.filter_chains);
        (listener, chains)
    });
    if old != new {
        return Some(Drain::Replaced);
    }
    let gone = old_chains.into_iter().filter(|chain| !new_chains.contains(chain));
    let names = Vec::from_iter(gone.map(|chain| chain.name).filter(|it| !it.ends_with(BARRED)));
    (!names.is_empty()).then_some(Drain::Chains(names))
}
