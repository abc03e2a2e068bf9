//! Keeps each fleet's Secret, ServiceAccount, Deployment and Services as they are wanted.

mod apply;
mod drift;
mod manifests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard},
};

use futures_util::future::join_all;
use kube::api::ApiResource;
use tokio::sync::{Notify, watch::Receiver};

use super::{Kubernetes, ca::Authority, work_queue::Work};
use crate::{
    names,
    reconcile::{Outcome, Wanted, changed},
    resource::{Entry, Key, Name, Resource, observed::ProxyService},
    source::kubernetes::{
        sync::Roll,
        watch,
        watch::{News, Seen, Watch},
    },
    store::Batch,
};

/// Holds a hash of the controller's name, so that two installations leave each other alone.
const CONTROLLER_LABEL: &str = "chancery.dev/controller";
/// Holds the name of the fleet's objects.
const PROXIES_LABEL: &str = "chancery.dev/proxies";

/// In the order of [`Part::ALL`].
pub(super) const WATCHES: [&str; 4] =
    ["proxies' secrets", "proxies' serviceaccounts", "proxies' deployments", "proxies' services"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Part {
    Secret,
    Account,
    Deployment,
    Service,
}

impl Part {
    const ALL: [Self; 4] = [Self::Secret, Self::Account, Self::Deployment, Self::Service];

    fn resource(self) -> ApiResource {
        match self {
            Self::Secret => watch::resource("", "v1", "Secret", "secrets"),
            Self::Account => watch::resource("", "v1", "ServiceAccount", "serviceaccounts"),
            Self::Deployment => watch::resource("apps", "v1", "Deployment", "deployments"),
            Self::Service => watch::resource("", "v1", "Service", "services"),
        }
    }
}

/// The namespace and the name of a fleet's objects.
type Place = (Name, Name);

pub(super) struct Provisioner {
    cluster: Arc<Kubernetes>,
    roll: Arc<Roll>,
    authority: Receiver<Option<Arc<Authority>>>,
    state: Mutex<State>,
    has_touched: Notify,
}

#[derive(Default)]
struct State {
    live: HashMap<Place, BTreeMap<(Part, Name), Arc<Seen>>>,
    touched: BTreeSet<Place>,
    /// The places whose failure has been stated.
    failed: BTreeSet<Place>,
    /// How often a watch has said, or implied by a list, that something is gone.
    losses: u64,
}

/// A further Service has its fleet's name, and a hash after it. That name ends in a hash too.
fn place_of(part: Part, object: &Seen) -> Place {
    fn stem(name: &str) -> Option<&str> {
        let is_hash = |it: &str| it.len() == 8 && it.bytes().all(|it| it.is_ascii_hexdigit());
        name.rsplit_once('-').filter(|(_, suffix)| is_hash(suffix)).map(|(stem, _)| stem)
    }
    let (name, label) = (&object.metadata.name, object.metadata.labels.get(PROXIES_LABEL));
    let fleet =
        stem(name).filter(|it| part == Part::Service && stem(it).is_some() && label != Some(name));
    (object.metadata.namespace.clone(), fleet.map_or(name.clone(), Name::from))
}

impl Provisioner {
    pub fn new(
        cluster: Arc<Kubernetes>,
        roll: Arc<Roll>,
        authority: Receiver<Option<Arc<Authority>>>,
    ) -> Self {
        Self { cluster, roll, authority, state: Mutex::default(), has_touched: Notify::new() }
    }

    /// Follows what exists. Every replica does, since addresses are part of status.
    pub async fn observe(self: Arc<Self>) {
        join_all(Part::ALL.map(|part| self.follow(part))).await;
    }

    async fn follow(&self, part: Part) {
        let (name, api) =
            (WATCHES[part as usize], watch::api(&self.cluster.client, &part.resource(), ""));
        let config = watch::config()
            .labels(&format!("{CONTROLLER_LABEL}={}", names::label_for(&self.cluster.controller)));
        let mut watch = Watch::new(name, &self.roll, api, config);
        loop {
            let news = watch.next(Arc::new).await;
            let (mut state, mut batch) = (self.state(), Batch::new());
            match news {
                News::Listed(all) => state.replace(part, all, &mut batch),
                News::Changed(object) => state.learn(part, object, &mut batch),
                News::Deleted(object) => state.forget(part, &object, &mut batch),
            }
            self.roll.add(batch);
            self.roll.listed(name);
            self.has_touched.notify_one();
        }
    }

    /// Makes what exists what is wanted. Only the leader does.
    pub async fn run(self: Arc<Self>, mut outcome: Receiver<Option<Outcome>>) {
        let (mut work, mut wanted, mut authority) =
            (Work::new(), Wanted::default().proxies, self.authority.clone());
        if self.cluster.tls.is_some() && authority.wait_for(Option::is_some).await.is_err() {
            return;
        }
        work.add(self.state().live.keys().cloned());
        outcome.mark_changed();
        loop {
            tokio::select! {
                biased;
                Ok(()) = outcome.changed() => {
                    let latest = outcome.borrow_and_update().as_ref().map(|it| it.wanted.proxies.clone()).unwrap_or_default();
                    work.add(changed(&wanted, &latest).cloned());
                    wanted = latest;
                }
                Ok(()) = authority.changed() => work.add(wanted.keys().cloned()),
                () = self.has_touched.notified() => work.add(std::mem::take(&mut self.state().touched)),
                () = work.advance(|place| self.clone().settle(wanted.get(&place).map(|it| it.0.clone()), place)) => {}
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of this lock panics")
    }
}

impl State {
    fn replace(&mut self, part: Part, all: Vec<Arc<Seen>>, batch: &mut Batch) {
        let known = self.live.values().flatten().filter(|((it, _), _)| *it == part);
        let known: Vec<_> = known.map(|(_, object)| object.clone()).collect();
        known.iter().for_each(|object| self.forget(part, object, batch));
        all.into_iter().for_each(|object| self.learn(part, object, batch));
        self.losses += 1;
    }

    /// Takes the answer to a write that began at this count of `losses`. After a further one the
    /// object may be gone again, and no event would say so twice: then the watch has to tell.
    fn wrote(&mut self, part: Part, object: Arc<Seen>, losses: u64, batch: &mut Batch) {
        if losses == self.losses {
            self.learn(part, object, batch);
        }
    }

    fn learn(&mut self, part: Part, object: Arc<Seen>, batch: &mut Batch) {
        let (place, id) = (place_of(part, &object), (part, object.metadata.name.clone()));
        let objects = self.live.entry(place.clone()).or_default();
        let version = &object.metadata.resource_version;
        if objects.get(&id).is_some_and(|it| version.is_before(&it.metadata.resource_version)) {
            return;
        }
        if part == Part::Service {
            let entry = Entry::observed(&place.0, &id.1, addresses(&object));
            batch.insert(entry.key.clone(), Some(entry));
        }
        objects.insert(id, object);
        self.touched.insert(place);
    }

    fn forget(&mut self, part: Part, object: &Seen, batch: &mut Batch) {
        let (place, name) = (place_of(part, object), &object.metadata.name);
        batch.extend(
            (part == Part::Service).then(|| (Key::new(ProxyService::KIND, &place.0, name), None)),
        );
        let mut objects = self.live.remove(&place).unwrap_or_default();
        objects.remove(&(part, name.clone()));
        self.live.extend((!objects.is_empty()).then(|| (place.clone(), objects)));
        self.touched.insert(place);
        self.losses += 1;
    }
}

fn addresses(service: &Seen) -> ProxyService {
    let (spec, status) = (service.field("spec"), service.field("status"));
    let ingress = status["loadBalancer"]["ingress"].as_array().into_iter().flatten();
    let outside = ingress.flat_map(|it| [&it["ip"], &it["hostname"]]).filter_map(|it| it.as_str());
    let in_cluster = spec["clusterIPs"].as_array().into_iter().flatten();
    ProxyService {
        in_cluster: in_cluster.filter_map(|it| it.as_str()?.parse().ok()).collect(),
        outside: outside.filter(|it| !it.is_empty()).map(String::from).collect(),
        requested: spec["loadBalancerIP"].as_str().and_then(|it| it.parse().ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_answer_does_not_revive_what_is_gone() {
        let text = r#"{ "metadata": { "name": "a", "resourceVersion": "1" } }"#;
        let object: Arc<Seen> = serde_json::from_str(text).unwrap();
        let is_kept_after = |meanwhile: &dyn Fn(&mut State)| {
            let mut state = State::default();
            let losses = state.losses;
            meanwhile(&mut state);
            state.wrote(Part::Account, object.clone(), losses, &mut Batch::new());
            !state.live.is_empty()
        };
        assert!(is_kept_after(&|_| {}));
        assert!(!is_kept_after(&|it| it.forget(Part::Account, &object, &mut Batch::new())));
        assert!(!is_kept_after(&|it| it.replace(Part::Account, Vec::new(), &mut Batch::new())));
    }
}
