//! [`SubscribedNames`]: a compact set of the resource names that a client explicitly subscribes to.

use std::collections::BTreeSet;

use crate::snapshot::{Name, Resources};

/// A proxy usually lists either all of a type's resources by name or none of them, so only the
/// exceptions are stored. Each method takes `current`, the resources that the stream is serving.
pub(super) struct SubscribedNames {
    /// For a type that is subscribed to by name, the resources of `current` that the client has
    /// not subscribed to. `None` for a type that is usually subscribed to with a wildcard.
    unsubscribed: Option<Resources>,
    /// The subscribed names that are not in `current`. For a wildcard type, all subscribed names.
    extra: BTreeSet<Name>,
}

impl SubscribedNames {
    pub fn empty(current: &Resources, are_usually_named: bool) -> Self {
        Self { unsubscribed: are_usually_named.then(|| current.clone()), extra: BTreeSet::new() }
    }

    pub fn contains(&self, current: &Resources, name: &str) -> bool {
        let is_covered =
            |missing: &Resources| !missing.contains_key(name) && current.contains_key(name);
        self.extra.contains(name) || self.unsubscribed.as_ref().is_some_and(is_covered)
    }

    pub fn has_all(&self, current: &Resources) -> bool {
        match &self.unsubscribed {
            Some(missing) => missing.is_empty(),
            None => current.keys().all(|name| self.extra.contains(name)),
        }
    }

    pub fn len(&self, current: &Resources) -> usize {
        self.extra.len()
            + self.unsubscribed.as_ref().map_or(0, |missing| current.len() - missing.len())
    }

    pub fn iter<'n>(&'n self, current: &'n Resources) -> impl Iterator<Item = &'n Name> {
        let covered = self
            .unsubscribed
            .iter()
            .flat_map(|missing| current.keys().filter(|it| !missing.contains_key(*it)));
        covered.chain(&self.extra)
    }

    /// Subscribes to `name` if `is_named`, and unsubscribes otherwise.
    pub fn set(&mut self, current: &Resources, name: &Name, is_named: bool) {
        match (self.unsubscribed.as_mut().zip(current.get(name)), is_named) {
            (Some((missing, _)), true) => drop(missing.remove(name)),
            (Some((missing, resource)), false) => {
                drop(missing.insert(name.clone(), resource.clone()))
            }
            (None, true) => drop(self.extra.insert(name.clone())),
            (None, false) => drop(self.extra.remove(name)),
        }
    }

    /// Keeps the subscription to `name` as it was, after `name` was added to or removed from
    /// `current`.
    pub fn on_added_or_removed(&mut self, current: &Resources, name: &Name) {
        let Some(missing) = &mut self.unsubscribed else { return };
        let is_named = match current.contains_key(name) {
            true => self.extra.remove(name),
            false => missing.remove(name).is_none(),
        };
        self.set(current, name, is_named);
    }
}
