//! Elects the one replica that writes to the cluster, using a Kubernetes Lease.
//!
//! [`LeaderElector`] acquires and renews the Lease. [`while_leading`] runs a task only while this
//! replica holds it.

use std::{net::SocketAddr, time::Duration};

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{Api, api::PostParams};
use tokio::{
    sync::watch::{Receiver, Sender},
    time::{Instant, sleep, timeout},
};

use super::{FIELD_MANAGER, KubernetesController};

/// How long a Lease must stay unrenewed before another replica takes it.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// The pause between attempts to acquire or renew the Lease.
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// A leader that cannot renew the Lease for this long stops writing. Even with one more attempt,
/// this is less than [`LEASE_DURATION`], so it stops before another replica takes over.
const RENEW_DEADLINE: Duration = Duration::from_secs(8);

pub(super) struct LeaderElector {
    api: Api<Lease>,
    /// The Lease's `holderIdentity`, in the form `HOST_ADDRESS`. No two live processes share one,
    /// so a restarted process can take its own Lease back immediately.
    identity: String,
    /// The Lease as last seen, and when it last changed. Expiry is measured on the local clock,
    /// because other replicas' clocks may be wrong.
    observed: Option<(Lease, Instant)>,
}

impl LeaderElector {
    pub fn new(cluster: &KubernetesController) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let api = Api::namespaced(cluster.client.clone(), &cluster.namespace);
        Self { api, identity: format!("{host}_{}", cluster.address), observed: None }
    }

    /// Takes part in the election for ever. It publishes whether this replica leads to `is_leader`,
    /// and the leader's address to `leader` while another replica leads.
    pub async fn run(&mut self, is_leader: &Sender<bool>, leader: &Sender<Option<SocketAddr>>) {
        let (mut renewed, mut last_error) = (None, None);
        loop {
            let started = Instant::now();
            let failure = match timeout(CALL_TIMEOUT, self.try_acquire_or_renew()).await {
                Ok(Ok(())) => {
                    renewed = self.holds_lease().then_some(started);
                    let other = self.holder().filter(|_| !self.holds_lease());
                    let address = other.and_then(|it| it.rsplit('_').next()?.parse().ok());
                    leader.send_if_modified(|it| std::mem::replace(it, address) != address);
                    None
                }
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => continue,
                Ok(Err(error)) => Some(crate::source::kubernetes::error_detail(&error)),
                Err(_) => Some("the API server does not answer".into()),
            };
            if let Some(error) = failure.as_ref().filter(|it| last_error.as_ref() != Some(*it)) {
                tracing::warn!(error, "cannot acquire or renew the leader election Lease");
            }
            last_error = failure;
            let leads = renewed.is_some_and(|at| at.elapsed() < RENEW_DEADLINE);
            if is_leader.send_if_modified(|it| std::mem::replace(it, leads) != leads) {
                tracing::info!(
                    "{}",
                    if leads { "became the leader" } else { "no longer the leader" }
                );
            }
            sleep(RETRY_PERIOD).await;
        }
    }

    /// Releases the Lease, so that another replica can take over without waiting for it to expire.
    pub async fn release_lease(self) {
        let release = async {
            let mut lease = self.api.get(FIELD_MANAGER).await?;
            let holder = &mut lease.spec.get_or_insert_default().holder_identity;
            match holder.take_if(|it| *it == self.identity) {
                Some(_) => self.api.replace(FIELD_MANAGER, &PostParams::default(), &lease).await,
                None => Ok(lease),
            }
        };
        if self.holds_lease() {
            let _expires_anyway = timeout(CALL_TIMEOUT, release).await;
        }
    }

    async fn try_acquire_or_renew(&mut self) -> kube::Result<()> {
        // The leader can skip reading the Lease, unless its last renewal failed.
        let known = self
            .observed
            .clone()
            .filter(|(_, at)| self.holds_lease() && at.elapsed() < RETRY_PERIOD * 2);
        let current = match known {
            Some((lease, _)) => Some(lease),
            None => self.api.get_opt(FIELD_MANAGER).await?,
        };
        if self.observed.as_ref().map(|it| &it.0) != current.as_ref() {
            self.observed = current.clone().map(|lease| (lease, Instant::now()));
        }
        let is_free = self.holder().is_none()
            || self.observed.iter().any(|(_, since)| since.elapsed() > LEASE_DURATION);
        if !is_free && !self.holds_lease() {
            return Ok(());
        }

        let (mut lease, now) =
            (current.clone().unwrap_or_default(), Some(MicroTime(jiff::Timestamp::now())));
        lease.metadata.name = Some(FIELD_MANAGER.into());
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            (spec.acquire_time, spec.lease_transitions) =
                (now.clone(), Some(spec.lease_transitions.map_or(0, |it| it + 1)));
        }
        (spec.renew_time, spec.lease_duration_seconds) =
            (now, Some(LEASE_DURATION.as_secs() as i32));
        self.observed = None;
        let written = match current {
            Some(_) => self.api.replace(FIELD_MANAGER, &PostParams::default(), &lease).await?,
            None => self.api.create(&PostParams::default(), &lease).await?,
        };
        self.observed = Some((written, Instant::now()));
        Ok(())
    }

    fn holder(&self) -> Option<&str> {
        self.observed
            .as_ref()?
            .0
            .spec
            .as_ref()?
            .holder_identity
            .as_deref()
            .filter(|it| !it.is_empty())
    }

    fn holds_lease(&self) -> bool {
        self.holder() == Some(&self.identity)
    }
}

/// Starts `task` each time this replica becomes the leader, and cancels it when leadership is lost.
pub(super) async fn while_leading<F: Future>(mut is_leader: Receiver<bool>, task: impl Fn() -> F) {
    while is_leader.wait_for(|it| *it).await.is_ok() {
        tokio::select! {
            _ = task() => return,
            _ = is_leader.wait_for(|it| !*it) => {}
        }
    }
}
