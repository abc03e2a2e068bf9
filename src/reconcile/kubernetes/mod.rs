//! Reads objects from a cluster, writes their status, and runs their proxies.
//!
//! ```text
//! discovery ─► a watch for each kind ─► roll (has all listed?) ─► inbox
//!                   │ stored status                                 │
//!                   ▼                                               ▼
//! lease ─────► status writer, proxies ◄───────────────────────── outcome
//! ```
//!
//! Whatever writes compares what is wanted with what is stored, whenever either changes. So no
//! lost event and no stale read can leave the two apart.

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
use last_good::Kept;
use leader_election::Candidate;
use provisioner::Provisioner;
use tokio::sync::watch::{Receiver, Sender};
use tokio_util::sync::CancellationToken;

use super::Outcome;
use crate::{
    resource::{
        Catalog, Name,
        observed::{LastGoodKeyPair, LastGoodParameters},
    },
    source::{
        Feed,
        kubernetes::{cache::Objects, discovery, sync::Roll},
    },
};

/// The name under which we write, and that of our Lease.
const MANAGER: &str = "chancery";
/// Where a proxy finds the files of its Secret.
pub(crate) const MOUNT: &str = "/etc/chancery";

/// The files that start an Envoy, by name, given its fleet and the word that tells it to drain.
pub(crate) type Bootstrap = Box<dyn Fn(&str, &str) -> Vec<(&'static str, String)> + Send + Sync>;

pub(crate) struct Kubernetes {
    pub client: Client,
    pub controller: Name,
    /// Holds the Lease and the authority.
    pub namespace: Name,
    /// Where the other replicas reach this one.
    pub address: SocketAddr,
    pub envoy_image: String,
    pub bootstrap: Bootstrap,
    /// Unset if xDS is served without TLS.
    pub tls: Option<Tls>,
    /// The address of the leader, while that is another replica.
    pub leader: Sender<Option<SocketAddr>>,
}

pub(crate) struct Tls {
    /// The name by which proxies and replicas know the xDS service.
    pub server_name: String,
    pub lifetime: Duration,
    /// Takes this replica's credentials, whenever they are renewed.
    pub install: Box<dyn Fn(Credentials) + Send + Sync>,
}

impl Kubernetes {
    /// Runs until `stop`, and then hands the Lease back.
    pub async fn run(
        self,
        catalog: Catalog,
        feed: Feed,
        outcome: Receiver<Option<Outcome>>,
        stop: CancellationToken,
    ) {
        let this = Arc::new(self);
        let roll = Arc::new(Roll::new(
            feed,
            [discovery::NAME, LastGoodParameters::SECRET, LastGoodKeyPair::SECRET]
                .into_iter()
                .chain(provisioner::WATCHES),
        ));
        let objects = Arc::new(Objects::new(catalog, roll.clone()));
        let (authority, is_leader) = (Sender::new(None), Sender::new(false));
        let provisioner =
            Arc::new(Provisioner::new(this.clone(), roll.clone(), authority.subscribe()));

        let mut tasks = tokio::task::JoinSet::new();
        tasks.spawn(last_good::load::<LastGoodParameters>(this.clone(), roll.clone()));
        tasks.spawn(last_good::load::<LastGoodKeyPair>(this.clone(), roll.clone()));
        tasks.spawn(async move { roll.time_out_relists().await });
        tasks.spawn(discovery::run(this.client.clone(), objects.clone()));
        tasks.spawn(provisioner.clone().observe());
        let (writer, ticket) = (status::Writer { cluster: this.clone(), objects }, outcome.clone());
        tasks.spawn(leader_election::while_leading(is_leader.subscribe(), move || {
            writer.clone().run(ticket.clone())
        }));
        let ticket = outcome.clone();
        tasks.spawn(leader_election::while_leading(is_leader.subscribe(), move || {
            provisioner.clone().run(ticket.clone())
        }));

        let (cluster, ticket) = (this.clone(), outcome.clone());
        tasks.spawn(leader_election::while_leading(is_leader.subscribe(), move || {
            certificates::run(cluster.clone(), ticket.clone())
        }));

        let (cluster, ticket) = (this.clone(), outcome.clone());
        tasks.spawn(leader_election::while_leading(is_leader.subscribe(), move || {
            last_good::keep::<LastGoodParameters>(cluster.clone(), ticket.clone())
        }));
        let (cluster, ticket) = (this.clone(), outcome.clone());
        tasks.spawn(leader_election::while_leading(is_leader.subscribe(), move || {
            last_good::keep::<LastGoodKeyPair>(cluster.clone(), ticket.clone())
        }));

        let mut candidate = Candidate::new(&this);
        let lead = async {
            // Nothing is written before every watch has listed.
            if outcome.clone().wait_for(Option::is_some).await.is_ok() {
                tokio::join!(ca::keep(&this, &authority), candidate.run(&is_leader, &this.leader));
            }
        };
        tokio::select! {
            () = lead => {}
            () = stop.cancelled() => {}
            Some(Err(ended)) = tasks.join_next() => std::panic::resume_unwind(ended.into_panic()),
        }
        tasks.shutdown().await;
        candidate.resign().await;
    }
}
