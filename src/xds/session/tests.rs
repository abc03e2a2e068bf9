//! Tests the xDS protocol rules and the order of responses, from the view of a fake [`Client`].

use super::{retention::REMOVAL_GRACE, *};
use crate::{
    snapshot::{ResourceId, ResourceType::*, Version},
    xds::message::ResourceInterest,
};

/// A resource: its type, its name, its content, and the resources that it references.
type Spec<'a> = (ResourceType, &'a str, &'a str, &'a [(ResourceType, &'a str)]);

fn resource((_, name, content, needs): Spec<'_>) -> Arc<Resource> {
    let warms_at_once = matches!(needs, [(Endpoints, _)]);
    let needs = needs.iter().map(|&(kind, name)| ResourceId::new(kind, name)).collect();
    Resource::cluster(name.into(), format!("{name} {content}").into(), needs, warms_at_once)
}

fn snapshot(specs: &[Spec<'_>]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    snapshot.extend(specs.iter().map(|&spec| (spec.0, resource(spec))));
    snapshot
}

impl Snapshot {
    fn extend(&mut self, resources: impl Iterator<Item = (ResourceType, Arc<Resource>)>) {
        resources.for_each(|(kind, it)| drop(self.of_mut(kind).insert(it.name.clone(), it)));
    }
}

/// A route table that routes to `cluster`, with that cluster and its endpoints.
fn routing_to(cluster: &str) -> Snapshot {
    snapshot(&[
        (Cluster, cluster, "", &[(Endpoints, cluster)]),
        (Endpoints, cluster, "", &[]),
        (Routes, "table", cluster, &[(Cluster, cluster)]),
    ])
}

struct Client {
    session: Session,
    is_delta: bool,
    now: Instant,
    /// The latest nonce, version and list of names for each type.
    state: BTreeMap<ResourceType, (Option<u64>, String, Vec<String>)>,
}

impl Client {
    fn new(snapshot: &Snapshot, is_delta: bool) -> Self {
        let empty_endpoints = |name: &Name| resource((Endpoints, name, "empty", &[]));
        let now = Instant::now();
        let session = Session::new(
            snapshot,
            is_delta,
            FallbackResources {
                empty_endpoints,
                rebuild_from_name: |_, _| None,
                merge_filter_configs: |_, _| None,
            },
            now,
        );
        Self { session, is_delta, now, state: BTreeMap::new() }
    }

    /// A client that has received and accepted the snapshot `routing_to("a")`.
    fn in_sync(is_delta: bool) -> Self {
        let mut client = Self::new(&routing_to("a"), is_delta);
        for (kind, names) in [(Cluster, &[][..]), (Endpoints, &["a"]), (Routes, &["table"])] {
            assert_eq!(client.change_subscription(kind, names, &[]).len(), 1);
            assert!(client.ack_or_nack(kind, None).is_empty());
        }
        client
    }

    fn request(
        &mut self,
        kind: ResourceType,
        nonce: Option<u64>,
        error: Option<&str>,
        added: &[&str],
        dropped: &[&str],
    ) -> Vec<String> {
        let owned = |names: &[&str]| names.iter().map(|it| it.to_string()).collect::<Vec<_>>();
        let (_, version, names) = self.state.entry(kind).or_default();
        names.retain(|name| !dropped.contains(&name.as_str()));
        names.extend(owned(added));
        let interest = match self.is_delta {
            true => ResourceInterest::Delta {
                subscribe: owned(added),
                unsubscribe: owned(dropped),
                versions: Default::default(),
            },
            false => {
                ResourceInterest::StateOfTheWorld { names: names.clone(), version: version.clone() }
            }
        };
        self.session
            .handle(Request { kind, nonce, error: error.map(String::from), interest }, self.now);
        self.receive()
    }

    fn nonce(&self, kind: ResourceType) -> Option<u64> {
        self.state.get(&kind)?.0
    }

    fn change_subscription(
        &mut self,
        kind: ResourceType,
        added: &[&str],
        dropped: &[&str],
    ) -> Vec<String> {
        self.request(kind, self.nonce(kind).filter(|_| !self.is_delta), None, added, dropped)
    }

    fn ack_or_nack(&mut self, kind: ResourceType, error: Option<&str>) -> Vec<String> {
        self.request(kind, self.nonce(kind), error, &[], &[])
    }

    fn publish(&mut self, snapshot: &Snapshot) -> Vec<String> {
        self.session.update(snapshot);
        self.receive()
    }

    /// Lets time pass until the session next wants to be woken.
    fn wait(&mut self) -> Vec<String> {
        self.now = self.session.poll(self.now).1.expect("nothing is waiting for time to pass");
        self.receive()
    }

    /// Polls the session, and formats each response as `type name name -removed`.
    fn receive(&mut self) -> Vec<String> {
        let responses = self.session.poll(self.now).0.into_iter().map(|response| {
            let state = self.state.entry(response.kind).or_default();
            (state.0, state.1) = (Some(response.nonce), response.version.to_string());
            let sent = response.resources.iter().map(|it| format!(" {}", it.name));
            let removed =
                response.removed.iter().filter(|_| self.is_delta).map(|name| format!(" -{name}"));
            format!("{}{}", response.kind.plural(), sent.chain(removed).collect::<String>())
        });
        responses.collect()
    }

    fn rejections(&mut self) -> Vec<String> {
        self.session.take_changed_acks();
        self.session
            .reported_acks
            .rejections()
            .map(|(id, detail)| format!("{id}: {detail}"))
            .collect()
    }
}

const NOTHING: [&str; 0] = [];
const BOTH_VARIANTS: [bool; 2] = [true, false];

fn clusters(names: &[&str]) -> Snapshot {
    snapshot(&names.iter().map(|&name| (Cluster, name, "", &[][..])).collect::<Vec<_>>())
}

#[test]
fn a_fresh_client_gets_a_response_even_if_there_is_nothing() {
    for is_delta in BOTH_VARIANTS {
        let mut client = Client::new(&Snapshot::default(), is_delta);
        assert_eq!(client.change_subscription(Listener, &[], &[]), ["listeners"]);
        assert_eq!(client.ack_or_nack(Listener, None), NOTHING);
        assert_eq!(
            client.change_subscription(Routes, &[], &[]),
            NOTHING,
            "only roots have an implied wildcard"
        );
    }
}

#[test]
fn an_empty_name_list_is_a_wildcard_only_until_a_name_is_listed() {
    let mut sotw = Client::new(&clusters(&["a", "b"]), false);
    assert_eq!(sotw.change_subscription(Cluster, &[], &[]), ["clusters a b"]);
    assert_eq!(sotw.change_subscription(Cluster, &["*", "a"], &[]), ["clusters a b"]);
    assert_eq!(sotw.change_subscription(Cluster, &[], &["*"]), NOTHING);
    assert_eq!(sotw.publish(&clusters(&["a", "b", "c"])), NOTHING);
    assert_eq!(sotw.change_subscription(Cluster, &["c"], &[]), ["clusters a c"]);
    assert_eq!(sotw.change_subscription(Cluster, &[], &["a", "c"]), NOTHING);
    assert_eq!(sotw.publish(&clusters(&["a", "b", "c", "d"])), NOTHING);

    let mut delta = Client::new(&clusters(&["a"]), true);
    assert_eq!(delta.change_subscription(Cluster, &[], &[]), ["clusters a"]);
    assert_eq!(delta.change_subscription(Cluster, &["a"], &[]), ["clusters a"]);
    assert_eq!(delta.publish(&clusters(&["a", "b"])), ["clusters b"]);
    assert_eq!(delta.change_subscription(Cluster, &[], &["*", "a", "phantom"]), NOTHING);
    assert_eq!(delta.publish(&clusters(&["a", "b", "c"])), NOTHING);
}

#[test]
fn unsubscribing_under_a_wildcard_says_whether_the_resource_stays() {
    let mut client = Client::new(&clusters(&["a"]), true);
    assert_eq!(
        client.change_subscription(Cluster, &["*", "a", "ghost"], &[]),
        ["clusters a -ghost"]
    );
    assert_eq!(client.change_subscription(Cluster, &[], &["a", "ghost"]), ["clusters a -ghost"]);
}

#[test]
fn a_name_that_does_not_exist_is_answered_and_remembered() {
    for is_delta in BOTH_VARIANTS {
        let mut client = Client::new(&Snapshot::default(), is_delta);
        assert_eq!(client.change_subscription(Endpoints, &["ghost"], &[]), ["endpoints ghost"]);
        assert_eq!(
            client.change_subscription(Secret, &["late"], &[]),
            ["secrets -late"][..usize::from(is_delta)]
        );
        assert_eq!(client.publish(&snapshot(&[(Secret, "late", "", &[])])), ["secrets late"]);
    }
}

#[test]
fn a_stale_nonce_gets_no_response_in_state_of_the_world_but_counts_in_delta() {
    let endpoints =
        |content| snapshot(&[(Endpoints, "a", content, &[]), (Endpoints, "b", "", &[])]);
    for is_delta in BOTH_VARIANTS {
        let mut client = Client::new(&endpoints("old"), is_delta);
        client.change_subscription(Endpoints, &["a"], &[]);
        let stale = client.nonce(Endpoints);
        assert_eq!(client.publish(&endpoints("new")), ["endpoints a"]);
        let (early, late) = (
            client.request(Endpoints, stale, None, &["b"], &[]),
            client.ack_or_nack(Endpoints, None),
        );
        assert_eq!(
            (early.is_empty(), [early, late].concat()),
            (!is_delta, vec!["endpoints b".to_owned()])
        );
    }
}

#[test]
fn a_rejected_resource_is_not_sent_again_until_it_changes() {
    let table =
        |content| snapshot(&[(Routes, "table", content, &[]), (Secret, "other", content, &[])]);
    for is_delta in BOTH_VARIANTS {
        let mut client = Client::new(&table("bad"), is_delta);
        client.change_subscription(Routes, &["table"], &[]);
        assert_eq!(client.ack_or_nack(Routes, Some("boom")), NOTHING);
        assert_eq!(client.ack_or_nack(Routes, None), NOTHING, "a repeated nonce is no ACK");
        assert_eq!(client.session.poll(client.now).1, None);
        assert_eq!(client.rejections(), ["routes/table: boom"]);
        assert_eq!(client.publish(&table("good")), ["routes table"]);
        client.ack_or_nack(Routes, None);
        assert_eq!(client.rejections(), NOTHING);
    }
}

#[test]
fn a_nack_rejects_only_the_cluster_that_its_error_mentions() {
    for is_delta in BOTH_VARIANTS {
        let mut client = Client::new(&clusters(&["bad", "good"]), is_delta);
        client.change_subscription(Cluster, &[], &[]);
        let again =
            client.ack_or_nack(Cluster, Some("Error adding/updating cluster(s) bad: no such file"));
        assert_eq!(again, ["clusters good"][..usize::from(is_delta)]);
        assert_eq!(client.rejections(), ["clusters/bad: no such file"]);
    }
}

#[test]
fn a_switch_goes_cluster_endpoints_route_and_the_old_cluster_last() {
    for is_delta in BOTH_VARIANTS {
        let mut client = Client::in_sync(is_delta);
        let first = client.publish(&routing_to("b"));
        assert_eq!(first[0], if is_delta { "clusters b" } else { "clusters b a" });
        assert!(!first.iter().any(|it| it.starts_with("routes")));
        assert_eq!(
            client.change_subscription(Endpoints, &["b"], &[]),
            ["endpoints b", "routes table"]
        );

        // The old cluster stays for as long as the proxy may route to it.
        assert_eq!(client.ack_or_nack(Routes, Some("boom")), NOTHING);
        client.now += REMOVAL_GRACE * 10;
        assert_eq!(client.receive(), NOTHING);
        let mut fixed = routing_to("b");
        fixed.extend(
            [(Routes, resource((Routes, "table", "fixed", &[(Cluster, "b")])))].into_iter(),
        );
        assert_eq!(client.publish(&fixed), ["routes table"]);
        assert_eq!(client.ack_or_nack(Routes, None), NOTHING);
        assert_eq!(client.wait(), [if is_delta { "clusters -a" } else { "clusters b" }]);
    }
}

#[test]
fn a_route_waits_a_bounded_time_for_a_dns_cluster_and_endpoints_never_wait() {
    let with_dns = |content| {
        let mut snapshot = routing_to("a");
        let added = [
            (Cluster, "dns", "", &[][..]),
            (Endpoints, "a", content, &[]),
            (Routes, "table", "both", &[(Cluster, "a"), (Cluster, "dns")]),
        ];
        snapshot.extend(added.into_iter().map(|spec| (spec.0, resource(spec))));
        snapshot
    };
    let mut acking = Client::in_sync(true);
    assert_eq!(acking.publish(&with_dns("")), ["clusters dns"]);
    assert_eq!(acking.ack_or_nack(Cluster, None), ["routes table"]);

    let mut silent = Client::in_sync(true);
    assert_eq!(silent.publish(&with_dns("")), ["clusters dns"]);
    assert_eq!(silent.publish(&with_dns("moved")), ["endpoints a"]);
    assert_eq!(silent.wait(), ["routes table"]);
}

#[test]
fn a_route_table_is_not_starved_by_a_stream_of_new_clusters() {
    let mut client = Client::in_sync(true);
    assert_eq!(client.publish(&routing_to("b")), ["clusters b"]);
    assert_eq!(client.publish(&routing_to("c")), ["clusters c"]);
    assert_eq!(client.change_subscription(Endpoints, &["b"], &[]), ["endpoints b", "routes table"]);
    assert_eq!(client.ack_or_nack(Routes, None), NOTHING);
    assert_eq!(client.change_subscription(Endpoints, &["c"], &[]), ["endpoints c", "routes table"]);
}

#[test]
fn a_changed_cluster_is_followed_by_its_unchanged_endpoints() {
    let mut changed = routing_to("a");
    changed
        .extend([(Cluster, resource((Cluster, "a", "changed", &[(Endpoints, "a")])))].into_iter());
    for is_delta in BOTH_VARIANTS {
        assert_eq!(Client::in_sync(is_delta).publish(&changed), ["clusters a", "endpoints a"]);
    }
}

#[test]
fn a_secret_that_has_just_gone_is_still_given_to_the_cluster_that_needs_it() {
    let mut client = Client::in_sync(true);
    let mut brief = routing_to("a");
    brief.extend(
        [(Cluster, "tls", "", &[(Secret, "ca")][..]), (Secret, "ca", "", &[])]
            .into_iter()
            .map(|it| (it.0, resource(it))),
    );
    assert_eq!(client.publish(&brief), ["clusters tls"]);
    assert_eq!(client.publish(&routing_to("a")), NOTHING);
    assert_eq!(client.change_subscription(Secret, &["ca"], &[]), ["secrets ca"]);
}

#[test]
fn a_reconnecting_client_is_sent_only_what_differs_and_routes_wait_for_its_clusters() {
    let (before, after) = (routing_to("a"), routing_to("b"));
    let resume = |client: &mut Client, kind: ResourceType, subscribe: &[&str]| {
        let versions = before
            .of(kind)
            .values()
            .map(|it| (it.name.to_string(), it.version.to_string()))
            .collect();
        let subscribe = subscribe.iter().map(|it| it.to_string()).collect();
        let interest = ResourceInterest::Delta { subscribe, unsubscribe: Vec::new(), versions };
        client.session.handle(Request { kind, nonce: None, error: None, interest }, client.now);
        client.receive()
    };
    let mut client = Client::new(&before, true);
    for (kind, names) in [(Cluster, &[][..]), (Endpoints, &["a"]), (Routes, &["table"])] {
        assert_eq!(resume(&mut client, kind, names), NOTHING);
    }
    assert!(
        client
            .session
            .take_changed_acks()
            .unwrap()
            .has_accepted(Routes, &before.of(Routes)["table"])
    );

    let mut client = Client::new(&after, true);
    assert_eq!(
        resume(&mut client, Endpoints, &["a"]),
        NOTHING,
        "the old endpoints are still in use"
    );
    assert_eq!(resume(&mut client, Routes, &["table"]), NOTHING);
    assert_eq!(resume(&mut client, Cluster, &[]), ["clusters b"]);
    assert_eq!(client.change_subscription(Endpoints, &["b"], &[]), ["endpoints b", "routes table"]);

    // A reconnecting client that had no clusters reports no CDS versions, just like a new one.
    let mut client = Client::new(&after, true);
    assert_eq!(client.change_subscription(Cluster, &[], &[]), ["clusters b"]);
    assert_eq!(resume(&mut client, Routes, &["table"]), NOTHING);
    assert_eq!(client.change_subscription(Endpoints, &["b"], &[]), ["endpoints b", "routes table"]);
}

#[test]
fn a_state_of_the_world_version_does_not_cover_a_name_that_was_never_sent() {
    let both = snapshot(&[(Endpoints, "a", "", &[]), (Endpoints, "b", "", &[])]);
    let of_a = Version::of_set([both.of(Endpoints)["a"].version]).to_string();
    for (names, expected) in [(&["a"][..], &[][..]), (&["a", "b"], &["endpoints a b"])] {
        let mut client = Client::new(&both, false);
        client.state.insert(Endpoints, (None, of_a.clone(), Vec::new()));
        assert_eq!(client.change_subscription(Endpoints, names, &[]), expected);
    }
}

#[test]
fn retained_resources_stay_bounded_for_a_client_that_never_acks() {
    let mut client = Client::in_sync(true);
    for number in 0..1000 {
        client.now += Duration::from_secs(1);
        client.publish(&routing_to(&format!("c{number}")));
    }
    let retained: usize = client.session.subscriptions.iter().map(|it| it.retained().count()).sum();
    assert!(retained + client.session.warming.len() < 50, "{retained} resources are retained");
}
