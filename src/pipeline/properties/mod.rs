//! Property tests: invariants of the [`Model`] that must hold for any input.
//!
//! [`generate`] makes random manifests for the tests in this file. [`tenants`](mod@tenants) makes
//! guarded objects with random mistakes for the tests in [`guards`].

mod generate;
mod guards;
mod tenants;

use std::collections::{BTreeMap, BTreeSet};

use generate::{PORTS, key, object, object_set};
use jiff::Timestamp;
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
use prost::Message;
use serde_json::Value;

use super::Model;
use crate::{
    ir::{ListenerSlot, Transport},
    resource::{Catalog, Decoded, Entry, Key, Origin, Problem},
    snapshot::{FleetSnapshots, ResourceId, ResourceType},
    status::{ACCEPTED, CONFLICTED, ConditionStatus, Status},
    store::Batch,
    transform::{Registry, Settings},
    translate,
};

/// The model under test, with the snapshots that it last produced.
struct TestModel {
    catalog: Catalog,
    model: Model,
    fleets: FleetSnapshots,
}

impl TestModel {
    fn of(objects: &[Value]) -> Self {
        let registry = Registry::standard();
        let catalog = registry.catalog();
        let mut subject = Self {
            catalog,
            model: Model::new(
                registry,
                Settings { controller: "chancery.dev/gateway".into(), ..Settings::default() },
            ),
            fleets: FleetSnapshots::default(),
        };
        subject.apply(objects.iter().map(|object| (object, true)));
        subject
    }

    /// Writes each object that is paired with `true`, and deletes each one paired with `false`.
    fn apply<'o>(&mut self, edits: impl IntoIterator<Item = (&'o Value, bool)>) {
        let entries = edits.into_iter().filter_map(|(object, stays)| {
            let entry = match self.catalog.decode(object.clone(), Origin::default()) {
                Decoded::Valid(entry) => entry,
                Decoded::Invalid(entry, why) => {
                    let error = Problem::error(Origin::default(), why.to_string());
                    Entry { error: Some(error.into()), ..entry }
                }
                Decoded::Unknown(_, placeholder) => placeholder?,
                Decoded::Ignored(_) => return None,
            };
            Some((entry.key.clone(), stays.then(|| entry.into())))
        });
        let batch: Batch = entries.collect();
        self.fleets = self.model.apply(batch, Timestamp::UNIX_EPOCH);
    }

    fn statuses(&self) -> BTreeMap<Key, Status> {
        self.model
            .status_store
            .statuses()
            .iter()
            .map(|(key, row)| (key.clone(), Status::clone(&row.status)))
            .collect()
    }

    /// The slot of each listener that is served, and `None` for each that is rejected.
    fn listener_slots(&self) -> BTreeMap<(Key, String), Option<ListenerSlot>> {
        let listeners = self.statuses().into_iter().flat_map(|(key, status)| {
            status
                .listeners
                .into_iter()
                .map(move |it| ((key.clone(), it.name.to_string()), it.outcome.ok()))
        });
        listeners.collect()
    }

    /// The hostnames that have a filter chain or virtual host on the slot's port, read from the
    /// encoded resources.
    fn hosts_on(&self, slot: &ListenerSlot) -> Vec<String> {
        use envoy_types::pb::envoy::config::{
            listener::v3::Listener, route::v3::RouteConfiguration,
        };

        let snapshot = self.fleets.get(&slot.fleet).unwrap();
        let Some(listener) = snapshot.of(ResourceType::Listener).values().find(|it| {
            translate::is_listener_of(
                &ResourceId::new(ResourceType::Listener, it.name.clone()),
                slot.port,
            )
        }) else {
            return Vec::new();
        };
        match slot.port.transport {
            Transport::Udp => vec!["*".into()],
            Transport::Http => {
                let tables = snapshot.of(ResourceType::Routes).values();
                let tables = tables.filter(|it| {
                    translate::is_shared_by_routes(
                        &ResourceId::new(ResourceType::Routes, it.name.clone()),
                        slot.port,
                    )
                });
                let tables = tables.map(|it| RouteConfiguration::decode(it.bytes.clone()).unwrap());
                let domains = tables.enumerate().flat_map(|(index, table)| {
                    // Every route scope repeats the wildcard hosts, so count them only once.
                    let domains = table.virtual_hosts.into_iter().flat_map(|host| host.domains);
                    domains.filter(move |it| index == 0 || !it.starts_with('*'))
                });
                domains.collect()
            }
            _ => Listener::decode(listener.bytes.clone())
                .unwrap()
                .filter_chains
                .into_iter()
                .map(|it| it.name)
                .collect(),
        }
    }
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn shuffled_input_gives_the_same_bytes(
        (objects, shuffled) in object_set().prop_flat_map(|it| (Just(it.clone()), Just(it).prop_shuffle())),
    ) {
        let (whole, mut piecemeal) = (TestModel::of(&objects), TestModel::of(&[]));
        shuffled.iter().for_each(|object| piecemeal.apply([(object, true)]));
        prop_assert_eq!(&piecemeal.fleets, &whole.fleets);
        prop_assert_eq!(piecemeal.statuses(), whole.statuses());
    }

    #[test]
    fn incremental_equals_fresh(
        start in object_set(),
        steps in vec(vec((object(), any::<Option<Index>>()), 1..4), 1..8),
    ) {
        let mut subject = TestModel::of(&start);
        let mut objects: BTreeMap<_, _> = start.into_iter().map(|it| (key(&it), it)).collect();
        for step in steps {
            let mut edits = Vec::new();
            for (written, deleted) in step {
                let deleted = deleted.map(|index| index.get(&objects.keys().cloned().collect::<Vec<_>>()).clone());
                edits.extend(deleted.and_then(|key| objects.remove(&key)).map(|object| (object, false)));
                objects.insert(key(&written), written.clone());
                edits.push((written, true));
            }
            subject.apply(edits.iter().map(|(object, stays)| (object, *stays)));

            let fresh = TestModel::of(&objects.values().cloned().collect::<Vec<_>>());
            prop_assert_eq!(subject.statuses(), fresh.statuses());
            // A fleet on hold keeps the snapshot that it had, which a fresh start cannot know.
            let mut expected = fresh.fleets.0.clone();
            for (name, _) in fresh.fleets.0.iter().filter(|(_, snapshot)| snapshot.is_none()) {
                expected.insert(name.clone(), subject.fleets.0[name].clone());
            }
            prop_assert_eq!(&subject.fleets.0, &expected);
        }

        subject.apply(objects.values().map(|object| (object, false)));
        prop_assert!(subject.fleets.0.is_empty() && subject.statuses().is_empty());
        prop_assert_eq!(subject.model.retained(), 0);
    }

    /// The references are read from the encoded resources, not from the dependencies they declare.
    #[test]
    fn a_snapshot_holds_exactly_the_names_that_it_refers_to(objects in object_set()) {
        for snapshot in TestModel::of(&objects).fleets.0.values().flatten() {
            let mut named = BTreeSet::new();
            collect_references(&translate::json::snapshot(snapshot, &[]), "", &mut named);
            let kinds = ResourceType::ALL.into_iter().filter(|kind| !matches!(kind, ResourceType::Listener | ResourceType::RouteScope));
            let held = kinds.flat_map(|kind| snapshot.of(kind).keys().map(move |name| ResourceId::new(kind, name.clone())));
            prop_assert_eq!(named, held.collect::<BTreeSet<_>>());
        }
    }

    #[test]
    fn a_listener_is_served_or_rejected_and_a_hostname_has_one_owner(objects in object_set()) {
        let subject = TestModel::of(&objects);
        prop_assert_eq!(subject.model.store.entries().find_map(|it| it.error.clone()), None);
        let mut owned = BTreeSet::new();
        for (key, status) in subject.statuses() {
            let object = objects.iter().find(|it| is_object(it, &key)).unwrap();
            let is_admitted = status.conditions.iter().all(|it| !matches!(it.reason, "NotAllowed" | "ParentNotAccepted"));
            if let Some(wanted) = object["spec"]["listeners"].as_array().filter(|_| is_admitted) {
                prop_assert_eq!(status.listeners.len(), wanted.len());
            }
            for listener in &status.listeners {
                let accepted = listener.conditions.iter().find(|it| it.kind == ACCEPTED).unwrap();
                prop_assert_eq!(accepted.status == ConditionStatus::True, listener.outcome.is_ok());
                match &listener.outcome {
                    Err(refusal) => prop_assert!(!refusal.message.is_empty()),
                    Ok(slot) => {
                        let hosts = subject.hosts_on(slot);
                        prop_assert_eq!(hosts.iter().filter(|it| *it == slot.host.as_str()).count(), 1);
                        prop_assert!(owned.insert((slot.clone(), key.clone())));
                    }
                }
            }
        }

        // Nothing else is served, and one socket speaks one protocol.
        let fleets = subject.fleets.0.keys();
        let served = fleets.flat_map(|fleet| subject.model.translator.listeners(fleet));
        let served: BTreeSet<_> = served.map(|it| (it.slot.clone(), it.source.clone())).collect();
        prop_assert_eq!(&served, &owned);
        for (fleet, snapshot) in &subject.fleets.0 {
            let ports: BTreeSet<_> = owned.iter().filter(|it| it.0.fleet == *fleet).map(|it| it.0.port).collect();
            let sockets: BTreeSet<_> = ports.iter().map(|it| (it.number, it.transport == Transport::Udp)).collect();
            prop_assert!(ports.iter().all(|port| PORTS.contains(&port.number)));
            prop_assert_eq!(sockets.len(), snapshot.as_ref().unwrap().of(ResourceType::Listener).len());
        }
    }

    #[test]
    fn removing_a_rejected_listener_does_not_affect_other_listeners(objects in object_set()) {
        let subject = TestModel::of(&objects);
        for (key, status) in subject.statuses().into_iter().filter(|(_, it)| it.listeners.len() > 1) {
            for (index, listener) in status.listeners.iter().enumerate().filter(|(_, it)| it.outcome.is_err()) {
                let conflict = listener.conditions.iter().find(|it| it.kind == CONFLICTED).unwrap();
                // Skip a listener that conflicts with a sibling: another listener of its own
                // object, or one of its Gateway's ListenerSets.
                let as_winner = format!("listener {} of {key} ", listener.name);
                let sets = subject.statuses().into_iter().filter(|(it, _)| it.kind.name == "ListenerSet");
                let mut of_sets = sets.flat_map(|(_, set)| set.listeners).filter_map(|it| it.outcome.err());
                if conflict.message.contains(&format!(" of {key} ")) || of_sets.any(|it| it.message.starts_with(&as_winner)) {
                    continue;
                }
                let mut fewer = objects.clone();
                let owner = fewer.iter_mut().find(|it| is_object(it, &key)).unwrap();
                owner["spec"]["listeners"].as_array_mut().unwrap().remove(index);
                let mut expected = subject.listener_slots();
                expected.remove(&(key.clone(), listener.name.to_string()));
                prop_assert_eq!(TestModel::of(&fewer).listener_slots(), expected);
            }
        }
    }
}

fn is_object(object: &Value, key: &Key) -> bool {
    let metadata = &object["metadata"];
    object["kind"] == key.kind.name
        && metadata["name"] == *key.name
        && metadata["namespace"] == *key.namespace
}

/// Collects the xDS resources that `value` references. `field` is the key of `value` in its parent.
fn collect_references(value: &Value, field: &str, named: &mut BTreeSet<ResourceId>) {
    let mut note =
        |kind, name: &Value| named.extend(name.as_str().map(|name| ResourceId::new(kind, name)));
    note(ResourceType::Routes, &value["route_config_name"]);
    note(ResourceType::Routes, &value["route_configuration_name"]);
    note(ResourceType::Cluster, &value["cluster"]);
    note(ResourceType::Cluster, &value["envoy_grpc"]["cluster_name"]);
    let by_name = [
        ("sds_config", ResourceType::Secret),
        ("config_discovery", ResourceType::ExtensionConfig),
        ("eds_cluster_config", ResourceType::Endpoints),
    ];
    for (_, kind) in by_name.into_iter().filter(|(marker, _)| value.get(marker).is_some()) {
        note(kind, &value["name"]);
    }
    if field == "weighted_clusters" {
        value["clusters"]
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|it| note(ResourceType::Cluster, &it["name"]));
    }
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_references(item, field, named)),
        Value::Object(fields) => {
            fields.iter().for_each(|(field, value)| collect_references(value, field, named))
        }
        _ => {}
    }
}
