//! What a backend is told of a request, and how often it gets one.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{policies::policy, rig::*};

const ROUTE: &str = "HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}\n";

#[tokio::test(flavor = "multi_thread")]
async fn forwarding_headers_are_believed_only_from_a_trusted_hop() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    let parameters = "parametersRef: {group: chancery.dev, kind: GatewayParameters, name: fleet}";
    rig.write(
        "gateway",
        &HTTP_GATEWAY
            .replace("{listeners", &format!("{{infrastructure: {{{parameters}}}, listeners")),
    );
    rig.write("parameters", "GatewayParameters fleet: {}");
    let by_header =
        "HTTPRoute inside: {rules: [matches: [headers: [{name: x-real-ip, value: forged}]]]}";
    rig.write("routes", &format!("{ROUTE}{by_header}"));
    let _envoy = rig.run().await;

    let believed = ["host", "prefix", "port", "scheme", "server", "ssl", "uri"]
        .map(|it| format!("x-forwarded-{it}"));
    let others = [
        "forwarded",
        "true-client-ip",
        "x-client-ip",
        "client-ip",
        "x-cluster-client-ip",
        "forwarded-for",
        "x-original-forwarded-for",
        "x-original-host",
        "x-scheme",
        "x-script-name",
    ];
    let believed = Vec::from_iter(believed.iter().map(String::as_str).chain(others));
    let never = ["x-original-url", "x-rewrite-url", "x_forwarded_for", "x-forwarded_host", "proxy"];
    let all = believed.iter().chain(&never).chain(&["x-tenant"]);
    let forged = all.fold(rig.get("/"), |request, name| request.header(name, "forged"));
    let arrived = async || {
        let reply = forged.send().await;
        let headers = reply.seen["headers"].as_object().unwrap().iter();
        Vec::from_iter(
            headers.filter(|(_, value)| *value == "forged").map(|(name, _)| name.clone()),
        )
    };
    assert_eq!(arrived().await, ["x-tenant"]);
    let reply = rig
        .get("/")
        .header("x-real-ip", "forged")
        .header("x-forwarded-for", "10.0.0.1")
        .send()
        .await;
    assert!(!reply.seen_header("x-forwarded-for").unwrap().contains("10.0.0.1"));
    assert_eq!((reply.status, reply.seen_header("x-real-ip")), (200, None));
    assert_eq!(reply.seen_header("x-forwarded-proto"), Some("http"));
    let mut explain = rig.ask(&["explain", &rig.address("http"), "-H", "x-real-ip: forged"]);
    assert_eq!(Report::of(&mut explain).list["route"], "default/web");

    rig.write("parameters", "GatewayParameters fleet: {clientAddress: {trustedHops: 1}}");
    eventually!(rig.get("/").header("x-real-ip", "forged").outcome().await == "500");
    eventually!(arrived().await.len() == believed.len() + 1);
    assert!(!arrived().await.iter().any(|it| never.contains(&it.as_str())));
}

/// Sends `size` bytes in small chunks, with no Content-Length.
async fn chunked_status(rig: &Rig, host: &str, size: usize) -> String {
    let mut socket = TcpStream::connect(rig.address("http")).await.unwrap();
    let head = format!(
        "POST / HTTP/1.1\r\nhost: {host}\r\nauthorization: Bearer ann\r\ntransfer-encoding: chunked\r\n\r\n"
    );
    let request = format!("{head}{}0\r\n\r\n", "1\r\nx\r\n".repeat(size));
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut line = [0; 12];
    socket.read_exact(&mut line).await.unwrap();
    String::from_utf8_lossy(&line[9..]).into()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_an_auth_server_cannot_see_whole_is_refused() {
    let mut rig = Rig::new();
    let (backend, server) = (rig.backend("a").await, rig.backend("auth").await);
    let auth = |size: usize| {
        format!(
            "externalAuth: {{protocol: HTTP, backendRef: {{name: auth, port: 80}}, http: {{path: /check}}, forwardBody: {{maxSize: {size}}}}}"
        )
    };
    let check = |size| format!("{{type: ExternalAuth, {}}}", auth(size));
    let route = |name: &str, filters: &str| {
        format!(
            "HTTPRoute {name}: {{hostnames: [{name}.test], rules: [{{filters: [{filters}], retry: {{attempts: 1}}, backendRefs: [{{name: a, port: 80}}]}}]}}\n"
        )
    };
    let listener = |name: &str, size| {
        format!(
            "{{name: {name}, protocol: HTTP, port: $http, hostname: {name}.test, filters: {{requests: [{}]}}}}",
            check(size)
        )
    };
    rig.write(
        "gateway",
        &format!(
            "Gateway gw: {{listeners: [{{name: http, protocol: HTTP, port: $http}}, {}, {}]}}",
            listener("listener", 100),
            listener("both", 5000)
        ),
    );
    let routes = [
        ("rule", check(100)),
        ("second", check(100)),
        ("listener", String::new()),
        ("both", check(100)),
    ];
    rig.write("routes", &String::from_iter(routes.iter().map(|(name, it)| route(name, it))));
    rig.write("policy", &policy("first", "HTTPRoute second", &auth(5000)));
    let _envoy = rig.run().await;

    for host in routes.map(|(name, _)| format!("{name}.test")) {
        let post = |size| rig.get("/").host(&host).bearer("ann").body("x".repeat(size));
        let before = backend.seen("").len();
        for size in [101, 3000, 20_000] {
            assert_eq!(post(size).outcome().await, "413", "{host} {size}");
        }
        assert_eq!(chunked_status(&rig, &host, 101).await, "413", "{host}");
        assert_eq!(backend.seen("").len(), before);
        assert_eq!(chunked_status(&rig, &host, 100).await, "200", "{host}");
        assert_eq!(post(100).outcome().await, "a", "{host}");
        assert_eq!(server.seen("/check").pop().unwrap()["body"], "x".repeat(100));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_an_idempotent_request_is_repeated_after_a_reset() {
    let mut rig = Rig::new();
    let (listener, count) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    rig.service("a", "", &[listener.local_addr().unwrap().port()]);
    let counted = count.clone();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            if socket.read(&mut [0; 4096]).await.unwrap() > 0 {
                counted.fetch_add(1, Ordering::SeqCst);
            }
        }
    });
    rig.write("gateway", HTTP_GATEWAY);
    rig.write(
        "route",
        "HTTPRoute web: {rules: [{retry: {attempts: 2}, timeouts: {backendRequest: 60s}, backendRefs: [{name: a, port: 80}]}]}",
    );
    let _envoy = rig.run().await;
    for (method, times) in [("POST", 1), ("PATCH", 1), ("GET", 3), ("PUT", 3), ("DELETE", 3)] {
        assert_eq!(rig.get("/").method(method).outcome().await, "503");
        assert_eq!(count.swap(0, Ordering::SeqCst), times, "{method}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_connection_is_tried_on_another_endpoint() {
    let mut rig = Rig::new();
    let (backend, server) = (Backend::http("a", None).await, Backend::http("auth", None).await);
    rig.service("a", "", &[backend.port, rig.port("stopped")]);
    rig.service("auth", "", &[server.port, rig.port("stopped")]);
    rig.write(
        "all",
        &format!(
            "
Gateway gw: {{listeners: [{{name: http, protocol: HTTP, port: $http}}, {{name: tcp, protocol: TCP, port: $tcp}}]}}
TCPRoute stream: {{rules: [backendRefs: [{{name: a, port: 80}}]]}}
RestApi api: {{context: /api, upstream: {{main: {{url: 'http://127.0.0.1:$stopped'}}}}, operations: [{{method: GET, path: /}}]}}
HTTPRoute checked:
  rules:
    - matches: [path: {{value: /checked}}]
      filters: [{{type: ExternalAuth, externalAuth: {{protocol: HTTP, backendRef: {{name: auth, port: 80}}, http: {{path: /check}}}}}}]
      backendRefs: [{{name: a, port: 80}}]
{ROUTE}"
        ),
    );
    let _envoy = rig.run().await;
    let stream = Request::get(rig.port("tcp"), "/");
    for request in [
        rig.get("/"),
        rig.get("/").body("x".repeat(1000)),
        rig.get("/checked").bearer("ann"),
        stream,
    ] {
        assert_eq!(request.tally(20).await, [("a".into(), 20)].into());
    }
    assert_eq!(backend.seen("").len(), 80);
    assert_eq!(rig.get("/api").outcome().await, "503");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_barred_client_gets_nothing_of_a_backend_that_speaks_first() {
    let mut rig = Rig::new();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.service("a", "", &[listener.local_addr().unwrap().port()]);
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            socket.write_all(b"220 ready").await.unwrap();
        }
    });
    rig.write(
        "gateway",
        "Gateway gw: {listeners: [{name: tcp, protocol: TCP, port: $tcp}]}\nTCPRoute mail: {rules: [backendRefs: [{name: a, port: 80}]]}",
    );
    rig.write(
        "policy",
        &policy(
            "inside",
            "TCPRoute mail",
            "clientAddresses: {allow: [127.0.1.0/24], deny: [127.0.1.7]}",
        ),
    );
    let envoy = rig.run().await;
    let greeting = async |source: [u8; 4]| {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind((source, 0).into()).unwrap();
        let mut text = String::new();
        let mut stream = socket.connect(rig.address("tcp").parse().unwrap()).await.unwrap();
        let _reset = stream.read_to_string(&mut text).await;
        text
    };
    assert_eq!([greeting([127, 0, 0, 1]).await, greeting([127, 0, 1, 7]).await], ["", ""]);
    assert_eq!(greeting([127, 0, 1, 8]).await, "220 ready");

    rig.write("policy", &policy("inside", "TCPRoute mail", "clientAddresses: {deny: [0.0.0.0/0]}"));
    eventually!(greeting([127, 0, 1, 8]).await.is_empty());
    assert_eq!(envoy.rejections().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backend_cannot_allow_an_origin_that_the_policy_refuses() {
    let mut rig = Rig::new();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.service("a", "", &[listener.local_addr().unwrap().port()]);
    let allowing = axum::Router::new().fallback(async || [("access-control-allow-origin", "*")]);
    tokio::spawn(async { axum::serve(listener, allowing).await });
    rig.write("all", &format!("{HTTP_GATEWAY}\n{ROUTE}"));
    rig.write(
        "policy",
        &policy("cors", "HTTPRoute web", "cors: {allowOrigins: ['https://own.test']}"),
    );
    let _envoy = rig.run().await;
    for (origin, allowed) in [("https://own.test", "https://own.test"), ("https://other.test", "")]
    {
        let reply = rig.get("/").header("origin", origin).send().await;
        assert_eq!((reply.status, reply.header("access-control-allow-origin")), (200, allowed));
    }
}
