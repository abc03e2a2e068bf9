//! Placeholder entries for documents that cannot be identified, but may have been meant as guards.
//!
//! A typo in `kind` or `apiVersion` must not leave requests unguarded. [`Catalog::placeholder`]
//! returns an entry that makes them fail closed.

use std::sync::Arc;

use serde_json::Value;

use super::{Catalog, Identified, KnownKind, identify, read};
use crate::{
    names,
    resource::{
        Decoder, Entry, Invalid, Key, Kind, Name, Origin, Problem, Resource, Role, best_effort,
        best_effort::{field, is_same_or_misspelt},
        gateway_api::BackendTlsPolicy,
        targets::{TargetObjects, Targets, UnknownPolicy},
    },
};

impl Catalog {
    /// Returns an [`UnknownPolicy`] that closes the document's targets. If the document is not a
    /// policy, returns an invalid route, API or Gateway of the kind that was probably meant, which
    /// closes the requests that it would have guarded.
    pub(super) fn placeholder(
        &self,
        document: Value,
        origin: Origin,
        invalid: &Invalid,
    ) -> Option<Entry> {
        if let Some(policy) = self.unknown_policy(&document, &origin, Some(invalid)) {
            return Some(policy);
        }
        let known = self.closest_kind(field(&document, "kind").as_str()?)?;
        known.descriptor.role.exposes_backends().then_some(())?;
        let key = key(known.kind, &document, "");
        let identified = Identified {
            known,
            key,
            version: known.versions[0].into(),
            decoder: Decoder::default(),
        };
        let error = Some(Arc::new(Problem::error(origin.clone(), invalid.to_string())));
        Some(Entry { error, ..read(identified, document, origin).0 })
    }

    /// The registered kind whose name is closest to `raw`, allowing for typos. In a tie, a kind
    /// that can be a guard wins.
    fn closest_kind(&self, raw: &str) -> Option<&KnownKind> {
        self.kinds().filter(|it| is_same_or_misspelt(raw, it.kind.name)).min_by_key(|it| {
            let distance = strsim::osa_distance(&raw.to_lowercase(), &it.kind.name.to_lowercase());
            (distance, it.descriptor.role != Role::Guard)
        })
    }

    /// Returns an [`UnknownPolicy`] if the document may be a guard and targets a kind that
    /// Chancery serves.
    pub(super) fn unknown_policy(
        &self,
        document: &Value,
        origin: &Origin,
        invalid: Option<&Invalid>,
    ) -> Option<Entry> {
        let kind = field(document, "kind").as_str().unwrap_or_default();
        self.closest_kind(kind).is_none_or(|it| it.descriptor.role != Role::Policy).then_some(())?;
        let spec = best_effort::spec_with_misplaced_fields(&Value::Null, document.as_object()?);
        let (targets, may_demand_tls) =
            (Targets::read(&spec, false), is_same_or_misspelt(kind, BackendTlsPolicy::KIND.name));
        // Other kinds, such as autoscalers, also have fields whose names start with `target`.
        let mut readable_targets = targets
            .all
            .iter()
            .filter(|it| !it.kind.is_empty() && it.objects != TargetObjects::Unreadable);
        let is_for_us = readable_targets.any(|target| {
            let mut served = self.kinds().filter(|it| it.descriptor.role.exposes_backends());
            may_demand_tls || served.any(|it| target.may_mean(it.kind))
        });
        is_for_us.then_some(())?;
        let version = document["apiVersion"].as_str().unwrap_or_default();
        let cause = invalid.map_or_else(
            || format!("the kind {kind} of {version} is not supported"),
            Invalid::to_string,
        );
        let key = key(UnknownPolicy::KIND, document, &format!("{kind}/"));
        Some(Entry {
            version: UnknownPolicy::VERSIONS[0],
            digest: xxhash_rust::xxh3::xxh3_128(document.to_string().as_bytes()),
            index_keys: targets.index_keys(&key.namespace).collect(),
            targets: Some(Arc::new(targets)),
            spec: Some(Arc::new(UnknownPolicy { cause })),
            has_valid_spec: true,
            ..Entry::blank(key, origin.clone())
        })
    }
}

/// Builds a key from the document's name and namespace, whether or not they are valid. A document
/// without a name is named by its hash.
fn key(kind: Kind, document: &Value, prefix: &str) -> Key {
    let text = |name| field(field(document, "metadata"), name).as_str().filter(|it| !it.is_empty());
    let name =
        text("name").map_or_else(|| names::short_hash(document.to_string()), str::to_lowercase);
    let namespace =
        identify::namespace(document).and_then(Value::as_str).filter(|it| !it.is_empty());
    let namespace: Name = namespace.unwrap_or("default").to_lowercase().into();
    Key::new(kind, &namespace, &format!("{prefix}{name}").into())
}
