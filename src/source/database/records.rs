//! The database records that are not manifests, and their conversion to objects for the pipeline.
//!
//! These are API keys ([`StoredApiKey`]), the history of edge hosting objects (claimed hostnames
//! and verified domains), and last good parameters and key pairs.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    cache::{Records, records_with_prefix},
    sql::{Record, RecordId},
};
use crate::{
    resource::{
        Entry, Key, Resource,
        api::ApiKey,
        chancery, edge,
        observed::{LastGoodKeyPair, LastGoodParameters, StoredEdgeHistory},
    },
    store::Batch,
};

/// The record kind for the history of an edge hosting object. A record is named
/// `NAMESPACE/KIND/NAME` after its object.
pub(crate) const HISTORY_KIND: &str = "History";
/// The record kind for last good parameters. A record is named `NAMESPACE/NAME` after its Gateway,
/// or after its GatewayClass with an empty namespace.
pub(crate) const PARAMETERS_KIND: &str = "Parameters";
/// The record kind for last good key pairs. A record is named `NAMESPACE/NAME` after its Secret.
pub(crate) const KEY_PAIR_KIND: &str = "KeyPair";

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

/// Builds the ApiKey manifest for an API key's record. The record's name starts with the
/// `KIND/NAME` of the API that the key belongs to.
pub(super) fn api_key_manifest((_, path): &RecordId, record: &Record) -> Value {
    let (mut parts, key) = (path.split('/'), StoredApiKey::of(record));
    json!({
        "apiVersion": format!("{}/{}", chancery::GROUP, ApiKey::VERSIONS[0]),
        "kind": ApiKey::KIND.name,
        "metadata": { "name": "key" },
        "spec": { "parentRef": { "kind": parts.next(), "name": parts.next() }, "apiKey": key.api_key, "expiresAt": key.expires_at },
    })
}

pub(crate) fn history_id(object: &Key) -> RecordId {
    (HISTORY_KIND.into(), StoredEdgeHistory::key(object).path())
}

/// Converts a history record to the object that transformers read. Returns `None` for other kinds
/// of record.
pub(super) fn history_entry(
    (kind, path): &RecordId,
    record: Option<&Record>,
) -> Option<(Key, Option<Arc<Entry>>)> {
    let (namespace, name) = path.split_once('/').filter(|_| kind == HISTORY_KIND)?;
    let key = Key::new(StoredEdgeHistory::KIND, &namespace.into(), &name.into());
    let history = record.and_then(|it| edge::EdgeHistory::deserialize(&it.body).ok());
    let entry = history.map(|it| Entry::observed(&key.namespace, &key.name, StoredEdgeHistory(it)));
    Some((key, entry))
}

pub(crate) fn last_good_records(
    records: &Records,
) -> impl Iterator<Item = (&RecordId, &Arc<Record>)> {
    records_with_prefix(records, PARAMETERS_KIND, "").chain(records_with_prefix(
        records,
        KEY_PAIR_KIND,
        "",
    ))
}

/// The last good parameters and key pairs that an earlier process stored, as objects.
pub(super) fn last_good_entries(records: &Records) -> Batch {
    let entries = last_good_records(records).filter_map(|((kind, path), record)| {
        let (namespace, name) = path.split_once('/')?;
        let (namespace, name) = (&namespace.into(), &name.into());
        Some(match kind.as_str() {
            KEY_PAIR_KIND => {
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
