//! The main loop, which owns all configuration state.
//!
//! Each pass of [`run`] takes a batch of changed objects from the sources, transforms and
//! translates it in the [`Model`], publishes the snapshots to [`Ads`], processes the proxies' ACKs
//! and NACKs, and publishes status through [`PipelineOutputs`].
//!
//! Before a batch is stored, [`deferred_routes`] and [`removed_guards`] adjust it so that guards
//! fail closed, and [`last_good`] adds last good versions. At the end of a pass,
//! [`source_requests`] answers dry runs and waits for delivery. Between passes, [`inspector`] lets
//! other tasks read the model. [`log`] logs what changed.
//!
//! # After a NACK
//!
//! 1. The proxy's stream records the rejected resource and Envoy's error detail in the proxy's
//!    `AckSummary`, and wakes this loop (see [`crate::xds`]). Envoy keeps using the version that it
//!    last accepted. The loop calls [`Pipeline::process_acks`], which drives the remaining steps.
//! 2. If the resource is built from many objects (a route table, an HTTP ECDS filter config or the
//!    listener of a TLS port), [`nack_bisector`] looks for the object at fault. It publishes groups
//!    of objects in *probe listeners*, which bind no port, and splits each group that Envoy
//!    rejects. The probes' ACKs and NACKs arrive as in step 1, so a bisection takes several passes.
//! 3. When Envoy rejects a probe that holds a single object, [`quarantine`] replaces that object
//!    with a version that fails closed. The shared resource is published again, and Envoy can
//!    accept it with the changes of all other objects.
//! 4. [`programmed`] sets the status, which includes Envoy's error detail. A quarantined route or
//!    policy gets `Accepted=False` with the reason `RefusedByProxy`, and a quarantined listener
//!    gets `Programmed=False`. A NACK that needs no bisection, such as that of a cluster or secret,
//!    is reported directly on the objects that use the resource. If a bisection finds no object at
//!    fault, the listeners that depend on the rejected resource get `Programmed=False`.
//! 5. The quarantine ends when the object is changed or deleted, or when the proxies accept its
//!    probe listener, which stays in the snapshot for that purpose.

mod deferred_routes;
#[cfg(test)]
mod golden;
mod inspector;
mod last_good;
mod log;
mod model;
mod nack_bisector;
mod programmed;
#[cfg(test)]
mod properties;
mod quarantine;
mod removed_guards;
mod source_requests;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use deferred_routes::DeferredRoutes;
pub(crate) use inspector::{InspectRequests, Inspector};
use jiff::Timestamp;
pub(crate) use model::Model;
use nack_bisector::NackBisector;
use programmed::ProgrammedTracker;
use removed_guards::RemovedGuards;
use source_requests::PendingSourceRequests;
use tokio::{
    sync::watch,
    task::block_in_place,
    time::{Instant, sleep_until},
};

use crate::{
    metrics::METRICS,
    reconcile::{DesiredResources, DesiredState, domains::DomainChecks},
    resource::{Name, Severity},
    snapshot::FleetSnapshots,
    source::{SourceStatus, SourceUpdate, UpdateQueue},
    status::ObjectStatuses,
    store::{Batch, Change},
    translate,
    xds::{Ads, FallbackResources, Proxy},
};

/// How long the first snapshot waits for the verification of Domains that have no stored result.
const DOMAIN_CHECK_WAIT: Duration = Duration::from_secs(5);

/// The status of all objects and sources, as of the last pass.
#[derive(Clone, Default)]
pub(crate) struct StatusView {
    pub statuses: ObjectStatuses,
    pub source_status: Arc<SourceStatus>,
}

/// The watch channels through which the loop publishes its results to the rest of the process.
#[derive(Default)]
pub(crate) struct PipelineOutputs {
    /// Set once, with the first snapshot.
    pub ads: watch::Sender<Option<Arc<Ads>>>,
    pub status_view: watch::Sender<StatusView>,
    /// What the sources should write back, such as status. Unset until all sources have synced.
    pub desired_state: watch::Sender<Option<DesiredState>>,
    /// The Domains to verify. They are set before the first snapshot, which may wait for them.
    pub domain_checks: watch::Sender<DomainChecks>,
    /// The fleets that need proxies, each with whether it has a snapshot to serve to a new proxy.
    pub fleets: watch::Sender<Option<Vec<(Name, bool)>>>,
}

/// Waits for all sources to sync, publishes the first snapshots, and then runs a pass for each
/// update, ACK, NACK or deadline. It runs until the future is dropped.
pub(crate) async fn run(
    model: Model,
    updates: &UpdateQueue,
    mut inspect_requests: InspectRequests,
    outputs: &PipelineOutputs,
) -> std::convert::Infallible {
    let mut pipeline = Pipeline {
        model,
        source_status: Arc::default(),
        fleets: FleetSnapshots::default(),
        deferred_routes: DeferredRoutes::default(),
        removed_guards: RemovedGuards::default(),
        last_good_parameters: last_good::ParametersTracker::default(),
        programmed_tracker: ProgrammedTracker::default(),
        bisectors: HashMap::new(),
        desired: DesiredResources::default(),
        source_requests: PendingSourceRequests::default(),
        pass_started: Instant::now(),
    };
    let mut domain_check_deadline = None;
    let ads = loop {
        let update = tokio::select! {
            update = updates.recv() => Some(update),
            () = sleep_until(domain_check_deadline.unwrap_or_else(Instant::now)), if domain_check_deadline.is_some() => None,
        };
        block_in_place(|| update.into_iter().for_each(|update| pipeline.apply_update(update)));
        if pipeline.source_status.is_synced {
            pipeline.publish_domain_checks(outputs);
            let until =
                *domain_check_deadline.get_or_insert_with(|| Instant::now() + DOMAIN_CHECK_WAIT);
            if pipeline.desired.awaited_domain_checks == 0 || until <= Instant::now() {
                break block_in_place(|| pipeline.start(outputs));
            }
            continue;
        }
        if pipeline.source_status.problems.iter().any(|it| it.severity == Severity::Error) {
            tracing::error!("nothing is served until every source can be read");
        }
        pipeline.publish_status(outputs);
    };

    loop {
        let deadline = pipeline.next_deadline();
        let update = tokio::select! {
            update = updates.recv() => Some(update),
            () = ads.wait_for_proxy_changes() => None,
            Some(inspect) = inspect_requests.recv() => {
                block_in_place(|| inspect(&pipeline.model));
                continue;
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => None,
        };
        block_in_place(|| {
            pipeline.pass_started = Instant::now();
            let has_changes = update.as_ref().is_some_and(|it| !it.objects.is_empty());
            let is_due = pipeline.model.next_deadline().is_some_and(|it| it <= Timestamp::now());
            let unchanged = || SourceUpdate {
                source_status: SourceStatus::clone(&pipeline.source_status),
                ..SourceUpdate::default()
            };
            update
                .or_else(|| is_due.then(unchanged))
                .into_iter()
                .for_each(|update| pipeline.apply_update(update));
            let mut fleets = pipeline.publish(&ads);
            fleets.extend(ads.take_fleets_with_proxy_changes());
            pipeline.process_acks(&ads, fleets);
            pipeline.publish_status(outputs);
            if has_changes {
                METRICS.pass_duration.observe(pipeline.pass_started.elapsed().as_secs_f64());
            }
            pipeline.source_requests.answer(&mut pipeline.model, &pipeline.fleets, &ads);
        });
    }
}

struct Pipeline {
    model: Model,
    source_status: Arc<SourceStatus>,
    /// The snapshots that were last published.
    fleets: FleetSnapshots,
    deferred_routes: DeferredRoutes,
    removed_guards: RemovedGuards,
    last_good_parameters: last_good::ParametersTracker,
    programmed_tracker: ProgrammedTracker,
    /// The bisector of each fleet that has a bisection or a quarantined object.
    bisectors: HashMap<Name, NackBisector>,
    desired: DesiredResources,
    source_requests: PendingSourceRequests,
    pass_started: Instant,
}

impl Pipeline {
    /// When the next pass is due if no update arrives.
    fn next_deadline(&self) -> Option<Instant> {
        // The model's deadline is in wall-clock time, which can jump, so recheck it every minute.
        let wait = |at: Timestamp| {
            Duration::try_from(at.duration_since(Timestamp::now())).unwrap_or_default()
        };
        let of_model = self
            .model
            .next_deadline()
            .map(|at| Instant::now() + wait(at).min(Duration::from_secs(60)));
        [of_model, self.programmed_tracker.next_deadline(), self.source_requests.next_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Applies an update from the sources to the model, without publishing the result.
    fn apply_update(&mut self, update: SourceUpdate) {
        self.source_requests.add(update.requests);
        log::source_status(&self.source_status, &update.source_status);
        // A source does not finish its initial sync while it has unreadable guards, so the objects
        // of the initial sync are never deferred.
        let cause = update
            .source_status
            .unread_guards_reason
            .as_deref()
            .filter(|_| self.source_status.is_synced);
        let objects = self.deferred_routes.filter(update.objects, cause, &self.model);
        let objects = self.removed_guards.filter(objects, &update.source_status, &self.model);
        let written = self.apply(last_good::with_key_pairs(objects, &self.model));
        log::objects(&written, self.source_status.is_synced);
        self.source_status = Arc::new(update.source_status);
        if self.source_status.is_synced {
            let parameters = self.last_good_parameters.update(&self.desired, &self.model);
            if !parameters.is_empty() {
                self.apply(parameters);
            }
        }
    }

    /// Stores, transforms and translates `objects`. Returns the changes to the stored objects.
    fn apply(&mut self, objects: Batch) -> Vec<Change> {
        let (written, changes) = self.model.transform(objects, Timestamp::now());
        let translator = &mut self.model.translator;
        translator.apply(&changes);
        self.bisectors
            .values_mut()
            .for_each(|bisector| bisector.apply_changes(&changes, translator));
        self.desired.apply(&changes);
        written
    }

    /// Publishes the first snapshots, which lets the xDS server start responding.
    fn start(&mut self, outputs: &PipelineOutputs) -> Arc<Ads> {
        let (fleets, names) = self.model.translator.publish();
        log::snapshots(&self.fleets, fleets, &names);
        self.fleets = fleets.clone();
        let fallbacks = FallbackResources {
            empty_endpoints: translate::empty_endpoints,
            rebuild_from_name: translate::rebuild_from_name,
            merge_filter_configs: translate::transitional_ecds_config,
        };
        let ads = Arc::new(Ads::new(self.fleets.clone(), fallbacks));
        self.process_acks(&ads, names);
        self.publish_status(outputs);
        outputs.ads.send_replace(Some(ads.clone()));
        tracing::info!(fleets = self.fleets.0.len(), "serving");
        ads
    }

    /// Publishes the snapshots to the xDS server. Returns the fleets that may have changed.
    fn publish(&mut self, ads: &Ads) -> BTreeSet<Name> {
        let (fleets, changed) = self.model.translator.publish();
        if !changed.is_empty() {
            ads.publish(fleets.clone(), &changed, self.pass_started);
            log::snapshots(&self.fleets, fleets, &changed);
            self.fleets = fleets.clone();
        }
        changed
    }

    /// Acts on the ACKs and NACKs of the proxies of `fleets`. For each fleet, it advances the NACK
    /// bisection, publishes any change to probe listeners or the quarantine, and updates status.
    fn process_acks(&mut self, ads: &Ads, mut fleets: BTreeSet<Name>) {
        let now = Instant::now();
        fleets.extend(self.programmed_tracker.take_overdue_fleets(now));
        fleets.extend(self.model.status_store.take_fleets_to_check());
        let mut by_fleet: HashMap<_, Vec<_>> = HashMap::new();
        for proxy in ads.proxies(|fleet| fleets.contains(fleet)) {
            by_fleet.entry(proxy.fleet.clone()).or_default().push(proxy);
        }
        for fleet in fleets {
            let mut proxies = by_fleet.remove(&fleet).unwrap_or_default();
            proxies.sort_by_key(Proxy::is_remote);
            let local_count = proxies.partition_point(|proxy| !proxy.is_remote());
            let proxies: Vec<_> = proxies.into_iter().map(|proxy| proxy.acks).collect();
            let mut bisector =
                self.bisectors.remove(&fleet).unwrap_or_else(|| NackBisector::new(fleet.clone()));
            let snapshot = self.fleets.get(&fleet).unwrap_or_default();
            bisector.advance(&snapshot, &proxies, local_count, &mut self.model.translator);
            self.publish(ads);

            let snapshot = self.fleets.get(&fleet).unwrap_or_default();
            let acks = programmed::FleetAcks {
                fleet: &fleet,
                snapshot: &snapshot,
                proxies: &proxies,
                local_count,
                bisector: &bisector,
            };
            self.programmed_tracker.update_status(&acks, &mut self.model, now);
            self.bisectors.extend((!bisector.is_idle()).then_some((fleet, bisector)));
        }
    }

    fn publish_domain_checks(&self, outputs: &PipelineOutputs) {
        let checks = &self.desired.domain_checks;
        outputs
            .domain_checks
            .send_if_modified(|shown| !std::mem::replace(shown, checks.clone()).ptr_eq(checks));
    }

    /// Recomputes the statuses that changed, logs them, and updates the pipeline's outputs.
    fn publish_status(&mut self, outputs: &PipelineOutputs) {
        let is_start = outputs.ads.borrow().is_none();
        log::conditions(&self.model.status_store.recompute(Timestamp::now()), is_start);
        outputs.status_view.send_replace(StatusView {
            statuses: self.model.status_store.statuses().clone(),
            source_status: self.source_status.clone(),
        });
        if self.source_status.is_synced {
            self.publish_domain_checks(outputs);
            let (statuses, resources) =
                (self.model.status_store.statuses().clone(), self.desired.clone());
            outputs.desired_state.send_replace(Some(DesiredState { statuses, resources }));
        }
        outputs.fleets.send_if_modified(|shown| {
            let fleets =
                self.fleets.0.iter().map(|(name, snapshot)| (name.clone(), snapshot.is_some()));
            let fleets = self.source_status.is_synced.then(|| fleets.collect());
            std::mem::replace(shown, fleets) != *shown
        });
    }
}
