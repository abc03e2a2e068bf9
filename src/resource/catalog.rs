//! Turns a document into an [`Entry`], for the kinds that are registered.

use std::{any::Any, collections::BTreeMap, hash::Hash, sync::Arc};

use jiff::Timestamp;
use serde_json::{Map, Value};
use xxhash_rust::xxh3::Xxh3;

use super::{
    Body, Entry, Invalid, Key, Kind, Name, Origin, Problem, Reading, Resource, api, chancery,
    decode,
    edge::{self, Record},
    field::{DnsLabel, Handle, LabelKey, LabelValue, Subdomain, foreign},
    gateway_api, kubernetes,
};

/// Groups in which every kind is meant for us, so that an unknown one is a mistake.
pub(crate) const OUR_GROUPS: [&str; 3] =
    [gateway_api::GROUP, gateway_api::X_GROUP, chancery::GROUP];

/// The kinds that can be decoded.
#[derive(Clone, Default)]
pub(crate) struct Catalog(BTreeMap<Kind, Decoder>);

#[derive(Clone, Copy)]
struct Decoder {
    versions: &'static [&'static str],
    namespaced: bool,
    body: Body,
    decode: fn(&mut Entry, Value, Reading) -> Result<(), Invalid>,
}

/// What a document turned out to be.
pub(crate) enum Decoded {
    Valid(Entry),
    /// One of our objects, identified, but invalid.
    Refused(Entry, Invalid),
    /// An object of this kind, which is none of our business.
    PassedOver(String),
    /// Nothing that can be identified.
    Unknown(Invalid),
}

foreign! {
    Metadata {
        #[serde(default)]
        labels: BTreeMap<LabelKey, LabelValue>,
        creation_timestamp: Option<Timestamp>,
        generation: Option<i64>,
    }
    beside name, namespace, annotations, uid, resource_version, generate_name, self_link,
        deletion_timestamp, deletion_grace_period_seconds, owner_references, finalizers,
        managed_fields
}

impl Catalog {
    /// Returns whether the kind is new.
    pub fn insert<T: Resource>(&mut self) -> bool {
        let decoder = Decoder {
            versions: T::VERSIONS,
            namespaced: T::NAMESPACED,
            body: T::BODY,
            decode: decode_body::<T>,
        };
        self.0.insert(T::KIND, decoder).is_none()
    }

    /// Each kind with its versions, the preferred one first, and where its content is.
    pub fn kinds(&self) -> impl Iterator<Item = (Kind, &'static [&'static str], Body)> {
        self.0.iter().map(|(kind, decoder)| (*kind, decoder.versions, decoder.body))
    }

    /// Fills `entry` with a body that an API server has admitted.
    pub fn admit(&self, mut entry: Entry, body: serde_json::Result<Value>) -> Entry {
        let decoder = &self.0[&entry.key.kind];
        // An API server shows each object in every version, even one that only the oldest admits.
        let served =
            std::mem::replace(&mut entry.version, decoder.versions[decoder.versions.len() - 1]);
        let unreadable = body.as_ref().err().map(|error| Invalid::at(&[], error.to_string()));
        let mut body = body.unwrap_or_default();
        normalise(&mut body);
        let outcome = decoder.fill(&mut entry, body, Reading::default());
        let outcome = unreadable.map_or(outcome, Err);
        let fault = outcome.err().map(|why| Problem::error(entry.origin.clone(), why.to_string()));
        Entry { version: served, sound: fault.is_none(), fault: fault.map(Arc::new), ..entry }
    }

    pub fn decode(&self, document: Value, origin: Origin) -> Decoded {
        self.try_decode(document, origin).unwrap_or_else(Decoded::Unknown)
    }

    fn try_decode(&self, mut document: Value, origin: Origin) -> Result<Decoded, Invalid> {
        normalise(&mut document);
        let Value::Object(mut fields) = document else {
            return Err(Invalid::at(&[], "not a Kubernetes object: expected apiVersion and kind"));
        };
        let api_version = take_text(&mut fields, "apiVersion")?;
        let kind = take_text(&mut fields, "kind")?;
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", &api_version));
        let mut reading = Reading { is_lenient: group == api::WSO2_GROUP, ..Reading::default() };
        let (group, version, kind) = match reading.is_lenient {
            true => api::from_wso2(version, &kind)
                .map(|(version, kind)| (chancery::GROUP, version, kind.into()))?,
            false if group == edge::DATUM_GROUP => {
                (chancery::GROUP, edge::from_datum(version, &kind)?, kind)
            }
            false => (group, version, kind),
        };
        let Some((&kind, decoder)) = self.0.iter().find(|(known, _)| known.is(group, &kind)) else {
            return self.check_foreign(group, &kind).map(|()| Decoded::PassedOver(kind));
        };

        let mut metadata = fields.remove("metadata").unwrap_or_default();
        let key = identify(kind, decoder.namespaced, &metadata)?;
        let mut entry = Entry { version: decoder.versions[0], ..Entry::blank(key, origin) };
        // Each part is decoded even if another is invalid, so that a salvage has all there is.
        let version = decoder.match_version(&mut entry, version);
        let metadata = read_metadata(&mut entry, &mut metadata, &mut reading);
        let part = |name| fields.get(name).unwrap_or(&Value::Null);
        entry.record = Record::read(kind, part("spec"), part("status"));
        let (body, stray) = decoder.split_body(fields, &mut reading);
        let body = decoder.fill(&mut entry, body, reading);
        Ok(match version.and(metadata).and(stray).and(body) {
            Ok(()) => Decoded::Valid(Entry { sound: true, ..entry }),
            Err(invalid) => Decoded::Refused(entry, invalid),
        })
    }

    /// Tells a kind that is none of our business from a misspelling of one that is.
    fn check_foreign(&self, group: &str, kind: &str) -> Result<(), Invalid> {
        let near =
            |a: &str, b: &str| strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase()) <= 2;
        let is_ours = OUR_GROUPS.contains(&group);
        if group.is_empty() && kubernetes::OTHER_CORE_KINDS.contains(&kind) {
            return Ok(());
        }
        let meant = self.0.keys().find(|known| {
            let misplaced = known.name == kind && (is_ours || !group.contains('.'));
            misplaced || (near(known.group, group) && near(known.name, kind))
        });
        match meant {
            Some(known) if known.name == kind => {
                let group = if known.group.is_empty() { "the core group" } else { known.group };
                Err(Invalid::at(&["apiVersion"], format!("{kind} belongs to {group}")))
            }
            Some(known) => Err(Invalid::at(
                &["kind"],
                format!("unknown kind {kind:?}; did you mean {}?", known.name),
            )),
            None if is_ours || group.is_empty() => {
                Err(Invalid::at(&["kind"], format!("the kind {kind:?} is not supported")))
            }
            None => Ok(()),
        }
    }
}

impl Decoder {
    fn fill(&self, entry: &mut Entry, body: Value, reading: Reading) -> Result<(), Invalid> {
        let mut hasher = Xxh3::new();
        (
            &entry.labels,
            entry.created,
            entry.generation,
            &entry.uid,
            &entry.record,
            entry.version,
            &body,
            reading.is_lenient,
            &reading.ignored,
        )
            .hash(&mut hasher);
        entry.digest = hasher.digest128();
        (self.decode)(entry, body, reading)
    }

    fn match_version(&self, entry: &mut Entry, version: &str) -> Result<(), Invalid> {
        entry.version = self.versions.iter().find(|known| **known == version).ok_or_else(|| {
            let known = self.versions.join(", ");
            Invalid::at(&["apiVersion"], format!("version {version:?} is not one of {known}"))
        })?;
        Ok(())
    }

    fn split_body(
        &self,
        mut fields: Map<String, Value>,
        reading: &mut Reading,
    ) -> (Value, Result<(), Invalid>) {
        if self.body == Body::TopLevel {
            return (Value::Object(fields), Ok(()));
        }
        fields.remove("status");
        let spec = fields.remove("spec").unwrap_or_else(|| Map::new().into());
        reading.ignored.extend(fields.keys().filter(|_| reading.is_lenient).cloned());
        let stray = fields.keys().next().filter(|_| !reading.is_lenient);
        (spec, stray.map_or(Ok(()), |key| Err(Invalid::at(&[key], "unknown field"))))
    }
}

fn decode_body<T: Resource>(
    entry: &mut Entry,
    mut body: Value,
    mut reading: Reading,
) -> Result<(), Invalid> {
    T::upgrade(&mut body);
    let root: &[&str] = if T::BODY == Body::Spec { &["spec"] } else { &[] };
    let decoded = T::read(&body, &mut reading).and_then(|spec| {
        spec.check_version(entry.version).map_err(|cause| Invalid::at(root, cause))?;
        Ok(spec)
    });
    let (spec, outcome) = match decoded {
        Ok(spec) => (Some(spec), Ok(())),
        Err(invalid) => (T::salvage(&body), Err(invalid)),
    };
    entry.spec = spec.map(|spec| Arc::new(spec) as Arc<dyn Any + Send + Sync>);
    entry.filed_under = entry.typed().map(T::filed_under).unwrap_or_default().into();
    outcome
}

fn identify(kind: Kind, namespaced: bool, metadata: &Value) -> Result<Key, Invalid> {
    let path = ["metadata", "name"];
    let name = metadata.get("name").ok_or_else(|| Invalid::at(&path, "is required"))?;
    let name: Name = match kind {
        // Its name starts with its signer's, which holds colons.
        kubernetes::ClusterTrustBundle::KIND => decode(&path, name)?,
        api::Api::<api::RestApi>::KIND | api::ManagedSecret::KIND => {
            decode::<Handle>(&path, name)?.0
        }
        _ => decode::<Subdomain>(&path, name)?.0,
    };
    let namespace = match metadata.get("namespace").filter(|namespace| *namespace != "") {
        _ if !namespaced => Name::default(),
        Some(namespace) => decode::<DnsLabel>(&["metadata", "namespace"], namespace)?.0,
        None => "default".into(),
    };
    Ok(Key::new(kind, &namespace, &name))
}

fn read_metadata(
    entry: &mut Entry,
    metadata: &mut Value,
    reading: &mut Reading,
) -> Result<(), Invalid> {
    // WSO2's labels are freer than Kubernetes', and nothing selects an API by them.
    metadata.as_object_mut().filter(|_| reading.is_lenient).map(|it| it.remove("labels"));
    let annotation =
        kubernetes::EndpointSlice::annotation(entry.key.kind, &metadata["annotations"]);
    let metadata: Metadata = reading.decode(&["metadata"], metadata)?;
    entry.labels = metadata
        .labels
        .into_iter()
        .map(|(key, value)| (key.0, value.0))
        .chain(annotation)
        .collect();
    entry.created = metadata.creation_timestamp;
    entry.generation = metadata.generation.unwrap_or(1);
    Ok(())
}

fn take_text(fields: &mut Map<String, Value>, key: &str) -> Result<String, Invalid> {
    match fields.remove(key) {
        Some(Value::String(text)) => Ok(text),
        Some(_) => Err(Invalid::at(&[key], "must be a string")),
        None => Err(Invalid::at(&[], format!("not a Kubernetes object: it has no {key}"))),
    }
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
