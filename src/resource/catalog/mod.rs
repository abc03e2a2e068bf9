//! Decodes documents into [`Entry`] values, for the kinds that are registered in the [`Catalog`].
//!
//! [`Catalog::decode`] takes a whole document, and [`Catalog::decode_from_cluster`] the body of an
//! object from a Kubernetes watch. [`identify`] determines a document's kind and key. If that
//! fails, [`placeholder`] makes an entry that closes whatever the document may have guarded.

mod identify;
mod placeholder;

use std::{any::Any, collections::BTreeMap, hash::Hash, sync::Arc};

use jiff::Timestamp;
use serde_json::{Map, Value};
use xxhash_rust::xxh3::Xxh3;

use self::identify::{Identified, Unidentified};
use super::{
    Body, Decoder, Descriptor, Entry, Invalid, Key, Kind, Labels, Origin, Problem, Resource, Role,
    Section, StatusShape, best_effort,
    best_effort::BestEffortRoute,
    chancery,
    edge::EdgeHistory,
    field::{LabelKey, LabelValue, foreign},
    gateway_api,
    kubernetes::Namespace,
    targets::Targets,
};

/// The API groups in which every kind is meant for Chancery, so that an unknown kind is an error.
pub(crate) const OUR_GROUPS: [&str; 3] =
    [gateway_api::GROUP, gateway_api::X_GROUP, chancery::GROUP];

/// The kinds that can be decoded.
#[derive(Clone, Default)]
pub(crate) struct Catalog(BTreeMap<Kind, KnownKind>);

/// A registered kind: the type-erased form of a [`Resource`] implementation.
#[derive(Clone, Copy)]
pub(crate) struct KnownKind {
    pub kind: Kind,
    /// The supported API versions, the preferred one first.
    pub versions: &'static [&'static str],
    pub body: Body,
    pub descriptor: Descriptor,
    namespaced: bool,
    decode: fn(&mut Entry, Content, Decoder) -> Result<(), Invalid>,
    sections: fn(&Entry) -> Option<Vec<Section>>,
}

/// The content of a document, without `apiVersion`, `kind` and `metadata`.
#[derive(Hash)]
struct Content {
    body: Value,
    /// Unknown top-level fields. Any of these makes the object invalid.
    unknown_fields: Map<String, Value>,
}

/// The result of decoding a document.
pub(crate) enum Decoded {
    Valid(Entry),
    /// An object that was identified, but is invalid.
    Invalid(Entry, Invalid),
    /// An object of this kind, which Chancery does not handle.
    Ignored(String),
    /// A document that cannot be identified. If it may have been a guard, it comes with a
    /// placeholder entry that fails closed.
    Unknown(Invalid, Option<Entry>),
}

foreign! {
    Metadata {
        #[serde(default, rename = "labels")]
 _labels: BTreeMap<LabelKey, LabelValue>,
        creation_timestamp: Option<Timestamp>,
        generation: Option<i64>,
    }
    ignoring name, namespace, annotations, uid, resource_version, generate_name, self_link,
        deletion_timestamp, deletion_grace_period_seconds, owner_references, finalizers,
        managed_fields
}

impl std::ops::Index<Kind> for Catalog {
    type Output = KnownKind;

    fn index(&self, kind: Kind) -> &KnownKind {
        &self.0[&kind]
    }
}

impl Catalog {
    /// Registers the kind `T`. Returns false if it was already registered.
    pub fn insert<T: Resource>(&mut self) -> bool {
        let known = KnownKind {
            kind: T::KIND,
            versions: T::VERSIONS,
            body: T::BODY,
            descriptor: T::DESCRIPTOR,
            namespaced: T::NAMESPACED,
            decode: decode_body::<T>,
            sections: |entry| entry.typed::<T>()?.spec().sections(),
        };
        self.0.insert(T::KIND, known).is_none()
    }

    pub fn kinds(&self) -> impl Iterator<Item = &KnownKind> {
        self.0.values()
    }

    pub fn find(&self, group: &str, kind: &str) -> Option<&KnownKind> {
        self.kinds().find(|known| known.kind.is(group, kind))
    }

    pub fn descriptor_mut(&mut self, kind: Kind) -> Option<&mut Descriptor> {
        self.0.get_mut(&kind).map(|known| &mut known.descriptor)
    }

    pub fn role(&self, kind: Kind) -> Role {
        self.0.get(&kind).map_or(Role::Other, |known| known.descriptor.role)
    }

    /// See [`Resource::sections`].
    pub fn sections(&self, entry: &Entry) -> Option<Vec<Section>> {
        (self.0.get(&entry.key.kind)?.sections)(entry)
    }

    /// Fills `entry` from the body and the unknown top-level fields of an object that an API
    /// server has admitted.
    pub fn decode_from_cluster(
        &self,
        mut entry: Entry,
        body: serde_json::Result<Value>,
        unknown_fields: Map<String, Value>,
    ) -> Entry {
        let known = &self[entry.key.kind];
        // An API server serves each object in every version, even an object that is valid only in
        // the oldest. So validate it as the oldest version.
        let served =
            std::mem::replace(&mut entry.version, known.versions[known.versions.len() - 1]);
        let unreadable = body.as_ref().err().map(|error| Invalid::at(&[], error.to_string()));
        let mut body = body.unwrap_or_default();
        normalise(&mut body);
        let outcome = known.fill(&mut entry, Content { body, unknown_fields }, Decoder::default());
        let outcome = unreadable.map_or(outcome, Err);
        let fault = outcome.err().map(|why| Problem::error(entry.origin.clone(), why.to_string()));
        Entry {
            version: served,
            has_valid_spec: fault.is_none(),
            error: fault.map(Arc::new),
            ..entry
        }
    }

    /// Identifies, validates and decodes a whole document.
    pub fn decode(&self, mut document: Value, origin: Origin) -> Decoded {
        // A null `targetRefs` is probably a template that rendered nothing. Treat it as an empty
        // list, which is invalid, rather than as an absent field.
        if let Some(targets @ Value::Null) = document.pointer_mut("/spec/targetRefs") {
            *targets = Value::Array(Vec::new());
        }
        normalise(&mut document);
        match self.identify(&document) {
            Ok(identified) => match read(identified, document, origin) {
                (entry, Ok(())) => Decoded::Valid(Entry { has_valid_spec: true, ..entry }),
                (entry, Err(invalid)) => Decoded::Invalid(entry, invalid),
            },
            Err(Unidentified::Foreign(kind)) => match self.unknown_policy(&document, &origin, None)
            {
                Some(entry) => Decoded::Valid(entry),
                None => Decoded::Ignored(kind),
            },
            Err(Unidentified::Invalid(invalid)) => {
                let placeholder = self.placeholder(document, origin, &invalid);
                Decoded::Unknown(invalid, placeholder)
            }
        }
    }
}

/// Decodes the version, the metadata and the body of a document. Each is decoded even if another
/// is invalid, so that the entry has all that is needed to fail closed.
fn read(
    identified: Identified<'_>,
    document: Value,
    origin: Origin,
) -> (Entry, Result<(), Invalid>) {
    let Identified { known, key, version, mut decoder } = identified;
    let mut fields = if let Value::Object(fields) = document { fields } else { Map::new() };
    fields.retain(|name, _| name != "apiVersion" && name != "kind");
    let mut entry = Entry { version: known.versions[0], ..Entry::blank(key, origin) };
    let version = known.match_version(&mut entry, &version);
    let mut metadata = fields.remove("metadata").unwrap_or_default();
    // `labels` at the top level, or `spec` inside `metadata`, makes the object invalid. Copy them
    // to where they belong, or the mistake would hide what must be closed.
    if let Some(metadata) = metadata.as_object_mut() {
        metadata.extend(fields.get("labels").map(|it| ("labels".into(), it.clone())));
        fields.extend(metadata.get("spec").map(|it| ("spec".into(), it.clone())));
    }
    let metadata = known.read_metadata(&mut entry, metadata, &mut decoder);
    let part = |name| fields.get(name).unwrap_or(&Value::Null);
    entry.edge_history = EdgeHistory::read(known.kind, part("spec"), part("status"));
    let content = known.split(fields, &mut decoder);
    let body = known.fill(&mut entry, content, decoder);
    (entry, version.and(metadata).and(body))
}

impl KnownKind {
    /// Sets the digest, the `spec` and the index keys of `entry`.
    fn fill(&self, entry: &mut Entry, content: Content, decoder: Decoder) -> Result<(), Invalid> {
        let mut hasher = Xxh3::new();
        (
            &entry.labels,
            entry.created,
            entry.generation,
            &entry.uid,
            &entry.edge_history,
            entry.version,
        )
            .hash(&mut hasher);
        (&content, decoder.is_lenient, &decoder.ignored).hash(&mut hasher);
        entry.digest = hasher.digest128();
        let outcome = (self.decode)(entry, content, decoder);
        if self.descriptor.is_indexed_by_namespace {
            let namespace = Key::cluster_scoped(Namespace::KIND, &entry.key.namespace);
            entry.index_keys = entry.index_keys.iter().cloned().chain([namespace]).collect();
        }
        outcome
    }

    fn match_version(&self, entry: &mut Entry, version: &str) -> Result<(), Invalid> {
        entry.version = self.versions.iter().find(|known| **known == version).ok_or_else(|| {
            let known = self.versions.join(", ");
            Invalid::at(&["apiVersion"], format!("version {version:?} is not one of {known}"))
        })?;
        Ok(())
    }

    /// Separates a document's body from its unknown top-level fields.
    fn split(&self, mut fields: Map<String, Value>, decoder: &mut Decoder) -> Content {
        if self.body == Body::TopLevel {
            return Content { body: fields.into(), unknown_fields: Map::new() };
        }
        fields.remove("status");
        let body = fields.remove("spec").unwrap_or_else(|| Map::new().into());
        let (harmless, unknown_fields): (Map<_, _>, _) =
            fields.into_iter().partition(|(name, value)| decoder.can_ignore(&[], name, value));
        decoder.ignored.extend(harmless.into_iter().map(|(name, _)| name));
        Content { body, unknown_fields }
    }

    fn read_metadata(
        &self,
        entry: &mut Entry,
        mut metadata: Value,
        decoder: &mut Decoder,
    ) -> Result<(), Invalid> {
        // A policy's selector must match an object even if the object's labels are invalid.
        let labels = best_effort::field(&metadata, "labels").as_object().into_iter().flatten();
        let labels = labels.map(|(name, value)| {
            (
                name.as_str().into(),
                value.as_str().map_or_else(|| value.to_string().into(), Into::into),
            )
        });
        entry.labels = Labels::from_iter(
            labels.chain(self.descriptor.annotations_in(&metadata["annotations"])),
        );
        // WSO2 allows labels that Kubernetes does not, so skip their validation.
        metadata.as_object_mut().filter(|_| decoder.is_lenient).map(|it| it.remove("labels"));
        let metadata: Metadata = decoder.decode(&["metadata"], &mut metadata)?;
        entry.created = metadata.creation_timestamp;
        entry.generation = metadata.generation.unwrap_or(1);
        Ok(())
    }
}

/// Sets the `spec`, the index keys and the policy targets of `entry`. If the body is invalid, they
/// are set as far as they can be recovered.
fn decode_body<T: Resource>(
    entry: &mut Entry,
    content: Content,
    mut decoder: Decoder,
) -> Result<(), Invalid> {
    let Content { mut body, unknown_fields } = content;
    T::upgrade(&mut body);
    let root: &[&str] = if T::BODY == Body::Spec { &["spec"] } else { &[] };
    let decoded = match unknown_fields.keys().next() {
        Some(unknown) => Err(Invalid::at(&[unknown], "unknown field")),
        None if !body.is_object() => Err(Invalid::at(root, "must be a mapping")),
        None => T::read(&body, &mut decoder).and_then(|spec| {
            spec.check_version(entry.version).map_err(|cause| Invalid::at(root, cause))?;
            Ok(spec)
        }),
    };
    if decoded.is_err() {
        body = best_effort::spec_with_misplaced_fields(&body, &unknown_fields);
    }
    let outcome = decoded.as_ref().map(drop).map_err(Invalid::clone);
    entry.spec = match decoded.ok().or_else(|| T::decode_best_effort(&body)) {
        Some(spec) => Some(Arc::new(spec) as Arc<dyn Any + Send + Sync>),
        None if T::DESCRIPTOR.status == StatusShape::Custom => {
            Some(Arc::new(BestEffortRoute::of(&body)))
        }
        None => None,
    };
    let mut index_keys = entry.typed().map(T::index_keys).unwrap_or_default();

    if T::DESCRIPTOR.role.is_policy() {
        let body = if outcome.is_ok() { body } else { Targets::with_misplaced_targets(body) };
        let targets = Targets::read(&body, T::KIND == gateway_api::BackendTlsPolicy::KIND);
        index_keys.extend(targets.index_keys(&entry.key.namespace));
        entry.targets = Some(Arc::new(targets));
    }
    entry.index_keys = index_keys.into();
    outcome
}

/// Normalises JSON as an API server does: `field: null` is absent, and `80.0` is an integer.
fn normalise(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(normalise);
        }
        Value::Array(items) => items.iter_mut().for_each(normalise),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 1e15);
            whole.into_iter().for_each(|whole| *value = (whole as i64).into());
        }
        _ => {}
    }
}
