//! The names that a client has asked for.

use std::collections::BTreeSet;

use crate::snapshot::{Name, Resources};

/// A proxy names all or none of a type's resources, so only the exceptions are kept. Each method
/// takes the resources that the stream is at.
pub(super) struct Names {
    /// Those of the resources that are not named, if naming them is the rule.
    missing: Option<Resources>,
    /// The names that the rule does not cover.
    extra: BTreeSet<Name>,
}

impl Names {
    pub fn none(current: &Resources, are_usually_named: bool) -> Self {
        Self { missing: are_usually_named.then(|| current.clone()), extra: BTreeSet::new() }
    }

    pub fn contains(&self, current: &Resources, name: &str) -> bool {
        let is_covered =
            |missing: &Resources| !missing.contains_key(name) && current.contains_key(name);
        self.extra.contains(name) || self.missing.as_ref().is_some_and(is_covered)
    }

    pub fn has_all(&self, current: &Resources) -> bool {
        match &self.missing {
            Some(missing) => missing.is_empty(),
            None => current.keys().all(|name| self.extra.contains(name)),
        }
    }

    pub fn len(&self, current: &Resources) -> usize {
        self.extra.len() + self.missing.as_ref().map_or(0, |missing| current.len() - missing.len())
    }

    pub fn iter<'n>(&'n self, current: &'n Resources) -> impl Iterator<Item = &'n Name> {
        let covered = self
            .missing
            .iter()
            .flat_map(|missing| current.keys().filter(|it| !missing.contains_key(*it)));
        covered.chain(&self.extra)
    }

    pub fn set(&mut self, current: &Resources, name: &Name, is_named: bool) {
        match (self.missing.as_mut().zip(current.get(name)), is_named) {
            (Some((missing, _)), true) => drop(missing.remove(name)),
            (Some((missing, resource)), false) => {
                drop(missing.insert(name.clone(), resource.clone()))
            }
            (None, true) => drop(self.extra.insert(name.clone())),
            (None, false) => drop(self.extra.remove(name)),
        }
    }

    /// Takes note that `name` has come into `current`, or has left it.
    pub fn moved(&mut self, current: &Resources, name: &Name) {
        let Some(missing) = &mut self.missing else { return };
        let is_named = match current.contains_key(name) {
            true => self.extra.remove(name),
            false => missing.remove(name).is_none(),
        };
        self.set(current, name, is_named);
    }
}
