//! Which object a document is.

use serde_json::Value;

use super::{Catalog, KnownKind, OUR_GROUPS};
use crate::resource::{
    Invalid, Key, Kind, Name, Reading, Resource, api, best_effort, chancery, decode, edge,
    field::{DnsLabel, Handle, Subdomain},
    kubernetes,
};

pub(super) struct Identified<'c> {
    pub known: &'c KnownKind,
    pub key: Key,
    pub version: String,
    pub reading: Reading,
}

pub(super) enum Unidentified {
    /// An object of this kind, which is none of ours.
    Foreign(String),
    Mistake(Invalid),
}

impl From<Invalid> for Unidentified {
    fn from(invalid: Invalid) -> Self {
        Self::Mistake(invalid)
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
        let reading = Reading { is_lenient: group == api::WSO2_GROUP, ..Reading::default() };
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
        Ok(Identified { known, key, version: version.into(), reading })
    }

    /// Tells a kind that is none of our business from a misspelling of one that is.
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
        // Its name starts with its signer's, which holds colons.
        kubernetes::ClusterTrustBundle::KIND => decode(&path, name)?,
        api::Api::<api::RestApi>::KIND | api::ManagedSecret::KIND => {
            decode::<Handle>(&path, name)?.0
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

/// If it is misspelt or out of place, that makes the object invalid, and yet says whose it is.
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
