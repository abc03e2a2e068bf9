//! The protocol's rules and the order of sending, as a client sees them.

use super::{retention::GRACE, *};
use crate::{
    snapshot::{Id, Type::*, Version},
    xds::message::Interest,
};

/// A resource: its type, its name, its content, and what it names.
type Spec<'a> = (Type, &'a str, &'a str, &'a [(Type, &'a str)]);

fn resource((_, name, content, needs): Spec<'_>) -> Arc<Resource> {
    let warms_at_once = matches!(needs, [(Endpoints, _)]);
    let needs = needs.iter().map(|&(kind, name)| Id::new(kind, name)).collect();
    Resource::cluster(name.into(), format!("{name} {content}").into(), needs, warms_at_once)
}

fn snapshot(specs: &[Spec<'_>]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    snapshot.extend(specs.iter().map(|&spec| (spec.0, resource(spec))));
    snapshot
}

impl Snapshot {
    fn extend(&mut self, resources: impl Iterator<Item = (Type, Arc<Resource>)>) {
        resources.for_each(|(kind, it)| drop(self.of_mut(kind).insert(it.name.clone(), it)));
    }
}

/// A table that routes to `cluster`, with that cluster and its endpoints.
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
    state: BTreeMap<Type, (Option<u64>, String, Vec<String>)>,
}

impl Client {
    fn new(snapshot: &Snapshot, is_delta: bool) -> Self {
        let empty_endpoints = |name: &Name| resource((Endpoints, name, "empty", &[]));
        let now = Instant::now();
        let session = Session::new(
            snapshot,
            is_delta,
            StandIns { empty_endpoints, recalled: |_, _| None, bridge: |_, _| None },
            now,
        );
        Self { session, is_delta, now, state: BTreeMap::new() }
    }

    /// One that has, and has accepted, [`routing_to`] `a`.
    fn settled(is_delta: bool) -> Self {
        let mut client = Self::new(&routing_to("a"), is_delta);
        for (kind, names) in [(Cluster, &[][..]), (Endpoints, &["a"]), (Routes, &["table"])] {
            assert_eq!(client.change(kind, names, &[]).len(), 1);
            assert!(client.answer(kind, None).is_empty());
        }
        client
    }

    fn request(
        &mut self,
        kind: Type,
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
            true => Interest::Delta {
                subscribe: owned(added),
                unsubscribe: owned(dropped),
                versions: Default::default(),
            },
            false => Interest::World { names: names.clone(), version: version.clone() },
        };
        self.session
            .handle(Request { kind, nonce, error: error.map(String::from), interest }, self.now);
        self.receive()
    }

    fn nonce(&self, kind: Type) -> Option<u64> {
        self.state.get(&kind)?.0
    }

    fn change(&mut self, kind: Type, added: &[&str], dropped: &[&str]) -> Vec<String> {
        self.request(kind, self.nonce(kind).filter(|_| !self.is_delta), None, added, dropped)
    }

    fn answer(&mut self, kind: Type, error: Option<&str>) -> Vec<String> {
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

    /// Each response as `type name name -removed`.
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

    fn refusals(&mut self) -> Vec<String> {
        self.session.take_verdicts();
        self.session.reported.refusals().map(|(id, words)| format!("{id}: {words}")).collect()
    }
}

const NOTHING: [&str; 0] = [];
const BOTH: [bool; 2] = [true, false];

fn clusters(names: &[&str]) -> Snapshot {
    snapshot(&names.iter().map(|&name| (Cluster, name, "", &[][..])).collect::<Vec<_>>())
}

#[test]
fn a_fresh_client_gets_a_response_even_if_there_is_nothing() {
    for is_delta in BOTH {
        let mut client = Client::new(&Snapshot::default(), is_delta);
        assert_eq!(client.change(Listener, &[], &[]), ["listeners"]);
        assert_eq!(client.answer(Listener, None), NOTHING);
        assert_eq!(client.change(Routes, &[], &[]), NOTHING, "only roots have an implied wildcard");
    }
}

#[test]
fn naming_nothing_is_a_wildcard_only_until_something_was_named() {
    let mut world = Client::new(&clusters(&["a", "b"]), false);
    assert_eq!(world.change(Cluster, &[], &[]), ["clusters a b"]);
    assert_eq!(world.change(Cluster, &["*", "a"], &[]), ["clusters a b"]);
    assert_eq!(world.change(Cluster, &[], &["*"]), NOTHING);
    assert_eq!(world.publish(&clusters(&["a", "b", "c"])), NOTHING);
    assert_eq!(world.change(Cluster, &["c"], &[]), ["clusters a c"]);
    assert_eq!(world.change(Cluster, &[], &["a", "c"]), NOTHING);
    assert_eq!(world.publish(&clusters(&["a", "b", "c", "d"])), NOTHING);

    let mut delta = Client::new(&clusters(&["a"]), true);
    assert_eq!(delta.change(Cluster, &[], &[]), ["clusters a"]);
    assert_eq!(delta.change(Cluster, &["a"], &[]), ["clusters a"]);
    assert_eq!(delta.publish(&clusters(&["a", "b"])), ["clusters b"]);
    assert_eq!(delta.change(Cluster, &[], &["*", "a", "phantom"]), NOTHING);
    assert_eq!(delta.publish(&clusters(&["a", "b", "c"])), NOTHING);
}

#[test]
fn unsubscribing_under_a_wildcard_says_whether_the_resource_stays() {
    let mut client = Client::new(&clusters(&["a"]), true);
    assert_eq!(client.change(Cluster, &["*", "a", "ghost"], &[]), ["clusters a -ghost"]);
    assert_eq!(client.change(Cluster, &[], &["a", "ghost"]), ["clusters a -ghost"]);
}

#[test]
fn a_name_that_does_not_exist_is_answered_and_remembered() {
    for is_delta in BOTH {
        let mut client = Client::new(&Snapshot::default(), is_delta);
        assert_eq!(client.change(Endpoints, &["ghost"], &[]), ["endpoints ghost"]);
        assert_eq!(
            client.change(Secret, &["late"], &[]),
            ["secrets -late"][..usize::from(is_delta)]
        );
        assert_eq!(client.publish(&snapshot(&[(Secret, "late", "", &[])])), ["secrets late"]);
    }
}

#[test]
fn a_stale_nonce_gets_no_response_in_state_of_the_world_but_counts_in_delta() {
    let endpoints =
        |content| snapshot(&[(Endpoints, "a", content, &[]), (Endpoints, "b", "", &[])]);
    for is_delta in BOTH {
        let mut client = Client::new(&endpoints("old"), is_delta);
        client.change(Endpoints, &["a"], &[]);
        let stale = client.nonce(Endpoints);
        assert_eq!(client.publish(&endpoints("new")), ["endpoints a"]);
        let (early, late) =
            (client.request(Endpoints, stale, None, &["b"], &[]), client.answer(Endpoints, None));
        assert_eq!(
            (early.is_empty(), [early, late].concat()),
            (!is_delta, vec!["endpoints b".to_owned()])
        );
    }
}

#[test]
fn what_is_refused_is_not_sent_again_until_it_changes() {
    let table =
        |content| snapshot(&[(Routes, "table", content, &[]), (Secret, "other", content, &[])]);
    for is_delta in BOTH {
        let mut client = Client::new(&table("bad"), is_delta);
        client.change(Routes, &["table"], &[]);
        assert_eq!(client.answer(Routes, Some("boom")), NOTHING);
        assert_eq!(client.answer(Routes, None), NOTHING, "a repeated nonce is no ACK");
        assert_eq!(client.session.poll(client.now).1, None);
        assert_eq!(client.refusals(), ["routes/table: boom"]);
        assert_eq!(client.publish(&table("good")), ["routes table"]);
        client.answer(Routes, None);
        assert_eq!(client.refusals(), NOTHING);
    }
}

#[test]
fn only_the_cluster_that_a_nack_names_is_blamed() {
    for is_delta in BOTH {
        let mut client = Client::new(&clusters(&["bad", "good"]), is_delta);
        client.change(Cluster, &[], &[]);
        let again =
            client.answer(Cluster, Some("Error adding/updating cluster(s) bad: no such file"));
        assert_eq!(again, ["clusters good"][..usize::from(is_delta)]);
        assert_eq!(client.refusals(), ["clusters/bad: no such file"]);
    }
}

#[test]
fn a_switch_goes_cluster_endpoints_route_and_the_old_cluster_last() {
    for is_delta in BOTH {
        let mut client = Client::settled(is_delta);
        let first = client.publish(&routing_to("b"));
        assert_eq!(first[0], if is_delta { "clusters b" } else { "clusters b a" });
        assert!(!first.iter().any(|it| it.starts_with("routes")));
        assert_eq!(client.change(Endpoints, &["b"], &[]), ["endpoints b", "routes table"]);

        // The old cluster stays for as long as the proxy may route to it.
        assert_eq!(client.answer(Routes, Some("boom")), NOTHING);
        client.now += GRACE * 10;
        assert_eq!(client.receive(), NOTHING);
        let mut mended = routing_to("b");
        mended.extend(
            [(Routes, resource((Routes, "table", "mended", &[(Cluster, "b")])))].into_iter(),
        );
        assert_eq!(client.publish(&mended), ["routes table"]);
        assert_eq!(client.answer(Routes, None), NOTHING);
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
    let mut acking = Client::settled(true);
    assert_eq!(acking.publish(&with_dns("")), ["clusters dns"]);
    assert_eq!(acking.answer(Cluster, None), ["routes table"]);

    let mut silent = Client::settled(true);
    assert_eq!(silent.publish(&with_dns("")), ["clusters dns"]);
    assert_eq!(silent.publish(&with_dns("moved")), ["endpoints a"]);
    assert_eq!(silent.wait(), ["routes table"]);
}

#[test]
fn a_table_is_not_starved_by_a_stream_of_new_clusters() {
    let mut client = Client::settled(true);
    assert_eq!(client.publish(&routing_to("b")), ["clusters b"]);
    assert_eq!(client.publish(&routing_to("c")), ["clusters c"]);
    assert_eq!(client.change(Endpoints, &["b"], &[]), ["endpoints b", "routes table"]);
    assert_eq!(client.answer(Routes, None), NOTHING);
    assert_eq!(client.change(Endpoints, &["c"], &[]), ["endpoints c", "routes table"]);
}

#[test]
fn a_changed_cluster_is_followed_by_its_unchanged_endpoints() {
    let mut changed = routing_to("a");
    changed
        .extend([(Cluster, resource((Cluster, "a", "changed", &[(Endpoints, "a")])))].into_iter());
    for is_delta in BOTH {
        assert_eq!(Client::settled(is_delta).publish(&changed), ["clusters a", "endpoints a"]);
    }
}

#[test]
fn a_secret_that_has_just_gone_is_still_given_to_the_cluster_that_needs_it() {
    let mut client = Client::settled(true);
    let mut brief = routing_to("a");
    brief.extend(
        [(Cluster, "tls", "", &[(Secret, "ca")][..]), (Secret, "ca", "", &[])]
            .into_iter()
            .map(|it| (it.0, resource(it))),
    );
    assert_eq!(client.publish(&brief), ["clusters tls"]);
    assert_eq!(client.publish(&routing_to("a")), NOTHING);
    assert_eq!(client.change(Secret, &["ca"], &[]), ["secrets ca"]);
}

#[test]
fn a_reconnecting_client_is_sent_only_what_differs_and_routes_wait_for_its_clusters() {
    let (before, after) = (routing_to("a"), routing_to("b"));
    let resume = |client: &mut Client, kind: Type, subscribe: &[&str]| {
        let versions = before
            .of(kind)
            .values()
            .map(|it| (it.name.to_string(), it.version.to_string()))
            .collect();
        let subscribe = subscribe.iter().map(|it| it.to_string()).collect();
        let interest = Interest::Delta { subscribe, unsubscribe: Vec::new(), versions };
        client.session.handle(Request { kind, nonce: None, error: None, interest }, client.now);
        client.receive()
    };
    let mut client = Client::new(&before, true);
    for (kind, names) in [(Cluster, &[][..]), (Endpoints, &["a"]), (Routes, &["table"])] {
        assert_eq!(resume(&mut client, kind, names), NOTHING);
    }
    assert!(client.session.take_verdicts().unwrap().accepts(Routes, &before.of(Routes)["table"]));

    let mut client = Client::new(&after, true);
    assert_eq!(
        resume(&mut client, Endpoints, &["a"]),
        NOTHING,
        "the old endpoints are still in use"
    );
    assert_eq!(resume(&mut client, Routes, &["table"]), NOTHING);
    assert_eq!(resume(&mut client, Cluster, &[]), ["clusters b"]);
    assert_eq!(client.change(Endpoints, &["b"], &[]), ["endpoints b", "routes table"]);

    // One that had no clusters reports no versions for them, just as a fresh one.
    let mut client = Client::new(&after, true);
    assert_eq!(client.change(Cluster, &[], &[]), ["clusters b"]);
    assert_eq!(resume(&mut client, Routes, &["table"]), NOTHING);
    assert_eq!(client.change(Endpoints, &["b"], &[]), ["endpoints b", "routes table"]);
}

#[test]
fn a_state_of_the_world_version_does_not_vouch_for_a_name_that_was_never_sent() {
    let both = snapshot(&[(Endpoints, "a", "", &[]), (Endpoints, "b", "", &[])]);
    let of_a = Version::of_set([both.of(Endpoints)["a"].version]).to_string();
    for (names, expected) in [(&["a"][..], &[][..]), (&["a", "b"], &["endpoints a b"])] {
        let mut client = Client::new(&both, false);
        client.state.insert(Endpoints, (None, of_a.clone(), Vec::new()));
        assert_eq!(client.change(Endpoints, names, &[]), expected);
    }
}

#[test]
fn a_client_that_never_answers_holds_no_more_as_clusters_come_and_go() {
    let mut client = Client::settled(true);
    for number in 0..1000 {
        client.now += Duration::from_secs(1);
        client.publish(&routing_to(&format!("c{number}")));
    }
    let retained: usize = client.session.subscriptions.iter().map(|it| it.retained().count()).sum();
    assert!(retained + client.session.warming.len() < 50, "{retained} resources are retained");
}
