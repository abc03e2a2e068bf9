//! A change fails no request.

use crate::rig::{pki::Authority, *};

both_variants!(
    http_and_https_follow_an_edit_and_a_rotation_keeps_connections_open,
    two_hundred_backend_switches_fail_no_request,
    rules_and_filters_change_under_load,
    a_new_route_goes_from_404_to_200,
    a_route_with_tls_that_comes_and_goes_at_once_leaves_nothing_warming,
    a_changed_listener_does_not_wait_for_secrets_that_it_has
);

fn to(backend: &str) -> String {
    format!("HTTPRoute web: {{rules: [backendRefs: [{{name: {backend}, port: 80}}]]}}")
}

async fn simple(variant: Variant) -> (Rig, Envoy, Backend) {
    let mut rig = Rig::new();
    let a = rig.backend("a").await;
    rig.write("gateway", HTTP_GATEWAY);
    rig.write("route", &to("a"));
    let envoy = rig.run_with(variant).await;
    (rig, envoy, a)
}

async fn http_and_https_follow_an_edit_and_a_rotation_keeps_connections_open(variant: Variant) {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    let (old, new) = (authority.issue(&["example.com"]), authority.issue(&["example.com"]));
    rig.backend("a").await;
    rig.backend("b").await;
    rig.secret("cert", &old);
    rig.write("route", &to("a"));
    rig.write(
        "gateway",
        "Gateway gw:
          listeners:
          - {name: http, protocol: HTTP, port: $http}
          - {name: https, protocol: HTTPS, port: $https, hostname: example.com, tls: {certificateRefs: [name: cert]}}",
    );
    let envoy = rig.run_with(variant).await;
    let https = Request::get(rig.port("https"), "/").tls("example.com", authority.client(None));
    assert_eq!(rig.get("/").outcome().await, "a");
    assert_eq!(https.send().await.seen_header("x-forwarded-proto"), Some("https"));

    let load = Load::start(https.clone()).await;
    rig.write("route", &to("b"));
    eventually!(rig.get("/").outcome().await == "b" && https.outcome().await == "b");

    let mut open = https.connect().await.unwrap();
    assert_eq!(open.certificate, Some(old.der()));
    rig.secret("cert", &new);
    eventually!(https.connect().await.unwrap().certificate == Some(new.der()));
    assert_eq!(open.send(&https).await.unwrap().outcome(), "b");
    load.assert_no_failure().await;
    assert_eq!(
        envoy.stat("listener_manager.listener_(modified|removed|in_place_updated)").await,
        0
    );
}

async fn two_hundred_backend_switches_fail_no_request(variant: Variant) {
    let (rig, envoy, _) = simple(variant).await;
    let ports = [Backend::http("even", None).await.port, Backend::http("odd", None).await.port];
    // Each switch is to a cluster that Envoy has never had.
    for number in 0..200 {
        rig.service(&format!("s{number}"), "", &[ports[number % 2]]);
    }
    let load = Load::start(rig.get("/")).await;
    for number in 0..200 {
        rig.write("route", &to(&format!("s{number}")));
        eventually!(rig.get("/").outcome().await == ["even", "odd"][number % 2]);
    }
    eventually!(envoy.clusters().await == ["default/s199:80"]);
    load.assert_no_failure().await;
    assert_eq!(envoy.rejections().await, 0);
}

async fn rules_and_filters_change_under_load(variant: Variant) {
    let (rig, envoy, a) = simple(variant).await;
    let other = Backend::http("other-port", None).await;
    rig.write(
        "service-a",
        &format!(
            "
            Service a: {{ports: [{{name: web, port: 80}}, {{name: other, port: 81}}]}}
            EndpointSlice a-0:
              metadata: {{labels: {{kubernetes.io/service-name: a}}}}
              addressType: IPv4
              ports: [{{name: web, port: {}}}, {{name: other, port: {}}}]
              endpoints: [addresses: [127.0.0.1]]
            Service external: {{type: ExternalName, externalName: localhost}}",
            a.port, other.port
        ),
    );
    let load = Load::start(rig.get("/")).await;
    let rules = |rules: &str| rig.write("route", &format!("HTTPRoute web: {{rules: [{rules}]}}"));

    let clusters =
        envoy.stats("cluster_manager.cluster_(added|modified|removed)|lds.update_success").await;
    rules("{matches: [path: {value: /new}]}, {backendRefs: [{name: a, port: 80}]}");
    eventually!(rig.get("/new").outcome().await == "500");
    let filter =
        "{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-set, value: v}]}}";
    rules(&format!("backendRefs: [{{name: a, port: 80, filters: [{filter}]}}]"));
    eventually!(rig.get("/").send().await.seen_header("x-set") == Some("v"));
    rules("backendRefs: [{name: a, port: 80}]");
    eventually!(rig.get("/").send().await.seen_header("x-set").is_none());
    assert_eq!(
        envoy.stats("cluster_manager.cluster_(added|modified|removed)|lds.update_success").await,
        clusters
    );

    rules("backendRefs: [{name: a, port: 81}]");
    eventually!(rig.get("/").outcome().await == "other-port");
    rules(&format!("backendRefs: [{{name: external, port: {}}}]", a.port));
    eventually!(rig.get("/").outcome().await == "a");
    load.assert_no_failure().await;
}

async fn a_new_route_goes_from_404_to_200(variant: Variant) {
    let (rig, _envoy, a) = simple(variant).await;
    rig.remove("route");
    eventually!(rig.get("/").outcome().await == "404");
    for number in 0..20 {
        let endpoint = ["ip: {address: 127.0.0.1", "fqdn: {hostname: localhost"][number % 2];
        rig.write(
            &format!("new-{number}"),
            &format!(
                "
                Backend b{number}: {{endpoints: [{endpoint}, port: {}}}]}}
                HTTPRoute r{number}:
                  hostnames: [h{number}.test]
                  rules: [backendRefs: [{{group: chancery.dev, kind: Backend, name: b{number}}}]]",
                a.port
            ),
        );
        let request = rig.get("/").host(&format!("h{number}.test"));
        let mut connection = request.connect().await.unwrap();
        let polled = tokio::time::timeout(std::time::Duration::from_secs(60), async {
            loop {
                match connection.send(&request).await.unwrap().status {
                    404 => {}
                    status => break status,
                }
            }
        });
        assert_eq!(polled.await.unwrap(), 200);
    }
}

async fn a_route_with_tls_that_comes_and_goes_at_once_leaves_nothing_warming(variant: Variant) {
    let (rig, envoy, a) = simple(variant).await;
    let authority = Authority::new().quoted();
    for number in 0..20 {
        rig.write(
            "brief",
            &format!(
                "
                ConfigMap ca{number}: {{data: {{ca.crt: {authority}}}}}
                Backend secure: {{endpoints: [ip: {{address: 127.0.0.1, port: {}}}]}}
                BackendTLSPolicy secure:
                  targetRefs: [{{group: chancery.dev, kind: Backend, name: secure}}]
                  validation: {{hostname: secure.test, caCertificateRefs: [{{group: '', kind: ConfigMap, name: ca{number}}}]}}
                HTTPRoute brief: {{hostnames: [brief.test], rules: [backendRefs: [{{group: chancery.dev, kind: Backend, name: secure}}]]}}",
                a.port
            ),
        );
        while rig.log().matches("+secrets/").count() <= number {
            tokio::task::yield_now().await;
        }
        rig.remove("brief");
    }
    rig.backend("b").await;
    rig.write("route", &to("b"));
    eventually!(rig.get("/").outcome().await == "b");
    eventually!(envoy.clusters().await == ["default/b:80"]);
    assert_eq!(envoy.stat("cluster_manager.warming_clusters").await, 0);
    assert_eq!(envoy.rejections().await, 0);
}

async fn a_changed_listener_does_not_wait_for_secrets_that_it_has(variant: Variant) {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    rig.backend("a").await;
    rig.secret("cert", &authority.issue(&["*.test.example"]));
    rig.write("route", &to("a"));
    let gateway = |names: &[&str]| {
        let listeners = names.iter().map(|name| {
            format!("{{name: {name}, protocol: HTTPS, port: $https, hostname: {name}.test.example, tls: {{certificateRefs: [name: cert]}}}},")
        });
        format!("Gateway gw: {{listeners: [{}]}}", listeners.collect::<String>())
    };
    rig.write("gateway", &gateway(&["one"]));
    let envoy = rig.run_with(variant).await;
    let request = |name: &str| {
        Request::get(rig.port("https"), "/")
            .tls(&format!("{name}.test.example"), authority.client(None))
    };
    let load = Load::start(request("one")).await;

    rig.write("gateway", &gateway(&["two", "one"]));
    eventually!(request("two").outcome().await == "a");
    load.assert_no_failure().await;
    assert_eq!(envoy.rejections().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_endpoint_that_winds_down_is_used_only_when_none_is_ready() {
    let (rig, envoy, ready) = simple(Variant::Delta).await;
    let leaving = Backend::http("leaving", None).await;
    let slices = |is_ready: bool| {
        let slice = |name: &str, port: u16, conditions: &str| {
            format!(
                "EndpointSlice {name}: {{metadata: {{labels: {{kubernetes.io/service-name: a}}}}, addressType: IPv4, \
                 ports: [{{name: web, port: {port}}}], endpoints: [{{addresses: [127.0.0.1], conditions: {{{conditions}}}}}]}}\n"
            )
        };
        let leaving = slice("x", leaving.port, "ready: false, serving: true, terminating: true");
        let ready = slice("y", ready.port, &format!("ready: {is_ready}"));
        rig.write(
            "service-a",
            &format!("Service a: {{ports: [{{name: web, port: 80}}]}}\n{leaving}{ready}"),
        );
    };
    let others = envoy.stats("(cds|lds|rds.*).update_success").await;
    slices(true);
    eventually!(envoy.admin("/clusters").await.contains(&leaving.port.to_string()));
    assert_eq!(rig.get("/").tally(20).await, [("a".into(), 20)].into());

    slices(false);
    eventually!(rig.get("/").outcome().await == "leaving");
    assert_eq!(rig.get("/").tally(20).await, [("leaving".into(), 20)].into());
    assert_eq!(
        envoy.stats("(cds|lds|rds.*).update_success").await,
        others,
        "only endpoints were sent"
    );
}
