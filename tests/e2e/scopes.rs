//! `routeScopes`: many small route tables that route as one large one does.

use std::collections::BTreeSet;

use crate::rig::{traffic::Traffic, *};

both_variants!(
    the_count_changes_under_load_and_a_restart_sends_nothing,
    the_count_changes_while_chancery_is_down,
    connections_that_drain_keep_their_tables_and_backends
);

pub const SCOPED_GATEWAY: &str = "
Gateway gw:
  infrastructure: {parametersRef: {group: chancery.dev, kind: GatewayParameters, name: fleet}}
  listeners: [{name: http, protocol: HTTP, port: $http}]";

pub fn set_scopes(rig: &Rig, count: u16) {
    rig.write("parameters", &format!("GatewayParameters fleet: {{routeScopes: {count}}}"));
}

pub fn site(number: usize, backend: &str) -> String {
    format!(
        "HTTPRoute site-{number}: {{hostnames: [site-{number}.test], rules: [backendRefs: [{{name: {backend}, port: 80}}]]}}\n"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn generated_requests_go_where_one_table_sends_them() {
    for seed in 1..=2 {
        let mut rig = Rig::new();
        let mut traffic = Traffic::new(&rig, seed).await;
        let cases = Vec::from_iter((0..300).map(|_| traffic.case(&rig)));
        let mut expected = Vec::new();
        for count in [0, 7, 256] {
            rig.kill();
            set_scopes(&rig, count);
            let envoy = rig.run().await;
            for (at, case) in cases.iter().enumerate() {
                match expected.get(at) {
                    None => expected.push(case.send().await),
                    Some(it) => assert_eq!(
                        case.send().await,
                        *it,
                        "{count}: {} {:?}",
                        case.url,
                        case.headers
                    ),
                }
            }
            assert_eq!(
                envoy
                    .stats("[.]config_reload$")
                    .await
                    .keys()
                    .filter(|it| it.contains(".rds."))
                    .count(),
                2 * usize::from(count.max(1))
            );
            assert_eq!(envoy.rejections().await, 0);
        }
        assert!(BTreeSet::from_iter(expected.iter().map(|it| &it.rule)).len() > 20);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_route_reloads_one_table_and_its_checks_hold() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    set_scopes(&rig, 16);
    rig.write("gateway", SCOPED_GATEWAY);
    rig.write("sites", &String::from_iter((0..50).map(|it| site(it, "a"))));
    let envoy = rig.run().await;
    let reloads = async || envoy.stat("rds[.].*config_reload$").await;
    let before = reloads().await;

    let policy = "
Secret users: {stringData: {ann: open}}
TrafficPolicy guard:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: site-50}]
  basicAuth: {secretRef: {name: users}}";
    rig.write("guarded", &(site(50, "a") + policy));
    let request = rig.get("/").host("site-50.test");
    eventually!(request.outcome().await == "401");
    assert_eq!(reloads().await, before + 1);

    let suffix = rig.table_suffix();
    for index in 0..16 {
        let scope = format!("http-{}{suffix}/16/{index}", rig.port("http"));
        assert_eq!(request.clone().header("x-chancery-scope", &scope).outcome().await, "401");
    }
    let reply = request.basic("ann", "open").send().await;
    assert_eq!((reply.outcome().as_str(), reply.seen_header("x-chancery-scope")), ("a", None));
}

async fn the_count_changes_under_load_and_a_restart_sends_nothing(variant: Variant) {
    let mut rig = Rig::new();
    rig.backend("a").await;
    set_scopes(&rig, 0);
    rig.write("gateway", SCOPED_GATEWAY);
    rig.write("sites", &site(0, "a"));
    let envoy = rig.run_with(variant).await;

    // A change of the count drains connections, so each request has one of its own.
    let request = rig.get("/").host("site-0.test");
    for (round, count) in [(1, 4), (2, 9), (3, 0), (4, 4)] {
        set_scopes(&rig, count);
        rig.write(&format!("site-{round}"), &site(round, "a"));
        eventually!({
            assert_eq!(request.outcome().await, "a");
            rig.get("/").host(&format!("site-{round}.test")).outcome().await == "a"
                && envoy.stat("listener_manager.listener_(modified|in_place_updated)$").await > 0
                && envoy.stat("listener_manager.total_listeners_warming").await == 0
        });
    }
    assert_eq!(envoy.rejections().await, 0);

    drop(envoy);
    let envoy = Envoy::start(&rig, "default/gw", variant).ready().await;
    eventually!(rig.status().object("Gateway gw").is_programmed());
    let (load, before) = (Load::start(request).await, envoy.updates().await);
    rig.kill();
    rig.start().await;
    eventually!(rig.status().object("Gateway gw").is_programmed());
    load.assert_no_failure().await;
    assert_eq!(envoy.updates().await, before);
}

async fn the_count_changes_while_chancery_is_down(variant: Variant) {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.drain_seconds = 600;
    set_scopes(&rig, 4);
    rig.write("gateway", SCOPED_GATEWAY);
    rig.write("sites", &site(0, "a"));
    let (_envoy, request) = (rig.run_with(variant).await, rig.get("/").host("site-0.test"));
    for (round, count) in [(1, 256), (2, 9), (3, 0), (4, 128)] {
        rig.kill();
        set_scopes(&rig, count);
        rig.write(&format!("site-{round}"), &site(round, "a"));
        rig.spawn();
        eventually!({
            assert_eq!(Vec::from_iter(request.tally(20).await.into_keys()), ["a"], "to {count}");
            rig.get("/").host(&format!("site-{round}.test")).outcome().await == "a"
        });
    }
}

async fn connections_that_drain_keep_their_tables_and_backends(variant: Variant) {
    for count in [0, 4] {
        let mut rig = Rig::new();
        for name in ["a", "b", "c"] {
            rig.backend(name).await;
        }
        rig.drain_seconds = 600;
        set_scopes(&rig, count);
        rig.write("gateway", SCOPED_GATEWAY);
        rig.write("sites", &site(0, "a"));
        let envoy = rig.run_with(variant).await;
        let request = rig.get("/").host("site-0.test");
        let mut old = [request.connect().await.unwrap(), request.connect().await.unwrap()];
        for connection in &mut old {
            assert_eq!(connection.send(&request).await.unwrap().outcome(), "a");
        }
        set_scopes(&rig, 9);
        eventually!(envoy.stat("listener_manager.total_filter_chains_draining").await > 0);
        rig.write("sites", &site(0, "b"));
        eventually!(request.outcome().await == "b");

        // Twice a backend comes and goes, so all that is unused has had time to go.
        for _ in 0..2 {
            rig.write("other", &site(1, "c"));
            eventually!(rig.get("/").host("site-1.test").outcome().await == "c");
            rig.remove("other");
            eventually!(!envoy.clusters().await.contains(&"default/c:80".into()));
        }
        let reply = old[0].send(&request).await.unwrap();
        assert_eq!((&*reply.outcome(), reply.header("connection")), ("a", "close"), "{count}");

        rig.kill();
        rig.write("other", &site(1, "c"));
        rig.start().await;
        eventually!(rig.get("/").host("site-1.test").outcome().await == "c");
        assert_eq!(old[1].send(&request).await.unwrap().outcome(), "a", "{count}");
    }
}

#[tokio::test]
async fn check_suggests_scopes_for_a_large_table() {
    let rig = Rig::new();
    rig.backend("a").await;
    rig.write("gateway", SCOPED_GATEWAY);
    rig.write("sites", &String::from_iter((0..1000).map(|it| site(it, "a"))));
    set_scopes(&rig, 0);
    let report = rig.check();
    assert_eq!(report.code, 0);
    assert!(
        report.notes("Gateway gw").contains("set routeScopes: 32"),
        "{}",
        report.notes("Gateway gw")
    );
    set_scopes(&rig, 32);
    assert_eq!(rig.check().notes("Gateway gw"), "");

    let wildcard = |it| site(it, "a").replace("[site-", "['*.site-").replace(".test]", ".test']");
    rig.write("sites", &String::from_iter((0..200).map(wildcard)));
    set_scopes(&rig, 1024);
    assert!(
        rig.check().notes("Gateway gw").contains("are copied into each of its 1024 route tables")
    );
}
