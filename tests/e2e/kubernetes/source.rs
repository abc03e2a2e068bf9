//! Reading from the cluster.

use serde_json::json;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_last_state_serves_while_the_api_server_is_away_and_a_relist_is_one_change() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let envoy = serve(&cluster, &mut rig).await;
    backend(&cluster, &rig, "b").await;
    let moved = |name: &str| route("moved", "a").replacen("moved", name, 1);
    cluster.apply(&rig, &(route("old", "a") + &moved("before"))).await;
    eventually!(rig.get("/moved").outcome().await == "a");
    let load = Load::start(rig.get("/web")).await;
    let replaced = Load::start(rig.get("/moved")).await;

    cut_off(&cluster, &rig).await;
    cluster.apply(&rig, &(route("new", "a") + &route("newer", "a") + &moved("after"))).await;
    cluster.delete("HTTPRoute old").await;
    cluster.delete("HTTPRoute before").await;
    assert_eq!((rig.get("/old").outcome().await, rig.health()), ("a".into(), "SERVING".into()));

    let reloads = envoy.stat("rds.*config_reload$").await;
    reconnect_in_order(&cluster, "httproutes", "trafficpolicies").await;

    cluster.front.set(Weather::Clear);
    eventually!(rig.get("/new").outcome().await == "a");
    assert_eq!([rig.get("/old").outcome().await, rig.get("/newer").outcome().await], ["404", "a"]);
    assert_eq!(envoy.stat("rds.*config_reload$").await, reloads + 1);

    cluster.apply(&rig, &route("web", "b")).await;
    eventually!(rig.get("/web").outcome().await == "b");
    eventually!(!rig.status().problems().contains("cannot be watched"));
    load.assert_no_failure().await;
    replaced.assert_no_failure().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_whose_position_is_too_old_lists_again() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let _envoy = serve(&cluster, &mut rig).await;
    cut_off(&cluster, &rig).await;
    reconnect_in_order(&cluster, "httproutes", "watch=true").await;

    cluster.delete("HTTPRoute web").await;
    cluster.apply(&rig, &route("new", "a")).await;
    let lists = || cluster.front.count("/httproutes?&limit");
    let before = lists();
    cluster.front.set(Weather::Forgetful);
    eventually!(rig.get("/new").outcome().await == "a");
    assert_eq!(lists(), before + 1);
    assert_eq!(rig.get("/web").outcome().await, "404");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_malformed_or_not_allowed_fails_alone() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    rig.flags.retain(|flag| flag != "--allow-local-backends");
    let to_service = |name| {
        format!("HTTPRoute {name}: {{rules: [backendRefs: [{{name: {name}, port: 80}}]]}}\n")
    };
    cluster.apply(&rig, &[
        HTTP_GATEWAY,
        "Backend loopback: {endpoints: [ip: {address: '::ffff:127.0.0.1', port: 1}]}",
        "Backend link: {endpoints: [ip: {address: 169.254.7.7, port: 1}]}",
        "Backend named: {endpoints: [fqdn: {hostname: localhost, port: 1}]}",
        "Backend malformed: {endpoints: [ip: {address: nowhere, port: 1}]}",
        "Service alias: {type: ExternalName, externalName: localhost}",
        "Service plain: {ports: [{name: web, port: 80}]}",
        "EndpointSlice plain: {metadata: {labels: {kubernetes.io/service-name: plain}}, addressType: IPv4,
           ports: [{name: web, port: 8080}], endpoints: [addresses: [10.1.2.3]]}",
        "EndpointSlice odd: {addressType: FQDN, endpoints: [addresses: [a.example.com]]}",
        &to_service("alias"), &to_service("plain"),
        &["loopback", "link", "named", "malformed"].map(|it| route(it, it)).concat(),
    ].join("\n")).await;
    rig.start().await;

    for name in ["loopback", "link", "named", "alias"] {
        eventually!(
            cluster.is(&format!("HTTPRoute {name}"), "ResolvedRefs").await
                == "False RefNotPermitted"
        );
    }
    eventually!(cluster.is("Backend malformed", "Accepted").await == "False Invalid");
    let report = cluster.report(&["Backend malformed", "HTTPRoute alias"]).await;
    assert!(
        report
            .object("Backend malformed")
            .message("Accepted")
            .contains("spec.endpoints[0].ip.address")
    );
    assert!(
        report.object("HTTPRoute alias").message("ResolvedRefs").contains("--allow-external-names")
    );
    let envoy = cluster.proxy(&rig, "gw").await.ready().await;
    assert_eq!(envoy.clusters().await, ["default/plain:80"]);
    assert!(envoy.admin("/clusters").await.contains("10.1.2.3:8080"));

    rig.kill();
    rig.flags.push("--allow-external-names".into());
    rig.start().await;
    eventually!(cluster.is("HTTPRoute alias", "ResolvedRefs").await == "True ResolvedRefs");
}

#[tokio::test(flavor = "multi_thread")]
async fn crds_may_come_later_and_be_of_any_release_from_v1_4() {
    let cluster = Cluster::bare().await;
    let mut rig = cluster.rig();
    rig.start().await;
    assert!(rig.status().problems().contains("the Gateway API CRDs are not installed"));

    cluster.install("crds-v1.4", "standard", "").await;
    backend(&cluster, &rig, "a").await;
    cluster.apply(&rig, &format!("{HTTP_GATEWAY}\n{}", route("web", "a"))).await;
    cluster.assign(&cluster.one("Service", "gw").await, Some(ADDRESS)).await;
    let _envoy = cluster.proxy(&rig, "gw").await.ready().await;
    eventually!(cluster.is(GATEWAY, "Programmed").await == PROGRAMMED);
    assert_eq!(
        cluster.is("GatewayClass chancery", "SupportedVersion").await,
        "True SupportedVersion"
    );
    // These CRDs have no room for some of what we would say.
    assert_quiet_restart(&cluster, &mut rig).await;

    let load = Load::start(rig.get("/web")).await;
    cluster.install("crds-v1.4", "experimental", "").await;
    eventually!(rig.status().problems().contains("the kind XListenerSet is not supported"));
    cluster
        .apply_text(
            "
        apiVersion: gateway.networking.k8s.io/v1alpha2
        kind: TCPRoute
        metadata: {name: stream}
        spec: {parentRefs: [name: gw], rules: [backendRefs: [{name: none, port: 1}]]}",
        )
        .await;
    let sticky = route("sticky", "a")
        .replace("backendRefs", "sessionPersistence: {sessionName: old}, backendRefs");
    cluster.apply(&rig, &sticky).await;
    for (release, channel) in [("crds-v1.5", "experimental"), ("crds-v1.6", "experimental")] {
        eventually!(rig.get("/sticky").send().await.header("set-cookie").starts_with("old="));
        eventually!(
            rig.status().object("TCPRoute stream").is("Accepted") == "False NotAllowedByListeners"
        );
        cluster.install(release, channel, "").await;
        catch_up(&cluster, &rig, &release.replace('.', "-")).await;
    }
    eventually!(
        rig.status().item("TCPRoute stream")["apiVersion"] == "gateway.networking.k8s.io/v1"
    );

    let future = json!({ "metadata": { "annotations": { "gateway.networking.k8s.io/bundle-version": "v9.0.0" } } });
    cluster.patch("CustomResourceDefinition udproutes.gateway.networking.k8s.io", future).await;
    eventually!(
        cluster.is("GatewayClass chancery", "SupportedVersion").await == "False UnsupportedVersion"
    );
    cluster.delete("CustomResourceDefinition tcproutes.gateway.networking.k8s.io").await;
    eventually!(rig.status().item("TCPRoute stream").is_null());
    load.assert_no_failure().await;
}
