//! Guards hold while the cluster does not show them.

use serde_json::json;

use super::*;
use crate::policies::policy;

const KEY: &str = "apiKey: {secretRefs: [name: keys]}";
const KEYS: &str = "Secret keys: {stringData: {ann: key-of-ann}}\n";
const POLICIES: &str = "CustomResourceDefinition trafficpolicies.chancery.dev";

/// Serves `/web` behind an API key.
async fn serve_guarded(cluster: &Cluster, rig: &mut Rig) -> (Envoy, Anonymous) {
    cluster.apply(rig, &(policy("web", "HTTPRoute web", KEY) + KEYS)).await;
    let envoy = serve(cluster, rig).await;
    eventually!(rig.get("/web").outcome().await == "401");
    (envoy, Anonymous::start(vec![rig.get("/web"), rig.get("/new")]))
}

/// Waits until Envoy has all that Chancery has read.
async fn deliver(cluster: &Cluster, rig: &Rig, name: &str) {
    backend(cluster, rig, name).await;
    cluster.apply(rig, &route(name, name)).await;
    eventually!(rig.get(&format!("/{name}")).outcome().await == name);
}

async fn start_afresh(cluster: &Cluster, rig: &mut Rig, envoy: Envoy) -> Envoy {
    drop(envoy);
    rig.kill();
    rig.start().await;
    cluster.proxy(rig, "gw").await.ready().await
}

async fn assert_no_start(rig: &mut Rig, cause: &str) {
    rig.kill();
    rig.spawn();
    eventually!(rig.status().problems().contains(cause));
    assert_eq!(rig.health(), "NOT_SERVING");
}

#[tokio::test(flavor = "multi_thread")]
async fn new_routes_wait_while_the_watch_on_policies_is_forbidden() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let (_envoy, anonymous) = serve_guarded(&cluster, &mut rig).await;
    let role = "ClusterRole chancery-chancery";
    let rules = cluster.get(role).await["rules"].clone();
    let fewer: serde_json::Value =
        rules.to_string().replace("\"trafficpolicies\"", "\"other\"").parse().unwrap();
    cluster.patch(role, json!({ "rules": fewer })).await;
    // A watch that is open goes on, whatever its permissions become.
    cut_off(&cluster, &rig).await;
    cluster.front.set(Weather::Clear);
    eventually!(rig.status().problems().contains("forbidden"));

    cluster.apply(&rig, &(policy("new", "HTTPRoute new", KEY) + &route("new", "a"))).await;
    eventually!(cluster.is("HTTPRoute new", "Accepted").await == "False Pending");
    assert_eq!(rig.get("/web").header("api-key", "key-of-ann").outcome().await, "a");
    cluster.patch(role, json!({ "rules": rules })).await;
    eventually!(rig.get("/new").outcome().await == "401");
    eventually!(cluster.is("HTTPRoute new", "Accepted").await == "True Accepted");

    cluster.patch(role, json!({ "rules": fewer })).await;
    assert_no_start(&mut rig, "forbidden").await;
    anonymous.assert_none_passed().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_policy_stays_in_force_until_the_routes_can_be_read() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let (_envoy, anonymous) = serve_guarded(&cluster, &mut rig).await;
    deliver(&cluster, &rig, "other").await;

    cut_off(&cluster, &rig).await;
    cluster.delete("HTTPRoute web").await;
    cluster.delete("TrafficPolicy web").await;
    cluster.apply(&rig, &policy("other", "HTTPRoute other", "respond: {statusCode: 418}")).await;
    // The other kinds wait for the routes only for a while.
    reconnect_in_order(&cluster, "trafficpolicies", "httproutes").await;
    eventually!(rig.get("/other").outcome().await == "418");
    assert_eq!(rig.get("/web").outcome().await, "401");

    cluster.delete("TrafficPolicy other").await;
    eventually!(
        stdout(&rig.ask(&["status"]).output().unwrap())
            .contains("still applies to HTTPRoute default/other")
    );
    assert_eq!(rig.get("/other").outcome().await, "418");
    cluster.front.set(Weather::Clear);
    eventually!(rig.get("/web").outcome().await == "404");
    eventually!(rig.get("/other").outcome().await == "other");
    anonymous.assert_none_passed().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn policies_stay_in_force_when_their_crd_is_not_served_or_is_deleted() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let (_envoy, anonymous) = serve_guarded(&cluster, &mut rig).await;
    let mut versions = cluster.get(POLICIES).await["spec"]["versions"].clone();
    let mut set_served = async |is_served: bool| {
        versions[0]["served"] = is_served.into();
        cluster.patch(POLICIES, json!({ "spec": { "versions": versions } })).await;
    };

    set_served(false).await;
    eventually!(rig.status().problems().contains("TrafficPolicy default/web"));
    deliver(&cluster, &rig, "first").await;
    assert_no_start(&mut rig, "does not serve").await;
    set_served(true).await;
    eventually!(rig.health() == "SERVING" && !rig.status().problems().contains("does not serve"));

    cluster.delete(POLICIES).await;
    eventually!(rig.status().problems().contains("TrafficPolicy default/web"));
    deliver(&cluster, &rig, "second").await;
    assert_eq!(rig.get("/web").header("api-key", "key-of-ann").outcome().await, "a");
    eventually!(cluster.get(POLICIES).await.is_null());
    assert_no_start(&mut rig, "its CRD is missing").await;
    anonymous.assert_none_passed().await;
}

/// The test plays the controller that empties a namespace, in the worst order.
#[tokio::test(flavor = "multi_thread")]
async fn a_policy_outlasts_the_routes_of_a_namespace_that_is_deleted() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let _envoy = serve(&cluster, &mut rig).await;
    cluster
        .apply(
            &rig,
            &HTTP_GATEWAY.replace("$http", "$http, allowedRoutes: {namespaces: {from: All}}"),
        )
        .await;
    let grant = "ReferenceGrant team: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: team}], to: [{group: chancery.dev, kind: Backend}]}\n";
    let route = route("admin", "a, namespace: default")
        .replace("admin: {", "team/admin: {parentRefs: [{name: gw, namespace: default}], ");
    cluster.apply(&rig, "Namespace team: {}").await;
    cluster
        .apply(
            &rig,
            &(policy("team/admin", "HTTPRoute admin", "respond: {statusCode: 403}") + grant),
        )
        .await;
    cluster.apply(&rig, &route).await;
    eventually!(rig.get("/admin").outcome().await == "403");
    let anonymous = Anonymous::start(vec![rig.get("/admin")]);

    cluster.delete("Namespace team").await;
    cluster.delete("TrafficPolicy team/admin").await;
    // The watch on policies has dealt with the deletion once it has told of a later one.
    cluster.apply(&rig, &policy("web", "HTTPRoute web", "respond: {statusCode: 418}")).await;
    eventually!(rig.get("/web").outcome().await == "418");
    assert_eq!(rig.get("/admin").outcome().await, "403");
    cluster.delete("TrafficPolicy web").await;
    eventually!(rig.get("/web").outcome().await == "a");

    rig.kill();
    rig.start().await;
    eventually!(rig.get("/admin").outcome().await == "500");
    cluster.delete("HTTPRoute team/admin").await;
    eventually!(rig.get("/admin").outcome().await == "404");
    anonymous.assert_none_passed().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_route_may_come_before_the_policy_that_it_names_and_labels_choose_targets() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let (envoy, anonymous) = serve_guarded(&cluster, &mut rig).await;
    let filter = "filters: [{type: ExtensionRef, extensionRef: {group: chancery.dev, kind: TrafficPolicy, name: new}}], backendRefs";
    cluster.apply(&rig, &route("new", "a").replace("backendRefs", filter)).await;
    eventually!(rig.get("/new").outcome().await == "500");
    let _envoy = start_afresh(&cluster, &mut rig, envoy).await;
    assert_eq!(rig.get("/new").outcome().await, "500");
    let selector = "targetSelectors: [{kind: HTTPRoute, matchLabels: {tier: inner}}]";
    cluster.apply(&rig, &format!("TrafficPolicy new: {{{selector}, {KEY}}}")).await;
    eventually!(rig.get("/new").outcome().await == "401");
    eventually!(cluster.is("TrafficPolicy new", "Accepted").await == "True Accepted");

    deliver(&cluster, &rig, "other").await;
    cluster
        .patch("HTTPRoute other", json!({ "metadata": { "labels": { "tier": "inner" } } }))
        .await;
    eventually!(rig.get("/other").outcome().await == "401");
    anonymous.assert_none_passed().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn envoy_gateways_objects_are_honoured_or_refused_with_a_status() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let envoy = serve(&cluster, &mut rig).await;
    for (kind, plural) in [("SecurityPolicy", "securitypolicies"), ("EnvoyProxy", "envoyproxies")] {
        cluster.define(&rig, kind, &format!("{plural}.gateway.envoyproxy.io"), "v1alpha1").await;
    }
    let target = "targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: web}]";
    cluster
        .apply(
            &rig,
            &format!("SecurityPolicy deny: {{{target}, authorization: {{defaultAction: Deny}}}}"),
        )
        .await;
    eventually!(rig.get("/web").outcome().await == "500");
    eventually!(cluster.is("SecurityPolicy deny", "Accepted").await == "False Unsupported");

    cluster.apply(&rig, "
        EnvoyProxy inner: {provider: {type: Kubernetes, kubernetes: {envoyService: {type: ClusterIP}}}}
        Gateway inner:
          infrastructure: {parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: inner}}
          listeners: [{name: http, protocol: HTTP, port: 80}]").await;
    assert_eq!(
        cluster.get(&cluster.one("Service", "inner").await).await["spec"]["type"],
        "ClusterIP"
    );

    rig.kill();
    cluster.delete(&cluster.one("Service", "inner").await).await;
    let _envoy = start_afresh(&cluster, &mut rig, envoy).await;
    assert_eq!(rig.get("/web").outcome().await, "500");
    assert_eq!(
        cluster.get(&cluster.one("Service", "inner").await).await["spec"]["type"],
        "ClusterIP"
    );
}
