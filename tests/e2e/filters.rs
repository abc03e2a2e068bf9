//! What a rule can do besides choosing a backend.

use envoy_types::ext_authz::v3::{
    CheckRequestExt, CheckResponseExt, OkHttpResponseBuilder,
    pb::{Authorization, AuthorizationServer, CheckRequest, CheckResponse},
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    rig::*,
    routing::{assert_shares, serving},
};

#[tokio::test(flavor = "multi_thread")]
async fn requests_are_mirrored_to_several_backends_and_by_share() {
    let (rig, _envoy, [_, b, c]) = serving(
        "
        HTTPRoute web:
          rules:
          - backendRefs: [{name: a, port: 80}]
            filters:
            - {type: RequestMirror, requestMirror: {backendRef: {name: b, port: 80}}}
            - {type: RequestMirror, requestMirror: {backendRef: {name: c, port: 80}, percent: 25}}
            - {type: RequestMirror, requestMirror: {backendRef: {name: missing, port: 80}}}
          - matches: [path: {value: /own}]
            backendRefs:
            - {name: a, port: 80}
            - {name: b, port: 80, filters: [{type: RequestMirror, requestMirror: {backendRef: {name: c, port: 80}, fraction: {numerator: 1, denominator: 2}}}]}",
    )
    .await;
    assert_eq!(rig.get("/all").tally(400).await, [("a".into(), 400)].into());
    eventually!(b.seen("/all").len() == 400);
    assert_eq!(b.seen("/all")[0]["headers"]["host"], "example.com");
    let share = |part: usize, whole: usize| {
        [("mirrored".into(), part), ("not".into(), whole - part)].into()
    };
    assert_shares(&share(c.seen("/all").len(), 400), &[("mirrored", 0.25), ("not", 0.75)]);
    assert_eq!(rig.status().object("HTTPRoute web").is("ResolvedRefs"), "False BackendNotFound");

    let to_b = rig.get("/own").tally(400).await["b"];
    assert_shares(&share(c.seen("/own").len(), to_b), &[("mirrored", 0.5), ("not", 0.5)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn timeouts_cut_a_slow_answer_and_retries_mend_a_failed_one() {
    let (rig, _envoy, [a, ..]) = serving(
        "
        HTTPRoute web:
          rules:
          - {matches: [path: {value: /request}], timeouts: {request: 200ms}, backendRefs: &a [{name: a, port: 80}]}
          - {matches: [path: {value: /backend}], timeouts: {request: 0s, backendRequest: 200ms}, backendRefs: *a}
          - {matches: [path: {value: /codes}], retry: {attempts: 2, codes: [502], backoff: 0s}, backendRefs: *a}
          - {matches: [path: {value: /slow}], retry: {}, timeouts: {backendRequest: 2s}, backendRefs: *a}
          - {matches: [path: {value: /off}], retry: {attempts: 0, codes: [502]}, backendRefs: *a}
          - {matches: [path: {value: /down}], retry: {attempts: 5}, backendRefs: [{name: half-down, port: 80}]}",
    )
    .await;
    for path in ["/request", "/backend"] {
        assert_eq!(rig.get(path).header("x-delay-ms", "30000").outcome().await, "504");
    }
    let failing = |path, count, status| {
        rig.get(path).header("x-fail-first", count).header("x-status", status)
    };
    assert_eq!(failing("/codes/1", "2", "502").outcome().await, "a");
    assert_eq!(failing("/codes/2", "3", "502").outcome().await, "502");
    assert_eq!(failing("/codes/3", "1", "500").outcome().await, "500");
    assert_eq!(failing("/off", "1", "502").outcome().await, "502");
    assert_eq!(failing("/slow", "1", "200").header("x-delay-ms", "30000").outcome().await, "a");

    rig.service("half-down", "", &[a.port, free_port()]);
    eventually!(rig.get("/down").outcome().await != "500");
    assert_eq!(rig.get("/down").tally(20).await, [("a".into(), 20)].into());
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_timeout_set_nothing_is_cut_at_fifteen_seconds() {
    let (rig, _envoy, _) =
        serving("HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}").await;
    let mut socket = tokio::net::TcpStream::connect(rig.address("http")).await.unwrap();
    socket
        .write_all(
            b"GET / HTTP/1.1\r\nhost: h\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n",
        )
        .await
        .unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await.unwrap());
    }
    assert!(head.starts_with(b"HTTP/1.1 101"));

    assert_eq!(rig.get("/").header("x-delay-ms", "15500").outcome().await, "a");
    socket.write_u8(42).await.unwrap();
    assert_eq!(socket.read_u8().await.unwrap(), 42);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backends_app_protocol_is_honoured() {
    let (rig, _envoy, [a, b, c]) = serving(
        "HTTPRoute web:
          rules:
          - {backendRefs: [{name: a, port: 80}]}
          - {matches: [path: {value: /ws}], backendRefs: [{name: b, port: 80}]}
          - {matches: [path: {value: /wss}], backendRefs: [{name: c, port: 80}]}",
    )
    .await;
    rig.service("c", "appProtocol: kubernetes.io/wss", &[c.port]);
    rig.service("b", "appProtocol: kubernetes.io/ws", &[b.port]);
    rig.service("a", "appProtocol: kubernetes.io/h2c", &[a.port]);
    eventually!(
        rig.get("/").send().await.seen["version"] == "HTTP/2.0"
            && rig.get("/wss").outcome().await == "500"
    );
    assert_eq!(
        rig.get("/ws")
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
            .send()
            .await
            .status,
        101
    );
    assert_eq!(
        rig.status().object("HTTPRoute web").is("ResolvedRefs"),
        "False UnsupportedProtocol"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn cors_answers_preflights_and_marks_responses() {
    let (rig, _envoy, [a, ..]) = serving(
        "
        HTTPRoute web:
          rules:
          - backendRefs: &a [{name: a, port: 80}]
            filters:
            - type: CORS
              cors:
                allowOrigins: ['https://app.test:443', 'https://*.wild.test']
                allowMethods: [PUT, DELETE]
                allowHeaders: [x-one]
                exposeHeaders: [x-from-backend]
          - matches: [path: {value: /any}]
            backendRefs: *a
            filters: [{type: CORS, cors: {allowOrigins: ['*'], allowMethods: ['*'], allowHeaders: ['*'], allowCredentials: true, maxAge: 60}}]",
    )
    .await;
    let preflight = async |path, origin| {
        let request = rig.get(path).method("OPTIONS").header("origin", origin);
        let reply = request
            .header("access-control-request-method", "PUT")
            .header("access-control-request-headers", "x-two")
            .send()
            .await;
        let headers =
            ["allow-origin", "allow-methods", "allow-headers", "allow-credentials", "max-age"];
        headers.map(|name| reply.header(&format!("access-control-{name}")).to_owned())
    };
    assert_eq!(
        preflight("/", "https://app.test").await,
        ["https://app.test", "PUT, DELETE", "x-one", "", "5"]
    );
    assert_eq!(preflight("/", "https://a.b.wild.test").await[0], "https://a.b.wild.test");
    for stranger in
        ["https://wild.test", "https://xwild.test", "http://app.test", "https://appxtest"]
    {
        assert_eq!(preflight("/", stranger).await[0], "", "{stranger}");
    }
    assert_eq!(
        preflight("/any", "http://x.test").await,
        ["http://x.test", "PUT", "x-two", "true", "60"]
    );
    assert!(a.seen("/").is_empty());
    let reply = rig.get("/").header("origin", "https://app.test").send().await;
    assert_eq!(reply.header("access-control-expose-headers"), "x-from-backend");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_stays_on_its_endpoint_across_weighted_backends() {
    let (rig, _envoy, _) = serving(
        "
        HTTPRoute web:
          rules:
          - backendRefs: &both [{name: a, port: 80, weight: 3}, {name: b, port: 80}]
            sessionPersistence: {absoluteTimeout: 1h, cookie: {name: visit, path: /shop, lifetimeType: Permanent}}
          - matches: [path: {value: /header}]
            backendRefs: *both
            sessionPersistence: {type: Header, header: {name: x-visit}}",
    )
    .await;
    assert_shares(&rig.get("/").tally(400).await, &[("a", 0.75), ("b", 0.25)]);
    for backend in ["a", "b"] {
        let first = async |path| {
            wait_for("that backend", async || {
                Some(rig.get(path).send().await).filter(|it| it.outcome() == backend)
            })
            .await
        };
        let reply = first("/shop").await;
        let (cookie, attributes) = reply.header("set-cookie").split_once(';').unwrap();
        assert!(
            cookie.starts_with("visit=")
                && attributes.contains("Max-Age=3600")
                && attributes.contains("Path=/shop")
        );
        assert_eq!(
            rig.get("/shop").header("cookie", cookie).tally(30).await,
            [(backend.into(), 30)].into()
        );
        let again = rig.get("/header").header("x-visit", first("/header").await.header("x-visit"));
        assert_eq!(again.tally(30).await, [(backend.into(), 30)].into());
    }
}

/// Lets through whoever brings `x-token`, and tells the backend what it was shown.
struct GrpcAuth;

#[tonic::async_trait]
impl Authorization for GrpcAuth {
    async fn check(
        &self,
        request: tonic::Request<CheckRequest>,
    ) -> tonic::Result<tonic::Response<CheckResponse>> {
        let headers = request.get_ref().get_client_headers().unwrap();
        if !headers.contains_key("x-token") {
            return Ok(CheckResponse::with_status(tonic::Status::permission_denied("")).into());
        }
        let mut allowed = OkHttpResponseBuilder::new();
        allowed.add_header("x-saw-other", headers.contains_key("x-other").to_string(), None, false);
        allowed.add_header("host", "hijacked.test", None, false);
        let mut response = CheckResponse::with_status(tonic::Status::ok(""));
        response.set_http_response(allowed);
        Ok(response.into())
    }
}

async fn grpc_auth(rig: &Rig) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.service("grpc-auth", "", &[listener.local_addr().unwrap().port()]);
    let server =
        tonic::transport::Server::builder().add_service(AuthorizationServer::new(GrpcAuth));
    tokio::spawn(server.serve_with_incoming(tonic::transport::server::TcpIncoming::from(listener)));
}

#[tokio::test(flavor = "multi_thread")]
async fn external_auth_decides_and_fails_closed() {
    let (rig, envoy, [_, auth, _]) =
        serving("HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}").await;
    grpc_auth(&rig).await;
    rig.service("down", "", &[free_port()]);
    rig.write(
        "guarded",
        "
        HTTPRoute guarded:
          rules:
          - matches: [path: {value: /http}]
            backendRefs: &a [{name: a, port: 80}]
            filters:
            - &http
              type: ExternalAuth
              externalAuth:
                protocol: HTTP
                backendRef: {name: b, port: 80}
                http: {path: /check, allowedHeaders: [x-shown], allowedResponseHeaders: [x-user]}
                forwardBody: {maxSize: 4}
          - matches: [path: {value: /all}]
            backendRefs: *a
            filters: [{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: b, port: 80}, http: {path: /check}}}]
          - matches: [path: {value: /both}]
            backendRefs: *a
            filters: [*http, {type: ExternalAuth, externalAuth: {protocol: GRPC, backendRef: {name: grpc-auth, port: 80}, grpc: {allowedHeaders: [x-token]}}}]
          - matches: [path: {value: /down}]
            backendRefs: *a
            filters: [{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: down, port: 80}, http: {}}}]
          - matches: [path: {value: /missing}]
            backendRefs: *a
            filters: [{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: missing, port: 80}, http: {}}}]
          - matches: [path: {value: /extension}]
            backendRefs: *a
            filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Guard, name: g}}]
          - {matches: [path: {value: /five}], backendRefs: *a, filters: [*http, *http, *http, *http, *http]}
          - matches: [path: {value: /dropped}]
            backendRefs: *a
            filters: [*http, {type: RequestHeaderModifier, requestHeaderModifier: {remove: [host]}}]",
    );
    eventually!(
        rig.get("/both").outcome().await == "401" && rig.get("/down").outcome().await == "403"
    );
    assert_eq!(envoy.stat("listener_manager.listener_modified").await, 0);

    let as_ann =
        |path| rig.get(path).header("authorization", "Bearer ann").header("x-user", "forged");
    let reply =
        as_ann("/http").header("x-shown", "1").header("x-hidden", "1").body("body").send().await;
    assert_eq!([reply.seen_header("x-user"), reply.seen_header("x-extra")], [Some("ann"), None]);
    assert_eq!(reply.seen["body"], "body");
    let asked = &auth.seen("/check/http")[0];
    assert_eq!(
        (&asked["body"], &asked["headers"]["x-shown"], asked["headers"].get("x-hidden")),
        (&"body".into(), &"1".into(), None)
    );

    let reply = as_ann("/all").body("whole body").send().await;
    assert_eq!(
        [reply.seen_header("x-extra"), reply.seen_header("content-length")],
        [Some("more"), Some("10")]
    );

    assert_eq!(as_ann("/both").outcome().await, "403");
    let reply = as_ann("/both").header("x-token", "t").header("x-other", "o").send().await;
    assert_eq!(
        [reply.seen_header("x-saw-other"), reply.seen_header("host")],
        [Some("false"), Some("example.com")]
    );
    for path in ["/missing", "/extension", "/five", "/dropped"] {
        assert_eq!(as_ann(path).outcome().await, "500", "{path}");
    }
    assert_eq!(rig.get("/open").outcome().await, "a");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listeners_filters_run_before_a_route_is_chosen() {
    let (rig, envoy, _) = serving(
        "
        HTTPRoute web:
          rules:
          - {matches: [headers: [{name: x-user, value: ann}]], backendRefs: [{name: a, port: 80}]}
          - matches: [headers: [{name: x-user, value: root}]]
            backendRefs: [{name: c, port: 80}]
            filters: [{type: ExternalAuth, externalAuth: {protocol: GRPC, backendRef: {name: grpc-auth, port: 80}, grpc: {}}}]",
    )
    .await;
    grpc_auth(&rig).await;
    rig.write(
        "gateway",
        "
        Gateway gw:
          listeners:
          - name: http
            protocol: HTTP
            port: $http
            filters:
              requests: [{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: b, port: 80}, http: {path: /check}}}]
          - {name: broken, protocol: HTTP, port: $http, hostname: broken.test, filters: {requests: [
              {type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: missing, port: 80}, http: {}}}]}}",
    );
    let user = |name: &str| rig.get("/").header("authorization", &format!("Bearer {name}"));
    eventually!(user("root").header("x-token", "t").outcome().await == "c");
    assert_eq!(rig.get("/").header("x-user", "ann").outcome().await, "401");
    assert_eq!(user("ann").outcome().await, "a");
    assert_eq!(user("bob").header("x-user", "ann").outcome().await, "404");
    assert_eq!(
        user("root").outcome().await,
        "403",
        "the check of the route that is chosen last must run"
    );
    assert!(
        stdout(&chancery().arg("translate").arg(rig.file("")).output().unwrap())
            .contains("clear_route_cache")
    );
    assert_eq!(user("ann").host("broken.test").outcome().await, "500");
    assert_eq!(
        rig.status().listener("Gateway gw", "broken").is("ResolvedRefs"),
        "False BackendNotFound"
    );
    assert_eq!(envoy.stat("listener_manager.listener_modified").await, 0);
}
