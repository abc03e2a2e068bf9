//! The Kubernetes controller: [`KubernetesController::run`] starts the watches of
//! [`crate::source::kubernetes`], and the reconcilers that write to the cluster.
//!
//! ```text
//! discovery ─► a watch for each kind ─► SyncTracker ─► UpdateQueue ─► pipeline
//!                          │ stored status                               │
//!                          ▼                                             ▼
//! leader election ─► status writer, provisioner ◄───────────────── DesiredState
//! ```
//!
//! Every replica watches, and gets its xDS credentials from the [`ca`]. Only the leader
//! ([`leader_election`]) writes [`status`], runs the [`provisioner`], applies cert-manager
//! [`certificates`] and saves the [`last_good`] values.
//!
//! The reconcilers are level-triggered: they compare the desired state with the cluster's state
//! whenever either changes. A lost event or a stale read therefore cannot leave the two different.

mod ca;
mod certificates;
mod last_good;
mod leader_election;
mod provisioner;
mod status;
mod work_queue;

use std::{net::SocketAddr, sync::Arc, time::Duration};

pub(crate) use ca::Credentials;
use kube::Client;
use last_good::LastGoodValue;
use leader_election::LeaderElector;
use provisioner::Provisioner;
use tokio::sync::watch::{Receiver, Sender};
use tokio_util::sync::CancellationToken;

use super::DesiredState;
use crate::{
    resource::{
        Catalog, Name,
        observed::{LastGoodKeyPair, LastGoodParameters},
    },
    source::{
        UpdateSender,
        kubernetes::{cache::ObjectCache, discovery, sync::SyncTracker},
    },
};

/// The field manager of Chancery's writes, and the name of its leader election Lease.
const FIELD_MANAGER: &str = "chancery";
/// The path at which a proxy's Secret is mounted in its pod.
pub(crate) const SECRET_MOUNT_PATH: &str = "/etc/chancery";

/// Generates Envoy's bootstrap files, as pairs of file name and content. The arguments are the
/// fleet's name, and the token in the URL that makes a proxy drain.
pub(crate) type BootstrapGenerator =
    Box<dyn Fn(&str, &str) -> Vec<(&'static str, String)> + Send + Sync>;

/// The client and the settings that all Kubernetes reconcilers share.
pub(crate) struct KubernetesController {
    pub client: Client,
    /// The `controllerName` of the GatewayClasses that this installation serves.
    pub controller: Name,
    /// The namespace that holds the Lease and the CA's Secret.
    pub namespace: Name,
    /// The address at which other replicas reach this replica.
    pub address: SocketAddr,
    pub envoy_image: String,
    pub bootstrap: BootstrapGenerator,
    /// `None` if xDS is served without TLS.
    pub tls: Option<XdsTls>,
    /// Publishes the leader's address while another replica is the leader.
    pub leader: Sender<Option<SocketAddr>>,
}

/// The settings for mutual TLS on the xDS service.
pub(crate) struct XdsTls {
    /// The server name that proxies and replicas expect in the xDS service's certificate.
    pub server_name: String,
    /// The lifetime of the certificates that the CA issues.
    pub lifetime: Duration,
    /// Called with this replica's credentials each time they are issued or renewed.
    pub install: Box<dyn Fn(Credentials) + Send + Sync>,
}

impl KubernetesController {
    /// Runs the watches and the reconcilers until `stop` is cancelled, and then releases the Lease.
    pub async fn run(
        self,
        catalog: Catalog,
        updates: UpdateSender,
        desired: Receiver<Option<DesiredState>>,
        stop: CancellationToken,
    ) {
        let this = Arc::new(self);
        let sync = Arc::new(SyncTracker::new(
            updates,
            [discovery::CRD_RESOURCE, LastGoodParameters::SECRET, LastGoodKeyPair::SECRET]
                .into_iter()
                .chain(provisioner::WATCH_NAMES),
        ));
        let objects = Arc::new(ObjectCache::new(catalog, sync.clone()));
        let (shared_ca, is_leader) = (Sender::new(None), Sender::new(false));
        let provisioner =
            Arc::new(Provisioner::new(this.clone(), sync.clone(), shared_ca.subscribe()));

        let mut tasks = tokio::task::JoinSet::new();
        tasks.spawn(last_good::load::<LastGoodParameters>(this.clone(), sync.clone()));
        tasks.spawn(last_good::load::<LastGoodKeyPair>(this.clone(), sync.clone()));
        tasks.spawn(async move { sync.time_out_relists().await });
        tasks.spawn(discovery::run(this.client.clone(), objects.clone()));
        tasks.spawn(provisioner.clone().watch_all());
        let (writer, receiver) =
            (status::StatusWriter { cluster: this.clone(), objects }, desired.clone());
        tasks.spawn(leader_election::while_leading(is_leader.subscribe(), move || {
            writer.clone().run(receiver.clone())
        }));
        let receiver = desired.clone();
        tasks.spawn(leader_election::while_leading(is_leader.subscribe(), move || {
            provisioner.clone().run(receiver.clone())
        }));

        let (cluster, receiver) = (this.clone(), desired.clone());
        tasks.spawn(leader_election::while_leading(is_leader.subscribe(), move || {
            certificates::run(cluster.clone(), receiver.clone())
        }));

        let (cluster, receiver) = (this.clone(), desired.clone());
        tasks.spawn(leader_election::while_leading(is_leader.subscribe(), move || {
            last_good::save_on_change::<LastGoodParameters>(cluster.clone(), receiver.clone())
        }));
        let (cluster, receiver) = (this.clone(), desired.clone());
        tasks.spawn(leader_election::while_leading(is_leader.subscribe(), move || {
            last_good::save_on_change::<LastGoodKeyPair>(cluster.clone(), receiver.clone())
        }));

        let mut elector = LeaderElector::new(&this);
        let lead = async {
            // Nothing is written before every watch has listed.
            if desired.clone().wait_for(Option::is_some).await.is_ok() {
                tokio::join!(ca::run(&this, &shared_ca), elector.run(&is_leader, &this.leader));
            }
        };
        tokio::select! {
            () = lead => {}
            () = stop.cancelled() => {}
            Some(Err(ended)) = tasks.join_next() => std::panic::resume_unwind(ended.into_panic()),
        }
        tasks.shutdown().await;
        elector.release_lease().await;
    }
}
