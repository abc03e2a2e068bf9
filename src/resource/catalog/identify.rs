//! Determines a document's kind, version and [`Key`].
//!
//! [`Catalog::identify`] maps WSO2's and Datum's API groups to Chancery's, and distinguishes a kind
//! that belongs to another controller from a misspelling of a supported kind.

use serde_json::Value;

use super::{Catalog, KnownKind, OUR_GROUPS};
use crate::resource::{
    Decoder, Invalid, Key, Kind, Name, Resource, api, best_effort, chancery, decode, edge,
    field::{ApiObjectName, DnsLabel, Subdomain},
    kubernetes,
};

/// A document whose kind is registered and whose name is valid.
pub(super) struct Identified<'c> {
    pub known: &'c KnownKind,
    pub key: Key,
    pub version: String,
    pub decoder: Decoder,
}

/// Why a document could not be identified.
pub(super) enum Unidentified {
    /// The document has this kind, which Chancery does not handle.
    Foreign(String),
    /// The document's `apiVersion`, `kind`, name or namespace is invalid.
    Invalid(Invalid),
}

impl From<Invalid> for Unidentified {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}

impl Catalog {
    pub(super) fn identify(&self, document: &Value) -> Result<Identified<'_>, Unidentified> {
        if !document.is_object() {
            return Err(
                Invalid::at(&[], "not a Kubernetes object: expected apiVersion and kind").into()
            );
        }
        let (api_version, kind) = (text(document, "apiVersion")?, text(document, "kind")?);
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        let decoder = Decoder { is_lenient: group == api::WSO2_GROUP, ..Decoder::default() };
        let (group, version, kind) = match group {
            api::WSO2_GROUP => api::from_wso2(version, kind)
                .map(|(version, kind)| (chancery::GROUP, version, kind))?,
            edge::DATUM_GROUP => (chancery::GROUP, edge::from_datum(version, kind)?, kind),
            _ => (group, version, kind),
        };
        let Some(known) = self.find(group, kind) else {
            self.check_foreign(group, kind)?;
            return Err(Unidentified::Foreign(kind.into()));
        };
        let key = key(known.kind, known.namespaced, document)?;
        Ok(Identified { known, key, version: version.into(), decoder })
    }

    /// Succeeds if an unregistered kind belongs to another controller. Fails if it looks like a
    /// misspelling of a registered kind, or is in a group in which every kind should be known.
    fn check_foreign(&self, group: &str, kind: &str) -> Result<(), Invalid> {
        let near =
            |a: &str, b: &str| strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase()) <= 2;
        let is_ours = OUR_GROUPS.contains(&group);
        if group.is_empty() && kubernetes::OTHER_CORE_KINDS.contains(&kind) {
            return Ok(());
        }
        let mut aliases = [api::WSO2_GROUP, edge::DATUM_GROUP].into_iter();
        if let Some(alias) = aliases.find(|it| *it != group && near(it, group)) {
            return Err(Invalid::at(
                &["apiVersion"],
                format!("unknown group; did you mean {alias}?"),
            ));
        }
        let meant = self.0.keys().find(|known| {
            let misplaced = known.name == kind
                && (is_ours
                    || !group.contains('.')
                    || group.starts_with("chancery.")
                    || group.ends_with(".k8s.io"));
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

fn key(kind: Kind, namespaced: bool, document: &Value) -> Result<Key, Invalid> {
    let (metadata, path) = (&document["metadata"], ["metadata", "name"]);
    let name = metadata.get("name").ok_or_else(|| Invalid::at(&path, "is required"))?;
    let name: Name = match kind {
        // A ClusterTrustBundle's name starts with its signer's name, which contains colons.
        kubernetes::ClusterTrustBundle::KIND => decode(&path, name)?,
        api::Api::<api::RestApi>::KIND | api::ManagedSecret::KIND => {
            decode::<ApiObjectName>(&path, name)?.0
        }
        _ => decode::<Subdomain>(&path, name)?.0,
    };
    let namespace = match namespace(document).filter(|namespace| *namespace != "") {
        _ if !namespaced => Name::default(),
        Some(namespace) => decode::<DnsLabel>(&["metadata", "namespace"], namespace)?.0,
        None => "default".into(),
    };
    Ok(Key::new(kind, &namespace, &name))
}

/// Finds the document's namespace, even if the field is misspelt or misplaced. That mistake makes
/// the object invalid, but the value still says which namespace the object was meant for.
pub(super) fn namespace(document: &Value) -> Option<&Value> {
    let places = [best_effort::field(document, "metadata"), document];
    places.into_iter().map(|it| best_effort::field(it, "namespace")).find(|it| !it.is_null())
}

fn text<'d>(document: &'d Value, field: &str) -> Result<&'d str, Invalid> {
    match document.get(field) {
        Some(Value::String(text)) => Ok(text),
        Some(_) => Err(Invalid::at(&[field], "must be a string")),
        None => Err(Invalid::at(&[], format!("not a Kubernetes object: it has no {field}"))),
    }
}
