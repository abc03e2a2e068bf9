//! Records which resources one proxy has accepted (ACKed) and rejected (NACKed).
//!
//! [`AckState`] covers one resource type, and [`AckSummary`] covers all types. The pipeline reads
//! the summary to bisect NACKs and to set status. [`error_detail_for`] parses Envoy's error text.

use std::sync::Arc;

use imbl::OrdMap;

use crate::snapshot::{Name, Resource, ResourceId, ResourceType, Snapshot, Version};

/// The ACKs and NACKs of one proxy for the resources of one type.
#[derive(Clone, Default, PartialEq)]
pub(super) struct AckState {
    /// The version of each resource that the proxy last accepted. `None` means that the proxy has
    /// an unknown version from an earlier stream. Clusters and endpoints are not recorded here,
    /// because there are too many of them to list for each stream.
    pub accepted: OrdMap<Name, Option<Arc<Resource>>>,
    /// The latest NACK of each resource. An entry is removed when the proxy accepts a version of
    /// the resource or unsubscribes from it, or when the resource leaves the snapshot.
    pub rejected: OrdMap<Name, Nack>,
}

/// The version of a resource that a proxy rejected, and Envoy's error message.
#[derive(Clone, PartialEq)]
pub(super) struct Nack {
    pub version: Version,
    pub error_detail: Name,
}

/// The [`AckState`] of one proxy for every resource type, indexed by [`ResourceType`].
#[derive(Clone, Default)]
pub(crate) struct AckSummary(pub(super) [AckState; ResourceType::ALL.len()]);

impl AckSummary {
    /// Whether the proxy has accepted this exact version. Always false for clusters and endpoints.
    pub fn has_accepted(&self, kind: ResourceType, resource: &Resource) -> bool {
        let accepted = self.0[kind as usize].accepted.get(&resource.name);
        accepted.is_some_and(|accepted| accepted.as_deref() == Some(resource))
    }

    /// Returns Envoy's error detail if the proxy rejected this exact version of `resource`.
    pub fn nack_error(&self, kind: ResourceType, resource: &Resource) -> Option<&Name> {
        let nack = self.0[kind as usize].rejected.get(&resource.name)?;
        (nack.version == resource.version).then_some(&nack.error_detail)
    }

    /// Whether the proxy has accepted all listeners, ECDS filter configs and route tables of
    /// `snapshot`.
    pub fn has_accepted_routing(&self, snapshot: &Snapshot) -> bool {
        let kinds = [ResourceType::Listener, ResourceType::ExtensionConfig, ResourceType::Routes];
        kinds
            .into_iter()
            .all(|kind| snapshot.of(kind).values().all(|it| self.has_accepted(kind, it)))
    }

    /// Returns a rejection that `before` lacks, or has with another version or error detail.
    pub(super) fn new_rejection_since(&self, before: &Self) -> Option<(ResourceId, &Name)> {
        self.rejections().find(|(id, _)| {
            let [is, was] = [self, before].map(|it| it.0[id.kind as usize].rejected.get(&id.name));
            is != was
        })
    }

    /// Every rejected resource with Envoy's error detail. The rejected version may be older than
    /// the one in the current snapshot.
    pub fn rejections(&self) -> impl Iterator<Item = (ResourceId, &Name)> {
        ResourceType::ALL.into_iter().zip(&self.0).flat_map(|(kind, state)| {
            state
                .rejected
                .iter()
                .map(move |(name, it)| (ResourceId::new(kind, name.clone()), &it.error_detail))
        })
    }
}

/// Returns the part of a NACK's `error` that concerns the resource `name`, or `None` if the error
/// does not mention that resource.
///
/// For listeners and clusters, Envoy applies the valid ones and reports `name: reason` for each
/// invalid one. If a resource violates a proto constraint, Envoy applies none of the response, and
/// prints the offending resource.
pub(super) fn error_detail_for<'e>(error: &'e str, name: &str) -> Option<&'e str> {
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

/// Returns the list of failures in `error`, if Envoy applied the rest of the response.
pub(super) fn partial_failures(error: &str) -> Option<&str> {
    Some(error.strip_prefix("Error adding/updating ")?.split_once("(s) ")?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_not_blamed_for_one_whose_name_contains_its_own() {
        let error = "Error adding/updating listener(s) http-8080: cannot bind\ntcp-80: other\n";
        assert_eq!(error_detail_for(error, "http-8080"), Some("cannot bind"));
        assert_eq!(error_detail_for(error, "tcp-80"), Some("other"));
        assert_eq!(error_detail_for(error, "http-80"), None);
        assert_eq!(error_detail_for(error, "p-80"), None);
    }
}
