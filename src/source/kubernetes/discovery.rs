//! Discovers which of Chancery's kinds the cluster serves, and keeps a watch running for each.
//!
//! [`run`] watches the CRDs, so kinds can be installed, upgraded or removed while Chancery runs. A
//! [`ServedKind`] describes the API version in which one kind is watched.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, PartialObjectMeta},
};
use serde::Deserialize;
use tokio::task::JoinHandle;

use super::{
    cache::ObjectCache,
    status_schema::StatusSchema,
    watch,
    watch::{Watch, WatchEvent},
};
use crate::resource::{
    Entry, Kind, KnownKind, Name, OUR_GROUPS, Resource, Role, StatusShape, chancery, gateway_api,
    gateway_api::{Gateway, XBackend},
    kubernetes::{BUILT_IN_GROUPS, Pod},
    observed::GatewayApiReleases,
};

/// The resource name of CRDs. It is also the name of their watch in the sync tracker.
pub(crate) const CRD_RESOURCE: &str = "customresourcedefinitions";
/// The annotation that says which Gateway API release a CRD comes from.
const BUNDLE_VERSION_ANNOTATION: &str = "gateway.networking.k8s.io/bundle-version";
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// How the cluster serves one of the kinds that Chancery reads.
#[derive(PartialEq)]
pub(crate) struct ServedKind {
    pub kind: Kind,
    pub version: &'static str,
    /// The generation of the kind's CRD. After a schema change, an existing watch omits the new
    /// fields for a few seconds, so each new generation restarts the watch with a new list.
    pub generation: Option<i64>,
    pub resource: ApiResource,
    /// The schema of the kind's status, or `None` if Chancery does not write its status.
    pub status_schema: Option<StatusSchema>,
}

/// The fields of a CustomResourceDefinition that discovery uses.
#[derive(Deserialize)]
struct CrdSummary {
    metadata: CrdMetadata,
    spec: CrdSpec,
    #[serde(default)]
    status: serde_json::Value,
    /// The Gateway API release, from the CRD's `bundle-version` annotation.
    #[serde(skip)]
    release: Option<String>,
}

#[derive(Deserialize)]
struct CrdMetadata {
    generation: Option<i64>,
}

#[derive(Deserialize)]
struct CrdSpec {
    group: String,
    names: CrdNames,
    versions: Vec<CrdVersion>,
}

#[derive(Deserialize)]
struct CrdNames {
    kind: String,
    plural: String,
}

#[derive(Deserialize)]
struct CrdVersion {
    name: String,
    served: bool,
    storage: bool,
    #[serde(default)]
    subresources: serde_json::Value,
    #[serde(default)]
    schema: CrdSchema,
}

#[derive(Default, Deserialize)]
struct CrdSchema {
    #[serde(rename = "openAPIV3Schema")]
    root: RootSchema,
}

#[derive(Default, Deserialize)]
struct RootSchema {
    #[serde(default)]
    properties: RootProperties,
}

#[derive(Default, Deserialize)]
struct RootProperties {
    status: Option<StatusSchema>,
}

struct Discovery {
    client: Client,
    objects: Arc<ObjectCache>,
    crds: BTreeMap<String, CrdSummary>,
    built_in: Vec<Arc<ServedKind>>,
    watches: HashMap<Kind, WatchTask>,
}

/// The task that watches one kind. Dropping this stops the task.
struct WatchTask(Arc<ServedKind>, JoinHandle<()>);

impl Drop for WatchTask {
    fn drop(&mut self) {
        self.1.abort();
    }
}

type PartialCrd = PartialObjectMeta<CustomResourceDefinition>;

/// Watches the CRDs, and starts and stops the watches of the kinds they define. It never returns.
pub(crate) async fn run(client: Client, objects: Arc<ObjectCache>) {
    let sync = objects.sync.clone();
    let mut watch =
        Watch::new(CRD_RESOURCE, &sync, Api::<PartialCrd>::all(client.clone()), watch::config());
    let mut this = Discovery {
        client,
        objects,
        crds: BTreeMap::new(),
        built_in: Vec::new(),
        watches: HashMap::new(),
    };
    loop {
        let (changed, is_full_list) = match watch
            .next(|crd| (crd.name_any(), crd.annotations().get(BUNDLE_VERSION_ANNOTATION).cloned()))
            .await
        {
            WatchEvent::Listed(all) => (all, true),
            WatchEvent::Changed(one) | WatchEvent::Deleted(one) => (vec![one], false),
        };
        while let Err(error) = this.refresh_crds(&changed, is_full_list).await {
            sync.set_error(
                CRD_RESOURCE,
                Some(format!("cannot be read: {}", super::error_detail(&error))),
            );
            tokio::time::sleep(RETRY_DELAY).await;
        }
        sync.set_error(CRD_RESOURCE, None);
        this.update_watches().await;
        sync.finish_list(CRD_RESOURCE);
    }
}

impl Discovery {
    /// Fetches the relevant CRDs among `changed`, which holds the name and the Gateway API release
    /// of each. After a full list, this also drops deleted CRDs and rediscovers the built-in kinds.
    async fn refresh_crds(
        &mut self,
        changed: &[(String, Option<String>)],
        is_full_list: bool,
    ) -> kube::Result<()> {
        if is_full_list {
            self.built_in = self.find_built_in().await?;
        }
        let gone =
            self.crds.keys().filter(|name| is_full_list && changed.iter().all(|it| it.0 != **name));
        let gone: Vec<_> = gone.map(|name| (name.clone(), None)).collect();
        for (name, release) in changed.iter().chain(&gone) {
            let group = name.split_once('.').map_or("", |(_, group)| group);
            let stem = |kind: Kind| kind.name[..kind.name.len() - 1].to_lowercase();
            let may_be = |kind: Kind| kind.group == group && name.starts_with(&stem(kind));
            if !OUR_GROUPS.contains(&group)
                && !self.objects.catalog.kinds().any(|it| may_be(it.kind))
            {
                continue;
            }
            let request =
                http::Request::get(format!("/apis/apiextensions.k8s.io/v1/{CRD_RESOURCE}/{name}"));
            match self
                .client
                .request::<CrdSummary>(request.body(Vec::new()).map_err(kube::Error::HttpError)?)
                .await
            {
                Ok(found) if found.is_established() => {
                    self.objects.sync.set_warning(name, self.unsupported_kind_warning(&found));
                    self.crds
                        .insert(name.clone(), CrdSummary { release: release.clone(), ..found });
                }
                Err(error) if !matches!(&error, kube::Error::Api(it) if it.is_not_found()) => {
                    return Err(error);
                }
                _ => {
                    self.objects.sync.set_warning(name, None);
                    self.crds.remove(name);
                }
            }
        }
        Ok(())
    }

    async fn find_built_in(&self) -> kube::Result<Vec<Arc<ServedKind>>> {
        let mut found = Vec::new();
        for &KnownKind { kind, versions, .. } in
            self.objects.catalog.kinds().filter(|it| BUILT_IN_GROUPS.contains(&it.kind.group))
        {
            for &version in versions {
                let listed = match kind.group {
                    "" => self.client.list_core_api_resources(version).await,
                    group => {
                        self.client.list_api_group_resources(&format!("{group}/{version}")).await
                    }
                };
                let listed = match listed {
                    Err(kube::Error::Api(status)) if status.code == 404 => continue,
                    other => other?.resources,
                };
                if let Some(it) =
                    listed.iter().find(|it| it.kind == kind.name && !it.name.contains('/'))
                {
                    let resource = watch::resource(kind.group, version, kind.name, &it.name);
                    found.push(Arc::new(ServedKind {
                        kind,
                        version,
                        generation: None,
                        resource,
                        status_schema: None,
                    }));
                    break;
                }
            }
        }
        Ok(found)
    }

    /// Picks the first of Chancery's versions of a kind that the CRD serves. Returns `None` if
    /// Chancery does not read the kind in any served version.
    fn served(&self, definition: &CrdSummary) -> Option<ServedKind> {
        let CrdSpec { group, names, versions } = &definition.spec;
        let KnownKind { kind, versions: ours, descriptor, .. } =
            *self.objects.catalog.find(group, &names.kind)?;
        let theirs = |name: &str| versions.iter().find(|it| it.served && it.name == name);
        let (version, theirs) = ours.iter().find_map(|&name| Some((name, theirs(name)?)))?;
        let is_writable =
            !theirs.subresources["status"].is_null() && descriptor.status != StatusShape::Unwritten;
        let status_schema = theirs.schema.root.properties.status.clone().filter(|_| is_writable);
        Some(ServedKind {
            kind,
            version,
            generation: definition.metadata.generation,
            resource: watch::resource(group, version, kind.name, &names.plural),
            status_schema,
        })
    }

    /// The warning for a CRD that is in one of Chancery's API groups, but that Chancery cannot
    /// read.
    fn unsupported_kind_warning(&self, definition: &CrdSummary) -> Option<String> {
        let (group, kind) = (definition.spec.group.as_str(), &definition.spec.names.kind);
        // XMesh configures a service mesh, so a gateway is expected to ignore it.
        (OUR_GROUPS.contains(&group) && kind != "XMesh" && self.served(definition).is_none())
            .then(|| format!("the kind {kind} is not supported in any version that its CRD serves, so its objects have no effect"))
    }

    /// For a guard kind that is not served, the reason why guards of that kind may nevertheless
    /// exist or have existed. Returns `None` if there is no such reason.
    fn unreadable_guard_reason(&self, known: &KnownKind) -> Option<&'static str> {
        let mut definitions = self.crds.values().map(|it| &it.spec);
        match definitions.clone().find(|it| known.kind.is(&it.group, &it.names.kind)) {
            Some(spec) => (spec.versions.iter())
                .any(|it| it.storage && known.versions.contains(&it.name.as_str()))
                .then_some("its CRD does not serve the version that its objects are stored in"),
            None => (known.kind.group == chancery::GROUP
                && definitions.any(|it| it.group == chancery::GROUP))
            .then_some("its CRD is missing, although Chancery's other CRDs are installed"),
        }
    }

    /// Blocks startup while a guard kind cannot be read, because an earlier process may have been
    /// enforcing guards of that kind.
    fn block_startup_on_unreadable_guards(&self, wanted: &HashMap<Kind, Arc<ServedKind>>) {
        let (catalog, sync) = (&self.objects.catalog, &self.objects.sync);
        for known in catalog.kinds().filter(|it| it.descriptor.role == Role::Guard) {
            let cause =
                self.unreadable_guard_reason(known).filter(|_| !wanted.contains_key(&known.kind));
            sync.set_error(known.kind.name, cause.map(|it| format!("cannot be read: {it}")));
            match cause {
                Some(_) => sync.require_list(known.kind.name),
                None => sync.finish_list(known.kind.name),
            }
        }
    }

    /// Starts and stops watches, to match what is served.
    async fn update_watches(&mut self) {
        let of_crds = self.crds.values().filter_map(|it| self.served(it)).map(Arc::new);
        let mut wanted: HashMap<_, _> =
            of_crds.chain(self.built_in.iter().cloned()).map(|it| (it.kind, it)).collect();
        // Watching Pods is expensive, and only an XBackend can select them.
        if !wanted.contains_key(&XBackend::KIND) {
            wanted.remove(&Pod::KIND);
        }
        let missing = (!wanted.contains_key(&Gateway::KIND))
            .then(|| "the Gateway API CRDs are not installed".into());
        self.objects.sync.set_warning(gateway_api::GROUP, missing);

        let outdated: Vec<_> =
            self.watches.extract_if(|kind, it| wanted.get(kind) != Some(&it.0)).collect();
        for (kind, mut running) in outdated {
            running.1.abort();
            let _cancelled = (&mut running.1).await;
            // If the kind is still served, its objects stay until the new watch's list replaces
            // them.
            if !wanted.contains_key(&kind) {
                self.objects.remove_kind(&running.0);
            }
        }
        for (&kind, served) in &wanted {
            self.watches.entry(kind).or_insert_with(|| {
                self.objects.sync.require_list(&served.name());
                WatchTask(
                    served.clone(),
                    tokio::spawn(
                        self.objects.clone().watch_kind(self.client.clone(), served.clone()),
                    ),
                )
            });
        }

        self.block_startup_on_unreadable_guards(&wanted);

        let gateway_api_crds = self.crds.values().filter(|it| it.spec.group == gateway_api::GROUP);
        let releases = GatewayApiReleases(
            gateway_api_crds.map(|it| it.release.clone().unwrap_or("unknown".into())).collect(),
        );
        let entry = Entry::observed(&Name::default(), &Name::default(), releases);
        self.objects.sync.send([(entry.key.clone(), Some(entry))].into());
    }
}

impl CrdSummary {
    fn is_established(&self) -> bool {
        let mut conditions = self.status["conditions"].as_array().into_iter().flatten();
        conditions.any(|it| it["type"] == "Established" && it["status"] == "True")
    }
}

impl ServedKind {
    /// The resource name as `kubectl` accepts it, such as `httproutes.gateway.networking.k8s.io`.
    pub fn name(&self) -> String {
        format!("{}.{}", self.resource.plural, self.kind.group).trim_end_matches('.').into()
    }
}
