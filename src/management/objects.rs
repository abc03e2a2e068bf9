//! The handlers for `/COLLECTION` and `/COLLECTION/NAME`, which list, create, read, replace and
//! delete objects.
//!
//! Creating and replacing go through [`ServerState::validate_and_store`], which does a dry run and
//! stores the object only if all of it would be served.

use std::collections::HashMap;

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    ServerState,
    access::Caller,
    api_keys,
    collection::{Collection, SECRET, TEMPLATE},
    credentials,
    reply::{ErrorResponse, Reply, RequestBody, ok},
};
use crate::{
    resource::api::{BUILT_IN_TEMPLATES, WSO2_GROUP},
    source::{
        DryRunResult, SourceRequest,
        database::{
            cache::{Records, WriteTransaction, records_with_prefix},
            sql::{Record, RecordId},
        },
    },
    status::{CONFLICTED, Condition, ConditionStatus, PENDING, PROGRAMMED},
};

type ObjectPath = Path<(String, String)>;

pub(super) async fn list(
    State(service): State<ServerState>,
    Extension(caller): Extension<Caller>,
    Path(path): Path<String>,
    Query(filters): Query<HashMap<String, String>>,
) -> Reply {
    let collection = Collection::for_reading(&path, &caller)?;
    let records = service.cache.read().await;
    let built_in = BUILT_IN_TEMPLATES.iter().filter_map(|name| built_in(collection, name));
    let stored = records_with_prefix(&records, collection.kind, "")
        .map(|(id, record)| service.to_response_body(id, record));
    let mut objects = Vec::new();
    for mut object in built_in.chain(stored) {
        if caller.require_role(collection.writers).is_err() {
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
    ok(json!({ "status": "success", "count": objects.len(), collection.list_field: objects }))
}

pub(super) async fn read(
    State(service): State<ServerState>,
    Extension(caller): Extension<Caller>,
    Path((path, name)): ObjectPath,
) -> Reply {
    let collection = Collection::for_reading(&path, &caller)?;
    let (records, id) = (service.cache.read().await, collection.id(&name));
    let object = records
        .get(&id)
        .map(|it| service.to_response_body(&id, it))
        .or_else(|| built_in(collection, &name));
    let mut object = object.ok_or_else(|| collection.not_found(&name))?;
    if caller.require_role(collection.writers).is_err() {
        credentials::hide_parameters(&mut object);
    }
    ok(object)
}

pub(super) async fn create(
    State(service): State<ServerState>,
    Extension(caller): Extension<Caller>,
    Path(path): Path<String>,
    RequestBody(body): RequestBody,
) -> Reply {
    let collection = Collection::for_writing(&path, &caller)?;
    let (id, body) = normalize_manifest(collection, body)?;
    let write = service.cache.begin().await?;
    if write.records.contains_key(&id) || built_in(collection, &id.1).is_some() {
        return Err(ErrorResponse::conflict(format!(
            "{} {} already exists",
            collection.manifest_kind(),
            id.1
        )));
    }
    let now = Timestamp::now();
    let stored = service
        .validate_and_store(
            write,
            id,
            Record {
                body,
                created: now,
                updated: now,
                generation: 1,
                developer: caller.developer_name(),
            },
        )
        .await?;
    Ok((StatusCode::CREATED, Json(stored)))
}

pub(super) async fn replace(
    State(service): State<ServerState>,
    Extension(caller): Extension<Caller>,
    Path((path, name)): ObjectPath,
    RequestBody(body): RequestBody,
) -> Reply {
    let collection = Collection::for_writing(&path, &caller)?;
    let (id, mut body) = normalize_manifest(collection, body)?;
    let write = service.cache.begin().await?;
    let before = existing(&write.records, collection, &name)?;
    if id.1 != name {
        return Err(ErrorResponse::invalid([format!(
            "metadata.name: must be {name:?}, as in the path"
        )]));
    }
    credentials::carry_over(&mut body, &before, &caller)?;
    let (updated, developer) = (Timestamp::now(), caller.developer_name());
    let record = Record { body, updated, generation: before.generation + 1, developer, ..before };
    ok(service.validate_and_store(write, id, record).await?)
}

pub(super) async fn delete(
    State(service): State<ServerState>,
    Extension(caller): Extension<Caller>,
    Path((path, name)): ObjectPath,
) -> Reply {
    let collection = Collection::for_writing(&path, &caller)?;
    let (write, id) = (service.cache.begin().await?, collection.id(&name));
    existing(&write.records, collection, &name)?;
    let references = [
        (TEMPLATE, "LlmProvider", "/spec/template"),
        ("LlmProvider", "LlmProxy", "/spec/provider/id"),
    ];
    for (_, kind, field) in references.into_iter().filter(|(used, ..)| *used == collection.kind) {
        if let Some(((_, referrer), _)) = records_with_prefix(&write.records, kind, "")
            .find(|(_, it)| it.body.pointer(field).is_some_and(|it| *it == name))
        {
            return Err(ErrorResponse::conflict(format!(
                "{name} cannot be deleted, because {kind} {referrer} references it"
            )));
        }
    }
    let deletions = api_keys::records_for_api(&write.records, &id)
        .into_iter()
        .map(|(id, _)| id)
        .chain([id])
        .map(|id| (id, None))
        .collect();
    write.commit(deletions).await?;
    ok(
        json!({ "status": "success", "message": format!("{} {name} is deleted", collection.manifest_kind()), "id": name }),
    )
}

/// The stored record that a PUT or DELETE is for. Fails if the object is missing or built in.
fn existing(
    records: &Records,
    collection: &Collection,
    name: &str,
) -> Result<Record, ErrorResponse> {
    match records.get(&collection.id(name)) {
        Some(record) => Ok(Record::clone(record)),
        None if built_in(collection, name).is_some() => {
            Err(ErrorResponse::conflict(format!("{name} is built in, and cannot be changed")))
        }
        None => Err(collection.not_found(name)),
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

/// Fills in a manifest's `apiVersion` and `kind`, drops its `status`, and checks that it belongs in
/// `collection`. Returns the ID of its record and the completed manifest.
fn normalize_manifest(
    collection: &Collection,
    mut body: Value,
) -> Result<(RecordId, Value), ErrorResponse> {
    let invalid = |error: String| Err(ErrorResponse::invalid([error]));
    if let Some(fields) = body.as_object_mut() {
        fields.remove("status");
        fields.entry("apiVersion").or_insert(format!("{WSO2_GROUP}/v1").into());
        fields.entry("kind").or_insert(collection.manifest_kind().into());
    }
    // The kind alone is ambiguous, because the Kubernetes core group also has a Secret.
    let is_ours = body["apiVersion"]
        .as_str()
        .is_some_and(|it| it.starts_with(WSO2_GROUP) || it.starts_with("chancery.dev/"));
    match body["metadata"]["name"].as_str() {
        _ if body["kind"] != collection.kind && body["kind"] != collection.manifest_kind() => {
            invalid(format!("kind: must be {}", collection.manifest_kind()))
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

impl ServerState {
    /// Stores `record` if a dry run shows that all of it would be served. Returns the object for
    /// the response body.
    async fn validate_and_store(
        &self,
        write: WriteTransaction<'_>,
        id: RecordId,
        record: Record,
    ) -> Result<Value, ErrorResponse> {
        let entry = match self.cache.entry(&id, &record) {
            (Some(entry), None) => entry,
            (_, invalid) => return Err(ErrorResponse::invalid(invalid.map(|it| it.to_string()))),
        };
        let title = |it: &Record| {
            (it.body["spec"]["displayName"].clone(), it.body["spec"]["version"].clone())
        };
        let duplicate = records_with_prefix(&write.records, &id.0, "")
            .find(|(other, it)| **other != id && title(it) == title(&record));
        if let Some(((kind, name), _)) = duplicate.filter(|_| id.0 != SECRET) {
            return Err(ErrorResponse::conflict(format!(
                "{kind} {name} has the same displayName and version"
            )));
        }

        let key = entry.key.clone();
        let dry_run =
            self.cache.updates.request(|caller| SourceRequest::DryRun(entry, caller)).await;
        let DryRunResult { reports, existing } =
            dry_run.ok_or_else(|| ErrorResponse::unavailable("Chancery is shutting down"))?;
        if let Some(holder) = existing.filter(|it| !it.is_from_management_api) {
            return Err(ErrorResponse::conflict(format!(
                "{} already defines {key}",
                holder.origin
            )));
        }
        let mut errors = Vec::new();
        for (reported_key, report) in &reports {
            for condition in report
                .status
                .conditions_by_scope()
                .flat_map(|(_, all)| all)
                .filter(|it| it.is_failure())
            {
                if condition.kind == CONFLICTED
                    && (*reported_key == key || condition.message.contains(&format!("{key} ")))
                {
                    return Err(ErrorResponse::conflict(format!(
                        "{reported_key} would lose requests: {}",
                        condition.message
                    )));
                }
                errors.extend(
                    split_errors(&condition.message)
                        .filter(|it| *reported_key == key && !errors.contains(it))
                        .collect::<Vec<_>>(),
                );
            }
        }
        if !errors.is_empty() {
            return Err(ErrorResponse::invalid(errors));
        }
        write.commit(vec![(id.clone(), Some(record.clone()))]).await?;
        let mut shown = self.to_response_body(&id, &record);
        shown["spec"].as_object_mut().filter(|_| id.0 == SECRET).map(|it| it.remove("value"));
        Ok(shown)
    }

    /// The object as it was submitted, without its write-only credentials and with its status.
    fn to_response_body(&self, id: &RecordId, record: &Record) -> Value {
        let mut object = record.body.clone();
        credentials::hide_write_only(&mut object);
        let object_status = self
            .cache
            .key(id)
            .and_then(|key| self.desired_state.borrow().as_ref()?.statuses.get(&key).cloned());
        let object_status = object_status.filter(|it| {
            it.entry.is_from_management_api
                && (it.entry.created, it.entry.generation)
                    == (Some(record.created), record.generation)
        });
        let conditions: Vec<&Condition> = object_status
            .iter()
            .flat_map(|it| it.status.conditions_by_scope())
            .flat_map(|(_, all)| all)
            .collect();
        let programmed: Vec<_> = conditions.iter().filter(|it| it.kind == PROGRAMMED).collect();
        let state = match () {
            () if conditions.iter().any(|it| it.is_failure() && it.reason != PENDING) => "failed",
            () if [SECRET, TEMPLATE].contains(&id.0.as_str()) => "deployed",
            () if object_status.is_none()
                || programmed.iter().any(|it| it.status != ConditionStatus::True) =>
            {
                "pending"
            }
            () if programmed.is_empty() => "undeployed",
            () => "deployed",
        };
        let mut status = object_status.as_ref().map_or(json!({}), |it| json!(it.status));
        let fields = [
            ("id", json!(id.1)),
            ("state", state.into()),
            ("createdAt", json!(record.created)),
            ("updatedAt", json!(record.updated)),
            ("deployedAt", json!((state == "deployed").then_some(record.updated))),
            (
                "warnings",
                json!(object_status.as_ref().map(|it| &it.notes).filter(|it| !it.is_empty())),
            ),
        ];
        fields
            .into_iter()
            .filter(|(_, it)| !it.is_null())
            .for_each(|(field, value)| status[field] = value);
        object["status"] = status;
        object
    }
}

/// Splits a condition's message into its errors, each of which starts with a field path.
fn split_errors(message: &str) -> impl Iterator<Item = String> {
    let parts = message.split("; spec").enumerate();
    parts.map(|(index, part)| if index == 0 { part.into() } else { format!("spec{part}") })
}
