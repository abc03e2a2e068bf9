//! The keys of an API. Each belongs to the user who made it.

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
    Service,
    access::{Caller, Role},
    collection::Collection,
    reply::{Document, Failure, Reply, ok},
};
use crate::{
    resource::{
        Resource,
        api::{ApiKey, Credential, Lifetime},
        decode,
        field::{DnsLabel, require},
    },
    source::database::{
        cache::{Records, Write, starting},
        encryption,
        records::StoredApiKey,
        sql::{Id, Record},
    },
};

/// How many keys that work a user may have for one API.
const QUOTA: usize = 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Wish {
    name: Option<DnsLabel>,
    api_key: Option<Credential>,
    expires_in: Option<Lifetime>,
    expires_at: Option<Timestamp>,
    display_name: Option<String>,
    issuer: Option<String>,
    external_ref_id: Option<String>,
    /// The mask is always made from the key.
    #[serde(rename = "maskedApiKey")]
    _masked: Option<String>,
}

/// A key's record is named `KIND/API/KEY`. No API has a slash in its name.
fn id(api: &Id, name: &str) -> Id {
    (ApiKey::KIND.name.into(), format!("{}/{}/{name}", api.0, api.1))
}

pub(super) fn of(records: &Records, api: &Id) -> Vec<(Id, Arc<Record>)> {
    let (kind, prefix) = id(api, "");
    starting(records, &kind, &prefix).map(|(id, record)| (id.clone(), record.clone())).collect()
}

impl StoredApiKey {
    fn is_active(&self) -> bool {
        self.expires_at.is_none_or(|end| end > Timestamp::now())
    }

    fn is_for(&self, caller: &Caller) -> bool {
        caller.is_admin() || self.created_by == caller.name
    }
}

impl Wish {
    fn read(body: Value) -> Result<Self, Failure> {
        let wish: Self = decode(&[], &body).map_err(|it| Failure::invalid([it.to_string()]))?;
        let is_usable = |key: &Credential| {
            (36..=128).contains(&key.0.len()) && key.0.chars().all(|c| c.is_ascii_graphic())
        };
        let checks = [
            require(
                wish.name.iter().all(|it| it.len() >= 3),
                || "name: must have 3 to 63 characters",
            ),
            require(
                wish.api_key.iter().all(is_usable),
                || "apiKey: must have 36 to 128 printable characters",
            ),
            require(
                wish.expires_at.iter().all(|it| *it > Timestamp::now()),
                || "expiresAt: must be in the future",
            ),
        ];
        let errors = Vec::from_iter(checks.into_iter().filter_map(Result::err));
        if errors.is_empty() { Ok(wish) } else { Err(Failure::invalid(errors)) }
    }

    /// The key that is wished for, with `before` for what is left open.
    fn over(self, before: StoredApiKey) -> StoredApiKey {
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

fn api(path: &str, name: &str, caller: &Caller, records: &Records) -> Result<Id, Failure> {
    let collection = Collection::at(path)?;
    caller.require(Some(Role::Consumer))?;
    match records.contains_key(&collection.id(name)) {
        _ if !collection.has_keys => {
            Err(Failure::new(StatusCode::NOT_FOUND, format!("{path} have no keys")))
        }
        true => Ok(collection.id(name)),
        false => Err(collection.missing(name)),
    }
}

fn present((_, path): &Id, record: &Record, shows_value: bool) -> Value {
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
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Path((path, name)): Path<(String, String)>,
) -> Reply {
    let records = service.ledger.read().await;
    let all = of(&records, &api(&path, &name, &caller, &records)?);
    let own: Vec<_> = all
        .iter()
        .filter(|(_, it)| StoredApiKey::of(it).is_for(&caller))
        .map(|(id, it)| present(id, it, false))
        .collect();
    ok(json!({ "status": "success", "totalCount": own.len(), "apiKeys": own }))
}

pub(super) async fn create(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Path((path, name)): Path<(String, String)>,
    Document(body): Document,
) -> Reply {
    let write = service.ledger.begin().await?;
    let (api, wish) = (api(&path, &name, &caller, &write.records)?, Wish::read(body)?);
    let name = wish
        .name
        .as_ref()
        .map_or_else(|| format!("key-{}", &encryption::random_hex()[..12]), |it| it.to_string());
    if write.records.contains_key(&id(&api, &name)) {
        return Err(Failure::conflict(format!("the key {name} exists already")));
    }
    let key = wish.over(StoredApiKey { created_by: caller.name, ..StoredApiKey::default() });
    Ok((StatusCode::CREATED, Json(store(write, &api, &name, key).await?)))
}

type Named = Path<(String, String, String)>;

pub(super) async fn replace(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Path(path): Named,
    Document(body): Document,
) -> Reply {
    renew(&service, &caller, path, body, true).await
}

pub(super) async fn regenerate(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Path(path): Named,
    Document(body): Document,
) -> Reply {
    renew(&service, &caller, path, body, false).await
}

async fn renew(
    service: &Service,
    caller: &Caller,
    (path, api_name, name): (String, String, String),
    body: Value,
    is_given: bool,
) -> Reply {
    let write = service.ledger.begin().await?;
    let (api, wish) = (api(&path, &api_name, caller, &write.records)?, Wish::read(body)?);
    let before = write
        .records
        .get(&id(&api, &name))
        .map(|it| StoredApiKey::of(it))
        .filter(|it| it.is_for(caller));
    let before = before.ok_or_else(|| Failure::missing(format_args!("the key {name}")))?;
    if wish.api_key.is_some() != is_given {
        return Err(Failure::invalid([format!(
            "apiKey: {}",
            if is_given { "is required" } else { "is not allowed here" }
        )]));
    }
    let key = wish.over(before);
    if !key.is_active() {
        return Err(Failure::invalid([
            "expiresAt: the key has expired, so this or expiresIn is required".to_owned(),
        ]));
    }
    ok(store(write, &api, &name, key).await?)
}

pub(super) async fn revoke(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Path((path, api_name, name)): Named,
) -> Reply {
    let write = service.ledger.begin().await?;
    let id = id(&api(&path, &api_name, &caller, &write.records)?, &name);
    match write.records.get(&id).map(|it| StoredApiKey::of(it).is_for(&caller)) {
        Some(true) => write.commit(vec![(id, None)]).await?,
        // To answer 200 would say that it no longer works.
        Some(false) => {
            return Err(Failure::new(
                StatusCode::FORBIDDEN,
                format!("the key {name} is another user's"),
            ));
        }
        None => {}
    }
    ok(json!({ "status": "success", "message": format!("the key {name} is revoked") }))
}

async fn store(
    write: Write<'_>,
    api: &Id,
    name: &str,
    key: StoredApiKey,
) -> Result<Value, Failure> {
    let (id, now) = (id(api, name), Timestamp::now());
    let others: Vec<_> = of(&write.records, api)
        .into_iter()
        .filter(|(it, _)| *it != id)
        .map(|(_, it)| StoredApiKey::of(&it))
        .collect();
    if others.iter().any(|it| it.api_key == key.api_key) {
        return Err(Failure::conflict("another key of this API has that value"));
    }
    let held = others.iter().filter(|it| it.created_by == key.created_by && it.is_active()).count();
    let left = QUOTA
        .checked_sub(held + 1)
        .ok_or_else(|| Failure::invalid([format!("a user may have {QUOTA} keys for one API")]))?;
    let (created, generation) =
        write.records.get(&id).map_or((now, 1), |it| (it.created, it.generation + 1));
    let record = Record { body: json!(key), created, updated: now, generation, developer: None };
    let shown = present(&id, &record, !key.is_external);
    write.commit(vec![(id, Some(record))]).await?;
    Ok(
        json!({ "status": "success", "message": format!("the key {name} is stored"), "remainingApiKeyQuota": left, "apiKey": shown }),
    )
}
