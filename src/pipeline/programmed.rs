//! Turns the proxies' ACKs and NACKs into verdicts on listeners and routes.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use super::{Model, nack_bisector::Trials};
use crate::{
    ir::{self, Slot},
    resource::{Key, Name},
    snapshot::{Id, Snapshot, Type},
    status::{PENDING, Refusal, Rejections, Verdict},
    translate::{self, Translator},
    xds::Verdicts,
};

/// How long a fleet may be without proxies before its listeners stop counting as programmed.
const RECONNECT_WAIT: Duration = Duration::from_secs(10);

/// How long another replica may take to find the object for which its proxy refuses a table or a
/// filter.
const SEARCH_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Judge {
    /// The listeners that have a verdict, by fleet.
    judged: HashMap<Name, HashMap<Slot, Key>>,
    /// The fleets without proxies, each with the end of its wait; `None` once that has passed.
    deserted: HashMap<Name, Option<Instant>>,
    /// Likewise, the fleets of which a proxy on another replica refuses a table or a filter.
    searched: HashMap<Name, Option<Instant>>,
}

/// What is known of one fleet.
pub(super) struct Hearing<'h> {
    pub fleet: &'h Name,
    pub snapshot: &'h Snapshot,
    pub proxies: &'h [Verdicts],
    /// How many of them, from the first, are connected to this replica.
    pub own: usize,
    pub trials: &'h Trials,
}

impl Judge {
    pub fn next_deadline(&self) -> Option<Instant> {
        self.deserted.values().chain(self.searched.values()).flatten().min().copied()
    }

    /// Ends the waits that are over, and returns their fleets.
    pub fn overdue(&mut self, now: Instant) -> Vec<Name> {
        let waits = self.deserted.iter_mut().chain(&mut self.searched);
        waits
            .filter_map(|(fleet, until)| until.take_if(|it| *it <= now).map(|_| fleet.clone()))
            .collect()
    }

    pub fn review(&mut self, hearing: &Hearing<'_>, model: &mut Model, now: Instant) {
        let (fleet, Model { translator, board, .. }) = (hearing.fleet, model);
        let mut before = self.judged.remove(fleet).unwrap_or_default();
        let wait = self.deserted.remove(fleet).unwrap_or(Some(now + RECONNECT_WAIT));
        let search = self.searched.remove(fleet).unwrap_or(Some(now + SEARCH_WAIT));
        let mut remote = hearing.proxies[hearing.own..].iter().flat_map(Verdicts::refusals);
        let is_refused_elsewhere =
            remote.any(|(id, _)| matches!(id.kind, Type::Routes | Type::Extension));
        self.searched.extend(is_refused_elsewhere.then(|| (fleet.clone(), search)));
        let is_searched = is_refused_elsewhere && search.is_some();

        let (mut judged, mut live_ports) = (HashMap::new(), HashMap::new());

        let rejections = hearing.rejections(translator);
        let any_refuses = hearing.proxies.iter().any(|proxy| proxy.refusals().next().is_some());
        for listener in translator.listeners(fleet) {
            let slot = &listener.slot;
            let refusal = rejections.listeners.get(slot).map(|it| Refusal::new("Invalid", it));
            let refusal =
                refusal.or_else(|| any_refuses.then(|| hearing.refusal(listener, is_searched))?);
            // To ask again would cost a look at each of the port's tables, for each change.
            let is_settled = !hearing.proxies.is_empty()
                && board.verdict(slot) == Some(&Verdict::Programmed)
                && !board.awaits(fleet, slot.port);
            let verdict = if let Some(refusal) = refusal {
                Verdict::Failed(refusal)
            } else if is_settled
                || *live_ports.entry(slot.port).or_insert_with(|| hearing.is_live(listener))
            {
                Verdict::Programmed
            } else if hearing.proxies.is_empty() && wait.is_none() {
                Verdict::Failed(Refusal::new(
                    PENDING,
                    format!("No proxy of the fleet {fleet} is connected"),
                ))
            } else {
                // An update in flight, or a proxy that is about to reconnect, changes nothing.
                let stands =
                    |it: &&Verdict| !matches!(it, Verdict::Failed(why) if why.reason == PENDING);
                let pending = Verdict::Unknown("No proxy has accepted it yet");
                board.verdict(slot).filter(stands).cloned().unwrap_or(pending)
            };
            board.set_verdict(slot, &listener.source, Some(verdict));
            before.remove(slot);
            judged.insert(slot.clone(), listener.source.clone());
        }
        live_ports
            .into_iter()
            .filter(|(_, is_live)| *is_live)
            .for_each(|(port, _)| board.confirm(fleet, port));
        before.iter().for_each(|(slot, owner)| board.set_verdict(slot, owner, None));
        board.set_refused_objects(fleet, rejections.objects);

        if !judged.is_empty() {
            self.judged.insert(fleet.clone(), judged);
            self.deserted.extend(hearing.proxies.is_empty().then(|| (fleet.clone(), wait)));
        }
    }
}

impl Hearing<'_> {
    /// Some proxy's words, if one refuses the current version of `id`.
    fn words_on(&self, id: &Id) -> Option<&Name> {
        let resource = self.snapshot.get(id)?;
        self.proxies.iter().find_map(|proxy| proxy.refuses(id.kind, resource))
    }

    fn refusal(&self, listener: &ir::Listener, is_searched_elsewhere: bool) -> Option<Refusal> {
        let mut resources = translate::resources_of(listener);
        // What is refused is likely the fault of one object, and then none of this listener's.
        resources.retain(|id| {
            let is_shared = translate::is_shared_by_routes(id, listener.slot.port);
            !(self.trials.is_searching(id) || (is_searched_elsewhere && is_shared))
        });
        let words = resources.iter().find_map(|id| self.words_on(id))?;
        let reason = if words.contains("cannot bind") { "PortUnavailable" } else { "Invalid" };
        Some(Refusal::new(reason, format!("Envoy refuses it: {words}")))
    }

    /// Whether a proxy has the port's listener, and has heard of all that it waits for. Envoy
    /// accepts a listener before it is warm, and opens the port only after the last of those.
    fn is_live(&self, listener: &ir::Listener) -> bool {
        let Some(listener) = self.snapshot.get(&translate::listener_id(listener)) else {
            return false;
        };
        let scopes = listener.needs.iter().filter(|id| id.kind == Type::Scope);
        let tables = scopes.filter_map(|id| self.snapshot.get(id)).flat_map(|scope| &scope.needs);
        let needs = listener.needs.iter().filter(|id| id.kind != Type::Cluster).chain(tables);
        self.proxies.iter().any(|proxy| {
            proxy.accepts(Type::Listener, listener)
                && needs.clone().all(|id| {
                    let is_settled = |it| {
                        proxy.accepts(id.kind, it)
                            || (!matches!(id.kind, Type::Scope | Type::Routes)
                                && proxy.refuses(id.kind, it).is_some())
                    };
                    self.snapshot.get(id).is_some_and(|resource| is_settled(resource))
                })
        })
    }

    /// What is withheld, and the routes and policies whose backend or TCP filter a proxy refuses.
    fn rejections(&self, translator: &Translator) -> Rejections {
        let (mut all, withheld) = (translator.violations(self.fleet), self.trials.rejections());
        all.objects.extend(withheld.objects);
        all.listeners.extend(withheld.listeners);
        let mut refusals = self.proxies.iter().flat_map(Verdicts::refusals);
        if !refusals.any(|(id, _)| !matches!(id.kind, Type::Listener | Type::Routes)) {
            return all;
        }
        let mut refuse = |key: &Key, words: Option<&Name>| {
            all.objects.extend(words.map(|it| (key.clone(), format!("Envoy refuses it: {it}"))));
        };
        for route in translator.routes(self.fleet) {
            let words = route.backends().into_iter().find_map(|it| self.words_on_backend(it));
            let of_filters = || translate::filters_of(route).find_map(|id| self.words_on(&id));
            refuse(&route.source, words.or_else(of_filters));
            for rule in route.http_rules().iter().filter(|_| words.is_some()) {
                for applied in &rule.policies {
                    let mut backends =
                        applied.features.iter().flat_map(|&at| rule.features[at].backends());
                    refuse(&applied.policy, backends.find_map(|it| self.words_on_backend(it)));
                }
            }
        }
        all
    }

    fn words_on_backend(&self, name: &Name) -> Option<&Name> {
        let id = Id::new(Type::Cluster, name.clone());
        let needs = self.snapshot.get(&id)?.needs.iter();
        [&id].into_iter().chain(needs).find_map(|id| self.words_on(id))
    }
}
