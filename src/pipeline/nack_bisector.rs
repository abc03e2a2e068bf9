//! [`NackBisector`] finds the object that makes Envoy reject a resource shared by many objects.
//!
//! Objects are validated before they are sent, but a proxy with another version or bootstrap may be
//! stricter than Chancery expects. Its NACK does not identify the object, and blocks updates to a
//! whole route table, ECDS filter config or listener. Leaving objects out of the real resource to
//! find the cause would fail their requests. So they are tested in *probe listeners*: extra
//! listeners that Envoy validates like any other, but that bind no port. Their xDS names start with
//! `trial-`.
//!
//! The pipeline calls [`NackBisector::advance`] whenever a fleet's ACKs, NACKs or snapshot change:
//!
//! 1. **Start.** A local proxy rejects the current version of a port's shared resource (a
//!    [`BisectionTarget`]). The candidates are split over up to [`PROBES_PER_ROUND`] probes. For a
//!    listener, they are the Gateway listeners on that port, if it is a TLS port. For a route table
//!    or filter config, they are the port's policies, and then its routes if no policy is at fault.
//!    Policies go first because a route's probe includes the route's policies.
//! 2. **Narrow.** An accepted probe is removed. A rejected probe with several candidates is split
//!    again.
//! 3. **Quarantine.** The candidate of a rejected probe that holds no other goes into the
//!    [`Quarantine`], which changes the shared resource. If Envoy rejects the new version too,
//!    another bisection starts. A listener is quarantined only after some probe of its bisection
//!    has been accepted, since otherwise the cause may be something that all listeners share.
//! 4. **Release.** The probe of a quarantined object stays in the snapshot. The object is served
//!    again once no proxy rejects that probe and every local proxy has accepted it. Changing or
//!    deleting the object also ends its quarantine ([`NackBisector::apply_changes`]).
//!
//! A bisection that finds nothing is not repeated until the rejected resource changes, and
//! [`super::programmed`] then reports the NACK on the affected listeners.
//!
//! Each replica bisects with its own (*local*) proxies, and also quarantines the routes and
//! policies that other replicas find ([`NackBisector::adopt_remote_quarantines`]).

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::quarantine::Quarantine;
use crate::{
    ir::{Changes, Item, ListenerTraffic, Port, Transport},
    resource::Name,
    snapshot::{ResourceId, ResourceType, Snapshot, Version},
    status::Rejections,
    translate,
    translate::{PROBE_LISTENER_PREFIX, QuarantineCandidate, Translator, probe_listener_name},
    xds::AckSummary,
};

/// The maximum number of probe listeners that one group of candidates is split into.
const PROBES_PER_ROUND: usize = 16;

/// The bisections and the quarantine of one fleet.
pub(super) struct NackBisector {
    fleet: Name,
    /// The probe listeners in the snapshot by name, each with its candidates (at least one).
    probes: BTreeMap<Name, Vec<QuarantineCandidate>>,
    bisections: HashMap<BisectionTarget, Bisection>,
    quarantine: Quarantine,
}

/// The shared resources of one port that a bisection investigates.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum BisectionTarget {
    /// The port's Envoy listener.
    Listener(Port),
    /// The port's route tables and HTTP ECDS filter configs.
    Routes(Port),
}

/// The progress of one bisection. It is kept for as long as the same version stays rejected.
struct Bisection {
    /// The combined version of the target's rejected resources.
    version: Version,
    /// Whether the bisection has moved on from policies to routes.
    has_tried_routes: bool,
    /// Whether Envoy has accepted any probe of this bisection.
    has_accepted_probe: bool,
}

impl BisectionTarget {
    fn of(candidate: &QuarantineCandidate) -> Self {
        match candidate {
            QuarantineCandidate::Listener(it) => Self::Listener(it.slot.port),
            QuarantineCandidate::Policy(it) | QuarantineCandidate::Route(it) => {
                Self::Routes(it.slot.port)
            }
        }
    }

    fn includes(self, id: &ResourceId) -> bool {
        match self {
            Self::Listener(port) => translate::is_listener_of(id, port),
            Self::Routes(port) => translate::is_shared_by_routes(id, port),
        }
    }
}

impl NackBisector {
    pub fn new(fleet: Name) -> Self {
        let quarantine = Quarantine::new(fleet.clone());
        Self { fleet, probes: BTreeMap::new(), bisections: HashMap::new(), quarantine }
    }

    /// Whether there is no bisection and no quarantined object, so the bisector can be dropped.
    pub fn is_idle(&self) -> bool {
        self.probes.is_empty() && self.bisections.is_empty()
    }

    /// Whether a bisection for the resource `id` still has unresolved probes.
    pub fn is_bisecting(&self, id: &ResourceId) -> bool {
        self.unresolved_probe_targets().any(|target| target.includes(id))
    }

    /// The status messages for the quarantined objects.
    pub fn rejections(&self) -> Rejections {
        self.quarantine.rejections()
    }

    /// The target of each probe whose candidates are neither cleared nor quarantined yet.
    fn unresolved_probe_targets(&self) -> impl Iterator<Item = BisectionTarget> {
        let open = self.probes.values().filter(|it| !self.quarantine.contains(&it[0]));
        open.map(|it| BisectionTarget::of(&it[0]))
    }

    /// Catches up with `changes`, which `translator` has already applied. Updates the quarantine,
    /// and removes the probes that hold a changed or deleted object, so that their bisection starts
    /// over.
    pub fn apply_changes(&mut self, changes: &Changes, translator: &mut Translator) {
        let mut changed = HashSet::new();
        for item in &changes.removed {
            match item {
                Item::Listener(it) if it.slot.fleet == self.fleet => {
                    changed.insert((&it.source, it.slot.port));
                }
                Item::Route(it) if it.slot.fleet == self.fleet => {
                    let policies = it.http_rules().iter().flat_map(|rule| &rule.policies);
                    let keys = policies.map(|it| &it.policy).chain([&it.source]);
                    changed.extend(keys.map(|key| (key, it.slot.port)));
                }
                _ => {}
            }
        }
        self.quarantine.apply_changes(changes, translator);
        let has_changed =
            |it: &QuarantineCandidate| changed.contains(&(it.source(), it.slot().port));
        for (name, candidates) in std::mem::take(&mut self.probes) {
            if self.quarantine.contains(&candidates[0]) || !candidates.iter().any(has_changed) {
                self.probes.insert(name, candidates);
            } else {
                translator.set_probe_listener(&self.fleet, &name, &[]);
                self.bisections.remove(&BisectionTarget::of(&candidates[0]));
            }
        }
    }

    /// Resolves the probes that proxies have ACKed or NACKed, and starts bisections for new NACKs.
    /// The caller must publish the resulting changes to `translator`.
    ///
    /// The first `local_count` of `proxies` are connected to this replica.
    pub fn advance(
        &mut self,
        snapshot: &Snapshot,
        proxies: &[AckSummary],
        local_count: usize,
        translator: &mut Translator,
    ) {
        let mut rejected = Vec::new();
        for (name, candidates) in self.probes.clone() {
            let Some(probe) = snapshot.get(&ResourceId::new(ResourceType::Listener, name.clone()))
            else {
                continue;
            };
            let target = BisectionTarget::of(&candidates[0]);
            // During a bisection, only the proxies that rejected the target must accept a probe, so
            // that an unresponsive proxy cannot stall it. To end a quarantine, all local ones must.
            let mut must_accept = proxies[..local_count].iter().filter(|proxy| {
                self.quarantine.contains(&candidates[0])
                    || proxy.rejections().any(|(id, _)| target.includes(&id))
            });
            if let Some(error_detail) =
                proxies.iter().find_map(|it| it.nack_error(ResourceType::Listener, probe))
            {
                rejected.push((name, candidates, error_detail));
            } else if !proxies.is_empty()
                && must_accept.all(|it| it.has_accepted(ResourceType::Listener, probe))
            {
                self.remove_probe(&name, translator);
                self.quarantine.release(&candidates[0], translator);
                self.bisections.entry(target).and_modify(|it| it.has_accepted_probe = true);
            }
        }
        self.handle_rejected_probes(rejected, translator);
        self.start_bisections(snapshot, &proxies[..local_count], translator);
        self.adopt_remote_quarantines(&proxies[local_count..], translator);
    }

    /// Splits each rejected probe that has several candidates, and quarantines a sole candidate.
    fn handle_rejected_probes(
        &mut self,
        rejected: Vec<(Name, Vec<QuarantineCandidate>, &Name)>,
        translator: &mut Translator,
    ) {
        let mut inconclusive = HashMap::<_, Vec<_>>::new();
        for (name, candidates, error_detail) in rejected {
            let target = BisectionTarget::of(&candidates[0]);
            let has_accepted_probe =
                self.bisections.get(&target).is_none_or(|it| it.has_accepted_probe);
            match &candidates[..] {
                [one @ QuarantineCandidate::Listener(_)]
                    if !has_accepted_probe && !self.quarantine.contains(one) =>
                {
                    inconclusive.entry(target).or_default().push(name);
                }
                [one] => self.quarantine.add(one, error_detail, translator),
                several => {
                    self.remove_probe(&name, translator);
                    self.split_into_probes(several, translator);
                }
            }
        }
        // If Envoy rejects the probe of every listener on a port, no single listener is at fault.
        // Quarantine nothing, so that the proxies keep the version that they last accepted.
        for (target, names) in inconclusive {
            if self.unresolved_probe_targets().filter(|it| *it == target).count() == names.len() {
                names.iter().for_each(|name| self.remove_probe(name, translator));
            }
        }
    }

    /// Quarantines the routes and policies whose probe a proxy of another replica has rejected. A
    /// probe's name is a hash of its content, so this replica can recompute it for each candidate.
    fn adopt_remote_quarantines(&mut self, remote: &[AckSummary], translator: &mut Translator) {
        let rejected = remote.iter().flat_map(AckSummary::rejections);
        let unknown = rejected.filter(|(id, _)| {
            id.name.starts_with(PROBE_LISTENER_PREFIX) && !self.probes.contains_key(&id.name)
        });
        let unknown: HashMap<_, _> =
            unknown.map(|(id, error_detail)| (id.name, error_detail)).collect();
        if unknown.is_empty() {
            return;
        }
        // Listeners are left out, because this replica cannot tell whether the other one has had
        // any listener's probe accepted.
        for candidate in
            [self.policy_candidates(translator), self.route_candidates(translator)].concat()
        {
            let candidates = vec![candidate];
            if let Some((name, error_detail)) =
                unknown.get_key_value(&probe_listener_name(&candidates))
            {
                translator.set_probe_listener(&self.fleet, name, &candidates);
                self.quarantine.add(&candidates[0], error_detail, translator);
                self.probes.insert(name.clone(), candidates);
            }
        }
    }

    /// For each rejected target without unresolved probes, starts a bisection or moves it on from
    /// policies to routes. Forgets the bisections whose rejected version is out of date.
    fn start_bisections(
        &mut self,
        snapshot: &Snapshot,
        proxies: &[AckSummary],
        translator: &mut Translator,
    ) {
        let rejected = self.rejected_targets(snapshot, proxies, translator);
        self.bisections
            .retain(|target, bisection| rejected.get(target) == Some(&bisection.version));
        for (target, version) in rejected {
            if self.unresolved_probe_targets().any(|it| it == target) {
                continue;
            }
            let of_target = |all: Vec<QuarantineCandidate>| {
                Vec::from_iter(all.into_iter().filter(|it| BisectionTarget::of(it) == target))
            };
            let mut candidates = match target {
                _ if self.bisections.contains_key(&target) => Vec::new(),
                BisectionTarget::Listener(_) => of_target(self.listener_candidates(translator)),
                BisectionTarget::Routes(_) => of_target(self.policy_candidates(translator)),
            };
            let routes = of_target(self.route_candidates(translator));
            let bisection =
                Bisection { version, has_tried_routes: false, has_accepted_probe: false };
            let bisection = self.bisections.entry(target).or_insert(bisection);
            if candidates.is_empty() && !std::mem::replace(&mut bisection.has_tried_routes, true) {
                candidates = routes;
            }
            self.split_into_probes(&candidates, translator);
        }
    }

    /// Returns the targets of which a proxy rejects the current version, each with the combined
    /// version of its rejected resources. A failure to bind is ignored: the stream retries it.
    fn rejected_targets(
        &self,
        snapshot: &Snapshot,
        proxies: &[AckSummary],
        translator: &Translator,
    ) -> HashMap<BisectionTarget, Version> {
        let rejected =
            proxies.iter().flat_map(AckSummary::rejections).filter_map(|(id, error_detail)| {
                let resource =
                    snapshot.get(&id).filter(|_| !error_detail.contains("cannot bind"))?;
                proxies.iter().find_map(|proxy| proxy.nack_error(id.kind, resource))?;
                Some((id, resource.version))
            });
        let rejected = BTreeMap::from_iter(rejected);
        if rejected.is_empty() {
            return HashMap::new();
        }
        let ports =
            HashSet::<_>::from_iter(translator.listeners(&self.fleet).map(|it| it.slot.port));
        let targets = ports
            .into_iter()
            .flat_map(|it| [BisectionTarget::Listener(it), BisectionTarget::Routes(it)]);
        let each = targets.filter_map(|target| {
            let mut of_target = rejected.iter().filter(|(id, _)| target.includes(id)).peekable();
            of_target
                .peek()
                .is_some()
                .then(|| (target, Version::of_set(of_target.map(|(_, version)| *version))))
        });
        each.collect()
    }

    fn policy_candidates(&self, translator: &Translator) -> Vec<QuarantineCandidate> {
        let each = translator.routes(&self.fleet).flat_map(|route| {
            route.http_rules().iter().flat_map(move |rule| {
                rule.policies
                    .iter()
                    .map(move |applied| QuarantineCandidate::policy(route, rule, applied))
            })
        });
        self.sorted_unquarantined(HashSet::<_>::from_iter(each).into_iter())
    }

    fn route_candidates(&self, translator: &Translator) -> Vec<QuarantineCandidate> {
        let routes = translator.routes(&self.fleet).filter(|it| !it.http_rules().is_empty());
        self.sorted_unquarantined(routes.cloned().map(QuarantineCandidate::Route))
    }

    /// Only on a TLS port does each listener have its own filter chain that can be probed.
    fn listener_candidates(&self, translator: &Translator) -> Vec<QuarantineCandidate> {
        let listeners = translator.listeners(&self.fleet).filter(|it| {
            it.slot.port.transport == Transport::Tls && it.traffic != ListenerTraffic::StreamClosed
        });
        self.sorted_unquarantined(listeners.map(Arc::clone).map(QuarantineCandidate::Listener))
    }

    fn sorted_unquarantined(
        &self,
        candidates: impl Iterator<Item = QuarantineCandidate>,
    ) -> Vec<QuarantineCandidate> {
        let mut candidates = Vec::from_iter(candidates.filter(|it| !self.quarantine.contains(it)));
        candidates.sort_by(|a, b| (a.source(), a.slot()).cmp(&(b.source(), b.slot())));
        candidates
    }

    /// Spreads `candidates` over at most [`PROBES_PER_ROUND`] new probe listeners.
    fn split_into_probes(
        &mut self,
        candidates: &[QuarantineCandidate],
        translator: &mut Translator,
    ) {
        for group in candidates.chunks(candidates.len().div_ceil(PROBES_PER_ROUND).max(1)) {
            let name = probe_listener_name(group);
            translator.set_probe_listener(&self.fleet, &name, group);
            self.probes.insert(name, group.to_vec());
        }
    }

    fn remove_probe(&mut self, name: &Name, translator: &mut Translator) {
        translator.set_probe_listener(&self.fleet, name, &[]);
        self.probes.remove(name);
    }
}
