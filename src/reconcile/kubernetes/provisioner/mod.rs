//! Provisions the proxies of each fleet: a Secret, a ServiceAccount, a Deployment and Services.
//!
//! The [`Provisioner`] watches these objects, and reconciles a fleet whenever its objects or its
//! desired state change. [`manifests`] builds the desired objects, [`drift`] compares them with the
//! live ones, and [`apply`] writes the differences.

mod apply;
mod deployment;
mod drift;
mod manifests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard},
};

use futures_util::future::join_all;
use kube::api::ApiResource;
use tokio::sync::{Notify, watch::Receiver};

use super::{KubernetesController, ca::CertificateAuthority, work_queue::WorkQueue};
use crate::{
    names,
    reconcile::{DesiredResources, DesiredState, changed_keys},
    resource::{Entry, Key, Name, Resource, observed::ProxyService},
    source::kubernetes::{
        sync::SyncTracker,
        watch,
        watch::{RawObject, Watch, WatchEvent},
    },
    store::Batch,
};

/// The label with a hash of the controller name, so that two installations of Chancery do not touch
/// each other's objects.
const CONTROLLER_LABEL: &str = "chancery.dev/controller";
/// The label with the name that a fleet's objects share.
const PROXIES_LABEL: &str = "chancery.dev/proxies";

/// The name of the watch on each kind, in the order of [`ProvisionedKind::ALL`].
pub(super) const WATCH_NAMES: [&str; 4] =
    ["proxies' secrets", "proxies' serviceaccounts", "proxies' deployments", "proxies' services"];

/// The kinds of object that are created for a fleet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum ProvisionedKind {
    Secret,
    ServiceAccount,
    Deployment,
    Service,
}

impl ProvisionedKind {
    const ALL: [Self; 4] = [Self::Secret, Self::ServiceAccount, Self::Deployment, Self::Service];

    fn resource(self) -> ApiResource {
        match self {
            Self::Secret => watch::resource("", "v1", "Secret", "secrets"),
            Self::ServiceAccount => watch::resource("", "v1", "ServiceAccount", "serviceaccounts"),
            Self::Deployment => watch::resource("apps", "v1", "Deployment", "deployments"),
            Self::Service => watch::resource("", "v1", "Service", "services"),
        }
    }
}

/// Identifies a fleet by the namespace and the name of its objects.
type FleetId = (Name, Name);

pub(super) struct Provisioner {
    cluster: Arc<KubernetesController>,
    sync: Arc<SyncTracker>,
    ca: Receiver<Option<Arc<CertificateAuthority>>>,
    state: Mutex<State>,
    /// Notified when a watch has updated `state`.
    objects_changed: Notify,
}

#[derive(Default)]
struct State {
    /// The objects of each fleet that exist in the cluster.
    live: HashMap<FleetId, BTreeMap<(ProvisionedKind, Name), Arc<RawObject>>>,
    /// The fleets whose objects have changed since they were last queued for reconciling.
    changed_fleets: BTreeSet<FleetId>,
    /// The fleets for which a provisioning failure is currently reported.
    failed: BTreeSet<FleetId>,
    /// Increases with each deletion, and with each new list, which may imply deletions.
    removal_count: u64,
}

/// The fleet that a provisioned object belongs to. Most objects have the fleet's name, which ends
/// in a hash. An additional Service has that name followed by a second hash.
fn fleet_id_of(kind: ProvisionedKind, object: &RawObject) -> FleetId {
    fn stem(name: &str) -> Option<&str> {
        let is_hash = |it: &str| it.len() == 8 && it.bytes().all(|it| it.is_ascii_hexdigit());
        name.rsplit_once('-').filter(|(_, suffix)| is_hash(suffix)).map(|(stem, _)| stem)
    }
    let (name, label) = (&object.metadata.name, object.metadata.labels.get(PROXIES_LABEL));
    let fleet = stem(name)
        .filter(|it| kind == ProvisionedKind::Service && stem(it).is_some() && label != Some(name));
    (object.metadata.namespace.clone(), fleet.map_or(name.clone(), Name::from))
}

impl Provisioner {
    pub fn new(
        cluster: Arc<KubernetesController>,
        sync: Arc<SyncTracker>,
        ca: Receiver<Option<Arc<CertificateAuthority>>>,
    ) -> Self {
        Self { cluster, sync, ca, state: Mutex::default(), objects_changed: Notify::new() }
    }

    /// Watches the provisioned objects. Every replica does this, because Service addresses are part
    /// of a Gateway's status.
    pub async fn watch_all(self: Arc<Self>) {
        join_all(ProvisionedKind::ALL.map(|kind| self.watch_kind(kind))).await;
    }

    async fn watch_kind(&self, kind: ProvisionedKind) {
        let (name, api) =
            (WATCH_NAMES[kind as usize], watch::api(&self.cluster.client, &kind.resource(), ""));
        let config = watch::config()
            .labels(&format!("{CONTROLLER_LABEL}={}", names::label_hash(&self.cluster.controller)));
        let mut watch = Watch::new(name, &self.sync, api, config);
        loop {
            let event = watch.next(Arc::new).await;
            let (mut state, mut batch) = (self.state(), Batch::new());
            match event {
                WatchEvent::Listed(all) => state.replace(kind, all, &mut batch),
                WatchEvent::Changed(object) => state.upsert(kind, object, &mut batch),
                WatchEvent::Deleted(object) => state.remove(kind, &object, &mut batch),
            }
            self.sync.send(batch);
            self.sync.finish_list(name);
            self.objects_changed.notify_one();
        }
    }

    /// Reconciles each fleet's objects with the desired state. Only the leader runs this.
    pub async fn run(self: Arc<Self>, mut desired: Receiver<Option<DesiredState>>) {
        let (mut work, mut wanted, mut ca) =
            (WorkQueue::new(), DesiredResources::default().proxies, self.ca.clone());
        if self.cluster.tls.is_some() && ca.wait_for(Option::is_some).await.is_err() {
            return;
        }
        work.add(self.state().live.keys().cloned());
        desired.mark_changed();
        loop {
            tokio::select! {
                biased;
                Ok(()) = desired.changed() => {
                    let latest = desired.borrow_and_update().as_ref().map(|it| it.resources.proxies.clone()).unwrap_or_default();
                    work.add(changed_keys(&wanted, &latest).cloned());
                    wanted = latest;
                }
                Ok(()) = ca.changed() => work.add(wanted.keys().cloned()),
                () = self.objects_changed.notified() => work.add(std::mem::take(&mut self.state().changed_fleets)),
                () = work.run_due(|fleet_id| self.clone().reconcile(wanted.get(&fleet_id).map(|it| it.0.clone()), fleet_id)) => {}
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of this lock panics")
    }
}

impl State {
    fn replace(&mut self, kind: ProvisionedKind, all: Vec<Arc<RawObject>>, batch: &mut Batch) {
        let known = self.live.values().flatten().filter(|((it, _), _)| *it == kind);
        let known: Vec<_> = known.map(|(_, object)| object.clone()).collect();
        known.iter().for_each(|object| self.remove(kind, object, batch));
        all.into_iter().for_each(|object| self.upsert(kind, object, batch));
        self.removal_count += 1;
    }

    /// Caches the response to our own write, which began when the counter was at `removal_count`.
    ///
    /// If the counter has changed since, the object may have been deleted again, and no second
    /// event would remove it from the cache. The response is then ignored in favour of the watch.
    fn record_write(
        &mut self,
        kind: ProvisionedKind,
        object: Arc<RawObject>,
        removal_count: u64,
        batch: &mut Batch,
    ) {
        if removal_count == self.removal_count {
            self.upsert(kind, object, batch);
        }
    }

    /// Caches an object unless a newer version is cached. A Service's addresses are added to
    /// `batch`.
    fn upsert(&mut self, kind: ProvisionedKind, object: Arc<RawObject>, batch: &mut Batch) {
        let (fleet_id, id) = (fleet_id_of(kind, &object), (kind, object.metadata.name.clone()));
        let objects = self.live.entry(fleet_id.clone()).or_default();
        let version = &object.metadata.resource_version;
        if objects.get(&id).is_some_and(|it| version.is_before(&it.metadata.resource_version)) {
            return;
        }
        if kind == ProvisionedKind::Service {
            let entry = Entry::observed(&fleet_id.0, &id.1, addresses(&object));
            batch.insert(entry.key.clone(), Some(entry));
        }
        objects.insert(id, object);
        self.changed_fleets.insert(fleet_id);
    }

    fn remove(&mut self, kind: ProvisionedKind, object: &RawObject, batch: &mut Batch) {
        let (fleet_id, name) = (fleet_id_of(kind, object), &object.metadata.name);
        batch.extend(
            (kind == ProvisionedKind::Service)
                .then(|| (Key::new(ProxyService::KIND, &fleet_id.0, name), None)),
        );
        let mut objects = self.live.remove(&fleet_id).unwrap_or_default();
        objects.remove(&(kind, name.clone()));
        self.live.extend((!objects.is_empty()).then(|| (fleet_id.clone(), objects)));
        self.changed_fleets.insert(fleet_id);
        self.removal_count += 1;
    }
}

fn addresses(service: &RawObject) -> ProxyService {
    let (spec, status) = (service.field("spec"), service.field("status"));
    let ingress = status["loadBalancer"]["ingress"].as_array().into_iter().flatten();
    let outside = ingress.flat_map(|it| [&it["ip"], &it["hostname"]]).filter_map(|it| it.as_str());
    let in_cluster = spec["clusterIPs"].as_array().into_iter().flatten();
    ProxyService {
        cluster_ips: in_cluster.filter_map(|it| it.as_str()?.parse().ok()).collect(),
        load_balancer_addresses: outside.filter(|it| !it.is_empty()).map(String::from).collect(),
        requested: spec["loadBalancerIP"].as_str().and_then(|it| it.parse().ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_write_response_does_not_restore_a_deleted_object() {
        let text = r#"{ "metadata": { "name": "a", "resourceVersion": "1" } }"#;
        let object: Arc<RawObject> = serde_json::from_str(text).unwrap();
        let is_kept_after = |meanwhile: &dyn Fn(&mut State)| {
            let mut state = State::default();
            let removal_count = state.removal_count;
            meanwhile(&mut state);
            state.record_write(
                ProvisionedKind::ServiceAccount,
                object.clone(),
                removal_count,
                &mut Batch::new(),
            );
            !state.live.is_empty()
        };
        assert!(is_kept_after(&|_| {}));
        assert!(!is_kept_after(&|it| it.remove(
            ProvisionedKind::ServiceAccount,
            &object,
            &mut Batch::new()
        )));
        assert!(!is_kept_after(&|it| it.replace(
            ProvisionedKind::ServiceAccount,
            Vec::new(),
            &mut Batch::new()
        )));
    }
}
