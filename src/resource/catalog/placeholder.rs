//! What stands in for a document that is no object of ours, and may have been meant as a guard.

use std::sync::Arc;

use serde_json::Value;

use super::{Catalog, Identified, KnownKind, identify, read};
use crate::{
    names,
    resource::{
        Entry, Invalid, Key, Kind, Name, Origin, Problem, Reading, Resource, Role, best_effort,
        best_effort::{field, is_near},
        gateway_api::BackendTlsPolicy,
        targets::{Objects, Targets, UnknownPolicy},
    },
};

impl Catalog {
    /// A policy that closes its targets, or else an invalid route, API or Gateway of the kind
    /// that was likely meant, which closes what it guards.
    pub(super) fn stand_in(
        &self,
        document: Value,
        origin: Origin,
        invalid: &Invalid,
    ) -> Option<Entry> {
        if let Some(policy) = self.unknown_policy(&document, &origin, Some(invalid)) {
            return Some(policy);
        }
        let known = self.nearest(field(&document, "kind").as_str()?)?;
        known.descriptor.role.exposes().then_some(())?;
        let key = key(known.kind, &document, "");
        let identified = Identified {
            known,
            key,
            version: known.versions[0].into(),
            reading: Reading::default(),
        };
        let fault = Some(Arc::new(Problem::error(origin.clone(), invalid.to_string())));
        Some(Entry { fault, ..read(identified, document, origin).0 })
    }

    /// The kind that `written` is, or is most likely a misspelling of. A guard wins a tie.
    fn nearest(&self, written: &str) -> Option<&KnownKind> {
        self.kinds().filter(|it| is_near(written, it.kind.name)).min_by_key(|it| {
            let distance =
                strsim::osa_distance(&written.to_lowercase(), &it.kind.name.to_lowercase());
            (distance, it.descriptor.role != Role::Guard)
        })
    }

    /// Unset unless the document has targets that we serve, and can be a guard.
    pub(super) fn unknown_policy(
        &self,
        document: &Value,
        origin: &Origin,
        invalid: Option<&Invalid>,
    ) -> Option<Entry> {
        let kind = field(document, "kind").as_str().unwrap_or_default();
        self.nearest(kind).is_none_or(|it| it.descriptor.role != Role::Policy).then_some(())?;
        let spec = best_effort::spec_with_strays(&Value::Null, document.as_object()?);
        let (targets, may_demand_tls) =
            (Targets::read(&spec, false), is_near(kind, BackendTlsPolicy::KIND.name));
        // Other kinds, such as an autoscaler, have fields that start with `target` too.
        let mut aimed = targets
            .all
            .iter()
            .filter(|it| !it.kind.is_empty() && it.objects != Objects::Unreadable);
        let is_for_us = aimed.any(|target| {
            let mut served = self.kinds().filter(|it| it.descriptor.role.exposes());
            may_demand_tls || served.any(|it| target.is_near(it.kind))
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
            filed_under: targets.filings(&key.namespace).collect(),
            targets: Some(Arc::new(targets)),
            spec: Some(Arc::new(UnknownPolicy { cause })),
            sound: true,
            ..Entry::blank(key, origin.clone())
        })
    }
}

/// With the name and the namespace as they were written, valid or not.
fn key(kind: Kind, document: &Value, prefix: &str) -> Key {
    let text = |name| field(field(document, "metadata"), name).as_str().filter(|it| !it.is_empty());
    let name =
        text("name").map_or_else(|| names::short_hash(document.to_string()), str::to_lowercase);
    let namespace =
        identify::namespace(document).and_then(Value::as_str).filter(|it| !it.is_empty());
    let namespace: Name = namespace.unwrap_or("default").to_lowercase().into();
    Key::new(kind, &namespace, &format!("{prefix}{name}").into())
}
