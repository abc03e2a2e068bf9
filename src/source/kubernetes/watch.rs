//! One watch, and the objects that it yields.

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

use super::sync::Roll;
use crate::resource::{Kind, Name, Role};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A watch that has not failed for this long starts over with the first pause.
const STABLE_AFTER: Duration = Duration::from_secs(10);
/// A watch is renewed this often, which also ends one whose connection has died in silence.
const RENEWAL_SECONDS: u32 = 60;

/// An object of any kind. Its content stays text, so that no content can fail a whole list.
#[derive(Clone, Deserialize)]
#[serde(try_from = "BTreeMap<String, Box<RawValue>>")]
pub(crate) struct Seen {
    /// Only what the watcher itself needs.
    position: Box<ObjectMeta>,
    pub metadata: Metadata,
    pub fields: BTreeMap<String, Box<RawValue>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub namespace: Name,
    pub name: Name,
    pub uid: Name,
    pub resource_version: Version,
    pub generation: Option<i64>,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<Name, Name>,
    pub annotations: Option<Box<RawValue>>,
    pub owner_references: Option<Box<RawValue>>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
pub(crate) struct Version(pub Box<str>);

impl Version {
    /// The answer to our own write can overtake the events before it.
    pub fn is_before(&self, other: &Self) -> bool {
        matches!((self.0.parse::<u64>(), other.0.parse()), (Ok(this), Ok(other)) if this < other)
    }
}

impl TryFrom<BTreeMap<String, Box<RawValue>>> for Seen {
    type Error = serde_json::Error;

    fn try_from(mut fields: BTreeMap<String, Box<RawValue>>) -> serde_json::Result<Self> {
        let metadata: Metadata =
            serde_json::from_str(fields.remove("metadata").as_deref().map_or("{}", RawValue::get))?;
        let resource_version = Some(metadata.resource_version.0.to_string());
        Ok(Self {
            position: Box::new(ObjectMeta { resource_version, ..Default::default() }),
            metadata,
            fields,
        })
    }
}

impl Seen {
    /// A field as JSON; null if it is absent or too deeply nested.
    pub fn field(&self, name: &str) -> serde_json::Value {
        parse(self.fields.get(name).map(Box::as_ref))
    }
}

pub(crate) fn parse(text: Option<&RawValue>) -> serde_json::Value {
    text.and_then(|it| serde_json::from_str(it.get()).ok()).unwrap_or_default()
}

/// Leaves the content out, which may be a Secret's.
impl std::fmt::Debug for Seen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.metadata.namespace, self.metadata.name)
    }
}

impl Resource for Seen {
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
        &self.position
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.position
    }
}

pub(crate) fn resource(group: &str, version: &str, kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

/// The objects of a namespace; with `""`, of the whole cluster.
pub(crate) fn api(client: &Client, resource: &ApiResource, namespace: &str) -> Api<Seen> {
    match namespace {
        "" => Api::all_with(client.clone(), resource),
        _ => Api::namespaced_with(client.clone(), namespace, resource),
    }
}

/// It is no error if the object has gone already, or is another than `params` expect.
pub(crate) async fn delete(
    client: &Client,
    resource: &ApiResource,
    namespace: &str,
    name: &str,
    params: &kube::api::DeleteParams,
) -> kube::Result<()> {
    let request =
        kube::core::Request::new(Seen::url_path(resource, Some(namespace))).delete(name, params);
    match client.request_text(request.map_err(kube::Error::BuildRequest)?).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
        outcome => outcome.map(drop),
    }
}

/// What a watch tells. A list comes whole or not at all.
pub(crate) enum News<T> {
    Listed(Vec<T>),
    Changed(T),
    Deleted(T),
}

/// A watch that never ends, and says on the roll when it fails.
///
/// It lists again after a failure, since a watch that resumes does not say when it has caught up.
pub(crate) struct Watch<'r, K> {
    name: &'r str,
    roll: &'r Roll,
    api: Api<K>,
    config: watcher::Config,
    events: Pin<Box<dyn Stream<Item = watcher::Result<Event<K>>> + Send>>,
    /// Set if its objects go to the transformers.
    kind: Option<(Kind, Role)>,
    started: Instant,
    pause: Duration,
}

pub(crate) fn config() -> watcher::Config {
    watcher::Config::default().timeout(RENEWAL_SECONDS)
}

impl<'r, K> Watch<'r, K>
where
    K: Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    pub fn new(name: &'r str, roll: &'r Roll, api: Api<K>, config: watcher::Config) -> Self {
        Self {
            name,
            roll,
            events: Box::pin(watcher::watcher(api.clone(), config.clone())),
            api,
            config,
            kind: None,
            started: Instant::now(),
            pause: FIRST_PAUSE,
        }
    }

    /// Names its kind. Guards count as unread until the caller has passed on a list of them.
    pub fn of(self, kind: Kind, role: Role) -> Self {
        if role == Role::Guard {
            self.roll.fall_behind(self.name);
        }
        Self { kind: Some((kind, role)), ..self }
    }

    /// `reduce` cuts each object down as it arrives, so that a list is never held in full.
    pub async fn next<T>(&mut self, mut reduce: impl FnMut(K) -> T) -> News<T> {
        let mut listed = Vec::new();
        loop {
            match self.events.next().await.expect("a watcher never ends") {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => listed.push(reduce(object)),
                Ok(Event::InitDone) => {
                    self.roll.begin_list(self.name);
                    self.roll.complain(self.name, None);
                    return News::Listed(listed);
                }
                Ok(Event::Apply(object)) => return News::Changed(reduce(object)),
                Ok(Event::Delete(object)) => return News::Deleted(reduce(object)),
                // Its position is too old, and it lists again.
                Err(watcher::Error::WatchError(status)) if status.code == 410 => self.miss_events(),
                Err(error) => self.fail(&error).await,
            }
        }
    }

    /// Says that the watch has failed, pauses, and starts over.
    pub async fn fail(&mut self, error: &(dyn std::error::Error + Sync + 'static)) {
        self.miss_events();
        self.roll.complain(self.name, Some(format!("cannot be watched: {}", super::words(error))));
        self.events = Box::pin(watcher::watcher(self.api.clone(), self.config.clone()));
        if self.started.elapsed() > STABLE_AFTER {
            self.pause = FIRST_PAUSE;
        }
        tokio::time::sleep(self.pause).await;
        (self.started, self.pause) = (Instant::now(), (self.pause * 2).min(LONGEST_PAUSE));
    }

    fn miss_events(&self) {
        self.roll.fail(self.name, self.kind.map(|(kind, _)| kind));
        if matches!(self.kind, Some((_, Role::Guard))) {
            self.roll.fall_behind(self.name);
        }
    }
}
