//! Creating, reading, replacing and deleting objects.

use std::collections::HashMap;

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Service,
    access::Caller,
    api_keys,
    collection::{Collection, SECRET, TEMPLATE},
    credentials,
    reply::{Document, Failure, Reply, ok},
};
use crate::{
    resource::api::{BUILT_IN_TEMPLATES, WSO2_GROUP},
    source::{
        Question, Rehearsal,
        database::{
            cache::{Records, Write, starting},
            sql::{Id, Record},
        },
    },
    status::{CONFLICTED, Condition, PENDING, PROGRAMMED, Truth},
};

type Named = Path<(String, String)>;

pub(super) async fn list(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Path(path): Path<String>,
    Query(filters): Query<HashMap<String, String>>,
) -> Reply {
    let collection = Collection::to_read(&path, &caller)?;
    let records = service.ledger.read().await;
    let built_in = BUILT_IN_TEMPLATES.iter().filter_map(|name| built_in(collection, name));
    let stored =
        starting(&records, collection.kind, "").map(|(id, record)| service.present(id, record));
    let mut objects = Vec::new();
    for mut object in built_in.chain(stored) {
        if caller.require(collection.writers).is_err() {
            credentials::hide_parameters(&mut object);
        }
        let (spec, written) = (&object["spec"], object["spec"]["context"].clone());
        if let Some((context, version)) = spec["context"].as_str().zip(spec["version"].as_str()) {
            object["spec"]["context"] = context.replace("$version", version).into();
        }
        object["spec"]
            .as_object_mut()
            .filter(|_| collection.kind == SECRET)
            .map(|it| it.remove("value"));
        let fits = |(field, wanted): (&String, &String)| match field.as_str() {
            "status" => object["status"]["state"] == *wanted,
            "vhost" | "displayName" | "version" => object["spec"][field] == *wanted,
            "context" => object["spec"][field] == *wanted || written == *wanted,
            _ => true,
        };
        objects.extend(filters.iter().filter(|(_, it)| !it.is_empty()).all(fits).then_some(object));
    }
    ok(json!({ "status": "success", "count": objects.len(), collection.list: objects }))
}

pub(super) async fn read(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Path((path, name)): Named,
) -> Reply {
    let collection = Collection::to_read(&path, &caller)?;
    let (records, id) = (service.ledger.read().await, collection.id(&name));
    let object =
        records.get(&id).map(|it| service.present(&id, it)).or_else(|| built_in(collection, &name));
    let mut object = object.ok_or_else(|| collection.missing(&name))?;
    if caller.require(collection.writers).is_err() {
        credentials::hide_parameters(&mut object);
    }
    ok(object)
}

pub(super) async fn create(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Path(path): Path<String>,
    Document(body): Document,
) -> Reply {
    let collection = Collection::to_write(&path, &caller)?;
    let (id, body) = identify(collection, body)?;
    let write = service.ledger.begin().await?;
    if write.records.contains_key(&id) || built_in(collection, &id.1).is_some() {
        return Err(Failure::conflict(format!("{} {} exists already", collection.spelt(), id.1)));
    }
    let now = Timestamp::now();
    let stored = service
        .store(
            write,
            id,
            Record {
                body,
                created: now,
                updated: now,
                generation: 1,
                developer: caller.as_developer(),
            },
        )
        .await?;
    Ok((StatusCode::CREATED, Json(stored)))
}

pub(super) async fn replace(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Path((path, name)): Named,
    Document(body): Document,
) -> Reply {
    let collection = Collection::to_write(&path, &caller)?;
    let (id, mut body) = identify(collection, body)?;
    let write = service.ledger.begin().await?;
    let before = existing(&write.records, collection, &name)?;
    if id.1 != name {
        return Err(Failure::invalid([format!("metadata.name: must be {name:?}, as in the path")]));
    }
    credentials::keep(&mut body, &before, &caller)?;
    let (updated, developer) = (Timestamp::now(), caller.as_developer());
    let record = Record { body, updated, generation: before.generation + 1, developer, ..before };
    ok(service.store(write, id, record).await?)
}

pub(super) async fn delete(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Path((path, name)): Named,
) -> Reply {
    let collection = Collection::to_write(&path, &caller)?;
    let (write, id) = (service.ledger.begin().await?, collection.id(&name));
    existing(&write.records, collection, &name)?;
    let users = [
        (TEMPLATE, "LlmProvider", "/spec/template"),
        ("LlmProvider", "LlmProxy", "/spec/provider/id"),
    ];
    for (_, kind, field) in users.into_iter().filter(|(used, ..)| *used == collection.kind) {
        if let Some(((_, user), _)) = starting(&write.records, kind, "")
            .find(|(_, it)| it.body.pointer(field).is_some_and(|it| *it == name))
        {
            return Err(Failure::conflict(format!("{kind} {user} uses it")));
        }
    }
    let gone = api_keys::of(&write.records, &id)
        .into_iter()
        .map(|(id, _)| id)
        .chain([id])
        .map(|id| (id, None))
        .collect();
    write.commit(gone).await?;
    ok(
        json!({ "status": "success", "message": format!("{} {name} is deleted", collection.spelt()), "id": name }),
    )
}

fn existing(records: &Records, collection: &Collection, name: &str) -> Result<Record, Failure> {
    match records.get(&collection.id(name)) {
        Some(record) => Ok(Record::clone(record)),
        None if built_in(collection, name).is_some() => {
            Err(Failure::conflict(format!("{name} is built in, and cannot be changed")))
        }
        None => Err(collection.missing(name)),
    }
}

fn built_in(collection: &Collection, name: &str) -> Option<Value> {
    (collection.kind == TEMPLATE && BUILT_IN_TEMPLATES.contains(&name)).then(|| {
        json!({
            "apiVersion": format!("{WSO2_GROUP}/v1"),
            "kind": TEMPLATE,
            "metadata": { "name": name },
            "spec": { "displayName": name, "managedBy": "chancery" },
            "status": { "id": name, "state": "deployed" },
        })
    })
}

/// Completes a manifest for `collection`, and says which record it is.
fn identify(collection: &Collection, mut body: Value) -> Result<(Id, Value), Failure> {
    let invalid = |error: String| Err(Failure::invalid([error]));
    if let Some(fields) = body.as_object_mut() {
        fields.remove("status");
        fields.entry("apiVersion").or_insert(format!("{WSO2_GROUP}/v1").into());
        fields.entry("kind").or_insert(collection.spelt().into());
    }
    // The core group has a Secret too.
    let is_ours = body["apiVersion"]
        .as_str()
        .is_some_and(|it| it.starts_with(WSO2_GROUP) || it.starts_with("chancery.dev/"));
    match body["metadata"]["name"].as_str() {
        _ if body["kind"] != collection.kind && body["kind"] != collection.spelt() => {
            invalid(format!("kind: must be {}", collection.spelt()))
        }
        _ if !is_ours => {
            invalid(format!("apiVersion: must be {WSO2_GROUP}/v1 or chancery.dev/v1alpha1"))
        }
        _ if body["metadata"]["namespace"]
            .as_str()
            .is_some_and(|it| !["", "default"].contains(&it)) =>
        {
            invalid("metadata.namespace: must be default".into())
        }
        None => invalid("metadata.name: is required".into()),
        Some(name) => Ok((collection.id(name), body)),
    }
}

impl Service {
    /// Stores a record if all of it would be served. Returns it as it is then shown.
    async fn store(&self, write: Write<'_>, id: Id, record: Record) -> Result<Value, Failure> {
        let entry = match self.ledger.entry(&id, &record) {
            (Some(entry), None) => entry,
            (_, invalid) => return Err(Failure::invalid(invalid.map(|it| it.to_string()))),
        };
        let title = |it: &Record| {
            (it.body["spec"]["displayName"].clone(), it.body["spec"]["version"].clone())
        };
        let twin = starting(&write.records, &id.0, "")
            .find(|(other, it)| **other != id && title(it) == title(&record));
        if let Some(((kind, name), _)) = twin.filter(|_| id.0 != SECRET) {
            return Err(Failure::conflict(format!(
                "{kind} {name} has the same displayName and version"
            )));
        }

        let key = entry.key.clone();
        let rehearsal = self.ledger.feed.ask(|caller| Question::Rehearse(entry, caller)).await;
        let Rehearsal { reports, holder } =
            rehearsal.ok_or_else(|| Failure::unavailable("it is shutting down"))?;
        if let Some(holder) = holder.filter(|it| !it.is_posted) {
            return Err(Failure::conflict(format!("{} defines {key} already", holder.origin)));
        }
        let mut errors = Vec::new();
        for (of, report) in &reports {
            for condition in
                report.status.subjects().flat_map(|(_, all)| all).filter(|it| it.is_failure())
            {
                if condition.kind == CONFLICTED
                    && (*of == key || condition.message.contains(&format!("{key} ")))
                {
                    return Err(Failure::conflict(format!(
                        "{of} would lose requests: {}",
                        condition.message
                    )));
                }
                errors.extend(
                    split(&condition.message)
                        .filter(|it| *of == key && !errors.contains(it))
                        .collect::<Vec<_>>(),
                );
            }
        }
        if !errors.is_empty() {
            return Err(Failure::invalid(errors));
        }
        write.commit(vec![(id.clone(), Some(record.clone()))]).await?;
        let mut shown = self.present(&id, &record);
        shown["spec"].as_object_mut().filter(|_| id.0 == SECRET).map(|it| it.remove("value"));
        Ok(shown)
    }

    /// An object as it was sent, without its credentials, and with its status.
    fn present(&self, id: &Id, record: &Record) -> Value {
        let mut object = record.body.clone();
        credentials::hide_write_only(&mut object);
        let row = self
            .ledger
            .key(id)
            .and_then(|key| self.outcome.borrow().as_ref()?.rows.get(&key).cloned());
        let row = row.filter(|it| {
            it.entry.is_posted
                && (it.entry.created, it.entry.generation)
                    == (Some(record.created), record.generation)
        });
        let conditions: Vec<&Condition> =
            row.iter().flat_map(|it| it.status.subjects()).flat_map(|(_, all)| all).collect();
        let programmed: Vec<_> = conditions.iter().filter(|it| it.kind == PROGRAMMED).collect();
        let state = match () {
            () if conditions.iter().any(|it| it.is_failure() && it.reason != PENDING) => "failed",
            () if [SECRET, TEMPLATE].contains(&id.0.as_str()) => "deployed",
            () if row.is_none() || programmed.iter().any(|it| it.status != Truth::True) => {
                "pending"
            }
            () if programmed.is_empty() => "undeployed",
            () => "deployed",
        };
        let mut status = row.as_ref().map_or(json!({}), |it| json!(it.status));
        let fields = [
            ("id", json!(id.1)),
            ("state", state.into()),
            ("createdAt", json!(record.created)),
            ("updatedAt", json!(record.updated)),
            ("deployedAt", json!((state == "deployed").then_some(record.updated))),
            ("warnings", json!(row.as_ref().map(|it| &it.notes).filter(|it| !it.is_empty()))),
        ];
        fields
            .into_iter()
            .filter(|(_, it)| !it.is_null())
            .for_each(|(field, value)| status[field] = value);
        object["status"] = status;
        object
    }
}

/// The errors in a condition's message, each of which starts with its field.
fn split(message: &str) -> impl Iterator<Item = String> {
    let parts = message.split("; spec").enumerate();
    parts.map(|(index, part)| if index == 0 { part.into() } else { format!("spec{part}") })
}
