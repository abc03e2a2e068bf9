//! Elects the one replica that writes.

use std::{net::SocketAddr, time::Duration};

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{Api, api::PostParams};
use tokio::{
    sync::watch::{Receiver, Sender},
    time::{Instant, sleep, timeout},
};

use super::{Kubernetes, MANAGER};

/// How long a Lease must stay unrenewed before another replica takes it.
const TERM: Duration = Duration::from_secs(15);
const ROUND: Duration = Duration::from_secs(2);
const CALL_LIMIT: Duration = Duration::from_secs(3);
/// A leader that cannot renew for this long stops writing. With one more round, it is within `TERM`.
const RENEWAL_LIMIT: Duration = Duration::from_secs(8);

pub(super) struct Candidate {
    api: Api<Lease>,
    /// `HOST_ADDRESS`. No two live processes share one, so a restart takes its own Lease back at once.
    identity: String,
    /// The Lease as last seen, and since when it has been so. Clocks of others are not trusted.
    seen: Option<(Lease, Instant)>,
}

impl Candidate {
    pub fn new(cluster: &Kubernetes) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let api = Api::namespaced(cluster.client.clone(), &cluster.namespace);
        Self { api, identity: format!("{host}_{}", cluster.address), seen: None }
    }

    pub async fn run(&mut self, is_leader: &Sender<bool>, leader: &Sender<Option<SocketAddr>>) {
        let (mut renewed, mut complaint) = (None, None);
        loop {
            let started = Instant::now();
            let failure = match timeout(CALL_LIMIT, self.contend()).await {
                Ok(Ok(())) => {
                    renewed = self.holds().then_some(started);
                    let other = self.holder().filter(|_| !self.holds());
                    let address = other.and_then(|it| it.rsplit('_').next()?.parse().ok());
                    leader.send_if_modified(|it| std::mem::replace(it, address) != address);
                    None
                }
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => continue,
                Ok(Err(error)) => Some(crate::source::kubernetes::words(&error)),
                Err(_) => Some("the API server does not answer".into()),
            };
            if let Some(error) = failure.as_ref().filter(|it| complaint.as_ref() != Some(*it)) {
                tracing::warn!(error, "cannot contend for the Lease");
            }
            complaint = failure;
            let leads = renewed.is_some_and(|at| at.elapsed() < RENEWAL_LIMIT);
            if is_leader.send_if_modified(|it| std::mem::replace(it, leads) != leads) {
                tracing::info!("{}", if leads { "leading" } else { "no longer leading" });
            }
            sleep(ROUND).await;
        }
    }

    /// Lets another replica take over without waiting for the term to end.
    pub async fn resign(self) {
        let release = async {
            let mut lease = self.api.get(MANAGER).await?;
            let holder = &mut lease.spec.get_or_insert_default().holder_identity;
            match holder.take_if(|it| *it == self.identity) {
                Some(_) => self.api.replace(MANAGER, &PostParams::default(), &lease).await,
                None => Ok(lease),
            }
        };
        if self.holds() {
            let _ends_with_its_term = timeout(CALL_LIMIT, release).await;
        }
    }

    async fn contend(&mut self) -> kube::Result<()> {
        // The holder knows its Lease, unless its last renewal failed.
        let known = self.seen.clone().filter(|(_, at)| self.holds() && at.elapsed() < ROUND * 2);
        let current = match known {
            Some((lease, _)) => Some(lease),
            None => self.api.get_opt(MANAGER).await?,
        };
        if self.seen.as_ref().map(|it| &it.0) != current.as_ref() {
            self.seen = current.clone().map(|lease| (lease, Instant::now()));
        }
        let is_free =
            self.holder().is_none() || self.seen.iter().any(|(_, since)| since.elapsed() > TERM);
        if !is_free && !self.holds() {
            return Ok(());
        }

        let (mut lease, now) =
            (current.clone().unwrap_or_default(), Some(MicroTime(jiff::Timestamp::now())));
        lease.metadata.name = Some(MANAGER.into());
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            (spec.acquire_time, spec.lease_transitions) =
                (now.clone(), Some(spec.lease_transitions.map_or(0, |it| it + 1)));
        }
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(TERM.as_secs() as i32));
        self.seen = None;
        let written = match current {
            Some(_) => self.api.replace(MANAGER, &PostParams::default(), &lease).await?,
            None => self.api.create(&PostParams::default(), &lease).await?,
        };
        self.seen = Some((written, Instant::now()));
        Ok(())
    }

    fn holder(&self) -> Option<&str> {
        self.seen.as_ref()?.0.spec.as_ref()?.holder_identity.as_deref().filter(|it| !it.is_empty())
    }

    fn holds(&self) -> bool {
        self.holder() == Some(&self.identity)
    }
}

/// Runs `duty` anew for each term of office, and drops it when that ends.
pub(super) async fn while_leading<F: Future>(mut is_leader: Receiver<bool>, duty: impl Fn() -> F) {
    while is_leader.wait_for(|it| *it).await.is_ok() {
        tokio::select! {
            _ = duty() => return,
            _ = is_leader.wait_for(|it| !*it) => {}
        }
    }
}
