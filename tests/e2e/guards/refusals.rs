//! What Envoy refuses or would refuse is traced to its object, and a drain keeps its guards.

use super::*;
use crate::{policies::guarded, rig::pki::Authority};

#[tokio::test(flavor = "multi_thread")]
async fn a_policy_for_which_envoy_refuses_a_table_closes_its_routes_and_later_ones() {
    let (mut rig, _backend) = prepare(HTTP_GATEWAY).await;
    let selector = "targetSelectors: [{kind: HTTPRoute, matchLabels: {guard: basic}}]";
    let labelled =
        |name| route(name).replace("{rules", "{metadata: {labels: {guard: basic}}, rules");
    rig.write(
        "all",
        &(guarded("key", KEY)
            + &labelled("first")
            + &format!(
                "TrafficPolicy basic: {{{selector}, basicAuth: {{secretRef: {{name: keys}}}}}}"
            )),
    );
    rig.start().await;
    let relay = Relay::start(&rig, &[("ann:{SHA}", "ann:{MD5}")]).await;
    let envoy = relay.envoy(&rig).await;
    eventually!(
        rig.status().object("TrafficPolicy basic").is("Accepted") == "False RefusedByProxy"
    );
    eventually!(rig.get("/first").outcome().await == "500");
    assert_eq!([rig.get("/key").outcome().await, rig.get("/").outcome().await], ["401", "a"]);

    let refused = envoy.stat("rds.*update_rejected").await;
    rig.write("later", &labelled("later"));
    eventually!(rig.get("/later").outcome().await == "500");
    assert_eq!(envoy.stat("rds.*update_rejected").await, refused);

    // An Envoy that takes it gets it.
    drop(envoy);
    let _envoy = Envoy::start(&rig, "default/gw", Variant::Delta).ready().await;
    eventually!(rig.get("/later").basic("ann", "key-of-ann").outcome().await == "a");
    eventually!(rig.status().code == 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listener_that_envoy_refuses_leaves_the_others_of_its_port() {
    let listener = |name| {
        format!(
            "{{name: {name}, protocol: HTTPS, port: $https, hostname: {name}.corp.test, tls: {{certificateRefs: [name: {name}]}}}}"
        )
    };
    let wide = listener("wide").replace("wide.corp.test", "'*.corp.test'");
    let (mut rig, _backend) = prepare(&format!(
        "Gateway gw: {{listeners: [{wide}, {}, {}]}}",
        listener("good"),
        listener("bad")
    ))
    .await;
    let authority = Authority::new();
    for name in ["wide", "good", "bad"] {
        rig.secret(name, &authority.issue(&[&format!("{}.corp.test", name.replace("wide", "*"))]));
    }
    rig.start().await;
    // The name of its certificate is no longer UTF-8.
    let relay = Relay::start(&rig, &[(b"default/bad", b"default/ba\xff")]).await;
    let _envoy = relay.envoy(&rig).await;
    let get = |name| Request::get(rig.port("https"), "/").tls(name, authority.client(None));
    eventually!(get("good.corp.test").outcome().await == "a");
    assert_eq!(
        [get("bad.corp.test").outcome().await, get("x.corp.test").outcome().await],
        ["closed", "a"]
    );
    eventually!(rig.status().listener("Gateway gw", "good").is_programmed());
    assert!(
        rig.status()
            .listener("Gateway gw", "bad")
            .message("Programmed")
            .starts_with("Envoy rejected this listener")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn what_breaks_a_constraint_of_envoys_api_is_never_sent() {
    let (mut rig, _backend) = prepare(HTTP_GATEWAY).await;
    // A route may set 1,000 headers.
    let policies = (0..63).map(|number| {
        let headers =
            String::from_iter((0..16).map(|it| format!("{{name: x-{number}-{it}, value: v}},")));
        policy(
            &format!("p{number}"),
            "HTTPRoute many",
            &format!("responseHeaders: {{set: [{headers}]}}"),
        )
    });
    rig.write("all", &(guarded("many", KEY) + &String::from_iter(policies)));
    let envoy = rig.run().await;
    assert_eq!([rig.get("/many").outcome().await, rig.get("/").outcome().await], ["500", "a"]);
    assert_eq!(envoy.rejections().await, 0);
    for report in [rig.status(), rig.check()] {
        let message = report.object("HTTPRoute many").message("Accepted");
        assert!(report.code == 1 && message.contains("response_headers_to_add"), "{message}");
    }
}

/// Through the relay, the first Chancery looks like a release with another list of filters.
#[tokio::test(flavor = "multi_thread")]
async fn a_draining_connection_keeps_its_guards_when_the_list_of_filters_changes() {
    let (mut rig, _backend) = prepare(HTTP_GATEWAY).await;
    rig.drain_seconds = 600;
    rig.write("all", &guarded("admin", KEY));
    rig.start().await;
    let relay =
        Relay::start(&rig, &[(&*rig.table_suffix(), "@former"), ("step_0", "pace_0")]).await;
    let envoy = relay.envoy(&rig).await;
    let (anonymous, keyed) = (rig.get("/admin"), rig.get("/admin").header("api-key", "key-of-ann"));
    let mut open = Vec::new();
    for (request, status) in [(&anonymous, 401), (&keyed, 200)] {
        let mut connection = request.connect().await.unwrap();
        assert_eq!(connection.send(request).await.unwrap().status, status);
        open.push((connection, request, status));
    }

    rig.kill();
    relay.stop_rewriting();
    let parameters = "infrastructure: {parametersRef: {group: chancery.dev, kind: GatewayParameters, name: own}}, listeners";
    rig.write(
        "gateway",
        &(HTTP_GATEWAY.replace("listeners", parameters)
            + "\nGatewayParameters own: {accessLog: {format: Text}}"),
    );
    rig.start().await;
    eventually!(envoy.stat("total_filter_chains_draining").await == 1);
    deliver(&rig).await;
    for (mut connection, request, status) in open {
        assert_eq!(
            [connection.send(request).await.unwrap().status, request.send().await.status],
            [status; 2]
        );
    }
}
