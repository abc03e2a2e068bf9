//! What has left the snapshot, and stays on the proxy for as long as something there may use it.

use std::{collections::HashSet, time::Duration};

use super::{Outbox, Session};
use crate::snapshot::{Name, Type};

/// How long a resource outlives its last use. Retries and buffered uploads still need a cluster.
pub(super) const GRACE: Duration = Duration::from_secs(5);
/// A listener that drains still looks for its scopes, by default for ten minutes.
const SCOPE_GRACE: Duration = Duration::from_secs(660);

impl Session {
    /// Clusters go first here too: their endpoints and secrets are needed until they have gone.
    pub(super) fn release(&mut self, outbox: &mut Outbox<'_>) {
        for kind in Type::ALL {
            // A listener goes at once, since another may want its port.
            let (needed, grace) = match kind {
                Type::Listener => (HashSet::new(), Duration::ZERO),
                Type::Scope => (self.still_needed(kind), SCOPE_GRACE),
                _ => (self.still_needed(kind), GRACE),
            };
            let next = self.of_mut(kind).release(&needed, grace, outbox.now);
            outbox.wake(next);
        }
    }

    /// Those of the retained resources that something on the proxy may still name.
    fn still_needed(&self, kind: Type) -> HashSet<Name> {
        let retained: HashSet<_> = self.of(kind).retained().map(|(name, _)| name).collect();
        if retained.is_empty() {
            return HashSet::new();
        }
        // The types that name this one, and those of them that count after they have left too.
        let routing = &[Type::Listener, Type::Extension, Type::Routes];
        let (users, old): (&[_], &[_]) = match kind {
            Type::Cluster => (routing, &[Type::Routes, Type::Extension]),
            // In state-of-the-world, only these tell of a cluster that an unknown table may name.
            Type::Endpoints => (routing, &[Type::Routes, Type::Extension, Type::Cluster]),
            Type::Secret => (&[Type::Listener], &[Type::Cluster]),
            Type::Routes => (&[Type::Listener], &[Type::Scope]),
            _ => (&[Type::Listener, Type::Routes], &[]),
        };
        let old = old.iter().map(|user| self.of(*user)).flat_map(|user| {
            user.retained().filter(|(name, _)| user.wants(name)).map(|(_, it)| it)
        });
        // A listener that drains keeps its own tables and filters, and with them its guards. The
        // proxy gives those up when its last connection has ended. Of scopes it says nothing, so
        // they stay while such a filter does.
        let filters = self.of(Type::Extension);
        let is_draining = filters.retained().any(|(name, _)| filters.wants(name));
        let drains = |name: &&Name| match kind {
            Type::Routes | Type::Extension => self.of(kind).wants(name),
            Type::Scope => is_draining,
            _ => false,
        };
        let mut needed: HashSet<_> = retained.iter().copied().filter(drains).cloned().collect();
        for user in users.iter().flat_map(|user| self.of(*user).in_play()).chain(old) {
            let Some(user) = user else { return retained.into_iter().cloned().collect() };
            // Whichever side has fewer is looked up in the other.
            match user.needs.len() <= retained.len() {
                true => {
                    needed.extend(user.needs_of(kind).filter(|it| retained.contains(it)).cloned())
                }
                false => needed
                    .extend(retained.iter().copied().filter(|it| user.names(kind, it)).cloned()),
            }
        }
        needed
    }

    /// A state-of-the-world response deletes what it leaves out, and a reconnecting proxy may still
    /// use some of `kind` that an earlier process sent. Its names of the type `witness` say which.
    /// Returns `false` while those have yet to come.
    pub(super) fn recall(&mut self, kind: Type, witness: Type, is_resuming: bool) -> bool {
        let it = self.of(kind);
        if it.has_sent() || !it.is_resumed || !it.sends_everything() || !it.owes_any() {
            return true;
        }
        let gone = self.of(witness).retained().map(|(name, _)| name);
        let recalled = gone.filter_map(|name| (self.stand_ins.recalled)(kind, name));
        for resource in recalled.collect::<Vec<_>>() {
            self.of_mut(kind).retain(resource.name.clone(), Some(resource));
        }
        !is_resuming || self.of(witness).is_open
    }
}
