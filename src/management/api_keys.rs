//! The handlers for `/COLLECTION/NAME/api-keys`, which create, list, replace, regenerate and revoke
//! the keys of an API. Each [`StoredApiKey`] belongs to the user who created it.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{Path, State},
    http::StatusCode,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ServerState,
    access::{Caller, Role},
    collection::Collection,
    reply::{ErrorResponse, Reply, RequestBody, ok},
};
use crate::{
    resource::{
        Resource,
        api::{ApiKey, Credential, Lifetime},
        decode,
        field::{DnsLabel, require},
    },
    source::database::{
        cache::{Records, WriteTransaction, records_with_prefix},
        encryption,
        records::StoredApiKey,
        sql::{Record, RecordId},
    },
};

/// The maximum number of active keys that a user may have for one API.
const QUOTA: usize = 10;

/// The body of a request that creates, replaces or regenerates a key.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ApiKeyRequest {
    name: Option<DnsLabel>,
    api_key: Option<Credential>,
    expires_in: Option<Lifetime>,
    expires_at: Option<Timestamp>,
    display_name: Option<String>,
    issuer: Option<String>,
    external_ref_id: Option<String>,
    /// Accepted but ignored: the masked value is always derived from the key.
    #[serde(rename = "maskedApiKey")]
    _masked: Option<String>,
}

/// The record ID of a key, whose name is `KIND/API/KEY`. An API's name cannot contain a slash.
fn id(api: &RecordId, name: &str) -> RecordId {
    (ApiKey::KIND.name.into(), format!("{}/{}/{name}", api.0, api.1))
}

/// The records of all keys of `api`.
pub(super) fn records_for_api(records: &Records, api: &RecordId) -> Vec<(RecordId, Arc<Record>)> {
    let (kind, prefix) = id(api, "");
    records_with_prefix(records, &kind, &prefix)
        .map(|(id, record)| (id.clone(), record.clone()))
        .collect()
}

impl StoredApiKey {
    fn is_active(&self) -> bool {
        self.expires_at.is_none_or(|end| end > Timestamp::now())
    }

    fn is_managed_by(&self, caller: &Caller) -> bool {
        caller.is_admin() || self.created_by == caller.name
    }
}

impl ApiKeyRequest {
    fn read(body: Value) -> Result<Self, ErrorResponse> {
        let request: Self =
            decode(&[], &body).map_err(|it| ErrorResponse::invalid([it.to_string()]))?;
        let is_usable = |key: &Credential| {
            (36..=128).contains(&key.0.len()) && key.0.chars().all(|c| c.is_ascii_graphic())
        };
        let checks = [
            require(
                request.name.iter().all(|it| it.len() >= 3),
                || "name: must have 3 to 63 characters",
            ),
            require(
                request.api_key.iter().all(is_usable),
                || "apiKey: must have 36 to 128 printable characters",
            ),
            require(
                request.expires_at.iter().all(|it| *it > Timestamp::now()),
                || "expiresAt: must be in the future",
            ),
        ];
        let errors = Vec::from_iter(checks.into_iter().filter_map(Result::err));
        if errors.is_empty() { Ok(request) } else { Err(ErrorResponse::invalid(errors)) }
    }

    /// Builds the requested key, with a generated value unless the request supplies one. Other
    /// fields that the request omits are taken from `before`.
    fn into_key(self, before: StoredApiKey) -> StoredApiKey {
        StoredApiKey {
            is_external: self.api_key.is_some(),
            api_key: self.api_key.map_or_else(
                || format!("apip_{}", encryption::random_hex()),
                |it| it.0.to_string(),
            ),
            expires_at: self
                .expires_at
                .or(self.expires_in.map(|it| it.after(Timestamp::now())))
                .or(before.expires_at),
            display_name: self.display_name.or(before.display_name),
            issuer: self.issuer.or(before.issuer),
            external_ref_id: self.external_ref_id.or(before.external_ref_id),
            created_by: before.created_by,
        }
    }
}

/// The record ID of the API `name` in the collection at `path`, if `caller` may manage keys.
fn find_api(
    path: &str,
    name: &str,
    caller: &Caller,
    records: &Records,
) -> Result<RecordId, ErrorResponse> {
    let collection = Collection::from_path(path)?;
    caller.require_role(Some(Role::Consumer))?;
    match records.contains_key(&collection.id(name)) {
        _ if !collection.has_keys => Err(ErrorResponse::new(
            StatusCode::NOT_FOUND,
            format!("the collection {path} does not support API keys"),
        )),
        true => Ok(collection.id(name)),
        false => Err(collection.not_found(name)),
    }
}

fn to_response_body((_, path): &RecordId, record: &Record, shows_value: bool) -> Value {
    let (key, mut parts) = (StoredApiKey::of(record), path.split('/').skip(1));
    let (api, name) = (parts.next(), parts.next());
    let masked = format!(
        "***{}",
        key.api_key.get(key.api_key.len().saturating_sub(5)..).unwrap_or_default()
    );
    json!({
        "name": name,
        "displayName": key.display_name.as_deref().or(name),
        "apiKey": if shows_value { &key.api_key } else { &masked },
        "apiId": api,
        "status": if key.is_active() { "active" } else { "expired" },
        "createdAt": record.created,
        "createdBy": key.created_by,
        "expiresAt": key.expires_at,
        "source": if key.is_external { "external" } else { "local" },
        "issuer": key.issuer,
        "externalRefId": key.external_ref_id,
    })
}

pub(super) async fn list(
    State(service): State<ServerState>,
    Extension(caller): Extension<Caller>,
    Path((path, name)): Path<(String, String)>,
) -> Reply {
    let records = service.cache.read().await;
    let all = records_for_api(&records, &find_api(&path, &name, &caller, &records)?);
    let own: Vec<_> = all
        .iter()
        .filter(|(_, it)| StoredApiKey::of(it).is_managed_by(&caller))
        .map(|(id, it)| to_response_body(id, it, false))
        .collect();
    ok(json!({ "status": "success", "totalCount": own.len(), "apiKeys": own }))
}

pub(super) async fn create(
    State(service): State<ServerState>,
    Extension(caller): Extension<Caller>,
    Path((path, name)): Path<(String, String)>,
    RequestBody(body): RequestBody,
) -> Reply {
    let write = service.cache.begin().await?;
    let (api, request) =
        (find_api(&path, &name, &caller, &write.records)?, ApiKeyRequest::read(body)?);
    let name = request
        .name
        .as_ref()
        .map_or_else(|| format!("key-{}", &encryption::random_hex()[..12]), |it| it.to_string());
    if write.records.contains_key(&id(&api, &name)) {
        return Err(ErrorResponse::conflict(format!("the key {name} already exists")));
    }
    let key = request.into_key(StoredApiKey { created_by: caller.name, ..StoredApiKey::default() });
    Ok((StatusCode::CREATED, Json(store(write, &api, &name, key).await?)))
}

type KeyPath = Path<(String, String, String)>;

pub(super) async fn replace(
    State(service): State<ServerState>,
    Extension(caller): Extension<Caller>,
    Path(path): KeyPath,
    RequestBody(body): RequestBody,
) -> Reply {
    set_key_value(&service, &caller, path, body, true).await
}

pub(super) async fn regenerate(
    State(service): State<ServerState>,
    Extension(caller): Extension<Caller>,
    Path(path): KeyPath,
    RequestBody(body): RequestBody,
) -> Reply {
    set_key_value(&service, &caller, path, body, false).await
}

/// Gives an existing key a new value, which the caller supplies if `is_supplied` and which is
/// generated otherwise.
async fn set_key_value(
    service: &ServerState,
    caller: &Caller,
    (path, api_name, name): (String, String, String),
    body: Value,
    is_supplied: bool,
) -> Reply {
    let write = service.cache.begin().await?;
    let (api, request) =
        (find_api(&path, &api_name, caller, &write.records)?, ApiKeyRequest::read(body)?);
    let before = write
        .records
        .get(&id(&api, &name))
        .map(|it| StoredApiKey::of(it))
        .filter(|it| it.is_managed_by(caller));
    let before = before.ok_or_else(|| ErrorResponse::not_found(format_args!("the key {name}")))?;
    if request.api_key.is_some() != is_supplied {
        return Err(ErrorResponse::invalid([format!(
            "apiKey: {}",
            if is_supplied { "is required" } else { "is not allowed when regenerating a key" }
        )]));
    }
    let key = request.into_key(before);
    if !key.is_active() {
        return Err(ErrorResponse::invalid([
            "expiresAt: the key has expired, so expiresAt or expiresIn is required".to_owned(),
        ]));
    }
    ok(store(write, &api, &name, key).await?)
}

pub(super) async fn revoke(
    State(service): State<ServerState>,
    Extension(caller): Extension<Caller>,
    Path((path, api_name, name)): KeyPath,
) -> Reply {
    let write = service.cache.begin().await?;
    let id = id(&find_api(&path, &api_name, &caller, &write.records)?, &name);
    match write.records.get(&id).map(|it| StoredApiKey::of(it).is_managed_by(&caller)) {
        Some(true) => write.commit(vec![(id, None)]).await?,
        // Responding with 200 would wrongly tell the caller that the key no longer works.
        Some(false) => {
            return Err(ErrorResponse::new(
                StatusCode::FORBIDDEN,
                format!("the key {name} belongs to another user"),
            ));
        }
        None => {}
    }
    ok(json!({ "status": "success", "message": format!("the key {name} is revoked") }))
}

/// Stores `key`, unless its value is already in use for this API or its owner is over the quota.
async fn store(
    write: WriteTransaction<'_>,
    api: &RecordId,
    name: &str,
    key: StoredApiKey,
) -> Result<Value, ErrorResponse> {
    let (id, now) = (id(api, name), Timestamp::now());
    let others: Vec<_> = records_for_api(&write.records, api)
        .into_iter()
        .filter(|(it, _)| *it != id)
        .map(|(_, it)| StoredApiKey::of(&it))
        .collect();
    if others.iter().any(|it| it.api_key == key.api_key) {
        return Err(ErrorResponse::conflict("another key of this API has that value"));
    }
    let held = others.iter().filter(|it| it.created_by == key.created_by && it.is_active()).count();
    let left = QUOTA.checked_sub(held + 1).ok_or_else(|| {
        ErrorResponse::invalid([format!("a user may have at most {QUOTA} active keys for one API")])
    })?;
    let (created, generation) =
        write.records.get(&id).map_or((now, 1), |it| (it.created, it.generation + 1));
    let record = Record { body: json!(key), created, updated: now, generation, developer: None };
    let shown = to_response_body(&id, &record, !key.is_external);
    write.commit(vec![(id, Some(record))]).await?;
    Ok(
        json!({ "status": "success", "message": format!("the key {name} is stored"), "remainingApiKeyQuota": left, "apiKey": shown }),
    )
}
