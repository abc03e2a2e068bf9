//! What one proxy has accepted and refused.

use std::sync::Arc;

use imbl::OrdMap;

use crate::snapshot::{Id, Name, Resource, Snapshot, Type, Version};

/// The verdicts on the resources of one type.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Ledger {
    /// The version that the proxy last accepted; `None` if it has one from before this stream
    /// that we do not know. Clusters and endpoints are too many to be listed for each stream.
    pub held: OrdMap<Name, Option<Arc<Resource>>>,
    pub refused: OrdMap<Name, Refused>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Refused {
    pub version: Version,
    pub words: Name,
}

#[derive(Clone, Default)]
pub(crate) struct Verdicts(pub(super) [Ledger; Type::ALL.len()]);

impl Verdicts {
    pub fn accepts(&self, kind: Type, resource: &Resource) -> bool {
        let held = self.0[kind as usize].held.get(&resource.name);
        held.is_some_and(|held| held.as_deref() == Some(resource))
    }

    /// Envoy's words, if it refuses this very version.
    pub fn refuses(&self, kind: Type, resource: &Resource) -> Option<&Name> {
        let refused = self.0[kind as usize].refused.get(&resource.name)?;
        (refused.version == resource.version).then_some(&refused.words)
    }

    /// Whether it has all listeners, with their filters and routes.
    pub fn accepts_routing(&self, snapshot: &Snapshot) -> bool {
        let kinds = [Type::Listener, Type::Extension, Type::Routes];
        kinds.into_iter().all(|kind| snapshot.of(kind).values().all(|it| self.accepts(kind, it)))
    }

    /// Something that it refuses, and did not in this version or these words `before`.
    pub(super) fn refusal_since(&self, before: &Self) -> Option<(Id, &Name)> {
        self.refusals().find(|(id, _)| {
            let [is, was] = [self, before].map(|it| it.0[id.kind as usize].refused.get(&id.name));
            is != was
        })
    }

    /// All that is refused in some version, with Envoy's words.
    pub fn refusals(&self) -> impl Iterator<Item = (Id, &Name)> {
        Type::ALL.into_iter().zip(&self.0).flat_map(|(kind, ledger)| {
            ledger.refused.iter().map(move |(name, it)| (Id::new(kind, name.clone()), &it.words))
        })
    }
}

/// What an error says about the resource `name`, if it names it.
///
/// For listeners and clusters Envoy applies the good ones and reports `name: reason` for each
/// bad one. For a broken constraint it applies none, and prints the resource.
pub(super) fn words_on<'e>(error: &'e str, name: &str) -> Option<&'e str> {
    let Some(list) = partial_failures(error) else {
        return error.contains(&format!("name: \"{name}\"")).then_some(error);
    };
    // Listeners are listed line by line, and clusters with commas between them.
    let label = format!("{name}: ");
    let starts_entry =
        |at: usize| at == 0 || list[..at].ends_with('\n') || list[..at].ends_with(", ");
    let (at, _) = list.match_indices(&label).find(|(at, _)| starts_entry(*at))?;
    list[at + label.len()..].lines().next()
}

/// The list of failures, if the error is one after which the other resources are in effect.
pub(super) fn partial_failures(error: &str) -> Option<&str> {
    Some(error.strip_prefix("Error adding/updating ")?.split_once("(s) ")?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_not_blamed_for_one_whose_name_contains_its_own() {
        let error = "Error adding/updating listener(s) http-8080: cannot bind\ntcp-80: other\n";
        assert_eq!(words_on(error, "http-8080"), Some("cannot bind"));
        assert_eq!(words_on(error, "tcp-80"), Some("other"));
        assert_eq!(words_on(error, "http-80"), None);
        assert_eq!(words_on(error, "p-80"), None);
    }
}
