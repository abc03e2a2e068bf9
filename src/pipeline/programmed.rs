//! Turns the proxies' ACKs and NACKs into status. This is the last step after a NACK.
//!
//! [`ProgrammedTracker::update_status`] reads one fleet's [`FleetAcks`], and gives each listener
//! the first `Programmed` state that applies:
//!
//! 1. `False`, if the listener is quarantined or violates a constraint of Envoy's API, or if a
//!    proxy rejects a resource that it depends on and no bisection of that resource is under way.
//! 2. `True`, if any proxy has accepted the listener's port (or did so earlier, and a proxy is
//!    still connected).
//! 3. `False` with the reason `Pending`, if the fleet has had no proxy for [`RECONNECT_WAIT`].
//! 4. Its previous state. A listener that is new or was `Pending` gets `Unknown`.
//!
//! It also passes the routes and policies from [`FleetAcks::rejections`] to the status store, which
//! gives them `Accepted=False` with the reason `RefusedByProxy`.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use super::{Model, nack_bisector::NackBisector};
use crate::{
    ir::{self, ListenerSlot},
    resource::{Key, Name},
    snapshot::{ResourceId, ResourceType, Snapshot},
    status::{PENDING, ProgrammedState, Refusal, Rejections},
    translate::{self, Translator},
    xds::AckSummary,
};

/// How long a fleet may be without proxies before its listeners stop counting as programmed.
const RECONNECT_WAIT: Duration = Duration::from_secs(10);

/// How long another replica gets to bisect its proxy's NACK of a route table or ECDS filter config,
/// before this replica reports the NACK on the listeners.
const REMOTE_BISECTION_WAIT: Duration = Duration::from_secs(5);

/// Sets the `Programmed` state of listeners, and tracks the grace periods that delay a `False`.
#[derive(Default)]
pub(super) struct ProgrammedTracker {
    /// The listeners that have been given a state, by fleet, each with the object that defines it.
    tracked_listeners: HashMap<Name, HashMap<ListenerSlot, Key>>,
    /// For each fleet without proxies, the end of its [`RECONNECT_WAIT`], or `None` once that has
    /// passed.
    reconnect_deadlines: HashMap<Name, Option<Instant>>,
    /// For each fleet in which another replica's proxy rejects a route table or ECDS filter config,
    /// the end of its [`REMOTE_BISECTION_WAIT`], or `None` once that has passed.
    remote_bisection_deadlines: HashMap<Name, Option<Instant>>,
}

/// The ACKs and NACKs of one fleet's proxies, with the snapshot and bisector needed to read them.
pub(super) struct FleetAcks<'h> {
    pub fleet: &'h Name,
    pub snapshot: &'h Snapshot,
    pub proxies: &'h [AckSummary],
    /// The number of entries at the start of `proxies` that are connected to this replica.
    pub local_count: usize,
    pub bisector: &'h NackBisector,
}

impl ProgrammedTracker {
    pub fn next_deadline(&self) -> Option<Instant> {
        self.reconnect_deadlines
            .values()
            .chain(self.remote_bisection_deadlines.values())
            .flatten()
            .min()
            .copied()
    }

    /// Marks the deadlines that have passed, and returns the fleets whose status must be updated.
    pub fn take_overdue_fleets(&mut self, now: Instant) -> Vec<Name> {
        let waits = self.reconnect_deadlines.iter_mut().chain(&mut self.remote_bisection_deadlines);
        waits
            .filter_map(|(fleet, until)| until.take_if(|it| *it <= now).map(|_| fleet.clone()))
            .collect()
    }

    /// Updates the status of one fleet's listeners, routes and policies. See the module docs.
    pub fn update_status(&mut self, acks: &FleetAcks<'_>, model: &mut Model, now: Instant) {
        let (fleet, Model { translator, status_store, .. }) = (acks.fleet, model);
        let mut before = self.tracked_listeners.remove(fleet).unwrap_or_default();
        let reconnect_deadline =
            self.reconnect_deadlines.remove(fleet).unwrap_or(Some(now + RECONNECT_WAIT));
        let bisection_deadline = self
            .remote_bisection_deadlines
            .remove(fleet)
            .unwrap_or(Some(now + REMOTE_BISECTION_WAIT));
        let mut remote = acks.proxies[acks.local_count..].iter().flat_map(AckSummary::rejections);
        let is_rejected_remotely = remote
            .any(|(id, _)| matches!(id.kind, ResourceType::Routes | ResourceType::ExtensionConfig));
        self.remote_bisection_deadlines
            .extend(is_rejected_remotely.then(|| (fleet.clone(), bisection_deadline)));
        let is_bisecting_remotely = is_rejected_remotely && bisection_deadline.is_some();

        let (mut tracked, mut serving_ports) = (HashMap::new(), HashMap::new());

        let rejections = acks.rejections(translator);
        let has_any_nack = acks.proxies.iter().any(|proxy| proxy.rejections().next().is_some());
        for listener in translator.listeners(fleet) {
            let slot = &listener.slot;
            let failure = rejections.listeners.get(slot).map(|it| Refusal::new("Invalid", it));
            let failure = failure.or_else(|| {
                has_any_nack.then(|| acks.listener_failure(listener, is_bisecting_remotely))?
            });
            // Skip the check for a programmed listener unless routes on its port await an ACK. It
            // would visit each of the port's route tables on every change.
            let stays_programmed = !acks.proxies.is_empty()
                && status_store.programmed_state(slot) == Some(&ProgrammedState::Programmed)
                && !status_store.has_unconfirmed_routes(fleet, slot.port);
            let state = if let Some(failure) = failure {
                ProgrammedState::Failed(failure)
            } else if stays_programmed
                || *serving_ports.entry(slot.port).or_insert_with(|| acks.is_port_serving(listener))
            {
                ProgrammedState::Programmed
            } else if acks.proxies.is_empty() && reconnect_deadline.is_none() {
                ProgrammedState::Failed(Refusal::new(
                    PENDING,
                    format!("No proxy of the fleet {fleet} is connected"),
                ))
            } else {
                // Keep the previous state while an update is in flight or a proxy may reconnect.
                let can_keep = |it: &&ProgrammedState| !matches!(it, ProgrammedState::Failed(why) if why.reason == PENDING);
                let pending = ProgrammedState::Unknown("No proxy has accepted it yet");
                status_store.programmed_state(slot).filter(can_keep).cloned().unwrap_or(pending)
            };
            status_store.set_programmed_state(slot, &listener.source, Some(state));
            before.remove(slot);
            tracked.insert(slot.clone(), listener.source.clone());
        }
        serving_ports
            .into_iter()
            .filter(|(_, is_serving)| *is_serving)
            .for_each(|(port, _)| status_store.confirm(fleet, port));
        before
            .iter()
            .for_each(|(slot, owner)| status_store.set_programmed_state(slot, owner, None));
        status_store.set_rejected_objects(fleet, rejections.objects);

        if !tracked.is_empty() {
            self.tracked_listeners.insert(fleet.clone(), tracked);
            self.reconnect_deadlines
                .extend(acks.proxies.is_empty().then(|| (fleet.clone(), reconnect_deadline)));
        }
    }
}

impl FleetAcks<'_> {
    /// Returns Envoy's error detail if any proxy rejects the current version of `id`.
    fn error_detail_for(&self, id: &ResourceId) -> Option<&Name> {
        let resource = self.snapshot.get(id)?;
        self.proxies.iter().find_map(|proxy| proxy.nack_error(id.kind, resource))
    }

    /// Returns why `listener` is not programmed, if a proxy rejects a resource that it depends on.
    fn listener_failure(
        &self,
        listener: &ir::Listener,
        is_bisecting_remotely: bool,
    ) -> Option<Refusal> {
        let mut resources = translate::listener_resource_ids(listener);
        // Ignore resources that are being bisected. The fault probably lies with a single object,
        // which will be quarantined, and not with this listener.
        resources.retain(|id| {
            let is_shared = translate::is_shared_by_routes(id, listener.slot.port);
            !(self.bisector.is_bisecting(id) || (is_bisecting_remotely && is_shared))
        });
        let error_detail = resources.iter().find_map(|id| self.error_detail_for(id))?;
        let reason =
            if error_detail.contains("cannot bind") { "PortUnavailable" } else { "Invalid" };
        Some(Refusal::new(
            reason,
            format!("Envoy rejected this listener's configuration: {error_detail}"),
        ))
    }

    /// Whether any proxy has accepted the Envoy listener of this port, and has received every
    /// resource that the listener waits for while warming. Envoy ACKs a listener before it is warm,
    /// and opens the port only afterwards. Route tables and scopes must be accepted, while a secret
    /// or filter config also counts if it was rejected.
    fn is_port_serving(&self, listener: &ir::Listener) -> bool {
        let Some(listener) = self.snapshot.get(&translate::listener_id(listener)) else {
            return false;
        };
        let scopes = listener.dependencies.iter().filter(|id| id.kind == ResourceType::RouteScope);
        let route_tables =
            scopes.filter_map(|id| self.snapshot.get(id)).flat_map(|scope| &scope.dependencies);
        let needs = listener
            .dependencies
            .iter()
            .filter(|id| id.kind != ResourceType::Cluster)
            .chain(route_tables);
        self.proxies.iter().any(|proxy| {
            proxy.has_accepted(ResourceType::Listener, listener)
                && needs.clone().all(|id| {
                    let is_resolved = |it| {
                        proxy.has_accepted(id.kind, it)
                            || (!matches!(id.kind, ResourceType::RouteScope | ResourceType::Routes)
                                && proxy.nack_error(id.kind, it).is_some())
                    };
                    self.snapshot.get(id).is_some_and(|resource| is_resolved(resource))
                })
        })
    }

    /// Collects the objects that violate a constraint of Envoy's API, the quarantined objects, and
    /// the routes and policies whose backend or TCP filter config a proxy rejects.
    fn rejections(&self, translator: &Translator) -> Rejections {
        let (mut all, quarantined) =
            (translator.violations(self.fleet), self.bisector.rejections());
        all.objects.extend(quarantined.objects);
        all.listeners.extend(quarantined.listeners);
        let mut nacks = self.proxies.iter().flat_map(AckSummary::rejections);
        if !nacks.any(|(id, _)| !matches!(id.kind, ResourceType::Listener | ResourceType::Routes)) {
            return all;
        }
        let mut reject = |key: &Key, error_detail: Option<&Name>| {
            let message =
                |detail: &Name| format!("Envoy rejected this object's configuration: {detail}");
            all.objects.extend(error_detail.map(|it| (key.clone(), message(it))));
        };
        for route in translator.routes(self.fleet) {
            let error_detail =
                route.backends().into_iter().find_map(|it| self.backend_error_detail(it));
            let of_filters =
                || translate::network_filter_ids(route).find_map(|id| self.error_detail_for(&id));
            reject(&route.source, error_detail.or_else(of_filters));
            for rule in route.http_rules().iter().filter(|_| error_detail.is_some()) {
                for applied in &rule.policies {
                    let mut backends =
                        applied.feature_indices.iter().flat_map(|&at| rule.features[at].backends());
                    reject(&applied.policy, backends.find_map(|it| self.backend_error_detail(it)));
                }
            }
        }
        all
    }

    /// Returns Envoy's error detail if a proxy rejects the backend's cluster, endpoints or secrets.
    fn backend_error_detail(&self, name: &Name) -> Option<&Name> {
        let id = ResourceId::new(ResourceType::Cluster, name.clone());
        let needs = self.snapshot.get(&id)?.dependencies.iter();
        [&id].into_iter().chain(needs).find_map(|id| self.error_detail_for(id))
    }
}
