//! A restart is invisible.

use crate::rig::{pki::Authority, *};

both_variants!(
    twenty_kills_fail_no_request_and_send_envoy_nothing,
    what_was_edited_meanwhile_arrives_without_a_failed_request,
    an_envoy_that_starts_first_waits_and_comes_up_right,
    names_after_a_restart
);

/// Uses every resource type, several per-filter settings on one route, and a DNS cluster.
async fn varied(rig: &Rig, authority: &Authority) {
    let a = rig.backend("a").await;
    rig.backend("b").await;
    rig.secret("cert", &authority.issue(&["example.com"]));
    rig.write(
        "dns",
        &format!("Backend dns: {{endpoints: [fqdn: {{hostname: localhost, port: {}}}]}}", a.port),
    );
    rig.write(
        "gateway",
        "
        Gateway gw:
          listeners:
          - {name: http, protocol: HTTP, port: $http}
          - {name: https, protocol: HTTPS, port: $https, tls: {certificateRefs: [name: cert]}}
          - {name: tcp, protocol: TCP, port: $tcp}
        TCPRoute tcp: {rules: [backendRefs: [{name: b, port: 80}]]}
        HTTPRoute rich:
          hostnames: [rich.example.com]
          rules:
          - backendRefs: [{group: chancery.dev, kind: Backend, name: dns}]
            sessionPersistence: {cookie: {}}
            filters:
            - {type: CORS, cors: {allowOrigins: ['*']}}
            - {type: ExternalAuth, externalAuth: {protocol: HTTP, http: {}, backendRef: {name: b, port: 80}}}",
    );
    rig.write("route", "HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}");
}

async fn twenty_kills_fail_no_request_and_send_envoy_nothing(variant: Variant) {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    varied(&rig, &authority).await;
    let envoy = rig.run_with(variant).await;

    // The state to survive is one that edits led to, and a cluster has come and gone in it.
    rig.backend("c").await;
    for backend in ["c", "a"] {
        rig.write(
            "route",
            &format!("HTTPRoute web: {{rules: [backendRefs: [{{name: {backend}, port: 80}}]]}}"),
        );
        eventually!(rig.get("/").outcome().await == backend);
    }
    eventually!(!envoy.clusters().await.contains(&"default/c:80".into()));

    let plain = Load::start(rig.get("/")).await;
    let secure = Load::start(
        Request::get(rig.port("https"), "/").tls("example.com", authority.client(None)),
    )
    .await;
    let before = envoy.updates().await;
    for _ in 0..20 {
        rig.kill();
        plain.proceed().await;
        rig.start().await;
        eventually!({
            let status = rig.status();
            assert_eq!(status.code, 0, "a status turned bad: {}", status.list);
            ["http", "https", "tcp"]
                .iter()
                .all(|name| status.listener("Gateway gw", name).is_programmed())
        });
    }
    plain.assert_no_failure().await;
    secure.assert_no_failure().await;
    assert_eq!(envoy.updates().await, before);
    assert_eq!(envoy.rejections().await, 0);
}

async fn what_was_edited_meanwhile_arrives_without_a_failed_request(variant: Variant) {
    let mut rig = Rig::new();
    for name in ["a", "b", "c", "d"] {
        rig.backend(name).await;
    }
    rig.write("gateway", HTTP_GATEWAY);
    rig.write("route", "HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}");
    let envoy = rig.run_with(variant).await;

    let load = Load::start(rig.get("/")).await;
    for backend in ["b", "c", "d"] {
        rig.kill();
        rig.write(
            "route",
            &format!("HTTPRoute web: {{rules: [backendRefs: [{{name: {backend}, port: 80}}]]}}"),
        );
        rig.start().await;
        eventually!(rig.get("/").outcome().await == backend);
    }
    eventually!(envoy.clusters().await == ["default/d:80"]);
    load.assert_no_failure().await;

    rig.kill();
    rig.remove("gateway");
    rig.start().await;
    eventually!(rig.get("/").outcome().await == "closed");
}

async fn an_envoy_that_starts_first_waits_and_comes_up_right(variant: Variant) {
    let mut rig = Rig::new();
    varied(&rig, &Authority::new()).await;
    let envoy = Envoy::start(&rig, "default/gw", variant);
    eventually!(envoy.stat("cluster.chancery-xds.upstream_cx_connect_fail").await > 1);
    assert_ne!(envoy.admin("/ready").await.trim(), "LIVE");

    rig.start().await;
    let first = wait_for("an answer", async || rig.get("/").try_send().await.ok()).await;
    assert_eq!(first.outcome(), "a");
}

/// Fresh Envoys are used, because a running one would hide a wrong first snapshot.
async fn names_after_a_restart(variant: Variant) {
    let mut rig = Rig::new();
    rig.program = crate::commands::example_binary("custom_kind");
    varied(&rig, &Authority::new()).await;
    rig.backend("c").await;
    let envoy = rig.run_with(variant).await;
    rig.write("site", "Site site: {parentRefs: [name: gw], hostnames: [site.test], backendRefs: [{name: c, port: 80}]}");
    eventually!(rig.get("/").host("site.test").outcome().await == "c");
    let before = envoy.clusters().await;

    drop(envoy);
    rig.kill();
    let envoy = rig.run_with(variant).await;
    assert_eq!(envoy.clusters().await, before);
    assert_eq!(rig.get("/").host("site.test").outcome().await, "c");
    assert_eq!(rig.get("/").outcome().await, "a");
}

#[tokio::test(flavor = "multi_thread")]
async fn two_processes_give_the_same_versions() {
    let mut rig = Rig::new();
    varied(&rig, &Authority::new()).await;
    let mut seen = Vec::new();
    for _ in 0..4 {
        rig.start().await;
        let mut client = xds::Client::connect(&rig, "default/gw").await;
        let table = format!("http-{}{}", rig.port("http"), rig.table_suffix());
        let mut versions = client.fetch(xds::CLUSTERS, &[]).await;
        versions.extend(client.fetch(xds::LISTENERS, &[]).await);
        versions.extend(client.fetch(xds::ROUTES, &[&table]).await);
        versions.extend(client.fetch(xds::ENDPOINTS, &["default/a:80"]).await);
        versions.extend(client.fetch(xds::SECRETS, &["default/cert"]).await);
        assert_eq!(versions.len(), 9);
        seen.push(versions);
        rig.kill();
    }
    assert!(seen.iter().all(|versions| *versions == seen[0]), "{seen:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_is_no_yaml_holds_back_the_first_snapshot() {
    let mut rig = Rig::new();
    varied(&rig, &Authority::new()).await;
    let envoy = rig.run().await;
    let (load, before) = (Load::start(rig.get("/")).await, envoy.updates().await);

    rig.kill();
    rig.write_text("route", "kind: HTTPRoute\nspec: [\n");
    let streams = envoy.stat("cluster.chancery-xds.upstream_rq_200").await;
    rig.spawn();
    eventually!(rig.status().problems().contains("route.yaml:2: not valid YAML"));
    eventually!(envoy.stat("cluster.chancery-xds.upstream_rq_200").await > streams);
    load.proceed().await;
    assert_eq!(rig.health(), "NOT_SERVING");
    assert_eq!(rig.status().code, 1);
    assert!(rig.log().contains("nothing is served until every source can be read"));

    rig.write("route", "HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}");
    eventually!(rig.status().object("Gateway gw").is_programmed());
    load.assert_no_failure().await;
    assert_eq!(envoy.updates().await, before);
}

#[tokio::test(flavor = "multi_thread")]
async fn broken_parameters_leave_the_proxies_as_they_are_even_across_a_restart() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.write("gateway", HTTP_GATEWAY);
    rig.write("route", "HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}");
    rig.write(
        "class",
        "GatewayClass chancery:
          controllerName: chancery.dev/gateway
          parametersRef: {group: chancery.dev, kind: GatewayParameters, name: fleet}",
    );
    rig.write("parameters", "GatewayParameters fleet: {mergeGateways: true}");
    rig.start().await;
    let _envoy = Envoy::start(&rig, "chancery", Variant::Delta).ready().await;
    let load = Load::start(rig.get("/")).await;

    rig.remove("parameters");
    eventually!(rig.status().object("Gateway gw").is("Accepted") == "False InvalidParameters");
    assert_eq!(
        rig.status().object("GatewayClass chancery").is("Accepted"),
        "False InvalidParameters"
    );
    rig.kill();
    rig.start().await;
    eventually!(rig.log().matches(": connected").count() == 2);
    load.proceed().await;

    rig.write("parameters", "GatewayParameters fleet: {mergeGateways: true}");
    eventually!(rig.status().object("Gateway gw").is_programmed());
    load.assert_no_failure().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_ends_the_process_cleanly_and_envoy_serves_on() {
    let mut rig = Rig::new();
    varied(&rig, &Authority::new()).await;
    let _envoy = rig.run().await;
    let load = Load::start(rig.get("/")).await;
    let mut health =
        tonic_health::pb::health_client::HealthClient::new(xds::channel(&rig, "xds").await);
    let mut watch =
        health.watch(tonic_health::pb::HealthCheckRequest::default()).await.unwrap().into_inner();
    assert_eq!(watch.message().await.unwrap().unwrap().status().as_str_name(), "SERVING");

    assert!(rig.server.as_mut().unwrap().terminate().success());
    assert_eq!(watch.message().await.unwrap().unwrap().status().as_str_name(), "NOT_SERVING");
    load.assert_no_failure().await;
}
