//! A Kubernetes watch that restarts after failures, and the untyped objects that it yields.
//!
//! [`Watch`] wraps kube's watcher, turns its events into [`WatchEvent`]s, and reports failures to
//! the [`SyncTracker`]. A [`RawObject`] is an object of any kind, with only its metadata parsed.

use std::{borrow::Cow, collections::BTreeMap, pin::Pin, time::Duration};

use futures_util::{Stream, StreamExt};
use jiff::Timestamp;
use kube::{
    Api, Client, Resource,
    api::{ApiResource, GroupVersionKind, ObjectMeta},
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::sync::SyncTracker;
use crate::{
    backoff::Backoff,
    resource::{Kind, Name, Role},
};

const INITIAL_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(2);
/// After a watch has run this long without failing, its backoff is reset to [`INITIAL_BACKOFF`].
const BACKOFF_RESET_AFTER: Duration = Duration::from_secs(10);
/// The `timeoutSeconds` of each watch request. Renewing the request this often also replaces a
/// connection that has died silently.
const WATCH_TIMEOUT_SECONDS: u32 = 60;

/// An object of any kind. Its fields stay unparsed JSON, so that one malformed object cannot make a
/// whole list fail to parse.
#[derive(Clone, Deserialize)]
#[serde(try_from = "BTreeMap<String, Box<RawValue>>")]
pub(crate) struct RawObject {
    /// Holds only the `resourceVersion`, which is all that kube's watcher needs.
    watcher_meta: Box<ObjectMeta>,
    pub metadata: Metadata,
    /// The top-level fields other than `metadata`.
    pub fields: BTreeMap<String, Box<RawValue>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub namespace: Name,
    pub name: Name,
    pub uid: Name,
    pub resource_version: ResourceVersion,
    pub generation: Option<i64>,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<Name, Name>,
    pub annotations: Option<Box<RawValue>>,
    pub owner_references: Option<Box<RawValue>>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
pub(crate) struct ResourceVersion(pub Box<str>);

impl ResourceVersion {
    /// Whether this version is older than `other`, if both are numbers. This is needed because the
    /// response to our own write can arrive before the watch events for earlier versions.
    pub fn is_before(&self, other: &Self) -> bool {
        matches!((self.0.parse::<u64>(), other.0.parse()), (Ok(this), Ok(other)) if this < other)
    }
}

impl TryFrom<BTreeMap<String, Box<RawValue>>> for RawObject {
    type Error = serde_json::Error;

    fn try_from(mut fields: BTreeMap<String, Box<RawValue>>) -> serde_json::Result<Self> {
        let metadata: Metadata =
            serde_json::from_str(fields.remove("metadata").as_deref().map_or("{}", RawValue::get))?;
        let resource_version = Some(metadata.resource_version.0.to_string());
        Ok(Self {
            watcher_meta: Box::new(ObjectMeta { resource_version, ..Default::default() }),
            metadata,
            fields,
        })
    }
}

impl RawObject {
    /// A field as JSON; null if it is absent or too deeply nested.
    pub fn field(&self, name: &str) -> serde_json::Value {
        parse(self.fields.get(name).map(Box::as_ref))
    }
}

/// Parses raw JSON. Returns null if it is absent or too deeply nested.
pub(crate) fn parse(text: Option<&RawValue>) -> serde_json::Value {
    text.and_then(|it| serde_json::from_str(it.get()).ok()).unwrap_or_default()
}

/// Prints only the namespace and name, because the object may be a Secret.
impl std::fmt::Debug for RawObject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.metadata.namespace, self.metadata.name)
    }
}

impl Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.watcher_meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.watcher_meta
    }
}

pub(crate) fn resource(group: &str, version: &str, kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

/// A client for the objects in `namespace`, or in the whole cluster if `namespace` is empty.
pub(crate) fn api(client: &Client, resource: &ApiResource, namespace: &str) -> Api<RawObject> {
    match namespace {
        "" => Api::all_with(client.clone(), resource),
        _ => Api::namespaced_with(client.clone(), namespace, resource),
    }
}

/// Deletes an object. It is not an error if the object is already gone, or does not match the
/// preconditions in `params`.
pub(crate) async fn delete(
    client: &Client,
    resource: &ApiResource,
    namespace: &str,
    name: &str,
    params: &kube::api::DeleteParams,
) -> kube::Result<()> {
    let request = kube::core::Request::new(RawObject::url_path(resource, Some(namespace)))
        .delete(name, params);
    match client.request_text(request.map_err(kube::Error::BuildRequest)?).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
        outcome => outcome.map(drop),
    }
}

/// An event from a [`Watch`]. A list is delivered as one event, and only when it is complete.
pub(crate) enum WatchEvent<T> {
    Listed(Vec<T>),
    Changed(T),
    Deleted(T),
}

/// A watch that never ends, and reports its failures to the [`SyncTracker`].
///
/// After a failure it lists again instead of resuming, because a resumed watch does not signal when
/// it has caught up.
pub(crate) struct Watch<'r, K> {
    name: &'r str,
    sync: &'r SyncTracker,
    api: Api<K>,
    config: watcher::Config,
    events: Pin<Box<dyn Stream<Item = watcher::Result<Event<K>>> + Send>>,
    /// Set if the watched objects are input for the transformers.
    kind: Option<(Kind, Role)>,
    started: Instant,
    backoff: Backoff,
}

pub(crate) fn config() -> watcher::Config {
    watcher::Config::default().timeout(WATCH_TIMEOUT_SECONDS)
}

impl<'r, K> Watch<'r, K>
where
    K: Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    pub fn new(name: &'r str, sync: &'r SyncTracker, api: Api<K>, config: watcher::Config) -> Self {
        Self {
            name,
            sync,
            events: Box::pin(watcher::watcher(api.clone(), config.clone())),
            api,
            config,
            kind: None,
            started: Instant::now(),
            backoff: Backoff::new(INITIAL_BACKOFF, MAX_BACKOFF),
        }
    }

    /// Sets the kind that is watched. A guard kind counts as unread until the caller has sent its
    /// first list to the [`SyncTracker`].
    pub fn with_kind(self, kind: Kind, role: Role) -> Self {
        if role == Role::Guard {
            self.sync.mark_guards_unread(self.name);
        }
        Self { kind: Some((kind, role)), ..self }
    }

    /// Waits for the next event. `reduce` converts each object as it arrives, so that the full
    /// objects of a list are never all in memory.
    pub async fn next<T>(&mut self, mut reduce: impl FnMut(K) -> T) -> WatchEvent<T> {
        let mut listed = Vec::new();
        loop {
            match self.events.next().await.expect("a watcher never ends") {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => listed.push(reduce(object)),
                Ok(Event::InitDone) => {
                    self.sync.begin_list(self.name);
                    self.sync.set_error(self.name, None);
                    return WatchEvent::Listed(listed);
                }
                Ok(Event::Apply(object)) => return WatchEvent::Changed(reduce(object)),
                Ok(Event::Delete(object)) => return WatchEvent::Deleted(reduce(object)),
                // 410 Gone: the resourceVersion is too old. kube's watcher lists again by itself.
                Err(watcher::Error::WatchError(status)) if status.code == 410 => {
                    self.report_missed_events()
                }
                Err(error) => self.restart_after_error(&error).await,
            }
        }
    }

    /// Reports `error`, waits with exponential backoff, and restarts the watch with a new list.
    pub async fn restart_after_error(&mut self, error: &(dyn std::error::Error + Sync + 'static)) {
        self.report_missed_events();
        self.sync.set_error(
            self.name,
            Some(format!("cannot be watched: {}", super::error_detail(error))),
        );
        self.events = Box::pin(watcher::watcher(self.api.clone(), self.config.clone()));
        if self.started.elapsed() > BACKOFF_RESET_AFTER {
            self.backoff.reset();
        }
        tokio::time::sleep(self.backoff.next_delay()).await;
        self.started = Instant::now();
    }

    fn report_missed_events(&self) {
        self.sync.mark_failed(self.name, self.kind.map(|(kind, _)| kind));
        if matches!(self.kind, Some((_, Role::Guard))) {
            self.sync.mark_guards_unread(self.name);
        }
    }
}
