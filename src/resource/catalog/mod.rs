//! Turns a document into an [`Entry`], for the kinds that are registered.

mod identify;
mod placeholder;

use std::{any::Any, collections::BTreeMap, hash::Hash, sync::Arc};

use jiff::Timestamp;
use serde_json::{Map, Value};
use xxhash_rust::xxh3::Xxh3;

use self::identify::{Identified, Unidentified};
use super::{
    Body, Descriptor, Entry, Invalid, Key, Kind, Labels, Origin, Problem, Reading, Resource, Role,
    Section, StatusShape, best_effort,
    best_effort::RouteOutline,
    chancery,
    edge::Record,
    field::{LabelKey, LabelValue, foreign},
    gateway_api,
    kubernetes::Namespace,
    targets::Targets,
};

/// Groups in which every kind is meant for us, so that an unknown one is a mistake.
pub(crate) const OUR_GROUPS: [&str; 3] =
    [gateway_api::GROUP, gateway_api::X_GROUP, chancery::GROUP];

/// The kinds that can be decoded.
#[derive(Clone, Default)]
pub(crate) struct Catalog(BTreeMap<Kind, KnownKind>);

#[derive(Clone, Copy)]
pub(crate) struct KnownKind {
    pub kind: Kind,
    /// The preferred one first.
    pub versions: &'static [&'static str],
    pub body: Body,
    pub descriptor: Descriptor,
    namespaced: bool,
    decode: fn(&mut Entry, Content, Reading) -> Result<(), Invalid>,
    sections: fn(&Entry) -> Option<Vec<Section>>,
}

/// What a document says beside its identity.
#[derive(Hash)]
struct Content {
    body: Value,
    /// The fields beside `spec` that no object has.
    strays: Map<String, Value>,
}

/// What a document turned out to be.
pub(crate) enum Decoded {
    Valid(Entry),
    /// One of our objects, identified, but invalid.
    Refused(Entry, Invalid),
    /// An object of this kind, which is none of our business.
    PassedOver(String),
    /// Nothing that can be identified, with what stands in for it if it may have been a guard.
    Unknown(Invalid, Option<Entry>),
}

foreign! {
    Metadata {
        #[serde(default, rename = "labels")]
 _labels: BTreeMap<LabelKey, LabelValue>,
        creation_timestamp: Option<Timestamp>,
        generation: Option<i64>,
    }
    beside name, namespace, annotations, uid, resource_version, generate_name, self_link,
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
    /// Returns whether the kind is new.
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

    /// Fills `entry` with a body that an API server has admitted, and what stood beside that.
    pub fn admit(
        &self,
        mut entry: Entry,
        body: serde_json::Result<Value>,
        strays: Map<String, Value>,
    ) -> Entry {
        let known = &self[entry.key.kind];
        // An API server shows each object in every version, even one that only the oldest admits.
        let served =
            std::mem::replace(&mut entry.version, known.versions[known.versions.len() - 1]);
        let unreadable = body.as_ref().err().map(|error| Invalid::at(&[], error.to_string()));
        let mut body = body.unwrap_or_default();
        normalise(&mut body);
        let outcome = known.fill(&mut entry, Content { body, strays }, Reading::default());
        let outcome = unreadable.map_or(outcome, Err);
        let fault = outcome.err().map(|why| Problem::error(entry.origin.clone(), why.to_string()));
        Entry { version: served, sound: fault.is_none(), fault: fault.map(Arc::new), ..entry }
    }

    pub fn decode(&self, mut document: Value, origin: Origin) -> Decoded {
        // A template that has left a policy's targets blank has not meant it to have none.
        if let Some(targets @ Value::Null) = document.pointer_mut("/spec/targetRefs") {
            *targets = Value::Array(Vec::new());
        }
        normalise(&mut document);
        match self.identify(&document) {
            Ok(identified) => match read(identified, document, origin) {
                (entry, Ok(())) => Decoded::Valid(Entry { sound: true, ..entry }),
                (entry, Err(invalid)) => Decoded::Refused(entry, invalid),
            },
            Err(Unidentified::Foreign(kind)) => match self.unknown_policy(&document, &origin, None)
            {
                Some(entry) => Decoded::Valid(entry),
                None => Decoded::PassedOver(kind),
            },
            Err(Unidentified::Mistake(invalid)) => {
                let stand_in = self.stand_in(document, origin, &invalid);
                Decoded::Unknown(invalid, stand_in)
            }
        }
    }
}

/// Each part is decoded even if another is invalid, so that a salvage has all there is.
fn read(
    identified: Identified<'_>,
    document: Value,
    origin: Origin,
) -> (Entry, Result<(), Invalid>) {
    let Identified { known, key, version, mut reading } = identified;
    let mut fields = if let Value::Object(fields) = document { fields } else { Map::new() };
    fields.retain(|name, _| name != "apiVersion" && name != "kind");
    let mut entry = Entry { version: known.versions[0], ..Entry::blank(key, origin) };
    let version = known.match_version(&mut entry, &version);
    let mut metadata = fields.remove("metadata").unwrap_or_default();
    // Either slip in the indentation makes it invalid, and would hide what is to be closed.
    if let Some(metadata) = metadata.as_object_mut() {
        metadata.extend(fields.get("labels").map(|it| ("labels".into(), it.clone())));
        fields.extend(metadata.get("spec").map(|it| ("spec".into(), it.clone())));
    }
    let metadata = known.read_metadata(&mut entry, metadata, &mut reading);
    let part = |name| fields.get(name).unwrap_or(&Value::Null);
    entry.record = Record::read(known.kind, part("spec"), part("status"));
    let content = known.split(fields, &mut reading);
    let body = known.fill(&mut entry, content, reading);
    (entry, version.and(metadata).and(body))
}

impl KnownKind {
    fn fill(&self, entry: &mut Entry, content: Content, reading: Reading) -> Result<(), Invalid> {
        let mut hasher = Xxh3::new();
        (&entry.labels, entry.created, entry.generation, &entry.uid, &entry.record, entry.version)
            .hash(&mut hasher);
        (&content, reading.is_lenient, &reading.ignored).hash(&mut hasher);
        entry.digest = hasher.digest128();
        let outcome = (self.decode)(entry, content, reading);
        if self.descriptor.is_listable {
            let namespace = Key::cluster_scoped(Namespace::KIND, &entry.key.namespace);
            entry.filed_under = entry.filed_under.iter().cloned().chain([namespace]).collect();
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

    fn split(&self, mut fields: Map<String, Value>, reading: &mut Reading) -> Content {
        if self.body == Body::TopLevel {
            return Content { body: fields.into(), strays: Map::new() };
        }
        fields.remove("status");
        let body = fields.remove("spec").unwrap_or_else(|| Map::new().into());
        let (harmless, strays): (Map<_, _>, _) =
            fields.into_iter().partition(|(name, value)| reading.passes_over(&[], name, value));
        reading.ignored.extend(harmless.into_iter().map(|(name, _)| name));
        Content { body, strays }
    }

    fn read_metadata(
        &self,
        entry: &mut Entry,
        mut metadata: Value,
        reading: &mut Reading,
    ) -> Result<(), Invalid> {
        // A policy's selector has to find an object whose labels are invalid, too.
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
        // WSO2's labels are freer than Kubernetes'.
        metadata.as_object_mut().filter(|_| reading.is_lenient).map(|it| it.remove("labels"));
        let metadata: Metadata = reading.decode(&["metadata"], &mut metadata)?;
        entry.created = metadata.creation_timestamp;
        entry.generation = metadata.generation.unwrap_or(1);
        Ok(())
    }
}

fn decode_body<T: Resource>(
    entry: &mut Entry,
    content: Content,
    mut reading: Reading,
) -> Result<(), Invalid> {
    let Content { mut body, strays } = content;
    T::upgrade(&mut body);
    let root: &[&str] = if T::BODY == Body::Spec { &["spec"] } else { &[] };
    let decoded = match strays.keys().next() {
        Some(stray) => Err(Invalid::at(&[stray], "unknown field")),
        None if !body.is_object() => Err(Invalid::at(root, "must be a mapping")),
        None => T::read(&body, &mut reading).and_then(|spec| {
            spec.check_version(entry.version).map_err(|cause| Invalid::at(root, cause))?;
            Ok(spec)
        }),
    };
    if decoded.is_err() {
        body = best_effort::spec_with_strays(&body, &strays);
    }
    let outcome = decoded.as_ref().map(drop).map_err(Invalid::clone);
    entry.spec = match decoded.ok().or_else(|| T::salvage(&body)) {
        Some(spec) => Some(Arc::new(spec) as Arc<dyn Any + Send + Sync>),
        None if T::DESCRIPTOR.status == StatusShape::Custom => {
            Some(Arc::new(RouteOutline::of(&body)))
        }
        None => None,
    };
    let mut filings = entry.typed().map(T::filed_under).unwrap_or_default();

    if T::DESCRIPTOR.role.is_policy() {
        let body = if outcome.is_ok() { body } else { Targets::gathered(body) };
        let targets = Targets::read(&body, T::KIND == gateway_api::BackendTlsPolicy::KIND);
        filings.extend(targets.filings(&entry.key.namespace));
        entry.targets = Some(Arc::new(targets));
    }
    entry.filed_under = filings.into();
    outcome
}

/// An API server reads `field: null` as an absent field, and `80.0` as a whole number.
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
