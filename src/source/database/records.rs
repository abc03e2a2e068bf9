//! The records that are not manifests, and the objects that they stand for.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    cache::{Records, starting},
    sql::{Id, Record},
};
use crate::{
    resource::{
        Entry, Key, Resource,
        api::ApiKey,
        chancery, edge,
        observed::{LastGoodKeyPair, LastGoodParameters, Stored},
    },
    store::Batch,
};

/// The kind of the records of edge objects' history. Each is named `NAMESPACE/KIND/NAME` for its object.
pub(crate) const HISTORY: &str = "History";
/// The kinds of the records of last good versions. Each is named `NAMESPACE/NAME` for its owner; a class has no namespace.
pub(crate) const PARAMETERS: &str = "Parameters";
pub(crate) const KEY_PAIR: &str = "KeyPair";

/// An API key as it is stored.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct StoredApiKey {
    pub api_key: String,
    pub created_by: String,
    pub expires_at: Option<Timestamp>,
    pub is_external: bool,
    pub display_name: Option<String>,
    pub issuer: Option<String>,
    pub external_ref_id: Option<String>,
}

impl StoredApiKey {
    pub fn of(record: &Record) -> Self {
        Self::deserialize(&record.body).unwrap_or_default()
    }
}

pub(super) fn api_key_manifest((_, path): &Id, record: &Record) -> Value {
    let (mut parts, key) = (path.split('/'), StoredApiKey::of(record));
    json!({
        "apiVersion": format!("{}/{}", chancery::GROUP, ApiKey::VERSIONS[0]),
        "kind": ApiKey::KIND.name,
        "metadata": { "name": "key" },
        "spec": { "parentRef": { "kind": parts.next(), "name": parts.next() }, "apiKey": key.api_key, "expiresAt": key.expires_at },
    })
}

pub(crate) fn history_id(object: &Key) -> Id {
    (HISTORY.into(), Stored::key(object).path())
}

/// What transformers read of a record, if it is one of these.
pub(super) fn history_entry(
    (kind, path): &Id,
    record: Option<&Record>,
) -> Option<(Key, Option<Arc<Entry>>)> {
    let (namespace, name) = path.split_once('/').filter(|_| kind == HISTORY)?;
    let key = Key::new(Stored::KIND, &namespace.into(), &name.into());
    let history = record.and_then(|it| edge::Record::deserialize(&it.body).ok());
    let entry = history.map(|it| Entry::observed(&key.namespace, &key.name, Stored(it)));
    Some((key, entry))
}

pub(crate) fn last_good_records(records: &Records) -> impl Iterator<Item = (&Id, &Arc<Record>)> {
    starting(records, PARAMETERS, "").chain(starting(records, KEY_PAIR, ""))
}

/// What an earlier process has recorded.
pub(super) fn last_good_entries(records: &Records) -> Batch {
    let entries = last_good_records(records).filter_map(|((kind, path), record)| {
        let (namespace, name) = path.split_once('/')?;
        let (namespace, name) = (&namespace.into(), &name.into());
        Some(match kind.as_str() {
            KEY_PAIR => {
                Entry::observed(namespace, name, LastGoodKeyPair::deserialize(&record.body).ok()?)
            }
            _ => Entry::observed(
                namespace,
                name,
                LastGoodParameters::deserialize(&record.body).ok()?,
            ),
        })
    });
    entries.map(|it| (it.key.clone(), Some(it))).collect()
}
