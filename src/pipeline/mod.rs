//! The one loop that owns all state: batch, transform, translate, publish, report.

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

use deferred_routes::Deferred;
pub(crate) use inspector::{Inspector, Looks};
use jiff::Timestamp;
pub(crate) use model::Model;
use nack_bisector::Trials;
use programmed::Judge;
use removed_guards::RemovedGuards;
use source_requests::Waiting;
use tokio::{
    sync::watch,
    task::block_in_place,
    time::{Instant, sleep_until},
};

use crate::{
    metrics::METRICS,
    reconcile::{Outcome, Wanted, domains::Checks},
    resource::{Name, Severity},
    snapshot::Fleets,
    source::{Inbox, Survey, Update},
    status::Rows,
    store::{Batch, Change},
    translate,
    xds::{Ads, Proxy, StandIns},
};

/// How long the first snapshot waits for Domains that nothing has a record of.
const CHECK_WAIT: Duration = Duration::from_secs(5);

/// What the loop shows to the rest of the process.
#[derive(Clone, Default)]
pub(crate) struct View {
    pub rows: Rows,
    pub survey: Arc<Survey>,
}

/// Where the loop puts its results.
#[derive(Default)]
pub(crate) struct Outlets {
    /// Set once, with the first snapshot.
    pub ads: watch::Sender<Option<Arc<Ads>>>,
    pub view: watch::Sender<View>,
    /// What providers are to write back. Unset until the first snapshot.
    pub outcome: watch::Sender<Option<Outcome>>,
    /// The Domains to check. They are set before the first snapshot, which may wait for them.
    pub checks: watch::Sender<Checks>,
    /// The fleets that need proxies, each with whether it has anything to serve to a new one.
    pub fleets: watch::Sender<Option<Vec<(Name, bool)>>>,
}

/// Runs until it is dropped.
pub(crate) async fn run(
    model: Model,
    inbox: &Inbox,
    mut looks: Looks,
    outlets: &Outlets,
) -> std::convert::Infallible {
    let mut pipeline = Pipeline {
        model,
        survey: Arc::default(),
        fleets: Fleets::default(),
        deferred: Deferred::default(),
        removed_guards: RemovedGuards::default(),
        last_good_parameters: last_good::Parameters::default(),
        judge: Judge::default(),
        trials: HashMap::new(),
        wanted: Wanted::default(),
        waiting: Waiting::default(),
        pass_started: Instant::now(),
    };
    let mut patience = None;
    let ads = loop {
        let update = tokio::select! {
            update = inbox.take() => Some(update),
            () = sleep_until(patience.unwrap_or_else(Instant::now)), if patience.is_some() => None,
        };
        block_in_place(|| update.into_iter().for_each(|update| pipeline.take(update)));
        if pipeline.survey.is_listed {
            pipeline.order_checks(outlets);
            let until = *patience.get_or_insert_with(|| Instant::now() + CHECK_WAIT);
            if pipeline.wanted.awaited == 0 || until <= Instant::now() {
                break block_in_place(|| pipeline.start(outlets));
            }
            continue;
        }
        if pipeline.survey.problems.iter().any(|it| it.severity == Severity::Error) {
            tracing::error!("nothing is served until every source can be read");
        }
        pipeline.report(outlets);
    };

    loop {
        let deadline = pipeline.next_deadline();
        let update = tokio::select! {
            update = inbox.take() => Some(update),
            () = ads.news() => None,
            Some(look) = looks.recv() => {
                block_in_place(|| look(&pipeline.model));
                continue;
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => None,
        };
        block_in_place(|| {
            pipeline.pass_started = Instant::now();
            let has_changes = update.as_ref().is_some_and(|it| !it.objects.is_empty());
            let is_due = pipeline.model.next_deadline().is_some_and(|it| it <= Timestamp::now());
            let unchanged =
                || Update { survey: Survey::clone(&pipeline.survey), ..Update::default() };
            update
                .or_else(|| is_due.then(unchanged))
                .into_iter()
                .for_each(|update| pipeline.take(update));
            let mut fleets = pipeline.publish(&ads);
            fleets.extend(ads.take_news());
            pipeline.review(&ads, fleets);
            pipeline.report(outlets);
            if has_changes {
                METRICS.passes.observe(pipeline.pass_started.elapsed().as_secs_f64());
            }
            pipeline.waiting.answer(&mut pipeline.model, &pipeline.fleets, &ads);
        });
    }
}

struct Pipeline {
    model: Model,
    survey: Arc<Survey>,
    fleets: Fleets,
    deferred: Deferred,
    removed_guards: RemovedGuards,
    last_good_parameters: last_good::Parameters,
    judge: Judge,
    trials: HashMap<Name, Trials>,
    wanted: Wanted,
    waiting: Waiting,
    pass_started: Instant,
}

impl Pipeline {
    fn next_deadline(&self) -> Option<Instant> {
        // The wall clock may be set meanwhile, so it is looked at each minute.
        let wait = |at: Timestamp| {
            Duration::try_from(at.duration_since(Timestamp::now())).unwrap_or_default()
        };
        let of_model = self
            .model
            .next_deadline()
            .map(|at| Instant::now() + wait(at).min(Duration::from_secs(60)));
        [of_model, self.judge.next_deadline(), self.waiting.next_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    fn take(&mut self, update: Update) {
        self.waiting.add(update.questions);
        log::survey(&self.survey, &update.survey);
        // Sources are not listed while they have unread guards, so the first objects never wait.
        let cause = update.survey.unread_guards.as_deref().filter(|_| self.survey.is_listed);
        let objects = self.deferred.filter(update.objects, cause, &self.model);
        let objects = self.removed_guards.filter(objects, &update.survey, &self.model);
        let written = self.apply(last_good::with_key_pairs(objects, &self.model));
        log::objects(&written, self.survey.is_listed);
        self.survey = Arc::new(update.survey);
        if self.survey.is_listed {
            let parameters = self.last_good_parameters.update(&self.wanted, &self.model);
            if !parameters.is_empty() {
                self.apply(parameters);
            }
        }
    }

    fn apply(&mut self, objects: Batch) -> Vec<Change> {
        let (written, changes) = self.model.transform(objects, Timestamp::now());
        let translator = &mut self.model.translator;
        translator.apply(&changes);
        self.trials.values_mut().for_each(|trials| trials.follow(&changes, translator));
        self.wanted.apply(&changes);
        written
    }

    fn start(&mut self, outlets: &Outlets) -> Arc<Ads> {
        let (fleets, names) = self.model.translator.publish();
        log::snapshots(&self.fleets, fleets, &names);
        self.fleets = fleets.clone();
        let stand_ins = StandIns {
            empty_endpoints: translate::empty_endpoints,
            recalled: translate::recall,
            bridge: translate::bridge_extension,
        };
        let ads = Arc::new(Ads::new(self.fleets.clone(), stand_ins));
        self.review(&ads, names);
        self.report(outlets);
        outlets.ads.send_replace(Some(ads.clone()));
        tracing::info!(fleets = self.fleets.0.len(), "serving");
        ads
    }

    /// Returns the fleets that may have changed.
    fn publish(&mut self, ads: &Ads) -> BTreeSet<Name> {
        let (fleets, changed) = self.model.translator.publish();
        if !changed.is_empty() {
            ads.publish(fleets.clone(), &changed, self.pass_started);
            log::snapshots(&self.fleets, fleets, &changed);
            self.fleets = fleets.clone();
        }
        changed
    }

    /// Holds the snapshots of `fleets` against what their proxies say.
    fn review(&mut self, ads: &Ads, mut fleets: BTreeSet<Name>) {
        let now = Instant::now();
        fleets.extend(self.judge.overdue(now));
        fleets.extend(self.model.board.take_fleets_to_ask());
        let mut by_fleet: HashMap<_, Vec<_>> = HashMap::new();
        for proxy in ads.proxies(|fleet| fleets.contains(fleet)) {
            by_fleet.entry(proxy.fleet.clone()).or_default().push(proxy);
        }
        for fleet in fleets {
            let mut proxies = by_fleet.remove(&fleet).unwrap_or_default();
            proxies.sort_by_key(Proxy::is_remote);
            let own = proxies.partition_point(|proxy| !proxy.is_remote());
            let proxies: Vec<_> = proxies.into_iter().map(|proxy| proxy.verdicts).collect();
            let mut trials =
                self.trials.remove(&fleet).unwrap_or_else(|| Trials::new(fleet.clone()));
            let snapshot = self.fleets.get(&fleet).unwrap_or_default();
            trials.advance(&snapshot, &proxies, own, &mut self.model.translator);
            self.publish(ads);

            let snapshot = self.fleets.get(&fleet).unwrap_or_default();
            let hearing = programmed::Hearing {
                fleet: &fleet,
                snapshot: &snapshot,
                proxies: &proxies,
                own,
                trials: &trials,
            };
            self.judge.review(&hearing, &mut self.model, now);
            self.trials.extend((!trials.is_idle()).then_some((fleet, trials)));
        }
    }

    fn order_checks(&self, outlets: &Outlets) {
        let checks = &self.wanted.checks;
        outlets
            .checks
            .send_if_modified(|shown| !std::mem::replace(shown, checks.clone()).ptr_eq(checks));
    }

    fn report(&mut self, outlets: &Outlets) {
        let is_start = outlets.ads.borrow().is_none();
        log::conditions(&self.model.board.settle(Timestamp::now()), is_start);
        outlets.view.send_replace(View {
            rows: self.model.board.rows().clone(),
            survey: self.survey.clone(),
        });
        if self.survey.is_listed {
            self.order_checks(outlets);
            let (rows, wanted) = (self.model.board.rows().clone(), self.wanted.clone());
            outlets.outcome.send_replace(Some(Outcome { rows, wanted }));
        }
        outlets.fleets.send_if_modified(|shown| {
            let fleets =
                self.fleets.0.iter().map(|(name, snapshot)| (name.clone(), snapshot.is_some()));
            let fleets = self.survey.is_listed.then(|| fleets.collect());
            std::mem::replace(shown, fleets) != *shown
        });
    }
}
