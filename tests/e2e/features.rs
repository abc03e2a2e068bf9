//! Compression, a limit on the body, and users from an htpasswd file.

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::{
    policies::{guarded, policy},
    rig::*,
    routing::serving,
};

/// The status line that answers these bytes, although the request is not complete.
async fn answer_to(rig: &Rig, start: &str) -> String {
    let mut stream = TcpStream::connect(rig.address("http")).await.unwrap();
    stream.write_all(start.as_bytes()).await.unwrap();
    BufReader::new(stream).lines().next_line().await.unwrap().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_response_is_compressed_in_an_encoding_that_both_route_and_client_allow() {
    let routes = [
        guarded("all", "compression: [type: Gzip, type: Brotli, type: Zstd]"),
        guarded("gzip", "compression: [type: Gzip]"),
        guarded("none", "bodyLimit: 1Mi"),
    ];
    let (rig, _envoy, [a, ..]) = serving(&routes.concat()).await;
    let text = "All work and no play. ".repeat(500);
    a.fix(Some((200, text.clone())));
    let cases = [
        ("/all", "gzip", "gzip"),
        ("/all", "br", "br"),
        ("/all", "zstd", "zstd"),
        ("/all", "gzip, deflate, br", "br"),
        ("/all", "gzip, br;q=0.5", "gzip"),
        ("/all", "deflate", ""),
        ("/gzip", "zstd, br, gzip", "gzip"),
        ("/gzip", "br", ""),
        ("/none", "gzip, br, zstd", ""),
    ];
    let assert_cases = async || {
        for (path, accepted, encoding) in cases {
            let reply =
                rig.get(path).bearer("ann").header("accept-encoding", accepted).send().await;
            assert_eq!(reply.header("content-encoding"), encoding, "{path} {accepted}");
            let is_right =
                if encoding.is_empty() { reply.body == text } else { reply.body.len() < 500 };
            assert!(is_right, "{path} {accepted}: {} bytes", reply.body.len());
        }
    };
    assert_cases().await;

    // A listener's check switches on filters that a route does not name.
    let check = "{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: b, port: 80}, http: {path: /check}}}";
    rig.write(
        "gateway",
        &HTTP_GATEWAY.replace("$http", &format!("$http, filters: {{requests: [{check}]}}")),
    );
    eventually!(rig.get("/all").outcome().await == "401");
    assert_cases().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_past_the_smallest_limit_gets_413_and_none_is_buffered() {
    let routes = [
        guarded("small", "bodyLimit: 1Ki"),
        guarded("large", "bodyLimit: 1Gi"),
        guarded("milli", "bodyLimit: 10m"),
        policy("outer", "Gateway gw", "bodyLimit: 4M"),
    ];
    let (rig, _envoy, [a, ..]) = serving(&routes.concat()).await;
    a.fix(Some((200, String::new())));
    let post = async |path, bytes| rig.get(path).body(vec![b'x'; bytes]).outcome().await;
    assert_eq!([post("/small", 1024).await, post("/small", 1025).await], ["200", "413"]);
    assert_eq!([post("/large", 4_000_000).await, post("/milli", 1).await], ["200", "500"]);
    assert!(
        rig.status()
            .object("TrafficPolicy milli")
            .message("Accepted")
            .contains("10m is not a size")
    );

    let head = |path, framing| format!("POST {path} HTTP/1.1\r\nhost: a.test\r\n{framing}\r\n\r\n");
    let announced = head("/large", "content-length: 4000001");
    let chunked =
        head("/small", "transfer-encoding: chunked") + &format!("401\r\n{}\r\n", "x".repeat(1025));
    for start in [announced, chunked] {
        assert!(answer_to(&rig, &start).await.starts_with("HTTP/1.1 413"));
    }

    // To ask for an upgrade is no way around it.
    let mut socket = TcpStream::connect(rig.address("http")).await.unwrap();
    let upgrade =
        head("/small", "connection: upgrade\r\nupgrade: websocket").replace("POST", "GET");
    socket.write_all(upgrade.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    socket.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 101");
    socket.write_all(&[b'x'; 1025]).await.unwrap();
    let _closed_or_reset =
        tokio::time::timeout(PATIENCE, socket.read_to_end(&mut Vec::new())).await.unwrap();

    // The backend has the start of a request of which the client has not sent the rest.
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.service("raw", "", &[listener.local_addr().unwrap().port()]);
    rig.write("raw", &guarded("raw", "bodyLimit: 20000").replace("name: a,", "name: raw,"));
    eventually!(post("/raw", 20_001).await == "413");
    let mut client = TcpStream::connect(rig.address("http")).await.unwrap();
    let half = head("/raw", "content-length: 20000") + &"x".repeat(10_000);
    client.write_all(half.as_bytes()).await.unwrap();
    let received = async { listener.accept().await?.0.read_exact(&mut [0; 10_000]).await };
    tokio::time::timeout(PATIENCE, received).await.unwrap().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_users_of_an_htpasswd_entry_get_in() {
    let routes = [
        guarded("staff", "basicAuth: {secretRef: {name: staff}}"),
        guarded("bcrypt", "basicAuth: {secretRef: {name: bcrypt}}"),
        r#"Secret staff: {stringData: {.htpasswd: "\r\nann:{SHA}nU4eI71bcnBGqeO0t9tXvY1u5oQ=\r\n", bob: word}}"#.into(),
        "\nSecret bcrypt: {stringData: {.htpasswd: 'ann:$2Y$05$ABC'}}".into(),
    ];
    let (rig, _envoy, _) = serving(&routes.concat()).await;
    for (user, password, outcome) in
        [("ann", "pass", "a"), ("bob", "word", "a"), ("ann", "word", "401")]
    {
        assert_eq!(rig.get("/staff").basic(user, password).outcome().await, outcome);
    }
    assert_eq!(rig.get("/bcrypt").basic("ann", "pass").outcome().await, "500");
    assert!(
        rig.status()
            .object("TrafficPolicy bcrypt")
            .message("Accepted")
            .contains("line 1 of .htpasswd")
    );
}
