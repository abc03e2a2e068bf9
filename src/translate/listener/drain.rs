//! Predicts which connections Envoy drains when it goes from one snapshot to another ([`drains`]).
//!
//! If only a listener's filter chains differ, Envoy drains the chains that were changed or removed.
//! For any other difference, it replaces the whole listener.

use envoy_types::pb::envoy::config::listener::v3::Listener;
use prost::Message;

use super::DENY_CHAIN_SUFFIX;
use crate::snapshot::{Name, Resource, ResourceType, Snapshot};

/// Which of a listener's connections are drained.
pub(crate) enum Drain {
    /// All connections, because the listener is removed.
    Removed,
    /// All connections, because the listener is replaced.
    Replaced,
    /// Only the connections of the filter chains for these server names (SNI).
    Chains(Vec<String>),
}

/// The name of each listener in `old` that drains connections, and which connections it drains.
pub(crate) fn drains(old: &Snapshot, new: &Snapshot) -> Vec<(Name, Drain)> {
    let each = old.of(ResourceType::Listener).iter().filter_map(|(name, old)| {
        let drain = new
            .of(ResourceType::Listener)
            .get(name)
            .map_or(Some(Drain::Removed), |new| between(old, new));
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
    let names =
        Vec::from_iter(gone.map(|chain| chain.name).filter(|it| !it.ends_with(DENY_CHAIN_SUFFIX)));
    (!names.is_empty()).then_some(Drain::Chains(names))
}
