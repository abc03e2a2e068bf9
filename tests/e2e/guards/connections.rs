//! Guards on listeners, streams and the way to a backend.

use std::time::Duration;

use super::*;
use crate::rig::pki::Authority;

#[tokio::test(flavor = "multi_thread")]
async fn a_wildcard_does_not_take_over_a_guarded_listener_that_has_lost_its_secret() {
    let (mut rig, _backend) = prepare("Gateway gw: {listeners: [{name: http, protocol: HTTP, port: $http},
        {name: wide, protocol: HTTPS, port: $https, hostname: '*.corp.test', tls: {certificateRefs: [name: wide]}},
        {name: staff, protocol: HTTPS, port: $https, hostname: staff.corp.test, tls: {certificateRefs: [name: staff]}}]}").await;
    let authority = Authority::new();
    ["wide", "staff"].into_iter().for_each(|it| rig.secret(it, &authority.issue(&["*.corp.test"])));
    rig.write("policy", &policy("staff", "Gateway gw staff", KEY));
    let envoy = rig.run().await;
    let port = rig.port("https");
    let [staff, other] = ["staff.corp.test", "other.corp.test"]
        .map(|it| Request::get(port, "/").tls(it, authority.client(None)));
    assert_eq!(staff.outcome().await, "401");
    let anonymous = Anonymous::start(vec![staff.clone(), other.clone().host("staff.corp.test")]);

    rig.remove("secret-staff");
    eventually!(staff.outcome().await == "500");
    let _envoy = start_afresh(&mut rig, envoy).await;
    assert_eq!([staff.outcome().await, other.outcome().await], ["500", "a"]);
    anonymous.assert_none_passed().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_traffic_policy_that_demands_certificates_closes_its_listeners() {
    let (mut rig, _backend) = prepare("Gateway gw: {listeners: [{name: http, protocol: HTTP, port: $http},
        {name: https, protocol: HTTPS, port: $https, tls: {certificateRefs: [name: cert]}},
        {name: tls, protocol: TLS, port: $tls, tls: {mode: Terminate, certificateRefs: [name: cert]}}]}").await;
    let authority = Authority::new();
    rig.secret("cert", &authority.issue(&["a.test"]));
    rig.write("route", &format!("TLSRoute tls: {{hostnames: [a.test], rules: [{TO_A}]}}"));
    let envoy = rig.run().await;
    let [https, tls] = ["https", "tls"]
        .map(|it| Request::get(rig.port(it), "/").tls("a.test", authority.client(None)));
    let outcomes = async || [https.outcome().await, tls.outcome().await];
    assert_eq!(outcomes().await, ["a", "a"]);

    let target = |it| {
        format!("{{group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: {it}}}")
    };
    rig.write("policy", &format!("ClientTrafficPolicy mutual: {{targetRefs: [{}, {}], tls: {{clientValidation: {{caCertificateRefs: [name: ca]}}}}}}", target("https"), target("tls")));
    eventually!(outcomes().await == ["500", "closed"]);
    let _envoy = start_afresh(&mut rig, envoy).await;
    assert_eq!(outcomes().await, ["500", "closed"]);
    assert!(
        rig.status()
            .object("ClientTrafficPolicy mutual")
            .message("Accepted")
            .contains("spec.tls.clientValidation is a guard")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_guard_for_a_listener_that_a_gateway_lacks_closes_the_gateway() {
    let (mut rig, _backend) = prepare(HTTP_GATEWAY).await;
    rig.write("policy", &policy("staff", "Gateway gw http", KEY));
    let envoy = rig.run().await;
    let anonymous = Anonymous::start(vec![rig.get("/")]);
    rig.write("policy", &policy("staff", "Gateway gw htpp", KEY));
    eventually!(rig.get("/").outcome().await == "500");

    drop(envoy);
    rig.kill();
    let _envoy = rig.run().await;
    assert_eq!(rig.get("/").outcome().await, "500");
    assert_eq!(rig.status().object("TrafficPolicy staff").is("Accepted"), "False TargetNotFound");
    anonymous.assert_none_passed().await;
}

async fn is_answered(rig: &Rig, source: &str) -> bool {
    let socket = tokio::net::UdpSocket::bind((source, 0)).await.unwrap();
    socket.send_to(b"?", rig.address("udp")).await.unwrap();
    tokio::time::timeout(Duration::from_millis(200), socket.recv(&mut [0; 8])).await.is_ok()
}

#[tokio::test(flavor = "multi_thread")]
async fn client_addresses_hold_on_tcp_tls_and_udp_and_other_guards_say_that_they_do_not() {
    let (mut rig, _backend) = prepare("Gateway gw: {listeners: [{name: http, protocol: HTTP, port: $http},
        {name: tcp, protocol: TCP, port: $tcp}, {name: udp, protocol: UDP, port: $udp},
        {name: tls, protocol: TLS, port: $tls, tls: {mode: Terminate, certificateRefs: [name: cert]}}]}").await;
    let authority = Authority::new();
    rig.secret("cert", &authority.issue(&["a.test"]));
    rig.service("u", "protocol: UDP", &[Backend::udp("u").await]);
    rig.write(
        "routes",
        &format!(
            "
        TCPRoute tcp: {{rules: [{TO_A}]}}
        TLSRoute tls: {{hostnames: [a.test], rules: [{TO_A}]}}
        UDPRoute udp: {{rules: [backendRefs: [{{name: u, port: 80}}]]}}"
        ),
    );
    let mut envoy = rig.run().await;
    let tcp = Request::get(rig.port("tcp"), "/");
    let tls = Request::get(rig.port("tls"), "/").tls("a.test", authority.client(None));
    let outcomes = async |from| {
        [tcp.clone().from(from).outcome().await, tls.clone().from(from).outcome().await]
    };
    assert_eq!(outcomes([127, 0, 1, 9]).await, ["a", "a"]);

    rig.write(
        "policy",
        &policy(
            "near",
            "Gateway gw",
            "clientAddresses: {allow: [127.0.0.1, 127.0.1.0/24], deny: [127.0.1.9]}",
        ),
    );
    eventually!(outcomes([127, 0, 1, 9]).await == ["closed", "closed"] && envoy.is_settled().await);
    for _ in ["running", "fresh"] {
        for (from, outcome) in
            [([127, 0, 1, 1], "a"), ([127, 0, 1, 9], "closed"), ([127, 0, 2, 1], "closed")]
        {
            assert_eq!(outcomes(from).await, [outcome, outcome], "{from:?}");
        }
        eventually!(is_answered(&rig, "127.0.1.1").await && !is_answered(&rig, "127.0.1.9").await);
        assert!(!is_answered(&rig, "127.0.2.1").await);
        assert_eq!(envoy.rejections().await, 0);
        envoy = start_afresh(&mut rig, envoy).await;
    }

    rig.write(
        "policy",
        &(policy("all", "Gateway gw", KEY) + &policy("own", "Gateway gw tcp", KEY)),
    );
    eventually!(outcomes([127, 0, 1, 9]).await == ["closed", "a"]);
    let report = rig.status();
    assert!(
        report.object("TrafficPolicy all").message("PartiallyInvalid").ends_with("tcp, udp, tls")
    );
    assert!(
        report.object("TCPRoute tcp").message("ResolvedRefs").contains("TrafficPolicy default/own")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backend_tls_policy_means_tls_or_nothing() {
    let (mut rig, plain) = prepare(HTTP_GATEWAY).await;
    let authority = Authority::new();
    let secure = Backend::http("secure", authority.issue(&["b.test"]).server(None)).await;
    let backend = |name: &str, port: u16| {
        let to = format!("group: chancery.dev, kind: Backend, name: {name}");
        route(name).replace("name: a, port: 80", &to)
            + &format!(
                "Backend {name}: {{endpoints: [ip: {{address: 127.0.0.1, port: {port}}}]}}\n"
            )
    };
    let tls = |name: &str, target: &str| {
        format!(
            "BackendTLSPolicy {name}: {{targetRefs: [{{{target}}}], validation: {{hostname: b.test, caCertificateRefs: [{{group: '', kind: ConfigMap, name: ca}}]}}}}\n"
        )
    };
    rig.service("c", "", &[plain.port]);
    rig.write(
        "routes",
        &[
            backend("port", secure.port),
            backend("section", plain.port),
            route("kind").replace("name: a", "name: c"),
        ]
        .concat(),
    );
    let envoy = rig.run().await;
    rig.write(
        "policies",
        &[
            format!("ConfigMap ca: {{data: {{ca.crt: {}}}}}\n", authority.quoted()),
            tls(
                "port",
                &format!(
                    "group: chancery.dev, kind: Backend, name: port, sectionName: '{}'",
                    secure.port
                ),
            ),
            tls(
                "section",
                "group: chancery.dev, kind: Backend, name: section, sectionName: nothing",
            ),
            tls("kind", "group: '', kind: service, name: c"),
        ]
        .concat(),
    );
    let requests = ["/port", "/section", "/kind"].map(|it| rig.get(it));
    let outcomes =
        async || futures_util::future::join_all(requests.iter().map(Request::outcome)).await;
    eventually!(outcomes().await == ["secure", "500", "500"]);
    let _envoy = start_afresh(&mut rig, envoy).await;
    assert_eq!(outcomes().await, ["secure", "500", "500"]);
}
