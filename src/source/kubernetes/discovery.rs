//! Finds out which of our kinds the cluster has, in which version, and keeps a watch on each.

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
    cache::Objects,
    status_schema::Shape,
    watch,
    watch::{News, Watch},
};
use crate::resource::{
    Entry, Kind, KnownKind, Name, OUR_GROUPS, Resource, Role, StatusShape, chancery, gateway_api,
    gateway_api::{Gateway, XBackend},
    kubernetes::{BUILT_IN_GROUPS, Pod},
    observed::Releases,
};

pub(crate) const NAME: &str = "customresourcedefinitions";
const RELEASE: &str = "gateway.networking.k8s.io/bundle-version";
const RETRY: Duration = Duration::from_secs(1);

/// How a cluster serves one of our kinds.
#[derive(PartialEq)]
pub(crate) struct Served {
    pub kind: Kind,
    pub version: &'static str,
    /// That of its CRD. A watch from before a new schema goes on without the new fields for a few
    /// seconds, so each generation is listed anew.
    pub generation: Option<i64>,
    pub resource: ApiResource,
    /// Unset if its status is not ours to write.
    pub status: Option<Shape>,
}

/// What we need of a CRD.
#[derive(Deserialize)]
struct Definition {
    metadata: DefinitionMetadata,
    spec: DefinitionSpec,
    #[serde(default)]
    status: serde_json::Value,
    #[serde(skip)]
    release: Option<String>,
}

#[derive(Deserialize)]
struct DefinitionMetadata {
    generation: Option<i64>,
}

#[derive(Deserialize)]
struct DefinitionSpec {
    group: String,
    names: Names,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Names {
    kind: String,
    plural: String,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    served: bool,
    storage: bool,
    #[serde(default)]
    subresources: serde_json::Value,
    #[serde(default)]
    schema: Schema,
}

#[derive(Default, Deserialize)]
struct Schema {
    #[serde(rename = "openAPIV3Schema")]
    root: Root,
}

#[derive(Default, Deserialize)]
struct Root {
    #[serde(default)]
    properties: RootFields,
}

#[derive(Default, Deserialize)]
struct RootFields {
    status: Option<Shape>,
}

struct Discovery {
    client: Client,
    objects: Arc<Objects>,
    definitions: BTreeMap<String, Definition>,
    built_in: Vec<Arc<Served>>,
    running: HashMap<Kind, Running>,
}

struct Running(Arc<Served>, JoinHandle<()>);

impl Drop for Running {
    fn drop(&mut self) {
        self.1.abort();
    }
}

type Crd = PartialObjectMeta<CustomResourceDefinition>;

pub(crate) async fn run(client: Client, objects: Arc<Objects>) {
    let roll = objects.roll.clone();
    let mut watch = Watch::new(NAME, &roll, Api::<Crd>::all(client.clone()), watch::config());
    let mut this = Discovery {
        client,
        objects,
        definitions: BTreeMap::new(),
        built_in: Vec::new(),
        running: HashMap::new(),
    };
    loop {
        let (changed, is_all) =
            match watch.next(|crd| (crd.name_any(), crd.annotations().get(RELEASE).cloned())).await
            {
                News::Listed(all) => (all, true),
                News::Changed(one) | News::Deleted(one) => (vec![one], false),
            };
        while let Err(error) = this.learn(&changed, is_all).await {
            roll.complain(NAME, Some(format!("cannot be read: {}", super::words(&error))));
            tokio::time::sleep(RETRY).await;
        }
        roll.complain(NAME, None);
        this.follow().await;
        roll.listed(NAME);
    }
}

impl Discovery {
    async fn learn(
        &mut self,
        changed: &[(String, Option<String>)],
        is_all: bool,
    ) -> kube::Result<()> {
        if is_all {
            self.built_in = self.find_built_in().await?;
        }
        let gone = self
            .definitions
            .keys()
            .filter(|name| is_all && changed.iter().all(|it| it.0 != **name));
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
                http::Request::get(format!("/apis/apiextensions.k8s.io/v1/{NAME}/{name}"));
            match self
                .client
                .request::<Definition>(request.body(Vec::new()).map_err(kube::Error::HttpError)?)
                .await
            {
                Ok(found) if found.is_established() => {
                    self.objects.roll.warn(name, self.objection(&found));
                    self.definitions
                        .insert(name.clone(), Definition { release: release.clone(), ..found });
                }
                Err(error) if !matches!(&error, kube::Error::Api(it) if it.is_not_found()) => {
                    return Err(error);
                }
                _ => {
                    self.objects.roll.warn(name, None);
                    self.definitions.remove(name);
                }
            }
        }
        Ok(())
    }

    async fn find_built_in(&self) -> kube::Result<Vec<Arc<Served>>> {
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
                    found.push(Arc::new(Served {
                        kind,
                        version,
                        generation: None,
                        resource,
                        status: None,
                    }));
                    break;
                }
            }
        }
        Ok(found)
    }

    fn served(&self, definition: &Definition) -> Option<Served> {
        let DefinitionSpec { group, names, versions } = &definition.spec;
        let KnownKind { kind, versions: ours, descriptor, .. } =
            *self.objects.catalog.find(group, &names.kind)?;
        let theirs = |name: &str| versions.iter().find(|it| it.served && it.name == name);
        let (version, theirs) = ours.iter().find_map(|&name| Some((name, theirs(name)?)))?;
        let is_writable =
            !theirs.subresources["status"].is_null() && descriptor.status != StatusShape::Unwritten;
        let status = theirs.schema.root.properties.status.clone().filter(|_| is_writable);
        Some(Served {
            kind,
            version,
            generation: definition.metadata.generation,
            resource: watch::resource(group, version, kind.name, &names.plural),
            status,
        })
    }

    fn objection(&self, definition: &Definition) -> Option<String> {
        let (group, kind) = (definition.spec.group.as_str(), &definition.spec.names.kind);
        // A mesh is no gateway's business.
        (OUR_GROUPS.contains(&group) && kind != "XMesh" && self.served(definition).is_none())
            .then(|| format!("the kind {kind} is not supported in any version that is served, and its objects have no effect"))
    }

    /// Why the guards of a kind that is not served may exist, or have existed, all the same.
    fn why_missed(&self, known: &KnownKind) -> Option<&'static str> {
        let mut definitions = self.definitions.values().map(|it| &it.spec);
        match definitions.clone().find(|it| known.kind.is(&it.group, &it.names.kind)) {
            Some(spec) => (spec.versions.iter())
                .any(|it| it.storage && known.versions.contains(&it.name.as_str()))
                .then_some("its CRD does not serve the version that its objects are stored in"),
            None => (known.kind.group == chancery::GROUP
                && definitions.any(|it| it.group == chancery::GROUP))
            .then_some("its CRD is missing, although Chancery's others are installed"),
        }
    }

    /// Keeps the start waiting while guards are missed, which an earlier process may have had.
    fn await_guards(&self, wanted: &HashMap<Kind, Arc<Served>>) {
        let (catalog, roll) = (&self.objects.catalog, &self.objects.roll);
        for known in catalog.kinds().filter(|it| it.descriptor.role == Role::Guard) {
            let cause = self.why_missed(known).filter(|_| !wanted.contains_key(&known.kind));
            roll.complain(known.kind.name, cause.map(|it| format!("cannot be read: {it}")));
            match cause {
                Some(_) => roll.expect(known.kind.name),
                None => roll.listed(known.kind.name),
            }
        }
    }

    /// Starts and stops watches, to match what is served.
    async fn follow(&mut self) {
        let of_crds = self.definitions.values().filter_map(|it| self.served(it)).map(Arc::new);
        let mut wanted: HashMap<_, _> =
            of_crds.chain(self.built_in.iter().cloned()).map(|it| (it.kind, it)).collect();
        // Pods are many, and only an XBackend selects them.
        if !wanted.contains_key(&XBackend::KIND) {
            wanted.remove(&Pod::KIND);
        }
        let missing = (!wanted.contains_key(&Gateway::KIND))
            .then(|| "the Gateway API CRDs are not installed".into());
        self.objects.roll.warn(gateway_api::GROUP, missing);

        let outdated: Vec<_> =
            self.running.extract_if(|kind, it| wanted.get(kind) != Some(&it.0)).collect();
        for (kind, mut running) in outdated {
            running.1.abort();
            let _cancelled = (&mut running.1).await;
            // In another version they are the same objects, and its list takes their place.
            if !wanted.contains_key(&kind) {
                self.objects.abandon(&running.0);
            }
        }
        for (&kind, served) in &wanted {
            self.running.entry(kind).or_insert_with(|| {
                self.objects.roll.expect(&served.name());
                Running(
                    served.clone(),
                    tokio::spawn(self.objects.clone().follow(self.client.clone(), served.clone())),
                )
            });
        }

        self.await_guards(&wanted);

        let official = self.definitions.values().filter(|it| it.spec.group == gateway_api::GROUP);
        let releases =
            Releases(official.map(|it| it.release.clone().unwrap_or("unknown".into())).collect());
        let entry = Entry::observed(&Name::default(), &Name::default(), releases);
        self.objects.roll.add([(entry.key.clone(), Some(entry))].into());
    }
}

impl Definition {
    fn is_established(&self) -> bool {
        let mut conditions = self.status["conditions"].as_array().into_iter().flatten();
        conditions.any(|it| it["type"] == "Established" && it["status"] == "True")
    }
}

impl Served {
    /// As `kubectl` takes it.
    pub fn name(&self) -> String {
        format!("{}.{}", self.resource.plural, self.kind.group).trim_end_matches('.').into()
    }
}
