//! LlmProvider and LlmProxy.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::*;

const PROVIDER: &str = "
LlmProviderTemplate own: {displayName: Own, promptTokens: {location: payload, identifier: $.usage.in}}
ApiKey inner: {parentRef: {kind: LlmProvider, name: vendor}, apiKey: inner-key}
LlmProvider vendor:
  template: own
  context: /vendor
  upstream: {url: URL/v1, auth: {type: api-key, header: Authorization, value: {value: Bearer sk-vendor}}}
  accessControl: {mode: deny_all, exceptions: [{path: /chat/*, methods: ['*']}, {path: '/models/{id}', methods: [GET]}]}
  globalPolicies: [{name: api-key-auth, params: {key: Authorization, valuePrefix: Bearer}}]
  operationPolicies:
    - name: set-headers
      paths:
        - {path: /*, methods: ['*'], params: {request: {headers: [{name: x-tier, value: any}]}}}
        - {path: /models/big, methods: [GET], params: {request: {headers: [{name: x-tier, value: big}]}}}
    - name: basic-ratelimit
      paths: [{path: /chat/dear, methods: [GET], params: {limits: [{requests: 2, duration: 1h}]}}]
";

#[tokio::test(flavor = "multi_thread")]
async fn a_provider_opens_only_what_its_access_control_does() {
    let (rig, _backend, _envoy) = serve(&format!("{PROVIDER}
LlmProvider open:
  template: openai
  context: /open
  upstream: {{url: URL}}
  accessControl: {{mode: allow_all, exceptions: [{{path: '/{{any}}/admin', methods: [GET]}}, {{path: /fine*, methods: ['*']}}]}}
  policies: [{{name: set-headers, paths: [{{path: /v1/*, methods: [GET], params: {{request: {{headers: [{{name: a, value: b}}]}}}}}}]}}]
LlmProvider lost: {{template: none, context: /lost, upstream: {{url: URL}}, accessControl: {{mode: allow_all}}}}")).await;
    let get = |path: &str| rig.get(&format!("/vendor{path}")).bearer("inner-key");
    let reply = get("/chat/completions").body("{}").send().await;
    assert_eq!(
        (&reply.seen["path"], reply.seen_header("authorization")),
        (&"/v1/chat/completions".into(), Some("Bearer sk-vendor"))
    );
    for (model, tier) in [("big", "big"), ("small", "any")] {
        assert_eq!(get(&format!("/models/{model}")).send().await.seen_header("x-tier"), Some(tier));
    }
    let requests = [
        (rig.get("/vendor/chat/completions"), "401"),
        (get("/files"), "404"),
        (get("/models/big").method("DELETE"), "404"),
        (rig.get("/open/v1/chat"), "a"),
        (rig.get("/open/v1/admin").method("PUT"), "a"),
        (rig.get("/open/v1/admin/"), "404"),
        (rig.get("/open/fine-tuning/jobs"), "404"),
        (rig.get("/open/fine"), "404"),
    ];
    for (index, (request, outcome)) in requests.into_iter().enumerate() {
        assert_eq!(request.outcome().await, outcome, "request {index}");
    }
    assert_eq!(
        rig.get("/open/v1/admin").send().await.body,
        r#"{"message": "Resource not found."}"#
    );
    assert_eq!(
        rig.status().object("LlmProvider lost").is("ResolvedRefs"),
        "False TemplateNotFound"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_is_held_to_its_providers_rules_and_policies() {
    let proxy = |name: &str, provider: &str, more: &str| {
        format!("LlmProxy {name}: {{context: /{name}, provider: {{{provider}}}, {more}}}\n")
    };
    let auth =
        |key| format!("id: vendor, auth: {{type: api-key, header: Authorization, value: {key}}}");
    let (rig, _backend, _envoy) = serve(&[
        PROVIDER,
        "ApiKey outer: {parentRef: {kind: LlmProxy, name: app}, apiKey: outer-key}\n",
        &proxy("app", &auth("inner-key"), "globalPolicies: [{name: api-key-auth, params: {key: Authorization}}],
            operationPolicies: [{name: respond, paths: [{path: /files, methods: [GET]}, {path: /chat/mock, methods: [GET], params: {statusCode: 202}}]}]"),
        &proxy("wrong", &auth("guess"), ""), &proxy("plain", "id: vendor", ""), &proxy("lost", "id: none", ""),
        &proxy("sly", &auth("inner-key"), "globalPolicies: [{name: request-rewrite, params: {pathRewrite: {type: ReplaceFullPath, replaceFullPath: /files}}}]"),
    ].concat()).await;
    let get = |path: &str| rig.get(&format!("/app{path}")).bearer("outer-key");
    let reply = get("/models/big").send().await;
    assert_eq!(
        (&reply.seen["path"], reply.seen_header("authorization"), reply.seen_header("x-tier")),
        (&"/v1/models/big".into(), Some("Bearer sk-vendor"), Some("big"))
    );
    let requests = [
        (rig.get("/app/chat").bearer("inner-key"), "401"),
        (get("/files"), "404"),
        (get("/chat/mock"), "202"),
        (rig.get("/wrong/chat").bearer("inner-key"), "401"),
        (rig.get("/plain/chat"), "401"),
        (rig.get("/plain/chat").bearer("inner-key"), "a"),
        (rig.get("/lost/chat"), "500"),
        (rig.get("/sly/chat"), "500"),
        // One count, by either way.
        (get("/chat/dear"), "a"),
        (rig.get("/vendor/chat/dear").bearer("inner-key"), "a"),
        (get("/chat/dear"), "429"),
    ];
    for (index, (request, outcome)) in requests.into_iter().enumerate() {
        assert_eq!(request.outcome().await, outcome, "request {index}");
    }
    let report = rig.status();
    assert_eq!(report.object("LlmProxy lost").is("ResolvedRefs"), "False BackendNotFound");
    assert!(report.notes("LlmProxy wrong").contains("not one of the provider's API keys"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_streamed_answer_arrives_piece_by_piece() {
    let vendor = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let manifests = PROVIDER.replace("URL", &format!("http://{}", vendor.local_addr().unwrap()));
    let (rig, _backend, _envoy) =
        serve(&(manifests + "LlmProxy app: {context: /app, provider: {id: vendor}}")).await;
    let mut client =
        BufReader::new(tokio::net::TcpStream::connect(rig.address("http")).await.unwrap());
    client
        .write_all(b"GET /app/chat HTTP/1.1\r\nhost: a\r\nauthorization: Bearer inner-key\r\n\r\n")
        .await
        .unwrap();
    let mut server = BufReader::new(vendor.accept().await.unwrap().0);
    server.read_line(&mut String::new()).await.unwrap();
    server.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n").await.unwrap();
    let mut lines = client.lines();
    for piece in ["data: one", "data: two"] {
        server.write_all(format!("{piece}\n\n").as_bytes()).await.unwrap();
        let arrival = async { while lines.next_line().await.unwrap().unwrap() != piece {} };
        tokio::time::timeout(std::time::Duration::from_secs(60), arrival).await.unwrap();
    }
}
