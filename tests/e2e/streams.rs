//! GRPCRoute, TLSRoute, TCPRoute and UDPRoute.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    rig::{pki::Authority, *},
    routing::{assert_shares, serving},
};

both_variants!(tcp_is_shared_by_weight_and_a_new_backend_keeps_connections_open);

#[tokio::test(flavor = "multi_thread")]
async fn grpc_calls_are_matched_by_service_method_and_header() {
    let (rig, _envoy, [_, b, _]) = serving(
        r"
        GRPCRoute calls:
          rules:
          - {matches: [method: {service: shop.Cart}], backendRefs: &a [{name: a, port: 80}]}
          - {matches: [method: {service: shop.Cart, method: Pay}], backendRefs: &b [{name: b, port: 80}]}
          - {matches: [{method: {service: shop.Cart}, headers: [{name: version, value: two}]}], backendRefs: &c [{name: c, port: 80}]}
          - {matches: [method: {method: Ping}], backendRefs: *c}
          - name: patterned
            matches: [method: {type: RegularExpression, service: '^v[0-9]\.Log', method: Read|Tail}]
            backendRefs: *a
            filters:
            - {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-set, value: v}]}}
            - {type: RequestMirror, requestMirror: {backendRef: {name: b, port: 80}}}
          - {matches: [method: {service: shop.Gone}], backendRefs: [{name: missing, port: 80}]}",
    )
    .await;
    let cases = [
        ("/shop.Cart/Add", "a"),
        ("/shop.Cart/Pay", "b"),
        ("/shop.Carts/Add", "grpc 12"),
        ("/any.Service/Ping", "c"),
        ("/v1.Log/Tail", "a"),
        ("/v1.Log/Tails", "grpc 12"),
        ("/shop.Gone/Add", "grpc 14"),
    ];
    for (path, expected) in cases {
        assert_eq!(rig.get(path).grpc().outcome().await, expected, "{path}");
    }
    assert_eq!(rig.get("/shop.Cart/Add").grpc().header("version", "two").outcome().await, "c");
    assert_eq!(rig.get("/shop.Cart/Add").outcome().await, "404", "only gRPC requests match");
    let reply = rig.get("/v2.Log/Read").grpc().send().await;
    assert_eq!(
        (reply.seen_header("x-set"), reply.seen["version"].as_str()),
        (Some("v"), Some("HTTP/2.0"))
    );
    eventually!(b.seen("/v2.Log").len() == 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_real_grpc_stream_passes_through() {
    use tonic_health::{ServingStatus, pb::health_client::HealthClient};

    let (rig, _envoy, _) =
        serving("GRPCRoute calls: {rules: [backendRefs: [{name: health, port: 80}]]}").await;
    let (reporter, service) = tonic_health::server::health_reporter();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.service("health", "", &[listener.local_addr().unwrap().port()]);
    let incoming = tonic::transport::server::TcpIncoming::from(listener);
    tokio::spawn(
        tonic::transport::Server::builder().add_service(service).serve_with_incoming(incoming),
    );

    let mut client = HealthClient::new(xds::channel(&rig, "http").await);
    let request = tonic_health::pb::HealthCheckRequest::default;
    let mut updates =
        wait_for("a stream", async || client.watch(request()).await.ok()).await.into_inner();
    assert_eq!(updates.message().await.unwrap().unwrap().status().as_str_name(), "SERVING");
    reporter.set_service_status("", ServingStatus::NotServing).await;
    assert_eq!(updates.message().await.unwrap().unwrap().status().as_str_name(), "NOT_SERVING");
}

#[tokio::test(flavor = "multi_thread")]
async fn one_port_passes_tls_through_ends_it_and_serves_https() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    let (ours, theirs) =
        (authority.issue(&["*.a.test", "*.ended.a.test"]), authority.issue(&["*.pass.a.test"]));
    rig.secret("cert", &ours);
    rig.backend("plain").await;
    for name in ["wide", "narrow"] {
        rig.service(name, "", &[Backend::http(name, theirs.server(None)).await.port]);
    }
    rig.write(
        "all",
        "
        Gateway gw:
          listeners:
          - {name: https, protocol: HTTPS, port: $tls, hostname: '*.a.test', tls: &cert {certificateRefs: [name: cert]}}
          - {name: pass, protocol: TLS, port: $tls, hostname: '*.pass.a.test', tls: {mode: Passthrough}}
          - {name: ended, protocol: TLS, port: $tls, hostname: '*.ended.a.test', tls: *cert}
        HTTPRoute web: {rules: [backendRefs: &plain [{name: plain, port: 80}]]}
        TLSRoute a-wide: {parentRefs: &pass [{name: gw, sectionName: pass}], hostnames: ['*.test'], rules: [backendRefs: [{name: wide, port: 80}]]}
        TLSRoute b-narrow: {parentRefs: *pass, hostnames: [x.pass.a.test], rules: [backendRefs: [{name: narrow, port: 80}]]}
        TLSRoute broken: {parentRefs: *pass, hostnames: [broken.pass.a.test], rules: [backendRefs: [{name: missing, port: 80}]]}
        TLSRoute ended: {hostnames: [x.ended.a.test], parentRefs: [{name: gw, sectionName: ended}], rules: [backendRefs: *plain]}",
    );
    let envoy = rig.run().await;
    let request = |name: &str| Request::get(rig.port("tls"), "/").tls(name, authority.client(None));
    let cases = [
        ("x.pass.a.test", "narrow"),
        ("y.pass.a.test", "wide"),
        ("broken.pass.a.test", "closed"),
        ("x.ended.a.test", "plain"),
        ("y.ended.a.test", "closed"),
        ("web.a.test", "plain"),
        ("elsewhere.test", "closed"),
    ];
    for (name, expected) in cases {
        assert_eq!(request(name).outcome().await, expected, "{name}");
    }
    assert_eq!(request("x.pass.a.test").connect().await.unwrap().certificate, Some(theirs.der()));
    assert_eq!(request("x.ended.a.test").connect().await.unwrap().certificate, Some(ours.der()));
    assert_eq!(request("web.a.test").host("x.pass.a.test").outcome().await, "421");
    assert_eq!(envoy.rejections().await, 0);
}

async fn tcp_is_shared_by_weight_and_a_new_backend_keeps_connections_open(variant: Variant) {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.backend("b").await;
    rig.write("gateway", "Gateway gw: {listeners: [{name: tcp, protocol: TCP, port: $http}]}");
    let envoy = rig.run_with(variant).await;
    assert_eq!(rig.get("/").outcome().await, "closed");
    assert!(rig.get("/").connect().await.is_ok(), "a listener with nowhere to go still listens");

    rig.write("route", "TCPRoute first: {rules: [backendRefs: [{name: a, port: 80}]]}");
    eventually!(rig.get("/").outcome().await == "a");
    let load = Load::start(rig.get("/")).await;
    rig.write(
        "route",
        "
        TCPRoute first: {rules: [backendRefs: [{name: b, port: 80, weight: 3}, {name: missing, port: 80}]]}
        TCPRoute second: {rules: [backendRefs: [{name: b, port: 80}]]}",
    );
    eventually!(rig.get("/").outcome().await == "b");
    assert_shares(&rig.get("/").tally(300).await, &[("b", 0.75), ("closed", 0.25)]);
    eventually!(!envoy.clusters().await.contains(&"default/a:80".into()));
    load.assert_no_failure().await;
    assert_eq!(rig.status().listener("Gateway gw", "tcp").0["attachedRoutes"], 2);
    assert!(rig.check().notes("TCPRoute second").contains("TCPRoute default/first comes first"));
}

#[tokio::test(flavor = "multi_thread")]
async fn udp_flows_are_shared_by_weight() {
    let mut rig = Rig::new();
    for name in ["a", "b"] {
        rig.service(name, "protocol: UDP", &[Backend::udp(name).await]);
    }
    rig.backend("web").await;
    rig.write(
        "all",
        "
        Gateway gw: {listeners: [{name: udp, protocol: UDP, port: $http}, {name: http, protocol: HTTP, port: $http}]}
        HTTPRoute web: {rules: [backendRefs: [{name: web, port: 80}]]}",
    );
    let envoy = rig.run().await;
    eventually!(rig.status().listener("Gateway gw", "udp").is_programmed());
    assert_eq!(rig.get("/").outcome().await, "web");

    let send = async || {
        let socket = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
        socket.send_to(b"?", rig.address("http")).await.unwrap();
        socket
    };
    let ask = async |patience| {
        let mut answer = [0];
        let heard =
            tokio::time::timeout(patience, async { send().await.recv(&mut answer).await.unwrap() })
                .await;
        heard.ok().map(|_| char::from(answer[0]).to_string())
    };
    rig.write("route", "UDPRoute udp: {rules: [backendRefs: [{name: a, port: 80, weight: 7}, {name: b, port: 80, weight: 3}]]}");
    eventually!(ask(Duration::from_millis(50)).await.is_some());
    eventually!(envoy.is_settled().await);
    let mut tally = BTreeMap::new();
    for _ in 0..300 {
        *tally.entry(ask(Duration::from_secs(60)).await.unwrap()).or_default() += 1;
    }
    assert_shares(&tally, &[("a", 0.7), ("b", 0.3)]);

    rig.write("route", "UDPRoute udp: {rules: [backendRefs: [{name: web, port: 80}]]}");
    eventually!(
        send().await.local_addr().is_ok()
            && envoy.stat("cluster.nowhere.upstream_cx_none_healthy").await > 0
    );
    assert_eq!(rig.status().object("UDPRoute udp").is("ResolvedRefs"), "False UnsupportedProtocol");
    assert_eq!(envoy.rejections().await, 0);
}
