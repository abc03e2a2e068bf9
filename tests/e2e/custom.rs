//! A library user's transformer: that of `examples/apps.rs`.

use crate::{
    commands::example_binary,
    policies::policy,
    rig::{cluster::Cluster, *},
};

const PLANS: &str = "
Secret keys: {stringData: {ann: key-of-ann}}
Plan basic: {timeoutMilliseconds: 60000, traffic: {clientAddresses: {deny: [127.0.1.9]}}}
Plan gold: {timeoutMilliseconds: 1000, traffic: {apiKey: {secretRefs: [name: keys]}, bodyLimit: 4}}";

#[tokio::test(flavor = "multi_thread")]
async fn a_users_transformer_has_the_means_of_our_own() {
    let mut rig = Rig::new();
    rig.program = example_binary("apps");
    for name in ["shop", "shop-canary", "db", "other"] {
        rig.backend(name).await;
    }
    rig.write("plans", PLANS);
    let apps = "
Gateway gw: {listeners: [{name: http, protocol: HTTP, port: $http}, {name: tcp, protocol: TCP, port: $tcp}]}
HTTPRoute catch-all: {rules: [backendRefs: [{name: other, port: 80}]]}
App shop: {metadata: {labels: {example.com/plan: gold}}, parentRefs: [name: gw], hostnames: [shop.test], port: 80, hasCanary: true}
App db: {parentRefs: [name: gw], port: 80, protocol: TCP}
App typo: {parentRefs: [name: gw], hostnames: [typo.test], prot: 80}";
    rig.write("apps", apps);
    let _envoy = rig.run().await;
    let get = |path| rig.get(path).host("shop.test");
    let (keyed, db) =
        (get("/api/orders").header("api-key", "key-of-ann"), Request::get(rig.port("tcp"), "/"));
    let requests = [
        (get("/api/orders"), "401"),
        (keyed.clone(), "shop"),
        (keyed.clone().header("x-canary", "true"), "shop-canary"),
        (keyed.clone().header("x-delay-ms", "60000"), "504"),
        (keyed.clone().body("12345"), "413"),
        (get("/").method("POST"), "other"),
        (rig.get("/api").host("typo.test"), "500"),
        (db.clone(), "db"),
        (db.clone().from([127, 0, 1, 9]), "closed"),
    ];
    for (index, (request, outcome)) in requests.into_iter().enumerate() {
        assert_eq!(request.outcome().await, outcome, "request {index}");
    }
    assert_eq!(keyed.send().await.seen["path"], "/orders");
    assert!(get("/").send().await.header("location").ends_with("/api/docs"));
    assert_eq!(rig.status().object("App shop").is("PlanFound"), "True PlanFound");

    let on_canary = policy("canary", "App shop canary", "respond: {statusCode: 418}");
    rig.write("policy", &on_canary.replace("gateway.networking.k8s.io", "example.com"));
    eventually!(keyed.clone().header("x-canary", "true").outcome().await == "418");
    assert_eq!(keyed.outcome().await, "shop");

    rig.remove("plans");
    eventually!([keyed.outcome().await, db.outcome().await] == ["500", "closed"]);
    assert_eq!(rig.status().object("App shop").is("PlanFound"), "False NoSuchPlan");
    rig.write("plans", PLANS);
    rig.write("apps", &apps.replace("plan: gold", "plan: basic"));
    eventually!(get("/api/orders").outcome().await == "shop");
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_cluster_it_reads_its_kinds_and_writes_their_conditions() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    rig.program = example_binary("apps");
    cluster.define(&rig, "App", "apps.example.com", "v1").await;
    cluster.define(&rig, "Plan", "plans.example.com", "v1").await;
    let role = "ClusterRole chancery-chancery";
    let mut rules = cluster.get(role).await["rules"].clone();
    rules.as_array_mut().unwrap().push(serde_json::json!({
        "apiGroups": ["example.com"], "resources": ["apps", "apps/status", "plans"], "verbs": ["list", "watch", "update"],
    }));
    cluster.patch(role, serde_json::json!({ "rules": rules })).await;
    cluster
        .apply(&rig, &format!("{HTTP_GATEWAY}\nApp shop: {{parentRefs: [name: gw], port: 80}}"))
        .await;
    rig.start().await;
    eventually!(cluster.is("App shop", "PlanFound").await == "False NoSuchPlan");

    cluster.apply(&rig, "Plan gold: {timeoutMilliseconds: 1000}").await;
    cluster
        .patch(
            "App shop",
            serde_json::json!({ "metadata": { "labels": { "example.com/plan": "gold" } } }),
        )
        .await;
    eventually!(cluster.is("App shop", "PlanFound").await == "True PlanFound");
    assert_eq!(cluster.get("App shop").await["status"]["parents"][0]["parentRef"]["name"], "gw");

    // The transformer is not run for an invalid object, and its condition does not stay behind.
    cluster.delete("App shop").await;
    let stale = serde_json::json!({ "status": { "conditions": [{ "type": "PlanFound", "status": "False" }] } });
    cluster.apply(&rig, "App shop: {parentRefs: [name: gw], prot: 80}").await;
    cluster.patch("App shop", stale).await;
    eventually!(!cluster.get("App shop").await["status"].to_string().contains("PlanFound"));
}
